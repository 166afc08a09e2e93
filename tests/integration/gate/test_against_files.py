"""What the former self of `run --against` has of the ref, and of the working tree."""

from pathlib import Path

import pytest
from PIL import Image
from repositories import commit, git

from harness.data.whole import locate
from harness.experiment.against import copy
from harness.experiment.against.former import former_at
from harness.experiment.against.revision import Revision
from harness.matrix.load import load
from harness.packages.cache import Cache

CELL = "axes: {pillow: pillow==13.0.0}\nsuites: []\n"
LOADER = f"{CELL}loaders: ld.py:make\n"
CODE = "import pipeline\ndef run():\n    return pipeline.decode('photo.jpg', size=224)\n"
OTHER = "import shards\ndef run():\n    return sum(map(len, shards.read_all()))\n"
UNTIMED = ("--quick", "--fail-on", "output")


@pytest.fixture
def compare(project, tmp_path_factory, request):
    """Return the former project at HEAD, and today's cases with their former selves."""

    def opened(file="matrix.yaml", ref="HEAD"):
        matrix, cache = load(project.folder / file), Cache(tmp_path_factory.mktemp("cache"))
        context = former_at(Revision.find(matrix.path.parent, ref), matrix, cache)
        former = context.__enter__()
        request.addfinalizer(lambda: context.__exit__(None, None, None))
        return former, former.cases(matrix.cases(2), 2)

    return opened


def write(project, files):
    for name, text in files.items():
        project.write(name, text)


