"""Find where `fast_images.install()` goes, and where the module goes so that it is found."""

import ast
import itertools
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.commands.tune.patch.files import Edit, SourceFile
from harness.probe.protocol.patching import SourceFacts
from harness.shipped import PACKAGE

NAME = "fast_images"
FAST_IMAGES = PACKAGE / f"{NAME}.py"
# The fields in which a node of `ast` has a name.
_NAME_FIELDS = ("id", "name", "asname", "module")


@dataclass(frozen=True)
class Install:
    file: SourceFile
    edit: Edit
    # The path of fast_images.py. It may be there already.
    module: Path


def plan_install(entry: Path, source: SourceFacts, exact: bool, may_be_imported: bool) -> Install:
    """With `may_be_imported`, the user's program may load the file in another way than we did."""
    file = SourceFile(entry)
    # Python follows a link to a script, and not one to a module.
    folder = file.path.parent if source["is_script"] else entry.parent.resolve()
    name = _free_name(folder, file)
    lines = [f"import {name}"]
    if source["package"]:
        lines = [f"from . import {name}"]
    elif may_be_imported:
        lines = ["if __package__:", f"    from . import {name}", "else:", f"    import {name}"]
    lines += ["", f"{name}.install(exact=True)" if exact else f"{name}.install()"]

    after = _last_line_of_imports(file)
    if after and (len(lines) > 3 or not file.line(after).startswith(("import ", "from "))):
        lines.insert(0, "")
    if file.line(after + 1).strip():
        lines.append("")
    newline = file.newline(after)
    text = "".join(line + newline for line in lines)
    if after and not file.line(after).endswith(("\n", "\r")):
        text = newline + text
    if any(line.startswith(b"\t") for line in file.lines):
        text = text.replace("    ", "\t")
    offset = file.offset(after + 1)
    return Install(file, Edit(offset, offset, text), folder / f"{name}.py")


def _free_name(folder: Path, file: SourceFile) -> str:
    """Never overwrite or hide something of the user's. An equal fast_images.py is used as it is."""

    def is_free(name: str) -> bool:
        path = folder / f"{name}.py"
        if path.is_file() and path.read_bytes() == FAST_IMAGES.read_bytes():
            return True
        fields = (getattr(node, f, None) for node in ast.walk(file.tree) for f in _NAME_FIELDS)
        is_taken = path.exists() or path.is_symlink() or (folder / name).exists()
        return not is_taken and name not in fields

    names = itertools.chain([NAME], (f"{NAME}_{number}" for number in itertools.count(2)))
    return next(filter(is_free, names))


def _last_line_of_imports(file: SourceFile) -> int:
    """Return the line after which the new lines go. It is 0 for the top of the file.

    fast_images imports torch and NumPy, so it must follow what the file does to prepare for them.
    """
    body, places = file.tree.body, []
    is_wanted = has_libraries = False
    for number, statement in enumerate(body):
        # A helper may come before the real imports.
        if isinstance(statement, ast.FunctionDef) and not has_libraries:
            continue
        if _begins_work(statement):
            break
        has_libraries |= _imports_library(statement)
        is_wanted |= _is_preamble(statement, is_first=number == 0)
        end = statement.end_lineno or statement.lineno
        # After a semicolon, the line goes on.
        if is_wanted and all(later.lineno > end for later in body[number + 1 : number + 2]):
            places.append(end)
            is_wanted = False
    if not places:
        # A shebang and the name of an encoding must stay at the top.
        comments = itertools.takewhile(lambda line: line.startswith(b"#"), file.lines)
        return len(list(comments))
    # The lines on both sides of the place become part of the patch.
    clean = [place for place in places if not file.shows_secret(place, place + 1)]
    return (clean or places)[-1]


def _imports_library(statement: ast.stmt) -> bool:
    modules = []
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append(node.module or "")
    return any(name.partition(".")[0] not in sys.stdlib_module_names for name in modules)


def _is_preamble(statement: ast.stmt, is_first: bool) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return is_first
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            return True
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
            return ast.unparse(node.value) == "os.environ"
    return False


def _begins_work(statement: ast.stmt) -> bool:
    """Tell whether the program's own work begins here, and so may open an image."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.For | ast.While):
        return True
    if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
        return True
    names = (
        getattr(node, "attr", None) or getattr(node, "id", None) for node in ast.walk(statement)
    )
    return not {"open", "DataLoader"}.isdisjoint(names)
