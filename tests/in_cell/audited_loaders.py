"""Loaders whose truth is known. Run in a cell, this prints what the audit finds for each."""

import contextlib
import functools
import io
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time

import numpy as np
import torch
from PIL import Image
from torch import distributed
from torch.utils import data
from torch.utils.data import DataLoader, get_worker_info

COUNT = 96
SHARED_GENERATOR = np.random.default_rng()


def picture(index):
    return torch.full((3, 4, 4), float(index))


class Rows(data.Dataset):
    def __init__(self, draw=random.random, count=COUNT):
        self.draw, self.count = draw, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return picture(index) + (self.draw() if self.draw else 0), index % 10


def batches(dataset, workers=2, **options):
    return DataLoader(dataset, 8, num_workers=workers, **options)


def sound():
    return batches(Rows(), shuffle=True, drop_last=True)


def validation():
    return batches(Rows(None), sampler=sorted(range(COUNT), key=lambda index: index * 37 % 11))


class SeededByIndex(Rows):
    def __getitem__(self, index):
        np.random.seed(index)
        return picture(index) + np.random.rand()


def seeded_by_index():
    return batches(SeededByIndex(), shuffle=True)


class SeededByWorker(Rows):
    def __getitem__(self, index):
        info = get_worker_info()
        seed = info.seed if info else torch.initial_seed()
        return picture(index) + np.random.default_rng([seed, index]).random(), os.getpid()


def seeded_by_worker():
    return batches(SeededByWorker(), shuffle=True)


def reseed_own_generator(_):
    info = get_worker_info()
    info.dataset.generator = np.random.default_rng(info.seed)


class OwnGenerator(Rows):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng()

    def __getitem__(self, index):
        return picture(index) + self.generator.random() + torch.rand(())


def copied_generator():
    return batches(OwnGenerator(), shuffle=True)


def copied_generator_mended():
    return batches(OwnGenerator(), shuffle=True, worker_init_fn=reseed_own_generator)


def copied_generator_spawned():
    return batches(OwnGenerator(), multiprocessing_context="spawn", persistent_workers=True)


def mix(samples):
    return torch.stack([image for image, _ in samples]) * SHARED_GENERATOR.random()


def copied_into_collate():
    return batches(Rows(None), shuffle=True, collate_fn=mix, persistent_workers=True)


def seeded_by_id():
    return batches(Rows(), shuffle=True, worker_init_fn=random.seed)


class SeededByEpoch(Rows):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __getitem__(self, index):
        return picture(index) + random.Random(self.epoch * COUNT + index).random()


def epoch_misses_workers():
    return batches(SeededByEpoch(), shuffle=True, persistent_workers=True)


class OneShuffle(data.Sampler):
    def __init__(self):
        pass

    def __iter__(self):
        return iter(torch.randperm(COUNT, generator=torch.Generator().manual_seed(0)).tolist())


def indices_in_a_tensor():
    return batches(Rows(), sampler=data.SubsetRandomSampler(torch.arange(COUNT)))


def used_up_sampler():
    return batches(Rows(), sampler=iter(range(COUNT)))


def one_shuffle():
    return batches(Rows(None), sampler=OneShuffle())


class Prefetcher:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        waiting = []
        for batch in self.loader:
            waiting.append(batch)
            if len(waiting) > 1:
                yield waiting.pop(0)
        yield from waiting


def distributed_sampler():
    distributed.init_process_group("nccl")
    distributed.barrier()
    dataset = Rows(count=COUNT + 1)
    return Prefetcher(batches(dataset, sampler=data.DistributedSampler(dataset)))


def ranks_seeded_alike():
    torch.manual_seed(0)
    return batches(Rows(), sampler=data.DistributedSampler(Rows()))


def weighted():
    return batches(Rows(), sampler=data.WeightedRandomSampler([1.0] * COUNT, COUNT))


def split_differently():
    part, _ = data.random_split(Rows(count=2 * COUNT), [COUNT + 80, COUNT - 80])
    return batches(part, sampler=data.DistributedSampler(part))


def own_part():
    images = torch.arange(4 * COUNT).view(COUNT, 4)
    part = images[distributed.get_rank() :: distributed.get_world_size()]
    return batches(data.TensorDataset(part), shuffle=True)


class EveryOther(Prefetcher):
    def __iter__(self):
        rank, ranks = distributed.get_rank(), distributed.get_world_size()
        return itertools.islice(self.loader, rank, None, ranks)


def split_after_loading():
    return EveryOther(batches(Rows(None)))


def uneven_indices():
    indices = range(distributed.get_rank(), COUNT + 1, distributed.get_world_size())
    return batches(Rows(count=COUNT + 1), sampler=data.SubsetRandomSampler(indices))


