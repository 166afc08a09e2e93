"""Find the earlier names of files and cases that were renamed since a git ref.

git's own record of renames is not enough. It knows nothing of a rename that is not staged, or of a
function's name, and it compares whole lines, of which a script has few.
"""

import ast
import keyword
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.experiment.against.copy import ProjectCopy
from harness.suites import Case

# Two texts are alike if they share this part of their words.
_ALIKE = 0.5
_IN_EVERY_SCRIPT = {*keyword.kwlist, "run"}


def earlier_file(path: Path, copy: ProjectCopy) -> Path:
    """Return the path, or if the ref lacks it, the deleted file that it was renamed from."""
    if copy.of(path).exists() or not path.is_file():
        return path
    if moved := copy.revision.moves.get(path.resolve()):
        return moved
    deleted = sorted(p for p in copy.changed if p.suffix == path.suffix and not p.exists())
    scores = {p: likeness(_text(copy.of(p)), _text(path)) for p in deleted if copy.of(p).is_file()}
    alike = [earlier for earlier, score in scores.items() if score >= _ALIKE]
    return max(alike, key=scores.__getitem__, default=path)


def renamed_cases(then: Sequence[Case], now: Sequence[Case], copy: ProjectCopy) -> dict[str, str]:
    """Map the id of each renamed script or loader to its id at the ref."""
    old_ids, new_ids = {case.id for case in then}, {case.id for case in now}
    removed = [case for case in then if case.script and case.id not in new_ids]
    added = [case for case in now if case.script and case.id not in old_ids]
    scores = {
        (new.id, old.id): _score(old, new, copy)
        for new in added
        for old in removed
        if old.suite == new.suite
    }
    found: dict[str, str] = {}
    for new_id, old_id in sorted(scores, key=scores.__getitem__, reverse=True):
        is_free = new_id not in found and old_id not in found.values()
        if is_free and scores[new_id, old_id] >= _ALIKE:
            found[new_id] = old_id
    return found


def likeness(first: str, second: str) -> float:
    """Return the share of their words that two texts have in common."""
    one, other = _words(first), _words(second)
    if not one and not other:
        return 1
    return 2 * (one & other).total() / (one + other).total()


def _score(old: Case, new: Case, copy: ProjectCopy) -> float:
    """Rate how alike two cases are. It is enough that one has taken the place of the other."""
    assert old.script
    assert new.script
    real = new.script.resolve()
    is_same_file = copy.real(old.script) in (real, copy.revision.moves.get(real))
    before, after = _text(old.script), _text(new.script)
    if old.loader and new.loader:
        was_replaced = is_same_file and _definition(after, old.loader.name) is None
        before = _definition(before, old.loader.name) or before
        after = _definition(after, new.loader.name) or after
    else:
        was_replaced = is_same_file
    score = likeness(before, after)
    return score + _ALIKE if was_replaced else score


def _definition(code: str, name: str) -> str | None:
    """Return the code of a top-level function or class, without its name."""
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.parse(code).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
                node.name = ""
                return ast.unparse(node)
    return None


def _words(text: str) -> Counter[str]:
    without_comments = re.sub(r"(?m)(^|\s)#.*", "", text)
    return Counter(w for w in re.findall(r"\w+", without_comments) if w not in _IN_EVERY_SCRIPT)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")
