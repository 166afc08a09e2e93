"""What else differs between two setups."""

from harness.search import contents


def test_a_package_that_went_is_listed_without_its_libraries(monkeypatch):
    sides = {
        "old": {"gone": "1", "gone's libx.so": "2", "kept": "1", "kept's liby.so": "3"},
        "new": {"kept": "1"},
    }
    monkeypatch.setattr(contents, "_contents", lambda trials, setup: sides[setup])
    moved = contents.moved(None, "old", "new", "demo")
    assert [row["name"] for row in moved] == ["gone", "kept's liby.so"]
