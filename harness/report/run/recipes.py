"""What the advice says about a recipe, besides its lines and its gain."""

from collections.abc import Iterator

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.groups import group_by
from harness.analysis.document.types import Document, Recommendation
from harness.probe.catalog.recipes import REFERENCE
from harness.probe.catalog.unusual_files import TRUNCATED
from harness.report.run.sections import Item
from harness.results.kinds import Advice, Verdict
from harness.suites import parse_case_id
from harness.suites.recipes import RECIPES_SUITE

FILES = "Files"
_VERBS = {
    "raises": "raises on",
    "differs": "gives other pixels for",
    "accepts": "does not refuse",
}


def is_recipe(case: str | None) -> bool:
    return parse_case_id(case or "").suite == RECIPES_SUITE


def unusual_files(best: Recommendation) -> Iterator[Item]:
    """Say where an advised recipe does not behave as the reference does."""
    if not is_recipe(best["case"]) or best["case"] == best["against_case"]:
        return
    if not (found := best["steps"][-1]["unusual_files"]):
        yield Item(FILES, "It was not tried on EXIF orientation, CMYK, grey or PNG.")
        return
    # That both refuse a truncated file is not worth a line.
    found = {kind: word for kind, word in found.items() if (kind, word) != (TRUNCATED, "same")}
    kinds = {word: ", ".join(own) for word, own in group_by(found, found.__getitem__).items()}
    unlike = [f"{verb} {kinds[word]}" for word, verb in _VERBS.items() if word in kinds]
    sentences = [f"Unlike {REFERENCE}, it {' and '.join(unlike)}."] if unlike else []
    if "same" in kinds:
        sentences.append(f"Same{f' as {REFERENCE}' * (not unlike)} for {kinds['same']}.")
    yield Item(FILES, " ".join(sentences))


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
    cell = f" in {best['cell']}" * (best["cell"] != document["recommendation"]["cell"])
    if best["verdict"] == Verdict.FASTER:
        return f"{name}{cell} is advised: {phrases.saving(best['ratio'])} less time"
    return f"{name}{cell} is the best so far"
