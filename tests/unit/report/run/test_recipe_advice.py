"""The advice of a run with recipes."""

import textwrap

import pytest
from support import ROOT
from synthetic import FORK, PIL, V2, Maker, document

from harness.cli.main import dispatch
from harness.matrix.load import load
from harness.probe.catalog.recipes import RECIPES

FILES = {"EXIF orientation": "differs", "CMYK": "same", "grey": "same", "PNG": "same"}


def recipes(folder, times, files=FILES, releases=()):
    """`times` has the seconds of each recipe in the baseline and with Pillow-SIMD."""
    maker = Maker(folder).cell("base").cell("fork", **FORK)
    for number, cell in enumerate(("base", "fork")):
        maker.cells[number].releases.update(releases, simplejpeg="1.9.0")
        maker.time(cell, PIL, 1).time(cell, V2, 0.1)
        for name, seconds in times.items():
            task, backend, place = name.split("/")
            case = f"recipes/{task}/{backend}/500x375/{place}"
            maker.time(cell, case, seconds[number]).case(cell, case, "ok", unusual_files=files)
            maker.cases[case] = f"recipes/{task}/500x375/{place}"
    return maker.finish()


def printed(capsys, run, *options):
    assert dispatch(["report", str(run.folder), *options]) == 0
    return capsys.readouterr().out


def flat(text):
    return " ".join(text.split())


def pasted(text, code):
    """Return the printed lines that begin as the code does, without their common indent."""
    lines, wanted = text.splitlines(), code.splitlines()
    start = [line.strip() for line in lines].index(wanted[0])
    return textwrap.dedent("\n".join(lines[start : start + len(wanted)]))


TIMES = {
    "train/pil/t1": (1, 0.8),
    "train/torchvision/t1": (0.7, 0.7),
    "train/fast-images/t1": (0.4, 0.4),
    "eval/pil/t1": (1, 1),
    "eval/torchvision/t1": (0.5, 0.5),
    "train/pil/w2": (1, 1),
    "train/torchvision/w2": (0.5, 0.5),
    "train/fast-images/w2": (0.8, 0.8),
}


def test_the_screen_prints_the_winners_own_text_and_what_it_needs(tmp_path, capsys):
    run = recipes(tmp_path, TIMES)
    text, code = printed(capsys, run), RECIPES["train"]["fast-images"].code
    assert len(text.splitlines()) <= 45
    assert max(map(len, text.splitlines())) <= 80
    assert pasted(text, code) == code == document(run)["recommendation"]["steps"][0]["code"]
    assert "Run this command, and use this code: 60% less time (" in text
    assert "imgmatrix export --fast-images\n" in text
    assert text.startswith("Training images can load 2.50 times as fast with fast-images.\n")
    assert "It gives other pixels than PIL for rotated JPEG." in flat(text)
    assert "With 2 workers, torchvision is advised: 50% less time." in flat(text)
    assert "What matters" in text


def test_the_whole_report_has_the_recipe_for_evaluation_and_the_wheel(tmp_path, capsys):
    text = printed(capsys, recipes(tmp_path, TIMES), "--all")
    assert "Case recipes/train/fast-images/500x375/t1" in flat(text)
    assert "T.Resize(256, antialias=True), T.CenterCrop(224)" in flat(text)
    assert "imgmatrix export fork --wheel -o wheel" in text


def test_a_compiled_pillow_comes_as_a_wheel_after_one_recipe(tmp_path, capsys):
    times = {"train/pil/t1": (1, 0.8), "train/pil-tuned/t1": (1, 0.3)}
    run = recipes(tmp_path, times | {"train/torchvision/t1": (0.7, 0.7)})
    steps = document(run)["recommendation"]["steps"]
    assert [step["code"] for step in steps] == [RECIPES["train"]["pil-tuned"].code]
    assert "imgmatrix export fork --wheel -o wheel\n" in printed(capsys, run)


