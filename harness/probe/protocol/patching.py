"""Where a patch would change the user's source, and what the patched loader did."""

from __future__ import annotations

from typing import Literal, TypedDict

# The arguments of DataLoader that `tune` may change.
WORKERS, PREFETCH, PERSISTENT = "num_workers", "prefetch_factor", "persistent_workers"
# "exact" is the bit-identical one. With "off", the patched code runs and PIL does all the work.
PatchVariant = Literal["fast", "exact", "off"]


class _Argument(TypedDict):
    # "flag": it comes from the command line. "written": `span` is its value. "missing": `span` is
    # the call that lacks it. "elsewhere": it cannot be edited, and `span` is
    # where its trail ends.
    kind: Literal["flag", "written", "missing", "elsewhere"]
    value: int | None


class ArgumentSource(_Argument, total=False):
    """Where one argument of the DataLoader gets its value."""

    # For FILE:NAME, a path starts at the folder of FILE.
    file: str
    sha256: str
    # The first line and column, and the last ones, as `ast` counts them.
    span: list[int]
    # The name under which a missing argument is added.
    keyword: str
    # The number of workers in the same call. Without it, that number is not given there.
    workers_span: list[int]
    # Whether other loaders may get the same value.
    shared: bool
    # The flag that takes a number, or those that switch the argument on and off. After a flag
    # that ends in "=", the number is part of the same word.
    flag: str
    flag_on: str
    flag_off: str


class SourceFacts(TypedDict):
    # The file that `fast_images.install()` belongs in. It is empty if all the code is installed.
    entry: str
    # Whether it ran as a script, and not as a module. Then it has no package.
    is_script: bool
    package: str
    arguments: dict[str, ArgumentSource]
    has_fast_images: bool
    # False if it is known that PIL opens no JPEG for it.
    may_open_jpegs: bool


class Patched(TypedDict):
    """The edit that installs fast_images: `text` is put into `file` at a byte's offset."""

    file: str
    offset: int
    text: str
    # The hash of the file with the edit.
    sha256: str
    # The path of the new module.
    module: str


class PatchedFacts(TypedDict):
    """What fast_images did on some samples. Differences are from Pillow's resize, in levels."""

    samples: int
    # The images that it took over, and those resizes that Pillow did not do.
    images: int
    resizes: int
    max_abs_diff: float
    mean_abs_diff: float
    turbojpeg: bool
