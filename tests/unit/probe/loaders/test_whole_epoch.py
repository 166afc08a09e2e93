"""The length of an epoch and its later batches, and how two of them are compared."""

import itertools

import pytest

from harness.analysis.outputs.compare import compare_outputs, difference_fields
from harness.analysis.outputs.pixels import PixelComparer
from harness.probe.loaders import whole_epoch
from harness.probe.loaders.source import BatchSource


class Numbers:
    def __init__(self, count, changed=()):
        self.count, self.changed, self.loaded = count, changed, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.loaded.append(index)
        return -1 if index in self.changed else index


def stream(count, bad=None):
    for start in range(0, count, 4):
        if start == bad:
            raise ValueError("bad sample")
        yield list(range(start, start + 4))


def read(function):
    def describe(number, batch, size):
        return {"call": number, "arrays": [], "text_sha256": str(batch), "files": {}}

    source = BatchSource("make", function)
    source.make()
    reader = whole_epoch.LaterBatches(source, describe)
    reader.read(whole_epoch.sampled_by(source))
    first = {"name": "batches", "arrays": [], "text_sha256": "", "files": {}, "empty": False}
    return {**first, "calls": 1, "later": reader.kept, "epoch": reader.epoch}


def compared(own, other):
    (found,) = compare_outputs(PixelComparer({}.get), [own], [other]).values()
    fields = difference_fields(found, 0)
    return fields["output_changed"], fields["output_note"]


def test_an_index_is_counted_without_loading_it_all():
    dataset = Numbers(100_003)
    epoch = read(lambda: dataset)["epoch"]
    assert (epoch["ended"], epoch["samples"]) == (True, 100_003)
    assert len(dataset.loaded) < 600
    assert {index // 10_000 for index in dataset.loaded} == set(range(11))


def test_the_last_sample_and_the_length_are_compared():
    usual = read(lambda: Numbers(640))
    assert compared(read(lambda: Numbers(640)), usual) == (False, None)
    last = read(lambda: Numbers(640, changed=[639]))
    assert compared(last, usual) == (True, "the value changed in batch 20")
    shorter = read(lambda: Numbers(639))
    assert compared(shorter, usual) == (True, "an epoch has 639 samples, against 640")


def test_a_run_of_an_earlier_release_gives_no_false_change():
    new = read(lambda: Numbers(640))
    old = {key: value for key, value in new.items() if key != "epoch"} | {"later": []}
    assert compared(new, old) == compared(old, new) == (False, None)
    # Its first batches repeated. Nobody knows whether the later ones did.
    changed, _ = compared(new | {"repeatable": False}, old | {"repeatable": True})
    assert changed is None


@pytest.mark.parametrize(
    ("count", "expected"),
    [(2000, (False, None)), (200, (True, "an epoch has 200 samples, against at least 504"))],
)
def test_a_stream_is_compared_as_far_as_both_sides_were_read(monkeypatch, count, expected):
    own = read(lambda: stream(count))
    monkeypatch.setattr(whole_epoch, "MOST_STREAM_SAMPLES", 500)
    assert compared(own, read(lambda: stream(2000))) == expected


def test_a_stream_with_no_end_is_left():
    assert not read(lambda: itertools.repeat([0] * 100))["epoch"]["ended"]


def test_an_error_on_one_side_is_no_pass():
    changed, note = compared(read(lambda: stream(400, bad=200)), read(lambda: stream(400)))
    assert changed is None
    assert "ValueError: bad sample" in note
