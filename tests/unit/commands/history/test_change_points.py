"""What `history` sees besides steps in a ratio, and what it must not invent."""

import json
import shutil

import pytest
from synthetic import PIL, Maker, document
from unit.stored import finished, shares

from harness.results import merge


def night(project, number, name="", **machine):
    """Return the maker of a night. Each night has a new runner."""
    folder = project.folder / (name or f"results/n{number}")
    maker = Maker(folder, **{"id": f"runner{number}", **machine})
    maker.created, maker.seed = f"2026-01-{number + 1:02}T03:00:00+00:00", number
    return maker


def changes(project):
    return [(c["kind"], c["cell"], c["nights"][1]) for c in project.json("history")["changes"]]


def keep_only_summaries(project):
    project.run("history")
    for path in project.folder.glob("results/*/*"):
        if path.name != "summary.json":
            shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize(("cells", "failing"), [("a", "a"), ("ab", "a"), ("ab", "b")])
def test_a_cell_that_begins_to_fail_on_throw_away_runners(project, cells, failing):
    for number in range(4):
        maker = night(project, number, cpu=f"cpu{number}")
        for cell in cells:
            maker.cell(cell).time(cell, PIL, 0.01)
        maker.case(failing, PIL, "failed" if number == 2 else "ok").finish()
    assert changes(project) == [("error", failing, 2), ("mended", failing, 3)]


@pytest.mark.parametrize(
    ("status", "expected"), [("mismatch", [("error", "b", 1)]), ("skipped", [])]
)
def test_a_mismatch_is_a_failure_and_a_cpus_limit_is_not(project, status, expected):
    night(project, 0).cell("a").cell("b").time("a", PIL, 1).time("b", PIL, 1).finish()
    night(project, 1).cell("a").cell("b", status).time("a", PIL, 1).finish()
    assert changes(project) == expected


@pytest.mark.parametrize("moving", ["a", "b", "ab"])
def test_the_cells_whose_output_changed_since_the_night_before(project, moving):
    for number in range(3):
        maker = night(project, number)
        for cell in "ab":
            maker.cell(cell).time(cell, PIL, 0.01, resize=40 * (number > 0 and cell in moving))
        maker.finish()
    assert changes(project) == [("output", cell, 1) for cell in moving]
    assert "by up to 40 levels" in project.run("history").stdout
    keep_only_summaries(project)
    assert changes(project) == [("output", cell, 1) for cell in moving]


def test_another_cpus_rounding_is_no_change_and_is_unknown_without_pixels(project):
    for number in range(2):
        night(project, number, cpu=f"cpu{number}").cell("a").time(
            "a", PIL, 1, resize=number
        ).finish()
    found = project.json("history")
    assert (found["changes"], found["compared"]["outputs"]) == ([], 1)
    keep_only_summaries(project)
    found = project.json("history")
    assert (found["changes"], found["not_compared"]["outputs"]) == ([], 1)


def test_memory_that_begins_to_grow(project):
    for number in range(2):
        maker = night(project, number).cell("a").time("a", PIL, 1)
        maker.case("a", PIL, "ok", growth_bytes=number << 16).finish()
    assert changes(project) == [("memory", "a", 1)]
    assert "65,536 bytes for each call" in project.run("history").stdout


def test_two_releases_that_later_run_together_are_two_series(project):
    for number, versions in enumerate([[12], [13], *[[12, 13]] * 4]):
        maker = night(project, number)
        for version in versions:
            maker.cell(f"p{version}", pillow=f"pillow=={version}.0.0")
            maker.time(f"p{version}", PIL, version / 1000, resize=9 * (version - 12))
        maker.finish()
    found = project.json("history")
    assert (found["changes"], found["series"]) == ([], 2)


