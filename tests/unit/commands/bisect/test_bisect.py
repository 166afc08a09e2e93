"""`bisect` over made-up releases: its setups, its JSON and its text."""

from dataclasses import replace
from pathlib import Path

import pytest
from unit.search.fakes import CASE, FakeIndex, FakeTrialRunner, fails, passes, returns

from harness.commands.bisect.base_cell import BaseCell
from harness.commands.bisect.release import search_releases
from harness.commands.bisect.release_range import ReleaseRange
from harness.commands.bisect.task import BisectOptions, BisectTask
from harness.commands.searches.text import bisect_blocks, findings
from harness.environment.model import Environment
from harness.errors import Error, InputError
from harness.matrix.cells import Cell
from harness.report.layout import terminal
from harness.search.sets import SetChange, SetResult


def bisect(trials, good="1.0", bad="9.0", index=None, dates=None, **more):
    given = BisectOptions(Path(), script=Path("job.py"), package="demo", good=good, bad=bad, **more)
    releases = ReleaseRange(index or FakeIndex(), "demo", BaseCell(), good, bad)
    return search_releases(
        BisectTask(given, CASE), releases, releases.setups(), trials, None, dates
    )


def fails_from(version, **more):
    return FakeTrialRunner(lambda setup: fails() if setup.name >= version else passes(), **more)


def changes(result):
    return [(change["before"], change["after"], change["untested"]) for change in result["changes"]]


def test_the_result_has_its_released_keys_and_a_command_that_repeats_it():
    result = bisect(fails_from("5.0"))
    assert [row["version"] for row in result.pop("tried")] == ["1.0", "3.0", "4.0", "5.0", "9.0"]
    assert result == {
        "format": 1,
        "outcome": "found",
        "changes": [{"before": "4.0", "after": "5.0", "moved": [], "untested": []}],
        "package": "demo",
        "good": "1.0",
        "bad": "9.0",
        "on": "error",
        "case": CASE.id,
        "python": "3.11",
        "engine": "fake",
        "releases": 9,
        "environments": 5,
        "resumed": 0,
        "notes": [],
        "command": "imgmatrix bisect demo --good 1.0 --bad 9.0 --on error --script job.py "
        "--python 3.11",
    }


def test_a_newer_good_end_finds_a_fix_and_gives_it_from_old_to_new():
    trials = FakeTrialRunner(lambda setup: fails() if setup.name < "4.0" else passes())
    result = bisect(trials, good="9.0", bad="1.0")
    assert findings(result) == ["demo 4.0 fixed it. The release before it is 3.0."]
    assert next(iter(trials.built)) == "1.0"


def test_releases_with_no_wheel_or_no_build_are_listed_as_untested():
    index = FakeIndex(lambda name, version, python: version != "4.0")
    result = bisect(fails_from("5.0", builds=lambda setup: setup.name != "5.0"), index=index)
    assert (result["outcome"], changes(result)) == ("range", [("3.0", "6.0", ["4.0", "5.0"])])
    skipped = {
        row["version"]: row["reason"] for row in result["tried"] if row["status"] == "skipped"
    }
    assert skipped == {"4.0": "demo 4.0 has no wheel", "5.0": "no build"}


@pytest.mark.parametrize(("first_bad", "outcome"), [("5.0", "found"), ("9.0", "inconclusive")])
def test_an_end_that_does_not_build_is_dropped_and_never_called_unchanged(first_bad, outcome):
    result = bisect(fails_from(first_bad, builds=lambda setup: setup.name != "9.0"))
    assert result["outcome"] == outcome
    assert result["notes"][1] == "The search ran from 1.0 to 8.0 instead."


def test_too_few_releases_are_the_users_mistake_unless_a_build_failed():
    with pytest.raises(InputError, match="has no wheel"):
        bisect(FakeTrialRunner(), index=FakeIndex(lambda name, version, python: version == "1.0"))
    with pytest.raises(Error, match="no build") as raised:
        bisect(FakeTrialRunner(builds=lambda setup: setup.name == "1.0"))
    assert raised.value.exit_status == 3


