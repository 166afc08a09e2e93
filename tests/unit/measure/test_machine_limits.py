"""How the machine limits a run."""

from dataclasses import replace

from harness.matrix.cases import Case
from harness.measure.groups import split_into_groups
from harness.measure.machine import is_emulated
from harness.measure.worker import Subject


def test_cells_that_do_not_fit_together_go_in_groups_with_the_baseline():
    subjects = [Subject(f"c{number}", None) for number in range(10)]
    light = Case("x", "multiscale", {"workers": 0})
    heavy = replace(light, params={"workers": 8})
    assert split_into_groups(subjects, {"c3"}, [[light]], 8 << 30) == [
        [subjects[3], *subjects[:3], *subjects[4:]]
    ]
    groups = split_into_groups(subjects, {"c3"}, [[light], [heavy]], 8 << 30)
    assert [len(group) for group in groups] == [4, 4, 4]
    assert {group[0].id for group in groups} == {"c3"}
    assert {subject.id for group in groups for subject in group} == {s.id for s in subjects}


def test_emulation_is_told_from_a_virtual_machine():
    assert is_emulated({"model name": "QEMU TCG CPU version 2.5+"})
    assert not is_emulated({"model name": "AMD EPYC", "flags": "hypervisor"})
