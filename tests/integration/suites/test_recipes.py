"""The recipes and `model`, in a real cell with PyPI's newest torch."""

import hashlib
import json
import shutil

import pytest
from PIL import Image
from servers import Quiet, serving
from support import ROOT, row

from harness.probe.catalog.recipes import RECIPES

pytestmark = [pytest.mark.engine, pytest.mark.network]

NEWEST = "axes: {torch: latest+pypi, pillow: 13.0.0}\nsuites: [recipes]\n"
PHOTO = ROOT / "tests/regressions/scene_420.jpg"
# It answers with the brightest channel, and the classes' folders are sorted in that order.
BRIGHTEST = """
    import torch

    def build():
        return torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
"""
COLOURS = {"a-red": (250, 9, 9), "b-green": (9, 250, 9), "c-blue": (9, 9, 250)}


def newest(project, more=""):
    project.matrix(NEWEST + more)
    shutil.copy(ROOT / "matrix.lock", project.folder)


def cases(*names):
    return [word for name in names for word in ("--case", f"recipes/{name}")]


def test_recipes_and_a_model_on_the_users_data(project):
    newest(project, "model: net.py:build\ndata: {path: photos, samples: 12}")
    project.write("net.py", BRIGHTEST)
    with Image.open(PHOTO) as photo:
        small = photo.convert("RGB").resize((96, 64))
    for name, colour in COLOURS.items():
        (project.folder / "photos" / name).mkdir(parents=True)
        for number, ending in enumerate(["png"] * 4 + ["jpg"] * 2):
            # One image of each class has the wrong colour.
            tint = Image.new("RGB", small.size, colour if number else colour[1:] + colour[:1])
            image = Image.blend(small, tint, 0.7 + number / 50)
            image.save(project.folder / "photos" / name / f"{number}.{ending}")
    backends = ("pil", "torchcodec", "simplejpeg-tuned", "fast-images")
    alone = [f"train/{name}/data/t1" for name in backends]
    document = project.json("run", "--quick", *cases(*alone, "train/opencv-torch/data/w*"))

    pil, codec, jpeg_only, fast = (row(document, "bundled", f"recipes/{name}") for name in alone)
    assert jpeg_only["status"] == "skipped"
    assert "cannot read the PNG (RGB) images" in jpeg_only["reason"]
    assert [r["status"] for r in document["results"] if r is not jpeg_only] == ["ok"] * 4
    assert [p["output_changed"] for p in document["pipelines"]] == [False] * 3
    unread = document["recommendation"]["cannot_read"]
    assert {"BMP", "PPM", "TIFF"} <= set(unread[codec["case"]])
    assert fast["case"] not in unread
    assert document["recommendation"]["case"] in (pil["case"], fast["case"])

    found = codec["model"]["agreement"]
    assert codec["model"]["against_case"] == pil["case"]
    assert (found["images"], found["labelled"], len(document["data"]["samples"])) == (18, 18, 12)
    assert (found["top1_changed"], found["accuracy"]) == (0, pytest.approx(15 / 18))
    events = (project.folder / document["run"] / "events.jsonl").read_text()
    assert '"EXIF orientation":"differs"' in events  # TorchCodec turns the image.


def test_every_recipe_has_the_references_crop_and_flip(project):
    newest(project)
    shutil.copytree(ROOT / "harness", project.folder / "cell/harness")
    shutil.copy(ROOT / "tests/in_cell/recipe_draws.py", project.folder / "cell")
    printed = project.run("shell", "*", "--", "python", "cell/recipe_draws.py").stdout
    found = json.loads(printed.splitlines()[-1])
    assert found.pop("libturbojpeg").endswith("/lib/libturbojpeg.so.0")
    assert len(found) == sum(map(len, RECIPES.values()))
    inexact = ("opencv", "opencv-reduced", "simplejpeg-reduced", "pil-draft")
    limits = {name: 12 if name.partition("/")[2] in inexact else 2 for name in found}
    assert {name: levels for name, levels in found.items() if levels > limits[name]} == {}


