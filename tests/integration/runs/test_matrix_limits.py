"""Matrix files that are too large, read by a process with limited memory."""

import resource
import subprocess
import sys

import pytest
from support import ROOT

ALIASES = "".join(f"  - &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))
FOUR = "{python: 'last:9', torch: 'last:99', pillow: 'last:99', jpeg: 'last:99'}"


@pytest.mark.parametrize(
    "text",
    [
        f"packages:\n  - &a0 [x]\n{ALIASES}",
        "include: &self [*self]",
        f"axes: {FOUR}",
        f"include: {FOUR}",
        "# " + "x" * (2 << 20),
    ],
    ids=["aliases", "itself", "axes", "include", "size"],
)
def test_past_a_limit_the_refusal_comes_within_a_cap_on_memory_and_time(tmp_path, text):
    (path := tmp_path / "matrix.yaml").write_text(text)

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (300 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (5,) * 2)

    command = [sys.executable, "-m", "harness", "list", "-f", path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 2
    assert "limit" in done.stderr
