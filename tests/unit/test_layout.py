"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from collections import Counter, defaultdict

from support import ROOT

MOST_MODULES = 16
SOURCES = sorted((ROOT / "harness").rglob("*.py"))


def public_types(source):
    """Yield each class, and each alias or NewType, whose name is in CapWords."""
    for node in ast.parse(source).body:
        if isinstance(node, ast.ClassDef):
            name = node.name
        elif isinstance(node, ast.Assign):
            name = ast.unparse(node.targets[0])
        elif isinstance(node, ast.AnnAssign):
            name = ast.unparse(node.target)
        else:
            continue
        if re.fullmatch(r"[A-Z]\w*[a-z]\w*", name):
            yield name


def test_no_public_type_name_is_defined_twice():
    places = defaultdict(list)
    for path in SOURCES:
        for name in public_types(path.read_text()):
            places[name].append(str(path.relative_to(ROOT)))
    assert {"Cell", "Environment", "Target"} < set(places)
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_no_folder_holds_too_many_modules():
    counts = Counter(str(path.parent.relative_to(ROOT)) for path in SOURCES)
    assert counts["harness/cli"] > 1
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}
