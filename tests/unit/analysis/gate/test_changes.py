"""The one definition of a change."""

import pytest

from harness.analysis.gate.changes import Changes, Side, find_changes
from harness.results.kinds import REGRESSIONS, ChangeKind, Status, Verdict

MIB = 1 << 20


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (Status.OK, Status.OK, None),
        (Status.OK, Status.FAILED, ChangeKind.ERROR),
        (Status.OK, Status.SKIPPED, ChangeKind.ERROR),
        (Status.OK, Status.MISMATCH, ChangeKind.ERROR),
        (Status.FAILED, Status.OK, ChangeKind.FIXED),
        (Status.SKIPPED, Status.OK, ChangeKind.FIXED),
        (Status.FAILED, Status.FAILED, None),
        (Status.SKIPPED, Status.FAILED, ChangeKind.STATUS),
    ],
)
def test_status(before, after, expected):
    assert find_changes(Side(before), Side(after)) == Changes(status=expected)


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        (Verdict.SLOWER, ChangeKind.SLOWER),
        (Verdict.FASTER, ChangeKind.FASTER),
        (Verdict.SAME, None),
        (Verdict.INCONCLUSIVE, None),
        (None, None),
    ],
)
def test_time_changes_only_with_a_verdict(verdict, expected):
    assert find_changes(Side(), Side(), verdict) == Changes(time=expected)


@pytest.mark.parametrize(
    ("changed", "expected"), [(True, ChangeKind.OUTPUT), (False, None), (None, None)]
)
def test_output(changed, expected):
    assert find_changes(Side(), Side(), output_changed=changed) == Changes(output=expected)


@pytest.mark.parametrize(
    ("low", "high", "differs"),
    [
        (10 * MIB, 15 * MIB, False),
        (10 * MIB, 15 * MIB + 1, True),
        (100 * MIB, 110 * MIB, False),
        (100 * MIB, 110 * MIB + 1, True),
        (None, 100 * MIB, False),
    ],
)
def test_memory_must_differ_by_a_tenth_and_by_five_mib_in_either_direction(low, high, differs):
    small, large = Side(peak_bytes=low), Side(peak_bytes=high)
    found = find_changes(small, large).memory, find_changes(large, small).memory
    assert found == ((ChangeKind.MEMORY, ChangeKind.LESS_MEMORY) if differs else (None, None))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (Side(growth_bytes=0), Side(growth_bytes=4096), ChangeKind.MEMORY),
        (Side(growth_bytes=0), Side(growth_bytes=1024), None),
        (Side(growth_bytes=MIB), Side(growth_bytes=MIB + 9999), None),
        (Side(growth_bytes=MIB), Side(growth_bytes=0), ChangeKind.LESS_MEMORY),
        (Side(Status.OK, 99 * MIB, 0), Side(Status.OK, MIB, MIB), ChangeKind.MEMORY),
        (Side(Status.OK, MIB, MIB), Side(Status.OK, 99 * MIB, 0), ChangeKind.MEMORY),
    ],
)
def test_memory_that_grows_with_each_call(before, after, expected):
    assert find_changes(before, after).memory == expected


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (Status.OK, [ChangeKind.SLOWER, ChangeKind.OUTPUT, ChangeKind.MEMORY]),
        (Status.FAILED, [ChangeKind.ERROR]),
    ],
)
def test_every_change_is_listed_unless_a_side_does_not_work(status, expected):
    found = find_changes(Side(Status.OK, MIB), Side(status, 99 * MIB), Verdict.SLOWER, True)
    assert list(found.kinds()) == expected
    assert set(expected) <= set(REGRESSIONS)