class Packed(Rows):
    def __init__(self):
        super().__init__()
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.file.write(np.arange(COUNT * 64, dtype=np.int32).tobytes())

    def __getitem__(self, index):
        self.file.seek(index * 64)
        time.sleep(0.002)
        return torch.tensor(list(self.file.read(64))) + torch.rand(()), index


def shared_file():
    return batches(Packed())


class Fragile(Rows):
    def __getitem__(self, index):
        if random.random() < 1 / 300:
            raise ValueError(f"no bits for {index}")
        return super().__getitem__(index)


def rare_error():
    return batches(Fragile(), shuffle=True)


class Fatal(Rows):
    def __getitem__(self, index):
        os.kill(os.getpid(), self.draw)


def crashes():
    return batches(Fatal(signal.SIGKILL))


def hangs():
    return batches(Fatal(signal.SIGSTOP))


def own_share(items):
    info, rank, ranks = get_worker_info(), 0, 1
    if distributed.is_initialized():
        rank, ranks = distributed.get_rank(), distributed.get_world_size()
    items = itertools.islice(items, rank, None, ranks)
    return itertools.islice(items, info.id, None, info.num_workers) if info else items


class Stream(data.IterableDataset):
    """It yields only an augmented image and its class."""

    def __init__(self, indices, read=None):
        self.indices, self.read = indices, read or Rows().__getitem__

    def __iter__(self):
        return map(self.read, self.indices())


def shuffled(generator=random, count=COUNT):
    return generator.sample(range(count), count)


def stream():
    return batches(Stream(lambda: own_share(range(COUNT))))


def stream_with_duplicates():
    return batches(Stream(lambda: own_share([*range(50), *range(50)])), drop_last=True)


def stream_unsplit():
    return batches(Stream(shuffled))


def stream_shuffled_before_split():
    return batches(Stream(lambda: own_share(shuffled())))


def stream_split_twice():
    return batches(Stream(lambda: own_share(own_share(range(COUNT)))))


def stream_in_one_order():
    return batches(Stream(lambda: own_share(shuffled(random.Random(0)))))


class Buffered(data.IterableDataset):
    """Each worker shuffles its own part with the same generator, which is sound."""

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        generator, waiting = random.Random(self.epoch), list(own_share(range(COUNT)))
        while waiting:
            yield Rows()[waiting.pop(generator.randrange(len(waiting)))]


def stream_with_shared_shuffle():
    return batches(Buffered())


def stream_with_copied_generator():
    return batches(
        Stream(lambda: own_share(range(COUNT)), Rows(SHARED_GENERATOR.random).__getitem__)
    )


def stream_of_fixed_length():
    return batches(Stream(lambda: random.choices(range(1000), k=COUNT)))


def stream_uneven():
    return batches(Stream(lambda: own_share(range(COUNT + 1))), workers=0)


def endless():
    return batches(Stream(lambda: (random.randrange(500) for _ in itertools.count())))


def endless_split():
    return batches(Stream(lambda: own_share(itertools.count())))


def endless_unsplit():
    return batches(Stream(itertools.count))


def decode(index):
    Image.new("L", (index + 1, 1)).save(file := io.BytesIO(), "PNG")
    return torch.rand(3, 4, 4) * Image.open(file).width, 0


def endless_unsplit_files():
    return batches(Stream(lambda: itertools.cycle(range(500)), decode))


def stream_with_rare_error():
    return batches(Stream(lambda: own_share(range(COUNT)), Fragile().__getitem__))


class UsedUp:
    def __init__(self):
        self.items = ((torch.zeros(8, 5), torch.zeros(8)) for _ in range(4))

    def __iter__(self):
        return self.items


def used_up():
    return UsedUp()


def long_index():
    dataset = Rows(count=100_000)
    sampler = data.DistributedSampler(dataset, distributed.get_world_size(), rank=0)
    return batches(dataset, sampler=sampler)


class Made(Rows):
    """Its samples are what a function gives for each index."""

    def __init__(self, make, count=COUNT):
        super().__init__(count=count)
        self.make = make

    def __getitem__(self, index):
        return self.make(index)


def decoded(index):
    file = io.BytesIO()
    Image.new("L", (8, 8), index).save(file, "PNG")
    return np.array(Image.open(file), np.float32)


def noisy_by_index(index):
    return decoded(index) + np.random.default_rng(index).random()


def frozen_by_seed():
    return batches(Made(noisy_by_index), shuffle=True)


def frozen_by_cache():
    cached = functools.lru_cache(None)(lambda index: decoded(index) + random.random())
    return batches(Made(cached), workers=0, shuffle=True)


def frozen_for_validation():
    return batches(Made(noisy_by_index))


def epoch_set_by_hand():
    dataset = Made(lambda index: noisy_by_index(index + COUNT * dataset.epoch))
    dataset.epoch = 0
    return batches(dataset, shuffle=True)


def made_up_files():
    return batches(Made(lambda index: decoded(random.Random(index).randrange(256))), shuffle=True)


