"""Which cases have their memory read in further processes."""

from types import SimpleNamespace

import pytest
from synthetic import PIL, Maker
from unit.stored import finished

from harness.experiment.memory import read_memory
from harness.progress import Progress


@pytest.mark.parametrize(("gate", "processes"), [("memory", 3), ("output", 1)])
def test_a_shard_reads_a_case_that_only_the_merge_can_compare(tmp_path, gate, processes):
    maker = Maker(tmp_path).cell("a").case("a", PIL, "skipped", reason="it has no torch")
    run = finished(maker.cell("b").time("b", PIL, 1), [gate], shard=(1, 2, ["a", "b", "c"]))

    def read_once_more(pairs, in_doubt, advance):
        for pair in pairs:
            run.cases[pair].setdefault("further_peaks", []).append(3 << 20)

    read_memory(SimpleNamespace(read_memory=read_once_more), run, [], Progress())
    assert len(run.memory(("b", PIL)).peaks) == processes
