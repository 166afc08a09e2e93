"""`upgrade`, over made-up packages in real cells."""

import subprocess
import sys

import pytest
from catalog import catalog as catalog
from servers import wheel

from harness.commands.upgrade.environments import EnvironmentRange
from harness.environment.model import Environment
from harness.packages.cache import Cache
from harness.packages.solve.resolver import Resolver

pytestmark = [pytest.mark.engine, pytest.mark.network]


@pytest.fixture
def upgrade(project, catalog):
    def run(old, script, *more, new=None, status=1, as_text=False):
        project.write("old.txt", catalog.text(old))
        project.write("job.py", catalog.text(script))
        files = ["old.txt", *([project.write("new.txt", catalog.text(new)).name] if new else [])]
        arguments = ("upgrade", *files, "--script", "job.py", *more)
        if as_text:
            return project.run(*arguments, status=status, env=catalog.settings).stdout
        return project.json(*arguments, status=status, env=catalog.settings)

    return run


def named(answer, catalog):
    rows = (
        (row["kind"], row["package"].removesuffix(catalog[""]), row["before"], row["after"])
        for row in answer["culprits"]
    )
    return sorted(rows)


def test_the_culprit_and_what_needs_it_are_held_back_in_the_users_file(project, catalog, upgrade):
    catalog.series("core", 3)
    catalog.series("other", 2)
    for number in (1, 2, 3):
        catalog.publish("app", number, requires=[f"{{core}}>={number}"])
    old = "# ours\n{app}==1.0\n{core}==1.0  # see the wiki\n{other}==1.0\n"
    answer = upgrade(old, "import {core}\nassert {core}.N < 3", "--write", "out.txt")
    assert named(answer, catalog) == [("error", "core", "2.0", "3.0")]
    assert answer["culprits"][0]["case"] == answer["gate"]["regressions"][0]["case"] == "script/job"
    assert (project.folder / "out.txt").read_text() == catalog.text(
        "# ours\n{app}==2.0  # held back: {app} 3.0 does not fit {core} 2.0.\n"
        "{core}==2.0  # see the wiki  # held back: {core} 3.0 breaks script/job.\n{other}==2.0\n"
    )


def test_a_harmless_upgrade_takes_two_environments(project, catalog, upgrade):
    catalog.series("app", 2)
    catalog.series("idle", 2)
    answer = upgrade("{app}==1.0\n{idle}==1.0", "import {app}", "--write", "old.txt", status=0)
    assert (answer["culprits"], answer["environments"], answer["gate"]["passed"]) == ([], 2, True)
    assert answer["not_run"] == [catalog["idle"]]
    assert (project.folder / "old.txt").read_text() == catalog.text("{app}==2.0\n{idle}==2.0\n")


def test_an_upgrade_that_no_case_runs_is_not_recommended(project, catalog):
    catalog.series("idle", 2)
    project.write("old.txt", catalog.text("{idle}==1.0"))
    project.write("plain.py", "print(1)")
    options = "--script", "plain.py", "--python", "3.11", "--write", "out.txt"
    said = project.run("upgrade", "old.txt", *options, env=catalog.settings).stdout
    said, name = " ".join(said.split()), catalog["idle"]
    assert f"no case runs the packages that move: {name}." in said
    assert f"It also changes {name}, which no case ran." in said
    assert "You can take" not in said


@pytest.mark.slow
def test_dropping_a_package_that_no_case_imports_passes(catalog, upgrade):
    catalog.series("app", 1)
    catalog.series("idle", 1)
    old, options = "{app}==1.0\n{idle}==1.0", ("--write", "out.txt")
    text = upgrade(old, "import {app}", *options, new="{app}==1.0", status=0, as_text=True)
    assert catalog.text("It also changes {idle}, which no case ran.") in " ".join(text.split())


@pytest.mark.slow
@pytest.mark.parametrize("script", ["import {app}", "def run():\n    import {app}\n    return 1"])
def test_the_headline_counts_what_was_run(catalog, upgrade, script):
    catalog.series("app", 2)
    catalog.series("idle", 2)
    old = "{app}==1.0\n{idle}==1.0\nclip @ git+https://git.test/clip.git@v1.0"
    new = old.replace("1.0", "2.0")
    text = upgrade(old, script, "--fail-on", "error", new=new, status=0, as_text=True)
    assert " ".join(text.split()).startswith(
        "You can take this upgrade: no error was found. "
        + catalog.text("The cases ran 1 of 3 packages that moved, and not {idle}, clip.")
    )


