"""The size of a batch, for any samples that are collated in one of the usual ways."""

import collections
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.probe.loaders import batches

pytestmark = pytest.mark.fuzz

# The shape of each kind of field in one sample.
SHAPES = {"colour": (3, 9, 11), "mask": (9, 11), "vector": (13,), "label": ()}
SIZES = st.integers(1, 6)
# An image comes first, and what follows it is not all of its kind: several fields of one kind
# cannot be told from a list of samples.
FIELDS = st.tuples(
    st.sampled_from(["colour", "mask"]),
    st.lists(st.sampled_from(list(SHAPES)), max_size=3),
    st.sampled_from(["label", "vector"]),
).map(lambda drawn: [drawn[0], *drawn[1], drawn[2]])


def make_samples(kinds, size):
    """Each value tells its field and its sample: 100 * field + sample."""
    return [
        [np.full(SHAPES[kind], 100 * field + sample) for field, kind in enumerate(kinds)]
        for sample in range(size)
    ]


def named(parts):
    return {f"field{number}": part for number, part in enumerate(parts)}


FLAT_HOLDERS = st.sampled_from(
    [
        list,
        tuple,
        named,
        lambda parts: SimpleNamespace(**named(parts)),
        lambda parts: collections.namedtuple("Fields", named(parts))(*parts),
    ]
)
HOLDERS = FLAT_HOLDERS | st.just(lambda parts: {"epoch": 7, "data": list(parts)})


def stacked(samples, holder):
    return holder([np.stack(column) for column in zip(*samples, strict=True)])


def zipped(samples, holder):
    return holder(list(zip(*samples, strict=True)))


def listed(samples, holder):
    return [holder(sample) for sample in samples]


COLLATORS = st.sampled_from([stacked, zipped, listed])


def values_of(batch):
    arrays = [leaf for leaf in batches.leaves(batch) if isinstance(leaf, np.ndarray)]
    return {int(value) for array in arrays for value in np.unique(array)}


@given(FIELDS, SIZES, HOLDERS, COLLATORS)
def test_a_batch_has_as_many_samples_as_were_collated(kinds, size, holder, collate):
    assert batches.count(collate(make_samples(kinds, size), holder)) == size


@given(FIELDS, SIZES, SIZES, HOLDERS)
def test_stacks_fit_only_their_own_size(kinds, size, asked, holder):
    batch = stacked(make_samples(kinds, size), holder)
    assert batches.is_stacked(batch, asked) == (asked == size)


@given(FIELDS, SIZES, SIZES, HOLDERS, COLLATORS)
def test_a_cut_batch_has_every_field_of_its_first_samples(kinds, size, kept, holder, collate):
    samples = make_samples(kinds, size)
    batch = collate(samples, holder)
    cut = batches.first_samples(batch, size, kept)
    assert values_of(samples[:kept]) <= values_of(cut) <= values_of(batch)


@given(FIELDS, st.integers(1, 2), st.sampled_from([list, tuple]), COLLATORS)
def test_no_field_is_cut_from_as_many_fields_as_samples(kinds, kept, holder, collate):
    samples = make_samples(kinds, len(kinds))
    cut = batches.first_samples(collate(samples, holder), len(kinds), kept)
    assert values_of(samples[:kept]) <= values_of(cut)


@given(FIELDS, SIZES, SIZES, st.sampled_from([list, tuple, named]))
def test_a_stack_of_colour_images_is_cut_to_the_size_asked_for(kinds, size, kept, holder):
    batch = stacked(make_samples(["colour", *kinds], size), holder)
    images = next(batches.leaves(batches.first_samples(batch, size, kept)))
    assert len(images) == min(size, kept)


@given(FIELDS, SIZES, FLAT_HOLDERS)
def test_one_sample_is_told_from_a_stack_of_them(kinds, size, holder):
    """Nested stacks beside a number may be one clip and its label, so only flat holders tell."""
    samples = make_samples(["colour", *kinds], size)
    assert batches.is_one_sample(holder(samples[0]))
    assert not batches.is_one_sample(stacked(samples, holder))


@pytest.mark.parametrize(("holder", "width"), [(tuple, 10), (list, 10), (tuple, 784)])
def test_features_and_targets_are_one_batch(holder, width):
    assert batches.count(holder([np.zeros((64, 784)), np.zeros((64, width))])) == 64
