"""`share`: a copy of a run has its verdicts, and none of the user's pixels."""

import json
from dataclasses import replace

import pytest
from synthetic import IMAGE, PIL, Maker, document, typical

from harness.commands.share import without_values
from harness.results import store
from harness.results.plan import Shard

PRINTED = "[[201, 202, 203]]"


def make(folder, case, cells=("near", "far"), **plan):
    maker = Maker(folder).cell("base").time("base", case, 0.01)
    for cell in cells:
        maker.cell(cell).time(cell, case, 0.01, resize={"near": 1, "far": 30}[cell])
    for event in maker.events:
        for stage in event.get("stages", ()):
            stage["text"] = PRINTED
    run = maker.finish()
    store.write_plan(folder, replace(run.plan, gate=["output"], **plan), {})
    return store.read(folder)


def outputs(found):
    return {(r["cell"], r["output_changed"], r["max_abs_diff"]) for r in found["results"]}


def contents(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


DATA = {"paths": ["a"], "seed": 0, "digest": "", "samples": [], "left_out": [], "base": ""}


@pytest.mark.parametrize(
    ("case", "plan"),
    [
        ("script/own", {}),
        ("loader/own/as-written", {}),
        (PIL, {"data": {**DATA, "asked": None}}),
    ],
)
def test_the_copy_has_the_verdicts_and_no_pixels(project, case, plan):
    run = make(project.folder / "run", case, **plan)
    assert "data:image/png" in project.run("report", "run", "--format", "html").stdout
    assert project.json("share", "run", "-o", "copy")["pixels"] is False
    copy = store.read(project.folder / "copy")
    assert outputs(document(copy)) == outputs(document(run)) >= {("near", False, 1)}
    assert document(copy)["gate"] == document(run)["gate"]
    written = contents(copy.folder)
    assert not (copy.folder / "outputs").exists()
    assert not any(x in written for x in (IMAGE.tobytes(), b"data:image/png", PRINTED.encode()))
    assert json.loads((copy.folder / "summary.json").read_text())["results"]
    assert "already holds" in project.run("share", "run", "-o", "copy", status=2).stderr


def test_parts_without_pixels_merge_to_the_same_verdicts(project):
    for number, cell in enumerate(("near", "far"), 1):
        shard = Shard(number, 2, ["base", "near", "far"])
        make(project.folder / f"whole/{number}", "script/own", [cell], shard=shard)
        project.run("share", f"whole/{number}", "-o", f"shared/{number}")
    whole, shared = (
        project.json("merge", n, "-o", f"{n}-run", status=1) for n in ("whole", "shared")
    )
    assert outputs(shared) == outputs(whole) >= {("near", False, 1), ("far", True, 30)}
    assert b"data:image/png" not in contents(project.folder / "shared-run")


def test_a_search_loses_what_was_printed_and_a_model_keeps_its_figures():
    search = {"event": "bisect", "tried": [{"version": "1.0", "output": PRINTED}]}
    assert without_values(search)["tried"] == [{"version": "1.0"}]
    scored = {"event": "case", "model": {"agreement": {"images": 8}}}
    assert without_values(scored) == scored


def test_a_run_of_the_corpus_keeps_its_pictures(project):
    typical(project.folder / "run").finish()
    assert project.json("share", "run", "-o", "copy")["pixels"] is True
    assert "data:image/png" in (project.folder / "copy/report.html").read_text()
