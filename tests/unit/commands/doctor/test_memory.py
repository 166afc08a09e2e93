import pytest

from harness.commands.doctor.findings import Note, Problem
from harness.commands.doctor.memory import check_shared_memory
from harness.commands.doctor.trials import LIBRARIES, TORCH, ImportTrial, Inspection


def findings(size, free, absent=(), is_image=False):
    installation = {"has_pip": True, "shared_memory": (size << 20, free << 20)}
    survey, main = (
        {"executable": "python", "distributions": []},
        ImportTrial(LIBRARIES, absent={*absent}),
    )
    return list(check_shared_memory(Inspection(survey, main, [], installation, is_image)))


@pytest.mark.parametrize(("size", "start"), [(64, "Start the container"), (8192, "Delete the")])
def test_the_fix_depends_on_whether_it_is_small_or_full(size, start):
    (problem,) = findings(size, 60)
    assert (type(problem), problem.cure[: len(start)]) == (Problem, start)


def test_without_torch_it_is_a_note():
    assert [type(finding) for finding in findings(64, 64, [TORCH])] == [Note]


def test_enough_memory_and_our_own_container_are_no_finding():
    assert findings(512, 512) == findings(64, 64, is_image=True) == []
