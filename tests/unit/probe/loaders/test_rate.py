"""The rate of an epoch from its beginning, on loaders whose batches arrive at known times."""

import itertools

import pytest

from harness.probe.loaders.rate import read_epoch

BATCH = 16


def arrivals(workers, seconds, start):
    """Each worker needs `seconds` for a batch, and all begin at `start`. They deliver together."""
    return (start + seconds * (1 + number // workers) for number in itertools.count())


def read(times, workers, length, known=True):
    now = [0.0]

    def batches():
        for now[0] in itertools.islice(times, length):
            yield None, BATCH

    found = read_epoch(batches(), length if known else None, lambda: workers, 1.0, lambda: now[0])
    return found.samples / found.seconds, now[0]


@pytest.mark.parametrize("workers", [1, 2, 8, 64])
@pytest.mark.parametrize("seconds", [0.01, 0.3, 5])
@pytest.mark.parametrize("waves", [1, 3, 20, 5000])
def test_the_rate_is_that_of_the_whole_epoch_with_its_start(workers, seconds, waves):
    rate, spent = read(arrivals(workers, seconds, 0.5), workers, workers * waves)
    assert rate == pytest.approx(BATCH * workers * waves / (0.5 + waves * seconds), rel=1e-3)
    assert spent <= 0.5 + max(3, 5 * seconds)


def test_a_stream_of_unknown_length_gets_its_steady_rate():
    rate, spent = read(arrivals(8, 0.2, 3), 8, 10**6, known=False)
    assert rate == pytest.approx(8 * BATCH / 0.2)
    assert spent < 6


def test_batches_that_were_ready_at_the_start_are_not_free():
    ready = itertools.chain([1.0] * 4, arrivals(1, 0.05, 1.0))
    assert read(ready, 0, 10**6, known=False)[0] == pytest.approx(BATCH / 0.05)


def test_a_length_that_was_too_short_is_given_up():
    now = [0.0]

    def batches():
        for now[0] in arrivals(1, 0.1, 0):
            yield None, BATCH

    found = read_epoch(batches(), 5, lambda: 1, 1.0, lambda: now[0])
    assert found.samples / found.seconds == pytest.approx(BATCH / 0.1)
