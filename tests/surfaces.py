"""Read what each release gave its users, and compare today's product with it.

The files under `tests/released/` are never edited: a new format or a new release gets a new folder
beside them. The tests are in `tests/integration/released/`, and allow additions.
"""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs
import pytest
from support import ROOT

RELEASED = ROOT / "tests/released"
SURFACES = sorted(RELEASED.glob("surface-*"))
# An option's names and its value, in --help. Two spaces or a new line come before its text.
OPTION = re.compile(r"^  (-[\w-]+(?:(?:, | / )-[\w-]+)*)(?: (\S+))?", re.MULTILINE)
# Whether these hold anything depends on which cell is recommended, and that choice may improve.
MAY_BE_EMPTY = re.compile(r"\.ties\[\]\.|\.faster_with_other_pixels\.")


def release_of(surface):
    return surface.name.removeprefix("surface-")


every_surface = pytest.mark.parametrize("surface", SURFACES, ids=release_of)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def each(name):
    """Return each release's entries of a recorded file as test parameters, with their marks."""
    return [
        pytest.param(
            surface,
            entry,
            id=f"{release_of(surface)}-{key}",
            marks=[getattr(pytest.mark, mark) for mark in entry.get("marks", ())],
        )
        for surface in SURFACES
        for key, entry in read_json(surface / name).items()
    ]


def differences(then, now, path=""):
    """List what `now` has lost or changed. A mapping may have more keys than it had."""
    if path == ".written":
        return [f"{name} is no longer written" for name in then if name not in now]
    if isinstance(then, dict) and isinstance(now, dict):
        lost = [f"{path}.{key} is gone" for key in then if key not in now]
        pairs = [(then[key], now[key], f"{path}.{key}") for key in then if key in now]
        return lost + [line for pair in pairs for line in differences(*pair)]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = [(old, now[n], f"{path}[{n}]") for n, old in enumerate(then)]
        return [line for pair in pairs for line in differences(*pair)]
    expected = pytest.approx(then, rel=1e-6) if isinstance(then, float) else then
    same = now == expected and isinstance(now, bool) == isinstance(then, bool)
    return [] if same else [f"{path} was {then!r}, and is {now!r}"]


def key_paths(value, path=""):
    """Return the keys at every depth, as in `.results[].ratio`."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if isinstance(value, dict):
        inner = {found for key in value for found in key_paths(value[key], f"{path}.{key}")}
        return inner | {f"{path}.{key}" for key in value}
    return set()


def lost_keys(keys, document):
    """List the recorded key paths that the document lacks."""
    found = key_paths(document)
    parents = {path.rpartition(".")[0] for path in found}
    empty = [path for path in keys if path.rpartition(".")[0] not in parents]
    return sorted(set(keys) - found - set(filter(MAY_BE_EMPTY.search, empty)))


def options(help_text):
    """Map each flag to None if it takes no value, or else to its choices, if it has any."""
    found = {}
    for names, value in OPTION.findall(help_text):
        choices = value.strip("[]").split("|") if re.fullmatch(r"\[.+\|.+\]", value) else []
        found |= dict.fromkeys(re.findall(r"-[\w-]+", names), choices if value else None)
    return found


def signatures(source):
    """Describe `__all__`, and the bases and public methods of the classes that it names."""
    body = ast.parse(source).body
    assigned = {ast.unparse(n.targets[0]): n.value for n in body if isinstance(n, ast.Assign)}
    names = ast.literal_eval(assigned["__all__"])
    found = {name: {} for name in names}
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name in names:
            methods = [item for item in node.body if isinstance(item, ast.FunctionDef)]
            found[node.name] = {
                "bases": [ast.unparse(base) for base in node.bases],
                **{m.name: parameters(m.args) for m in methods if not re.match("_[^_]", m.name)},
            }
    return found


def parameters(arguments):
    """Map each parameter to its position, or None if it is keyword-only, and its default."""
    ordered = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(ordered) - len(arguments.defaults)) + arguments.defaults
    rows = [
        *zip(ordered, range(len(ordered)), defaults, strict=True),
        *((a, None, d) for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)),
    ]
    return {
        argument.arg: {"default": default and ast.unparse(default)}
        | ({} if position is None else {"position": position})
        for argument, position, default in rows
    }


def shell(folder, script, **variables):
    """Run a script in a folder, with this checkout as the `imgmatrix` command."""
    env = {
        "IMGMATRIX_CACHE": platformdirs.user_cache_dir("imgmatrix"),
        **os.environ,
        "PYTHONPATH": str(ROOT),
        **variables,
    }
    with tempfile.TemporaryDirectory() as programs:
        program = Path(programs, "imgmatrix")
        program.write_text('#!/bin/sh\nexec python -m harness "$@"\n')
        program.chmod(0o755)
        env["PATH"] = os.pathsep.join([programs, os.path.dirname(sys.executable), env["PATH"]])
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout
