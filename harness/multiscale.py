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
import operator
import random
import sys
from typing import Any, Callable, Iterable, Iterator, Mapping, Tuple, Union

import torch
from torch.utils import data
from torch.utils.data import RandomSampler, SequentialSampler

__all__ = ["BatchSampler", "MultiScaleDataset", "RandomSampler", "SequentialSampler"]

Size = Union[int, Tuple[int, int]]

DEFAULT_SIZE = 416
_SHUFFLERS = (RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
_BILINEAR = 2


class _Seen(int):
    """Marks an inner sampler's epoch as used. A call of `set_epoch` puts a plain int back."""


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
    with the epoch's first samples, so no sample is dropped.
    """

    # Accelerate changes these: how many batches a step has, and whether the last step is filled.
    _ranks = 1
    _fills = False
    _seeded = False
    # The epoch and the batch that `load_state_dict` gave, until the next pass begins.
    _resumed: tuple[int, int] | None = None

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
        # Each is an epoch and a count of batches: the next pass's start, and the current place.
        self._next = (0, 0)
        self._place: list[int] | None = None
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

    @property
    def batch_size(self) -> int | None:
        """Return the batch size as it was given, except to Accelerate if batches vary in length.

        Accelerate has no hook for a batch sampler. It deals out the batches in turn, drops those
        of another length than this one, and pads with samples of any size. The only sign of that
        is that its `BatchSamplerShard` reads this attribute, so its settings are taken from there.
        """
        settings = _inside_accelerate("BatchSamplerShard")
        if "process_index" in settings:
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

    def _refuse_dispatch(self) -> None:
        """Raise if Accelerate joins the batches of all ranks, whatever their sizes are."""
        loader = _inside_accelerate("DataLoaderDispatcher").get("self")
        if loader is not None and loader.state.num_processes > 1 and self.multiscale_step:
            raise ValueError("Accelerate would mix the sizes: set dispatch_batches=False")

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next pass, also on the inner sampler if it has `set_epoch`."""
        epoch = operator.index(epoch)
        if epoch != self._next[0]:
            self._next = (epoch, 0)
        self._place = None
        if hasattr(self.sampler, "set_epoch"):
            self.sampler.set_epoch(epoch)
        self._told = epoch

    def state_dict(self, batches_done: int | None = None) -> dict[str, int]:
        """Return the state to resume from. With workers, which fetch ahead, pass `batches_done`.

        `batches_done` counts from the start of the epoch, also in an epoch that was resumed.
        """
        epoch, done = self._place or self._start()
        done = done if batches_done is None else operator.index(batches_done)
        steps = len(self) // self._ranks
        if not 0 <= done <= steps:
            raise ValueError(f"batches_done is {done}, and an epoch has {steps} batches")
        if done and done == steps:
            epoch, done = epoch + 1, 0
        seeds = {"seed": self.seed, "order_seed": self._order_seed}
        return {"epoch": epoch, "batches": done, "told": self._told, **seeds}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Resume the saved epoch in the next pass. Make the sampler with the same arguments."""
        self.seed, self._order_seed = state["seed"], state["order_seed"]
        # An inner sampler without an `epoch` attribute knows only what `set_epoch` gave it.
        inner = state["epoch"] if hasattr(self.sampler, "epoch") else state["told"]
        if inner >= 0:
            self.set_epoch(inner)
        self._next, self._place = (state["epoch"], state["batches"]), None
        self._resumed = self._next

    def _resume_in_accelerate(self) -> None:
        """Go back to the loaded place. A new loader of Accelerate's begins by setting epoch 0."""
        resumed, self._resumed = self._resumed, None
        loader = _inside_accelerate("DataLoaderShard").get("self") if resumed else None
        if resumed and loader is not None and loader.iteration == 0:
            loader.set_epoch(resumed[0])
            self._next = resumed

    def __len__(self) -> int:
        """Return the number of batches in a whole epoch. It is the same for every epoch."""
        if self._batches_vary:
            cycles, rest, short = self._plan_epoch()
            steps = cycles * len(self.img_sizes) * (self.multiscale_step or 1)
            return (steps + sum(rest) + len(short)) * self._ranks
        if self._fills:
            return -(-len(self.sampler) // max(self._counts().values())) * self._ranks
        return int(super().__len__())

    def __iter__(self) -> Iterator[list[list[Any]]]:
        # A generator, so the epoch moves only once a batch is taken: a DataLoader calls iter()
        # more than once for each pass.
        self._refuse_dispatch()
        self._resume_in_accelerate()
        epoch, done = self._start()
        place = self._place = [epoch, done]
        self._next = (epoch + 1, 0)
        if isinstance(getattr(self.sampler, "epoch", None), int):
            with contextlib.suppress(AttributeError):
                self._seen = self.sampler.epoch = _Seen(self.sampler.epoch)
        indices, sizes = iter(self._inner(epoch)), self._sizes(epoch)
        counts, take = self._counts(), itertools.islice
        if self._fills:
            indices, sizes = itertools.cycle(indices), take(sizes, len(self) // self._ranks)
        passed = sum(counts[size] for size in take(sizes, done))
        next(take(indices, passed, passed), None)
        for size in sizes:
            batch: list[list[Any]] = [[index, size] for index in take(indices, counts[size])]
            if not batch or (self.drop_last and len(batch) < counts[size]):
                return
            if type(batch[0][0]) is not int:
                batch = [[int(index), size] for index, _ in batch]
            place[1] += 1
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

    def _inner(self, epoch: int) -> Any:
        """Return the inner sampler for one epoch. Copy it if the user's own would change."""
        sampler = self.sampler
        if isinstance(sampler, _SHUFFLERS):
            # Accelerate gives the sampler a generator that all ranks share, but `seed` comes first.
            own = None if self._fills and self._seeded else sampler.generator
            seed = self._order_seed if own is None else own.initial_seed()
            sampler = copy.copy(sampler)
            sampler.generator = torch.Generator()
            sampler.generator.manual_seed(random.Random(f"order/{seed}/{epoch}").getrandbits(63))
        if hasattr(sampler, "set_epoch") and getattr(sampler, "epoch", epoch) != epoch:
            sampler = copy.copy(sampler)
            sampler.set_epoch(epoch)
        return sampler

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
        short = left and (self._fills or not self.drop_last)
        return cycles, rest, [self.img_sizes[counts.index(last)]] if short else []

    def _sizes(self, epoch: int) -> Iterator[Size]:
        cycle, step = list(self.img_sizes), self.multiscale_step
        if step is None:
            yield from itertools.repeat(DEFAULT_SIZE if DEFAULT_SIZE in cycle else cycle[0])
            return
        generator = random.Random(f"{self.seed}/{epoch}")
        cycles, rest, short = self._plan_epoch() if self._batches_vary else (None, [], [])
        for _ in itertools.count() if cycles is None else range(cycles):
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


def _inside_accelerate(class_name: str) -> Mapping[str, Any]:
    """Return the variables of the running method of that class of Accelerate's, if there is one."""
    frame: Any = sys._getframe() if "accelerate" in sys.modules else None
    while frame:
        ours = frame.f_globals.get("__name__") == "accelerate.data_loader"
        if ours and type(frame.f_locals.get("self")).__name__ == class_name:
            return dict(frame.f_locals)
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
