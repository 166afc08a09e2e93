"""Multi-scale batches for a torch DataLoader.

This file needs only torch, runs on Python 3.8 and newer, and may be copied into your project
(MIT licence).

    batches = BatchSampler(RandomSampler(dataset), 10, True, 1, range(320, 609, 32))
    loader = DataLoader(dataset, batch_sampler=batches, num_workers=8)

The dataset's `__getitem__` receives `[index, size]`. Wrap one that takes plain indices in
`MultiScaleDataset`.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import math
import operator
import random
import sys
import weakref
from typing import Any, Callable, Iterable, Iterator, Mapping, Tuple, Union

import torch
from torch.utils import data
from torch.utils.data import RandomSampler, SequentialSampler

__all__ = ["BatchSampler", "MultiScaleDataset", "RandomSampler", "SequentialSampler"]

Size = Union[int, Tuple[int, int]]

DEFAULT_SIZE = 416
_SHUFFLERS = (RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
# One seed gives every rank the same order from these, so the ranks can divide it.
_DIVISIBLE = (*_SHUFFLERS, SequentialSampler, list, tuple, range)
_BILINEAR = 2


class _Seen(int):
    """Marks an inner sampler's epoch as used. A call of `set_epoch` puts a plain int back."""


class _Counted(int):
    """The next epoch, put in the place of Accelerate's own count, which misses a broken pass.

    Accelerate adds 1 after a whole pass, but that pass is counted already.
    """

    def __iadd__(self, other: int) -> _Counted:
        return self


