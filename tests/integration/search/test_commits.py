"""`bisect --repo`, `--commits` and `--why`, over real builds of made-up histories."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from servers import unique
from support import ROOT, own_cache

from benchmarks.histories import History, append, planted, sdist, substitute
from benchmarks.plants import IMAGESIZE, LIBJPEG_TURBO, PILLOW
from harness.packages.cache import Cache, digest

pytestmark = [pytest.mark.engine, pytest.mark.network]

SLOW_PYTHON, SLOW_C = "Check the size in Python", "Check the rows in C"


def prepare(project, kind, history):
    project.write("job/job.py", kind.script)
    return history.write(project.folder / "checkout")


def arguments(kind, on, good="good", bad="bad"):
    ends = ("--good", good, "--bad", bad)
    return "bisect", kind.name, *ends, "--on", on, "--script", "job/job.py", "--repo", "checkout"


def named(answer):
    return answer["outcome"], [change["commit"] for change in answer["changes"]]


def state(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in folder.rglob("*")}


def test_it_names_the_commit_and_the_function_and_leaves_the_checkout_alone(project):
    history = History(IMAGESIZE.files())
    history.branch("release")
    history.commit("Write the release notes", append("docs/notes.txt", "Fixes."), on="release")
    history.branch("topic")
    history.commit(SLOW_PYTHON, IMAGESIZE.plants[SLOW_PYTHON].edit, on="topic")
    history.commit("Add a page", append("docs/page.txt", "Text."))
    history.merge("topic")
    hashes = prepare(project, IMAGESIZE, history)
    project.write("checkout/setup.py", "an edit that is not committed")
    before = state(project.folder / "checkout")

    command = (*arguments(IMAGESIZE, "time", "release", "HEAD"), "--threshold", "50%", "--why")
    answer = project.json(*command)
    assert named(answer) == ("found", [{"sha": hashes[SLOW_PYTHON], "subject": SLOW_PYTHON}])
    assert answer["commits"][0]["builds"] == 2
    (change,) = answer["changes"]
    first = change["why"][0]
    assert (first["function"], first["library"]) == ("_check_size", "imagesize/imagesize.py")
    seconds = {row["version"]: row["seconds"] for row in answer["tried"]}
    assert first["before"] == 0
    assert 0.5 < first["after"] / (seconds[change["after"]] - seconds[change["before"]]) < 1.5
    assert ">_check_size</i>" in (project.folder / answer["report"]).read_text()
    assert state(project.folder / "checkout") == before


@pytest.mark.parametrize(
    ("repo", "good", "message"),
    [
        ("checkout", "goood", "no branch, tag or commit 'goood'.\nThe nearest tags are good."),
        ("checkout", "--all", "no branch, tag or commit '--all'"),
        ("checkout", "main", "the same commit"),
        ("nowhere", "good", "neither a folder nor the address"),
    ],
)
def test_a_wrong_repository_or_ref_is_refused_before_any_build(project, repo, good, message):
    prepare(project, IMAGESIZE, planted(IMAGESIZE, 0, [], 0))
    ends = (f"--good={good}", "--bad", "bad")
    done = project.run(
        "bisect", "imagesize", *ends, "--script=job/job.py", "--repo", repo, status=2
    )
    assert message in done.stderr
    assert "Building" not in done.stderr


def test_the_answer_ends_as_a_bug_report_whose_command_repeats_it(project):
    """It runs on the local engine, and takes the repository by its address."""
    project = replace(project, engine="local")
    hashes = prepare(project, IMAGESIZE, planted(IMAGESIZE, 8, ["Refuse every file"], 0))
    address = (project.folder / "checkout").as_uri()
    text = project.run(*arguments(IMAGESIZE, "error")[:-1], address).stdout
    sha = hashes["Refuse every file"]
    assert text.startswith(f"Commit {sha[:10]} of imagesize broke it: Refuse every file")
    ending = text[text.index("The commit\n") :]
    assert f"{sha} Refuse every file" in ending
    assert "ValueError: no image" in ending
    again = project.json(*shlex.split(text.splitlines()[-1])[1:], engine=False)
    assert named(again) == ("found", [{"sha": sha, "subject": "Refuse every file"}])


# Only releases from 1.4.0 on can read it.
WEBP = replace(
    IMAGESIZE,
    script="""
        import imagesize
        from PIL import Image

        Image.new("RGB", (30, 20)).save("small.webp")
        assert imagesize.get("small.webp") == (30, 20), "no size"
    """,
)


def releases_of_imagesize(*middle):
    """Make a history from 1.3.0 to 1.4.0."""
    history = History(sdist("imagesize", "1.3.0"))
    history.tag("v1.3.0")
    history.commit("Add a page", append("docs/page.txt", "Text."))
    for subject, edit in middle:
        history.commit(subject, edit)
    history.commit("Write the release notes", append("docs/notes.txt", "WebP."))
    history.tag("v1.4.0")
    return history


def become_1_4_0(files):
    files.clear()
    files.update(sdist("imagesize", "1.4.0"))


def test_after_the_release_it_searches_the_repository_of_the_metadata(project):
    hashes = prepare(project, WEBP, releases_of_imagesize(("Read WebP", become_1_4_0)))
    # git's own setting leads the address to the checkout, and allows nothing else.
    address = "https://github.com/shibukawa/imagesize_py"
    env = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_VALUE_0": address, "GIT_ALLOW_PROTOCOL": "file"}
    env["GIT_CONFIG_KEY_0"] = f"url.{(project.folder / 'checkout').as_uri()}.insteadOf"
    command = arguments(IMAGESIZE, "error", "1.4.1", "1.3.0")[:-2]
    try:
        answer = project.json(*command, "--commits", env=env)
    finally:
        shutil.rmtree(Cache.default().root / "repositories" / digest(address), ignore_errors=True)
    assert named(answer) == ("found", [{"sha": hashes["Read WebP"], "subject": "Read WebP"}])
    assert (answer["changes"][0]["before"], answer["changes"][0]["after"]) == ("1.3.0", "1.4.0")
    assert answer["commits"][0]["repo"] == address


@pytest.mark.slow
def test_tags_that_do_not_differ_as_the_wheels_do_blame_the_wheel(project):
    harmless = ("Add a note", append("imagesize.py", "# A note.\n"))
    prepare(project, WEBP, releases_of_imagesize(harmless))
    text = project.run(*arguments(IMAGESIZE, "error", "1.3.0", "1.4.0")).stdout
    assert "The cause is in how the wheel was built." in text
    assert "modules that are not in the tag none -> imagesize.py" in text
    assert "The commit\n" not in text


@pytest.mark.slow
def test_a_forks_tags_are_searched_where_the_releases_agree(project):
    history = History(IMAGESIZE.files())
    history.tag("v1.4.0")
    history.commit("Refuse every file", IMAGESIZE.plants["Refuse every file"].edit)
    history.tag("v1.4.1")
    hashes = prepare(project, IMAGESIZE, history)
    answer = project.json(*arguments(IMAGESIZE, "error", "1.4.0", "1.4.1"))
    assert answer["changes"][0]["commit"]["sha"] == hashes["Refuse every file"]


@pytest.mark.slow
def test_a_package_that_is_too_large_gets_the_range_and_no_build(project):
    history = History({"README.md": b"NumPy"})
    history.tag("good")
    for number in range(3):
        history.commit(f"Change {number}", append("core.c", "int a;\n"))
    prepare(project, IMAGESIZE, history)
    for name in ("numpy", "torch"):
        done = project.run(*arguments(replace(IMAGESIZE, name=name), "error", "good", "main"))
        assert done.stderr.startswith(f"{name} is too large to build here")
        assert "0 builds for 3 commits" in done.stdout
        assert "`git log good..main`" in done.stdout


def test_a_commit_gets_the_dependencies_that_it_asks_for(project):
    history = History(IMAGESIZE.files())
    history.tag("good")
    needs = substitute("setup.py", "packages=", "install_requires=['six==1.16.0'], packages=")
    history.commit(
        "Use six",
        needs,
        substitute("imagesize/imagesize.py", r"\n    height = -1", r"\n    import six\g<0>"),
    )
    history.commit("Refuse every file", IMAGESIZE.plants["Refuse every file"].edit)
    history.tag("bad")
    hashes = prepare(project, IMAGESIZE, history)
    answer = project.json(*arguments(IMAGESIZE, "error"))
    assert answer["changes"][0]["commit"]["sha"] == hashes["Refuse every file"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "subject"),
    [(kind, subject) for kind in (PILLOW, LIBJPEG_TURBO) for subject in kind.plants],
    ids=lambda value: getattr(value, "name", value),
)
def test_it_finds_each_plant_in_compiled_code(project, kind, subject):
    plant = kind.plants[subject]
    hashes = prepare(project, kind, planted(kind, 8, [subject], 0))
    answer = project.json(*arguments(kind, plant.on), "--threshold", "20%", "--why")
    assert named(answer) == ("found", [{"sha": hashes[subject], "subject": subject}])
    (change,) = answer["changes"]
    if plant.on == "time":
        assert change["why"][0]["function"] == plant.function
    if plant.on == "output":
        before, after = (Image.open(project.folder / path) for path in change["images"].values())
        assert before.size == after.size
        gaps = [abs(a - b) for a, b in zip(before.tobytes(), after.tobytes(), strict=True)]
        assert max(gaps) == change["max_abs_diff"] > 0


@pytest.mark.slow
def test_pillow_simd_has_its_instructions_and_a_commit_compiles_only_its_own_file(project):
    fork = replace(PILLOW, name="pillow-simd", files=lambda: sdist("pillow-simd", "12.1.1.post0"))
    history = History(fork.files())
    # With the images of an earlier run of this test, nothing would be compiled.
    history.commit("Add a mark", append("src/libImaging/Offset.c", f"int {unique('mark')};\n"))
    history.commit("Invert to 250", fork.plants["Invert to 250"].edit)
    history.commit("Add a note", append("src/libImaging/Offset.c", "int note;\n"))
    hashes, env = prepare(project, fork, history), own_cache(project.folder)
    ccache = Path(env["IMGMATRIX_CACHE"], Cache.default().root.name, "ccache")
    ccache.unlink()

    def stored():
        return {path for path in ccache.glob("?/?/*") if len(path.name) > 20}

    answer = project.json(*arguments(fork, "output", "main~2", "main~1"), env=env)
    assert answer["changes"][0]["commit"]["sha"] == hashes["Invert to 250"]
    assert {row["loaded"]["simd"] for row in answer["tried"]} == {"avx2"}
    before = stored()
    answer = project.json(*arguments(fork, "output", "main~1", "main"), env=env)
    assert answer["outcome"] == "no-change"
    # ccache stores the object, and a manifest that leads to it.
    assert len(stored() - before) in (1, 2)
    assert len(before) > 50


@pytest.mark.slow
@pytest.mark.parametrize(("condition", "subject"), [("True", "Release"), ("check('webp')", None)])
def test_after_two_wheels_of_pillow_their_tags_are_compiled(project, condition, subject):
    """Only a wheel has WebP."""
    script = "import PIL\nfrom PIL.features import check\n"
    script += f"assert not (PIL.__version__ == '12.1.1' and {condition}), 'the fault'"
    history, file = History(PILLOW.files()), "src/PIL/_version.py"
    history.commit("Go back", substitute(file, "12.1.1", "12.1.0"))
    history.tag("12.1.0")
    history.commit("Release", substitute(file, "12.1.0", "12.1.1"))
    history.commit("Add a page", append("docs/page.txt", "Text."))
    history.tag("12.1.1")
    hashes = prepare(project, replace(PILLOW, script=script), history)
    answer = project.json(*arguments(PILLOW, "error", "12.1.0", "12.1.1"), "--commits")
    assert named(answer) == ("found", [subject and {"sha": hashes[subject], "subject": subject}])
    assert (answer["commits"][0]["wheels"] is None) == bool(subject)


WORKERS = """
    import multiprocessing, os

    def extra():
        return sum(n for n in range(200_000))

    def work(_):
        return sum(range(50_000)) + (extra() if "JSIMD_FORCENONE" in os.environ else 0) * 0

    POOL = multiprocessing.get_context("fork").Pool(1)

    def run():
        return POOL.map(work, [0])
