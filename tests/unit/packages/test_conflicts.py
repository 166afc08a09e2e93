"""What a failed solve says about the cause."""

import pytest

from harness.packages.indexes.pip_settings import PipSource
from harness.packages.solve import uv_command

HEADING = "No solution found when resolving dependencies: "
NO_BUILD = (
    "a==1 cannot be used. hint: Wheels are required for `a` because building from source is "
    "disabled for `a` (i.e., with `--no-build-package a`)"
)


@pytest.mark.parametrize(
    ("explanation", "lacks_wheel"),
    [
        ("Because a==1 depends on b<2 and you require b==2, they are unsatisfiable.", False),
        ("Because a==1 has no wheels with a matching Python ABI tag, it cannot be used.", True),
        (NO_BUILD, True),
    ],
)
def test_only_the_solvers_words_tell_that_a_wheel_is_lacking(monkeypatch, explanation, lacks_wheel):
    monkeypatch.setattr(uv_command, "_OTHER_PYTHON", "Choose another Python.")
    command = uv_command.UvCommand(None, "3.11", (), PipSource(), pre=False)
    error = command._error(HEADING + explanation)
    assert error.lacks_wheel == lacks_wheel
    assert "--no-build-package" not in error.reason