@pytest.mark.parametrize(
    ("on", "after", "headline", "detail"),
    [
        ("error", fails(), "broke it", "after: fails: ValueError: bad mode"),
        ("output", passes("new"), "changed the output", "+ new"),
        (
            "memory",
            passes("old", mib=150),
            "took the peak memory from 100 MiB to 150",
            "after: 150",
        ),
        ("time", passes(), "made it 3.00 times as slow", "ratio 3.00 [2.97, 3.03] at 95%: slower"),
    ],
)
def test_the_text_describes_each_kind_of_change(on, after, headline, detail):
    trials = FakeTrialRunner(
        lambda setup: after if setup.name >= "7.0" else passes("old"),
        seconds=lambda setup: 3 if setup.name >= "7.0" else 1,
    )
    text = terminal.render(bisect_blocks(bisect(trials, on=on)))
    assert text.startswith(f"demo 7.0 {headline}")
    assert detail in text


@pytest.mark.parametrize(("steady", "effect"), [("123", "stop being "), ("456789", "")])
def test_the_answer_says_that_an_output_stops_or_starts_to_repeat(steady, effect):
    random = returns("random", repeatable=False, unsteady=["value"])
    trials = FakeTrialRunner(lambda setup: returns("same") if setup.name[0] in steady else random)
    text = terminal.render(bisect_blocks(bisect(trials, on="output")))
    assert text.startswith(f"demo 4.0 made the output {effect}repeatable.")
    assert ".0  output not repeatable" in text


def test_torch_is_missing_only_if_every_trial_says_so():
    no_torch = fails("ModuleNotFoundError: No module named 'torch'")
    for other, lacks in ((no_torch, True), (passes(), False), (fails(), False)):
        trials = FakeTrialRunner(lambda s, other=other: no_torch if s.name == "1.0" else other)
        bisect(trials)
        assert trials.all_lack(["torch"]) is lacks


def test_the_python_fits_the_other_packages_and_then_the_most_releases():
    def has(name, version, python):
        return python != "3.9" if name == "other" else version >= "3.0" or python in ("3.9",)

    def python(*extra):
        base = BaseCell()
        for text in extra:
            base.add(text, "demo")
        return ReleaseRange(FakeIndex(has), "demo", base, "1.0", "9.0").python

    assert (python(), python("other==2.0")) == ("3.9", "3.11")


def test_an_end_with_no_wheel_is_replaced_by_the_next_release_outside_the_range():
    index = FakeIndex(lambda name, version, python: version != "5.0")
    releases = ReleaseRange(index, "demo", BaseCell(), "3.0", "5.0")
    assert [setup.name for setup in releases.setups()] == ["3.0", "4.0", "6.0"]


@pytest.mark.parametrize(
    ("package", "cell", "requirements"),
    [
        ("pillow", "py3.9-notorch-pillow2.0-bundled", ()),
        ("pillow-simd", "py3.9-notorch-simd2.0-avx2-turbo.latest", ()),
        ("libjpeg-turbo", "py3.9-notorch-pillow9.0.0-turbo2.0", ()),
        ("torch", "py3.9-torch2.0+pypi-pillow9.0.0-bundled", ()),
        ("demo", "py3.9-notorch-pillow9.0.0-bundled-demo2.0", ("demo==2.0",)),
    ],
)
def test_a_setup_differs_from_its_cell_in_the_package_and_what_follows_it(
    package, cell, requirements
):
    base = BaseCell.of(Cell.of({"python": "3.9", "pillow": "pillow==9.0.0"}), ())
    setup = ReleaseRange(FakeIndex(), package, base, "1.0", "2.0").setups()[-1]
    assert (setup.cell.id, setup.requirements) == (cell, requirements)