"""
TWO_CELLS = """
    axes: {pillow: pillow==13.0.0, env: {fast: {}, slow: {JSIMD_FORCENONE: 1}}}
    suites: [transforms]
"""


@pytest.mark.slow
def test_explain_gives_the_time_of_a_stripped_library_to_the_library(project):
    project.matrix(TWO_CELLS)
    case = ("--case", "transforms/decode-pil/500")
    answer = project.json("explain", "*fast", "*slow", *case, "--on", "time", "--why")
    first = answer["changes"][0]["why"][0]
    assert (first["function"], first["library"]) == ("libjpeg.so", "libjpeg.so")
    assert first["after"] > 1.3 * first["before"] > 0
    assert answer["command"].endswith("--why")


@pytest.mark.slow
def test_explain_finds_the_function_in_a_worker_process(project):
    project.matrix(TWO_CELLS)
    script = ("--script", project.write("job/job.py", WORKERS), "--threshold", "50%")
    text = project.run("explain", "*fast", "*slow", *script, "--on", "time", "--why").stdout
    lines = text[text.index("Where the time") :].splitlines()
    # The heading wraps, because it holds both cell ids.
    header = next(n for n, line in enumerate(lines) if line.endswith("function"))
    assert lines[header + 1].endswith("extra (job.py)")


@pytest.mark.slow
def test_the_nightly_search_says_where_the_time_of_pillow_9_2_0_went(project):
    for name in ("thumbnail_draft_slow.py", "scene_large.jpg"):
        shutil.copy(ROOT / "tests/regressions" / name, project.folder)
    text = "axes: {python: 3.8, pillow: '%s'}\nsuites: []\nscripts: thumbnail_draft_slow.py\n"
    project.matrix(text % "pillow==9.1.1")
    project.run("lock")
    project.write("matrix.yaml", text % "pillow>=9.1,<9.3")
    night = ("run", "--upgrade", "--bisect", "--fail-on", "slower", "--threshold", "30%")
    (search,) = project.json(*night, "-o", "red", status=1)["bisections"]
    # That release decodes and resizes the whole image. Which step grows more depends on the CPU.
    moved = [row["function"] for row in search["changes"][0]["why"][:2]]
    assert moved[0] == "libjpeg.so" or moved == ["_imaging.so", "libjpeg.so"]
    assert "--why" in search["command"]
    assert "libjpeg.so by +" in search["summary"]
    assert 'class="flame"' in (project.folder / "red/report.html").read_text()


@pytest.mark.parametrize(
    "file", ["imagesize/k.txt", pytest.param("examples/k.txt", marks=pytest.mark.slow)]
)
def test_a_commit_is_built_with_the_data_files_that_git_tracks(project, file):
    settings = """
        [build-system]
        requires = ["setuptools", "setuptools_scm"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "imagesize"
        dynamic = ["version"]
        [tool.setuptools_scm]
        [tool.setuptools]
        packages = ["imagesize", "PACKAGE"]
    """
    package = file.partition("/")[0]
    files = {"pyproject.toml": settings.replace("PACKAGE", package).encode(), file: b"1"}
    history = History(files | {"imagesize/__init__.py": b"", f"{package}/__init__.py": b""})
    history.tag("good")
    history.commit("Culprit", append(file, "2"))
    history.commit("Harmless", append("imagesize/__init__.py", "# A comment."))
    history.tag("bad")
    script = f"import {package}\nprint(open({package}.__path__[0] + '/k.txt').read())"
    kind = replace(IMAGESIZE, script=script)
    hashes = prepare(project, kind, history)
    answer = project.json(*arguments(kind, "output"))
    assert named(answer) == ("found", [{"sha": hashes["Culprit"], "subject": "Culprit"}])
