"""Run in a cell with torch, beside a copy of multiscale.py."""

import itertools
import json
import pickle
from collections import Counter

import torch
from multiscale import BatchSampler, MultiScaleDataset, RandomSampler, SequentialSampler
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler, Subset, TensorDataset

SIZES = list(range(320, 609, 32))


class Pairs:
    def __len__(self):
        return 205

    def __getitem__(self, item):
        assert type(item) is list
        assert [type(number) for number in item] == [int, int]
        return tuple(item)


def sizes(sampler):
    return [batch[0][1] for batch in sampler]


def sampler(*options, **named):
    return BatchSampler(SequentialSampler(Pairs()), 10, True, *options, **named)


def check_a_loader_gets_one_size_a_batch_and_each_index_once():
    for workers in (0, 2):
        batches = BatchSampler(RandomSampler(Pairs()), 10, False, 1, SIZES)
        loader = DataLoader(Pairs(), batch_sampler=batches, num_workers=workers)
        epoch = [(indices.tolist(), asked.tolist()) for indices, asked in loader]
        assert len(epoch) == len(loader) == 21
        assert all(len(set(asked)) == 1 for _, asked in epoch)
        assert sorted(index for indices, _ in epoch for index in indices) == list(range(205))
        # However often the loader called iter(), that was the first epoch.
        assert [asked[0] for _, asked in epoch][:20] == sizes(sampler(1, SIZES))


def check_sizes_come_equally_often_and_change_by_the_step():
    assert Counter(sizes(sampler(1, SIZES))) == dict.fromkeys(SIZES, 2)
    stepped = sizes(sampler(4, SIZES))
    assert [len(set(stepped[start : start + 4])) for start in range(0, 20, 4)] == [1] * 5
    assert len(set(stepped)) == 5


def check_epochs_differ_and_can_be_repeated():
    batches = sampler(1, SIZES)
    first, second = sizes(batches), sizes(batches)
    assert first != second != sizes(sampler(1, SIZES, seed=1))
    batches.set_epoch(1)
    assert sizes(batches) == second


def check_416_is_used_only_where_it_is_allowed():
    assert set(sizes(sampler())) == {416}
    assert set(sizes(sampler(3, [64, 96]))) == {64, 96}
    assert set(sizes(sampler(None, [64, 96]))) == {64}


def shuffled(**named):
    return BatchSampler(RandomSampler(Pairs()), 10, False, 2, SIZES, **named)


def check_the_order_follows_the_seed_and_leaves_torchs_generator_alone():
    before = torch.get_rng_state()
    batches = shuffled(seed=5)
    first, second = list(batches), list(batches)
    assert torch.equal(before, torch.get_rng_state())
    assert first == list(shuffled(seed=5)) != list(shuffled(seed=6))
    assert [index for index, _ in first[0]] != [index for index, _ in second[0]]
    torch.manual_seed(1)
    one = list(shuffled())
    torch.manual_seed(2)
    other = list(shuffled())
    assert (one != other, sizes(one)) == (True, sizes(other))


def check_a_sampler_that_is_made_anew_each_epoch_has_another_order():
    def epoch():
        loader = torch.utils.data.DataLoader(Pairs(), batch_sampler=shuffled(), collate_fn=list)
        return list(loader)

    assert epoch() != epoch()


def check_a_state_resumes_exactly_wherever_it_was_taken():
    for level, cut in itertools.product((False, True), (0, 1, 7, -1)):
        torch.manual_seed(1)
        whole, broken = (shuffled(constant_pixels=level) for _ in range(2))
        epochs = [list(whole) for _ in range(3)]
        list(broken)
        cut %= len(whole) + 1
        had = list(itertools.islice(broken, cut)) if cut else []
        state = json.loads(json.dumps(broken.state_dict()))
        torch.manual_seed(2)
        resumed = shuffled(constant_pixels=level)
        resumed.load_state_dict(state)
        resumed.set_epoch(state["epoch"])
        rest = [*had, *resumed, *resumed]
        assert rest[: 2 * len(whole)] == epochs[1] + epochs[2], (level, cut)


def check_a_state_allows_for_what_workers_have_drawn_ahead():
    def loader(batches):
        return DataLoader(Pairs(), batch_sampler=batches, num_workers=2, persistent_workers=True)

    def indices(batches):
        return [batch[0].tolist() for batch in batches]

    broken, resumed = shuffled(seed=1), shuffled(seed=1)
    had = indices(itertools.islice(loader(broken), 19))
    resumed.load_state_dict(broken.state_dict(batches_done=19))
    assert had + indices(loader(resumed)) == indices(loader(shuffled(seed=1)))


