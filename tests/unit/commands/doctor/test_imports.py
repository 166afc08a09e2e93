"""The advice for a failed import follows from the kind of the failure, not from its wording."""

import pytest

from harness.commands.doctor.imports import check_imports
from harness.commands.doctor.trials import LIBRARIES, NUMPY, PILLOW, TORCH, ImportTrial, Inspection
from harness.probe.protocol.failures import Failure, FailureKind

SURVEY = {
    "executable": "/my env/python",
    "variables": {},
    "distributions": [],
    "declared": {"numpy": {"version": "2.2.6", "requires": None}},
}


@pytest.mark.parametrize(
    ("failure", "start"),
    [
        (Failure("?", kind=FailureKind.HUNG), "If the disk or the machine is only slow"),
        (Failure("?", kind=FailureKind.CRASHED, signal="SIGILL"), "It was built for instructions"),
        (Failure("?", kind=FailureKind.MISSING_MODULE), "Install the missing"),
        (Failure("libz.so: cannot open shared object file"), "Install the missing"),
        (Failure("?", kind=FailureKind.CRASHED, signal="SIGSEGV"), "Install it again"),
        (Failure("hung up on SIGILL"), "Install it again"),
    ],
)
def test_the_fix_follows_from_the_kind(failure, start):
    main = ImportTrial(LIBRARIES, passed={PILLOW}, failed={NUMPY: failure}, absent={TORCH})
    problem, note = check_imports(Inspection(SURVEY, main, []))
    assert (problem.kind, note.kind) == ("import-fails", "unchecked")
    assert problem.cure.startswith(start)
    assert problem.cure.endswith(
        "\n'/my env/python' -m pip install --force-reinstall --no-deps numpy==2.2.6"
    )


def test_an_import_that_works_after_another_is_a_problem_of_order():
    main = ImportTrial(LIBRARIES, failed={PILLOW: Failure("no libjpeg", "trace")}, absent={TORCH})
    other = ImportTrial(("cv2", PILLOW), passed={"cv2", PILLOW})
    problem, _ = check_imports(Inspection(SURVEY, main, [other]))
    assert (problem.kind, problem.details) == ("import-order", "trace")
    assert problem.cure.startswith("Import cv2 before PIL.Image")


def test_a_module_that_no_package_owns_is_not_fetched_by_its_name():
    main = ImportTrial(LIBRARIES, passed={PILLOW}, absent={TORCH})
    other = ImportTrial(("dataloader", PILLOW), failed={"dataloader": Failure("ValueError")})
    problem, _ = check_imports(Inspection(SURVEY, main, [other]))
    assert problem.cure == "No installed package owns dataloader, so mend it where it comes from."
