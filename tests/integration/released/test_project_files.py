"""A user's matrices, locks and calls of the sampler keep their meaning."""

import os
import shutil
from contextlib import contextmanager

import pytest
from support import ROOT
from surfaces import RELEASED, differences, each, every_surface, read_json, signatures


@contextmanager
def pinned_to(cores):
    """Start processes on this many cores, because the default cases depend on their number."""
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < cores:
        pytest.skip(f"needs to pin a process to {cores} cores")
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(usual)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, usual)


@pytest.mark.parametrize(("surface", "then"), each("matrices.json"))
def test_a_matrix_keeps_its_cells_and_cases(user, then):
    user.write("given.yaml", then["matrix"])
    with pinned_to(then["cores"]):
        now = user.json("list", "-f", "given.yaml")
    now["cases"] = {case["id"]: case["tier"] for case in now["cases"]}
    assert differences(then["list"], now) == []


@pytest.mark.parametrize(("surface", "then"), each("locks.json"))
def test_a_lock_keeps_its_parts_with_no_index(user, offline, then):
    lock = (user.folder / then["matrix"]).with_suffix(".lock")
    before = read_json(lock)
    now = user.json("lock", "-f", then["matrix"], env=offline)
    assert differences(then["lock"], now) == []
    assert differences(before, read_json(lock)) == []


def test_the_lock_of_format_1_holds_its_matrix_with_no_index(project, offline):
    folder = RELEASED / "format-1"
    shutil.copy(folder / "matrix.yaml", project.folder)
    shutil.copy(ROOT / "tests/regressions/thumbnail_draft_slow.py", project.folder)
    shutil.copy(folder / "run/matrix.lock", project.folder)
    (cell,) = project.json("lock", env=offline)["cells"]
    assert cell["releases"]["pillow"] == "9.2.0"
    assert read_json(project.folder / "matrix.lock") == read_json(folder / "run/matrix.lock")


@every_surface
def test_the_sampler_keeps_its_signatures(surface):
    then = read_json(surface / "multiscale.json")
    now = signatures((ROOT / "harness/multiscale.py").read_text(encoding="utf-8"))
    assert differences(then, now) == []
    for name, members in then.items():
        for method in members.keys() - {"bases"}:
            added = now[name][method].keys() - members[method].keys()
            assert all(now[name][method][key]["default"] for key in added), f"{name}.{method}"
