"""Hide secrets in all that is stored, printed or logged.

Some secrets show by their form, as a password in an address does. The others must be known: whoever
reads an input that may hold one passes it to `remember_addresses` or `remember_variables`.
`reset` begins with the variables of this process.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TextIO, TypeVar
from urllib.parse import quote, unquote

T = TypeVar("T")

HIDDEN = "***"
SCHEME = r"[A-Za-z][A-Za-z0-9+]{0,15}://"
SHARD = r"\.(?:tar|tgz|tbz2?|txz|tzst|zip)(?:\.(?:gz|bz2|xz|zstd?))?"

# A shorter value, such as "true", is hidden only beside its name or in its address.
_SHORTEST = 6
# A shorter secret, or one of plain words, may also be a name. It is hidden in text, and not in ids.
_LONG = 12
_PLAIN_WORDS = re.compile(r"[a-z _./-]+\d{0,4}")

# The punctuation at its end belongs to the sentence.
_ADDRESS = re.compile(rf"""{SCHEME}[^\s\0-\x1f<>"`]*[^\s\0-\x1f<>"`'.,:;)\]]""")
# urllib3 names the path of a failed request apart from its host.
_LONE_PATH = re.compile(r"(?<=with url: )/\S*")
_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRETS?|PASS(?:WORD|WD|PHRASE)|CREDENTIALS?|COOKIE|(?<!CACHE_)KEY|AUTHORIZATION"
    r"|(?<![A-Z])(?:AUTH|PASS|PAT|CREDS?|JWT|DSN|SAS|BEARER|SIGNATURE)|_PWD?)(?![A-Z])"
)
_ASSIGNMENT = re.compile(r"""(?<![\w/])([A-Z][A-Z0-9_]{2,60})=(?:'[^'\n]*'|"[^"\n]*"|[^\s'"`]+)""")
_KNOWN_FORM = re.compile(
    r"\b(?:hf_|gh[pousr]_)[A-Za-z0-9]{20,}|\b(?:github_pat_|glpat-|pypi-Ag|xox[abp]-)[\w-]{16,}"
    r"|\bA[KS]IA[A-Z0-9]{16}\b|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+"
    r"|(?<=Bearer )[\w.~+/=-]{8,}|(?<=Authorization: Basic )[\w+/=]+"
)
_NAMED_SECRET = re.compile(r"(?i:token|key|secret|password|sig\w*)=|(?:-[\dA-Fa-f]{4}){4}")
_WORDS = re.compile(r"[a-z]{1,23}|(?:[A-Z][a-z]{2,})+\d{0,4}")
_FILE_NAME = re.compile(rf"[^=]*(?:{SHARD}|\.whl|\.conda)(?:\.metadata)?")
_COMMITS = re.compile(r"[\da-f]{7,40}(?:\.{2,3}[\da-f]{7,40})?")
_BEFORE_COMMIT = ("commit", "commits", "compare", "tree", "blob", "resolve")
# `${NAME}` stands for a secret, and is none.
_PUBLIC_END = re.compile(
    r"(?:[#&](?:egg|subdirectory|sha256)=[\w./\[\],-]+|[?&]\w+=\$\{\w+\})*[#?]?"
)
_PUBLIC_LOGIN = re.compile(r"(?:(?:[a-z_-]{1,16}\d?:|\$\{\w+\}:)?\$\{\w+\}@)?")
_SWITCH = re.compile(r"(?i)\d{0,3}|true|false|yes|no|on|off|none")
# The parts that the paths of all indexes share. Any other part may be a token.
_LAYOUT = re.compile(
    r"\+?simple|pypi|api|v\d|packages|whl|wheels|cpu|cu\d+|conda(?:-forge)?|t|\$\{\w+\}|"
)
# The keys of a document that hold free text, even if it is only one word.
_TEXT_KEYS = ("text", "reason", "details", "message")

_secrets: set[str] = set()
# The host and the start of the path, up to each part that may be a token.
_private_paths: set[tuple[str, ...]] = set()


def redact(text: str) -> str:
    """Return the text without its secrets. To shorten a text, redact it first."""
    return _redact(text, is_prose=True)


def redact_json(value: T) -> T:
    """Copy a JSON value or a dataclass without its secrets. Ids, hashes and numbers stay."""
    redacted: T = _redact_json(value, "")
    return redacted


def redact_variables(variables: Mapping[str, T]) -> dict[str, T | str]:
    """Return a cell's variables with their secrets hidden, and hide those everywhere from now."""
    remember_variables(variables)
    shown: dict[str, T | str] = dict(variables)
    for name, value in variables.items():
        if isinstance(value, str):
            is_secret = _is_secret_variable(name, value) or _is_lone_token(value)
            shown[name] = HIDDEN if is_secret else _redact(value, is_prose=False)
    return shown


