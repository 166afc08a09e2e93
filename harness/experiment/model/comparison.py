"""Give each pipeline's outputs to the model, and record how its answers differ between them."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from harness.data.corpus import VARIED
from harness.data.sample import DataSample
from harness.experiment.builder import CellBuilder
from harness.experiment.model import labels, workers
from harness.experiment.model.agreement import Probabilities, accuracy, agreement, labels_fit
from harness.experiment.model.lock import environment, lock_model, weights
from harness.matrix.model import Matrix
from harness.measure.inputs import Inputs
from harness.measure.worker import Runtime
from harness.packages.lock.file import Lock
from harness.probe.protocol.failures import Failure
from harness.probe.protocol.outputs import ArrayInfo
from harness.results.kinds import Status
from harness.results.predictions import ModelResult, Preprocessing
from harness.results.recorder import Recorder
from harness.results.run import ResultKey, Run
from harness.suites import Case, parse_case_id
from harness.suites.case import DATA_IMAGES

# Of the user's data, the model gets at least this many images, and four times the timed sample.
FEWEST_IMAGES, TIMES_THE_SAMPLE = 256, 4

# For each pair: its images, or why there are none.
_Results = Mapping[ResultKey, list[ArrayInfo] | str]


@dataclass(frozen=True)
class _Answers:
    # By the hash of the image.
    probabilities: Mapping[str, Probabilities]
    labels: Sequence[int | None]
    preprocessing: Preprocessing | None = None

    def of(self, images: Sequence[ArrayInfo]) -> Probabilities:
        return np.stack([self.probabilities[image["sha256"]] for image in images])


@dataclass(frozen=True)
class ModelJudge:
    matrix: Matrix
    lock: Lock
    builder: CellBuilder

    def judge(self, recorder: Recorder, runtimes: Sequence[Runtime], cases: Sequence[Case]) -> None:
        """Record how the model's answers for each pipeline differ from those for its reference."""
        run = recorder.run
        wider = {case.id: _on_more_images(case) for case in cases if _is_judged(case)}
        if not (references := dict(_references(run, list(wider.values())))):
            self.builder.progress.say("The model is not used: no pipeline or recipe has run.")
            return
        data = next(case.data for case in wider.values())
        sample = self.builder.sample(data) if data else None
        # A resumed run may have begun before the matrix had a model.
        cache, progress = self.builder.cache, self.builder.progress
        lock_model(self.matrix, self.lock, self.lock, cache, progress)
        cell, requirements = environment(self.matrix, self.lock)
        (built,) = self.builder.build([cell], requirements, self.lock)
        results: _Results = {}
        answers: _Answers | str = f"its cell could not be built: {built.reason}"
        if built.runtime:
            with tempfile.TemporaryDirectory(dir=cache.folder("scratch")) as name:
                timed = {run.timed_as(pair) for pair in references}
                results = self._collect(runtimes, wider, timed, Path(name))
                answers = self._answers(built.runtime, results, sample, Path(name))
        for pair, reference in references.items():
            own = results.get(run.timed_as(pair), "")
            other = results.get(run.timed_as(reference), "")
            result = ModelResult(
                name=self._name,
                ran_in=cell.id,
                source="data" if data else "corpus",
                against=reference[0],
                against_case=reference[1],
                agreement=None,
                reason=None,
            )
            if isinstance(answers, str):
                result["reason"] = f"the model failed: {answers}"
            elif isinstance(own, str):
                result["reason"] = own
            elif isinstance(other, str):
                result["reason"] = f"for {reference[1]}, {other}"
            else:
                result["agreement"] = agreement(answers.of(own), answers.of(other), answers.labels)
                if answers.preprocessing:
                    result["preprocessing"] = answers.preprocessing
            recorder.record(
                {
                    "event": "case",
                    "cell": pair[0],
                    "case": pair[1],
                    "status": Status.OK,
                    "model": result,
                }
            )

    @property
    def _name(self) -> str:
        model = self.matrix.model or ""
        return model if isinstance(model, str) else f"{model.path.name}:{model.name}"

    def _collect(
        self,
        runtimes: Sequence[Runtime],
        cases: Mapping[str, Case],
        pairs: set[ResultKey],
        store: Path,
    ) -> _Results:
        chosen = list(cases.values())
        inputs = Inputs(chosen, self.builder.folders(chosen, self.lock))
        results: dict[ResultKey, list[ArrayInfo] | str] = {}
        with self.builder.progress.task("Loading images for the model", len(pairs)) as advance:
            for runtime in runtimes:
                if own := [case for case in chosen if (runtime.id, case.id) in pairs]:
                    results |= workers.collect(runtime, own, inputs, store, advance)
        return results

    def _answers(
        self, runtime: Runtime, results: _Results, sample: DataSample | None, store: Path
    ) -> _Answers | str:
        """Give each distinct image to the model once. Return its answers, or why there are none."""
        worked = [own for own in results.values() if isinstance(own, list)]
        images = {image["sha256"]: image for own in worked for image in own}
        if not images:
            return _Answers({}, ())
        classes = labels.class_folders(sample) if sample else []
        case, folder = self._case(classes, store)
        originals = sample.folder / DATA_IMAGES if sample else None
        try:
            with self.builder.progress.task(f"Running {self._name} on {len(images):,} images"):
                given = list(images.values())
                found = workers.predict(runtime, case, folder, given, store, originals)
        except Failure as failure:
            return failure.reason
        answers = _Answers(
            dict(zip(images, found.probabilities, strict=True)), (), found.preprocessing
        )
        if not sample:
            return answers
        outputs = found.probabilities.shape[1]
        known = labels.labels(sample, dict(zip(classes, found.classes, strict=False)), outputs)
        # Every data set numbers its classes from 0. So the labels count only if they have the
        # model's names, or the user's own model has as many outputs, or it mostly gets them right.
        has_names = found.named and all(label is None for label in sample.labels)
        class_counts = len(classes), len(set(known) - {None})
        has_same_count = not isinstance(self.matrix.model, str) and outputs in class_counts
        is_mostly_right = any(labels_fit(answers.of(own), known) for own in worked)
        if not (has_names or has_same_count or is_mostly_right):
            return answers
        if found.preprocessing and found.own is not None and set(known) - {None}:
            found.preprocessing["accuracy"] = accuracy(found.own, known)
        return replace(answers, labels=known)

    def _case(self, classes: list[str], store: Path) -> tuple[Case, Path]:
        """Return the model as a case, with the folder that has its files."""
        model = self.matrix.model or ""
        if not isinstance(model, str):
            params = {"classes": classes, "path": str(model.path), "name": model.name}
            case = self.matrix.placed(Case("model", "model", params, script=model.path))
            return case, model.path.resolve().parent
        folder = store / "weights"
        folder.mkdir()
        for file in self.lock.parts[weights(model)]:
            shutil.copyfile(self.builder.downloads.get(file), folder / file.filename)
        return Case("model", "model", {"classes": classes}), folder


def _is_judged(case: Case) -> bool:
    """Tell whether the case makes a model's input from a photograph."""
    is_noise = case.data is None and (case.images or "").startswith("random")
    return parse_case_id(case.id).pipeline is not None and not is_noise


def _on_more_images(case: Case) -> Case:
    """Return the case without a DataLoader, loading each of many more images once."""
    params = {**case.params, "repeats": 1, "workers": 0}
    if case.data is None:
        return replace(case, params=params, images=VARIED + (case.images or ""))
    samples = max(FEWEST_IMAGES, TIMES_THE_SAMPLE * (case.data.samples or 0))
    return replace(case, params=params, data=replace(case.data, samples=samples))


def _references(run: Run, cases: Sequence[Case]) -> Iterator[tuple[ResultKey, ResultKey]]:
    """Yield each working pair with the first pipeline of its family in the baseline."""
    firsts: dict[str | None, ResultKey] = {}
    working = [case for case in cases if run.cells_with(case.id)]
    for case in sorted(working, key=lambda case: run.against(case.id) != run.plan.baseline):
        first = firsts.setdefault(case.family, (run.against(case.id), case.id))
        yield from (((cell, case.id), first) for cell in run.cells_with(case.id))
