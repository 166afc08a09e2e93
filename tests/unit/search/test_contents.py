"""What else differs between two setups."""

from harness.search import contents


def test_a_package_that_went_is_listed_without_its_libraries(monkeypatch):
    old, new = contents.Contents({"gone": "1", "kept": "1"}), contents.Contents({"kept": "1"})
    old.add_from_wheel("gone", "libx.so", "2")
    old.add_from_wheel("kept", "liby.so", "3")
    sides = {"old": old, "new": new}
    monkeypatch.setattr(contents, "_contents", lambda trials, setup: sides[setup])
    moved = contents.moved(None, "old", "new", "demo")
    assert [row["name"] for row in moved] == ["gone", "kept's liby.so"]