class RedactingStream:
    """Stands in for standard error, to which libraries and Python itself write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(redact(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def redact_address(address: str, strict: bool = True) -> str:
    """Redact one whole address. Without `strict`, only what has the form of a secret is hidden."""
    scheme, login, host, path, rest = _split(address)
    if not re.fullmatch(r"([\w.{},$*-]*|\[[\w:.]+\])(:\d+)?", host) or (not path and "@" in rest):
        return f"{scheme}://{HIDDEN}"
    is_ssh_user = scheme.endswith("ssh") and re.fullmatch(r"[\w.-]{1,32}@", login)
    if not is_ssh_user and not _PUBLIC_LOGIN.fullmatch(login):
        login = f"{HIDDEN}@"
    if not _PUBLIC_END.fullmatch(rest):
        rest = f"?{HIDDEN}"
    if not scheme.endswith("file"):
        path = _redact_path(path, host if strict else "")
    *labels, last = host.split(".")
    host = ".".join([*(HIDDEN if _is_token(label) else label for label in labels), last])
    return f"{scheme}://{login}{host}{path}{rest}"


def holds_secret(text: str) -> bool:
    """Tell whether the text has an address with a password or a token."""
    addresses = _ADDRESS.findall(text)
    return any(_hide_known(redact_address(each, False), False) != each for each in addresses)


def remember_addresses(text: str) -> None:
    """Hide from now what may be a secret in the addresses of an index, a proxy or a package.

    A token in a path can look like a word, so only the usual parts of such a path are shown.
    """
    for address in _ADDRESS.findall(text):
        _remember_tokens(address)
        scheme, _, host, path, _ = _split(address)
        if scheme.startswith(("git", "file")):
            continue
        parts = path.split("/")
        for number, part in enumerate(parts):
            if not _LAYOUT.fullmatch(part) and not _FILE_NAME.fullmatch(part):
                _private_paths.add((host, *parts[: number + 1]))


def remember_variables(variables: Mapping[str, object]) -> None:
    """Hide from now the secrets among the variables that a user gave a cell."""
    for name, value in variables.items():
        if isinstance(value, str):
            _remember_variable(name, value)
            for address in _ADDRESS.findall(value):
                _remember_tokens(address)
            if _is_lone_token(value):
                _remember(value)


def reset() -> None:
    """Forget the inputs of an earlier command, and remember the variables of this process."""
    _secrets.clear()
    _private_paths.clear()
    _redact_word_of_json.cache_clear()
    for name, value in os.environ.items():
        _remember_variable(name, value)


def _remember_variable(name: str, value: str) -> None:
    if _is_secret_variable(name, value):
        _remember(value)
    if re.search("INDEX|FIND_LINKS|ENDPOINT|CHANNEL", name):
        remember_addresses(value)
    if name.upper().endswith("PROXY") and "://" not in value:
        value = f"http://{value}"
    for address in _ADDRESS.findall(value):
        _remember(_split(address)[1][:-1].partition(":")[2])


def _remember_tokens(address: str) -> None:
    """Remember the tokens of an address, since a server or a tool may quote them alone."""
    _, login, _, path, rest = _split(address)
    user, _, password = login[:-1].partition(":")
    _remember(password)
    values = re.findall(r"=([^&#;]+)", "" if _PUBLIC_END.fullmatch(rest) else rest)
    parts = zip(path.split("/"), _redact_path(path, "").split("/"), strict=True)
    for token in (user, *values, *(part for part, shown in parts if shown == HIDDEN)):
        if len(token) >= _LONG and not _WORDS.fullmatch(token):
            _remember(token)


def _remember(secret: str) -> None:
    """Remember it in each spelling that a message may have."""
    if re.fullmatch(r"\$\{\w+\}", secret):
        return
    for line in (secret, *secret.splitlines()):
        text = line.strip()
        forms = (text, unquote(text), repr(text)[1:-1], json.dumps(text)[1:-1])
        for form in (*forms, quote(text, safe="", errors="replace")):
            if len(text) >= _SHORTEST and len(form) >= _SHORTEST and HIDDEN not in form:
                _secrets.add(form)


def _is_secret_variable(name: str, value: str) -> bool:
    # SSH_AUTH_SOCK and its like name a file, which is no secret itself.
    is_file = os.path.isabs(value) and os.path.exists(value)
    return bool(_SECRET_NAME.search(name.upper())) and not _SWITCH.fullmatch(value) and not is_file


def _is_lone_token(value: str) -> bool:
    is_word = re.fullmatch(r"[\w+=-][\w+/=.-]*", value) and not value.isdigit()
    has_prefix = value.startswith(("hf_", "ghp_", "glpat-", "sk-", "xox")) and not value.islower()
    return bool(is_word) and (has_prefix or _is_token(value))


def _is_token(word: str) -> bool:
    """Tell whether it has a long run that is no word, or letters and digits in quick turns."""
    runs = re.findall(r"[A-Za-z\d]{16,}", word)
    if _NAMED_SECRET.search(word) or not all(map(_WORDS.fullmatch, runs)):
        return True
    return len(re.findall(r"[A-Za-z]\d+(?=[A-Za-z])|[a-z][A-Z](?![a-z]{2})", word)) >= 4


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


def _redact_path(path: str, host: str | None) -> str:
    """Hide the parts that may be tokens. `host` is None if it may be any host."""
    parts, shown = path.split("/"), []
    for number, part in enumerate(parts):
        start, is_last = tuple(parts[: number + 1]), number == len(parts) - 1
        before = parts[number - 1] if number else ""
        name, _, ref = part.partition("@")
        if any(each[1:] == start and host in (None, each[0]) for each in tuple(_private_paths)):
            is_secret = True
        elif before in _BEFORE_COMMIT and _COMMITS.fullmatch(part):
            is_secret = False
        elif is_last and _FILE_NAME.fullmatch(part):
            is_secret = part != _KNOWN_FORM.sub(HIDDEN, part)
        else:
            is_conda_token = before == "t" and not is_last
            is_secret = is_conda_token or _is_token(name if _COMMITS.fullmatch(ref) else part)
        shown.append(HIDDEN if is_secret else part)
    return "/".join(shown)


def _redact(text: str, is_prose: bool) -> str:
    def lone_path(found: re.Match[str]) -> str:
        path, mark, _ = found[0].partition("?")
        return _redact_path(path, None) + (f"?{HIDDEN}" if mark else "")

    def assignment(found: re.Match[str]) -> str:
        is_secret = _is_secret_variable(found[1], found[0].partition("=")[2])
        return f"{found[1]}={HIDDEN}" if is_secret else found[0]

    text = _hide_known(text, is_prose)
    if "://" in text:
        text = _ADDRESS.sub(lambda found: redact_address(found[0]), text)
    text = _KNOWN_FORM.sub(HIDDEN, _LONE_PATH.sub(lone_path, text))
    return _ASSIGNMENT.sub(assignment, text) if is_prose else text


def _hide_known(text: str, is_prose: bool) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        if len(secret) >= _LONG and not _PLAIN_WORDS.fullmatch(secret):
            text = _hide_cut(text.replace(secret, HIDDEN), secret)
        elif is_prose and secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return text


def _hide_cut(text: str, secret: str) -> str:
    """Hide what is left of a secret at either end of a text that a cell has shortened."""
    start = text.rfind(secret[:_LONG])
    if start >= 0 and secret.startswith(text[start:]):
        text = text[:start] + HIDDEN
    end = text.find(secret[-_LONG:])
    if end >= 0 and secret.endswith(text[: end + _LONG]):
        text = HIDDEN + text[end + _LONG :]
    return text


def _redact_json(value: Any, key: object) -> Any:
    if isinstance(value, str):
        if key in _TEXT_KEYS or (" " in value and not os.path.isabs(value)):
            redacted = redact(value)
        else:
            redacted = _redact_word_of_json(value, len(_secrets) + len(_private_paths))
        return value if redacted == value else redacted  # An enum stays one.
    if isinstance(value, dict):
        if key == "variables":
            return redact_variables(value)
        redacted_items: dict[object, object] = {}
        for name, item in value.items():
            shown = _redact_json(name, "")
            while shown in redacted_items:  # Two names differ only in their secrets.
                shown += "*"
            redacted_items[shown] = _redact_json(item, name)
        return redacted_items
    if isinstance(value, list):
        return [_redact_json(item, key) for item in value]
    if isinstance(value, tuple):
        return tuple(_redact_json(item, key) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {each.name: getattr(value, each.name) for each in fields(value)}
        return replace(value, **_redact_json(parts, key))
    return value


@lru_cache(maxsize=1 << 14)
def _redact_word_of_json(word: str, known: int) -> str:
    """A large run repeats its ids a million times. `known` changes with what is remembered."""
    return _redact(word, is_prose=False)


# Any word of a shell command may be a secret, so only those that are known to be harmless show.
_OPERATORS = ("|", "||", "&&", ";", "(", ")")
_HARMLESS_WORD = re.compile(r"-[A-Za-z]{0,4}|--[a-z-]+|s3|cp|cat|get|storage|[<>&]+")


def redact_command(command: str) -> str:
    """Return only the programs, options, addresses and shards of a command that reads a shard."""
    words = _shell_words(command)
    return " ".join(map(_redact_word, words, [";", *words]))


def redact_reply(message: str, command: str) -> str:
    """Redact a command's message, and remove each part of the command that is not shown."""

    def parts(text: str) -> Iterator[str]:
        return (found[0] for found in re.finditer(r"[^\W_]+", text))

    def hide(word: re.Match[str]) -> str:
        is_quoted = any(len(each) >= _SHORTEST and each in word[0] for each in secrets)
        return HIDDEN if is_quoted or not secrets.isdisjoint(parts(word[0])) else word[0]

    values = (os.environ.get(name, "") for name in re.findall(r"\$\{?(\w+)", command))
    given = " ".join([command, *_shell_words(command), *values])
    secrets = set(parts(given)) - set(parts(redact_command(command)))
    return re.sub(r"\S+", hide, redact(message))


def _shell_words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return [HIDDEN]


def _redact_word(word: str, before: str) -> str:
    is_program = before in _OPERATORS and re.fullmatch(r"[\w./+-]+", word)
    if is_program or word in _OPERATORS or _HARMLESS_WORD.fullmatch(word):
        return word
    if re.fullmatch(rf"[\w./~+*{{}},-]+{SHARD}", word):
        return _redact_path(word, "")
    if re.fullmatch(rf"{SCHEME}\S*", word):
        return redact_address(word, strict=False)
    name = re.search(rf"/[\w.{{}},-]+{SHARD}\b", word)
    return HIDDEN + (name[0] if name else "")
