"""The user's own loader in real cells: as a case of `run`, and under `tune`.

A loader that sleeps has a highest possible rate, however busy the machine is.
"""

import dataclasses
import json
import shutil

import pytest
from support import ROOT, row, write_tar

from harness.data.corpus import Corpus
from harness.packages.cache import Cache
from harness.packages.download import Downloads
from harness.packages.lock.file import read_lock
from harness.packages.lock.parts import CORPUS
from harness.progress import Progress

pytestmark = pytest.mark.engine

TORCH = "axes: {torch: latest+pypi, pillow: pillow==13.0.0}\nsuites: []\n"
NO_TORCH = """
    import os, queue, random, threading, time
    from PIL import Image
    import neighbour

    def prefetched(folder):
        "A thread waits for storage, and may run far ahead."
        ready, shade = queue.Queue(1000), int(open(folder + "/shade.txt").read())
        draw = random.Random()

        def fill():
            for _ in range(12):
                time.sleep(0.05)
                colour = (draw.randrange(200), shade, int(os.environ.get("BLUE", 0)))
                ready.put([Image.new("RGB", (16, 16), colour)] * neighbour.BATCH)
            ready.put(None)

        threading.Thread(target=fill, daemon=True).start()
        return iter(ready.get, None)

    def read_file():
        time.sleep(0.01)

    def plain():
        for _ in range(20):
            yield [read_file() for _ in range(neighbour.BATCH)]
"""
WAITING = """
    import time, torch

    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 4000

        def __getitem__(self, index):
            time.sleep(0.025)
            return torch.rand(3, 16, 16), index

    def make():
        return torch.utils.data.DataLoader(Slow(), 4, True, num_workers=2, prefetch_factor=8)
"""


@pytest.fixture
def no_torch(project):
    project.write("code/loaders.py", NO_TORCH)
    project.write("code/neighbour.py", "BATCH = 4")
    project.write("my data/shade.txt", "77")
    return project


def test_a_loader_is_a_case_with_seeded_batches_and_no_free_waits(no_torch):
    project = dataclasses.replace(no_torch, engine="local")
    project.matrix("""
        axes: {pillow: pillow==13.0.0, env: {a: {BLUE: 0}, b: {BLUE: 9}}}
        suites: []
        loaders: [code/loaders.py:prefetched]
    """)
    project.run("run", "--quick", "--data", "my data", "-o", "run")
    (project.folder / "run/events.jsonl").write_text(
        (project.folder / "run/events.jsonl").read_text().splitlines(keepends=True)[0]
    )
    document = project.json("run", "--resume", "-o", "run")
    first, second = (row(document, cell, "loader/prefetched/as-written") for cell in ("-a", "-b"))
    assert first["repeatable"]
    assert (second["max_abs_diff"], second["output_changed"]) == (9, True)
    assert all(20 < each["per_second"] <= 4 / 0.05 for each in (first, second))


def test_prefetched_batches_of_a_dataloader_are_not_free(project):
    project.write("slow.py", WAITING)
    project.matrix(TORCH + "loaders: [slow.py:make]")
    (result,) = project.json("run", "--quick")["results"]
    assert 20 < result["per_second"] <= 1.03 * 2 / 0.025
    assert result["repeatable"]


def test_tune_names_a_missing_module_and_measures_a_plain_iterable(no_torch):
    no_torch.matrix("axes: {pillow: pillow==13.0.0}\nsuites: []")
    no_torch.write("needs.py", "import decord")
    error = no_torch.run("tune", "needs.py:make", status=2).stderr
    assert "imports decord" in error
    assert "`packages` in matrix.yaml" in error
    tuning = no_torch.json("tune", "code/loaders.py:plain", "--budget", "1s")["tuning"]
    assert 25 < tuning["given"]["per_second"] <= 100
    assert max(tuning["steps"], key=lambda step: step["seconds"])["name"] == "reading"
    assert "no DataLoader" in tuning["notes"][0]


def test_tune_gives_a_declared_image_the_tolerance(project):
    project = dataclasses.replace(project, engine="local")
    project.matrix("axes: {pillow: pillow==13.0.0, env: {a: {UP: 0}, b: {UP: 1}}}\nsuites: []")
    project.write(
        "grey.py",
        """
        import os
        from PIL import Image

        def make():
            for _ in range(20):
                yield [Image.new("L", (16, 16), 99 + int(os.environ["UP"]))]
        """,
    )
    found = project.json("tune", "grey.py:make", "--budget", "1s", "--image-output", "loader/make")
    # The second cell runs only the leading setting.
    (result,) = (r for r in found["results"] if r["cell"].endswith("-b") and r["status"] == "ok")
    assert (result["max_abs_diff"], result["output_changed"]) == (1, False)


def test_loaders_of_every_form_take_a_setting_or_fail_with_their_cause(project):
    project.matrix(TORCH)
    shutil.copytree(ROOT / "harness", project.folder / "cell/harness")
    shutil.copy(ROOT / "tests/in_cell/loader_kinds.py", project.folder / "cell")
    tunable = ["persistent", "spawned", "generator", "endless", "begun", "peeks", "dataset"]
    tunable += ["stream", "unsplit"]
    causes = {
        "empty": "gives no batches",
        "pair": "returns a tuple",
        "forgets": "returns nothing",
        "needs": "--data PATH",
        "persistant": "Did you mean persistent?",
        "WAIT": "not a function",
    }
    command = ["python", "cell/loader_kinds.py", *tunable, "threads", *causes]
    lines = project.run("shell", "*", "--", *command).stdout.splitlines()
    replies = {reply["name"]: reply for reply in map(json.loads, lines)}
    for name, cause in causes.items():
        assert cause in replies.pop(name)["failed"]["reason"]
    assert not [reply for reply in replies.values() if "result" not in reply]
    found = {name: reply["result"] for name, reply in replies.items()}
    assert {name: each["workers"] for name, each in found.items()} == {
        **dict.fromkeys(tunable, 2),
        "threads": 0,
    }
    # Two at a time, and 10 ms for each sample.
    assert not {name: each["rate"] for name, each in found.items() if not 2 < each["rate"] <= 206}
    sizes = {name: each["batch_size"] for name, each in found.items() if each["batch_size"] != 4}
    assert sizes == {"dataset": 32, "stream": 32}