def test_a_file_that_pip_refuses_is_a_regression(project, catalog, upgrade):
    catalog.series("core", 2)
    catalog.publish("app", 1, requires=["{core}<2"])
    old, new = (f"{{app}}==1.0\n{{core}}=={version}" for version in (1.0, 2.0))
    answer = upgrade(old, "import {core}", "--write", "out.txt", new=new)
    (regression,) = answer["gate"]["regressions"]
    assert catalog.text("`{core}==2.0` conflicts with `{app}==1.0`") in regression["message"]
    assert named(answer, catalog) == [("error", "core", "1.0", "2.0")]
    assert not (project.folder / "out.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        "from PIL import Image",
        "import importlib\ndef run():\n    importlib.import_module('PIL')",
        "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import PIL'], check=True)",
        "import os, sys\ndef run():\n    assert os.system(sys.executable + ' -m PIL') == 0",
    ],
)
def test_dropping_a_pillow_that_a_case_imports_is_a_regression(project, catalog, upgrade, script):
    catalog.series("app", 2)
    answer = upgrade("{app}==1.0\npillow==13.0.0", script, "--write", "out.txt", new="{app}==2.0")
    assert named(answer, catalog) == [("error", "pillow", "13.0.0", None)]
    assert "pillow==13.0.0  # held back" in (project.folder / "out.txt").read_text()


def test_an_image_is_still_read_after_an_unused_numpy_is_dropped(upgrade):
    script = "from PIL import Image\ndef run():\n    return Image.new('RGB', (8, 8))"
    old, new = "pillow==12.1.1\nnumpy==2.3.5", "pillow==13.0.0"
    answer = upgrade(old, script, "--fail-on", "output", new=new, status=0)
    assert (answer["gate"]["compared"]["outputs"], answer["not_run"]) == (1, ["numpy"])


def test_a_file_that_is_edited_meanwhile_is_not_written(project, catalog, upgrade):
    catalog.series("app", 2)
    old, served = project.folder / "old.txt", catalog.files

    class EditsOnceMeasuring(dict):
        def __contains__(self, name):
            if (project.folder / "first" / "plan.json").exists():
                old.write_text("# edited\n")
            return super().__contains__(name)

    catalog.publish("app", 3)
    catalog.files = EditsOnceMeasuring(served)
    script = "import {app}\nassert {app}.N < 3"
    answer = upgrade("{app}==1.0", script, "-o", "first", "--write", "old.txt", status=2)
    assert (answer["written"], old.read_text()) == (None, "# edited\n")
    assert "changed during the upgrade" in answer["notes"][0]


def test_an_error_hides_a_slowdown_and_another_output(catalog, upgrade):
    for name in "abcd":
        catalog.series(name, 4)
    script = """
        import {a}, {b}, {c}
        assert {a}.N < 4
        def run():
            sum(range(100_000 if {b}.N >= 2 else 20_000))
            return {c}.N >= 3
    """
    old, new = ("".join(f"{{{name}}}=={version}\n" for name in "abcd") for version in (1.0, 4.0))
    answer = upgrade(old, script, new=new)
    assert named(answer, catalog) == [
        ("error", "a", "3.0", "4.0"),
        ("output", "c", "2.0", "3.0"),
        ("slower", "b", "1.0", "2.0"),
    ]
    assert [answer["passing"][catalog[name]] for name in "abcd"] == ["3.0", "1.0", "2.0", "4.0"]


def test_of_two_that_only_fail_together_one_is_held_back(catalog, upgrade):
    for name in "abc":
        catalog.series(name, 4)
    old = "{a}==1.0\n{b}==1.0\n{c}==1.0"
    text = upgrade(old, "import {a}, {c}\nassert {a}.N < 2 or {c}.N < 4", as_text=True)
    text = " ".join(text.split())
    assert text.startswith("Do not take this upgrade as it is")
    assert catalog.text("{a} 2.0 breaks script/job, but only together with the new {c}.") in text
    assert catalog.text("Hold back {c} at 3.0. The set") in text


