"""Tell whether GitLab may start a job in a pipeline. What cannot be known counts as "it may"."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

# True, False, or None if it depends on something that is not known.
Truth = bool | None

_TOKEN = r"""\$\{?\w+\}?|"[^"]*"|'[^']*'|/(?:\\.|[^/])*/\w*|[=!][=~]|&&|\|\||\w+|\S"""
# The words of `only` and `except` that name a kind of pipeline, and no branch.
_KINDS = (
    *("api", "branches", "chat", "external", "external_pull_requests", "merge_requests"),
    *("pipelines", "pushes", "schedules", "tags", "triggers", "web"),
)


@dataclass(frozen=True)
class Start:
    """One way to start a pipeline."""

    # The variables that are known. None is an unset one.
    variables: Mapping[str, str | None]
    # Its names in `only` and `except`.
    kinds: tuple[str, ...]


def may_run(job: Mapping[str, object], start: Start) -> bool:
    """Tell whether the job, or a `workflow`, may start without a click."""
    if "rules" in job:
        return _rules_allow(job["rules"], str(job.get("when", "")), start)
    if job.get("when") in ("manual", "never"):
        return False
    if "only" in job and _matches(job["only"], start) is False:
        return False
    excluded = job.get("except", [])
    # Any one key of `except` excludes the job.
    parts = [{k: v} for k, v in excluded.items()] if isinstance(excluded, dict) else [excluded]
    return not any(_matches(part, start) for part in parts)


def _rules_allow(rules: object, usual: str, start: Start) -> bool:
    for rule in flattened(rules):
        if not isinstance(rule, dict):
            return True
        holds = evaluate(str(rule["if"]), start.variables) if "if" in rule else True
        if holds and rule.keys() & {"changes", "exists"}:
            holds = None
        if holds is not False and rule.get("when", usual) not in ("manual", "never"):
            return True
        if holds:
            return False
    return False


def _matches(condition: object, start: Start) -> Truth:
    """Evaluate the value of `only` or `except`."""
    if not isinstance(condition, dict):
        refs = map(str, flattened(condition))
        return _any([ref in start.kinds if ref in _KINDS else None for ref in refs])
    found: list[Truth] = []
    for key, value in condition.items():
        if key == "refs":
            found.append(_matches(value, start))
        elif key == "variables":
            found.append(_any([evaluate(str(text), start.variables) for text in flattened(value)]))
        else:
            found.append(None)
    return _all(found)


def flattened(value: object) -> list[object]:
    if isinstance(value, list):
        return [item for each in value for item in flattened(each)]
    return [value]


def evaluate(expression: str, variables: Mapping[str, str | None]) -> Truth:
    return _evaluate(re.findall(_TOKEN, expression), variables)


def _evaluate(tokens: list[str], variables: Mapping[str, str | None]) -> Truth:
    for operator, combine in (("||", _any), ("&&", _all)):
        if len(parts := _split(tokens, operator)) > 1:
            return combine([_evaluate(part, variables) for part in parts])
    values = {"null": None, **{f"${name}": value for name, value in variables.items()}}
    values |= {token: token[1:-1] for token in tokens if token[0] in "\"'"}
    match tokens:
        case ["(", *inner, ")"]:
            return _evaluate(inner, variables)
        case [name] if name in values:
            return bool(values[name])
        case [left, "==" | "!=" as sign, right] if left in values and right in values:
            return (values[left] == values[right]) == (sign == "==")
        case [left, "=~" | "!~" as sign, pattern] if left in values and pattern.startswith("/"):
            found = _search(pattern, values[left] or "")
            return None if found is None else found == (sign == "=~")
    return None


def _search(pattern: str, text: str) -> Truth:
    body, _, flags = pattern[1:].rpartition("/")
    try:
        return bool(re.search(f"(?{flags}:{body})", text))
    except re.error:
        return None


def _split(tokens: list[str], operator: str) -> list[list[str]]:
    """Split at each operator that is outside parentheses."""
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if token == operator and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def _any(values: list[Truth]) -> Truth:
    if True in values:
        return True
    return None if None in values else False


def _all(values: list[Truth]) -> Truth:
    if False in values:
        return False
    return None if None in values else True
