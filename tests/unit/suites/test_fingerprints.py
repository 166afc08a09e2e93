"""When a script counts as the same work."""

import hashlib

import pytest

from harness.stored_formats import same_work
from harness.suites import script_case
from harness.suites.fingerprints import source_files


def released_fingerprint(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


@pytest.mark.parametrize(
    "text", ["import os.path", "from torch.utils import data", "open('data.py')", "def ("]
)
def test_without_local_imports_it_is_what_older_runs_stored(project, text):
    project.write("data.py", "")
    script = project.write("job.py", text)
    assert script_case(script).fingerprint == released_fingerprint(script)


@pytest.mark.parametrize(
    ("text", "edited"),
    [
        ("import helper", "helper.py"),
        ("def run():\n    from helper import work", "helper.py"),
        ("import helper", "tools/deep.py"),
        ("import tools.deep as deep", "tools/__init__.py"),
        ("from tools import deep", "tools/sibling.py"),
        ("from bare.module import work", "bare/module.py"),
        ("from bare import *", "bare/module.py"),
        ("import importlib\nimportlib.import_module('helper')", "helper.py"),
        ("import importlib\nimportlib.import_module(f'bare.{input()}')", "bare/module.py"),
        ("import sys\nsys.path.insert(0, 'bare')\nimport module", "bare/module.py"),
        ("import importlib\nimportlib.import_module('bare.module')", "bare/module.py"),
        ("from helper import (\n    work,\n)\nnewer syntax", "tools/deep.py"),
        ("exec(open('bare/module.py').read())", "bare/module.py"),
    ],
)
def test_it_follows_imports(project, text, edited):
    project.write("helper.py", "import job, tools.deep")
    project.write("tools/deep.py", "from . import sibling")
    for name in ("tools/__init__.py", "tools/sibling.py", "bare/module.py"):
        project.write(name, "")
    case = script_case(project.write("job.py", text))
    before = case.fingerprint
    project.write("other/unused.py", "x = 1")
    assert case.fingerprint == before
    project.write(edited, (project.folder / edited).read_text() + "\nx = 1")
    assert not same_work(before, case.fingerprint)


@pytest.mark.parametrize("name", ["'mine.steps.resize'", "f'mine.steps.{input()}'"])
def test_it_follows_a_dynamic_import_into_the_python_path(project, name):
    script = project.write("bench/job.py", f"import importlib\nimportlib.import_module({name})")
    module = project.write("src/mine/steps/resize.py", "")
    assert module in source_files(script, [project.folder / "src"])


def test_it_does_not_depend_on_the_folder(project):
    found = set()
    for folder in ("here", "some/where/else"):
        project.write(f"{folder}/helper.py", "x = 1")
        found.add(script_case(project.write(f"{folder}/job.py", "import helper")).fingerprint)
    assert len(found) == 1


def test_an_older_run_matches_until_the_script_itself_changes(project):
    project.write("helper.py", "")
    script = project.write("job.py", "import helper")
    stored, now = released_fingerprint(script), script_case(script).fingerprint
    assert now.startswith(f"{stored}+")
    assert same_work(stored, now)
    assert same_work(now, stored)
    project.write("job.py", "import helper, os")
    assert not same_work(stored, script_case(script).fingerprint)
