"""Find a package's repository, and the tags of its releases."""

import re
import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.metadata import parse_email

from harness.environment.versions import version_key

# These may come from conda-forge, or have metadata that name another project's repository.
KNOWN = {
    "pillow-simd": "https://github.com/uploadcare/pillow-simd",
    "libjpeg-turbo": "https://github.com/libjpeg-turbo/libjpeg-turbo",
    "torch": "https://github.com/pytorch/pytorch",
    "torchvision": "https://github.com/pytorch/vision",
}

_FORGE = re.compile(
    r"https?://(?:www\.)?(?:(?P<flat>(?:github\.com|bitbucket\.org|codeberg\.org)(?:/\w[\w.-]*){2})"
    r"|(?P<nested>gitlab\.com(?:/\w[\w.-]*){2,}))(?:[/#?].*)?",
    re.ASCII,
)
_ANY_HOST = re.compile(r"https?://\w[\w.-]*(:\d+)?(/[\w~][\w.~-]*)+/?", re.ASCII)
_SOURCE_LABELS = {"source", "sourcecode", "repository", "repo", "code", "git", "github", "gitlab"}
_TAG = re.compile(r"(?P<prefix>.*?[-_/])??v?(?P<version>\d+(\.\d+)*([.-]?[a-z]+\.?\d*)*)")


def address_in(metadata: bytes) -> str | None:
    """Return the repository that a package's metadata name. Only a plain web address counts."""
    raw = parse_email(metadata)[0]
    urls = {re.sub(r"[\W_]", "", k.lower()): v for k, v in raw.get("project_urls", {}).items()}
    sources = [url.strip().removeprefix("git+") for k, url in urls.items() if k in _SOURCE_LABELS]
    others = [raw.get("home_page", ""), urls.pop("homepage", ""), *urls.values()]
    for url in (*sources, *others, raw.get("download_url", "")):
        if (found := _FORGE.fullmatch(url.strip())) and "/sponsors/" not in url:
            return f"https://{found['flat'] or found['nested']}"
        if url in sources and _ANY_HOST.fullmatch(url):
            return url
    return None


def metadata_of(file: Path) -> bytes:
    """Read the metadata of a wheel or an sdist."""
    wanted = re.compile(r"[^/]+(\.dist-info/METADATA|/PKG-INFO)").fullmatch
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            return next(map(archive.read, filter(wanted, archive.namelist())), b"")
    with tarfile.open(file) as tar:
        streams = (tar.extractfile(member) for member in tar if wanted(member.name))
        return next((stream.read() for stream in streams if stream), b"")


def version_of(tag: str) -> str | None:
    found = _TAG.fullmatch(tag.lower())
    return found["version"] if found else None


def tag_of(package: str, version: str, tags: Iterable[str]) -> str | None:
    """Choose the tag of a release: `1.2`, `v1.2.0`, `release-1.2` or `NAME/1.2`."""
    usual = ("", "release", "releases", "rel", "version", "ver", package)

    def fits(tag: str) -> bool:
        found = _TAG.fullmatch(tag.lower())
        return (
            found is not None
            and re.sub("[_.]", "-", found["prefix"] or "").rstrip("-/") in usual
            and version_key(found["version"]) == version_key(version)
        )

    return min(filter(fits, tags), key=lambda t: (not t.endswith(version), len(t)), default=None)
