"""Judge an upgrade from start to end: gate NEW, find the culprits, and write what passes."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from harness.analysis.document.gate import Gate
from harness.analysis.document.types import Document
from harness.data.patterns import shown
from harness.errors import InputError
from harness.matrix.axes import normalize
from harness.matrix.model import Matrix, results_beside
from harness.matrix.pins import read_requirements
from harness.packages.cache import write_atomically
from harness.packages.locking.environments import resolver_for
from harness.packages.locking.pythons import python_for
from harness.packages.locking.resolve import Resolver
from harness.results import store
from harness.results.kinds import ChangeKind, SearchOutcome
from harness.results.recorder import Recorder
from harness.results.run import Run
from harness.runner.builder import CellBuilder
from harness.runner.finish import check_free, finish
from harness.runner.request import Request
from harness.search import options
from harness.search.sets import Pins, Step
from harness.search.trials import open_trials, starting_lock
from harness.search.upgrade import cases, text
from harness.search.upgrade.culprits import CulpritSearch
from harness.search.upgrade.environments import Between
from harness.search.upgrade.gating import UpgradeGate, gate_of
from harness.search.upgrade.results import Answer, Culprit, Held
from harness.search.upgrade.rewriting import Rewriter

# pip freeze and pip-compile leave these out.
_NEVER_FROZEN = {"pip", "setuptools", "wheel"}


@dataclass(frozen=True)
class UpgradeOptions:
    """The options of `upgrade`, under the names of its flags."""

    old: Path
    new: Path | None
    cases: cases.CaseOptions
    python: str | None = None
    write: Path | None = None
    fail_on: Sequence[ChangeKind] = ()
    threshold: float | None = None
    tolerance: float = Matrix.tolerance
    budget: float | None = None
    timeout: float = options.Limits.timeout
    folder: Path | None = None

    @property
    def limits(self) -> options.Limits:
        threshold = self.threshold or Matrix.threshold
        return options.Limits(threshold, self.tolerance, self.budget, self.timeout)

    def command(self, case: str, python: str) -> str:
        """Return the command that repeats the search for one case."""
        given = self.cases
        words = ["imgmatrix", "upgrade", *(str(path) for path in (self.old, self.new) if path)]
        words += [word for path in given.scripts for word in ("--script", str(path))]
        words += ["--loader", given.loader] if given.loader else []
        words += [word for path in given.data for word in ("--data", shown(path))]
        words += [word for text in given.image_outputs for word in ("--image-output", text)]
        words += ["--case", case, "--python", python]
        words += ["--fail-on", ",".join(self.fail_on)] if self.fail_on else []
        usual = options.Limits(tolerance=Matrix.tolerance)
        return shlex.join([*words, *self.limits.arguments(usual)])


def upgrade(given: UpgradeOptions, builder: CellBuilder) -> Answer:
    old, new = read_requirements(given.old), read_requirements(given.new) if given.new else None
    candidates = given.cases.candidates()
    check_free(given.folder)
    _check_writable(given.write)
    files, progress = [old, *filter(None, [new])], builder.progress
    resolver = Resolver(builder.cache)
    for file in files:
        resolver, _ = resolver_for(file, resolver)
    with progress.task("Resolving both sides"):
        python = given.python or python_for(resolver, files)[0]
        between = Between(resolver, normalize("python", python), old, new)
    chosen = cases.fitting(candidates, between.whole.before)
    for data in {case.data for case in chosen if case.data}:
        builder.sample(data)
    key = {"upgrade": between.whole, "python": between.python}
    key |= {"cases": list(map(options.identity, chosen))}
    with open_trials(builder, resolver, key, given.limits, starting_lock(None)) as trials:
        kinds = Request(fail_on=given.fail_on, upgrade=True).gate
        gate = UpgradeGate(trials, between, chosen, kinds, named_kinds=bool(given.fail_on))
        gate.build(between.whole.before, must_build=True)
        gate.build(between.whole.after)
        created = datetime.now(UTC).isoformat()
        folder = given.folder or store.new_folder(results_beside(given.cases.matrix_file), created)
        run = gate.measure(between.whole.after, folder)
        search = CulpritSearch(trials, between, chosen)
        passing = search.newest_passing(gate_of(run), lambda pins: _verify(gate, pins))
    held = search.held(passing) if passing is not None else []
    notes = [*search.notes, *between.notes]
    notes += [] if new else between.limited()
    if not new and not old.versions(between.python):
        notes.append(f"{old.name} pins nothing. For what you have installed, use `pip freeze`.")
    if given.write and passing is not None:
        _write(given.new or given.old, given.write, gate, passing, held)
    elif given.write:
        notes.insert(0, f"{given.write} was not written, because no set is known to pass.")
    # No matrix takes part, so there is no lock to move.
    report = finish(_with_culprits(run, search.culprits, given, between.python), Path(), progress)
    return Answer(
        report,
        search.culprits,
        search.hidden,
        None if passing is None else dict(passing),
        held,
        _not_run(report.document, between.whole),
        None if passing is None else given.write,
        between.python,
        trials.environments,
        notes,
    )


def _verify(gate: UpgradeGate, pins: Pins) -> Gate:
    builder = gate.trials.builder
    builder.progress.say("Checking the set without the culprits, as a whole.")
    with tempfile.TemporaryDirectory(dir=builder.cache.folder("scratch")) as folder:
        return gate_of(gate.measure(pins, Path(folder)))


def _with_culprits(run: Run, culprits: list[Culprit], given: UpgradeOptions, python: str) -> Run:
    """Store the culprits in the run as `run --bisect` does, so that every format shows them."""
    with Recorder.reopen(run.folder) as recorder:
        for row in culprits:
            is_range = row["untested"] or row["tied_to"]
            recorder.record(
                {
                    "event": "bisect",
                    "kind": row["kind"],
                    "cell": run.plan.baseline,
                    "case": row["case"],
                    "package": row["package"],
                    "outcome": SearchOutcome.RANGE if is_range else SearchOutcome.FOUND,
                    "changes": [
                        {"before": row["before"] or "none", "after": row["after"] or "none"}
                    ],
                    "summary": text.sentences([row])[0],
                    "command": given.command(row["case"], python),
                }
            )
    return recorder.run


def _not_run(document: Document, whole: Step) -> list[str]:
    """List the packages that moved and that no case ran. Without a trace of each, list none."""
    traces = [row["ran"] for row in document["upgrade"]["results"]] if document["upgrade"] else []
    if not traces or None in traces:
        return []
    ran = {name for trace in traces for name in trace or ()}
    return [name for name in whole.moved if name not in ran]


def _check_writable(path: Path | None) -> None:
    if path is None:
        return
    is_file = path.is_file() and os.access(path, os.W_OK)
    if (path.exists() and not is_file) or not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {path}.", "Give --write a file in a folder you can write.")


def _write(source: Path, path: Path, gate: UpgradeGate, passing: Pins, held: list[Held]) -> None:
    between = gate.between
    lines = between.file.for_python(between.python)
    named = {line.name for line in lines if not line.is_constraint}
    start = between.whole.after if between.has_new_file else between.whole.before
    versions: dict[str, str | None] = {**dict.fromkeys(start.keys() & named), **passing}
    needed = set(passing)
    if start.get("torch") != passing.get("torch"):
        # The pins of NVIDIA's packages must follow torch, or pip refuses the file.
        versions |= {**dict.fromkeys(between.gpu_pins(start)), **between.gpu_pins(passing)}
        needed |= between.gpu_pins(passing).keys()
    # A file that pinned everything does so again. In any other, a solver finds the rest.
    unpinned = start.keys() - between.file.versions(between.python).keys() - _NEVER_FROZEN
    is_complete = not unpinned or any(line.sha256 for line in lines)
    unlike_new = passing.keys() & Step(passing, between.whole.after).moved
    required = needed if is_complete else unlike_new
    reasons = {row["package"]: row["reason"] for row in held}
    hashes = gate.trials.resolver.pypi.hashes
    rewriter = Rewriter(lines, versions, required, reasons, hashes, path.parent)
    target, mode = path.resolve(), None
    with suppress(FileNotFoundError):
        mode = target.stat().st_mode
    write_atomically(target, rewriter.text(source).encode())
    if mode:
        target.chmod(mode)
