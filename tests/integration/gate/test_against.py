"""`run --against`, in real repositories and real cells."""

import pytest
from repositories import commit, git
from servers import unique

from harness.errors import InputError
from harness.experiment.against.former import former_at
from harness.experiment.against.revision import Revision
from harness.matrix.load import load
from harness.packages.cache import Cache
from harness.packages.git.checkouts import pin_folders
from harness.packages.lock.file import Lock

MATRIX = "axes: {pillow: pillow==13.0.0}\nsuites: []\npython_path: src\nthreshold: 90%\n"
WORK = "import lib\ndef run():\n    sum(range(20000 * lib.STEPS))\n    return lib.VALUE"
UNTIMED = ("--quick", "--fail-on", "output")


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    kept = (path for path in files if "results" not in path.parts)
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in kept}


@pytest.fixture
def former(project, tmp_path_factory):
    def opened(ref="HEAD", file="matrix.yaml"):
        matrix = load(project.folder / file)
        cache = Cache(tmp_path_factory.mktemp("cache"))
        return former_at(Revision.find(matrix.path.parent, ref), matrix, cache)

    return opened


@pytest.mark.engine
def test_an_edited_module_is_judged_and_a_new_case_is_reported(project):
    project.matrix(f"{MATRIX}scripts: [work.py, reads.py, gone.py]")
    project.write("src/lib.py", "STEPS, VALUE = 1, 1")
    project.write("work.py", WORK)
    project.write("gone.py", "")
    project.write("reads.py", "def run():\n    return open('data/big/a.txt').read()")
    project.write("data/.gitignore", "big")
    project.write("data/big/a.txt", "ignored, and read by both sides")
    commit(project.folder)
    project.write("matrix.yaml", f"{MATRIX}scripts: [work.py, reads.py, fresh.py]")
    project.write("src/lib.py", "STEPS, VALUE = 1, 2")
    project.write("fresh.py", "def run():\n    return 1")
    status, files = git(project.folder, "status", "--short"), snapshot(project.folder)

    run = project.json("run", "--against", "HEAD", *UNTIMED, status=1)
    found = {(row["kind"], row["case"]) for row in run["gate"]["regressions"]}
    assert found == {("output", "script/work")}
    assert (run["gate"]["unchecked"], run["gate"]["compared"]["outputs"]) == ([], 2)
    differences = [run["against"][f"{kind}_cases"] for kind in ("new", "edited", "removed")]
    assert differences == [["script/fresh"], ["script/work"], ["script/gone"]]
    assert snapshot(project.folder) == files
    assert git(project.folder, "status", "--short") == status
    screen = " ".join(project.run("report").stdout.split())
    assert "The gate failed: the working tree" in screen
    assert "New script/fresh" in screen

    project.write("src/lib.py", "STEPS, VALUE = 1, 1  # mended")
    assert "no regression against" in project.run("run", "--resume").stdout
    commit(project.folder)
    assert "--against" in project.run("run", "--resume", "--against", "HEAD", status=2).stderr


@pytest.mark.engine
@pytest.mark.slow
def test_the_former_self_has_the_requirements_of_the_ref(project, index):
    name = unique("moved")
    index.publish(name, "1.0", "VALUE = 1")
    index.publish(name, "2.0", "VALUE = 2")
    project.write("matrix.yaml", "include: {requirements: r.txt}\nsuites: []\nscripts: use.py")
    project.write("r.txt", f"pillow==13.0.0\n{name}==1.0")
    project.write("use.py", f"import {name}\nprint({name}.VALUE)")
    commit(project.folder)
    project.write("r.txt", f"pillow==13.0.0\n{name}==2.0")
    run = project.json("run", "--against", "HEAD", *UNTIMED, env=index.settings, status=1)
    moves = [move for cell in run["upgrade"]["moved"] for move in cell["packages"]]
    assert [(move["name"], move["before"], move["after"]) for move in moves] == [
        (name, "1.0", "2.0")
    ]
    assert [row["kind"] for row in run["gate"]["regressions"]] == ["output"]
    assert not (project.folder / "matrix.lock").exists()