@pytest.mark.parametrize(("text", "package"), [("pillow-simd", "pillow"), ("torch", "torchvision")])
def test_with_cannot_pin_the_axis_that_is_searched(text, package):
    with pytest.raises(InputError, match="pins what the search"):
        BaseCell().add(text, package)


def test_a_range_that_no_one_python_covers_is_split():
    def has(name, version, python):
        return python in (("3.9", "3.10") if version < "4.0" else ("3.11", "3.12"))

    result = bisect(fails_from("3.0"), index=FakeIndex(has))
    assert (result["outcome"], changes(result)) == ("found", [("2.0", "3.0", [])])
    pythons = {row["version"]: row["python"] for row in result["tried"]}
    assert (pythons["1.0"], pythons["9.0"], result["python"]) == ("3.10", "3.11", "3.11")
    assert "--python" not in result["command"]


@pytest.mark.parametrize(
    ("torch", "package", "extra", "expected"),
    [
        ("none", "torchvision", None, ("latest+pypi", "2.0")),
        ("2.1.0+pypi", "torchvision", None, ("2.1.0+pypi", "2.0")),
        ("2.1.0+pypi", "torch", None, ("2.0+pypi", "")),
        ("2.1.0", "torch", None, ("2.0", "0.2.0")),
        ("none", "demo", "torch==2.6", ("2.6.0+pypi", "")),
        ("none", "demo", "torchvision==0.21", ("latest+pypi", "0.21.0")),
        ("2.1.0", "demo", "torch==2.6", ("2.6.0", "")),
    ],
)
def test_torch_comes_from_pypi_unless_the_cell_has_conda_forges(torch, package, extra, expected):
    base = BaseCell.of(Cell.of({"torch": torch}), ())
    if extra:
        base.add(extra, package)
    cell = ReleaseRange(FakeIndex(), package, base, "1.0", "2.0").setups()[-1].cell
    assert (cell.torch, cell.torchvision) == expected


def test_a_cell_keeps_its_requirements_file_and_its_package_axes():
    pins = Environment.of("ours", ["demo==5.0", "other==1.0"])
    base = BaseCell.of(Cell.of_environment(pins, {"numpy": "1.26.4"}), ())
    cell = ReleaseRange(FakeIndex(), "demo", base, "1.0", "2.0").setups()[-1].cell
    assert (cell.user_environment, cell.packages) == (pins, {"demo": "2.0", "numpy": "1.26.4"})


@pytest.mark.parametrize(("given", "value"), [("other==2024.1", "2024.1"), ("other[a]<2", "<2")])
def test_with_wins_over_the_requirements_file(given, value):
    base = BaseCell.of(Cell.of_environment(Environment.of("ours", ["demo==5.0", "other==3.0"])), ())
    base.add(given, "demo")
    assert base.cell({}).packages == {"other": value}


def test_a_search_changes_the_torchvision_that_the_requirements_file_supplies():
    pins = Environment.of("ours", ["torch==2.16.0", "torchvision==0.29.2"])
    base = BaseCell.of(Cell.of_environment(pins), ())
    same = base.cell({"torch": "2.16.0+pypi"}, "0.29.0")
    assert same.user_environment.versions("3.11") == {"torch": "2.16.0", "torchvision": "0.29.0"}
    other = base.cell({"torch": "latest+pypi"}, "0.17.0")
    assert (other.own["torch"], other.torchvision) == ("latest+pypi", "0.17.0")


class FakeDates:
    def day(self, name, version, python):
        return f"202{version[0]}-01-01"

    def newest(self, name, python, day):
        return "1.0"


@pytest.mark.parametrize(("oldest", "python"), [("3.9", "3.9"), ("3.10", "3.10")])
def test_a_dated_release_avoids_a_python_that_was_new_unless_it_needs_it(oldest, python):
    first_wheels = {"3.9": "2019-11-01", "3.10": "2020-11-01"}
    dates = FakeDates()
    dates.newest = lambda name, python, day: first_wheels.get(python, "9999") <= day and "1.0"
    index = FakeIndex(lambda name, version, own: own != "3.9" or oldest == "3.9")
    assert ReleaseRange(index, "demo", BaseCell(), "1.0", "2.0", dates).python_of("1.0") == python


