"""The worked example, as its README runs it."""

import shutil

import pytest
from support import ROOT, row

EXAMPLE = ROOT / "examples/broken-data-stream"
ERROR = "OSError: broken data stream when reading image file"
SOUND_FORK = "py3.8-torch1.13.1-simd9.0.0.post1-avx2-turbo2.1.4"
BROKEN_FORK = "py3.8-torch1.13.1-simd9.0.0.post1-avx2-ijg9e-headers.turbo2.1.4"
BROKEN_PILLOW = "py3.8-torch1.13.1-pillow9.0.0-ijg9e-headers.turbo2.1.4"
OLD_WHEEL = "py3.8-torch1.13.1-pillow9.0.0-bundled"
NEW_WHEEL = "py3.8-torch1.13.1-pillow9.4.0-bundled"


@pytest.fixture(scope="module")
def example(new_project):
    project = new_project()
    ignore = shutil.ignore_patterns("results")
    shutil.copytree(EXAMPLE, project.folder, ignore=ignore, dirs_exist_ok=True)
    return project


@pytest.fixture(scope="module")
def run(example):
    return example.json("run", status=1)


@pytest.mark.slow
@pytest.mark.engine
def test_only_the_mismatched_cells_fail(run):
    assert [cell["status"] for cell in run["cells"]] == ["ok"] * 5
    for cell in (SOUND_FORK, OLD_WHEEL, NEW_WHEEL):
        assert row(run, cell, "script/read_shards")["output"] == "1024 images decoded\n"
    for cell in (BROKEN_FORK, BROKEN_PILLOW):
        assert row(run, cell, "script/read_shards")["reason"] == ERROR


@pytest.mark.slow
@pytest.mark.engine
def test_explain_blames_the_libjpeg_and_clears_simd(example):
    found = example.json("explain", NEW_WHEEL, BROKEN_FORK)
    assert found["outcome"] == "found"
    assert "jpeg" in found["axes"]
    assert not {"pillow", "simd"} & set(found["axes"])


@pytest.mark.slow
@pytest.mark.docker
def test_doctor_finds_the_same(example, run):
    images = {cell["id"]: cell["image"] for cell in run["cells"]}
    assert example.json("doctor", "--image", images[SOUND_FORK])["problems"] == []
    found = example.json("doctor", "--image", images[BROKEN_FORK], status=1)
    messages = {problem["kind"]: problem["message"] for problem in found["problems"]}
    assert "headers of libjpeg-turbo 2.1.4, and loads ijg 9e" in messages["jpeg-mismatch"]
    assert ERROR in messages["decode-fails"]
    assert (
        "LOAD_TRUNCATED_IMAGES: with it, the same JPEG decodes to a black"
        in messages["decode-fails"]
    )