def check_a_state_needs_no_count_of_what_workers_have_drawn_ahead():
    for persistent in (False, True):
        batches = shuffled(seed=1)
        loader = DataLoader(
            Pairs(), batch_sampler=batches, num_workers=2, persistent_workers=persistent
        )
        assert [batches.state_dict()["batches"] for _ in loader] == [*range(1, 21), 0]
        assert batches.state_dict()["epoch"] == 1
        list(itertools.islice(loader, 5))
        state = pickle.loads(pickle.dumps(batches)).state_dict()
        assert (state["epoch"], state["batches"]) == (1, 5)


def check_a_state_of_the_first_release_resumes():
    generator = torch.Generator().manual_seed(3)
    order = RandomSampler(Pairs(), generator=generator)
    whole, resumed = (BatchSampler(order, 10, False, 2, SIZES) for _ in range(2))
    resumed.load_state_dict({"epoch": 0, "batches": 4, "told": -1, "seed": 0, "order_seed": 9})
    assert list(resumed) == list(whole)[4:]


def check_the_inner_samplers_epoch_is_followed_or_else_moved():
    inner = DistributedSampler(Pairs(), 2, 0)
    batches = BatchSampler(inner, 10, False, 1, SIZES)
    first, second = list(batches), list(batches)
    assert [index for index, _ in first[0]] != [index for index, _ in second[0]]
    for epoch in (0, 0, 1, 1):
        next(iter(batches))
        inner.set_epoch(epoch)
        assert list(batches) == (first, second)[epoch]


class Hidden(list):
    def set_epoch(self, epoch):
        self[:] = [(index + epoch) % len(self) for index in range(len(self))]


def check_an_inner_sampler_that_hides_its_epoch_resumes_too():
    for told in (False, True):
        broken, resumed = (BatchSampler(Hidden(range(9)), 2, False, 1, SIZES) for _ in range(2))
        list(broken)
        if told:
            broken.set_epoch(1)
        batches = iter(broken)
        next(batches)
        resumed.load_state_dict(broken.state_dict())
        assert list(resumed) == list(batches)


def check_pixels_stay_level_and_the_length_is_exact():
    scales = [(64, 32), (64, 64), 96, 128]
    counts = {(64, 32): 16, (64, 64): 8, 96: 3, 128: 2}
    for length, step, drop in itertools.product((0, 1, 29, 58, 1000), (1, 3, 50), (False, True)):
        batches = BatchSampler(range(length), 2, drop, step, scales, constant_pixels=True)
        for epoch in (list(batches), list(batches)):
            assert len(epoch) == len(batches)
            full = [len(batch) == counts[batch[0][1]] for batch in epoch]
            assert all(full if drop else full[:-1])
            seen = [index for batch in epoch for index, _ in batch]
            assert seen == list(range(length))[: len(seen) if drop else None]
            assert length - len(seen) < 16
            assert length < 29 or set(sizes(epoch)) == set(scales)


def check_the_wrapper_gives_sizes_to_datasets_of_plain_indices():
    tensors = TensorDataset(torch.full((6, 3, 20, 30), 7, dtype=torch.uint8), torch.arange(6))
    dataset = MultiScaleDataset(Subset(ConcatDataset([tensors, tensors]), range(4, 9)))
    batches = BatchSampler(SequentialSampler(dataset), 5, True, 1, [(8, 12)])
    ((pixels, labels),) = DataLoader(dataset, batch_sampler=batches)
    assert (pixels.shape, pixels.unique().tolist()) == ((5, 3, 8, 12), [7])
    assert labels.tolist() == [4, 5, 0, 1, 2]
    assert MultiScaleDataset([Image.new("RGB", (5, 5))])[[0, (8, 12)]].size == (12, 8)
    assert MultiScaleDataset(["a"], lambda sample, size: sample * size)[[0, 3]] == "aaa"


def check_bad_arguments_are_named():
    for options, word in (
        ((0, SIZES), "step"),
        ((1,), "img_sizes"),
        ((1, []), "empty"),
        ((1, [0.5]), "0.5"),
    ):
        message = ""
        try:
            sampler(*options)
        except ValueError as error:
            message = str(error)
        assert word in message, options


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
        print("passed", name)
