"""Run in a cell with Accelerate, beside a copy of multiscale.py. Each rank is tried in turn."""

import functools
import itertools

import torch
from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader, skip_first_batches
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
    data, seed, workers = Pairs(length), settings.pop("seed", 0), settings.pop("workers", 0)
    sizes = [16, 22, 32]
    batches = BatchSampler(inner(data), 12, drop, 1, sizes, seed=seed, constant_pixels=constant)
    options = {"num_workers": workers, "persistent_workers": workers > 0, "collate_fn": list}
    loader = DataLoader(data, batch_sampler=batches, **options)
    return prepare_data_loader(loader, None, ranks, rank, **settings), batches


class Rotating:
    """A user's sampler that keeps its epoch to itself."""

    def __init__(self, data):
        self._length, self._shift = len(data), 0

    def set_epoch(self, epoch):
        self._shift = epoch

    def __len__(self):
        return self._length

    def __iter__(self):
        return ((index + self._shift) % self._length for index in range(self._length))


def each_setup():
    """Yield a function that prepares a new loader, and the first eight epochs of such a loader."""
    seedable = {"use_seedable_sampler": True, "data_seed": 1}
    forms = ({}, seedable, {"workers": 1}, {"inner": Rotating}, {"split_batches": True})
    for ranks, settings in itertools.product((1, 2), forms):
        make = functools.partial(prepared, ranks - 1, ranks, 120, **settings)
        loader = make()[0]
        epochs = [list(loader) for _ in range(8)]
        assert len({tuple(index for index, _ in epoch[0]) for epoch in epochs}) == 8, make
        yield make, epochs


def first(loader, steps=2):
    return list(itertools.islice(loader, steps))


def check_a_loop_that_breaks_gets_a_new_epoch_each_time():
    for make, epochs in each_setup():
        loader = make()[0]
        assert [first(loader) for _ in range(3)] == [epoch[:2] for epoch in epochs[:3]], make
        assert [list(loader), first(loader)] == [epochs[3], epochs[4][:2]], make


def check_set_epoch_holds_on_the_sampler_and_on_the_loader():
    for make, epochs in each_setup():
        for told in (0, 1):
            pair = make()
            for epoch in (7, 0, 0, 1, 5):
                pair[told].set_epoch(epoch)
                assert first(pair[0]) == epochs[epoch][:2], (make, told, epoch)
            assert list(pair[0]) == epochs[6], (make, told)


def check_set_epoch_holds_on_the_inner_sampler():
    for ranks in (1, 2):
        make = functools.partial(prepared, 0, ranks, inner=lambda d: DistributedSampler(d, 1, 0))
        (loader, batches), (other, _) = make(), make()
        batches.sampler.set_epoch(7)
        other.set_epoch(7)
        assert list(loader) == list(other) != list(make()[0]), ranks


def check_skipped_batches_are_those_of_the_chosen_epoch():
    for make, epochs in each_setup():
        for told in (0, 1):
            pair = make()
            pair[told].set_epoch(2)
            assert list(skip_first_batches(pair[0], 3)) == epochs[2][3:], (make, told)
            assert list(pair[0]) == epochs[3], (make, told)
        # Hugging Face's Trainer skips first. Here that epoch has also been served before.
        rest = skip_first_batches(pair[0], 3)
        rest.set_epoch(3)
        assert list(rest) == epochs[3][3:], make
        assert first(skip_first_batches(pair[0], 1)) == epochs[4][1:3], make


def check_a_state_counts_only_the_batches_that_arrived():
    for make, epochs in each_setup():
        loader, batches = make()
        loader.set_epoch(2)
        states = [batches.state_dict() for _ in loader]
        wanted = [(2, done) for done in range(1, len(loader))]
        assert [(state["epoch"], state["batches"]) for state in states] == [*wanted, (3, 0)], make
        for skipped in (0, 3):
            loader, batches = make()
            batches.load_state_dict(states[2])
            assert list(skip_first_batches(loader, skipped)) == epochs[2][3:], (make, skipped)


def check_a_stateful_loader_resumes_from_its_own_state():
    make = functools.partial(prepared, 0, 1, 120, use_stateful_dataloader=True)
    loader = make()[0]
    list(loader)
    passing = iter(loader)
    first(passing)
    resumed = make()[0]
    resumed.load_state_dict(loader.state_dict())
    assert [list(resumed), list(resumed)] == [list(passing), list(loader)]


def check_a_state_resumes_without_a_seed():
    for ranks, seedable in itertools.product((1, 2), (False, True)):
        make = functools.partial(prepared, 0, ranks, seed=None, use_seedable_sampler=seedable)
        torch.manual_seed(1)
        loader, batches = make()
        passing = iter(loader)
        first(passing)
        state = batches.state_dict()
        torch.manual_seed(2)
        loader, batches = make()
        batches.load_state_dict(state)
        assert list(loader) == list(passing), (ranks, seedable)


def check_a_state_of_another_number_of_ranks_is_refused():
    state = prepared(0, 2)[1].state_dict(batches_done=4)
    loader, batches = prepared(0, 4)
    batches.load_state_dict(state)
    assert "number of ranks" in refusal(first, loader)


def refusal(function, *arguments, **named):
    try:
        function(*arguments, **named)
    except ValueError as error:
        return str(error)
    return ""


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
        assert words in refusal(prepared, 0, 2, **settings), settings


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        print("passed", name)
