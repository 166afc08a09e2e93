"""Put the recommendation into sentences, the same in every format."""

from collections.abc import Iterator

from harness import words
from harness.analysis.document import phrases
from harness.analysis.document.commands import export_wheel
from harness.analysis.document.types import (
    CellRow,
    Document,
    OutputState,
    Recommendation,
    StepRow,
    Tie,
)
from harness.matrix.axes import BUNDLED, ENVIRONMENT, FROM_PYPI, NONE, REQUIREMENTS, Form, axes_of
from harness.matrix.cells import AS_IS, PINNED_MALLOC, fits_image, is_taken_as_is
from harness.matrix.sources import location
from harness.report.layout import screen
from harness.report.layout.blocks import Item
from harness.report.run import model, recipes
from harness.report.run.selection import by_cell, case_ids
from harness.results.kinds import Advice, Status, Verdict
from harness.suites import LOADER, parse_case_id

MOST_TIES = 10
ONE_LINE_CHARACTERS = 100
MOST_INCONCLUSIVE = 4
_JUDGED = (OutputState.COMPARED, OutputState.NO_OUTPUT)


def headline(document: Document) -> str:
    best = document["recommendation"]
    if best["outcome"] == Advice.NONE:
        return f"No recommendation: {_why_none(document)}."
    cell, case = best["cell"], best["case"]
    if best["outcome"] == Advice.UNDECIDED:
        return f"Too few rounds for verdicts. Best so far: {cell} with {case}."
    if best["outcome"] == Advice.KEEP and len(document["cells"]) == len(best["ranking"]) == 1:
        return f"There is nothing to choose from for {case}: the only cell is {cell}."
    if best["outcome"] == Advice.KEEP:
        return f"Keep the baseline, {cell}, for {case}."
    gain = f": {phrases.gain(best)}" if best["verdict"] == Verdict.FASTER else ""
    if _only_the_recipe_changes(document):
        return recipes.headline(document, best) if gain else f"Use {case}."
    if cell == document["baseline"]:
        return f"Keep the baseline, {cell}, and switch to {case}{gain}."
    return f"Use {cell} with {case}{gain}."


def _only_the_recipe_changes(document: Document) -> bool:
    best = document["recommendation"]
    is_switch = best["outcome"] == Advice.SWITCH
    return is_switch and best["cell"] == document["baseline"] and recipes.is_recipe(best["case"])


def one_line(document: Document) -> str:
    """Return the headline, or a shorter form of it if it is longer than a line."""
    best = document["recommendation"]
    forms = [headline(document)]
    if case := best["case"]:
        verbs = {Advice.UNDECIDED: "No verdicts. Best so far:", Advice.KEEP: "Keep"}
        start = f"{verbs.get(best['outcome'], 'Use')} {cell_name(document, best['cell'])}"
        is_faster = best["verdict"] == Verdict.FASTER
        gain = f": {phrases.saving(best['ratio'])} less time" if is_faster else ""
        forms.append(f"{start} with {case}{gain}.")
        forms.append(f"{start} with {parse_case_id(case).variant}{gain}.")
        forms.append(f"{start}{gain}.")
    for form in forms:
        if len(form) <= ONE_LINE_CHARACTERS:
            return form
    return words.clip(forms[-1], ONE_LINE_CHARACTERS - len(" ... "))


