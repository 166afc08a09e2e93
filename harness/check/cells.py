"""Build and prove the cells in which `check --cells` decodes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness.check.disagreements import Panel
from harness.check.findings import Finding, Findings
from harness.check.images import Lane
from harness.data.decoder import Decoder
from harness.engines import host
from harness.matrix.model import Matrix
from harness.results.run import OK, SKIPPED
from harness.runner.builder import CellBuilder
from harness.runner.prove import prove_all
from harness.runner.run import build_matrix

# For a cell's process with torch, and the images that it holds.
_PROCESS_BYTES = 500 << 20


class Cells:
    def __init__(self, matrix: Matrix, globs: Sequence[str], builder: CellBuilder) -> None:
        job = build_matrix(matrix, globs, builder)
        self._tolerance = matrix.tolerance
        self._outcomes = prove_all(job.built, builder.cache, builder.progress)
        built = sorted(job.built, key=lambda item: item.cell != job.matrix.baseline)
        proved = (item.runtime for item in built if self._outcomes[item.cell.id]["status"] == OK)
        self._runtimes = [runtime for runtime in proved if runtime]

    @property
    def ids(self) -> list[str]:
        return [runtime.id for runtime in self._runtimes]

    def lanes(
        self, start: Callable[[], Decoder], stack: ExitStack, findings: Findings
    ) -> list[Lane]:
        """Each has a process in every cell. There are as many as it takes to fill the cores."""
        for cell, outcome in self._outcomes.items():
            if outcome["status"] != OK:
                kind = "cell-skipped" if outcome["status"] == SKIPPED else "cell-failed"
                findings.add([Finding(None, None, kind, f"{cell}: {outcome['reason']}")])
        cores, each, limit = len(host.cpus()), max(1, len(self._runtimes)), host.memory_limit()
        count = max(1, min(-(-cores // each), host.memory_bytes() // (each * _PROCESS_BYTES)))
        pool = ThreadPoolExecutor(cores)
        stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        return [
            Panel(
                stack.enter_context(start()),
                {
                    s.id: stack.enter_context(Decoder.in_cell(s.target, s.variables, limit))
                    for s in self._runtimes
                },
                self._tolerance,
                pool,
            )
            for _ in range(count)
        ]
