"""Choose the release that a floating version, such as `latest`, means."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from harness.errors import ImpossibleError, NoSuchVersionError
from harness.matrix import floating
from harness.packages.files import version_key

T = TypeVar("T")


def is_early(name: str, version: str) -> bool:
    parsed = version_key(version)[0]
    # libjpeg-turbo numbers its betas from x.y.80 up.
    return parsed.is_prerelease or (name == "libjpeg-turbo" and parsed.micro >= 80)


def candidates(name: str, version: str, releases: Iterable[str], pre: bool) -> list[str]:
    """List the releases that a floating version allows, the newest first."""
    known = sorted(set(releases), key=version_key, reverse=True)
    pre = pre or floating.names_prerelease(version)
    found = [r for r in known if floating.allows(version, r) and (pre or not is_early(name, r))]
    if not found:
        span = f"Releases run from {known[-1]} to {known[0]}." if known else "Check the name."
        raise NoSuchVersionError(f"no release of {name} fits {version}.", span)
    return found


def newest_usable(version: str, releases: Iterable[str], attempt: Callable[[str], T]) -> T | None:
    """Return the first result of `attempt` that is possible. For `latest-N`, skip N of them."""
    skipped = 0
    for release in releases:
        with suppress(ImpossibleError):
            found = attempt(release)
            if skipped == floating.behind(version):
                return found
            skipped += 1
    return None