@pytest.mark.slow
def test_the_real_resnet_tells_opencvs_pixels_from_one_level(project):
    newest(project, "model: timm/resnet18.a1_in1k")
    names = [f"eval/{name}/500x375/t1" for name in ("pil", "simplejpeg-tuned", "opencv")]
    document = project.json("run", "--quick", *cases(*names))
    same, near, far = (
        row(document, "bundled", f"recipes/{n}")["model"]["agreement"] for n in names
    )
    assert (same["images"], same["probability_shift"], same["accuracy"]) == (128, 0, None)
    assert 0 < near["probability_shift"] < 0.005 < 0.02 < far["probability_shift"]
    assert near["top1_changed"] < far["top1_changed"]
    weights = json.loads((project.folder / "matrix.lock").read_text())["parts"]
    assert weights["model timm/resnet18.a1_in1k"][1]["sha256"].startswith("80c49dee3da4822c")
    assert "on 128 crops of five photographs" in " ".join(project.run("report").stdout.split())


class Hub(Quiet):
    def do_GET(self):
        data = (self.server.folder / self.path.rpartition("/")[2]).read_bytes()
        self.answer(200, data, X_Repo_Commit="a" * 40, ETag=hashlib.sha256(data).hexdigest())

    do_HEAD = do_GET


# A transformer takes one size only. This one always answers with the first of its classes.
TINY = """
import json, safetensors.torch, timm
name, arguments = "vit_tiny_patch16_224", {"depth": 1, "embed_dim": 12, "num_heads": 1}
model = timm.create_model(name, img_size=64, num_classes=20, **arguments)
model.head.bias.data[0] = 50
own = {"input_size": [3, 64, 64], "fixed_input_size": True, "interpolation": "bicubic"}
config = {"architecture": name, "num_classes": 20, "model_args": arguments}
config["label_names"] = [f"class{number}" for number in range(20)]
config["pretrained_cfg"] = {**own, "crop_pct": 1.0, "mean": [0.5] * 3, "std": [0.5] * 3}
print(json.dumps([config, safetensors.torch.save(model.state_dict()).hex()]))
"""


@pytest.mark.slow
def test_a_timm_model_gets_its_own_size_and_only_labels_that_are_its_own(project):
    newest(project, "packages: [timm]")
    printed = project.run("shell", "*", "--", "python", "-c", TINY).stdout
    config, weights = json.loads(printed.splitlines()[-1])
    project.write("config.json", json.dumps(config))
    (project.folder / "model.safetensors").write_bytes(bytes.fromhex(weights))
    newest(project, "model: timm/tiny")
    found = {}
    with Image.open(PHOTO) as photo, serving(Hub, folder=project.folder) as port:
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "no_proxy": "127.0.0.1"}
        for data, prefix in (("named", "class"), ("numbered", "")):
            for number in range(10):
                (folder := project.folder / data / f"{prefix}{number}").mkdir(parents=True)
                photo.rotate(number).save(folder / "a.jpg")
            options = ("--quick", "--data", data, *cases("eval/pil/data/t1"))
            (result,) = project.json("run", *options, env=settings)["results"]
            found[data] = result["model"]
    own = {"size": [64, 64], "interpolation": "bicubic", "crop": 1.0}
    assert found["named"]["preprocessing"] == {**own, "accuracy": 0.1}
    assert found["named"]["agreement"]["accuracy"] == 0.1
    assert found["numbered"]["preprocessing"] == own
    assert found["numbered"]["agreement"]["accuracy"] is None


@pytest.mark.slow
def test_a_cell_that_cannot_have_torchcodec_is_built_and_says_why(project):
    project.matrix("axes: {torch: 2.13.0, pillow: 13.0.0}\nsuites: [recipes]")
    document = project.json(
        "run", "--quick", *cases("eval/torchcodec/*/t1", "eval/simplejpeg/500*/t1")
    )
    skipped = row(document, "bundled", "recipes/eval/torchcodec/500x375/t1")
    assert (skipped["status"], "from PyPI (+pypi)" in skipped["reason"]) == ("skipped", True)
    assert row(document, "bundled", "recipes/eval/simplejpeg/500x375/t1")["status"] == "ok"
