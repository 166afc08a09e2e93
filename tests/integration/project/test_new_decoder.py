"""A new decoder takes one record, and a file for its recipe. The test edits a copy of harness."""

import shutil

import pytest
from support import ROOT, row

pytestmark = [pytest.mark.engine, pytest.mark.network]

# It returns a NumPy array, as OpenCV does, and is off by one level.
NEW_DECODER = """
def _brighter_from_bytes():
    numpy, decode = require("numpy"), PIL.from_bytes()
    return lambda data: numpy.minimum(numpy.asarray(decode(data)), 254) + 1


DECODERS["brighter"] = Decoder(
    "brighter",
    "Brighter",
    _brighter_from_bytes,
    backends=(Backend("brighter", "Brighter decodes", tasks=("train",)),),
)
"""
AGAINST = {
    "transforms/decode-brighter/500": "transforms/decode-pil/500",
    "shards/stream-brighter": "shards/stream-pil",
}


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """The environment in which imgmatrix is a copy with one more decoder."""
    copy = tmp_path_factory.mktemp("copy")
    for folder in ("harness", "docker"):
        shutil.copytree(ROOT / folder, copy / folder)
    shutil.copy(ROOT / "matrix.lock", copy)
    with (copy / "harness/probe/catalog/decoders.py").open("a") as source:
        source.write(NEW_DECODER)
    recipes = copy / "harness/probe/catalog/recipe_files/train"
    brighter = '.convert("RGB").point(lambda level: min(level + 1, 255))'
    code = (recipes / "pil.py").read_text().replace('.convert("RGB")', brighter)
    (recipes / "brighter.py").write_text(code)
    return {"PYTHONPATH": str(copy)}


@pytest.fixture
def one_cell(project):
    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: [transforms, shards]\ntolerance: 0")
    return project


def test_it_is_listed_measured_and_reported(one_cell, edited):
    before = set(one_cell.run("list", "--cases").stdout.split())
    assert set(one_cell.run("list", "--cases", env=edited).stdout.split()) - before >= set(AGAINST)

    globs = [word for pair in AGAINST.items() for case in pair for word in ("--case", case)]
    document = one_cell.json("run", "--quick", *globs, env=edited)
    for case in AGAINST:
        result = row(document, "bundled", case)
        assert (result["status"], result["seconds"] > 0) == ("ok", True)
    compared = {r["case"]: (r["against_case"], r["max_abs_diff"]) for r in document["pipelines"]}
    assert [compared[case] for case in AGAINST] == [(first, 1) for first in AGAINST.values()]

    report = one_cell.run("report", "--all", env=edited).stdout
    assert all(case in report for case in AGAINST)


def test_its_recipe_runs_and_is_compared_with_the_reference(project, edited):
    project.matrix("axes: {torch: latest+pypi, pillow: 13.0.0}\nsuites: [recipes]\ntolerance: 0")
    shutil.copy(ROOT / "matrix.lock", project.folder)
    reference, new = (f"recipes/train/{backend}/500x375/t1" for backend in ("pil", "brighter"))
    document = project.json("run", "--quick", "--case", reference, "--case", new, env=edited)
    result = row(document, "bundled", new)
    (compared,) = (each for each in document["pipelines"] if each["case"] == new)
    assert (result["status"], result["seconds"] > 0) == ("ok", True)
    assert (compared["against_case"], compared["output_changed"]) == (reference, True)
    assert compared["max_abs_diff"] == pytest.approx(1, abs=0.01)


def test_check_compares_it_with_pil(one_cell, edited):
    (one_cell.folder / "photos").mkdir()
    shutil.copy(ROOT / "tests/regressions/scene_420.jpg", one_cell.folder / "photos")
    printed = one_cell.run("check", "photos", "--cells", env=edited, status=1).stdout
    assert "against PIL, Brighter in" in " ".join(printed.split())