def link(project, name, target):
    (path := project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def read(folder):
    """Read a folder as a loader does that enters no link to a folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def former_data(case):
    assert not case.former_failure
    return read(locate(case.former.source)[0].folder)


@pytest.mark.parametrize("large", [5000, 0])
@pytest.mark.parametrize(
    "path", ["../data", "{}/data", "../data/*/*.txt", "../data/list.csv", "../data/x.log", "../to"]
)
def test_data_has_the_refs_files_and_the_ignored_ones(project, compare, monkeypatch, path, large):
    monkeypatch.setattr(copy, "LARGE_FOLDER", large)
    then = {"cat/0.txt": "0", "cat/gone.txt": "1", "list.csv": "same", "kept/ref.txt": "then"}
    ignored = {"x.log": "", "big/deep/a.txt": "2", "kept/new.txt": "3"}
    write(project, {f"data/{name}": text for name, text in then.items()})
    matrix = f"{LOADER}data: '{path.format(project.folder)}'"
    write(project, {"bench/matrix.yaml": matrix, "bench/ld.py": ""})
    link(project, "to", project.folder / "data")
    commit(project.folder)
    git(project.folder, "rm", "-r", "--quiet", "data/cat/gone.txt", "data/kept")
    write(project, {f"data/{name}": text for name, text in ignored.items()})
    write(project, {".gitignore": "*.log\nbig\nkept", "data/cat/0.txt": "9", "data/dog/1.txt": ""})
    _, (case,) = compare("bench/matrix.yaml")
    assert former_data(case) == then | ignored


@pytest.mark.parametrize(("most", "is_link"), [(5, False), (4, True)])
def test_a_little_ignored_data_is_copied(project, compare, monkeypatch, most, is_link):
    monkeypatch.setattr(copy, "MOST_COPIED_BYTES", most)
    write(project, {"matrix.yaml": f"{LOADER}data: data", "ld.py": "", ".gitignore": "*.jpg"})
    write(project, {"data/a.jpg": "image", "data/a.txt": "then"})
    commit(project.folder)
    project.write("data/a.txt", "now")
    _, (case,) = compare()
    assert former_data(case) == {"a.jpg": "image", "a.txt": "then"}
    assert (locate(case.former.source)[0].folder / "a.jpg").is_symlink() == is_link


def test_unchanged_data_is_read_in_place_by_both_sides(project, compare):
    write(project, {"matrix.yaml": f"{LOADER}data: data", "ld.py": "", "data/.gitignore": "*.txt"})
    commit(project.folder)
    write(project, {"data/a.txt": "", "ld.py": "# edited"})
    _, (case,) = compare()
    assert case.former.source == case.source


@pytest.mark.parametrize("large", [5000, 0])
@pytest.mark.parametrize("target", ["{0}/raw/a", "../../raw/a", "../../../{0.name}/raw/a"])
def test_a_link_in_an_ignored_folder_leads_to_the_refs_file(
    project, compare, monkeypatch, target, large
):
    monkeypatch.setattr(copy, "LARGE_FOLDER", large)
    write(project, {"matrix.yaml": f"{LOADER}data: data", "ld.py": "", "raw/a": "then"})
    project.write(".gitignore", "data")
    commit(project.folder)
    link(project, "data/cat/a", target.format(project.folder))
    project.write("raw/a", "now")
    _, (case,) = compare()
    assert former_data(case) == {"cat/a": "then"}


def test_a_link_that_the_change_moved_leads_where_it_did(project, compare):
    write(project, {"matrix.yaml": f"{LOADER}data: data", "ld.py": "", "v1/a": "1", "v2/a": "2"})
    link(project, "data", "v1")
    commit(project.folder)
    link(project, "data", "v2")
    assert former_data(compare()[1][0]) == {"a": "1"}


def test_data_that_was_moved_is_found_and_data_that_was_never_added_is_not(project, compare):
    write(project, {"matrix.yaml": f"{LOADER}data: data", "ld.py": "", "data/a": "then"})
    commit(project.folder)
    git(project.folder, "mv", "data", "images")
    write(project, {"matrix.yaml": f"{LOADER}data: images", "images/a": "now"})
    assert former_data(compare()[1][0]) == {"a": "then"}
    commit(project.folder)
    git(project.folder, "rm", "-r", "--cached", "images")
    git(project.folder, "commit", "--message=untrack")
    assert "HEAD has no data at images" in compare()[1][0].former_failure


def test_the_copy_has_no_file_that_git_would_track(project, compare):
    write(project, {"matrix.yaml": f"{CELL}scripts: s.py", "s.py": "", ".gitignore": "*.log"})
    commit(project.folder)
    write(project, {"size.cfg": "", "new/a.txt": "", "new/a.log": "", "added.cfg": ""})
    git(project.folder, "add", "added.cfg")
    (project.folder / "out").mkdir()
    tree = compare()[0].copy.tree
    assert set(read(tree)) == {"matrix.yaml", "s.py", ".gitignore", "new/a.log"}
    assert (tree / "out").is_dir()


def test_code_can_find_the_top_of_the_copy_by_its_git_folder(project, compare):
    write(project, {"matrix.yaml": f"{CELL}scripts: src/s.py", "src/s.py": ""})
    commit(project.folder)
    former, (case,) = compare()
    tops = [folder for folder in case.former.script.parents if (folder / ".git").exists()]
    assert tops[0] == former.copy.tree


def test_the_rest_of_a_path_is_not_taken_for_the_working_tree(project, compare):
    text = " ".join(f"{start}{project.folder}/a" for start in ("{top}", "$(pwd)", "**", "..", "b"))
    write(project, {"matrix.yaml": f"{CELL}scripts: s.py", "s.py": f"# {text}"})
    commit(project.folder)
    assert compare()[1][0].former.script.read_text() == f"# {text}"


def test_absolute_paths_in_code_and_variables_lead_to_the_copy(project, compare):
    path = f"{project.folder}/size.cfg"
    matrix = f"axes: {{env: {{own: {{SIZE: {path}}}}}}}\nsuites: []\nscripts: s.py"
    write(project, {"matrix.yaml": matrix, "s.py": f"'{path}'", "size.cfg": "then"})
    commit(project.folder)
    project.write("size.cfg", "now")
    former, (case,) = compare()
    assert Path(case.former.script.read_text().strip("'")).read_text() == "then"
    (cell,) = former.former_selves(former.today.cells)
    assert Path(cell.variables["SIZE"]).read_text() == "then"


def test_a_way_back_from_outside_the_repository_is_not_compared(project, compare, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "lib.py").symlink_to(project.write("src/lib.py", "# then"))
    (outside / "labels").symlink_to(project.write("src/labels", "then"))
    matrix = f"{LOADER}scripts: s.py\npython_path: {outside}\ndata: {outside}"
    write(project, {"matrix.yaml": matrix, "ld.py": "", "s.py": "import lib"})
    commit(project.folder)
    assert [case.former_failure for case in compare()[1]] == ["", ""]
    write(project, {"src/lib.py": "# now", "src/labels": "now"})
    script, loader = compare()[1]
    assert "leads it to today's" in script.former_failure
    assert "has links to files that changed" in loader.former_failure


def test_an_ignored_extension_whose_source_changed_is_not_compared(project, compare):
    write(project, {"matrix.yaml": f"{CELL}scripts: s.py", "s.py": "import fast", "fast.c": ""})
    write(project, {".gitignore": "*.so", "fast.abi3.so": ""})
    commit(project.folder)
    assert compare()[1][0].former_failure == ""
    project.write("fast.c", "int edited;")
    assert "there is no build of fast.abi3.so" in compare()[1][0].former_failure


@pytest.mark.parametrize(
    ("is_staged", "text", "is_renamed"),
    [
        (False, CODE, True),
        (False, CODE.replace("224", "256") + "# A long comment, with many new words in it.", True),
        (True, OTHER, True),
        (False, OTHER, False),
    ],
)
@pytest.mark.parametrize("start", ["", "{}/"])
def test_a_renamed_script_is_the_same_case(project, compare, start, is_staged, text, is_renamed):
    matrix = f"{CELL}scripts: {start.format(project.folder)}"
    write(project, {"matrix.yaml": f"{matrix}old.py", "old.py": CODE})
    commit(project.folder)
    (project.folder / "old.py").rename(project.folder / "new.py")
    if is_staged:
        git(project.folder, "add", "--all")
    write(project, {"matrix.yaml": f"{matrix}new.py", "new.py": text})
    former, (case,) = compare()
    assert former.renamed == ({"script/new": "script/old"} if is_renamed else {})
    assert case.is_new or case.former.script.read_text() == CODE
    assert case.is_new != is_renamed


@pytest.mark.parametrize(
    ("file", "name", "body"),
    [("new.py", "make", "batches(8)"), ("new.py", "build", "batches(8)"), ("ld.py", "build", "[]")],
)
def test_a_renamed_loader_is_the_same_case(project, compare, file, name, body):
    write(project, {"matrix.yaml": LOADER, "ld.py": "def make(): return batches(8)"})
    commit(project.folder)
    (project.folder / "ld.py").unlink()
    write(project, {"matrix.yaml": f"{CELL}loaders: {file}:{name}"})
    project.write(file, f"def {name}(): return {body}")
    _, (case,) = compare()
    assert (case.former.script.name, case.former.params["name"]) == ("ld.py", "make")


@pytest.mark.parametrize("file", ["bench/renamed.yaml", "matrix.yaml"])
def test_a_version_comes_from_the_ref_if_its_matrix_moved_or_lacks_a_script(project, compare, file):
    project.write("matrix.yaml", "axes: {pillow: 12.1.1}\nsuites: []\nscripts: never_added.py")
    commit(project.folder)
    (project.folder / "matrix.yaml").unlink()
    project.write(file, "axes: {pillow: 13.0.0}\nsuites: []\nscripts: []")
    assert [cell.pillow for cell in compare(file)[0].cells.values()] == ["pillow==12.1.1"]


def test_a_looser_threshold_is_reported(project, compare):
    project.write("matrix.yaml", CELL)
    commit(project.folder)
    project.write("matrix.yaml", f"{CELL}threshold: 50%")
    assert compare()[0].notes == ["The threshold is 50%, and was 5% at HEAD."]


@pytest.mark.engine
@pytest.mark.parametrize("is_local", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_real_cells_see_the_ref_and_a_resume_sees_an_edit_of_data(project, is_local):
    if is_local:
        project.engine = "local"
    loader = """
        from pathlib import Path
        def labels(root):
            return [[(f.read_text(), f.parent.name)] for f in sorted(Path(root).rglob("*.t"))]
        def beside(root):
            return [[(Path(root, "big/1.t").resolve().parents[1] / "cat/0.t").read_text()]]
        def paths(root):
            return [[str(f)] for f in sorted(Path(root).rglob("*.t"))]
    """
    text = f"{CELL}data: data\nloaders: [ld.py:labels, ld.py:paths, ld.py:beside]\n"
    text += "scripts: [size.py, linked.py, "
    project.matrix(f"{text}old.py]")
    write(project, {"ld.py": loader, "data/cat/0.t": "0", "data/big/1.t": "1", ".gitignore": "big"})
    project.write("size.py", "import os\ndef run(): return os.path.exists('size.cfg')")
    project.write("linked.py", "def run(): return open('link').read()")
    write(project, {"old.py": "import lib\ndef run(): return lib.N", "lib.py": "N = 1"})
    link(project, "link", project.write("target", "1"))
    commit(project.folder)
    (project.folder / "old.py").rename(project.folder / "new.py")
    write(project, {"matrix.yaml": f"{text}new.py]", "lib.py": "N = 2", "size.cfg": ""})
    write(project, {"target": "2", "data/cat/0.t": "9"})

    def changed(*arguments):
        run = project.json("run", *arguments, status=1)
        assert run["against"]["renamed_cases"] == {"script/new": "script/old"}
        assert (run["gate"]["unchecked"], run["against"]["removed_cases"]) == ([], [])
        return {row["case"].split("/")[1] for row in run["gate"]["regressions"]}

    assert changed("--against", "HEAD", *UNTIMED) == {"new", "size", "linked", "labels", "beside"}
    project.write("data/cat/0.t", "0")
    assert changed("--resume") == {"new", "size", "linked"}


@pytest.mark.engine
@pytest.mark.slow
def test_a_suite_samples_the_refs_images_and_untracked_data_is_not_compared(project):
    def save(name, colour):
        (project.folder / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (64, 64), colour).save(project.folder / name)

    def gate(folder, status):
        options = ("--data", folder, "--case", "transforms/decode-pil/*")
        return project.json("run", "--against", "HEAD", *UNTIMED, *options, status=status)["gate"]

    project.matrix("axes: {pillow: pillow==13.0.0}\nsuites: [transforms]")
    save("images/a.jpg", "red")
    commit(project.folder)
    project.write("images/notes.txt", "")
    assert gate("images", 0)["compared"]["outputs"] == 1
    save("images/a.jpg", "blue")
    assert [row["kind"] for row in gate("images", 1)["regressions"]] == ["output"]
    save("others/a.jpg", "blue")
    assert "HEAD has no data at others" in gate("others", 1)["unchecked"][0]["message"]


@pytest.mark.engine
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"r.txt": "-e .\npillow==13.0.0\nsix==1.71.0"}, "six 1.71.0 does not exist"),
        pytest.param(
            {"r.txt": "-e .\npillow==13.0.0\nsix==1.17.0"}, "conflicts with", marks=pytest.mark.slow
        ),
        pytest.param(
            {"pyproject.toml": "[project]\nname = 'own'\ndependencies = ['six<1.16']"},
            "conflicts with",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"r.txt": f"-e .\npillow==13.0.0\nsix==1.16.0 --hash=sha256:{'0' * 64}"},
            "pip cannot install",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"r.txt": "-e .\npillow==99.0\nsix==1.16.0"},
            "99.0 does not exist",
            marks=pytest.mark.slow,
        ),
        pytest.param({"r.txt": "-e .\nsix==1.16.0"}, "PIL", marks=pytest.mark.slow),
    ],
)
def test_requirements_that_break_under_pip_are_a_regression(project, edit, cause):
    project.matrix("include: {requirements: r.txt, python: 3.11}\nsuites: []\nscripts: s.py")
    project.write("pyproject.toml", "[project]\nname = 'own'\ndependencies = ['six<1.17']")
    write(project, {"r.txt": "-e .\npillow==13.0.0\nsix==1.16.0", "s.py": "import PIL\nprint(1)"})
    commit(project.folder)
    write(project, edit)
    for arguments in (("--against", "HEAD", *UNTIMED), ("--resume",)):
        (found,) = project.json("run", *arguments, status=1)["gate"]["regressions"]
        assert (found["kind"], cause in found["message"]) == ("error", True)


@pytest.mark.engine
def test_a_resolved_link_to_an_ignored_file_leads_to_the_refs_files_beside_it(project):
    project.matrix(f"{CELL}scripts: [labels.py, listed.py, steady.py]\npython_path: src")
    start = "from paths import DATA\n"
    paths = "import pathlib\nDATA = pathlib.Path(__file__).with_name('a.jpg').resolve().parent"
    project.write("src/paths.py", paths)
    scripts = {
        "labels.py": start + "def run(): return (DATA / 'labels.txt').read_text()",
        "listed.py": start + "def run(): return sorted(p.name for p in DATA.glob('*/*.txt'))",
        "steady.py": start + "def run(): return (DATA / 'a.jpg').read_text()",
    }
    write(project, {**scripts, ".gitignore": "*.jpg", "src/a.jpg": "image"})
    write(project, {"src/labels.txt": "cat", "src/lists/train.txt": ""})
    commit(project.folder)
    write(project, {"src/labels.txt": "dog", "src/lists/test.txt": "", "src/new/more.txt": ""})
    gate = project.json("run", "--against", "HEAD", *UNTIMED, status=1)["gate"]
    found = {(row["kind"], row["case"]) for row in gate["regressions"]}
    assert found == {("output", "script/labels"), ("output", "script/listed")}
    assert gate["unchecked"] == []
