"""The sampler with real torch: by itself, under DDP, and under Lightning."""

import json
import shutil

import pytest
from support import ROOT

pytestmark = [pytest.mark.engine, pytest.mark.network]


@pytest.mark.parametrize("trainer", ["ddp", "lightning"])
def test_ranks_share_the_sizes_and_part_the_data(project, trainer):
    project.matrix("axes: {torch: 2.13.0, pillow: pillow==13.0.0}\nsuites: []\npackages: lightning")
    for name in ("harness/multiscale.py", "tests/in_cell/training.py"):
        shutil.copy(ROOT / name, project.folder)
    printed = project.run("shell", "*", "--", "python", "training.py", trainer).stdout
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
        assert (len(orders[-1]), set(orders[-1])) == (102, set(range(101)))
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
