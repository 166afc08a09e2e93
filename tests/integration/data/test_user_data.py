"""The user's own data: drawing the sample, running the suites on it, and `check --cells`."""

import shutil
import sys

import pytest
from pictures import JPEG, TRUNCATED, clean, picture, sample
from PIL import Image
from support import row, write_tar

from harness.data import draw
from harness.data.decoder import DecodingProcess
from harness.data.pillow import host_pillow
from harness.data.sample import take_sample
from harness.errors import InputError
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.progress import Progress
from harness.suites import Data
from harness.suites.case import DATA_SHARDS

pytestmark = pytest.mark.network

AWKWARD = "my photos: 写真, v1"


@pytest.fixture
def take(tmp_path, tmp_path_factory):
    with DecodingProcess.on_host(host_pillow(Downloads(Cache.default(), Progress()))) as decoder:
        yield (
            lambda *paths, **options: (
                take_sample(
                    Data(paths, tmp_path, **options), decoder, tmp_path_factory.mktemp("sample")
                ).record
            )
        )


def write_folder(root, classes, each):
    for number in range(classes * each):
        path = root / f"class{number % classes}/{number}.JPG"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(JPEG)


def test_a_seed_decides_the_sample_which_spreads_over_the_classes(take, tmp_path):
    write_folder(tmp_path / "set", classes=40, each=5)
    opened = []
    sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
    first = take("set")
    assert sum(path.startswith(str(tmp_path / "set")) for path in opened) == 24
    assert len({entry["key"].partition("/")[0] for entry in first["samples"]}) == 24
    assert take("set") == first
    assert take("set", seed=1)["samples"] != first["samples"]
    assert len(take("set", samples=1000)["samples"]) == 200


def test_of_many_long_shards_only_the_start_of_a_few_is_read(take, tmp_path, monkeypatch):
    monkeypatch.setattr(draw, "WINDOW", 3)
    for number in range(30):
        write_tar(shard := tmp_path / f"s-{number:02}.tar", clean(9, 9 * number))
        shard.write_bytes(shard.read_bytes()[:15_000])
    found = take("s-{00..29}.tar", samples=8)["samples"]
    assert len({entry["shard"] for entry in found}) == 8
    assert {int(entry["key"]) % 9 for entry in found} == {0, 1, 2}


def test_large_images_make_the_sample_smaller(take, tmp_path):
    (tmp_path / "set").mkdir()
    Image.new("RGB", (4000, 3000)).save(tmp_path / "set/0.jpg")
    for number in range(1, 6):
        shutil.copy(tmp_path / "set/0.jpg", tmp_path / f"set/{number}.jpg")
    assert len(take("set")["samples"]) == 3


def test_uncommon_images_are_left_out_unless_they_are_most(take, tmp_path):
    write_tar(tmp_path / "webp.tar", [(f"{n}.webp", picture("WEBP")) for n in range(2)])
    write_tar(tmp_path / "plain.tar.gz", clean(3), "w:gz")
    (tmp_path / "logo.png").write_bytes(picture("PNG"))
    assert [len(take("webp.tar", "logo.png")[key]) for key in ("samples", "left_out")] == [3, 0]
    assert [len(take("*.tar*")[key]) for key in ("samples", "left_out")] == [3, 2]


@pytest.mark.parametrize(
    ("path", "words"),
    [("none", "no data at"), ("{a,b}.tar", "no data at"), ("a.tar", "No image"), ("c.tar", "cut")],
)
def test_data_that_cannot_be_used_is_named(take, tmp_path, path, words):
    write_tar(tmp_path / "a.tar", sample("a", TRUNCATED))
    (tmp_path / "c.tar").write_bytes((tmp_path / "a.tar").read_bytes()[:1024])
    with pytest.raises(InputError, match=words):
        take(path)


TORCH = "axes: {torch: 2.13.0, pillow: pillow==13.0.0}\n"


