"""Hide the secrets in one address."""

import re
from collections.abc import Iterator

from harness.redaction.forms import HIDDEN, KNOWN_FORM, SHARD, is_token

_HOST = re.compile(r"([\w.{},$*-]*|\[[\w:.]+\])(:\d+)?")
_FILE_NAME = re.compile(rf"[^=]*(?:{SHARD}|\.whl|\.conda)(?:\.metadata)?")
_COMMITS = re.compile(r"[\da-f]{7,40}(?:\.{2,3}[\da-f]{7,40})?")
_BEFORE_COMMIT = ("commit", "commits", "compare", "tree", "blob", "resolve")
# PyPI keeps a file under its hash.
_FILE_HASH = re.compile(r"/packages/[\da-f]{2}/[\da-f]{2}/[\da-f]{60}$")
# `${NAME}` stands for a secret, and is none.
_PUBLIC_END = re.compile(
    r"(?:[#&](?:egg|subdirectory|sha256)=[\w./\[\],-]+|[?&]\w+=\$\{\w+\})*[#?]?"
)
_PUBLIC_LOGIN = re.compile(r"(?:(?:[a-z_-]{1,16}\d?:|\$\{\w+\}:)?\$\{\w+\}@)?")
# The parts that the paths of all indexes share. Any other part may be a token.
_LAYOUT = re.compile(
    r"\+?simple|pypi|api|v\d|packages|whl|wheels|cpu|cu\d+|conda(?:-forge)?|t|\$\{\w+\}|"
)

# The host and the start of the path, up to each part that may be a token.
private_paths: set[tuple[str, ...]] = set()


def redact_address(address: str, strict: bool = True) -> str:
    """Redact one whole address. Without `strict`, only what has the form of a secret is hidden."""
    scheme, login, host, path, rest = _split(address)
    if not _HOST.fullmatch(host) or (not path and "@" in rest):
        return f"{scheme}://{HIDDEN}"
    is_ssh_user = scheme.endswith("ssh") and re.fullmatch(r"[\w.-]{1,32}@", login)
    if not is_ssh_user and not _PUBLIC_LOGIN.fullmatch(login):
        login = f"{HIDDEN}@"
    if not _is_public_end(path, rest):
        rest = f"?{HIDDEN}"
    if not scheme.endswith("file"):
        path = redact_path(path, host if strict else "")
    *labels, last = host.split(".")
    host = ".".join([*(HIDDEN if is_token(label) else label for label in labels), last])
    return f"{scheme}://{login}{host}{path}{rest}"


def redact_path(path: str, host: str | None) -> str:
    """Hide the parts that may be tokens. `host` is None if it may be any host."""
    parts, shown = path.split("/"), []
    for number, part in enumerate(parts):
        start = tuple(parts[: number + 1])
        is_last = number == len(parts) - 1
        before = parts[number - 1] if number else ""
        name, _, ref = part.partition("@")
        is_commit = before in _BEFORE_COMMIT and _COMMITS.fullmatch(part)
        if any(each[1:] == start and host in (None, each[0]) for each in tuple(private_paths)):
            is_secret = True
        elif is_commit or _FILE_HASH.search("/".join(start)):
            is_secret = False
        elif is_last and _FILE_NAME.fullmatch(part):
            is_secret = part != KNOWN_FORM.sub(HIDDEN, part)
        else:
            is_conda_token = before == "t" and not is_last
            is_secret = is_conda_token or is_token(name if _COMMITS.fullmatch(ref) else part)
        shown.append(HIDDEN if is_secret else part)
    return "/".join(shown)


def remember_path(address: str) -> None:
    """From now on, hide each part of this path that indexes do not usually have."""
    scheme, _, host, path, _ = _split(address)
    if scheme.startswith(("git", "file")):
        return
    parts = path.split("/")
    for number, part in enumerate(parts):
        if not _LAYOUT.fullmatch(part) and not _FILE_NAME.fullmatch(part):
            private_paths.add((host, *parts[: number + 1]))


def password(address: str) -> str:
    login = _split(address)[1].removesuffix("@")
    return login.partition(":")[2]


def possible_tokens(address: str) -> Iterator[str]:
    """Yield the user, the values of the query, and the parts of the path that look like tokens."""
    _, login, _, path, rest = _split(address)
    yield login.removesuffix("@").partition(":")[0]
    if not _is_public_end(path, rest):
        yield from re.findall(r"=([^&#;]+)", rest)
    for part, shown in zip(path.split("/"), redact_path(path, "").split("/"), strict=True):
        if shown == HIDDEN:
            yield part


def _is_public_end(path: str, rest: str) -> bool:
    """Errors often link to a heading in a manual, as in data.html#memory-pinning."""
    is_heading = path.endswith(".html") and re.fullmatch(r"#[\w.-]+", rest) and not is_token(rest)
    return bool(is_heading or _PUBLIC_END.fullmatch(rest))


def _split(address: str) -> tuple[str, str, str, str, str]:
    """Return the scheme, the login with its `@`, the host, the path, and the query or fragment."""
    scheme, _, after = address.partition("://")
    place = re.split(r"[?#;]", after, maxsplit=1)[0]
    first = place.partition("/")[0]
    if "@" in first:
        login = first[: first.rindex("@") + 1]
    elif ":" in first and not re.fullmatch(r"(?:[^:]+|\[.*\]):\d+|\[.*\]", first):
        login = place[: place.rfind("@") + 1]  # The password holds a slash.
    else:
        login = ""
    host, slash, path = place[len(login) :].partition("/")
    return scheme, login, host, slash + path, after[len(place) :]
