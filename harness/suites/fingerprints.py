"""Short hashes that tell whether a case still does the same work."""

import ast
import hashlib
import itertools
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

_MOST_FILES_IN_FOLDER = 2000


def of_value(value: object) -> str:
    return _hash(json.dumps(value, sort_keys=True).encode())


def of_script(script: Path) -> str:
    """Hash a script. If it imports local modules, add `+` and one hash of them all."""
    own, *modules = (_hash(path.read_bytes()) for path in _source_files(script))
    return f"{own}+{of_value(modules)}" if modules else own


def same_work(first: str, second: str) -> bool:
    """Compare two fingerprints. Older runs lack the hash of a script's modules, so any matches."""
    return first == second or first.partition("+")[0] == second or second.partition("+")[0] == first


def of_named_files(script: Path) -> str:
    """Hash the sizes and times of the files beside a script that its code names, such as images.

    It holds only on one machine, so runs do not store it. Unnamed files may be logs.
    """
    sources = _source_files(script)
    text = "\n".join(path.read_text(encoding="utf-8", errors="replace") for path in sources)
    found = {}
    for path in set(sources[0].parent.iterdir()) - set(sources):
        name = re.escape(path.stem if path.suffix == ".py" else path.name)
        if re.search(rf"(?<!\w){name}(?!\w)", text) or (path.suffix and f"*{path.suffix}" in text):
            inside = itertools.islice(path.rglob("*"), _MOST_FILES_IN_FOLDER)
            stats = (each.stat() for each in (path, *inside) if each.is_file())
            found[str(path)] = sorted((stat.st_size, stat.st_mtime_ns) for stat in stats)
    return of_value(found)


def _source_files(script: Path) -> list[Path]:
    """List the script, then each local module that it imports, directly or not."""
    found = [script.resolve()]
    for source in found:  # The list grows as it is read.
        for module in _imported(source, found[0].parent):
            for path in (module / "__init__.py", Path(f"{module}.py")):
                if path not in found and os.path.isfile(path) and os.access(path, os.R_OK):
                    found.append(path)
    return found


def _imported(source: Path, root: Path) -> Iterator[Path]:
    """Yield the path, without `.py`, of each module and package that a file's imports may load."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return  # The cell's Python reports it.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
            base = source.parents[min(level, len(source.parents)) - 1] if level else root
            for alias in node.names:
                names = f"{package}.{alias.name}".strip(".").split(".")
                yield from (base.joinpath(*names[: end + 1]) for end in range(len(names)))


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
