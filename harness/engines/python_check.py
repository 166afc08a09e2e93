"""Check that a target starts a Python that is new enough for the probe."""

import re

from harness.engines.process import describe_exit
from harness.engines.target import Launch, Target
from harness.errors import InputError

_OLDEST = (3, 8)
_PRINT_VERSION = "import sys; print('imgmatrix python %d.%d' % sys.version_info[:2])"
_MOST_LINES = 1000


class TooOldError(InputError):
    """The Python is too old. An image may have a newer one under another name."""


def check_python(target: Target, flags: list[str], timeout: float) -> str | None:
    """Return None if Python prints its version. Otherwise describe what it did."""
    with target.start(Launch([*flags, "-c", _PRINT_VERSION])) as process:
        try:
            for _ in range(_MOST_LINES):
                line = process.read_line(timeout)
                if line is None:
                    ending = describe_exit(process.wait(10))
                    return "\n".join([ending, *process.error_tail.splitlines()[-4:]])
                if found := re.search(rb"imgmatrix python (\d+)\.(\d+)", line):
                    if (int(found[1]), int(found[2])) < _OLDEST:
                        raise TooOldError(f"it is Python {int(found[1])}.{int(found[2])}")
                    return None
        except TimeoutError:
            return f"gave no answer in {timeout:g} s"
    return "printed something else"
