"""A sample's seed must decide all its draws, or its error cannot be replayed."""

import random

from harness.probe.audit.generators import handle_of


def test_a_seed_forgets_the_number_that_gauss_has_kept():
    generator = random.Random()
    draws = []
    for _ in range(2):
        handle_of(generator).seed(7)
        draws.append(generator.gauss(0, 1))
    assert draws[0] == draws[1]
