"""A scheduled workflow for GitHub Actions or GitLab CI."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from harness.errors import InputError
from harness.matrix import sharding
from harness.matrix.axes import BUNDLED, FROM_PYPI, NONE
from harness.matrix.cells import Cell
from harness.matrix.floating import is_floating

MOST_JOBS = {"github": 256, "gitlab": 200}
# GitHub promises a runner 14 GB, and GitLab's smallest has more.
DISK_GB = 13
# What each keeps once it is built. While it is being built, a stack takes nearly twice that.
_GB = {"torch": 2.1, "pypi": 14, "plain": 0.5, "toolchain": 1.5, "cell": 0.03}
_WHILE_BUILT = 0.85
CELLS_PER_JOB = 12
# Beyond this many jobs, their downloads would push the history out of GitHub's 10 GB of caches.
MOST_CACHING_JOBS = 6


@dataclass(frozen=True)
class Workflow:
    """Paths start at the root of the repository."""

    service: str
    matrix: str
    lock: str
    noxfile: str
    install: str
    shards: int
    schedule: str
    gate: Sequence[str]
    pre: bool
    # GitLab's, for the jobs that measure.
    stage: str = "test"

    def text(self) -> str:
        # The usual delimiters are GitHub's own.
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("harness.ci"),
            variable_start_string="<<",
            variable_end_string=">>",
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["quoted"] = self._quoted
        template = environment.get_template(f"{self.service}.yml.jinja")
        return template.render(flow=self, caches=self.shards <= MOST_CACHING_JOBS)

    def _quoted(self, text: str) -> str:
        """A YAML string that the service takes as it stands."""
        if self.service == "github":
            text = text.replace("${{", "${{ '${{' }}")
        return json.dumps(text, ensure_ascii=False)


def count_shards(cells: Sequence[Cell], baseline: Cell, service: str, asked: int | None) -> int:
    """The fewest jobs that each fit a runner's disk and have few enough cells, unless asked."""
    most = MOST_JOBS[service]
    if asked:
        if asked > most:
            raise InputError(
                f"{service} allows {most} jobs in a matrix.", "Ask for fewer --shards."
            )
        return asked
    fewest = min(most, max(1, math.ceil((len(cells) - 1) / CELLS_PER_JOB)))
    for count in range(fewest, most + 1):
        if largest_gb(cells, baseline, count) <= DISK_GB:
            return count
    raise InputError(
        f"Even in {most} jobs, a runner would need more than {DISK_GB} GB of disk.",
        "Have fewer Pythons and torches, or give --shards for runners with larger disks.",
    )


def largest_gb(cells: Sequence[Cell], baseline: Cell, count: int) -> float:
    shared = sharding.anchors(cells, baseline)
    return max(_disk_gb([*shared, *share]) for share in sharding.shares(cells, baseline, count))


def _disk_gb(cells: Sequence[Cell]) -> float:
    """On the night that a stack moves, there are two of it."""
    cells = [cell for cell in cells if not cell.image]
    stacks = {(cell.python, cell.torch) for cell in cells}
    toolchains = {cell.python for cell in cells if cell.jpeg != BUNDLED}
    sizes = [
        _GB["plain" if torch == NONE else "pypi" if torch.endswith(FROM_PYPI) else "torch"]
        for python, torch in stacks
        for _ in range(1 + any(map(is_floating, (python, torch))))
    ]
    return (
        sum(sizes)
        + _WHILE_BUILT * max(sizes, default=0)
        + _GB["toolchain"] * len(toolchains)
        + _GB["cell"] * len(cells)
    )
