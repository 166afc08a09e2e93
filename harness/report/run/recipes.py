"""What the advice says about a recipe, besides its lines and its gain."""

from collections.abc import Iterator

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.groups import group_by
from harness.analysis.document.types import Document, Recommendation
from harness.probe.catalog.backends import TRAIN
from harness.report.layout.blocks import Item
from harness.results.kinds import Advice, Verdict
from harness.suites import parse_case_id
from harness.suites.recipes import RECIPES_SUITE

_NAMES = {"EXIF orientation": "rotated JPEG", "CMYK": "CMYK JPEG", "grey": "grey JPEG"}
_BEHAVIOURS = {
    "differs": "It gives other pixels than PIL for {}.",
    "accepts": "It reads {}, which PIL refuses.",
}
_MOST_NAMED = 3


def is_recipe(case: str | None) -> bool:
    return parse_case_id(case or "").suite == RECIPES_SUITE


def is_new_recipe(best: Recommendation) -> bool:
    return is_recipe(best["case"]) and best["case"] != best["against_case"]


def headline(document: Document, best: Recommendation) -> str:
    """Say how much faster the advised recipe loads images."""
    traits = parse_case_id(best["case"] or "")
    images = "training images" if traits.parts[0] == TRAIN else "evaluation images"
    subject = f"Your {images}" if document["data"] else images.capitalize()
    speed_up = words.significant(1 / (best["ratio"] or 1))
    return f"{subject} can load {speed_up} times as fast with {traits.variant}."


def unusual_files(best: Recommendation) -> Iterator[Item]:
    """Say where an advised recipe does not behave as the reference, which uses PIL."""
    found = best["steps"][-1]["unusual_files"] if is_new_recipe(best) else None
    if not found:
        return
    by_behaviour = group_by(found, lambda kind: str(found[kind]))
    sentences = [
        sentence.format(_files(by_behaviour[behaviour]))
        for behaviour, sentence in _BEHAVIOURS.items()
        if behaviour in by_behaviour
    ]
    if not sentences:
        sentences = [f"It treats all {len(found)} kinds of unusual files as PIL does."]
    yield Item("Files", " ".join(sentences))


def faster_but_reads_less(best: Recommendation) -> Iterator[Item]:
    """Say why the fastest recipe with the right pixels is not the advised one."""
    for row in best["ranking"]:
        is_ahead = row["verdict"] == Verdict.FASTER and (row["ratio"] or 1) < (best["ratio"] or 1)
        unread = best["cannot_read"].get(row["case"] or "")
        if is_ahead and unread and not row["output_changed"]:
            name, saving = parse_case_id(row["case"] or "").variant, phrases.saving(row["ratio"])
            yield Item(
                "Faster", f"{name} takes {saving} less time, but cannot read {_files(unread)}."
            )
            return


def _files(kinds: list[str]) -> str:
    """Name some kinds of files. PNG comes first, since even ImageNet has one."""
    kinds = sorted(kinds, key=lambda kind: kind != "PNG")
    names = [_NAMES.get(kind, kind) for kind in kinds[:_MOST_NAMED]]
    if more := len(kinds) - len(names):
        names.append(words.count(more, "more kind"))
    return words.listed(names)


def in_loaders(document: Document) -> Iterator[Item]:
    """Give the best recipe for the advised task in each DataLoader, where ranks may differ."""
    lead = parse_case_id(document["recommendation"]["case"] or "")
    for other in _others(document):
        traits = parse_case_id(other["case"] or "")
        if traits.parts[0::2][:2] == lead.parts[0::2][:2] and traits.parts[-1].startswith("w"):
            name = "this recipe" if traits.variant == lead.variant else traits.variant
            where = f"With {words.count(traits.threads, 'worker')}"
            yield Item("Loader", f"{where}, {_outcome(document, other, name)}.")


def other_families(document: Document) -> Iterator[Item]:
    """Give the lines of each other recipe that is advised, such as the one for evaluation."""
    shown = {step["code"] for step in document["recommendation"]["steps"]}
    for other in _others(document):
        if new := [step for step in other["steps"] if step["code"] and step["code"] not in shown]:
            shown.add(code := new[-1]["code"] or "")
            commands = [line for step in other["steps"] for line in step["commands"]]
            name = parse_case_id(other["case"] or "").variant
            text = f"For {other['family']}, {_outcome(document, other, name)}."
            yield Item("Recipe", text, [*commands, *code.splitlines()])
            yield from unusual_files(other)


def _others(document: Document) -> list[Recommendation]:
    return [other for other in document["other_recommendations"] if is_recipe(other["case"])]


def _outcome(document: Document, best: Recommendation, name: str) -> str:
    if best["outcome"] == Advice.KEEP:
        return f"nothing was shown to be faster than {name}"
    cell = "" if best["cell"] == document["recommendation"]["cell"] else f" in {best['cell']}"
    if best["verdict"] == Verdict.FASTER:
        return f"{name}{cell} is advised: {phrases.saving(best['ratio'])} less time"
    return f"{name}{cell} is the best so far"
