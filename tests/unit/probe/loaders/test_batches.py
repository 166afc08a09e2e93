"""Counting the samples of a batch, and cutting it to its first ones."""

import collections
from types import SimpleNamespace

import numpy as np
import pytest

from harness.probe.loaders import batches
from harness.probe.loaders.source import BatchSource

IMAGE, STACK, LABELS = np.zeros((3, 8, 8)), np.zeros((5, 3, 8, 8)), np.arange(5)
Pair = collections.namedtuple("Pair", "images labels")


@pytest.mark.parametrize(
    "batch",
    [
        STACK,
        [STACK, LABELS],
        (STACK, STACK),
        Pair(STACK, LABELS),
        {"epoch": 3, "names": list("abcde"), "pixels": STACK},
        SimpleNamespace(pixels=STACK, labels=LABELS),
        (STACK, np.zeros((17, 6))),
        [IMAGE] * 5,
        [(IMAGE, 1)] * 5,
        [{"image": IMAGE}] * 5,
        ((IMAGE,) * 5, ({"boxes": LABELS},) * 5),
        ((IMAGE,) * 5, (IMAGE[:1],) * 5),
        [[STACK, STACK], LABELS],
        [b"jpeg"] * 5,
        list(range(5)),
    ],
)
def test_a_batch_of_five_in_any_structure(batch):
    assert batches.count(batch) == 5
    assert not batches.is_one_sample(batch)


@pytest.mark.parametrize(
    "item", [IMAGE, (IMAGE, 1), [IMAGE, IMAGE], {"jpg": b"...", "__key__": "a"}, 7, (LABELS, 0)]
)
def test_one_sample_is_not_taken_for_a_batch(item):
    assert batches.is_one_sample(item)


@pytest.mark.parametrize("batch", [[[STACK] * 10, LABELS], [STACK[:, 0], STACK[:, 1]]])
def test_a_stream_of_crops_or_of_planes_has_the_samples_that_it_was_asked_for(batch):
    assert batches.is_stacked(batch, 5)
    assert not batches.is_stacked(batch, 8)


def test_a_dataset_of_hugging_face_is_no_iterable_of_batches():
    rows = type("Dataset", (list,), {"__module__": "datasets.arrow_dataset"})([{"x": IMAGE}] * 40)
    source = BatchSource("make", lambda: rows)
    source.make()
    assert (source.kind, source.length()) == ("dataset", 2)


def test_a_list_of_two_clips_has_two_samples():
    assert batches.count([(IMAGE,) * 8] * 2) == 2


def test_a_batch_is_cut_to_its_first_images_and_keeps_its_labels():
    cut = batches.first_samples({"x": STACK, "list": [IMAGE] * 5, "y": LABELS}, 5, 2)
    assert (len(cut["x"]), len(cut["list"]), len(cut["y"])) == (2, 2, 5)
    images, labels = batches.first_samples([STACK[:2], LABELS[:2]], 2, 1)
    assert (len(images), len(labels)) == (1, 2)


@pytest.mark.parametrize(("size", "fields"), [(2, 2), (3, 3), (4, 4), (8, 2)])
def test_no_field_of_a_batch_of_lists_is_cut_away(size, fields):
    batch = ((IMAGE,) * size, *[({"boxes": LABELS},) * size] * (fields - 1))
    cut = batches.first_samples(batch, batches.count(batch), 1)
    assert len(cut) == fields
    assert cut[-1][0]["boxes"] is LABELS
