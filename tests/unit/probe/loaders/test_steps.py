"""Naming the steps that made a batch."""

import random
import time

from harness.probe.loaders.steps import Profiler


class Compose:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, value):
        for transform in self.transforms:
            value = transform(value)
        return value


class Blur:
    def __call__(self, value):
        return helper(value)


def helper(value):
    time.sleep(0.004)
    return value


def jitter(value):
    return helper(value) + random.random()


def fetch_bytes():
    time.sleep(0.02)
    return 0


def stack(samples):
    return helper(samples)


class Dataset:
    transform = Compose([Blur(), Compose([jitter]), lambda value: value])

    def __getitem__(self, index):
        time.sleep(0.02)
        return self.transform(fetch_bytes())


def test_time_goes_to_reading_each_transform_by_name_and_collating():
    profiler, dataset = Profiler([stack]), Dataset()
    with profiler:
        stack([dataset[0], dataset[1]])
    steps = {step["name"]: step["seconds"] for step in profiler.steps(2)}
    assert list(steps) == ["reading", "Blur", "jitter", "lambda", "collating", "other"]
    least = {"reading": 0.04, "Blur": 0.004, "jitter": 0.004, "collating": 0.002}
    assert all(steps[name] >= seconds for name, seconds in least.items())