def test_a_cell_of_a_sharded_night_that_moves_to_another_runner_makes_no_step(project):
    for number in range(10):
        parts = []
        for index, cell in enumerate("bc", 1):
            cpu = "AB"[(index + (number >= 5)) % 2]
            maker = night(project, number, f"parts/{number}{cell}", cpu=cpu).cell("a").cell(cell)
            maker.time("a", PIL, 0.01).time(cell, PIL, 0.02 if cpu == "A" else 0.01)
            parts.append(finished(maker, [], shard=(index, 2, ["a", "b", "c"])))
        merge.merge(parts, project.folder / f"results/n{number}")
    found = project.json("history")
    assert (found["changes"], found["compared"]["times"]) == ([], 2)


def test_a_step_from_the_same_code_to_slower_code(project):
    for number in range(8):
        maker = night(project, number).cell("a").cell("b").time("a", PIL, 0.01)
        (shares(maker, "b", "a", PIL) if number < 5 else maker.time("b", PIL, 0.012)).finish()
    assert changes(project) == [("slower", "b", 5)]


def test_no_change_needs_a_comparison(project):
    night(project, 0).cell("a").time("a", PIL, 1).finish()
    assert project.run("history").stdout.startswith("Nothing could be compared in 1 run")
    night(project, 1).cell("a").time("a", PIL, 3).finish()
    assert "not all could be compared" in project.run("history").stdout


def test_an_older_summary_is_made_again_from_its_run_and_else_is_still_read(project):
    for number in range(2):
        night(project, number).cell("a").time("a", PIL, 1, resize=40 * number).finish()

    def make_older():
        for path in project.folder.glob("results/*/summary.json"):
            stored = json.loads(path.read_text())
            del stored["outputs"]
            older = {"format": 1, "results": [row[:10] for row in stored["results"]]}
            path.write_text(json.dumps(stored | older))

    project.run("history")
    make_older()
    assert changes(project) == [("output", "a", 1)]
    keep_only_summaries(project)
    make_older()
    assert project.json("history")["not_compared"]["outputs"] == 1


def test_differences_within_the_tolerance_that_add_up(project):
    for number in range(6):
        night(project, number).cell("a").time("a", PIL, 1, resize=2 * number).finish()
    found = project.json("history")["changes"]
    assert [(c["kind"], c["nights"], c["max_abs_diff"]) for c in found] == [
        ("output", [0, 2], 4),
        ("output", [2, 4], 4),
    ]


def test_an_output_that_wavers_within_the_tolerance_is_no_change(project):
    for number in range(6):
        night(project, number).cell("a").time("a", PIL, 1, resize=number % 3).finish()
    assert changes(project) == []


def test_a_leak_that_grows_a_little_each_night(project):
    for number in range(3):
        maker = night(project, number).cell("a").time("a", PIL, 1)
        maker.case("a", PIL, "ok", growth_bytes=100_000 + 20_000 * number).finish()
    assert changes(project) == [("memory", "a", 2)]


def test_a_case_that_fails_after_an_edit(project):
    night(project, 0).cell("a").time("a", PIL, 1).finish()
    run = night(project, 1).cell("a").case("a", PIL, "failed").finish()
    plan = json.loads((run.folder / "plan.json").read_text())
    plan["cases"][0]["fingerprint"] = "edited"
    (run.folder / "plan.json").write_text(json.dumps(plan))
    assert changes(project) == [("error", "a", 1)]


def test_an_upgrade_with_no_verdict_does_not_count_as_a_compared_time(project):
    maker = night(project, 0, rounds=3, noise=0.1).cell("a").cell("a@former")
    finished(maker.time("a", PIL, 1).time("a@former", PIL, 1))
    assert project.json("history")["compared"]["times"] == 0


def test_an_upgrade_that_the_gate_calls_slower_is_a_change(project):
    maker = night(project, 0, rounds=3, noise=0.1).cell("a").cell("a@former")
    found = document(finished(maker.time("a", PIL, 1.5).time("a@former", PIL, 1)))
    assert found["upgrade"]["results"][-1]["verdict"] == "inconclusive"
    assert [row["kind"] for row in found["gate"]["regressions"]] == ["slower"]
    assert changes(project) == [("slower", "a", 0)]
