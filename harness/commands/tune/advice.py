"""Say what `tune` found: each variant's figures, the findings, and the changes to make."""

import itertools
import os
from collections.abc import Iterator

from harness import words
from harness.analysis.audit.findings import describe_audit, describe_evidence, describe_unchecked
from harness.analysis.document import phrases
from harness.analysis.document.commands import changed_axes, commands
from harness.analysis.timing.fields import contrast_fields
from harness.commands.alternatives import Switch, how_to_switch
from harness.commands.finish import Report
from harness.commands.tune import settings
from harness.commands.tune.comparing import VariantTimes
from harness.commands.tune.patch.write import Written, write_patch
from harness.commands.tune.search import MOST_WORKERS
from harness.commands.tune.tuner import Tuner
from harness.commands.tune.types import ChangeRow, SettingRow, Stall, Tuning, TuningFinding
from harness.commands.tune.variants import Variant
from harness.experiment.builder import CellBuilder
from harness.probe.protocol.loaders import DATASET_BATCH, PINNED_MALLOC, USUAL_PREFETCH, LoaderFacts
from harness.report.origin import origin_sentences
from harness.suites.training.command import TrainingCommand

_MALLOC = " ".join(f"{name}={value}" for name, value in PINNED_MALLOC.items())


def describe(report: Report, tuner: Tuner, builder: CellBuilder, note: str | None) -> Tuning:
    """Also write the patch, and what else the advice needs, into the run's folder."""
    return _Advisor(report, tuner, builder).tuning(note)


