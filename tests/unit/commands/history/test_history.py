"""`history`: seeded series for the change points, and stored runs for the rest."""

import math
import random
import shutil

import pytest
from synthetic import HOSTILE, PIL, Maker

from harness.analysis.timing.steps import StepCandidates, find_steps
from harness.commands.history.change_points import History
from harness.commands.history.summaries import read_nights
from harness.progress import Progress

YEAR = StepCandidates(anywhere=144 * 365, at_moves=144 * 12)


def steps(levels, seed, noise=0.015, moved=()):
    """One night in fifty has a runner that is five times as noisy."""
    draw = random.Random(seed)
    values = [
        math.log(x) + draw.gauss(0, noise * (5 if draw.random() < 0.02 else 1)) for x in levels
    ]
    marks = [night in moved for night in range(len(levels))]
    return [step.index for step in find_steps(values, [noise] * len(values), marks, 0.05, YEAR)]


def test_a_year_of_noise_has_no_step():
    assert sum(len(steps([1] * 365, seed, moved=range(0, 365, 30))) for seed in range(144)) <= 1


def test_a_step_of_a_tenth_is_found_within_three_nights():
    found = [steps([1] * 60 + [1.1] * 3, seed, moved=[60]) for seed in range(100)]
    assert sum(own in ([59], [60], [61]) for own in found) >= 95


def test_a_fault_that_is_fixed_gives_two_steps():
    assert steps([1] * 150 + [1.5] * 6 + [1] * 200, 0) == [150, 156]


def night(folder, number, slowness=1.0, pillow="12.1.1", cpu="A", name="watched", **options):
    maker = Maker(folder / f"n{number}", cpu=cpu, id=cpu, **options)
    maker.created, maker.seed = f"2026-01-{number + 1:02}T03:00:00+00:00", number
    maker.cell("base").cell(name, pillow=f"pillow=={pillow}")
    maker.time("base", PIL, 0.01).time(name, PIL, 0.01 * slowness).finish()


def test_a_change_is_tied_to_what_moved_though_the_cells_id_moved_too(project):
    for number in range(9):
        pillow = "12.1.1" if number < 6 else "13.0.0"
        night(project.folder / "results", number, 1 if number < 6 else 1.1, pillow, name=pillow)
    (change,) = project.json("history")["changes"]
    assert (change["kind"], change["cell"], change["created"][:10]) == (
        "slower",
        "13.0.0",
        "2026-01-07",
    )
    assert change["factor"] == pytest.approx(1.1, rel=0.02)
    assert "pillow 12.1.1 -> 13.0.0" in project.run("history").stdout
    page = (project.folder / "results/history.html").read_text()
    assert (page.count("<polyline"), page.count("<line ")) == (2, 1)

    for path in project.folder.glob("results/*/*"):
        if path.name != "summary.json":
            (shutil.rmtree if path.is_dir() else type(path).unlink)(path)
    assert project.json("history")["changes"] == [change]


def test_another_cpu_is_no_change_but_a_change_seen_by_both_is_one(project):
    for number in range(24):
        cpu = "A" if number < 8 or number % 2 else "B"
        night(
            project.folder,
            number,
            (1.4 if cpu == "B" else 1) * (1.3 if number > 15 else 1),
            cpu=cpu,
        )
        if number == 15:
            assert project.json("history", ".")["changes"] == []
    (change,) = project.json("history", ".")["changes"]
    assert (change["kind"], change["moved"]) == ("slower", [])


def test_a_series_goes_on_from_older_fingerprints_and_ends_when_a_module_is_edited(tmp_path):
    for number in range(4):
        night(tmp_path, number)
    nights = read_nights(tmp_path, Progress())
    for own, fingerprint in zip(nights, ("a", "a+b", "a+b", "a+c"), strict=True):
        own.fingerprints = {PIL: fingerprint}
    found = History(nights).series.values()
    assert found
    for series in found:
        assert [len(points) for points in series.segments.values()] == [3, 1]


def test_names_stay_text_and_a_damaged_run_is_passed_over(project):
    for number in range(6):
        night(project.folder, number, 1 if number < 3 else 2, cpu=HOSTILE, name=HOSTILE)
    project.write("broken/plan.json", "{")
    assert "Left out: broken" in project.run("history", ".", "-o", "page.html").stderr
    page = (project.folder / "page.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "no whole run" in project.run("history", "nowhere", status=2).stderr