def test_a_pinned_dependency_is_blamed_and_the_file_installs(project, catalog, upgrade):
    for number in (1, 2, 3, 4):
        catalog.publish("core", number)
        catalog.publish("app", number, "import {core}", [f"{{core}}=={number}.0"])
    digests = {name: catalog.projects[catalog[name]][0]["hashes"] for name in ("app", "core")}
    old = "".join(
        f"{{{name}}}==1.0 \\\n    --hash=sha256:{digest['sha256']}\n    # via us\n"
        for name, digest in digests.items()
    )
    answer = upgrade(old, "import {app}\nassert {app}.{core}.N < 3", "--write", "out.txt")
    assert named(answer, catalog) == [("error", "core", "2.0", "3.0")]
    assert (project.folder / "out.txt").read_text().count("# via us") == 2
    install = ["pip", "install", "--require-hashes", "--target=site", "--requirement=out.txt"]
    index = ["--no-cache", f"--default-index={catalog.origin}/simple"]
    subprocess.run([sys.executable, "-m", "uv", *install, *index], cwd=project.folder, check=True)
    assert (project.folder / "site" / catalog.text("{app}-2.0.dist-info")).is_dir()


def test_a_script_that_fails_with_the_old_file_gives_no_pass_and_no_file(project, catalog, upgrade):
    catalog.series("app", 2)
    answer = upgrade("{app}==1.0", "import lacking", "--write", "out.txt")
    assert (answer["culprits"], answer["gate"]["passed"], answer["written"]) == ([], False, None)
    assert not (project.folder / "out.txt").exists()


@pytest.mark.slow
def test_a_kind_that_was_named_or_that_one_side_lacks_must_be_compared(catalog, upgrade):
    catalog.publish("app", 1, "def run():\n    pass")
    catalog.publish("app", 2, "")
    named = upgrade("{app}==1.0", "import {app}", "--fail-on", "slower")
    one_sided = upgrade("{app}==1.0", "from {app} import *")
    for answer in (named, one_sided):
        assert [row["cause"] for row in answer["gate"]["unchecked"]] == ["untimed"]


@pytest.mark.slow
def test_a_frozen_file_without_setuptools_gets_new_dependencies_pinned(project, catalog, upgrade):
    catalog.series("core", 1)
    catalog.publish("app", 1, requires=["setuptools"])
    catalog.publish("app", 2, requires=["setuptools", "{core}"])
    upgrade("{app}==1.0", "import {app}", "--write", "out.txt", status=0)
    assert catalog.text("{core}==1.0") in (project.folder / "out.txt").read_text().split()


def test_each_set_with_an_old_torch_has_what_that_needs(catalog, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PIP_INDEX_URL", f"{catalog.origin}/simple")
    releases = {"torch": ["2.1.2"], "numpy": ["1.26.4", "2.0.0"], "setuptools": ["69.0", "80.0"]}
    for name, version in ((name, v) for name, own in releases.items() for v in own):
        catalog.add(name, f"{name}-{version}-py3-none-any.whl", wheel(name, version, "", []))
    between = EnvironmentRange(
        Resolver(Cache.default()), "3.11", Environment.of("old", ["torch<2.2"]), None
    )
    old, new = between.whole
    assert (new, new["numpy"], new["setuptools"][:3]) == (old, "1.26.4", "69.")


def test_without_a_script_it_runs_the_suites_that_fit(project):
    project.write("old.txt", "pillow==10.3.0")
    project.write("new.txt", "pillow==10.4.0")
    answer = project.json("upgrade", "old.txt", "new.txt", "--fail-on", "output")
    assert answer["gate"]["compared"]["outputs"] >= 3
    assert {row["status"] for row in answer["results"]} == {"ok"}


@pytest.mark.slow
def test_the_python_is_one_that_the_dependencies_fit_too(catalog, upgrade):
    core = catalog["core"]
    only_310 = f"{core}-1.0-cp310-cp310-manylinux2014_x86_64.whl"
    catalog.add(core, only_310, wheel(core, "1.0", "", []))
    for number in (1, 2):
        catalog.publish("app", number, requires=["{core}"])
    answer = upgrade("{app}==1.0", "import {app}\nprint(1)", status=0)
    assert {cell["axes"]["python"] for cell in answer["cells"]} == {"3.10"}