@pytest.mark.engine
@pytest.mark.parametrize(
    "broken",
    [
        f"pillow==13.0.0 --hash=sha256:{'0' * 64}",
        pytest.param("pillow==13.0.99", marks=pytest.mark.slow),
    ],
)
def test_a_change_that_mends_refused_requirements_has_a_failed_former_self(project, broken):
    matrix = "include: {requirements: r.txt, python: 3.11}\nsuites: []\nscripts: s.py\n"
    project.matrix(matrix)
    project.write("s.py", "print(1)")
    project.write("r.txt", broken)
    commit(project.folder)
    project.write("r.txt", "pillow==13.0.0")
    for arguments in (("--against", "HEAD", *UNTIMED), ("--resume",)):
        gate = project.json("run", *arguments, status=1)["gate"]
        assert gate["regressions"] == []
        assert "former self fails: pip cannot install" in gate["unchecked"][0]["message"]
    project.matrix(f"{matrix}accept: [{{cell: '*', kinds: [error], reason: mended}}]")
    project.run("run", "--against", "HEAD", *UNTIMED)


@pytest.mark.engine
def test_a_slower_loader_fails_the_whole_gate(project):
    loader = """
        import time, lib, numpy
        def make():
            for _ in range(40):
                time.sleep(0.002 * lib.STEPS)
                yield numpy.zeros((4, 3, 8, 8), "uint8")
    """
    project.matrix(f"{MATRIX}loaders: data.py:make")
    project.write("data.py", loader)
    project.write("src/lib.py", "STEPS = 1")
    commit(project.folder)
    project.write("src/lib.py", "STEPS = 10")
    gate = project.json("run", "--against", "HEAD", "--quick", status=1)["gate"]
    assert [(row["kind"], row["case"]) for row in gate["regressions"]] == [
        ("slower", "loader/make/as-written")
    ]


@pytest.mark.engine
def test_memory_that_a_loader_holds_from_its_start_counts(project):
    loader = """
        import numpy, lib
        TABLE = numpy.ones(lib.{} << 20, "uint8")
        def {}():
            return [numpy.ones((4, 8, lib.{} << 15), "uint8")[:, :, :8]] * 4
    """
    project.matrix(f"{MATRIX}loaders: [a.py:at_import, b.py:in_call, c.py:unchanged]")
    project.write("a.py", loader.format("MORE", "at_import", "SAME"))
    project.write("b.py", loader.format("SAME", "in_call", "MORE"))
    project.write("c.py", loader.format("SAME", "unchanged", "SAME"))
    project.write("src/lib.py", "SAME, MORE = 1, 1")
    commit(project.folder)
    project.write("src/lib.py", "SAME, MORE = 1, 50")
    gate = project.json("run", "--against", "HEAD", "--quick", "--fail-on", "memory", status=1)
    found = {row["case"].split("/")[1] for row in gate["gate"]["regressions"]}
    assert found == {"at_import", "in_call"}


@pytest.mark.engine
@pytest.mark.slow
def test_a_resume_gives_both_sides_the_data_that_the_run_began_with(project):
    project.matrix(f"{MATRIX}loaders: data.py:make")
    loader = "import os\ndef make(root):\n    return [os.listdir(root)] * 4\n"
    project.write("data.py", loader)
    project.write("images/a.txt", "")
    project.write("src/lib.py", "")
    commit(project.folder)
    project.run("run", "--against", "HEAD", *UNTIMED, "--data", "images", "-o", "out")
    project.write("data.py", f"{loader}# Edited, so both sides are measured again.")
    gate = project.json("run", "--resume", "-o", "out")["gate"]
    assert (gate["passed"], gate["compared"]["outputs"]) == (True, 1)


@pytest.mark.engine
@pytest.mark.slow
def test_a_run_in_which_all_is_new_does_not_pass(project):
    project.write("src/lib.py", "STEPS, VALUE = 1, 1")
    commit(project.folder)
    project.matrix(f"{MATRIX}scripts: work.py")
    project.write("work.py", WORK)
    gate = project.json("run", "--against", "HEAD", *UNTIMED, status=1)["gate"]
    assert {row["cause"] for row in gate["unchecked"]} == {"new"}


