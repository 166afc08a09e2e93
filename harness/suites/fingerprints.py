"""Short hashes that tell whether a case still does the same work."""

import ast
import hashlib
import itertools
import json
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

_IMPORT = re.compile(rb"^[ \t]*((?:from +\S+ +)?import +(?:\([^)]*\)|.+))", re.MULTILINE)
_DYNAMIC_IMPORTS = (
    *("import_module", "__import__", "spec_from_file_location", "SourceFileLoader"),
    *("run_path", "run_module", "exec"),
)


def of_value(value: object) -> str:
    return _hash(json.dumps(value, sort_keys=True).encode())


def of_file(path: Path) -> str:
    return _hash(path.read_bytes())


def of_script(script: Path, python_path: Sequence[Path] = ()) -> str:
    """Hash a script. If it imports local modules, add `+` and one hash of them all."""
    own, *modules = map(of_file, source_files(script, python_path))
    return f"{own}+{of_value(modules)}" if modules else own


def source_files(script: Path, python_path: Sequence[Path] = ()) -> list[Path]:
    """List the script, then each local module that it may import, directly or not."""
    found, roots = [script.resolve()], [script.resolve().parent, *python_path]
    searched, tried = None, set(found)
    # A module may add a folder to `sys.path`, in which earlier imports are then found.
    while searched != len(roots):
        searched = len(roots)
        for source in found:  # The list grows as it is read.
            for path in _imported(source, roots):
                if path not in tried and os.path.isfile(path) and os.access(path, os.R_OK):
                    found.append(path)
                tried.add(path)
    return found


def _imported(source: Path, roots: list[Path]) -> Iterator[Path]:
    """Yield each file that a file may import. Add to `roots` what it may put on the path."""
    code = source.read_bytes()
    # A cell's Python may know syntax that ours does not. Then the imports are read one by one.
    nodes = _nodes(code) or [node for text in _IMPORT.findall(code) for node in _nodes(text)]
    used = {getattr(node, key, None) for node in nodes for key in ("id", "attr")}
    is_dynamic = not used.isdisjoint(_DYNAMIC_IMPORTS)
    if is_dynamic or {"sys", "path"} <= used or "addsitedir" in used:
        roots += [path for path in _named_folders(nodes, source, roots) if path not in roots]
    if is_dynamic:
        # The name may be computed, so any module near it counts.
        yield from (path for root in (*roots, source.parent) for path in sorted(root.glob("*.py")))
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            package, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
            bases = [source.parents[min(level, len(source.parents)) - 1]] if level else roots
            for base, alias in itertools.product(bases, node.names):
                names = f"{package}.{alias.name}".strip(".").split(".")
                for end in range(len(names)):
                    yield from _module_files(base.joinpath(*names[: end + 1]))


def _nodes(code: bytes) -> list[ast.AST]:
    """List the nodes of the code, or none if it cannot be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _module_files(module: Path) -> list[Path]:
    if module.name == "*":
        return sorted(module.parent.glob("*.py"))
    compiled = sorted(module.parent.glob(f"{module.name}.*so"))
    return [module / "__init__.py", Path(f"{module}.py"), *compiled]


def _named_folders(nodes: list[ast.AST], source: Path, roots: list[Path]) -> list[Path]:
    """List the folders that a file's strings name, as paths, parts of paths or packages."""
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    texts = [text for text in dict.fromkeys(texts) if re.fullmatch(r"[\w ./-]{1,200}", text)]
    found = [*roots, source.parent]
    for base in found:  # The list grows as it is read.
        for text in texts:
            for path in (base / text, base / text.strip("./").replace(".", "/")):
                is_module = path.suffix == ".py" or os.path.isfile(f"{path}.py")
                folder = path.parent if is_module and not os.path.isdir(path) else path
                if not os.path.isdir(folder):
                    continue
                folder = folder.resolve()
                if folder not in found and any(map(folder.is_relative_to, roots)):
                    found.append(folder)
    return list(dict.fromkeys(found))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
