"""Files and folders as people keep them: git applies the patch, and the script runs."""

import codecs
import subprocess
import sys
from contextlib import chdir

import pytest

from harness.commands.tune.patch.install import FAST_IMAGES
from harness.commands.tune.patch.write import write_patch
from harness.probe.protocol.loaders import Setting
from harness.suites.references import Reference

SCRIPT = '''\
#!/usr/bin/env python
"""Träning."""
from __future__ import annotations
import os
os.environ["OMP_NUM_THREADS"] = "1"
from PIL import Image

def main():
    print(Image.open.__module__)

if __name__ == "__main__":
    main()
'''
ADDED = "import fast_images\n\nfast_images.install()\n"
PATCHED = SCRIPT.replace("import Image\n", f"import Image\n{ADDED}")
FORMS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "latin-1": lambda text: text.replace("\n", "\n# coding: latin-1\n", 1).encode("latin-1"),
}


def put(path, data=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(SCRIPT.encode() if data is None else data)
    return path


def patch(folder, script, fast="fast", **found):
    """Write the patch in a folder, and run the commands that the user is given."""
    source = {"entry": script.name, "is_script": True, "package": "", "arguments": {}, **found}
    before = script.read_bytes()
    with chdir(folder):
        loader = Reference(script, "make")
        written = write_patch(folder / "results", loader, {"source": source}, Setting(), fast)
    assert script.read_bytes() == before
    for line in written.lines:
        subprocess.run(line, shell=True, cwd=folder, check=True)
    return written


def python(folder, *words):
    done = subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


@pytest.mark.parametrize("form", FORMS)
def test_a_file_keeps_its_form(tmp_path, form):
    script = put(tmp_path / "train.py", FORMS[form](SCRIPT))
    script.chmod(0o755)
    patch(tmp_path, script)
    assert script.read_bytes() == FORMS[form](PATCHED)
    assert script.stat().st_mode & 0o100
    assert (tmp_path / "fast_images.py").read_bytes() == FAST_IMAGES.read_bytes()


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        (".", "src/train.py"),
        ("my project", 'dät "a"/tr ain.py'),
        ("proj", "train.py"),
        ("proj", "proj/train.py"),
        ("a", "train.py"),
        ("proj/configs", "../train.py"),
    ],
)
def test_the_patch_applies_in_any_folder_of_a_repository(tmp_path, folder, name):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    script = put(tmp_path / folder / name).resolve()
    script.chmod(0o755)
    written = patch(tmp_path / folder, script)
    assert (written.path is None) == name.startswith("..")
    assert script.stat().st_mode & 0o100
    assert python(tmp_path / folder, name) == "fast_images"


def test_a_file_in_a_folder_runs_alone_and_as_part_of_a_package(tmp_path):
    patch(tmp_path, put(tmp_path / "pkg/train.py"))
    assert python(tmp_path, "-m", "pkg.train") == "pkg.fast_images"


def test_a_module_imports_from_its_package(tmp_path):
    script = put(tmp_path / "pkg/train.py")
    patch(tmp_path, script, "exact", is_script=False, package="pkg")
    assert "from . import fast_images\n\nfast_images.install(exact=True)\n" in script.read_text()
    assert python(tmp_path, "-m", "pkg.train") == "pkg.fast_images"


def test_a_linked_script_is_patched_where_it_is(tmp_path):
    (tmp_path / "train.py").symlink_to(put(tmp_path / "src/train.py"))
    patch(tmp_path, tmp_path / "train.py")
    assert (tmp_path / "train.py").is_symlink()
    assert python(tmp_path, "train.py") == "fast_images"


def test_another_fast_images_is_kept_and_an_equal_one_is_used(tmp_path):
    own = put(tmp_path / "fast_images.py", b"mine = 1\n")
    for name in ("train.py", "other.py"):
        patch(tmp_path, put(tmp_path / name))
        assert python(tmp_path, name) == "fast_images_2"
    assert own.read_bytes() == b"mine = 1\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import os\ndef f(): 0\nimport a\n", f"import os\ndef f(): 0\nimport a\n{ADDED}"),
        ("import os", f"import os\n{ADDED}"),
        ("import os; x = (\n1)\ny = 2\n", f"import os; x = (\n1)\n\n{ADDED}\ny = 2\n"),
        ("#!/bin/python\ndef f(): pass\n", f"#!/bin/python\n\n{ADDED}\ndef f(): pass\n"),
        ("import a\nb = a.open()\nimport c\n", f"import a\n{ADDED}\nb = a.open()\nimport c\n"),
        ("try:\n import a\nfinally:\n a = 0\n", f"try:\n import a\nfinally:\n a = 0\n\n{ADDED}"),
    ],
)
def test_the_lines_follow_the_imports_and_precede_any_use(tmp_path, text, expected):
    script = put(tmp_path / "train.py", text.encode())
    patch(tmp_path, script)
    assert script.read_text() == expected


def test_a_password_beside_the_imports_stays_out_of_the_patch(tmp_path):
    text = b'import os\nimport sys\nURL = "https://me:hunter2secret@example.com/x"\n'
    written = patch(tmp_path, put(tmp_path / "train.py", text))
    assert b"hunter2secret" not in written.path.read_bytes()