@pytest.mark.parametrize("has_matrix", [True, False])
def test_all_code_and_pins_come_from_the_ref_even_by_absolute_paths(project, former, has_matrix):
    names = ("src/lib.py", "bench/work.py", "bench/data.py")
    text = f"""
        include: {{requirements: ../r.txt}}
        suites: []
        scripts: {project.folder}/bench/work.py
        loaders: data.py:make
        python_path: {project.folder}/src
    """
    for name in names:
        project.write(name, "# then")
    project.write("r.txt", "six==1.15.0")
    project.write(".gitattributes", "src export-ignore")
    project.write("bench/matrix.yaml" if has_matrix else "other", text)
    commit(project.folder)
    for name in (*names, "src/added.py"):
        project.write(name, "# now")
    project.write("r.txt", "six==1.16.0")
    today = load(project.write("bench/matrix.yaml", text))
    with former(file="bench/matrix.yaml") as old:
        cases = [case.former for case in old.cases(today.cases(2))]
        assert [case.script.read_text() for case in cases] == ["# then"] * 2
        assert cases[1].loader.path == cases[1].script
        (folder,) = cases[0].python_path
        assert {path.name: path.read_text() for path in folder.iterdir()} == {"lib.py": "# then"}
        (cell,) = (cell for cell in old.cells.values() if cell.user_environment)
        assert cell.user_environment.versions("3.11") == {"six": "1.15.0"}
    assert not folder.exists()
    assert (project.folder / "src/lib.py").exists()


def test_a_cell_whose_version_was_edited_keeps_its_former_self(project, former):
    project.write("matrix.yaml", "axes: {pillow: [12.0.0, 12.1.1]}")
    commit(project.folder)
    project.write("matrix.yaml", "axes: {pillow: [12.0.0, 13.0.0]}")
    with former() as old:
        assert {name: cell.pillow for name, cell in old.cells.items()} == {
            "py3.11-notorch-pillow12.0.0-bundled": "pillow==12.0.0",
            "py3.11-notorch-pillow13.0.0-bundled": "pillow==12.1.1",
        }


def test_cells_that_were_all_edited_in_two_axes_keep_their_former_selves(project, former):
    project.write("matrix.yaml", "axes: {pillow: 12.1.1, python: 3.11, env: {a: {}, b: {}}}")
    commit(project.folder)
    project.write("matrix.yaml", "axes: {pillow: 13.0.0, python: 3.12, env: {b: {}, a: {}}}")
    with former() as old:
        assert {name[-1]: cell.env for name, cell in old.cells.items()} == {"a": "a", "b": "b"}


def test_both_sides_have_todays_options_of_a_suite(project, former):
    project.write("matrix.yaml", "suites: {transforms: {sizes: [500to224]}}")
    commit(project.folder)
    today = load(project.write("matrix.yaml", "suites: {transforms: {sizes: [500to256]}}"))
    with former() as old:
        cases = old.cases(today.cases(2), 2)
    assert any("500to256" in case.id for case in cases)
    assert not any(case.is_new for case in cases)


@pytest.mark.parametrize(("place", "tracked"), [("{}", True), ("..", True), ("..", False)])
def test_a_checkout_of_pillow_is_taken_from_the_ref(project, former, tmp_path, place, tracked):
    text = f"axes: {{pillow: 'pillow @ {place.format(project.folder)}', jpeg: libjpeg-turbo}}"
    project.write("setup.py", "")
    project.write("src/PIL/_version.py", "__version__ = '1.0'")
    project.write("bench/matrix.yaml" if tracked else "other", text)
    commit(project.folder)
    project.write("src/PIL/_version.py", "__version__ = '2.0'")
    project.write("bench/matrix.yaml", text)
    with former(file="bench/matrix.yaml") as old:
        pin_folders(old.matrix, lock := Lock({}), Cache(tmp_path / "cache"))
    assert [file.version for files in lock.parts.values() for file in files] == ["1.0"]


def test_a_submodule_is_taken_at_the_refs_commit(project, former, tmp_path_factory):
    (other := tmp_path_factory.mktemp("other")).joinpath("lib.py").write_text("# then")
    commit(other)
    git(project.folder, "init", "--quiet")
    git(project.folder, "submodule", "add", other, "src")
    project.write("matrix.yaml", MATRIX)
    commit(project.folder)
    project.write("src/lib.py", "# now")
    commit(project.folder / "src")
    with former() as old:
        assert (old.matrix.python_path[0] / "lib.py").read_text() == "# then"


@pytest.mark.parametrize("ref", ["nowhere", "", "--all", "HEAD:matrix.yaml", "HEAD..HEAD", "^HEAD"])
def test_what_is_no_commit_is_refused(project, ref):
    project.write("matrix.yaml", "")
    with pytest.raises(InputError, match="needs a git checkout"):
        Revision.find(project.folder, ref)
    commit(project.folder)
    with pytest.raises(InputError, match="has no commit"):
        Revision.find(project.folder, ref)
