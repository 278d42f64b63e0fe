"""How many chains run, for how long, and with how many common factors."""

from typing import Any

import numpy as np
from scipy.special import softmax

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
# The mean-field evidence flatters factors and dense graphs, and is noisy. All three are in nats.
_FACTOR_COST, _EDGE_COST, _EVIDENCE_NOISE = 6.0, 0.7, 5.0
# What an edge costs more in a complete graph. A clique of equal edges mimics a factor too cheaply.
_CROWDING_COST = 4.0


def sample_graphs(R: Array, T: Array, n_samples: float, random_state: Any) -> tuple[Array, Chain]:
    """Each edge's posterior probability, and the last chain."""
    budget = int(np.clip(_WORK / (len(R) * (len(R) + len(T)) ** 2), _FEWEST_ROUNDS, _MOST_ROUNDS))
    n_chains = max(budget // _ROUNDS_PER_CHAIN, 1)
    n_stretches = (budget // n_chains - _SETTLING_ROUNDS) // _STRETCH - _DISCARDED
    trials, *streams = generators(random_state, 1 + n_chains)
    scores, total = _score_factors(R, T, n_samples, min(_PATIENCE, n_chains), trials), np.zeros(R.shape)
    for n_factors, rng in zip(_share_out(scores, n_chains), streams, strict=True):
        chain = Chain(R, T, n_samples, n_factors, rng)
        chain.settle(_SETTLING_ROUNDS)
        for stretch in range(-_DISCARDED, n_stretches):
            if n_samples >= _STICKY_SAMPLES:
                chain.rematch()
            draws = chain.sample(_STRETCH)
            total += draws.probability * (stretch >= 0)
    return total / (n_chains * n_stretches), chain


def _score_factors(
    R: Array, T: Array, n_samples: float, patience: int, rng: np.random.Generator
) -> dict[int, float]:
    """The corrected log-evidence of each number of factors that was tried."""
    most = int(min(len(T), len(R) // _NODES_PER_FACTOR, n_samples // _SAMPLES_PER_FACTOR))
    scores: dict[int, float] = {}
    for count in sorted({0, *(min(count, most) for count in _FACTOR_COUNTS)}):
        chain = Chain(R, T, n_samples, count, rng)
        chain.settle(_SETTLING_ROUNDS)
        draws = chain.sample(_TRIAL_ROUNDS)
        edge_cost = _EDGE_COST + _CROWDING_COST * draws.probability.mean()
        scores[count] = draws.evidence - edge_cost * draws.probability.sum() / 2 - _FACTOR_COST * count
        if len(scores) - 1 - np.argmax(list(scores.values())) == patience:
            break
    return scores


def _share_out(scores: dict[int, float], n_chains: int) -> list[int]:
    """A number of factors for each chain, in proportion to its weight. The best come last."""
    counts = sorted(scores, key=scores.__getitem__)
    cumulative = np.cumsum(softmax([scores[count] / _EVIDENCE_NOISE for count in counts]))
    return [counts[k] for k in np.searchsorted(cumulative, (np.arange(n_chains) + 0.5) / n_chains)]