@pytest.mark.engine
def test_all_three_suites_run_on_a_linked_folder_with_an_awkward_name(project):
    write_folder(project.folder / "real", classes=2, each=2)
    for name, data in {
        "grey.jpg": picture(mode="L"),
        "png.jpg": picture("PNG"),
        "x.jpg": b"?",
    }.items():
        (project.folder / "real/class0" / name).write_bytes(data)
    (project.folder / AWKWARD).symlink_to("real")
    project.matrix(f"{TORCH}data: '{AWKWARD}'")
    cases = ("*/data*/t1", "*/data", "*320x200", "multiscale/416/*/w0", "shards/[sw]*")
    run = project.json("run", "--quick", *(f"--case={case}" for case in cases))
    assert {result["status"] for result in run["results"]} == {"ok"}
    assert {"transforms/pil/data-to224/t1", "transforms/decode-pil/data", "shards/stream-pil"} < {
        result["case"] for result in run["results"]
    }
    assert len(run["data"]["samples"]) == 6
    assert "class0/x.jpg" in next(w["message"] for w in run["warnings"] if w["kind"] == "data")
    assert project.json("report")["data"] == run["data"]
    assert not list(Cache.default().root.glob(f"scratch/*/{DATA_SHARDS}"))


@pytest.mark.engine
def test_a_broken_sample_fails_the_shards_by_name_and_a_resumed_run_keeps_its_data(project):
    write_tar(project.folder / "train-0.tar.gz", [*clean(2), *sample("bad", TRUNCATED)], "w:gz")
    project.matrix("axes: {pillow: pillow==13.0.0}")
    run = project.json("run", "--quick", "--data", "train-*.gz", "-o", "out", status=1)
    assert row(run, "bundled", "transforms/decode-pil/data")["status"] == "ok"
    assert "train-0.tar.gz, key bad: OSError" in row(run, "bundled", "shards/stream-pil")["reason"]
    assert project.json("run", "--resume", "-o", "out", status=1)["data"] == run["data"]
    write_tar(project.folder / "train-0.tar.gz", clean(3), "w:gz")
    assert "has changed" in project.run("run", "--resume", "-o", "out", status=2).stderr


@pytest.mark.engine
def test_check_in_cells_lists_the_samples_on_which_they_disagree(project):
    """The compiled Pillow reads no WebP, and torchvision keeps the 16 bits of a PNG."""
    members = [*clean(2), *sample("cut", TRUNCATED)]
    members += [*sample("webp", picture("WEBP")), *sample("deep", picture("PNG", "I;16"))]
    write_tar(project.folder / "a.tar", members)
    fork = "{pillow: pillow-simd==12.1.1.post0, jpeg: libjpeg-turbo==3.2.0}"
    project.matrix(f"{TORCH}include: [{fork}]")
    found = project.json("check", "--cells", "a.tar", status=1)
    said = {(row["key"], row["kind"]): row["message"] for row in found["problems"]}
    assert (found["samples"], len(found["cells"])) == (5, 2)
    assert {key for key, _ in said} == {"cut", "webp", "deep"}
    assert f"PIL in {found['cells'][1]} fails" in said["webp", "cells-disagree"]
    assert "uint16" in said["deep", "decoders-disagree"]


@pytest.mark.engine
@pytest.mark.slow
def test_check_in_cells_holds_pixels_to_the_tolerance(project):
    """Pillow 8's wheel has IJG's libjpeg, which scales colours up in another way."""
    write_tar(project.folder / "a.tar", [*sample("colour"), *sample("grey", picture(mode="L"))])
    text = "axes: {python: 3.8, pillow: [8.4.0, 9.1.1]}\nsuites: []\n"
    project.matrix(text)
    (problem,) = project.json("check", "--cells", "a.tar", status=1)["problems"]
    assert (problem["key"], "differs by up to" in problem["message"]) == ("colour", True)
    project.write("matrix.yaml", f"{text}tolerance: 255")
    project.run("check", "--cells", "a.tar")
