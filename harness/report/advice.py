"""Put the recommendation into sentences, the same in every format."""

from harness import words
from harness.analysis.document.types import CellRow, Document, RatioFields, Recommendation, Tie
from harness.matrix.axes import AXES, BUNDLED, FROM_PYPI, Form
from harness.matrix.cells import PINNED_MALLOC
from harness.matrix.sources import location
from harness.report import phrases
from harness.report.sections import Labelled, by_cell, case_ids
from harness.results.kinds import Advice, Status, Verdict
from harness.suites import parse_case_id

MOST_TIES = 10
MOST_INCONCLUSIVE = 4


def headline(document: Document) -> str:
    best = document["recommendation"]
    if best["outcome"] == Advice.NONE:
        return f"No recommendation: {_why_none(document)}."
    cell, case = best["cell"], best["case"]
    if best["outcome"] == Advice.UNDECIDED:
        return f"Too few rounds for verdicts. Fastest so far: {cell} with {case}."
    if best["outcome"] == Advice.KEEP:
        return f"Keep the baseline, {cell}, for {case}."
    gain = f": {_gain(best)}" if best["verdict"] == Verdict.FASTER else ""
    if cell == document["baseline"]:
        return f"Keep the baseline, {cell}, and switch to {case}{gain}."
    return f"Use {cell} with {case}{gain}."


def one_line(document: Document, width: int) -> str:
    """Return the headline, shortened to fit the width."""
    best = document["recommendation"]
    forms = [headline(document)]
    if case := best["case"]:
        verbs = {Advice.UNDECIDED: "No verdicts. Fastest so far:", Advice.KEEP: "Keep"}
        start = f"{verbs.get(best['outcome'], 'Use')} {cell_name(document, best['cell'])}"
        gain = f": {_saving(best['ratio'])} less time" * (best["verdict"] == Verdict.FASTER)
        names = (case, parse_case_id(case).variant)
        forms += [*(f"{start} with {name}{gain}." for name in names), f"{start}{gain}."]
    return next((form for form in forms if len(form) <= width), words.clip(forms[-1], width - 5))


def details(document: Document) -> Labelled:
    """Yield the lines that follow the headline."""
    best = document["recommendation"]
    if best["case"] is None:
        return
    case = parse_case_id(best["case"])
    cell = next(cell for cell in document["cells"] if cell["id"] == best["cell"])
    yield "Speed", _speed(document, best, "a call" if case.is_user_code else "an image")
    if (best["cell"], best["case"]) != (best["against"], best["against_case"]):
        limit = f" The tolerance is {document['tolerance']:g}." if best["max_abs_diff"] else ""
        text = phrases.difference(best)
        yield "Pixels", f"{text[:1].upper()}{text[1:]}.{limit}"
    if case.pipeline:
        yield "Pipeline", f"{case.pipeline.description}."
    yield "Install" if best["cell"] != document["baseline"] else "Stack", _install(cell)
    if cell["variables"]:
        pinned = not PINNED_MALLOC.keys().isdisjoint(cell["variables"])
        note = " The speed depends on these malloc settings." if pinned else ""
        yield "Set", " ".join(f"{k}={v}" for k, v in cell["variables"].items()) + f".{note}"
    if "image" not in cell["axes"]:
        yield "Dockerfile", f"imgmatrix export {cell['id']}"
    yield from _ties(best)
    yield from _same_pipeline(best)
    if faster := best["faster_with_other_pixels"]:
        proven = faster["verdict"] == Verdict.FASTER
        speed = _gain(faster) if proven else f"{phrases.ratio(faster)} of that time (no verdict)"
        change = f"changes the output: {phrases.difference(faster)}"
        yield "Faster, but", f"{_name(faster, best)} takes {speed}, and {change}."
    yield from _elsewhere(document, best)


def brief(document: Document, best: Recommendation) -> str:
    """Describe one of the other recommendations in a few words."""
    if best["outcome"] in (Advice.NONE, Advice.KEEP):
        return "keep the baseline" if best["outcome"] == Advice.KEEP else "nothing qualifies"
    name = cell_name(document, best["cell"])
    name += f" with {best['case']}" if best["case"] != best["against_case"] else ""
    return f"fastest so far: {name}" if best["outcome"] == Advice.UNDECIDED else f"use {name}"


def facts(document: Document) -> str:
    machine, source = document["machine"], ""
    if data := document["data"]:
        images = words.count(len(data["samples"]), "image")
        source = f" Data: {images} from {words.some(data['paths'])}, seed {data['seed']}."
    cores = f", {words.count(machine['cores'], 'core')}" if machine.get("cores") else ""
    return (
        f"Baseline {document['baseline']}. {words.count(len(document['cells']), 'cell')}, "
        f"{words.count(len(case_ids(document['results'])), 'case')}, "
        f"{words.count(document['rounds'], 'round')} on the {document['engine']} engine "
        f"({machine.get('cpu') or 'unknown CPU'}{cores}). "
        f"Threshold {words.percent(document['threshold'])}; tolerance {document['tolerance']:g} "
        f"of 255 levels.{source}"
    )


def _why_none(document: Document) -> str:
    best = document["recommendation"]
    if best["family"] is None:
        if changed := list(by_cell([row for row in document["results"] if row["output_changed"]])):
            return f"nothing was timed. The output differs in {words.some(changed)}"
        return "nothing was timed"
    if best["ranking"]:
        return "no cell that is free of failures has pixels within the tolerance"
    return "something failed in every cell that was timed"