def details(document: Document) -> Iterator[Item]:
    """Yield the lines that follow the headline, the most important first."""
    best = document["recommendation"]
    if best["case"] is None:
        return
    # The other headlines give the interval of a single step themselves.
    with_interval = len(best["steps"]) > 1 or _only_the_recipe_changes(document)
    for number, step in enumerate(best["steps"], 1):
        label = "Try" if best["outcome"] == Advice.UNDECIDED else f"Step {number}"
        text = _action(step) + _gain(step, number > 1, with_interval)
        if _has_long_code(step):
            yield Item(label, f"{text}. The whole report has the code.", step["commands"])
        else:
            yield Item(label, f"{text}.", step["commands"] + (step["code"] or "").splitlines())
    yield Item("Result", _result(document, best))
    yield from recipes.unusual_files(best)
    yield from model.of_advice(document)
    yield from recipes.in_loaders(document)
    if best["steps"] and (pinned := _pinned_malloc(document)):
        why = "The times depend on these malloc settings."
        yield Item("Set", f"{pinned}. {why}", brief=pinned)
    if notes := _harm(document, best):
        yield Item("Beware", notes)
    if other := best["same_case"]:
        keep = f"Keep {_variant(other['case'])}, and {_install(other)}{_gain(other)}."
        yield Item("Or", keep, other["commands"])
    if faster := best["faster_with_other_pixels"]:
        proven = faster["verdict"] == Verdict.FASTER
        speed = f"{phrases.saving(faster['ratio'])} less time"
        speed = speed if proven else f"{phrases.ratio(faster)} of that time (no verdict)"
        change = f"changes the output: {phrases.brief_difference(faster)}"
        yield Item("Faster", f"{_name(faster, best)} takes {speed}, but {change}.")
    yield from recipes.faster_but_reads_less(best)
    unknown = (r for r in best["ranking"] if r["output_state"] not in _JUDGED)
    ahead = (r for r in unknown if (r["ratio"] or 1) < (best["ratio"] or 1))
    if row := next((r for r in ahead if r["verdict"] == Verdict.FASTER), None):
        yield Item("Faster", f"{_name(row, best)}, but its output was {phrases.difference(row)}.")


def _has_long_code(step: StepRow) -> bool:
    return len((step["code"] or "").splitlines()) > screen.HEIGHT // 2


def essential_details(document: Document) -> int:
    """Count the first items of `details` that a screen must show.

    Nobody should paste a recipe without its steps, its result and its unusual files.
    """
    best = document["recommendation"]
    return len(best["steps"]) + 2 if recipes.is_new_recipe(best) else 1


def _pinned_malloc(document: Document) -> str:
    variables = _cell(document)["variables"]
    return " ".join(f"{name}={variables[name]}" for name in PINNED_MALLOC if name in variables)


def more(document: Document) -> Iterator[Item]:
    """Yield what only the long reports say about the advice."""
    best = document["recommendation"]
    if best["case"] is None:
        return
    cell, pipeline = _cell(document), parse_case_id(best["case"]).pipeline
    if _only_the_recipe_changes(document):
        yield Item("Case", best["case"])
    for step in filter(_has_long_code, best["steps"]):
        yield Item("Code", f"This is {_variant(step['case'])}.", (step["code"] or "").splitlines())
    if best["max_abs_diff"]:
        yield Item("Pixels", f"{_sentence(phrases.difference(best))}.")
    if pipeline:
        yield Item("Pipeline", f"{pipeline.description}.")
    yield Item("Stack", _stack(cell))
    if cell["variables"]:
        yield Item("Variables", " ".join(f"{k}={v}" for k, v in cell["variables"].items()))
    if not is_taken_as_is(cell["axes"]):
        yield Item("Dockerfile", f"imgmatrix export {cell['id']}")
    if wheel := export_wheel(cell["id"], cell["axes"]):
        yield Item("Wheel", wheel[0])
    yield from recipes.other_families(document)
    yield from _ties(best)
    yield from _elsewhere(document, best)


def brief(document: Document, best: Recommendation) -> str:
    """Describe one of the other recommendations in a few words."""
    if best["outcome"] in (Advice.NONE, Advice.KEEP):
        return "keep the baseline" if best["outcome"] == Advice.KEEP else "nothing qualifies"
    name = cell_name(document, best["cell"])
    name += f" with {best['case']}" if best["case"] != best["against_case"] else ""
    return f"best so far: {name}" if best["outcome"] == Advice.UNDECIDED else f"use {name}"


def facts(document: Document) -> str:
    machine, source = document["machine"], ""
    if data := document["data"]:
        images = words.count(len(data["samples"]), "image")
        source = f" Data: {images} from {words.some(data['paths'])}, seed {data['seed']}."
    cores = f", {words.count(machine['cores'], 'core')}" if machine.get("cores") else ""
    timed = [row for row in document["results"] if row["timed_in"]]
    shared = sum(row["timed_in"] != row["cell"] for row in timed)
    sharing = f" {shared} of {len(timed)} times are shared (same-code)." if shared else ""
    return (
        f"Baseline {document['baseline']}. {words.count(len(document['cells']), 'cell')}, "
        f"{words.count(len(case_ids(document['results'])), 'case')}, "
        f"{words.count(document['rounds'], 'round')} "
        f"({document['engine']}, {machine.get('cpu') or 'unknown CPU'}{cores}). "
        f"Threshold {words.percent(document['threshold'])}, tolerance {document['tolerance']:g} "
        f"levels.{sharing}{source}"
    )


