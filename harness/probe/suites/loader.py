"""Run the user's own loader. Each block begins a new epoch, and leaves no work in flight."""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import itertools
import os
import sys
import time
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Callable, Iterator, Literal, TypedDict, TypeVar

from ..loaders import batches, hooks, origins, seeding
from ..loaders.hooks import WATCH
from ..loaders.pace import (
    Conditions,
    EpochTimer,
    bytes_in_workers,
    queued_batches,
    reseed_at_random,
)
from ..loaders.source import BatchSource, find_function, import_file
from ..loaders.steps import Profiler
from ..loaders.threads import set_threads
from ..loaders.whole_epoch import MOST_CHOSEN, LaterBatches, sampled_by
from ..outputs.stages import TEXT_CHARACTERS, Outputs
from ..outputs.values import Describer, sha256
from ..patching import resizes
from ..patching import start as patching
from ..protocol.calls import VALUE
from ..protocol.cases import Inspected
from ..protocol.failures import error_signature, from_exception
from ..protocol.loaders import BriefTry, CommandSpec, LoaderFacts, LoaderProfile, Setting
from ..protocol.outputs import LaterCall
from ..protocol.patching import Patched, PatchVariant
from ..protocol.timing import BlockTimes, Warmed
from ..scripts.folder import WorkingFolder
from ..scripts.normalizing import Normalizations
from ..timing import usage
from ..timing.meter import Meter
from ..timing.seeds import SEED
from ..timing.workload import Workload
from ..training.holding import HELD, HeldLoader
from .script import extend_path

# The output is the first samples of this many batches.
KEPT_BATCHES = 4
HASHED_SAMPLES = 8
# If batches differ in size, the largest of this many decides how much /dev/shm is needed.
VARIED_BATCHES = 12
PROFILE_SECONDS = 1.5
RETRIES = 20

T = TypeVar("T")


class LoaderParams(TypedDict, total=False):
    path: str
    name: str
    # With this, the loader is that of a training command, and `path` is its script.
    command: CommandSpec
    links: dict[str, str]
    python_path: list[str]
    # The path of the user's data, as the cell sees it.
    data: str | list[str]
    setting: list[Any]
    # How long a block reads at the steady pace, and how many values the output may have.
    span: float
    kept_values: int
    # Whether it is one of the settings of `tune`, and whether to find where its time goes.
    searched: bool
    profile: bool
    # The signatures of errors that the audits met on every side of a gate.
    old_errors: list[str]
    # The edit that installs fast_images, and the variant to run.
    patched: Patched
    variant: PatchVariant
    # Whether imgmatrix has built a cell, which may then have what the user lacks.
    is_built: bool
    # Whether a block needs a first batch before it. See pace.Conditions for the other two.
    warms_up: bool
    step: float
    cores: float | None


@dataclass
class ImportedLoader:
    module: ModuleType
    source: BatchSource
    # The peak of the import, and the highest peak of a call of the function.
    import_bytes: int
    call_bytes: int = 0
    # For a training command: what is known of its loader.
    held: HeldLoader | None = None


# A template leaves this to its copies.
_loaded: list[ImportedLoader] = []


def prepare(params: LoaderParams, folder: str, call: bool) -> ImportedLoader:
    """Import the user's file, and on request call its function.

    For a command, this process is a fork of the script, which has made its loader already.
    """
    if not _loaded and "command" in params:
        (held,) = HELD
        source = BatchSource(params["name"], lambda: held.batches)
        _loaded.append(ImportedLoader(sys.modules["__main__"], source, 0, held=held))
    if not _loaded:
        working = WorkingFolder(folder, os.path.basename(params["path"]), params.get("links", {}))
        extend_path(params.get("python_path", ()))
        seeding.seed_private_generators()
        patching.before_start(params)
        module, peak_bytes = import_file(working.script)
        function = find_function(module, params["name"], params.get("data"))
        _loaded.append(ImportedLoader(module, BatchSource(params["name"], function), peak_bytes))
    (loaded,) = _loaded
    if call:
        seeding.reseed(SEED)
        loaded.source.drop_iterator()
        peak = usage.Peak()
        loaded.source.make()
        loaded.call_bytes = max(loaded.call_bytes, peak.read() or 0)
    return loaded


def make(params: LoaderParams, folder: str) -> Workload:
    WATCH.setting = setting = Setting(*params.get("setting", ()))
    if setting.malloc:
        hooks.pin_malloc()
    loaded = prepare(params, folder, call=True)
    if setting.threads and not setting.workers:
        set_threads(setting.threads)
    return (PastOldErrors if "old_errors" in params else UserLoader)(loaded, params)