def test_a_recipe_that_would_fill_the_screen_is_in_the_whole_report(tmp_path, capsys):
    run = recipes(tmp_path, {"train/pil/t1": (1, 1), "train/fast-images-tuned/t1": (0.4, 0.4)})
    text, code = printed(capsys, run), RECIPES["train"]["fast-images-tuned"].code
    assert "The whole report has the code. imgmatrix export --fast-images Result" in flat(text)
    assert pasted(printed(capsys, run, "--all"), code) == code


SIMPLEJPEG = {"train/pil/t1": (1, 1), "train/simplejpeg/t1": (0.5, 0.5)}


def test_a_recipe_with_a_package_says_how_to_install_it(tmp_path, capsys):
    text = printed(capsys, recipes(tmp_path, SIMPLEJPEG))
    assert "Install simplejpeg, and use this code: 50% less time (" in text
    assert "pip install simplejpeg==1.9.0\n" in text


def test_a_recipe_that_was_not_tried_on_unusual_files_is_not_advised(tmp_path):
    best = document(recipes(tmp_path, SIMPLEJPEG, {}))["recommendation"]
    assert (best["outcome"], best["case"]) == ("keep", "recipes/train/pil/500x375/t1")


def test_a_recipe_that_raises_where_pil_reads_is_not_advised(tmp_path, capsys):
    run = recipes(tmp_path, SIMPLEJPEG, FILES | {"BMP": "raises", "PNG": "raises"})
    best = document(run)["recommendation"]
    assert (best["outcome"], best["case"]) == ("keep", "recipes/train/pil/500x375/t1")
    assert best["cannot_read"]["recipes/train/simplejpeg/500x375/t1"] == ["PNG", "BMP"]
    why = "simplejpeg takes 50% less time, but cannot read PNG and BMP."
    assert why in flat(printed(capsys, run))


def test_the_default_matrix_has_the_recipe_and_its_axes_on_one_screen(tmp_path, capsys):
    matrix, maker = load(ROOT / "matrix.yaml"), Maker(tmp_path, turns=1)
    classic, tuned = (f"recipes/train/{n}/500x375/t1" for n in ("pil", "fast-images"))
    for cell in sorted(matrix.cells, key=lambda cell: cell != matrix.baseline):
        is_ijg, resize = "ijg" in cell.jpeg, {"avx2": 0.2, "sse4": 0.3}.get(cell.simd, 1)
        maker.cell(cell.id, torch=cell.torch, pillow=cell.pillow, jpeg=cell.jpeg, simd=cell.simd)
        maker.time(cell.id, "transforms/resize/2560x1600to320x200", resize)
        maker.time(cell.id, classic, 2 + resize + 2 * is_ijg, decode=30 * is_ijg)
        maker.case(cell.id, "transforms/read-image-jit/500to224/t1", "skipped", reason="no " * 30)
        maker.time(cell.id, tuned, 1.5, resize=1)
        maker.case(cell.id, tuned, "ok", unusual_files=FILES | {"EXIF orientation": "same"})
    maker.cases |= dict.fromkeys((classic, tuned), "recipes/train/500x375/t1")
    text = printed(capsys, maker.finish())
    assert len(text.splitlines()) <= 45
    assert "return transform(" in text
    for part in (
        "Result",
        "Files",
        "(avx2): ",
        "ijg==9e: ",
        "libjpeg-turbo==",
        "skipped",
        "30 levels",
    ):
        assert part in text
    assert text.count("ijg==9e: ") == 1


@pytest.mark.parametrize(
    ("installed", "commands"),
    [
        ("opencv-python-headless", ["pip install opencv-python-headless==4.8.1.78"]),
        ("opencv-python", []),
    ],
)
def test_a_second_opencv_is_never_advised(tmp_path, installed, commands):
    times = {"train/pil/t1": (1, 1), "train/opencv/t1": (0.5, 0.5)}
    run = recipes(tmp_path, times, releases={installed: "4.8.1.78"})
    (step,) = document(run)["recommendation"]["steps"]
    assert (step["code"], step["commands"]) == (RECIPES["train"]["opencv"].code, commands)
