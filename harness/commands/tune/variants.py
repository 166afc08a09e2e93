"""A variant is the user's loader with some changes applied, in some cell."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypedDict

from harness.probe.protocol.loaders import Setting

# With fast_images, or with its bit-identical variant.
PatchKind = Literal["fast", "exact"]


class VariantChange(TypedDict, total=False):
    """What one piece of advice sets in a variant."""

    cell: str
    workers: int
    threads: int
    prefetch: int
    persistent: bool
    malloc: bool
    patch: PatchKind


class Variant(NamedTuple):
    """None leaves that part as the user wrote it."""

    cell: str
    workers: int | None = None
    threads: int | None = None
    prefetch: int | None = None
    persistent: bool | None = None
    malloc: bool | None = None
    patch: PatchKind | None = None

    @property
    def setting(self) -> Setting:
        return Setting(self.workers, self.threads, self.prefetch, self.persistent, self.malloc)

    def changed(self, change: VariantChange) -> "Variant":
        return self._replace(**change)


def path_of(given: Variant, changes: Iterable[VariantChange]) -> list[Variant]:
    """Return the loader as it is written, and then what it is after each change."""
    path = [given]
    for change in changes:
        path.append(path[-1].changed(change))
    return path
