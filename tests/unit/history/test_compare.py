"""`compare`, on stored runs whose differences are known."""

import pytest
from synthetic import PIL, Maker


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