class _Place:
    """How far a pass has come. Workers and Accelerate fetch batches before the user gets them."""

    def __init__(self, epoch: int, fetched: int, workers: Any = None, loader: Any = None) -> None:
        self.epoch, self.fetched, self.ended = epoch, fetched, False
        # Weak references, because the workers stop only when their iterator is deleted.
        self._workers = None if workers is None else weakref.ref(workers)
        self._loader = None if loader is None else weakref.ref(loader)
        self._queue = 0 if workers is None else workers._num_workers * workers._prefetch_factor

    def done(self) -> int:
        """Return the number of batches that the user has had."""
        workers = self._workers() if self._workers else None
        ahead = 0 if self.ended else self._queue
        if workers is not None:
            ahead = workers._send_idx - workers._num_yielded
        if self._loader and not getattr(self._loader(), "end_of_dataloader", self.ended):
            ahead += 1
        return max(self.fetched - ahead, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Place, (self.epoch, self.done())


class _Share(data.DistributedSampler):  # type: ignore[misc]
    """One rank's share of what a sampler yields. Its `dataset` is that sampler."""

    def __iter__(self) -> Iterator[int]:
        indices = list(_with_order(self.dataset, self.seed, self.epoch))
        return (indices[position] for position in super().__iter__())


class BatchSampler(data.BatchSampler):  # type: ignore[misc]
    """Yields batches of `[index, size]`, with one size for each batch.

    A size is a number or `(height, width)`, and changes every `multiscale_step` batches. Sizes come
    in shuffled cycles of `img_sizes`, so each is used equally often. With no step there is one
    size: 416, or the first of `img_sizes` if 416 is not among them.

    Each pass is a new epoch, unless you call `set_epoch` here or on the inner sampler. The sizes,
    and the order of torch's random samplers, depend only on `seed` and the epoch, so every rank
    has the same. With no `seed`, the order depends on `torch.manual_seed`.

    With `constant_pixels`, `batch_size` is for the largest size, and smaller ones get more images.

    Under Accelerate, each step is one batch for each rank, all of one size. The last step is filled
    with the epoch's first samples, so no sample is dropped. Under Lightning, the ranks divide the
    samples of `sampler` among them.
    """

    # Accelerate changes these: how many batches a step has, and whether the last step is filled.
    _ranks = 1
    _fills = False
    _seeded = False
    # Whether the user has chosen an epoch, and whether a state has fixed the order.
    _chosen = False
    _order_loaded = False
    # The length of the epoch that a loaded state belongs to, until the next pass begins.
    _loaded_steps: int | None = None
    # The copy that Lightning uses in the place of this sampler.
    _copy: BatchSampler | None = None

    def __init__(
        self,
        sampler: Any,
        batch_size: int,
        drop_last: bool,
        multiscale_step: int | None = None,
        img_sizes: Iterable[Any] | None = None,
        *,
        seed: int | None = None,
        constant_pixels: bool = False,
    ) -> None:
        super().__init__(sampler, batch_size, drop_last)
        if multiscale_step is not None:
            multiscale_step = _positive("multiscale_step", multiscale_step)
            if img_sizes is None:
                raise ValueError("multiscale_step needs img_sizes, the sizes to choose from")
        self.img_sizes = list(map(_size, (DEFAULT_SIZE,) if img_sizes is None else img_sizes))
        if not self.img_sizes:
            raise ValueError("img_sizes is empty: give at least one size")
        self.multiscale_step = multiscale_step
        self.constant_pixels = constant_pixels
        self.seed = 0 if seed is None else operator.index(seed)
        self._seeded = seed is not None
        self._order_seed = _seed_from_torch() if seed is None else self.seed
        # The epoch and the batch at which the next pass starts.
        self._next = (0, 0)
        self._place: _Place | None = None
        self._seen: _Seen | None = None
        # The last epoch that `set_epoch` was given.
        self._told = -1
        self._record_for_lightning(seed)

    def _record_for_lightning(self, seed: int | None) -> None:
        """Record the arguments where Lightning looks when it rebuilds a batch sampler for DDP.

        Otherwise it passes only three, unless the sampler was made inside one of its hooks.
        """
        names = ("batch_size", "drop_last", "multiscale_step", "img_sizes", "constant_pixels")
        arguments = {name: getattr(self, name) for name in ("sampler", *names)}
        record = {
            "args": (),
            "kwargs": {**arguments, "seed": seed},
            "arg_names": (),
            "default_kwargs": {},
        }
        for name, value in record.items():
            self.__dict__.setdefault(f"__pl_saved_{name}", value)

    def __getattr__(self, name: str) -> Any:
        """Give Lightning the calls to make on the sampler that it has rebuilt.

        Stored as an attribute, they would be a reference cycle that keeps the dataset in memory.
        """
        if name == "__pl_attrs_record":
            return [((self,), BatchSampler._take_over)]
        return object.__getattribute__(self, name)

    def _take_over(self, original: BatchSampler) -> None:
        """Go on as `original`. Lightning made this copy, with a sampler of the whole dataset."""
        self.sampler: Any = _keep_samples(original.sampler, self.sampler)
        latest = original._copy or original
        if latest._chosen:
            self.seed, self._order_seed = latest.seed, latest._order_seed
            self._order_loaded, self._loaded_steps = latest._order_loaded, latest._loaded_steps
            self.set_epoch(latest._next[0])
            self._next = latest._next
        original._copy = self

    @property
    def batch_size(self) -> int | None:
        """Return the batch size as it was given, except to Accelerate if batches vary in length.

        Accelerate has no hook for a batch sampler. It deals out the batches in turn, drops those
        of another length than this one, and pads with samples of any size. The only sign of that
        is that its `BatchSamplerShard` reads this attribute, so its settings are taken from there.
        """
        settings = _running("accelerate.data_loader", "BatchSamplerShard.__init__")
        if settings:
            # Without this, `set_epoch` on Accelerate's loader would end at its shard.
            settings["self"].set_epoch = self.set_epoch
            self._deal_out(settings["num_processes"], settings["split_batches"])
            if self._batches_vary:
                return None
        return int(self.__dict__["batch_size"])

    @batch_size.setter
    def batch_size(self, value: int) -> None:
        self.__dict__["batch_size"] = value

    def _deal_out(self, ranks: int, split_batches: bool) -> None:
        if split_batches and self._batches_vary:
            raise ValueError(
                "Accelerate cannot split batches whose length varies: "
                "set split_batches=False, or constant_pixels=False"
            )
        if getattr(self.sampler, "num_replicas", 1) > 1:
            raise ValueError(
                "Accelerate divides the batches among the ranks, so a DistributedSampler would "
                "lose samples: pass a RandomSampler or a SequentialSampler"
            )
        self._ranks, self._fills = 1 if split_batches else ranks, True

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next pass, also on the inner sampler if it has `set_epoch`."""
        if _accelerate_loader("__iter__") is not None:
            # Accelerate sends its own count before each pass, next to the inner sampler too.
            if getattr(self.sampler, "epoch", 0):
                self._next = self._start()
            return
        epoch = operator.index(epoch)
        self._choose(epoch)
        self._tell_inner(epoch)
        loader = _accelerate_loader("set_epoch")
        if loader is not None:
            loader.iteration = _Counted(epoch)
        if self._copy is not None:
            self._copy.set_epoch(epoch)

    def _choose(self, epoch: int) -> None:
        """Make this the next epoch. A loaded place in that same epoch stays."""
        if epoch != self._next[0]:
            self._next = (epoch, 0)
        self._place, self._chosen = None, True

    def _tell_inner(self, epoch: int) -> None:
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)
        self._told = epoch

    def state_dict(self, batches_done: int | None = None) -> dict[str, int]:
        """Return the state to resume from. If your own code fetches ahead, pass `batches_done`.

        `batches_done` counts from the start of the epoch, also in an epoch that was resumed.
        """
        if self._copy is not None:
            return self._copy.state_dict(batches_done)
        if self._place is None:
            epoch, done = self._start()
        elif _accelerate_loader("__iter__") is not None:
            # With `use_stateful_dataloader`, Accelerate asks before it fetches ahead.
            epoch, done = self._place.epoch, self._place.fetched
        else:
            epoch, done = self._place.epoch, self._place.done()
        done = done if batches_done is None else operator.index(batches_done)
        steps = len(self) // self._ranks
        if not 0 <= done <= steps:
            raise ValueError(f"batches_done is {done}, and an epoch has {steps} batches")
        if done and done == steps:
            epoch, done = epoch + 1, 0
        seeds = {"seed": self.seed, "order_seed": self._seed_of_order()}
        return {"epoch": epoch, "batches": done, "steps": steps, "told": self._told, **seeds}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Resume the saved epoch in the next pass. Make the sampler with the same arguments."""
        if self._copy is not None:
            self._copy.load_state_dict(state)
        self.seed, self._order_seed = state["seed"], state["order_seed"]
        # A state without `steps` is from 0.1.0, which did not save the seed of a generator.
        self._loaded_steps, self._order_loaded = state.get("steps"), "steps" in state
        # An inner sampler without an `epoch` attribute knows only what `set_epoch` gave it.
        inner = state["epoch"] if hasattr(self.sampler, "epoch") else state["told"]
        if inner >= 0:
            self._tell_inner(inner)
        self._next, self._place, self._chosen = (state["epoch"], state["batches"]), None, True

    def __len__(self) -> int:
        """Return the number of batches in a whole epoch. It is the same for every epoch."""
        if self._batches_vary:
            cycles, rest, short = self._plan_epoch()
            steps = cycles * len(self.img_sizes) * (self.multiscale_step or 1)
            return (steps + sum(rest) + len(short)) * self._ranks
        if self._fills:
            steps = math.ceil(len(self.sampler) / max(self._counts().values()))
            return steps * self._ranks
        return int(super().__len__())

    def __iter__(self) -> Iterator[list[list[Any]]]:
        # A generator, so the epoch moves only once a batch is taken: a DataLoader calls iter()
        # more than once for each pass.
        place = self._begin_pass()
        yield from self._batches(place)
        place.ended = True

    def _begin_pass(self) -> _Place:
        """Decide where this pass starts, whichever library runs it."""
        self._copy = None
        loader = _accelerate_loader("__iter__")
        if loader is not None:
            epoch, done = self._start_in_accelerate(loader)
        elif self._chosen and _running("fabric.wrappers", "_FabricDataLoader.__iter__"):
            # Fabric has just given the inner sampler its own count, which always starts at 0.
            epoch, done = self._next
            self._tell_inner(epoch)
        else:
            epoch, done = self._start()
            # A new sampler under Lightning, after a checkpoint or a reload of the loaders.
            fit_loop = _running("loops.fit_loop", "_FitLoop.run").get("self")
            if fit_loop is not None and not self._chosen and self._place is None:
                epoch = _epoch_of_lightning(fit_loop)

        steps = len(self) // self._ranks if done else None
        if done and self._loaded_steps not in (None, steps):
            raise ValueError(
                f"the state is from an epoch of {self._loaded_steps} batches, and this one has "
                f"{steps}: use the same data, batch size and number of ranks, or set the state's "
                "'batches' to 0 to begin that epoch again"
            )
        self._next, self._loaded_steps = (epoch + 1, 0), None
        if isinstance(getattr(self.sampler, "epoch", None), int):
            with contextlib.suppress(AttributeError):
                self._seen = self.sampler.epoch = _Seen(self.sampler.epoch)
        workers = _running("torch.utils.data.dataloader", "_MultiProcessingDataLoaderIter._reset")
        self._place = _Place(epoch, done, workers.get("self"), loader)
        return self._place

    def _start_in_accelerate(self, loader: Any) -> tuple[int, int]:
        """Return the epoch and the batch of a pass, and correct the loader's own counts."""
        is_dispatcher = type(loader).__name__ == "DataLoaderDispatcher"
        if is_dispatcher and loader.state.num_processes > 1 and self.multiscale_step:
            raise ValueError("Accelerate would mix the sizes: set dispatch_batches=False")
        # The loader of `skip_first_batches` keeps what its `set_epoch` is given to itself.
        if loader.iteration and not isinstance(loader.iteration, _Counted):
            self._choose(loader.iteration)
        epoch, done = self._next
        if getattr(loader.batch_sampler, "skip_batches", 0):
            done = 0  # Accelerate skips from the start of the epoch.
        self._tell_inner(epoch)
        loader.iteration = _Counted(epoch + 1)
        if not is_dispatcher:
            loader.remainder = self._new_in_last_step(epoch)
            # Accelerate has just synchronized the ranks, so all of them are here.
            if self._fills and loader.rng_types and torch.distributed.is_initialized():
                _require_equal_ranks(self.seed, self._seed_of_order(), epoch, done)
        return epoch, done

    def _new_in_last_step(self, epoch: int) -> int:
        """Count the samples of a filled last step that are no repeats, for `gather_for_metrics`."""
        if not self._fills:
            return 0
        sizes = itertools.islice(self._sizes(epoch), len(self) // self._ranks)
        counts = self._counts()
        return len(self.sampler) - sum([counts[size] for size in sizes][:-1])

    def _batches(self, place: _Place) -> Iterator[list[list[Any]]]:
        epoch, done = place.epoch, place.fetched
        indices = iter(_with_order(self.sampler, self._seed_of_order(), epoch))
        sizes, counts = self._sizes(epoch), self._counts()
        if self._fills:
            indices = itertools.cycle(indices)
            sizes = itertools.islice(sizes, len(self) // self._ranks)
        # A resumed epoch skips the sizes and the indices of the steps that are done.
        passed = sum(counts[size] for size in itertools.islice(sizes, done))
        next(itertools.islice(indices, passed, passed), None)
        for size in sizes:
            own_indices = itertools.islice(indices, counts[size])
            batch: list[list[Any]] = [[index, size] for index in own_indices]
            if not batch or (self.drop_last and len(batch) < counts[size]):
                return
            if type(batch[0][0]) is not int:
                batch = [[int(index), size] for index, _ in batch]
            place.fetched += 1
            if self._ranks == 1:
                yield batch
            else:
                length = len(batch) // self._ranks
                yield from (batch[start : start + length] for start in range(0, len(batch), length))

    def _start(self) -> tuple[int, int]:
        """Return the next epoch and batch. Most DDP code sets only the inner sampler's epoch."""
        told = getattr(self.sampler, "epoch", None)
        if not isinstance(told, int) or told is self._seen or told == self._next[0]:
            return self._next
        return int(told), 0

    def _seed_of_order(self) -> int:
        """Return the seed for the inner sampler, which may have one of its own."""
        if self._order_loaded or not isinstance(self.sampler, _SHUFFLERS):
            return self._order_seed
        # Accelerate gives the sampler a seed or a generator, but `seed` comes first.
        if hasattr(self.sampler, "initial_seed"):
            return self._order_seed if self._seeded else int(self.sampler.initial_seed)
        if self.sampler.generator is None or (self._fills and self._seeded):
            return self._order_seed
        return int(self.sampler.generator.initial_seed())

    @property
    def _batches_vary(self) -> bool:
        return self.constant_pixels and self.multiscale_step is not None

    def _counts(self) -> dict[Size, int]:
        """Return the number of samples in a step, for each image size."""
        batch_size = int(self.__dict__["batch_size"])
        if not self._batches_vary:
            return dict.fromkeys(self.img_sizes, batch_size * self._ranks)
        pixels = {size: operator.mul(*_sides(size)) for size in self.img_sizes}
        budget = batch_size * max(pixels.values())
        return {size: budget // own * self._ranks for size, own in pixels.items()}

    def _plan_epoch(self) -> tuple[int, list[int], list[Size]]:
        """Plan an epoch: whole cycles, more full batches of each size, and a short batch's size.

        The plan is the same for each epoch, because trainers ask for the length once.
        """
        counts = list(map(self._counts().__getitem__, self.img_sizes))
        cycles, left = divmod(len(self.sampler), sum(counts) * (self.multiscale_step or 1))
        turns, left = divmod(left, sum(counts))
        rest = [turns] * len(counts)
        for place, count in enumerate(counts):
            if count <= left:
                rest[place], left = turns + 1, left - count
        # A step that is filled repeats samples, so it is the shortest that holds the rest.
        last = min(count for count in counts if count > left) if self._fills else max(counts)
        has_short_batch = left > 0 and (self._fills or not self.drop_last)
        short = [self.img_sizes[counts.index(last)]] if has_short_batch else []
        return cycles, rest, short

    def _sizes(self, epoch: int) -> Iterator[Size]:
        cycle, step = list(self.img_sizes), self.multiscale_step
        if step is None:
            yield from itertools.repeat(DEFAULT_SIZE if DEFAULT_SIZE in cycle else cycle[0])
            return
        generator = random.Random(f"{self.seed}/{epoch}")
        cycles, rest, short = self._plan_epoch() if self._batches_vary else (None, [], [])
        numbers = itertools.count() if cycles is None else range(cycles)
        for _ in numbers:
            generator.shuffle(cycle)
            yield from [size for size in cycle for _ in range(step)]
        runs = list(zip(self.img_sizes, rest))
        generator.shuffle(runs)
        yield from [size for size, count in runs for _ in range(count)] + short


class MultiScaleDataset(data.Dataset):  # type: ignore[misc]
    """Lets a dataset that takes plain indices, such as a `Subset`, take `[index, size]`.

    `transform(sample, size)` makes the item. The default resizes the sample, or the first value of
    a tuple or list, which must be a PIL image or a tensor that ends in height and width.
    """

    def __init__(self, dataset: Any, transform: Callable[[Any, Any], Any] | None = None) -> None:
        self.dataset = dataset
        self.transform = transform or _resized

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, item: Any) -> Any:
        if not isinstance(item, (list, tuple)):
            return self.dataset[item]
        return self.transform(self.dataset[item[0]], item[1])


def _resized(sample: Any, size: Size) -> Any:
    if isinstance(sample, (list, tuple)):
        return (_resized(sample[0], size), *sample[1:])
    height, width = _sides(size)
    if hasattr(sample, "getbands"):
        return sample.resize((width, height), _BILINEAR)
    if not isinstance(sample, torch.Tensor) or sample.dim() < 2:
        raise TypeError(f"cannot resize a {type(sample).__name__}: give transform(sample, size)")
    # Antialias as PIL does. torch has the option since 1.11.
    smooth = {"antialias": True} if _torch_series() >= (1, 11) else {}
    planes = sample.reshape(1, -1, *sample.shape[-2:]).float()
    planes = torch.nn.functional.interpolate(
        planes, (height, width), mode="bilinear", align_corners=False, **smooth
    )
    planes = planes if sample.is_floating_point() else planes.round()
    return planes.to(sample.dtype).reshape(*sample.shape[:-2], height, width)


def _with_order(sampler: Any, seed: int, epoch: int) -> Any:
    """Return the sampler for one epoch. Copy it if the user's own would change."""
    if isinstance(sampler, _SHUFFLERS):
        sampler = copy.copy(sampler)
        sampler.generator = torch.Generator()
        sampler.generator.manual_seed(random.Random(f"order/{seed}/{epoch}").getrandbits(63))
        if hasattr(sampler, "initial_seed"):
            sampler.initial_seed = seed  # Accelerate's sampler seeds its generator again.
    if hasattr(sampler, "set_epoch") and getattr(sampler, "epoch", epoch) != epoch:
        sampler = copy.copy(sampler)
        sampler.set_epoch(epoch)
    return sampler


def _keep_samples(own: Any, lightnings: Any) -> Any:
    """Return a sampler with the user's samples, divided among the ranks as Lightning's is."""
    if not isinstance(lightnings, data.DistributedSampler):
        # `predict` in one process. Its results follow the order of the dataset.
        return SequentialSampler(own.data_source) if type(own) is RandomSampler else own
    ranks, rank = lightnings.num_replicas, lightnings.rank
    if isinstance(own, data.DistributedSampler):
        if (own.num_replicas, own.rank) != (ranks, rank):
            raise ValueError(
                f"the DistributedSampler is for rank {own.rank} of {own.num_replicas}, and this is "
                f"rank {rank} of {ranks}: pass a RandomSampler, or set "
                "use_distributed_sampler=False"
            )
        return own
    if type(own) not in _DIVISIBLE and not hasattr(own, "__array__"):
        if ranks == 1:
            return own
        raise ValueError(
            f"a {type(own).__name__} may give each rank another order, so its samples cannot be "
            "divided among the ranks: make it yield the share of one rank, and set "
            "use_distributed_sampler=False"
        )
    share = _Share(own, ranks, rank, lightnings.shuffle, lightnings.seed)
    if type(lightnings).__name__.startswith("Unrepeated"):
        # `predict` repeats no sample to make the shares equal.
        share.total_size, share.num_samples = len(own), len(range(rank, len(own), ranks))
    return share


def _epoch_of_lightning(fit_loop: Any) -> int:
    progress = fit_loop.epoch_progress.current
    # Workers start before Lightning counts an epoch that was saved at its last batch.
    if fit_loop.restarting and fit_loop.epoch_loop.batch_progress.is_last_batch:
        return int(progress.ready)
    return int(progress.processed)


def _require_equal_ranks(*start: int) -> None:
    """Raise unless all ranks are about to divide the same batches."""
    starts = sys.modules["accelerate.utils"].gather_object([start])
    if len(set(starts)) > 1:
        raise ValueError(
            "the ranks would repeat some samples and lose others: give each the same seed, the "
            f"same epoch and the same state. (seed, order_seed, epoch, batches) are {starts}"
        )


def _accelerate_loader(method: str) -> Any:
    """Return the loader of Accelerate's that is running this method, or None."""
    names = (f"DataLoaderShard.{method}", f"DataLoaderDispatcher.{method}")
    return _running("accelerate.data_loader", *names).get("self")


def _running(module: str, *methods: str) -> Mapping[str, Any]:
    """Return the variables of the caller that is one of these methods, given as `Class.name`.

    The libraries that wrap a batch sampler have no hooks for it, so it must look who is calling.
    """
    frame: Any = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").endswith(module):
            variables = frame.f_locals
            classes = type(variables.get("self")).__mro__
            if any(f"{kind.__name__}.{frame.f_code.co_name}" in methods for kind in classes):
                return dict(variables)
        frame = frame.f_back
    return {}


def _seed_from_torch() -> int:
    """Draw a seed without advancing torch's generator. Its initial seed would repeat the order."""
    generator = torch.Generator()
    generator.set_state(torch.get_rng_state())
    return int(torch.randint(1 << 62, (), generator=generator, device="cpu"))


def _torch_series() -> tuple[int, ...]:
    return tuple(map(int, torch.__version__.split(".")[:2]))


def _sides(size: Size) -> tuple[int, int]:
    return size if isinstance(size, tuple) else (size, size)


def _size(value: Any) -> Size:
    if getattr(value, "ndim", 0) or isinstance(value, (tuple, list)):
        if len(value) != 2:
            raise ValueError(f"a size is a number or (height, width), not {value!r}")
        return _positive("a height", value[0]), _positive("a width", value[1])
    return _positive("each of img_sizes", value)


def _positive(what: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or operator.index(value) < 1:
        raise ValueError(f"{what} must be a positive integer, not {value!r}")
    return operator.index(value)
