"""The sampler with real torch: by itself, and under DDP, Lightning and Accelerate."""

import json
import re
import shutil

import pytest
from support import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.network]

TORCH = "axes: {torch: 2.13.0, pillow: pillow==13.0.0}\nsuites: []"


@pytest.fixture(scope="module")
def trainers(new_project):
    project = new_project()
    project.matrix(f"{TORCH}\npackages: [lightning, accelerate, torchdata]")
    shutil.copy(ROOT / "harness/multiscale.py", project.folder)
    shutil.copy(ROOT / "tests/in_cell/training.py", project.folder)
    return project


def run_checks(project, name):
    """Run a file of checks beside a copy of the sampler, and see that each of them passes."""
    checks = ROOT / "tests/in_cell" / name
    shutil.copy(ROOT / "harness/multiscale.py", project.folder)
    shutil.copy(checks, project.folder)
    done = project.run("shell", "*", "--", "python", name)
    assert done.stdout.count("passed") == checks.read_text().count("\ndef check_") > 0


def test_accelerate_delivers_every_sample_of_the_right_epoch(trainers):
    run_checks(trainers, "accelerate_checks.py")


def test_lightning_and_fabric_keep_the_samples_and_the_epoch(trainers):
    run_checks(trainers, "lightning_checks.py")


@pytest.mark.slow
def test_hugging_faces_trainer_resumes_inside_an_epoch(project):
    project.matrix(f"{TORCH}\npackages: [transformers, accelerate]")
    run_checks(project, "trainer_checks.py")


@pytest.mark.parametrize("trainer", ["ddp", "lightning", "accelerate"])
def test_ranks_share_the_sizes_and_part_the_data(trainers, trainer):
    printed = trainers.run("shell", "*", "--", "python", "training.py", trainer).stdout
    if trainer == "accelerate":
        assert "set dispatch_batches=False" in printed
        assert printed.count("give each the same seed") == 2
    ranks = json.loads(re.search(r"(?m)^ranks (.*)", printed)[1])
    sizes = [[[size for size, _ in epoch] for epoch in rank] for rank in ranks]
    assert sizes[0] == sizes[1]
    assert sizes[0][0] != sizes[0][1]
    orders = []
    for epoch in zip(*ranks, strict=True):
        assert {(size, len(indices)) for size, indices in epoch[0][:-1]} == {
            (8, 8),
            (12, 3),
            (16, 2),
        }
        orders.append([index for rank in epoch for _, indices in rank for index in indices])
        # DDP repeats one sample to give both ranks as many. Accelerate's last step is a full one.
        total = 104 if trainer == "accelerate" else 102
        assert (len(orders[-1]), set(orders[-1])) == (total, set(range(101)))
    assert orders[0] != orders[1]


@pytest.mark.parametrize(
    "axes",
    [
        "torch: 2.13.0, pillow: 13.0.0",
        pytest.param("python: 3.8, torch: 1.13.1, pillow: 9.4.0", marks=pytest.mark.slow),
    ],
)
def test_the_sampler_works_as_a_copied_file(project, axes):
    project.matrix(f"axes: {{{axes}}}")
    run_checks(project, "sampler_checks.py")
