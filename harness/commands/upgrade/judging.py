"""Judge an upgrade from start to end: gate NEW, find the culprits, and write what passes."""

import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from harness.analysis.document.gate import Gate
from harness.commands.searches import options
from harness.commands.upgrade import cases, text
from harness.commands.upgrade.culprits import CulpritSearch, refused_culprits
from harness.commands.upgrade.environments import EnvironmentRange
from harness.commands.upgrade.gating import UpgradeGate, gate_of
from harness.commands.upgrade.results import Culprit, UpgradeAnswer, write_failure
from harness.commands.upgrade.writing import Writer
from harness.data.patterns import shown
from harness.environment.model import Environment, read_requirements
from harness.environment.pythons import why_not_for
from harness.errors import Error, InputError
from harness.experiment.builder import CellBuilder
from harness.experiment.finish import Report, check_free, finish
from harness.experiment.options import upgrade_kinds
from harness.experiment.run import add_events
from harness.matrix.axes import normalize
from harness.matrix.model import Matrix, results_beside
from harness.packages.solve.pythons import python_for
from harness.packages.solve.resolver import Resolver
from harness.results import store
from harness.results.events import BisectEvent
from harness.results.kinds import ChangeKind, SearchOutcome
from harness.results.run import Run
from harness.search.limits import Limits
from harness.search.sets import PinnedVersions
from harness.search.trials import open_trials, starting_lock


@dataclass(frozen=True)
class UpgradeOptions:
    """The options of `upgrade`, under the names of its flags."""

    old: Path
    new: Path | None
    cases: cases.CaseSelection
    python: str | None = None
    write: Path | None = None
    fail_on: Sequence[ChangeKind] = ()
    threshold: float | None = None
    tolerance: float = Matrix.tolerance
    budget: float | None = None
    timeout: float = Limits.timeout
    folder: Path | None = None

    @property
    def limits(self) -> Limits:
        threshold = self.threshold or Matrix.threshold
        return Limits(threshold, self.tolerance, self.budget, self.timeout)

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
        usual = Limits(tolerance=Matrix.tolerance)
        return shlex.join([*words, *options.limit_arguments(self.limits, usual)])


def upgrade(given: UpgradeOptions, builder: CellBuilder) -> tuple[Report, UpgradeAnswer]:
    files = [read_requirements(path) for path in (given.old, given.new) if path]
    candidates = given.cases.candidates()
    check_free(given.folder)
    resolver = Resolver(builder.cache)
    writer = Writer(given.write, files) if given.write else None
    with builder.progress.task("Resolving both sides"):
        between = _resolve(files, given.python, resolver)
        if writer and not between.change.refusal:
            writer.prepare(between, between.whole.after, {})  # To refuse before measuring.
    chosen = cases.fitting(candidates, between.whole.before)
    for data in {case.data for case in chosen if case.data}:
        builder.sample(data)
    key = {"upgrade": between.whole, "python": between.python}
    key |= {"cases": list(map(options.identity, chosen))}
    with open_trials(builder, resolver, key, given.limits, starting_lock(None)) as trials:
        kinds = upgrade_kinds(given.fail_on)
        gate = UpgradeGate(trials, between, chosen, kinds, named_kinds=bool(given.fail_on))
        gate.build(between.whole.before, must_build=True)
        gate.build(between.whole.after)
        created = datetime.now(UTC).isoformat()
        folder = given.folder or store.new_folder(results_beside(given.cases.matrix_file), created)
        run = gate.measure(between.whole.after, folder)
        search, passing = CulpritSearch(trials, between, chosen), None
        if between.change.refusal:
            search.culprits += refused_culprits(between.change, between.declared, chosen[0])
        else:
            passing = search.newest_passing(gate_of(run), lambda pins: _verify(gate, pins))
    held = search.held(passing) if passing is not None else []
    notes = [*search.notes, *between.remarks()]
    written, write_error = None, None
    if writer and passing is None:
        notes.insert(0, f"{given.write} was not written, because no set is known to pass.")
    elif writer and passing is not None:
        try:
            writer.write(between, passing, {row["package"]: row["reason"] for row in held})
            written = str(given.write)
        except Error as error:
            write_error = write_failure(error)  # The answer took long, and is still of use.
    run = add_events(run, [_event(row, run, given, between.python) for row in search.culprits])
    # No matrix takes part, so there is no lock to move.
    report = finish(run, Path(), builder.progress)
    return report, UpgradeAnswer(
        culprits=search.culprits,
        hidden=search.hidden,
        passing=None if passing is None else dict(passing),
        held=held,
        moved=between.moved.names,
        refusal=between.change.refusal,
        dropped=sorted(between.change.dropped),
        not_run=between.moved.not_run(run),
        not_installed=between.moved.elsewhere,
        written=written,
        python=between.python,
        environments=trials.environments,
        notes=notes,
        write_error=write_error,
    )


def _resolve(
    files: Sequence[Environment], python: str | None, resolver: Resolver
) -> EnvironmentRange:
    old, new = files[0], files[1] if len(files) > 1 else None
    if new and not new.addresses and all(line.is_constraint for line in new.lines):
        raise InputError(
            f"{new.sources[0].path} names no package, so the upgrade would remove them all.",
            "Check the command that wrote it.",
        )
    python = normalize("python", python or python_for(resolver, files)[0])
    for file in files:
        if reason := why_not_for(file, python):
            raise InputError(
                f"Cannot use Python {python}: {reason}.", "Give another --python, or none."
            )
    return EnvironmentRange(resolver, python, old, new)


def _verify(gate: UpgradeGate, pins: PinnedVersions) -> Gate:
    builder = gate.trials.builder
    builder.progress.say("Checking the set without the culprits, as a whole.")
    with tempfile.TemporaryDirectory(dir=builder.cache.folder("scratch")) as folder:
        return gate_of(gate.measure(pins, Path(folder)))


def _event(culprit: Culprit, run: Run, given: UpgradeOptions, python: str) -> BisectEvent:
    """Return a culprit as `run --bisect` stores it, so that every format shows it."""
    is_range = culprit["untested"] or culprit["tied_to"]
    return {
        "event": "bisect",
        "kind": culprit["kind"],
        "cell": run.plan.baseline,
        "case": culprit["case"],
        "package": culprit["package"],
        "outcome": SearchOutcome.RANGE if is_range else SearchOutcome.FOUND,
        "changes": [{"before": culprit["before"] or "none", "after": culprit["after"] or "none"}],
        "summary": text.sentences([culprit])[0],
        "command": given.command(culprit["case"], python),
    }
