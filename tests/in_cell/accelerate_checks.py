"""Run in a cell with Accelerate, beside a copy of multiscale.py. Each rank is tried in turn."""

import itertools

import torch
from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader
from multiscale import BatchSampler, RandomSampler
from torch.utils.data import DataLoader, DistributedSampler

Accelerator(cpu=True)


class Pairs:
    def __init__(self, length):
        self.length = length

    def __len__(self):
        return self.length

    def __getitem__(self, pair):
        return tuple(pair)


def prepared(rank, ranks, length=601, drop=False, constant=False, inner=RandomSampler, **settings):
    """Return the loader of one rank, and its sampler."""
    data = Pairs(length)
    batches = BatchSampler(inner(data), 12, drop, 1, [16, 22, 32], seed=0, constant_pixels=constant)
    loader = DataLoader(data, batch_sampler=batches, collate_fn=list)
    return prepare_data_loader(loader, None, ranks, rank, **settings), batches


def check_every_sample_arrives_in_even_steps_of_one_size():
    trainer = {"use_seedable_sampler": True, "data_seed": 1}
    for ranks, length, drop, constant, settings in itertools.product(
        (2, 3, 4, 6),
        (1, 50, 600, 601),
        (False, True),
        (False, True),
        ({}, {"even_batches": False}, {"split_batches": True}, trainer),
    ):
        if constant and "split_batches" in settings:
            continue
        case = (ranks, length, drop, constant, settings)
        loaders = [prepared(r, ranks, length, drop, constant, **settings)[0] for r in range(ranks)]
        orders = []
        for _ in range(2):
            epoch = [list(loader) for loader in loaders]
            assert {*map(len, epoch), *map(len, loaders)} == {len(epoch[0])}, case
            steps = list(zip(*epoch))
            for step in steps:
                assert len({(len(batch), size) for batch in step for _, size in batch}) == 1, case
            orders.append([index for step in steps for batch in step for index, _ in batch])
            assert sorted(orders[-1][:length]) == list(range(length)), case
            assert len(orders[-1]) - length < sum(map(len, steps[-1])), case
        assert length == 1 or orders[0] != orders[1], case


def check_a_rank_resumes_from_its_own_count_of_steps():
    whole = list(prepared(1, 3, constant=True)[0])
    loader, batches = prepared(1, 3, constant=True)
    had = list(itertools.islice(loader, 4))
    torch.manual_seed(9)
    loader, resumed = prepared(1, 3, constant=True)
    resumed.load_state_dict(batches.state_dict(batches_done=4))
    assert had + list(loader) == whole


def check_a_later_epoch_resumes_in_a_new_loader():
    for ranks, seedable in itertools.product((1, 2), (False, True)):
        settings = {"use_seedable_sampler": seedable, "data_seed": 1}
        whole = prepared(0, ranks, **settings)[0]
        wanted = [list(whole) for _ in range(4)]
        loader, batches = prepared(0, ranks, **settings)
        assert [list(loader), list(loader)] == wanted[:2]
        had = list(itertools.islice(loader, 4))
        loader, resumed = prepared(0, ranks, **settings)
        resumed.load_state_dict(batches.state_dict(batches_done=4))
        assert [had + list(loader), list(loader)] == wanted[2:], (ranks, seedable)


def check_the_batch_size_is_still_the_one_that_was_given():
    assert prepared(0, 2, constant=True)[1].batch_size == 12


def check_settings_that_cannot_work_say_what_to_set():
    for settings, words in (
        ({"constant": True, "split_batches": True}, "set split_batches=False"),
        ({"inner": lambda data: DistributedSampler(data, 2, 0)}, "pass a RandomSampler"),
    ):
        message = ""
        try:
            prepared(0, 2, **settings)
        except ValueError as error:
            message = str(error)
        assert words in message, settings


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        print("passed", name)