@pytest.mark.slow
def test_identical_cells_pass_the_gate_however_the_workers_are_started(project):
    shutil.copy(ROOT / "tests/in_cell/loader_kinds.py", project.folder)
    project.matrix("""
        axes: {torch: latest+pypi, pillow: pillow==13.0.0, env: {a: {N: 1}, b: {N: 2}}}
        suites: []
        loaders: [loader_kinds.py:served, loader_kinds.py:large]
    """)
    document = project.json("run", "--quick", "--fail-on", "error,output,memory")
    assert [each["output_changed"] for each in document["results"]] == [False] * 4
    assert all(each["per_second"] and each["peak_bytes"] for each in document["results"])


@pytest.mark.slow
def test_tune_gives_a_waiting_loader_many_workers_with_no_matrix(project):
    project.write("slow.py", WAITING)
    document = project.json("tune", "slow.py:make", "--budget", "20s")
    given, best = (document["tuning"][name] for name in ("given", "best"))
    assert (given["workers"], given["prefetch"]) == (2, 8)
    assert best["workers"] >= 8
    assert 3 * given["per_second"] < best["per_second"] <= 1.05 * best["workers"] / 0.025
    assert (best["order_changed"], best["draws_changed"]) == (False, True)
    assert best["shm_bytes"] >= best["workers"] * 2 * 4 * 3 * 16 * 16 * 4
    assert f"num_workers={best['workers']}" in document["tuning"]["changes"][0]["lines"][-1]
    assert not (project.folder / "matrix.lock").exists()


def test_tune_advises_a_faster_cell_only_if_it_keeps_the_pixels(project):
    project.write(
        "own.py",
        """
        import os, time
        from PIL import Image
        def make():
            for _ in range(10):
                time.sleep(float(os.environ["WAIT"]))
                yield [Image.new("RGB", (16, 16), (int(os.environ.get("RED", 0)), 5, 5))] * 4
        """,
    )
    project.matrix("""
        axes:
          pillow: pillow==13.0.0
          env: {now: {WAIT: 0.09}, fast: {WAIT: 0.03}, red: {WAIT: 0.01, RED: 50}}
        suites: []
    """)
    screen = " ".join(project.run("tune", "own.py:make", "--budget", "15s").stdout.split())
    assert "export WAIT=0.03" in screen
    assert "is not advised. Pixels: up to 50 levels" in screen


@pytest.mark.slow
def test_tune_gives_no_more_workers_to_a_stream_that_does_not_split(project):
    project.write("requirements.txt", "torch==2.16.0\nnumpy")
    project.write(
        "stream.py",
        """
        import time, torch
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                for index in range(200):
                    time.sleep(0.003)
                    yield torch.zeros(3, 8, 8), index
        def make():
            return Stream()
        """,
    )
    arguments = ("stream.py:make", "--requirements", "requirements.txt", "--budget", "1s")
    tuning = project.json("tune", *arguments)["tuning"]
    assert tuning["best"]["workers"] <= 1
    assert any("every sample" in (each["reason"] or "") for each in tuning["tried"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loader", "data", "steps"),
    [
        ("folder.py:image_folder", "images", ["RandomResizedCrop", "ToTensor", "Normalize"]),
        ("opencv.py:augmented", "images", ["RandomResizedCrop", "GaussianBlur", "Normalize"]),
        ("with_timm.py:timm_loader", "images", ["RandAugment"]),
        ("shards.py:web_loader", "train-{0..3}.tar", ["reading", "Resize", "CenterCrop"]),
        ("scales.py:multi_scale", "images", ["Image.resize", "PILToTensor"]),
    ],
)
def test_the_example_loaders_are_sound_and_are_tuned(project, loader, data, steps):
    shutil.copytree(ROOT / "examples/loaders", project.folder, dirs_exist_ok=True)
    files = read_lock(ROOT / "matrix.lock").parts[CORPUS]
    corpus = Corpus(files, Downloads(Cache.default(), Progress()), Progress())
    photos = [path.read_bytes() for path in corpus.folders(["scenes"])["scenes"].iterdir()] * 12
    for part in range(4):
        (project.folder / f"images/{part}").mkdir(parents=True)
        members = []
        for number, photo in enumerate(photos):
            (project.folder / f"images/{part}/{number}.jpg").write_bytes(photo)
            members += [(f"{part}-{number}.jpg", photo), (f"{part}-{number}.cls", b"%d" % number)]
        write_tar(project.folder / f"train-{part}.tar", members)
    project.matrix(TORCH + "packages: [albumentations, timm, webdataset]")
    assert project.json("audit", loader, "--data", data, "--budget", "10s")["findings"] == []
    document = project.json("tune", loader, "--data", data, "--budget", "1s")
    tuning = document["tuning"]
    assert {"decoding", "collating", *steps} <= {step["name"] for step in tuning["steps"]}
    assert row(document, tuning["given"]["cell"], tuning["given"]["case"])["repeatable"]
    assert not [
        each["reason"] for each in tuning["tried"] if each["reason"] and each["workers"] < 5
    ]
