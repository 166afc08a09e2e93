"""Draw one seeded epoch of batches from the multi-scale sampler."""

from harness.multiscale import BatchSampler, RandomSampler

SIZES = list(range(320, 609, 32))
SAMPLER = BatchSampler(RandomSampler(range(2000)), 10, True, 1, SIZES, seed=0)


def run():
    SAMPLER.set_epoch(0)
    return str(list(SAMPLER))
