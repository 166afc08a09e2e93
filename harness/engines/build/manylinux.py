"""Check with auditwheel that a wheel runs on every system that its manylinux tag promises."""

import json
import subprocess
import sys
from pathlib import Path

from harness.errors import BuildError
from harness.platforms import cell_platform


def check_manylinux(wheel: Path) -> None:
    """Raise if the wheel needs a newer glibc than a cell has, or a library that it lacks."""
    # auditwheel has no stable Python interface. Pillow-SIMD checks the CPU when it is imported.
    show = ["auditwheel", "show", "--json", "--disable-isa-ext-check", str(wheel)]
    done = subprocess.run([sys.executable, "-P", "-m", *show], capture_output=True, text=True)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise BuildError(f"auditwheel could not read {wheel.name}: {last_line}")
    report = json.loads(done.stdout)
    promised = cell_platform().wheel_platforms
    if report["overall_tag"] in promised:
        return
    if report["external_libs"]:
        problem = f"needs {', '.join(report['external_libs'])}, which a user's system may not have"
    else:
        problem = f"is fit only for {report['overall_tag']}, and not for {promised[0]}"
    raise BuildError(f"auditwheel finds that {wheel.name} {problem}.", "Export another cell.")
