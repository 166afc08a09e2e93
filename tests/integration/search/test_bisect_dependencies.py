"""`bisect` over made-up packages whose dependencies or Pythons get in the way."""

import shlex

import pytest
from catalog import catalog as catalog
from pictures import JPEG

pytestmark = [pytest.mark.engine, pytest.mark.network]


@pytest.fixture
def bisect(project, catalog):
    def run(script, bad, *more):
        project.write("job.py", catalog.text(script))
        ends = ("--good", "1.0", "--bad", f"{bad}.0", "--script", "job.py")
        answer = project.json("bisect", catalog["app"], *ends, *more, env=catalog.settings)
        (change,) = answer["changes"]
        causes = [tuple(cause.values()) for cause in change.get("cause", ())]
        return answer, (change["before"], change["after"]), causes

    return run


def test_old_releases_get_the_dependencies_of_their_date(catalog, bisect):
    catalog.publish("core", 1, "old_name = 1", day="2024-01-01")
    catalog.publish("core", 2, day="2024-09-01")
    for number in (1, 2, 3, 4):
        code, requires = ("from {core} import old_name", ["{core}"]) if number > 1 else ("", [])
        catalog.publish("app", number, code, requires, day=f"2024-0{number}-02")
    answer, pair, causes = bisect("import {app}\nassert {app}.N < 4, 'the fault'", 4)
    assert (answer["outcome"], pair, causes) == ("found", ("3.0", "4.0"), [])
    assert answer["tried"][-1]["reason"] == "AssertionError: the fault"


def test_an_error_that_only_todays_dependency_causes_is_put_down_to_it(catalog, bisect):
    for number in (1, 2, 3):
        catalog.publish("core", number, "old_name = 1" * (number < 3), day=f"2024-0{number}-20")
    catalog.publish("app", 1, day="2024-01-21")
    catalog.publish("app", 2, "from {core} import old_name", ["{core}"], day="2024-01-22")
    assert bisect("import {app}", 2)[1:] == (("1.0", "2.0"), [(catalog["core"], "2.0", "3.0")])


def test_a_change_that_todays_dependency_hides_is_found(catalog, bisect):
    catalog.publish("core", 1, day="2024-01-01")
    catalog.publish("core", 2, day="2024-09-01")
    for number in (1, 2, 3):
        catalog.publish("app", number, requires=["{core}"], day=f"2024-0{number}-02")
    script = "import {app}, {core}\nprint({app}.N > 1 and {core}.N == 1)"
    answer, pair, causes = bisect(script, 3, "--on", "output")
    assert (answer["outcome"], pair, causes) == ("found", ("1.0", "2.0"), [])


def test_a_yanked_release_is_named_as_left_out(catalog, bisect):
    catalog.series("app", 3)
    catalog.projects[catalog["app"]][1]["yanked"] = True
    answer, pair, _ = bisect("import {app}\nassert {app}.N < 2", 3)
    assert (answer["outcome"], pair) == ("range", ("1.0", "3.0"))
    assert answer["changes"][0]["untested"] == ["2.0"]


@pytest.mark.parametrize("at_fault", ["core", pytest.param("app", marks=pytest.mark.slow)])
def test_a_pinned_dependency_that_moved_is_blamed_or_cleared(catalog, bisect, at_fault):
    catalog.series("core", 3)
    catalog.publish("app", 1, requires=["{core}==1.0"])
    catalog.publish("app", 2, requires=["{core}==3.0"])
    _, pair, causes = bisect(f"import {{{at_fault}}}\nassert {{{at_fault}}}.N < 2", 2)
    assert pair == ("1.0", "2.0")
    assert causes == ([(catalog["core"], "1.0", "2.0")] if at_fault == "core" else [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "expected"),
    [("sys.version_info < (3, 11)", [("python", "3.10", "3.11")]), ("{app}.N < 3", [])],
)
def test_a_range_is_split_over_pythons_and_the_python_is_a_suspect(
    catalog, bisect, check, expected
):
    for number, python in enumerate(["<3.11", "<3.11", ">=3.10", ">=3.11", ">=3.11"], 1):
        catalog.publish("app", number, python=python)
    catalog.publish("app", 6, python=">=3.11")
    answer, pair, causes = bisect(f"import sys, {{app}}\nassert {check}", 6)
    assert (answer["outcome"], pair, causes) == ("found", ("2.0", "3.0"), expected)
    assert [row["python"] for row in answer["tried"]] == ["3.10", "3.10", "3.11", "3.11"]


@pytest.mark.slow
def test_a_release_with_only_an_sdist_is_built(catalog, bisect):
    catalog.publish("app", 1)
    catalog.publish_sdist("app", 2)
    catalog.publish("app", 3)
    answer, pair, _ = bisect("import {app}\nassert {app}.N < 2", 3)
    assert (answer["outcome"], pair) == ("found", ("1.0", "2.0"))


@pytest.mark.slow
def test_an_old_sdist_is_built_with_the_tools_of_its_date(catalog, bisect):
    catalog.publish("tool", 1, "from setuptools.build_meta import *", day="2024-01-01")
    catalog.publish("tool", 2, day="2024-09-01")
    system = (
        "[build-system]\nrequires = ['setuptools', 'wheel', '{tool}']\nbuild-backend = '{tool}'"
    )
    catalog.publish_sdist("app", 1, "2024-02-01", {"pyproject.toml": system})
    catalog.publish("app", 2, day="2024-03-01")
    answer, pair, _ = bisect("import {app}\nassert {app}.N < 2", 2)
    assert (answer["outcome"], pair) == ("found", ("1.0", "2.0"))


@pytest.mark.slow
def test_a_run_searches_numpy_where_that_has_moved(project):
    project.matrix("axes: {packages: {numpy: [1.23.5, 1.24.0]}}\nsuites: []\nscripts: [alias.py]")
    project.write("alias.py", "import numpy\nnumpy.float")
    (search,) = project.json("run", "--fail-on", "error", "--bisect", status=1)["bisections"]
    assert (search["package"], search["changes"][0]["after"]) == ("numpy", "1.24.0")


@pytest.mark.slow
def test_the_command_of_a_run_with_data_repeats_its_search(project):
    project.matrix(
        "axes: {python: [3.8], pillow: [8.4.0, 9.0.0]}\nsuites: [transforms]\ntolerance: 0"
    )
    (project.folder / "my photos").mkdir()
    (project.folder / "my photos/one.jpg").write_bytes(JPEG)
    options = ("--data", "my photos", "--case", "transforms/decode-pil", "--quick", "--bisect")
    (search,) = project.json("run", *options, "--fail-on", "output", status=1)["bisections"]
    again = project.json(*shlex.split(search["command"])[1:])
    assert again["changes"][0]["after"] == search["changes"][0]["after"] == "9.0.0"
