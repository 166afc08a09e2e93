"""Parse floating versions: `latest`, `last:3` and ranges. A lock pins each to one release."""

import re
from typing import TYPE_CHECKING

from packaging.version import InvalidVersion, Version

from harness.errors import InputError

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

LATEST = "latest"
MOST_LAST = 100
_WORDS = {">=": "ge", "<=": "le", ">": "gt", "<": "lt", "!=": "ne", "~=": "near", "==": ""}
_CLAUSE = re.compile(r"(>=|<=|!=|~=|==|>|<|)(.*)", re.DOTALL)


def is_floating(version: str) -> bool:
    return version.startswith(LATEST) or is_range(version)


def is_range(version: str) -> bool:
    return not version.startswith("@") and bool(re.search(r"[<>=*,]", version))


def specifier(version: str) -> str:
    """Return what follows a package's name: a range as it is, and anything else after `==`."""
    return version if is_range(version) else f"=={version}"


def behind(version: str) -> int:
    """Count the newer releases that a version skips: 2 for `latest-2`."""
    return int(version.partition("-")[2] or 0) if version.startswith(LATEST) else 0


def spread(text: str) -> list[str]:
    """Expand `pillow==last:3` to three values, the oldest first. Leave any other value alone."""
    found = re.fullmatch(
        r"(.*?)\blast\s*:\s*(.*?)(\+pypi)?", text.strip(), re.DOTALL | re.IGNORECASE
    )
    if not found or "@" in text:
        return [text]
    if not re.fullmatch(r"\d{1,3}", found[2], re.ASCII) or not 1 <= int(found[2]) <= MOST_LAST:
        raise InputError(
            f"'{text}' needs a number from 1 to {MOST_LAST}.", "Write it as in last:3."
        )
    steps = (f"-{n}" if n else "" for n in reversed(range(int(found[2]))))
    return [f"{found[1]}{LATEST}{step}{found[3] or ''}" for step in steps]


def normalize(text: str) -> str:
    """Return the one spelling of a range: no spaces, and the lower bound first."""
    if re.fullmatch(rf"{LATEST}(-[1-9]\d?)?", text, re.ASCII):
        return text
    clauses = _clauses("".join(text.split()))
    try:
        _specifiers(clauses)
    except ValueError:
        raise InputError(
            f"'{text}' is not a range of versions.",
            "Write it as for pip, as in >=11,<13. Inside [ ] or { }, put it in quotes.",
        ) from None
    ordered = sorted(set(clauses), key=lambda c: ("=~>!<".index(c[0][0]), c[1]))
    return ",".join(map("".join, ordered))


def word(version: str) -> str:
    """Spell a version so that it is safe in a shell and in a glob: `>=11,<13` is `ge11.lt13`."""
    if not is_range(version):
        return version
    return ".".join(_WORDS[sign] + bound.replace("*", "x") for sign, bound in _clauses(version))


def allows(version: str, release: str) -> bool:
    if not is_range(version):
        return version.startswith(LATEST)
    try:
        return _specifiers(_clauses(version)).contains(Version(_numeric(release)), prereleases=True)
    except InvalidVersion:
        return False


def names_prerelease(version: str) -> bool:
    return is_range(version) and bool(_specifiers(_clauses(version)).prereleases)


def could_follow(version: str, release: str) -> bool:
    """Tell whether the floating version allows the release or a newer one."""
    if not is_range(version):
        return version == LATEST
    return all(
        allows(sign + bound, release) or allows(f"<{bound.removesuffix('.*')}", release)
        for sign, bound in _clauses(version)
        if sign in ("<", "<=", "==", "~=")
    )


def _clauses(text: str) -> list[tuple[str, str]]:
    matches = (_CLAUSE.fullmatch(clause) for clause in text.split(","))
    return [(found[1] or "==", found[2]) for found in matches if found]


def _specifiers(clauses: list[tuple[str, str]]) -> "SpecifierSet":
    from packaging.specifiers import SpecifierSet  # Slow to import.

    return SpecifierSet(",".join(sign + _numeric(bound) for sign, bound in clauses))


def _numeric(version: str) -> str:
    """Turn IJG's 9b into 9.2, because it follows 9 and is not a beta."""
    letter = re.fullmatch(r"(\d+)([a-z])", version)
    return f"{letter[1]}.{ord(letter[2]) - ord('a') + 1}" if letter else version
