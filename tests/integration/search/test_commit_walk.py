"""The walk through a history. git is real, and the builds and measurements are made up."""

import random
from types import SimpleNamespace

import pytest
from unit.search.fakes import CASE, FakeTrialRunner, fails, passes

from benchmarks.histories import History, append
from harness.commands.bisect import commits as search
from harness.errors import BuildError, InputError
from harness.matrix.cells import Cell
from harness.packages.cache import Cache
from harness.packages.git.command import git_text
from harness.packages.git.commit_files import write_commit
from harness.packages.git.repository import Repository
from harness.progress import Progress
from harness.search.commits.python import PythonSources
from harness.search.commits.sources import Sources
from harness.search.judges import JUDGES
from harness.search.trials import Setup


class Made(Sources):
    """A commit's files are its result: `slow`, `fails`, `other`, `broken`, and `pixels`' text."""

    paths = PythonSources.paths

    def _make(self, commit, key, name):
        files = {entry.path: entry.blob for entry in self._repository.entries(commit)}
        if "broken" in files:
            raise BuildError("it does not compile")
        return Setup(name, Cell.of({"env": name}, files))


def execute(setup):
    files = setup.cell.variables
    if "other" in files:
        return fails("TypeError: another error")
    return (
        fails()
        if "fails" in files
        else passes(f"{files.get('pixels')} {files.get('older')} {files.get('oldest')}")
    )


def add(name):
    return append(name, "x")


def remove(name):
    return lambda files: files.pop(name)


def notes(history, count, on="main", path="code.py"):
    for _ in range(count):
        history.commit(f"Note {random.random()}", append(path, f"{random.random()}"), on=on)


@pytest.fixture
def history():
    made = History({"code.py": b""})
    made.tag("good")
    return made


@pytest.fixture
def find(tmp_path, history):
    def run(on="error", good="good", bad="main"):
        history.write(tmp_path / "checkout")
        cache = Cache(tmp_path / "cache")
        repository = Repository.open(str(tmp_path / "checkout"), cache, Progress())
        trials = FakeTrialRunner(execute, lambda setup: 3 if "slow" in setup.cell.variables else 1)
        trials.builder = SimpleNamespace(cache=cache, progress=Progress())
        sources = Made("made", repository, trials, Setup("", Cell.of({})))
        origin = search.Origin("made", "checkout", "checkout", None)
        judge = JUDGES[on](trials, CASE)
        found = search.CommitSearch(origin, repository, judge, sources, (good, bad)).run(
            (good, bad)
        )
        sources.close()
        return found.result

    return run


def culprit(result):
    assert result["outcome"] == "found", result["notes"]
    return result["change"]["commit"]["subject"]


@pytest.mark.parametrize(
    ("on", "file"), [("error", "fails"), ("output", "pixels"), ("time", "slow")]
)
def test_the_culprit_is_on_a_merged_branch_and_good_is_on_a_release_branch(find, history, on, file):
    history.branch("release")
    notes(history, 2, "release")
    notes(history, 9)
    history.branch("topic")
    notes(history, 3, "topic", "topic.py")
    history.commit("Culprit", add(file), on="topic")
    notes(history, 3, "topic", "topic.py")
    notes(history, 4)
    history.merge("topic")
    notes(history, 9)
    result = find(on, "release")
    assert culprit(result) == "Culprit"
    assert (result["count"], result["change"]["untested"]) == (30, [])
    assert result["builds"] <= 3 + 5


@pytest.mark.parametrize("backport_is_first", [True, False])
def test_a_change_of_output_that_the_good_end_has_too_is_not_the_culprit(
    find, history, backport_is_first
):
    history.branch("release")
    history.commit("Backport", add("older"), on="release")
    changes = [("Fix", "older"), ("Culprit", "pixels")]
    for subject, file in changes if backport_is_first else reversed(changes):
        notes(history, 4)
        history.commit(subject, add(file))
    notes(history, 4)
    assert culprit(find("output", "release")) == "Culprit"


@pytest.mark.parametrize("subject", ["Fix oldest\n\nFor the release.", "The same patch"])
def test_the_first_of_two_backports_is_not_the_culprit(find, history, subject):
    history.branch("release")
    history.commit(subject, add("oldest"), on="release")
    history.commit("Backport", add("older"), on="release")
    for own, file in [("Fix oldest", "oldest"), ("Fix", "older"), ("Culprit", "pixels")]:
        notes(history, 4)
        history.commit(own, add(file))
    notes(history, 4)
    assert culprit(find("output", "release")) == "Culprit"


def test_commits_that_change_nothing_that_is_built_cost_no_build(find, history):
    notes(history, 20, path="docs/page.rst")
    history.commit("Culprit", add("fails"))
    for path in ("tests/test_it.py", "README.md", ".github/workflows/ci.yml"):
        notes(history, 10, path=path)
    result = find()
    assert (culprit(result), result["builds"]) == ("Culprit", 2)


