"""Parse the values that name no release: Pillow from a checkout or from git, and a user's image."""

import posixpath
import re
from urllib.parse import urlsplit

from harness.errors import InputError, suggest
from harness.redaction import holds_secret

GIT = "git+"
_SCHEMES = ("https", "http", "ssh", "git", "file")


def normalize(text: str, names: tuple[str, ...]) -> str | None:
    """Normalize `pillow @ PATH` or `pillow @ git+URL@REF`. Return None for any other value."""
    found = re.fullmatch(r"\s*([\w-]+)\s*@\s*(.*?)\s*", text, re.DOTALL)
    if not found:
        return None
    name, place = found[1].lower().replace("_", "-"), found[2]
    if name not in names:
        raise InputError(f"unknown pillow '{name}'.", suggest(name, names))
    if not place or not place.isprintable() or re.fullmatch(r"\d+(\.\d+)+", place):
        raise InputError(
            f"{text!r} names no source.", f"Write {name} @ PATH, {name} @ git+URL@REF or {name}==V."
        )
    if place.lower().startswith(GIT):
        place = GIT + place[len(GIT) :]
        url_and_ref(place)
    elif "://" in place:
        raise InputError(
            "a source is a folder or a git repository.", "Put git+ before the address."
        )
    else:
        place = posixpath.normpath(place)
    return f"{name} @ {place}"


def location(value: str) -> str:
    """Return the path or address of a source, or nothing for a release."""
    return value.partition(" @ ")[2]


def folder_of(value: str) -> str:
    """Return the path of a checkout, or nothing for any other value."""
    return "" if location(value).startswith(GIT) else location(value)


def url_and_ref(place: str) -> tuple[str, str]:
    try:
        parts = urlsplit(place.removeprefix(GIT))
    except ValueError:
        parts = urlsplit("")
    path, _, ref = parts.path.partition("@")
    if (
        parts.scheme not in _SCHEMES
        or ref.startswith("-")
        or ":" in ref
        or re.search("[#?]", place)
    ):
        raise InputError(
            "this is not the address of a git repository.",
            "Write it as in git+https://HOST/PATH@REF.",
        )
    if parts.password or holds_secret(f"{parts.scheme}://{parts.netloc}{path}"):
        raise InputError(
            "the address holds a password or a token, which would be written to the lock.",
            "Leave it out, and give it to git by a credential helper, an SSH key or "
            "git's setting url.BASE.insteadOf.",
        )
    return f"{parts.scheme}://{parts.netloc}{path}", ref or "HEAD"


def word(place: str) -> str:
    """Spell a source for a cell's id: its ref or folder, and a hash of the whole location."""
    import hashlib  # Slow to import.

    name = url_and_ref(place)[1] if place.startswith(GIT) else place.rstrip("/").rpartition("/")[2]
    mark = hashlib.sha256(place.encode()).hexdigest()[:4]
    return ".".join(filter(None, (plain(name)[:24], mark)))


def plain(text: str) -> str:
    """Replace the characters that are special in a shell or a glob."""
    return re.sub(r"[^\w.-]+", ".", text, flags=re.ASCII).strip(".")


def image_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w./:@-]{0,400}", text, re.ASCII):
        raise InputError(f"{text!r} is not an image's name.", "Write it as in debian:12-slim.")
    return text