def cell_name(document: Document, cell: str | None) -> str:
    return cell if cell and cell != document["baseline"] else "the baseline"


def _why_none(document: Document) -> str:
    best = document["recommendation"]
    if best["family"] is None:
        if changed := list(by_cell([row for row in document["results"] if row["output_changed"]])):
            return f"nothing was timed. The output differs in {words.some(changed)}"
        return "nothing was timed"
    if not best["ranking"]:
        return "something failed in every cell that was timed"
    if unknown := [row for row in best["ranking"] if row["output_changed"] is None]:
        return f"the output of {unknown[0]['case']} was {phrases.difference(unknown[0])}"
    return "every cell either has a failure, or changes the pixels beyond the tolerance"


def _cell(document: Document) -> CellRow:
    return next(c for c in document["cells"] if c["id"] == document["recommendation"]["cell"])


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _variant(case: str) -> str:
    traits = parse_case_id(case)
    kind = "recipe" if recipes.is_recipe(case) else "pipeline"
    return f"the {traits.variant} {kind}" if traits.pipeline else case


def _install(step: StepRow) -> str:
    axes = step["axes"]
    verb = "use" if is_taken_as_is(axes) or all(map(fits_image, axes)) else "install"
    return f"{verb} {phrases.values(axes) or step['cell']}"


def _action(step: StepRow) -> str:
    code = f"use {_variant(step['case'])}" if step["case"] != step["against_case"] else ""
    code = "use this code" if code and recipes.is_recipe(step["case"]) else code
    packages = " and ".join(step["packages"])
    if code and not step["axes"]:
        if packages:
            return f"Install {packages}, and {code}"
        if step["commands"]:
            return f"Run this command, and {code}"
        return f"{_sentence(code)}, with no new package"
    install = f"{_install(step)} and {packages}" if packages else _install(step)
    return _sentence(", and ".join(filter(None, (install, code))))


def _gain(step: StepRow, is_further: bool = False, with_interval: bool = True) -> str:
    if step["verdict"] != Verdict.FASTER:
        return ""
    mean, low, high = map(phrases.saving, (step["ratio"], step["ratio_high"], step["ratio_low"]))
    text = f": a further {mean} less time" if is_further else f": {mean} less time"
    return f"{text} ({low} to {high})" if with_interval else text


def _result(document: Document, best: Recommendation) -> str:
    traits = parse_case_id(best["case"] or "")
    if traits.suite == LOADER:
        unit = "sample"
    elif traits.is_user_code:
        unit = "call"
    else:
        unit = "image"
    text = f"{words.duration(best['seconds'])} per {unit}"
    moves = (best["cell"], best["case"]) != (best["against"], best["against_case"])
    if moves and best["verdict"] != Verdict.FASTER:
        text += f", {phrases.ratio(best)} of the time of {cell_name(document, best['against'])}"
    if len(best["ranking"]) == 1:
        text += ". Nothing else could be ranked"
    elif not moves:
        same = " with the same pixels" if best["output_state"] == OutputState.COMPARED else ""
        text += f". Nothing{same} was shown to be faster"
    if best["output_state"] == OutputState.NO_OUTPUT:
        text += ". This is on time alone: the case has no output to compare"
    elif moves:
        within = ", within the tolerance" if best["max_abs_diff"] else ""
        text += f". Pixels: {phrases.brief_difference(best)}{within}"
    text += "."
    if best["outcome"] == Advice.UNDECIDED:
        return f"{text} That may be noise: for a verdict, run to the end without --quick."
    if best["outcome"] == Advice.SWITCH and best["verdict"] != Verdict.FASTER:
        why = "It is advised because the baseline did not run every case."
        return f"{text} No gain is claimed. {why}"
    return text


