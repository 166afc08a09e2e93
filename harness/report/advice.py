"""The recommendation in sentences, the same in every format."""

from collections.abc import Iterator

from harness import words
from harness.analysis.choice import KEEP, NONE, SWITCH, UNDECIDED
from harness.analysis.document.build import Document, Row
from harness.analysis.document.fields import grouped
from harness.analysis.verdicts import FASTER, INCONCLUSIVE, SLOWER
from harness.matrix.axes import BUNDLED, FROM_PYPI
from harness.matrix.cells import PINNED_MALLOC
from harness.matrix.sources import location
from harness.report import phrases
from harness.results.run import FAILED, OK

Labelled = Iterator[tuple[str, str]]

_PIPELINES = {
    "pil": "PIL.Image.open, Resize, ToTensor, Normalize",
    "pil-tensor": "PIL.Image.open, ToTensor, Resize(antialias=False), Normalize",
    "read-image": "read_image, ConvertImageDtype, Resize(antialias=False), Normalize",
    "read-image-jit": "read_image, then under torch.jit.script: ConvertImageDtype, "
    "Resize(antialias=False), Normalize",
    "v2-uint8": "read_image, v2.Resize(antialias=True) on uint8, v2.ToDtype, v2.Normalize",
}
MOST_TIES = 10
MOST_UNSETTLED = 4


def headline(document: Document) -> str:
    best = document["recommendation"]
    if best["outcome"] == NONE:
        return f"No recommendation: {_why_none(document)}."
    cell, case = best["cell"], best["case"]
    if best["outcome"] == UNDECIDED:
        return f"Too few rounds for verdicts. Fastest so far: {cell} with {case}."
    if best["outcome"] == KEEP:
        return f"Keep the baseline, {cell}, for {case}."
    gain = f": {_gain(best)}" if best["verdict"] == FASTER else ""
    if cell == document["baseline"]:
        return f"Keep the baseline, {cell}, and switch to {case}{gain}."
    return f"Use {cell} with {case}{gain}."


def one_line(document: Document, width: int) -> str:
    """The headline, or as much of it as fits."""
    best = document["recommendation"]
    forms = [headline(document)]
    if best["outcome"] != NONE:
        cell = "the baseline" if best["cell"] == document["baseline"] else best["cell"]
        verb = {UNDECIDED: "No verdicts. Fastest so far:", KEEP: "Keep", SWITCH: "Use"}
        start = f"{verb[best['outcome']]} {cell}"
        gain = f": {words.percent(1 - best['ratio'])} less time" * (best["verdict"] == FASTER)
        names = (best["case"], phrases.pipeline(best["case"]))
        forms += [*(f"{start} with {name}{gain}." for name in names), f"{start}{gain}."]
    return next((form for form in forms if len(form) <= width), words.clip(forms[-1], width - 5))


def details(document: Document) -> Labelled:
    """What follows the headline, as labels and their texts."""
    best = document["recommendation"]
    if best["outcome"] == NONE:
        return
    cell = next(cell for cell in document["cells"] if cell["id"] == best["cell"])
    yield "Speed", _speed(document, best)
    if (best["cell"], best["case"]) != (best["against"], best["against_case"]):
        limit = f" The tolerance is {document['tolerance']:g}." if best["max_abs_diff"] else ""
        yield "Pixels", f"{_capital(phrases.difference(best))}.{limit}"
    if best["case"].startswith("transforms/") and phrases.pipeline(best["case"]) in _PIPELINES:
        yield "Pipeline", f"{_PIPELINES[phrases.pipeline(best['case'])]}."
    yield "Install" if best["cell"] != document["baseline"] else "Stack", _install(cell)
    if cell["variables"]:
        pinned = " Pinning malloc is part of the speed." * any(
            name in PINNED_MALLOC for name in cell["variables"]
        )
        yield "Set", " ".join(f"{k}={v}" for k, v in cell["variables"].items()) + f".{pinned}"
    if "image" not in cell["axes"]:
        yield "Dockerfile", f"imgmatrix export {cell['id']}"
    yield from _ties(best)
    yield from _same_pipeline(best)
    if faster := best["faster_with_other_pixels"]:
        proven = faster["verdict"] == FASTER
        speed = _gain(faster) if proven else f"{phrases.ratio(faster)} of that time (no verdict)"
        yield (
            "Faster, but",
            f"{_name(faster, best)} takes {speed}, "
            f"and changes the output: {phrases.difference(faster)}.",
        )
    yield from _elsewhere(document, best)


def brief(document: Document, best: Row) -> str:
    """One of the other recommendations."""
    if best["outcome"] == NONE:
        return "nothing qualifies"
    cell = "the baseline" if best["cell"] == document["baseline"] else best["cell"]
    name = cell + (f" with {best['case']}" if best["case"] != best["against_case"] else "")
    if best["outcome"] == KEEP:
        return "keep the baseline"
    if best["outcome"] == UNDECIDED:
        return f"fastest so far: {name}"
    return f"use {name}"


def facts(document: Document) -> str:
    machine = document["machine"]
    cores = f", {words.count(machine['cores'], 'core')}" if machine.get("cores") else ""
    return (
        f"Baseline {document['baseline']}. {words.count(len(document['cells']), 'cell')}, "
        f"{words.count(len(grouped(document['results'], 'case')), 'case')}, "
        f"{words.count(document['rounds'], 'round')} on the {document['engine']} engine "
        f"({machine.get('cpu') or 'unknown CPU'}{cores}). "
        f"Threshold {words.percent(document['threshold'])}; tolerance {document['tolerance']:g} "
        f"of 255 levels.{_data(document['data'])}"
    )


