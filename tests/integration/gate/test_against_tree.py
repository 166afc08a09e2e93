"""A former self under the local engine reads nothing of what was edited in the working tree."""

import json
import sys
from pathlib import Path

import pytest
from repositories import commit

from harness.engines.local.confined.start import why_unusable
from harness.engines.local.confined.supervisor import LANDLOCK, NAMESPACE
from harness.engines.local.run import Prefix
from harness.engines.target import Launch
from harness.experiment.against.copy import ProjectCopy
from harness.experiment.against.covers import replacements
from harness.experiment.against.revision import Revision
from harness.packages.cache import Cache

THEN = {"same": "0", "edited": "1", "a/b/edited": "2", "gone/x": "3", "kind": "4", "many/list": "5"}
NOW = {"edited": "now", "a/b/edited": "now", "kind/x": "now", "many/list": "now", "new/x": "now"}
IGNORED = {"new/x.log": "6", "many/7.log": "7"}
NEEDED = {"venv/harness/probe.py": "8"}
UNTIMED = ("--quick", "--fail-on", "output")
READ = """
import json, sys
def opened(name, mode):
    try:
        return open(f"{sys.argv[1]}/{name}", mode)
    except OSError:
        return None
assert not any(opened(name, "a") for name in ("same", "edited", "made", "many/7.log"))
print(json.dumps({name: file.read() for name in sys.argv[2:] if (file := opened(name, "r"))}))
"""


@pytest.mark.parametrize("mechanism", [NAMESPACE, LANDLOCK])
def test_the_working_tree_shows_no_edit(project, monkeypatch, mechanism):
    if problem := why_unusable(mechanism):
        pytest.skip(problem)
    monkeypatch.setattr("harness.engines.local.confined.start.mechanism", lambda: mechanism)
    for name, text in (THEN | {".gitignore": "*.log"}).items():
        project.write(name, text)
    commit(project.folder)
    root = project.folder.resolve()
    for name in ("gone/x", "kind"):
        (root / name).unlink()
    (root / "gone").rmdir()
    many = {f"many/{number}.log": "" for number in range(1001)}
    for name, text in (many | NOW | IGNORED | NEEDED | {"venv/other": "now"}).items():
        project.write(name, text)
    cache = Cache(root / "hidden/cache")
    copy = ProjectCopy(Revision.find(root, "HEAD"), cache.folder("copy"), cache)
    replaced = replacements(copy, {cache.root, root / "venv/harness"})

    def read(folder):
        launch = Launch(["-c", READ, str(folder), *THEN, *NOW, *IGNORED, *NEEDED, "venv/other"])
        with Prefix(Path(sys.prefix), replaced=replaced).start(launch) as process:
            printed = process.read_line(60)
            assert printed, process.error_tail
        return json.loads(printed)

    assert read(root) == IGNORED | NEEDED | (THEN if mechanism == NAMESPACE else {"same": "0"})
    assert read(copy.tree) == THEN | IGNORED


@pytest.mark.engine
@pytest.mark.slow
def test_an_edit_is_found_behind_a_computed_path(project):
    project.engine = "local"
    own = "scripts: [edited.py, same.py]\ndata: data\nloaders: ld.py:make"
    project.matrix(f"axes: {{pillow: pillow==13.0.0}}\nsuites: []\n{own}")
    for name in ("edited", "same"):
        parts = (*project.folder.parts, f"{name}.cfg")
        project.write(f"{name}.py", f"import os\nprint(open(os.path.join{parts}).read())")
        project.write(f"{name}.cfg", "1")
    project.write("ld.py", "def make(root): return [[open(f'{root}/../edited.cfg').read()]]")
    project.write("data/a.txt", "")
    commit(project.folder)
    project.write("edited.cfg", "2")
    gate = project.json("run", "--against", "HEAD", *UNTIMED, status=1)["gate"]
    found = gate["regressions"] + gate["unchecked"]
    assert {row["case"].split("/")[1] for row in found} == {"edited", "make"}