class UserLoader(Workload):
    def __init__(self, loaded: ImportedLoader, params: LoaderParams) -> None:
        self._module, self._source, self._params = loaded.module, loaded.source, params
        self._made_bytes = loaded.import_bytes + loaded.call_bytes
        self._held = loaded.held
        if "patched" in params:
            self._fast_images = patching.choose_variant(params["variant"])
        self._sampled_by: type | None = None

    def inspect(self, outputs: Outputs) -> Inspected:
        seeding.reseed(SEED)
        WATCH.keeps_indices = True
        facts, peak_bytes = self._first_batches(outputs)
        outputs.stage("batches")["normalizations"] = _normalizations(self._module).found
        if self._params.get("profile"):
            facts["profile"] = self._profile()
            if "source" in facts:
                # PIL imports this with its first JPEG, and the profile has loaded samples here.
                facts["source"]["may_open_jpegs"] = "PIL.JpegImagePlugin" in sys.modules
        if self._params.get("variant", "off") != "off":
            WATCH.setting = Setting(workers=0)
            with contextlib.closing(self._endless_sizes()) as sizes:
                is_exact = self._params["variant"] == "exact"
                facts["patched"] = resizes.compare_resizes(self._fast_images, sizes, is_exact)
        return {"peak_bytes": peak_bytes, "loader": facts}

    def inspect_later_calls(self, outputs: Outputs) -> Inspected:
        """Add the epoch's length, and the last samples of batches from all over it."""
        stage = outputs.stage("batches")

        def describe(number: int, batch: Any, size: int) -> LaterCall:
            describer = Describer(outputs.keep)
            size = batches.size_of(batch, size)
            kept = _fitting(batch, size, self._params["kept_values"] // (2 * MOST_CHOSEN))
            text = describer.value(batches.first_samples(batch, size, kept, from_end=True))
            stage["opaque"] = sorted({*stage["opaque"], *describer.opaque})
            return {
                "call": number,
                "arrays": describer.arrays,
                "text_sha256": sha256(text),
                "files": {},
                "floats": describer.take_floats(VALUE),
            }

        seeding.reseed(SEED)
        reader = LaterBatches(self._source, describe)
        reader.read(self._sampled_by)
        stage.update({"epoch": reader.epoch, "later": reader.kept})
        return {}

    def _first_batches(self, outputs: Outputs) -> tuple[LoaderFacts, int | None]:
        """Keep the first batches. Hash them until each worker has given one, and a few more."""
        describer, peak = Describer(outputs.keep), usage.Peak()
        texts, values, sizes = [], [], []
        in_workers, shared = 0, set()
        with self._source.epoch() as epoch:
            for number, (batch, size) in enumerate(epoch, 1):
                size = batches.size_of(batch, size)
                kept = _fitting(batch, size, self._params["kept_values"] // KEPT_BATCHES)
                if number <= KEPT_BATCHES:
                    texts.append(describer.value(batches.first_samples(batch, size, kept)))
                values.append(_hash(batches.first_samples(batch, size, HASHED_SAMPLES)))
                sizes.append(size)
                shared.add(batches.shared_bytes(WATCH.last))
                fewest = VARIED_BATCHES if len(shared) > 1 and WATCH.workers else KEPT_BATCHES
                last = number >= max(fewest, WATCH.workers + 2)
                if last or number in (1, WATCH.workers):
                    in_workers = max(in_workers, bytes_in_workers())
                if last:
                    break
            facts = self._facts(values, sizes[0], max(shared), in_workers)
            in_main = peak.read()
            if self._params.get("searched"):
                facts["source"] = patching.describe_source(WATCH.loaders, self._module)
            self._sampled_by = sampled_by(self._source)
        text = "\n".join(texts)
        stage = outputs.stage("batches")
        stage.update({"arrays": describer.arrays, "text_sha256": sha256(text), "files": {}})
        stage.update({"text": text[:TEXT_CHARACTERS], "calls": 1, "later": [], "empty": False})
        stage["opaque"] = sorted(describer.opaque)
        if floats := describer.take_floats(VALUE):
            stage["floats"] = floats
        return facts, None if in_main is None else self._made_bytes + in_main + in_workers

    def _facts(self, values: list[str], size: int, shared: int, in_workers: int) -> LoaderFacts:
        loader, workers = WATCH.busiest, WATCH.workers
        prefetch = loader.prefetch_factor if loader is not None and workers else None
        is_stream = loader is not None and hooks.is_stream(loader)
        style: Literal["indexed", "stream"] | None = None
        if loader is not None:
            style = "stream" if is_stream else "indexed"
        in_main = usage.resident_bytes(exact=False)
        if self._held:
            origin = self._held.origin
        else:
            origin = origins.of_function(str(self._module.__file__), loader)
        return {
            "kind": self._source.kind,
            "style": style,
            "workers": workers,
            "prefetch": prefetch,
            "batch_size": size,
            "may_pin_malloc": hooks.may_pin_malloc(),
            "workers_setup": hooks.workers_setup(loader),
            "uses_opencv": "cv2" in sys.modules,
            "order": [] if is_stream else [sha256(repr(each))[:16] for each in WATCH.indices],
            "values": values,
            "memory_bytes": None if in_main is None else in_main + in_workers,
            "origin": origin,
            "shm_bytes": shared * queued_batches(self._source),
        }

    def _profile(self) -> LoaderProfile:
        """Do a worker's work in this process, where the profiler sees it."""
        WATCH.setting = Setting(workers=0)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)  # As DataLoader does in a worker.
        seeding.reseed(SEED + 1)
        sizes = self._endless_sizes()
        next(sizes)
        profiler = Profiler([loader.collate_fn for loader in WATCH.loaders])
        meter, samples = Meter(), 0
        deadline = time.perf_counter() + PROFILE_SECONDS
        with meter, profiler:
            while not samples or time.perf_counter() < deadline:
                samples += next(sizes)
        sizes.close()
        return {
            "steps": profiler.steps(samples),
            "waiting": max(0.0, 1 - meter.cpu / max(meter.cpu, meter.wall - meter.lost)),
        }

    def _endless_sizes(self) -> Any:
        while True:
            with self._source.epoch() as epoch:
                yield from (size for _, size in epoch)

    def run_pass(self) -> None:
        """Load two batches in this process, where a trace sees all the code."""
        WATCH.setting = Setting(workers=0)
        seeding.reseed(SEED)
        with self._source.epoch() as epoch:
            _take(epoch, 2)

    def warm(self, seed: int, block_seconds: float) -> Warmed:
        # A first full collection walks all of torch, which takes half a second in a fork. Training
        # pays that once. A block that it happens to fall into would count it for the whole epoch.
        gc.freeze()
        if self._params.get("warms_up", True):
            reseed_at_random()
            with self._source.epoch(keep_persistent=True) as epoch:
                _take(epoch, 1)
        return {"call_seconds": self._params["span"], "inputs": 1, "serial": False, "blocks": 1}

    def block(self) -> BlockTimes:
        return self._timer().block()

    def try_briefly(self) -> BriefTry:
        self.warm(0, 0)
        return self._timer().try_briefly()

    def _timer(self) -> EpochTimer:
        params = self._params
        is_searched, step = params.get("searched", False), params.get("step", 0)
        own = Conditions(params["span"], is_searched, step, params.get("cores"))
        return EpochTimer(self._source, own)


class PastOldErrors(UserLoader):
    """Times a loader that raises on rare samples on both sides, by trying other samples."""

    def warm(self, seed: int, block_seconds: float) -> Warmed:
        return self._retry(functools.partial(super().warm, seed, block_seconds))

    def block(self) -> BlockTimes:
        return self._retry(super().block)

    def _retry(self, work: Callable[[], T]) -> T:
        for _ in range(RETRIES):
            try:
                return work()
            except Exception as error:
                if error_signature(from_exception(error).reason) not in self._params["old_errors"]:
                    raise
        return work()


def _fitting(batch: Any, size: int, values: int) -> int:
    """Return how many of a batch's samples have about this many values."""
    return max(1, values * size // max(1, batches.values_in(batch)))


def _take(epoch: Iterator[Any], count: int) -> None:
    for _ in itertools.islice(epoch, count):
        pass


def _hash(value: Any) -> str:
    describer = Describer(lambda data: hashlib.sha256(data).hexdigest())
    return sha256(describer.value(value) + str([a["sha256"] for a in describer.arrays]))[:16]


def _normalizations(module: ModuleType) -> Normalizations:
    """Find the means and stds in the user's file, and in the transforms that exist."""
    found = Normalizations()
    for each in gc.get_objects():
        if type(each).__name__ in ("Normalize", "PrefetchLoader"):
            found.search(getattr(each, "__dict__", {}))
    found.search(vars(module))
    return found
