"""How many chains run, for how long, and with how many common factors."""

from typing import Any

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.selection import generators
from cvxtopo.undirected.automatic.chain import Chain

# A round costs about n1 (n1 + n2)² operations. Large graphs get fewer rounds, and then fewer chains.
_WORK, _FEWEST_ROUNDS, _MOST_ROUNDS, _ROUNDS_PER_CHAIN = 2e10, 115, 460, 115
_SETTLING_ROUNDS = 25
# A chain runs in stretches of this many rounds. With many samples, each begins with a search over W.
_STRETCH, _DISCARDED, _STICKY_SAMPLES = 15, 1, 500
# A chain cannot turn sparse links into a factor that touches every node, so short chains compare
# numbers of factors. The search ends after this many numbers in a row bring no gain, or fewer
# on graphs too large for as many chains.
_FACTOR_COUNTS, _TRIAL_ROUNDS, _PATIENCE = (1, 2, 3, 5, 8, 13, 20), 20, 3
_NODES_PER_FACTOR, _SAMPLES_PER_FACTOR = 3, 10
# The mean-field evidence is noisy, and flatters dense graphs. Both corrections are in nats.
_FACTOR_MARGIN, _EDGE_COST = 2.0, 0.7


def sample_graphs(R: Array, T: Array, n_samples: float, random_state: Any) -> tuple[Array, Chain]:
    """Each edge's posterior probability, and the last chain."""
    budget = int(np.clip(_WORK / (len(R) * (len(R) + len(T)) ** 2), _FEWEST_ROUNDS, _MOST_ROUNDS))
    n_chains = max(budget // _ROUNDS_PER_CHAIN, 1)
    n_stretches = (budget // n_chains - _SETTLING_ROUNDS) // _STRETCH - _DISCARDED
    trials, *streams = generators(random_state, 1 + n_chains)
    n_factors = _count_factors(R, T, n_samples, min(_PATIENCE, n_chains), trials)
    total = np.zeros(R.shape)
    for rng in streams:
        chain = Chain(R, T, n_samples, n_factors, rng)
        chain.settle(_SETTLING_ROUNDS)
        for stretch in range(-_DISCARDED, n_stretches):
            if n_samples >= _STICKY_SAMPLES:
                chain.rematch()
            draws = chain.sample(_STRETCH)
            total += draws.probability * (stretch >= 0)
    return total / (n_chains * n_stretches), chain


def _count_factors(R: Array, T: Array, n_samples: float, patience: int, rng: np.random.Generator) -> int:
    def score(n_factors: int) -> float:
        chain = Chain(R, T, n_samples, n_factors, rng)
        chain.settle(_SETTLING_ROUNDS)
        draws = chain.sample(_TRIAL_ROUNDS)
        return draws.evidence - _EDGE_COST * draws.probability.sum() / 2

    most = int(min(len(T), len(R) // _NODES_PER_FACTOR, n_samples // _SAMPLES_PER_FACTOR))
    chosen, best, misses = 0, score(0) + _FACTOR_MARGIN, 0
    for count in sorted({min(count, most) for count in _FACTOR_COUNTS} - {0}):
        if (found := score(count)) > best:
            chosen, best, misses = count, found, 0
        elif (misses := misses + 1) == patience:
            break
    return chosen