@pytest.mark.parametrize("obstacle", ["broken", "other"])
def test_commits_that_cannot_be_tested_are_passed_over(find, history, obstacle):
    notes(history, 3)
    history.commit("Break", add(obstacle))
    notes(history, 12)
    history.commit("Mend", remove(obstacle))
    history.commit("Culprit", add("fails"))
    notes(history, 2)
    result = find()
    assert culprit(result) == "Culprit"
    assert result["builds"] <= 10


def test_a_culprit_among_commits_that_do_not_build_is_a_range(find, history):
    notes(history, 2)
    history.commit("Break", add("broken"))
    history.commit("Culprit", add("fails"))
    history.commit("Mend", remove("broken"))
    notes(history, 2)
    result = find()
    assert (result["outcome"], result["change"]["commit"]) == ("range", None)
    assert [commit["subject"] for commit in result["suspects"]] == ["Break", "Culprit", "Mend"]


def test_a_merge_may_be_the_culprit_itself(find, history):
    history.branch("topic")
    notes(history, 2, "topic", "topic.py")
    notes(history, 2)
    history.commit("Merge", add("fails"), add("topic.py"), merges="topic")
    notes(history, 2)
    result = find()
    assert culprit(result) == "Merge"
    assert "is a merge" in result["notes"][-1]


def test_a_fix_that_only_the_release_branch_has_is_named(find, history):
    history.commit("An old fault", add("fails"))
    history.branch("release")
    notes(history, 2, "release")
    history.commit("The fix", remove("fails"), on="release")
    notes(history, 5)
    assert culprit(find(good="release")) == "The fix"


def test_good_may_be_the_newer_end(find, history):
    history.commit("An old fault", add("slow"))
    history.tag("bad")
    notes(history, 4)
    history.commit("The fix", remove("slow"))
    notes(history, 3)
    result = find("time", good="main", bad="bad")
    assert culprit(result) == "The fix"
    assert result["change"]["ratio"] == pytest.approx(1 / 3)


def test_the_older_output_of_a_long_branch_is_not_the_change(find, history):
    history.branch("topic")
    history.commit("An earlier change", add("older"))
    history.tag("start")
    notes(history, 12, "topic", "topic.py")
    history.merge("topic")
    history.commit("Culprit", add("pixels"))
    assert culprit(find("output", good="start")) == "Culprit"


@pytest.mark.parametrize("path", ["code.py", "docs/page.rst"])
def test_no_change_is_an_answer(find, history, path):
    notes(history, 5, path=path)
    result = find("time")
    assert (result["outcome"], result["change"]) == ("no-change", None)


def test_an_end_that_does_not_build_gives_the_range(find, history):
    history.commit("Break", add("broken"))
    result = find()
    assert (result["outcome"], result["change"]) == ("inconclusive", None)
    assert result["notes"] == [
        "main does not build: it does not compile.",
        "`git log good..main` lists the commits.",
    ]


def test_files_are_written_as_they_are_stored_and_links_stay_inside(tmp_path):
    checkout, cache = tmp_path / "checkout", Cache(tmp_path / "cache")
    History({"a b/é.py": b"one\r\n", ".gitattributes": b"* export-ignore\n"}).write(checkout)
    (checkout / "inside").symlink_to("a b/é.py")
    (checkout / "outside").symlink_to(tmp_path / "secret")
    (tmp_path / "secret").write_text("secret")
    git_text(checkout, "add", "inside", "outside")
    git_text(
        checkout, "-c", "user.name=T", "-c", "user.email=t@example.invalid", "commit", "-m", "Ü"
    )
    repository = Repository.open(checkout.as_uri(), cache, Progress())
    commit, out = repository.commit("HEAD"), tmp_path / "out"
    write_commit(repository, commit, out, cache)
    assert (out / "a b/é.py").read_bytes() == (out / "inside").read_bytes() == b"one\r\n"
    assert not (out / "outside").exists()
    assert repository.subject(commit) == "Ü"
    assert [repository.commit(ref) for ref in ("--all", "^main", "main..main", "")] == [None] * 4


def test_a_partial_clone_is_not_completed(tmp_path):
    History({"code.py": b"text"}).write(tmp_path / "whole")
    git_text(tmp_path / "whole", "config", "uploadpack.allowFilter", "true")
    clone = ("clone", "--filter=blob:none", "--no-checkout", (tmp_path / "whole").as_uri(), "part")
    git_text(tmp_path, *clone, fetches=True)
    before = sorted((tmp_path / "part").rglob("*"))
    repository = Repository.open(str(tmp_path / "part"), Cache(tmp_path / "cache"), Progress())
    with pytest.raises(InputError, match="partial clone"):
        write_commit(
            repository, repository.commit("main"), tmp_path / "out", Cache(tmp_path / "cache")
        )
    assert sorted((tmp_path / "part").rglob("*")) == before