def cell_name(document: Document, cell: str | None) -> str:
    return cell if cell and cell != document["baseline"] else "the baseline"


def _saving(ratio: float | None) -> str:
    return words.percent(1 - (ratio or 1))


def _gain(row: RatioFields) -> str:
    mean, low, high = map(_saving, (row["ratio"], row["ratio_high"], row["ratio_low"]))
    return f"{mean} less time (95% interval {low} to {high})"


def _speed(document: Document, best: Recommendation, unit: str) -> str:
    time = f"{words.duration(best['seconds'])} {unit}"
    reference = cell_name(document, best["against"])
    if best["against_case"] != best["case"]:
        reference += f" with {best['against_case']}"
    if (best["cell"], best["case"]) != (best["against"], best["against_case"]):
        text = f"{time}, {phrases.ratio(best)} of the time of {reference}."
    elif len(best["ranking"]) == 1:
        text = f"{time}. Nothing else could be ranked."
    else:
        text = f"{time}. Nothing with the same pixels was shown to be faster."
    if best["outcome"] == Advice.UNDECIDED:
        return f"{text} That may be noise: for a verdict, run to the end without --quick."
    if best["outcome"] != Advice.SWITCH or best["verdict"] == Verdict.FASTER:
        return text
    if best["cell"] == best["against"] and best["case"] != best["against_case"]:
        return f"{text} No gain is claimed, but no other cell was shown to beat it."
    return f"{text} No gain is claimed: it replaces a baseline that did not run every case."


def _install(cell: CellRow) -> str:
    found, axes = cell["loaded"], cell["axes"]
    pillow = f"{found['distribution'] or 'Pillow'} {found['pillow']}"
    jpeg = found["jpeg"] or "no libjpeg"
    chosen = {AXES[name]: axes[name] for name in axes if name in AXES}
    packages = [value for axis, value in chosen.items() if axis.form is Form.PACKAGE]
    if "image" in axes:
        pillow = f"the image {axes['image']}, which has {pillow} with {jpeg}"
    elif BUNDLED in packages:
        pillow += f" from its wheel, which bundles {jpeg}"
    else:
        simd = f" for {level.upper()}" if (level := found["simd"]) and level != "none" else ""
        source = next(filter(None, map(location, packages)), "")
        pillow += f" from {source}," * bool(source) + f" compiled{simd} against {jpeg}"
    names = {"python": "Python", "torch": "torch", "torchvision": "torchvision", "numpy": "NumPy"}
    rest = [f"{name} {found[key]}" for key, name in names.items() if found[key]]
    rest += [a.requirement(value) for a, value in chosen.items() if a.pypi and value != a.unset]
    wheels = " torch is PyPI's build." * any(v.endswith(FROM_PYPI) for v in chosen.values())
    return f"{pillow}; {', '.join(rest)}.{wheels}"


def _name(row: Tie, best: Recommendation) -> str:
    if row["case"] == best["case"]:
        return row["cell"]
    cell = "the same cell" if row["cell"] == best["cell"] else row["cell"]
    return f"{cell} with {parse_case_id(row['case']).variant}"


def _ties(best: Recommendation) -> Labelled:
    unclear = [tie for tie in best["ties"] if tie["verdict"] == Verdict.INCONCLUSIVE]
    if names := [_name(tie, best) for tie in best["ties"] if tie not in unclear]:
        yield "Ties", f"{words.some(names, MOST_TIES)}."
    if names := [f"{_name(tie, best)} at {phrases.ratio(tie)}" for tie in unclear]:
        yield "Inconclusive", f"{words.some(names, MOST_INCONCLUSIVE)}. A larger --budget may tell."


def _same_pipeline(best: Recommendation) -> Labelled:
    """Advise users who can change what they install, but not their code."""
    rows = (row for row in best["ranking"] if row["case"] == best["against_case"] != best["case"])
    faster = (r for r in rows if r["verdict"] == Verdict.FASTER and r["output_changed"] is False)
    if found := next(faster, None):
        name = parse_case_id(found["case"]).variant
        yield "Or", f"to keep the {name} pipeline, use {found['cell']}: {_gain(found)}."


def _elsewhere(document: Document, best: Recommendation) -> Labelled:
    """Describe what the recommended cell does to the other cases."""
    own = [r for r in document["results"] if r["cell"] == best["cell"] and r["status"] == Status.OK]
    notes = []
    if slower := [row["case"] for row in own if row["verdict"] == Verdict.SLOWER]:
        notes.append(f"This cell is slower in {words.some(slower)}.")
    if changed := [row["case"] for row in own if row["output_changed"]]:
        notes.append(f"This cell changes the output of {words.some(changed)}.")
    if notes:
        yield "Beware", " ".join(notes)
    gains = [r for r in document["other_recommendations"] if r["verdict"] == Verdict.FASTER]
    others = [row for row in gains if row["cell"] not in (best["cell"], row["against"])]
    if better := [row["against_case"] or "" for row in others]:
        yield "Elsewhere", f"Another cell is the fastest for {words.some(better)}: see below."
    failed = {row["cell"] for row in document["results"] if row["status"] == Status.FAILED}
    names = [c["id"] for c in document["cells"] if c["status"] != Status.OK or c["id"] in failed]
    if names:
        yield "Not ranked", f"{words.some(names)}."