def _data(data: Row | None) -> str:
    if data is None:
        return ""
    images = words.count(len(data["samples"]), "image")
    return f" Data: {images} from {words.some(data['paths'])}, drawn with seed {data['seed']}."


def _why_none(document: Document) -> str:
    best = document["recommendation"]
    if best["family"] is None:
        working = [row for row in document["results"] if row["status"] == OK]
        changed = list(grouped([row for row in working if row["output_changed"]], "cell"))
        if changed:
            return f"nothing was timed. The output differs in {words.some(changed)}"
        return "nothing was timed"
    if best["ranking"]:
        return "no cell that is free of failures has pixels within the tolerance"
    return "something failed in every cell that was timed"


def _gain(row: Row) -> str:
    mean, low, high = (words.percent(1 - row[k]) for k in ("ratio", "ratio_high", "ratio_low"))
    return f"{mean} less time (95% interval {low} to {high})"


def _speed(document: Document, best: Row) -> str:
    unit = "a call" if best["case"].startswith("script/") else "an image"
    time = f"{words.duration(best['seconds'])} {unit}"
    reference = "the baseline" if best["against"] == document["baseline"] else best["against"]
    if best["against_case"] != best["case"]:
        reference += f" with {best['against_case']}"
    if (best["cell"], best["case"]) != (best["against"], best["against_case"]):
        text = f"{time}, {phrases.ratio(best)} of the time of {reference}."
    elif len(best["ranking"]) == 1:
        text = f"{time}. Nothing else could be ranked."
    else:
        text = f"{time}. Nothing with the same pixels was shown to be faster."
    if best["outcome"] == UNDECIDED:
        return f"{text} That may be noise: for a verdict, run to the end without --quick."
    if best["outcome"] != SWITCH or best["verdict"] == FASTER:
        return text
    if best["cell"] == best["against"] and best["case"] != best["against_case"]:
        return f"{text} No gain is claimed, but no other cell was shown to beat it."
    return f"{text} No gain is claimed: it replaces a baseline that did not run every case."


def _install(cell: Row) -> str:
    found, axes = cell["loaded"], cell["axes"]
    pillow = f"{found['distribution'] or 'Pillow'} {found['pillow']}"
    jpeg = found["jpeg"] or "no libjpeg"
    if "image" in axes:
        pillow = f"the image {axes['image']}, which has {pillow} with {jpeg}"
    elif axes.get("jpeg") == BUNDLED:
        pillow += f" from its wheel, which bundles {jpeg}"
    else:
        simd = f" for {found['simd'].upper()}" if found["simd"] not in (None, "none") else ""
        source = location(axes.get("pillow", ""))
        pillow += f" from {source}," * bool(source) + f" compiled{simd} against {jpeg}"
    names = {"python": "Python", "torch": "torch", "torchvision": "torchvision", "numpy": "NumPy"}
    rest = ", ".join(f"{name} {found[key]}" for key, name in names.items() if found[key])
    wheels = " torch is PyPI's build." * axes.get("torch", "").endswith(FROM_PYPI)
    return f"{pillow}; {rest}.{wheels}"


def _name(row: Row, best: Row) -> str:
    if row["case"] == best["case"]:
        return str(row["cell"])
    cell = "the same cell" if row["cell"] == best["cell"] else row["cell"]
    return f"{cell} with {phrases.pipeline(row['case'])}"


def _ties(best: Row) -> Labelled:
    unsettled = [tie for tie in best["ties"] if tie["verdict"] == INCONCLUSIVE]
    if equal := [_name(tie, best) for tie in best["ties"] if tie["verdict"] != INCONCLUSIVE]:
        yield "Ties", f"{words.some(equal, MOST_TIES)}."
    if unsettled:
        names = [f"{_name(tie, best)} at {phrases.ratio(tie)}" for tie in unsettled]
        yield "Inconclusive", f"{words.some(names, MOST_UNSETTLED)}. A larger --budget may tell."


def _same_pipeline(best: Row) -> Labelled:
    """For those who can change what they install, but not their code."""
    rows = (row for row in best["ranking"] if row["case"] == best["against_case"] != best["case"])
    found = next((r for r in rows if r["verdict"] == FASTER and r["output_changed"] is False), None)
    if found:
        name = phrases.pipeline(found["case"])
        yield "Or", f"to keep the {name} pipeline, use {found['cell']}: {_gain(found)}."


def _elsewhere(document: Document, best: Row) -> Labelled:
    """A cell is installed for all cases, so what it does to the others belongs to the answer."""
    own = [r for r in document["results"] if r["cell"] == best["cell"] and r["status"] == OK]
    notes = []
    if slower := [row["case"] for row in own if row["verdict"] == SLOWER]:
        notes.append(f"This cell is slower in {words.some(slower)}.")
    if changed := [row["case"] for row in own if row["output_changed"]]:
        notes.append(f"This cell changes the output of {words.some(changed)}.")
    if notes:
        yield "Beware", " ".join(notes)
    better = [
        other["against_case"]
        for other in document["other_recommendations"]
        if other["verdict"] == FASTER and other["cell"] not in (best["cell"], other["against"])
    ]
    if better:
        yield "Elsewhere", f"Another cell is the fastest for {words.some(better)}: see below."
    faulty = [row for row in document["results"] if row["status"] == FAILED]
    left_out = {row["cell"] for row in faulty}
    names = [c["id"] for c in document["cells"] if c["status"] != OK or c["id"] in left_out]
    if names:
        yield "Not ranked", f"{words.some(names)}."


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
