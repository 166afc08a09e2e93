"""Say what the model made of each pipeline's pixels."""

from collections.abc import Iterator

from harness import words
from harness.analysis.document.groups import group_by
from harness.analysis.document.types import Document, ResultRow
from harness.report.layout.blocks import Item
from harness.report.run.selection import by_cell, case_ids
from harness.results.predictions import Agreement, ModelResult, Preprocessing

_SOURCES = {"data": "of your images", "corpus": "crops of five photographs"}

_Judged = list[tuple[ResultRow, ModelResult]]


def title(document: Document) -> str:
    """Name the model, and say how many images its figures rest on."""
    results = [result for _, result in _judged(document)]
    counts = {found["images"] for result in results if (found := result["agreement"])}
    if not counts:
        return "How changed pixels affect the model"
    name, source = results[0]["name"], _SOURCES[results[0]["source"]]
    return f"How changed pixels affect {name}, on {min(counts)} {source}"


def of_advice(document: Document) -> Iterator[Item]:
    """Give the cost of the advised pixels."""
    best = document["recommendation"]
    for row, result in _judged(document):
        advised = (row["cell"], row["case"]) == (best["cell"], best["case"])
        if advised and not _is_reference(row, result) and (found := result["agreement"]):
            yield Item("Model", f"On {found['images']} images, {_describe(found)}.")


def items(document: Document) -> Iterator[Item]:
    """List what could not be judged, then the largest costs. Equal results share an item."""
    judged = _judged(document)
    for reason, some in group_by(judged, lambda both: both[1]["reason"]).items():
        if reason:
            yield Item("", f"Not judged: {_subject(document, some)}: {reason}.")
    found = [(both, own) for both in judged if (own := both[1]["agreement"])]
    others = [(both, own) for both, own in found if not _is_reference(*both)]
    others.sort(key=lambda item: (-item[1]["top1_changed"], -item[1]["probability_shift"]))
    for text, group in group_by(others, lambda item: _describe(item[1])).items():
        subject = _subject(document, [both for both, _ in group])
        yield Item("", f"{subject}: {text}.")
    if found and (preprocessing := found[0][0][1].get("preprocessing")):
        yield Item("", _preprocessing(preprocessing))
    if found and not others:
        yield Item("", "There is no second pipeline or cell to compare with.")
    elif found and not found[0][1]["labelled"] and found[0][0][1]["source"] == "data":
        yield Item(
            "", "Accuracy is not given: the data has no labels that fit the model's classes."
        )


def _preprocessing(own: Preprocessing) -> str:
    height, width = own["size"]
    text = (
        f"The model's own preprocessing is {width}x{height}, {own['interpolation']}, with a "
        f"crop of {own['crop']:.1%}"
    )
    if "accuracy" in own:
        text += f", and gives an accuracy of {own['accuracy']:.1%}"
    return f"{text}. A result of another size is resized for it with that filter."


def _judged(document: Document) -> _Judged:
    return [(row, result) for row in document["results"] if (result := row.get("model"))]


def _is_reference(row: ResultRow, result: ModelResult) -> bool:
    return (row["cell"], row["case"]) == (result["against"], result["against_case"])


def _subject(document: Document, judged: _Judged) -> str:
    rows = [row for row, _ in judged]
    cells, cases = list(by_cell(rows)), words.some(case_ids(rows), 1)
    everywhere = len(cells) == len(document["cells"])
    return cases if everywhere else f"{cases} in {words.some(cells, 1)}"


def _describe(found: Agreement) -> str:
    changed, low, high = (
        f"{100 * share:.1f}%"
        for share in (found["top1_changed"], found["top1_changed_low"], found["top1_changed_high"])
    )
    shift = found["probability_shift"]
    text = f"top-1 changes in {changed} ({low} to {high}), probabilities shift by {shift:.2g}"
    points = (found["accuracy_change"], found["accuracy_change_low"], found["accuracy_change_high"])
    if found["accuracy"] is None:
        return text
    change, low, high = (f"{100 * (share or 0):+.1f}" for share in points)
    part = "" if found["labelled"] == found["images"] else f" of {found['labelled']} labelled"
    return f"{text}, accuracy {found['accuracy']:.1%}{part}: {change} points ({low} to {high})"