class _Advisor:
    def __init__(self, report: Report, tuner: Tuner, builder: CellBuilder) -> None:
        self._tuner, self._trials, self._builder = tuner, tuner.trials, builder
        self._analysis, self._run = report.analysis, report.analysis.run
        self._times = VariantTimes(tuner.trials, report.analysis)
        self._path = tuner.comparison.path
        self._given, self._best = self._path[0], self._path[-1]
        self._facts = tuner.trials.facts
        stages = self._run.stages(self._trials.pair(self._given))
        self._repeatable = stages[0].get("repeatable", False)

    def tuning(self, note: str | None) -> Tuning:
        trials, loader = self._trials, self._trials.options.loader
        given, best = self._row(self._given), self._row(self._best)
        changes = [self._change(before, after) for before, after in itertools.pairwise(self._path)]
        written = self._write_patch()
        is_command = isinstance(loader, TrainingCommand)
        pixels = self._tuner.pixels if self._best.patch else None
        variants = dict.fromkeys((self._given, *trials.tries, *self._path, *trials.reasons))
        return {
            "loader": str(loader) if is_command else f"{loader.path.name}:{loader.name}",
            "batch_size": self._facts["batch_size"],
            "ranks": trials.node.ranks,
            "cores": trials.node.cores,
            "step_seconds": trials.step,
            "stall": self._stall(given, best),
            "given": given,
            "best": best,
            "gain": contrast_fields(self._times.contrast(self._best, self._given)),
            "steps": self._facts["profile"]["steps"],
            "waiting": self._facts["profile"]["waiting"],
            "tried": [self._row(variant) for variant in variants],
            "findings": list(self._findings()),
            "changes": changes,
            "patch": os.path.abspath(written.path) if written.path else None,
            "pixels": pixels.fields if pixels else None,
            "flags": written.flags,
            "variables": self._variables(),
            "commands": [*written.lines, *self._lines_beside_the_patch(changes)],
            "starts": self._run.command_starts if is_command else None,
            "undecided": self._undecided(),
            "notes": [*self._notes(), *filter(None, [note])],
        }

    def _stall(self, given: SettingRow, best: SettingRow) -> Stall | None:
        if not given["per_second"] or not best["per_second"]:
            return None
        before, after = (self._trials.stall(row["per_second"] or 0) for row in (given, best))
        return None if before is None or after is None else {"given": before, "best": after}

    def _inspected(self, variant: Variant) -> LoaderFacts | None:
        event = self._run.cases.get(self._trials.pair(variant))
        return event.get("loader") if event else None

    def _row(self, variant: Variant) -> SettingRow:
        trials, facts = self._trials, self._inspected(variant)
        timed = self._times.per_second(variant)
        tried = trials.last(variant) if variant in trials.tries else None
        memory = facts or tried
        effect = settings.SettingEffect(None, None)
        if facts and variant.cell == self._given.cell and not variant.patch:
            effect = settings.effect(facts, self._facts, self._repeatable or variant == self._given)
        workers, ranks = trials.workers(variant), trials.node.ranks
        prefetch = variant.prefetch or self._facts["prefetch"] or USUAL_PREFETCH
        return {
            "cell": variant.cell,
            "case": trials.pair(variant)[1],
            "workers": workers,
            "threads": variant.threads,
            "prefetch": prefetch if workers else None,
            "persistent": trials.is_persistent(variant),
            "malloc": bool(variant.malloc),
            "fast_images": variant.patch,
            "per_second": None if variant in trials.reasons else timed or trials.mean_rate(variant),
            "reason": trials.reasons.get(variant),
            "brief": timed is None,
            "memory_bytes": ranks * (memory["memory_bytes"] or 0) or None if memory else None,
            "shm_bytes": ranks * memory["shm_bytes"] if memory else None,
            "order_changed": effect.order,
            "draws_changed": effect.draws,
        }

    def _findings(self) -> Iterator[TuningFinding]:
        """Yield those of the loader as it is written, and then those that forbid a change."""
        audits, seen = self._tuner.audits, set()
        if found := audits.of(self._given).get("found"):
            for finding in describe_audit(found):
                seen.add((finding["kind"], finding["fix"]))
                yield {**finding, "setting": None}
        for variant in sorted(audits.faulty, key=self._trials.workers):
            added, audited = audits.faulty[variant]
            name = settings.name(self._row(variant))
            for finding in (describe_evidence(evidence, audited) for evidence in added):
                if (finding["kind"], finding["fix"]) not in seen:
                    seen.add((finding["kind"], finding["fix"]))
                    message = f"Not with {name}, which would add this. {finding['message']}"
                    yield {**finding, "message": message, "setting": name}

    def _change(self, before: Variant, after: Variant) -> ChangeRow:
        gain = contrast_fields(self._times.contrast(after, before))
        if after.cell != before.cell:
            title, lines, notes = self._switch(before, after)
            return {"kind": "cell", "text": title, "lines": lines, "notes": notes, **gain}
        if after.patch != before.patch:
            assert self._tuner.pixels
            text = "Open images with fast_images"
            if after.patch == "exact":
                text += ", in its bit-identical variant"
            notes = self._tuner.pixels.notes
            return {"kind": "patch", "text": text, "lines": [], "notes": notes, **gain}
        if after.malloc != before.malloc:
            text, lines = "Let malloc keep the memory that it has freed", [f"export {_MALLOC}"]
            return {"kind": "malloc", "text": text, "lines": lines, "notes": [], **gain}
        old, new = self._inspected(before), self._inspected(after)
        assert old
        assert new
        threads = after.threads if after.threads != before.threads else None
        effect = settings.effect(new, old, self._repeatable)
        return {
            "kind": "setting",
            "text": settings.change_text(old, new, threads),
            "lines": settings.code(old, new, threads),
            "notes": list(settings.change_notes(old, new, effect, self._trials.node.ranks)),
            **gain,
        }

    def _switch(self, before: Variant, after: Variant) -> tuple[str, list[str], list[str]]:
        built = self._tuner.others[after.cell]
        if built.cell.existing and built.cell.existing.overlay:
            switch = how_to_switch(built, self._run.folder, self._builder)
        else:
            cells = {cell.id: cell for cell in self._run.plan.cells}
            old, new = cells[before.cell], cells[after.cell]
            title = f"Use {phrases.values(changed_axes(old, new)) or new.id}"
            switch = Switch(title, commands(old, new), [])
        output = self._analysis.output_fields(self._trials.pair(after), self._trials.pair(before))
        pixels = f"Pixels: {phrases.brief_difference(output)}."
        return switch.title, switch.lines, [pixels, *switch.notes]

    def _write_patch(self) -> Written:
        if self._best == self._given:
            return Written(None, [], [])
        loader, best = self._trials.options.loader, self._best
        return write_patch(self._run.folder, loader, self._facts, best.setting, best.patch)

    def _variables(self) -> dict[str, str]:
        variables = dict(PINNED_MALLOC) if self._best.malloc else {}
        if self._best.threads:
            variables["OMP_NUM_THREADS"] = str(self._best.threads)
        return variables

    def _lines_beside_the_patch(self, changes: list[ChangeRow]) -> Iterator[str]:
        for change in changes:
            if change["kind"] in ("cell", "malloc"):
                yield from change["lines"]
        if self._best.threads and (facts := self._inspected(self._best)):
            yield from settings.thread_commands(facts, self._best.threads)

    def _undecided(self) -> str | None:
        for variant in self._tuner.audits.unsettled[:1]:
            rates = [self._trials.mean_rate(each) for each in (variant, self._given)]
            workers = self._trials.workers(variant)
            if rates[0] and rates[1]:
                return (
                    f"With {words.count(workers, 'worker')}, it may be "
                    f"{words.significant(rates[0] / rates[1])} times as fast. Use them only if "
                    f"`imgmatrix audit --workers {workers} --full` finds nothing."
                )
        gains = {self._best.changed(change): gain for change, gain in self._tuner.untimed}
        for before, after in self._tuner.comparison.undecided:
            if contrast := self._times.contrast(after, before):
                gains[after] = 1 / contrast.estimate.ratio
        if not gains:
            return None
        variant = max(gains, key=gains.__getitem__)
        name, gain = settings.name(self._row(variant)), words.significant(gains[variant])
        if variant.cell != self._given.cell:
            name += f" in {variant.cell}"
        return f"With {name}, it may be {gain} times as fast. A larger --budget can decide that."

    def _notes(self) -> Iterator[str]:
        trials, facts = self._trials, self._facts
        if facts["style"] is None:
            yield "It has no DataLoader, so there are no workers to tune. Return one, or a dataset."
        elif facts["kind"] == "dataset":
            yield f"It returns a dataset, which ran in a DataLoader, {DATASET_BATCH} to a batch."
        if isinstance(trials.options.loader, TrainingCommand):
            yield " ".join(origin_sentences(facts["origin"], self._run.command_starts))
        if steps := facts.get("origin") and facts["origin"]["steps"]:
            wait = words.duration(steps["wait_seconds"])
            yield f"In {words.count(steps['count'], 'real step')}, each waited {wait} for data."
        elif isinstance(trials.options.loader, TrainingCommand) and trials.options.loader.steps:
            yield (
                "No step was timed. Before the first one ended, the script would have saved over "
                "a file or left this loader. Give --step-time instead."
            )
        yield self._audited()
        yield from self._tuner.notes
        if lack := trials.node.why_no_room(0, facts["shm_bytes"]):
            yield f"As it is written, {lack}."
        if trials.workers(self._best) >= MOST_WORKERS:
            yield f"No more than {MOST_WORKERS} workers were tried."
        own = next(cell for cell in self._run.plan.cells if cell.id == self._given.cell)
        if all(map(own.variables.get, PINNED_MALLOC)):
            pinned = " ".join(f"{name}={own.variables[name]}" for name in PINNED_MALLOC)
            yield f"The rates are with {pinned}. Set these where you train."

    def _audited(self) -> str:
        event = self._tuner.audits.of(self._given)
        if "found" not in event:
            return f"The loader as it is written could not be audited: {event['failure']['reason']}"
        found = event["found"]
        whole = f"of {found['epoch_samples']:,} " if found["epoch_samples"] else ""
        read = f"The audit read {found['samples']:,} {whole}samples."
        return " ".join((read, *describe_unchecked(found)))
