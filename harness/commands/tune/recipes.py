"""Find the recipe that does what the user's transforms do, and advise its fastest backend."""

import os
from collections.abc import Iterator
from dataclasses import replace

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.types import Recommendation
from harness.commands.finish import Report, write_report
from harness.commands.tune.types import ChangeRow
from harness.errors import InputError
from harness.experiment.builder import CellBuilder
from harness.probe.catalog.recipes import EVAL, RECIPES, REFERENCE, TRAIN
from harness.probe.protocol.loaders import DECODING, READING, LoaderProfile
from harness.report.run.recipes import is_recipe, unusual_files
from harness.suites import Case, Data, make_cases, parse_case_id
from harness.suites.recipes import RECIPES_SUITE

SAMPLES = 16
FILE = "recipe.py"
# The names that torchvision, albumentations and timm give to the steps of the recipes.
_CROPS = {"RandomResizedCrop", "RandomResizedCropAndInterpolation"}
_RESIZES = {"Resize", "SmallestMaxSize", "ResizeKeepRatio"}
_CONVERSIONS = {"ToTensor", "PILToTensor", "ToTensorV2", "MaybeToTensor", "MaybePILToTensor"}
_CONVERSIONS |= {"ToImage", "ToDtype", "ToNumpy", "ConvertImageDtype", "ToPureTensor", "Normalize"}
_STEPS = {
    TRAIN: {*_CROPS, "RandomHorizontalFlip", "HorizontalFlip", *_CONVERSIONS},
    EVAL: {*_RESIZES, "CenterCrop", *_CONVERSIONS},
}
_ASSUMES = {
    TRAIN: "crops 8% to 100% of the area, resizes bilinearly, flips half of the images",
    EVAL: "resizes bilinearly to 256, crops the centre",
}


def task_of(profile: LoaderProfile) -> str | None:
    names = set(profile["transforms"])
    if not profile["decoders"]:
        return None
    if names & _CROPS:
        return TRAIN
    if names & _RESIZES and "CenterCrop" in names:
        return EVAL
    return None


def cases_like(profile: LoaderProfile, data: Data | None, builder: CellBuilder) -> list[Case]:
    """List the backend that is like the user's code, and then those that may replace it."""
    if (task := task_of(profile)) is None:
        return []
    if data:
        data = replace(data, samples=data.samples or SAMPLES)
        try:
            builder.sample(data)
        except InputError:
            data = None  # Only the loader can read it, so the recipes get the built-in photographs.
    by_backend: dict[str, Case] = {}
    for case in make_cases({RECIPES_SUITE: {"workers": (0,)}}, (), data, 1):
        if case.params["task"] == task:
            by_backend.setdefault(str(case.params["backend"]), case)
    backends = [recipe.backend for recipe in RECIPES[task].values()]
    module = profile["decoders"][0]
    like = next((backend.name for backend in backends if backend.stands_for == module), REFERENCE)
    rivals = [backend.name for backend in backends if backend.is_rival]
    return [by_backend[name] for name in dict.fromkeys((like, *rivals))]


def _advised(report: Report) -> Recommendation | None:
    found = (report.document["recommendation"], *report.document["other_recommendations"])
    return next((each for each in found if is_recipe(each["case"]) and each["steps"]), None)


def write_code(report: Report) -> None:
    """Put the advised recipe into the run's folder. Its lines would fill half of the screen."""
    if best := _advised(report):
        write_report(report.analysis.run.folder / FILE, f"{best['steps'][-1]['code']}\n")


def changes(report: Report, profile: LoaderProfile) -> Iterator[ChangeRow]:
    document, task, best = report.document, task_of(profile), _advised(report)
    if not best or not task:
        return
    own = {READING, DECODING, *_STEPS[task]}
    seconds = sum(step["seconds"] for step in profile["steps"] if step["name"] in own)
    share = seconds / sum(step["seconds"] for step in profile["steps"])
    step, before = best["steps"][-1], parse_case_id(str(best["against_case"])).variant
    images = "your images" if document["data"] else "the built-in photographs"
    notes = [
        f"That is against the recipe {before}, at 224x224 on {images}. In your loader, these "
        f"steps take {words.percent(share)} of the time.",
        f"Pixels: {phrases.brief_difference(best)}.",
        f"It {_ASSUMES[task]}, and normalizes with ImageNet's mean and std. The arguments of your "
        "transforms were not read, so edit it where yours differ.",
        *(item.text for item in unusual_files(best)),
    ]
    if others := [name for name in profile["transforms"] if name not in own]:
        notes.append(f"Add your {words.some(others)} to it.")
    file = os.path.relpath(report.analysis.run.folder / FILE)
    backend = parse_case_id(step["case"]).variant
    yield {
        "kind": "recipe",
        "text": f"Decode and transform as {RECIPES_SUITE}/{task}/{backend}",
        "lines": [*step["commands"], f"# Your dataset calls load(path), from {file}"],
        "notes": notes,
        "ratio": best["ratio"],
        "ratio_low": best["ratio_low"],
        "ratio_high": best["ratio_high"],
        "verdict": best["verdict"],
        "detectable": best["detectable"],
        "basis": best["basis"],
    }


def why_none(report: Report, profile: LoaderProfile) -> str | None:
    """Return a note if the steps match a recipe, and none of its backends is advised."""
    task = task_of(profile)
    if not task or any(changes(report, profile)):
        return None
    return f"Its steps are like {RECIPES_SUITE}/{task}. No backend with its pixels proved faster."
