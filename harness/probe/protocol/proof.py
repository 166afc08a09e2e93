"""What the probe finds loaded in a cell, or from an exported wheel."""

from __future__ import annotations

from typing import TypedDict

from .messages import Request

# Every stand-in for a CUDA library holds this text.
STAND_IN = "imgmatrix stand-in for a library of NVIDIA: every function fails"


class Distribution(TypedDict):
    name: str
    version: str
    folder: str
    installer: str


class Proof(TypedDict, total=False):
    """What an interpreter loaded. Keys may be missing for each library that is in `errors`."""

    python: str
    errors: dict[str, str]
    # The version of each installed distribution that is first on the path. Older runs lack it.
    installed: dict[str, str]
    # For each package of an axis whose module would not load from its distribution: what would.
    foreign: dict[str, str]
    distributions: list[Distribution]
    distribution: str | None
    pillow: str
    pillow_file: str
    simd: str
    decode_error: str | None
    jpeg_headers: str | None
    jpeg: str | None
    jpeg_file: str
    jpeg_simd: bool
    torch: str | None
    torchvision: str | None
    torchvision_jpeg: str | None
    torchvision_jpeg_file: str
    torchvision_jpeg_simd: bool
    numpy: str | None
    openmp: str | None
    blas: str | None
    # "absent" where stand-ins replace them, "installed", or None if torch is not a CUDA build.
    cuda_libraries: str | None


class WheelReading(TypedDict):
    proof: Proof
    # The formats that Pillow has a reader for.
    formats: list[str]
    # For each sample that can be read, a hash of its pixels, as they are and resized.
    pixels: dict[str, str]


class EnvironmentContents(TypedDict):
    """What an existing environment holds. It is never stored, as its variables may be secret."""

    prefix: str
    python: str
    # As `uname -m` prints it.
    machine: str
    # The ending of its compiled modules, which names the kind of Python and the C library.
    extension: str
    variables: dict[str, str]
    # It changes when a package is installed or removed, or a module is edited.
    digest: str
    has_bytecode: bool
    has_pillow: bool
    installed: dict[str, str]
    # The folder that holds Pillow, and the tool that put it there.
    pillow_site: str
    pillow_installer: str
    # Each package that requires Pillow, with that requirement.
    pillow_requirements: list[tuple[str, str]]


CONTENTS: Request[None, EnvironmentContents] = Request("contents")
# The argument names what must not be tried: modules, or `decode`.
PROVE: Request[list[str], Proof] = Request("prove")
# The argument names packages. The result becomes the proof's `foreign`.
FOREIGN: Request[list[str], dict[str, str]] = Request("foreign")
