"""Each command that installs takes a private package from the file's own index, or stops."""

import hashlib
from types import SimpleNamespace

import pytest
from catalog import Catalog
from servers import open_index, unique

pytestmark = [pytest.mark.engine, pytest.mark.slow]

STRANGER = "raise SystemExit('a stranger')"


@pytest.fixture
def own(project, index):
    """The private index has nothing else, not even Pillow. pip's settings have the stranger's."""
    name = unique("lib")
    with open_index() as private:
        for version, level in (("1.0", 1), ("2.0", 1), ("3.0", 2)):
            private.publish(name, version, f"LEVEL = {level}")
            index.publish(name, version, STRANGER)
        index.publish(name, "99.0", STRANGER)
        project.write("use.py", f"import {name}\ndef run():\n    return {name}.LEVEL")
        option = f"--index-url {private.origin}/simple"
        project.write("r.txt", f"{option}\n{name}==1.0")
        project.matrix("include: {requirements: r.txt}\nsuites: []\nscripts: use.py")
        yield SimpleNamespace(name=name, index=private, option=option)
    assert not [path for path in index.paths if name in path]


def test_bisect(project, index, own):
    command = ("bisect", own.name, "--good", "1.0", "--bad", "3.0", "--on", "output")
    command += ("--case", "script/use", "--cell", "*")
    (change,) = project.json(*command, env=index.settings)["changes"]
    assert (change["before"], change["after"]) == ("2.0", "3.0")
    own.index.login = "me:made-up"
    assert "401" in project.run(*command, env=index.settings, status=3).stderr


def test_upgrade(project, index, own):
    command = ("upgrade", "r.txt", "--script", "use.py", "--fail-on", "output")
    assert f"{own.name} 3.0" in project.run(*command, env=index.settings, status=1).stdout

    data = own.index.files[f"/files/{own.name}-1.0-py3-none-any.whl"]
    right = f"--hash=sha256:{hashlib.sha256(data).hexdigest()}"
    project.write("r.txt", f"{own.option}\n{own.name}==1.0 {right}")
    project.write("new.txt", f"{own.option}\n{own.name}==2.0 {right}")
    done = project.run(*command[:2], "new.txt", *command[2:], env=index.settings, status=1)
    assert "not among those" in " ".join(done.stdout.split())
    refusal = project.run("upgrade", "new.txt", *command[2:], env=index.settings, status=2)
    assert "not among those" in refusal.stderr


def test_a_source_is_built_with_the_tools_of_the_files_index(project, index, own):
    catalog, source = Catalog(ending=""), unique("source")
    requires = f"[build-system]\nrequires = ['{own.name}']\nbuild-backend = 'none'"
    catalog.publish_sdist(source, 1, more={"pyproject.toml": requires})
    own.index.add(source, *next(iter(catalog.files.items())))
    project.write("r.txt", f"{own.option}\n{source}")
    project.run("lock", env=index.settings)
    assert f"{own.name}-3.0-" in (project.folder / "matrix.lock").read_text()
