"""How the machine limits a run."""

from dataclasses import replace

from harness.measure.groups import split_into_groups
from harness.measure.machine import is_emulated
from harness.measure.worker import Runtime
from harness.suites import Case


def test_cells_that_do_not_fit_together_go_in_groups_with_the_baseline():
    runtimes = [Runtime(f"c{number}", None) for number in range(10)]
    light = Case("x", "multiscale", {})
    heavy = replace(light, workers=8)
    assert split_into_groups(runtimes, {"c3"}, [[light]], 8 << 30) == [
        [runtimes[3], *runtimes[:3], *runtimes[4:]]
    ]
    groups = split_into_groups(runtimes, {"c3"}, [[light], [heavy]], 8 << 30)
    assert [len(group) for group in groups] == [4, 4, 4]
    assert {group[0].id for group in groups} == {"c3"}
    assert {runtime.id for group in groups for runtime in group} == {s.id for s in runtimes}


def test_emulation_is_told_from_a_virtual_machine():
    assert is_emulated({"model name": "QEMU TCG CPU version 2.5+"})
    assert not is_emulated({"model name": "AMD EPYC", "flags": "hypervisor"})
    assert is_emulated({"CPU implementer": "0x41"}, "x86_64")
    assert not is_emulated({"CPU implementer": "0x41"}, "aarch64")
    assert is_emulated({"vendor_id": "AuthenticAMD"}, "aarch64")