def library_error(reason, where="<module>"):
    details = f'  File "/lib/python3.11/site-packages/demo.py", line 1, in {where}\n{reason}'
    return replace(fails(reason), details=details)


@pytest.mark.parametrize("where", ["<module>", "function"])
@pytest.mark.parametrize(
    ("broken", "more"),
    [("12", {}), ("3456789", {}), ("456", {}), ("23", {"every": True}), ("12", {"on": "output"})],
)
def test_releases_that_todays_dependencies_break_get_those_of_their_date(broken, more, where):
    def execute(setup):
        if setup.name[0] in broken and not setup.cell.as_of:
            return library_error("AttributeError: the dependency has changed", where)
        after = passes("other") if more.get("on") else fails()
        return after if setup.name >= "6.0" else passes()

    result = bisect(FakeTrialRunner(execute), dates=FakeDates(), **more)
    assert (result["outcome"], changes(result)) == ("found", [("5.0", "6.0", [])])
    assert "dependencies of its date" in result["notes"][0]


def test_an_error_that_only_old_dependencies_cause_is_not_the_one_sought():
    def execute(setup):
        if setup.cell.as_of:
            return library_error("ImportError: built for another NumPy")
        return library_error("ValueError: bad", "function") if setup.name >= "6.0" else passes()

    result = bisect(FakeTrialRunner(execute), dates=FakeDates())
    assert (changes(result), result["notes"]) == ([("5.0", "6.0", [])], [])


@pytest.mark.parametrize(("before", "blamed"), [(passes(), True), (fails("TypeError: x"), False)])
def test_no_dependency_is_blamed_for_the_end_of_another_error(monkeypatch, before, blamed):
    found = SetResult(SetChange({"other": "1"}, {"other": "2"}), {})
    monkeypatch.setattr("harness.commands.bisect.release.find_cause", lambda *_: (found, []))
    result = bisect(FakeTrialRunner(lambda setup: fails() if setup.name >= "5.0" else before))
    assert ("cause" in result["changes"][0]) == blamed


@pytest.mark.parametrize("more", [{}, {"every": True}, {"on": "output"}])
def test_a_change_that_todays_dependencies_hide_is_found_with_those_of_the_newer_end(more):
    def execute(setup):
        if setup.cell.as_of == "2029-01-01" and setup.name >= "6.0":
            return passes("other") if more.get("on") else fails()
        return passes()

    result = bisect(FakeTrialRunner(execute), dates=FakeDates(), **more)
    assert (result["outcome"], changes(result)) == ("found", [("5.0", "6.0", [])])
    assert "those of 2029-01-01" in result["notes"][0]


def test_a_change_of_the_dependencies_alone_is_no_change_of_the_package():
    trials = FakeTrialRunner(lambda setup: passes(setup.cell.as_of))
    assert bisect(trials, dates=FakeDates(), on="output")["outcome"] == "no-change"


@pytest.mark.parametrize("every", [False, True])
def test_the_neighbours_of_a_yanked_release_are_not_called_consecutive(every):
    result = bisect(fails_from("5.0"), index=FakeIndex(yanked=["5.0"]), every=every)
    assert (result["outcome"], changes(result)) == ("range", [("4.0", "6.0", ["5.0"])])
    assert "could not be tested: 5.0" in findings(result)[0]
    (row,) = (row for row in result["tried"] if row["version"] == "5.0")
    assert "yanked" in row["reason"]


def test_a_yanked_release_is_tried_if_it_is_an_end():
    result = bisect(fails_from("5.0"), bad="5.0", index=FakeIndex(yanked=["5.0"]))
    assert (result["outcome"], changes(result)) == ("found", [("4.0", "5.0", [])])
