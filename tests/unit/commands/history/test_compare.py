"""`compare`, on stored runs whose differences are known."""

import json
import shutil

import pytest
from synthetic import PIL, Maker
from unit.stored import shares


def make(folder, pillow="12.1.1", slowness=1.0, machine=1.0, levels=0, fails=False, **options):
    maker = Maker(folder, **options).cell("base").cell("twin")
    maker.cell(f"pillow{pillow}", pillow=f"pillow=={pillow}")
    for cell in ("base", "twin"):
        maker.time(cell, PIL, 0.01 * machine).prints(cell, "script/a", "hello")
    maker.time(f"pillow{pillow}", PIL, 0.02 * machine * slowness, resize=levels)
    if fails:
        return maker.case(f"pillow{pillow}", "script/a", "failed", reason="no more").finish()
    return maker.prints(f"pillow{pillow}", "script/a", "hello").finish()


def test_packages_status_pixels_and_ratios(project):
    make(project.folder / "old", id="one")
    make(project.folder / "new", "13.0.0", slowness=1.3, levels=9, fails=True, id="one")
    found = project.json("compare", "old", "new")
    assert [(p["name"], p["before"], p["after"]) for p in found["cells"][2]["packages"]] == [
        ("pillow", "12.1.1", "13.0.0")
    ]
    _, twin, moved, *_, script = found["results"]
    assert (twin["verdict"], twin["output_changed"]) == ("same", False)
    assert (moved["verdict"], moved["max_abs_diff"]) == ("slower", 9)
    assert moved["ratio"] == pytest.approx(1.3, rel=0.02)
    assert moved["before"]["seconds"] > 0
    assert (script["before"]["status"], script["after"]["status"]) == ("ok", "failed")
    text = project.run("compare", "old", "new").stdout
    assert text.startswith("Changed: packages, status, pixels, ratios.")
    assert "ok -> failed: no more" in text


def test_a_slower_machine_is_no_change(project):
    make(project.folder / "old", id="one")
    make(project.folder / "new", machine=3, id="another")
    found = project.json("compare", "old", "new")
    assert found["same_machine"] is False
    assert {row[side]["seconds"] for row in found["results"] for side in ("before", "after")} == {
        None
    }
    text = project.run("compare", "old", "new").stdout
    assert text.startswith("No change was found.")
    assert "by ratios alone" in text


def headline(project):
    return project.run("compare", "old", "new").stdout.partition("\n")[0]


def both(project, fill, **options):
    """Store two runs on one machine. `fill` gets each maker, and whether it is the later one."""
    for name in ("old", "new"):
        maker = Maker(project.folder / name, **{"id": "one", **options}).cell("a")
        fill(maker, name == "new").finish()


def test_missing_outputs_are_not_taken_for_equal_ones(project):
    def fill(maker, later):
        return maker.cell("b").time("a", PIL, 0.01).time("b", PIL, 0.01, resize=40 * later)

    both(project, fill)
    shutil.rmtree(project.folder / "new/outputs")
    assert headline(project).startswith("1 of 2 results could not be compared")
    assert project.json("compare", "old", "new")["results"][1]["not_compared"]


@pytest.mark.parametrize(
    ("factor", "expected"), [(3, "Changed: times."), (1.2, "1 of 1 results could not be")]
)
def test_the_only_cell_changes_its_time_only_beyond_the_machines_drift(project, factor, expected):
    both(project, lambda maker, later: maker.time("a", PIL, factor**later))
    assert headline(project).startswith(expected)


def test_a_case_that_fails_in_both_runs_was_not_compared(project):
    both(project, lambda maker, later: maker.case("a", PIL, "failed", reason="no photo"))
    assert headline(project) == "No time and no output could be compared."
    assert "no photo" in project.run("compare", "old", "new").stdout


def test_one_round_compares_no_ratio(project):
    both(project, lambda m, later: m.cell("b").time("a", PIL, 1).time("b", PIL, 3**later), rounds=1)
    assert headline(project).startswith("1 of 2 results could not be compared")


def test_memory_that_begins_to_grow(project):
    both(
        project, lambda m, later: m.time("a", PIL, 1).case("a", PIL, "ok", growth_bytes=later << 16)
    )
    assert headline(project) == "Changed: memory."


@pytest.mark.parametrize(
    ("shared", "verdict", "basis", "ratio"),
    [
        ((True, True), "same", "same-code", 1),
        ((True, False), "slower", "measured", 2),
        ((False, True), "faster", "measured", 0.5),
    ],
)
def test_a_cell_that_shares_the_baselines_time(project, shared, verdict, basis, ratio):
    def fill(maker, later):
        maker.cell("b").time("a", PIL, 0.01)
        return shares(maker, "b", "a", PIL) if shared[later] else maker.time("b", PIL, 0.02)

    both(project, fill)
    row = project.json("compare", "old", "new")["results"][1]
    assert (row["verdict"], row["basis"], row["not_compared"]) == (verdict, basis, [])
    assert row["ratio"] == pytest.approx(ratio, rel=0.02)


def test_a_ratio_that_may_be_much_slower_is_not_called_unchanged(project):
    def fill(maker, later):
        return maker.cell("b").time("a", PIL, 1).time("b", PIL, 1.15**later)

    both(project, fill, rounds=3, noise=0.1)
    row = project.json("compare", "old", "new")["results"][1]
    assert (row["verdict"], row["ratio_high"] > 1.15) == ("inconclusive", True)
    assert headline(project).startswith("1 of 2 results could not be compared")


@pytest.mark.parametrize("edited", ["script", "variables"])
def test_an_edit_that_slows_every_cell_alike_is_not_called_unchanged(project, edited):
    both(
        project, lambda m, later: m.cell("b").time("a", PIL, 1.4**later).time("b", PIL, 1.4**later)
    )
    assert headline(project) == "No change was found."
    plan = json.loads((project.folder / "new/plan.json").read_text())
    if edited == "script":
        plan["cases"][0]["fingerprint"] = "another"
    else:
        for cell in plan["cells"]:
            cell["variables"]["JSIMD_FORCENONE"] = "1"
    project.write("new/plan.json", json.dumps(plan))
    assert headline(project).startswith("1 of 2 results could not be compared")


@pytest.mark.parametrize(("highest", "doubts"), [(105, 0), (200, 1)])
def test_memory_that_may_have_risen_was_not_compared(project, highest, doubts):
    def fill(maker, later):
        further = [100 << 20, (highest if later else 100) << 20]
        maker.cell("b").time("a", PIL, 1).time("b", PIL, 1)
        return maker.case("b", PIL, "ok", peak_bytes=100 << 20, further_peaks=further)

    both(project, fill)
    reasons = project.json("compare", "old", "new")["results"][1]["not_compared"]
    assert [reason.partition(":")[0] for reason in reasons] == ["the memory"] * doubts
