"""Name a shard's address or command without its secrets.

Any word of a command may be a secret. So only the words that are known to be harmless are shown.
"""

import os
import re
import shlex

PIPE = "pipe:"
_HIDDEN = "***"
_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+]*://")
_SHARD = r"\.(?:tar|tgz|tbz2?|txz|tzst|zip)(?:\.(?:gz|bz2|xz|zstd?))?"
# webdataset joins patterns with `::`, which a password or an IPv6 address may hold too.
_JOINT = re.compile(rf"::(?={PIPE}|{_ADDRESS.pattern}|[\w./~*{{}},-]+{_SHARD}(?:::|$))")
_OPERATORS = ("|", "||", "&&", ";", "(", ")")
_HARMLESS = re.compile(r"-[A-Za-z]{0,4}|--[a-z-]+|s3|cp|cat|get|storage|[<>&]+")
_PATH = re.compile(rf"[\w./~+*{{}},-]+{_SHARD}")
# A long run of letters and digits or a UUID, as in a link that shares a file, or a named secret.
_RANDOM = r"(?=[A-Za-z]*\d)[A-Za-z\d]{16}|(?:-[\dA-Fa-f]{4}){4}|(?i:token|key|secret|sig\w*)="
# A part of a path that holds one. A shard's own name is always shown.
_TOKEN = re.compile(rf"(?<=/t/)[^/]+(?=/)|(?<=/)(?![^/=]*{_SHARD}$)[^/]*(?:{_RANDOM})[^/]*")


def pieces(text: str) -> list[str]:
    """Split at `::`. Keep an address or a command whole, unless another shard follows it."""
    found: list[str] = []
    for part in _JOINT.split(text):
        found += [part] if part.startswith(PIPE) or _ADDRESS.match(part) else part.split("::")
    return found


def shown(text: str) -> str:
    """Return a pattern of data as reports and stored runs may hold it. A path stays as it is."""
    return "::".join(map(_piece, pieces(text)))


def _piece(text: str) -> str:
    if not text.startswith(PIPE):
        return _address(text) if _ADDRESS.match(text) else text
    words = _words(text)
    return PIPE + " ".join(map(_word, words, [";", *words]))


def _words(source: str) -> list[str]:
    lexer = shlex.shlex(source.removeprefix(PIPE), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return [_HIDDEN]


def _word(word: str, before: str) -> str:
    is_program = before in _OPERATORS and re.fullmatch(r"[\w./+-]+", word)
    if is_program or word in _OPERATORS or _HARMLESS.fullmatch(word):
        return word
    if _PATH.fullmatch(word):
        return _TOKEN.sub(_HIDDEN, word)
    if _ADDRESS.match(word) and not re.search(r"\s", word):
        return _address(word)
    name = re.search(rf"/[\w.{{}},-]+{_SHARD}\b", word)
    return _HIDDEN + (name[0] if name else "")


def _address(text: str) -> str:
    scheme, _, rest = text.partition("://")
    place, *query = re.split(r"[?#;]", rest, maxsplit=1)
    # A password may hold a slash, so the login ends at the last `@`.
    has_login = "@" in place and re.search("[:@]", place.partition("/")[0])
    host, slash, path = (place.rpartition("@")[2] if has_login else place).partition("/")
    is_host = re.fullmatch(r"([\w.{},$-]*|\[[\w:.]+\])(:\d+)?", host)
    if not is_host or (not slash and "@" in "".join(query)):
        return f"{scheme}://{_HIDDEN}"
    login, tail = f"{_HIDDEN}@" if has_login else "", f"?{_HIDDEN}" if query else ""
    return f"{scheme}://{login}{host}{_TOKEN.sub(_HIDDEN, slash + path)}{tail}"


def scrub(message: str, source: str) -> str:
    """Remove from a command's message each part of the command that `shown` hides."""
    values = (os.environ.get(name, "") for name in re.findall(r"\$\{?(\w+)", source))
    texts = " ".join([source, *_words(source), *values])
    secrets = set(re.findall(r"[^\W_]+", texts)) - set(re.findall(r"[^\W_]+", shown(source)))
    message = re.sub(rf"{_ADDRESS.pattern}\S+", lambda found: _address(found[0]), message)

    def hide(word: re.Match[str]) -> str:
        parts = re.findall(r"[^\W_]+", word[0])
        is_secret = any(each in parts or (len(each) > 5 and each in word[0]) for each in secrets)
        return _HIDDEN if is_secret else word[0]

    return re.sub(r"\S+", hide, message)