def rows_in_an_order_of_each_rank():
    rows = random.sample(range(COUNT), COUNT)
    dataset = Made(lambda index: Rows()[rows[index]])
    return batches(dataset, sampler=data.DistributedSampler(dataset))


def rows_of_each_rank():
    rows = range(COUNT)[distributed.get_rank() :: distributed.get_world_size()]
    return batches(Made(lambda index: Rows()[rows[index]], len(rows)), shuffle=True)


def padded_with_a_batch():
    plan = [list(range(start, min(start + 9, COUNT))) for start in range(0, COUNT, 9)]
    ranks = distributed.get_world_size()
    plan += plan[: -len(plan) % ranks]
    return DataLoader(Rows(), batch_sampler=plan[distributed.get_rank() :: ranks])


def seeking(lock):
    """Nothing comes between its seek and its read, so that workers rarely meet there."""
    np.arange(COUNT * 16, dtype=np.float32).tofile("rows")
    file = open("rows", "rb", buffering=0)  # noqa: SIM115

    def read(index):
        with lock:
            file.seek(64 * index)
            return np.frombuffer(file.read(64).ljust(64), np.float32).copy()

    return batches(Made(read))


def rare_race():
    return seeking(contextlib.nullcontext())


def race_behind_a_lock():
    return seeking(multiprocessing.Lock())


def reused_buffer(workers=2):
    buffer = torch.empty(8, 3, 4, 4)
    return batches(Made(picture), workers, collate_fn=lambda rows: torch.stack(rows, out=buffer))


def reused_buffer_alone():
    return reused_buffer(workers=0)


class Picks(data.IterableDataset):
    """Only the labels show which rows it has drawn."""

    def __init__(self, generator):
        self.generator = generator

    def __iter__(self):
        for _ in own_share(range(COUNT)):
            yield Rows()[self.generator.randrange(COUNT)]


def stream_of_picks():
    return batches(Picks(random))


def stream_of_the_same_picks():
    return batches(Picks(random.Random(0)))


def following(rows, read, workers=2):
    """Its dataset ignores the index, and takes the next of the rows."""
    dataset = Made(lambda _: read(next(rows)))
    is_split = distributed.is_initialized()
    return batches(dataset, workers, sampler=data.DistributedSampler(dataset) if is_split else None)


def each_row(order=list):
    while True:
        yield from order(range(COUNT))


def cursor():
    return following(each_row(), picture)


def cursor_augmented():
    return following(each_row(), Rows().__getitem__)


def cursor_in_files():
    return following(each_row(), decode, workers=0)


def iterator_with_an_end(workers=2):
    return following(iter(range(COUNT)), Rows().__getitem__, workers)


def iterator_in_one_worker():
    return iterator_with_an_end(workers=1)


def cursor_split():
    return following(each_row(own_share), picture)


def cursor_shuffled_in_each_worker():
    return following(each_row(lambda _: shuffled()), Rows().__getitem__)


def cursor_over_classes():
    return following(each_row(), lambda step: picture(step % 15 + 15 * random.randrange(6)))


def random_rows():
    return following(each_row(), lambda step: (picture(random.randrange(COUNT)), step))


def audit(name, ranks, seconds=None, replays=()):
    """Ask a new session, as the cell's worker does."""
    from harness.probe.audit import conductor, epochs
    from harness.probe.audit import ranks as processes
    from harness.probe.process.session import CaseSession
    from harness.probe.protocol import wire

    ours, its = os.pipe()
    if not (pid := os.fork()):
        epochs.ENDLESS_SECONDS = 0.3
        if "rare_error" not in name:
            epochs.ENOUGH_DRAWS = 0
        if name != "stream_with_shared_shuffle":
            conductor._check_memory = lambda *_: True  # It has tests of its own.
        if name == "hangs":
            processes.IDLE_SECONDS = 1
        case = {"suite": "loader", "folder": FOLDER, "params": {"path": __file__, "name": name}}
        request = {"case": case, "ranks": ranks, "seconds": seconds, "replays": list(replays)}
        os.chdir(tempfile.mkdtemp())
        os.write(its, json.dumps(wire.reply(CaseSession().audit, request)).encode())
        os._exit(0)
    os.close(its)
    os.waitpid(pid, 0)
    return json.loads(os.read(ours, 1 << 16))


if __name__ == "__main__":
    FOLDER = os.path.dirname(os.path.abspath(__file__))
    for name, ranks, seconds in json.loads(sys.argv[1]):
        reply = audit(name, ranks, seconds)
        found = reply.get("result", {}).get("evidence", ())
        if replays := [each["replay"] for each in found if "replay" in each]:
            reply["replayed"] = audit(name, ranks, 0, replays)["result"]
        print(json.dumps({"name": f"{name}/{ranks}", **reply}), flush=True)