def _stack(cell: CellRow) -> str:
    found, axes = cell["loaded"], cell["axes"]
    pillow = f"{found['distribution'] or 'Pillow'} {found['pillow']}"
    jpeg = found["jpeg"] or "no libjpeg"
    chosen = {axis: axes[name] for name, axis in axes_of(axes).items() if name in axes}
    packages = [value for axis, value in chosen.items() if axis.form is Form.PACKAGE]
    if "image" in axes:
        pillow = f"the image {axes['image']}, which has {pillow} with {jpeg}"
    elif ENVIRONMENT in axes and axes["pillow"] == AS_IS:
        pillow = f"the environment {axes[ENVIRONMENT]}, which has {pillow} with {jpeg}"
    elif ENVIRONMENT in axes:
        pillow = f"{axes['pillow']} with {jpeg}, over the environment {axes[ENVIRONMENT]}"
    elif BUNDLED in packages:
        pillow += f" from its wheel, which bundles {jpeg}"
    else:
        simd = f" for {level.upper()}" if (level := found["simd"]) and level != "none" else ""
        source = next(filter(None, map(location, packages)), "")
        if source:
            pillow += f" from {source},"
        pillow += f" compiled{simd} against {jpeg}"
    names = {"python": "Python", "torch": "torch", "torchvision": "torchvision", "numpy": "NumPy"}
    rest = [f"{name} {found[key]}" for key, name in names.items() if found[key]]
    varied = {a: v for a, v in chosen.items() if a.pypi and a.name not in names and v != a.unset}
    rest += [f"no {a.pypi}" if v == NONE else a.requirement(v) for a, v in varied.items()]
    if REQUIREMENTS in axes:
        rest.append(f"the rest of {axes[REQUIREMENTS]}")
    text = f"{pillow}; {', '.join(rest)}."
    if any(value.endswith(FROM_PYPI) for value in chosen.values()):
        text += " torch is PyPI's build."
    return text


def _name(row: Tie, best: Recommendation) -> str:
    if row["case"] == best["case"]:
        return row["cell"]
    cell = "the same cell" if row["cell"] == best["cell"] else row["cell"]
    return f"{cell} with {parse_case_id(row['case']).variant}"


def _ties(best: Recommendation) -> Iterator[Item]:
    unclear = [tie for tie in best["ties"] if tie["verdict"] == Verdict.INCONCLUSIVE]
    if names := [_name(tie, best) for tie in best["ties"] if tie["verdict"] == Verdict.SAME]:
        yield Item("Ties", f"{words.some(names, MOST_TIES)}.")
    if names := [f"{_name(tie, best)} {phrases.bound(tie)}" for tie in unclear]:
        text = f"{words.some(names, MOST_INCONCLUSIVE)}. A larger --budget may give a verdict."
        yield Item("Inconclusive", text)


def _harm(document: Document, best: Recommendation) -> str:
    """Describe what the recommended cell does to the other cases."""
    own = [r for r in document["results"] if r["cell"] == best["cell"] != r["against"]]
    tests = {
        "This cell is slower in": [r["case"] for r in own if r["verdict"] == Verdict.SLOWER],
        "This cell changes the output of": [r["case"] for r in own if r["output_changed"]],
        "Its output was not compared in": [
            r["case"] for r in own if r["output_state"] not in (None, *_JUDGED)
        ],
    }
    return " ".join(f"{what} {words.some(c)}." for what, c in tests.items() if c)


def _elsewhere(document: Document, best: Recommendation) -> Iterator[Item]:
    gains = [r for r in document["other_recommendations"] if r["verdict"] == Verdict.FASTER]
    others = [row for row in gains if row["cell"] not in (best["cell"], row["against"])]
    if better := [row["against_case"] or "" for row in others]:
        yield Item(
            "Other cases", f"Another cell is the fastest for {words.some(better)}: see below."
        )
    failed = {row["cell"] for row in document["results"] if row["status"] == Status.FAILED}
    names = [c["id"] for c in document["cells"] if c["status"] != Status.OK or c["id"] in failed]
    if names:
        yield Item("Not ranked", f"{words.some(names)}.")
