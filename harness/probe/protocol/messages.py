"""The requests that the host sends to the probe, and the replies that it gets.

This file holds only types, so that the host can import it at no cost. wire.py sends them.
"""

from __future__ import annotations

import re
from enum import Enum
from typing import Any, Generic, Literal, Mapping, TypedDict, TypeVar, final

from .loaders import LoaderFacts

A = TypeVar("A")
R = TypeVar("R")


class Request(Generic[A, R]):
    """A kind of request, whose argument has the type A and whose result has the type R."""

    def __init__(self, name: str) -> None:
        self.name = name


class FailureKind(str, Enum):
    RAISED = "raised"
    MISSING_MODULE = "missing-module"
    EXITED = "exited"
    CRASHED = "crashed"
    HUNG = "hung"
    OUT_OF_MEMORY = "out-of-memory"

    def __str__(self) -> str:
        return self.value


class Failure(Exception):
    """A failed request. The probe raises it, and the host raises it again from the reply."""

    def __init__(
        self,
        reason: str,
        details: str = "",
        kind: FailureKind = FailureKind.RAISED,
        signal: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.details = details
        self.signal = signal  # After a crash: a name such as SIGILL.
        # These are Python's words. From a script or a DataLoader's worker, only the text arrives.
        missing = re.search(r"No module named '([\w.]+)'", reason)
        self.module = missing[1] if missing else None
        self.kind = FailureKind.MISSING_MODULE if missing else FailureKind(kind)


class Skip(Exception):
    """The cell lacks something that the case needs. That is not a failure."""


class Call(TypedDict):
    """A request as it is sent."""

    name: str
    argument: object


class Failed(TypedDict):
    reason: str
    details: str
    kind: FailureKind
    signal: str | None


class Reply(TypedDict, total=False):
    """A reply as it is sent. It has exactly one of these keys."""

    result: object
    failed: Failed
    skipped: str


# Requests to a cell's worker (worker.py).


class Fork(TypedDict):
    child: str
    # Whether it also answers the steps of `doctor`.
    checkup: bool
    # Whether it is a new interpreter, which has imported nothing.
    fresh: bool


class Relay(TypedDict):
    child: str
    call: Call
    timeout: float


class Pipes(TypedDict):
    # A named pipe for each worker, and the position of this worker's.
    paths: list[str]
    own: int


class Schedule(TypedDict):
    # For each of this worker's blocks: the child, and the pipe of the worker that is next.
    steps: list[tuple[str, int | None]]
    cpus: list[int]
    # The limit for one block, and the time after which no block is begun.
    timeout: float
    seconds: float


FORK: Request[Fork, None] = Request("fork")
# Its result is that of the call.
RELAY: Request[Relay, Any] = Request("relay")
OPEN_PIPES: Request[Pipes, bool] = Request("open_pipes")
TAKE_TURNS: Request[Schedule, list[Reply | None]] = Request("take_turns")
END_CHILDREN: Request[None, None] = Request("end_children")


# Requests to the process of one case (session.py).


class CaseSpec(TypedDict):
    suite: str
    params: Mapping[str, object]
    # The folder that the case reads, as the cell sees it.
    folder: str


class _Array(TypedDict):
    sha256: str
    shape: list[int]
    # The NumPy type of the stored bytes, and the type as users know it.
    kept_as: str
    dtype: str
    # How many 0-255 levels one unit is. None if that is not known.
    scale: float | None


class ArrayInfo(_Array, total=False):
    # Where it is in a script's output, such as `result['mask']` or `out.png`.
    place: str
    # What its type says that it is.
    kind: Literal["image", "exact"]
    # The hash of the encoded bytes that it was decoded from.
    source: str
    # The user has declared it an image. The host adds this.
    declared: bool


class Floats(TypedDict):
    """The single floats of a value or a file, which are compared to rounding."""

    # The hash of its text without them.
    rest: str
    values: list[float]
    dtypes: list[str]


class _Arrays(TypedDict):
    arrays: list[ArrayInfo]


class CallOutput(_Arrays, total=False):
    text_sha256: str
    # For each file that a script has written, the hash of all in it but its arrays.
    files: dict[str, str]
    # By the name of a file, or "" for the value.
    floats: dict[str, Floats]


class LaterCall(CallOutput):
    call: int  # The first call is 1.


class Normalization(TypedDict):
    mean: list[float]
    std: list[float]


class _Stage(CallOutput):
    name: str


class StageOutput(_Stage, total=False):
    layout: str | None
    text: str
    # Only scripts have the keys below, and not in older runs.
    calls: int
    # Each call whose output differs from that of the call before it.
    later: list[LaterCall]
    # No call returned, wrote or printed anything.
    empty: bool
    # What could not be described, in words, and whether an iterator was left unfinished.
    opaque: list[str]
    endless: bool
    normalizations: list[Normalization]
    # Whether a second process gave the same output, and the names of the parts that differed.
    repeatable: bool
    unsteady: list[str]


# What a recipe does with an unusual file, beside the reference recipe. It `accepts` a file on which
# the reference raises.
Behaviour = Literal["same", "differs", "raises", "accepts"]


class Inspected(TypedDict, total=False):
    # For a recipe: its behaviour, by the kind of file.
    unusual_files: dict[str, Behaviour]
    peak_bytes: int | None
    # The memory that each call keeps. Only a script's run() has it.
    growth_bytes: int | None
    # The case runs once and has no blocks.
    untimed: bool
    loader: LoaderFacts
    stages: list[StageOutput]


class Warm(TypedDict):
    case: CaseSpec
    seed: int
    block_seconds: float


class _Warmed(TypedDict):
    # Whether the work ran on one thread and never waited.
    serial: bool
    call_seconds: float
    # The number of calls in one pass over the inputs.
    inputs: int


class Warmed(_Warmed, total=False):
    # The CPU time that the process has used so far.
    start_seconds: float
    # A loader's work repeats after this many blocks, and its first blocks are not typical.
    cycle: int
    dropped_blocks: int
    # The number of blocks in a round, if each is long and has its own warm-up.
    blocks: int
    # The ids of other processes that do a part of the work.
    helpers: list[int]


class LineUp(TypedDict):
    cpus: list[int]
    # The number of blocks that a pass over the inputs is split into.
    parts: int
    # Whether each block starts with an untimed call.
    spare_call: bool


class Executed(TypedDict):
    files: list[str]
    # False if other code may have run too.
    complete: bool


class Identify(TypedDict):
    files: list[str]
    hashed: list[str]


class CodeFile(TypedDict):
    packages: list[str]
    sha256: str | None


class _Block(TypedDict):
    calls: int
    wall: float
    cpu: float
    faults: float
    serial: bool


class BlockTimes(_Block, total=False):
    stages: dict[str, float]
    # A loader's work spills into the next block, so only the sum of its blocks has a meaning.
    summed: bool
    # For a case with one input: the wall time, less that in which other processes had the CPU.
    own: float


INSPECT: Request[CaseSpec, Inspected] = Request("inspect")
# These two follow INSPECT for a script's run(), and give further keys of its result.
LATER_CALLS: Request[None, Inspected] = Request("later_calls")
GROWTH: Request[None, Inspected] = Request("growth")
# Follows INSPECT too. From a number of further calls to the highest peak of any call.
PEAK: Request[int, Inspected] = Request("peak")
# From the sha256 of an array to its bytes, compressed by zlib. Empty if they were not kept.
BLOB: Request[str, bytes] = Request("blob")
# Runs the inspected case once more.
TRACE: Request[None, Executed] = Request("trace")
IDENTIFY: Request[Identify, dict[str, CodeFile]] = Request("identify")
WARM: Request[Warm, Warmed] = Request("warm")
LINE_UP: Request[LineUp, None] = Request("line_up")
BLOCK: Request[None, BlockTimes] = Request("block")


class Sampling(TypedDict):
    py_spy: str
    rate: int
    seconds: float


class SampledStack(TypedDict):
    # The function and the library of each frame, the outermost first.
    frames: list[tuple[str, str]]
    # How often it was seen in each period of the profile.
    samples: list[float]


class StackProfile(TypedDict):
    stacks: list[SampledStack]
    # The libraries among them that have no symbol table.
    stripped: list[str]


# Runs blocks under py-spy. It follows LINE_UP.
PROFILE: Request[Sampling, StackProfile] = Request("profile")


# The proof, and the steps of `doctor` (checkup.py).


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


class Declared(TypedDict):
    version: str
    requires: list[str] | None


class Survey(TypedDict):
    executable: str
    python: str
    machine: str
    avx2: bool | None
    variables: dict[str, str]
    distributions: list[Distribution]
    conda_pillow: list[str]
    base_prefix: str
    declared: dict[str, Declared]


class DecodeCheck(TypedDict):
    error: str | None
    # What the image becomes if LOAD_TRUNCATED_IMAGES hides the error.
    hidden_as: Literal["wrong", "black"] | None
    # Whether something had set LOAD_TRUNCATED_IMAGES.
    tolerant: bool


# The argument names what must not be tried: modules, or `decode`.
PROVE: Request[list[str], Proof] = Request("prove")
# The argument names packages. The result becomes the proof's `foreign`.
FOREIGN: Request[list[str], dict[str, str]] = Request("foreign")
SURVEY: Request[None, Survey] = Request("survey")
# Imports a module. The result is False if it is not installed.
LOAD: Request[str, bool] = Request("load")
DECODE: Request[None, DecodeCheck] = Request("decode")
NUMPY_BRIDGE: Request[None, None] = Request("numpy_bridge")
OPERATORS: Request[None, None] = Request("operators")
TORCHVISION_DECODE: Request[None, None] = Request("torchvision_decode")


# Requests to the process that decodes images (decoding.py).


JpegState = Literal["sound", "stray-bytes", "damaged", "unchecked"]


@final
class ImageInfo(TypedDict):
    format: str
    mode: str
    pixels: int
    # Whether a value has more than 8 bits.
    deep: bool
    progressive: bool
    orientation: int | None
    # A palette or a colour key makes some pixels transparent.
    keyed: bool
    # Pillow opens it only if its limits on a PNG's text are raised.
    long_text: bool
    # What libjpeg makes of the pixel data, and its message.
    jpeg: tuple[JpegState, str]


@final
class Pixels(TypedDict):
    shape: list[int]
    dtype: str
    hash: str
    # Empty unless the whole image was asked for.
    data: bytes


@final
class Undecoded(TypedDict):
    error: str
    # Whether the image has too many pixels to be tried.
    refused: bool


class Decode(TypedDict):
    images: list[bytes]
    decoder: str
    whole: bool


LIST_DECODERS: Request[None, list[str]] = Request("list_decoders")
DESCRIBE: Request[list[bytes], list[ImageInfo | Undecoded]] = Request("describe")
PIXELS: Request[Decode, list[Pixels | Undecoded]] = Request("pixels")
