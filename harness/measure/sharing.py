"""Find the cells that run identical code for a case, so that only one of them is timed."""

from collections.abc import Iterator, Mapping

from harness.measure.worker import Runtime
from harness.packages.cache import digest
from harness.probe.protocol import CodeFile, Executed
from harness.results.run import Pair, Run
from harness.suites import Case


def may_share(runtime: Runtime, case: Case, executed: Executed) -> bool:
    """Tell whether a trace is evidence enough.

    The user's own code may have a rare branch that the trace missed. The user's own image may
    have variables or settings that we do not know.
    """
    return executed["complete"] and case.script is None and bool(runtime.expected)


def code_digest(run: Run, runtime: Runtime, case: str, files: Mapping[str, CodeFile]) -> str | None:
    """Identify all that decides a case's time: its code, its variables and its output."""
    hashes = [file["sha256"] for file in files.values()]
    if None in hashes:
        return None
    installed = (run.cells[runtime.id].get("proof") or {}).get("installed", {})
    # TorchScript compiles source that Python never executes, so the versions count too.
    versions = {name: installed.get(name) for file in files.values() for name in file["packages"]}
    variables = sorted(runtime.variables.items())
    output = run.stages((runtime.id, case))
    return digest(sorted(map(str, hashes)), sorted(versions.items()), variables, output)


def choose_shared(run: Run, case: str) -> Iterator[tuple[Pair, str]]:
    """Yield each pair that need not be timed, with the cell that is timed in its place."""
    codes = {cell: run.cases[cell, case].get("code") for cell in run.cells_with(case, formers=True)}
    for cell, former in run.plan.moved.items():
        # These two are compared with each other, so they must be timed side by side.
        if codes.get(cell) != codes.get(former):
            codes[cell] = codes[former] = None
    against = run.against(case)
    timed: dict[str, str] = {}
    for cell in sorted(codes, key=lambda c: (c != against, not run.blocks.get((c, case)))):
        pair, code = (cell, case), codes[cell]
        if code and run.timed_as(pair) == pair:
            first = timed.setdefault(code, cell)
            if first != cell and not run.blocks.get(pair):
                yield pair, first
