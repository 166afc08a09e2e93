"""The clock of a loader's block leaves out what other programs took, and nothing else."""

from types import SimpleNamespace

import pytest

from harness.probe.loaders import clock
from harness.probe.timing.usage import ThreadTime


def reading_after_a_second(monkeypatch, threads, others, throttles=0):
    """On two CPUs, each thread runs and waits as given, and other programs use `others`."""
    now = SimpleNamespace(seconds=0)
    own = sum(running for running, _ in threads)
    kernel = SimpleNamespace(
        ThreadTime=ThreadTime,
        own_processes=lambda: [1],
        thread_times=lambda _: {n: ThreadTime(*t) for n, t in enumerate(threads) if now.seconds},
        of_processes=lambda _, ended: {"cpu": own * now.seconds},
        idle_seconds=lambda _: (2 - own - others) * now.seconds,
        throttles=lambda: throttles * now.seconds,
    )
    monkeypatch.setattr(clock, "usage", kernel)
    monkeypatch.setattr(clock.os, "sched_getaffinity", lambda _: {0, 1})
    times = SimpleNamespace(perf_counter=lambda: now.seconds, thread_time=lambda: 0)
    monkeypatch.setattr(clock, "time", times)
    read = clock.QuietClock()
    now.seconds = 1
    return read()


@pytest.mark.parametrize(
    ("threads", "others", "expected"),
    [
        pytest.param([(0.5, 0.5)] * 2, 1.0, 0.5, id="two workers get half of the machine"),
        pytest.param([(0.125, 0.875)] * 8, 1.0, 0.5, id="eight workers get half of it"),
        pytest.param([(0.25, 0.75)] * 8, 0.0, 1.0, id="eight workers wait for each other"),
        pytest.param([(1.0, 0.0)], 1.0, 1.0, id="others use the free CPU"),
        pytest.param([(0.7, 0.3)], 1.3, 0.7, id="one worker is held up"),
        pytest.param([(0.2, 0.1)] * 2, 1.5, 0.9, id="workers wait for storage"),
        pytest.param([(0.01, 0.02), (0.02, 0.1)], 1.9, 1.0, id="a reader waits for a download"),
        pytest.param([(0.02, 0.2), (0.6, 0.4)], 1.3, 0.6, id="a reader waits for a worker"),
        pytest.param([(0.01, 0.4)] * 4, 1.9, 0.6, id="four workers wait for storage under load"),
    ],
)
def test_it_counts_the_time_of_a_quiet_machine(monkeypatch, threads, others, expected):
    assert reading_after_a_second(monkeypatch, threads, others) == pytest.approx(expected)


def test_a_cpu_quota_is_not_taken_off(monkeypatch):
    assert reading_after_a_second(monkeypatch, [(0.5, 0.5)] * 2, 1.0, throttles=3) == 1
