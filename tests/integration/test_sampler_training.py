"""The sampler with real torch: by itself, and under DDP, Lightning and Accelerate."""

import json
import shutil

import pytest
from support import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.network]


@pytest.fixture(scope="module")
def trainers(new_project):
    project = new_project()
    project.matrix("""
        axes: {torch: 2.13.0, pillow: pillow==13.0.0}
        suites: []
        packages: [lightning, accelerate]
    """)
    shutil.copy(ROOT / "harness/multiscale.py", project.folder)
    for name in ("training.py", "accelerate_checks.py"):
        shutil.copy(ROOT / "tests/in_cell" / name, project.folder)
    return project


def test_accelerate_delivers_every_sample_for_any_number_of_ranks(trainers):
    done = trainers.run("shell", "*", "--", "python", "accelerate_checks.py")
    checks = (trainers.folder / "accelerate_checks.py").read_text()
    assert done.stdout.count("passed") == checks.count("\ndef check_")


@pytest.mark.parametrize("trainer", ["ddp", "lightning", "accelerate"])
def test_ranks_share_the_sizes_and_part_the_data(trainers, trainer):
    printed = trainers.run("shell", "*", "--", "python", "training.py", trainer).stdout
    assert trainer != "accelerate" or "set dispatch_batches=False" in printed
    ranks = json.loads(printed.rpartition("ranks ")[2].splitlines()[0])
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
    shutil.copy(ROOT / "harness/multiscale.py", project.folder)
    checks = ROOT / "tests/in_cell/sampler_checks.py"
    shutil.copy(checks, project.folder)
    done = project.run("shell", "*", "--", "python", checks.name)
    assert done.stdout.count("passed") == checks.read_text().count("\ndef check_")
