"""DiLat-GGM with nothing to tune: the fit that runs when `alpha` and `beta` are left to the data.

The model is the slides', K = C − W theta2⁻¹ Wᵀ, but W is sparse entry by entry, and in place of
penalties there is a spike-and-slab prior whose parameters are learned. Markov chains give each
edge's probability; the graph with the least expected Jaccard error is kept and refitted.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvxtopo import progress
from cvxtopo.arrays import Array, Mask
from cvxtopo.selection import generators
from cvxtopo.threads import one_blas_thread
from cvxtopo.undirected.automatic.canonical import canonical
from cvxtopo.undirected.automatic.chain import SWEEPS_PER_ROUND, Chain
from cvxtopo.undirected.automatic.refit import refit

# Past this many samples the chains would freeze. Partial correlations of 0.03 are still resolved.
MOST_EFFECTIVE_SAMPLES = 20_000
# A round costs about n1 (n1 + n2)² operations. Large graphs get fewer rounds, and then fewer chains.
_WORK, _FEWEST_ROUNDS, _MOST_ROUNDS, _ROUNDS_PER_CHAIN = 2e10, 150, 600, 200
_SETTLING_SHARE, _CLOSING_ROUNDS = 0.25, 10
_MAX_ITER = 200


@dataclass(frozen=True, eq=False)
class AutomaticFit:
    """The fit in the units of the correlation matrix. `history` is that of the final refit."""

    C: Array
    W: Array
    B: Array
    edge_probability: Array
    history: pd.DataFrame
    converged: bool
    notes: tuple[str, ...]


def fit_automatically(
    R: Array,
    theta2: Array,
    n_samples: float,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    random_state: Any = 0,
) -> AutomaticFit:
    """Fit a correlation matrix, given a positive definite `theta2` with a unit diagonal.

    `tol` and `max_iter` govern the refit. The result does not depend on the order of the nodes.
    """
    (R, observed), (T, hidden) = canonical(R), canonical(theta2)
    n, n_samples = len(R), float(min(n_samples, MOST_EFFECTIVE_SAMPLES))
    with one_blas_thread():
        probability, chain, n_sweeps = _sample(R, T, n_samples, random_state)
        edges = best_edges(probability)
        for _ in range(_CLOSING_ROUNDS):
            chain.advance_within(edges)
        fit = refit(chain.S, T, chain.X, 1 / n_samples, tol=tol, max_iter=max_iter or _MAX_ITER)

    back, scale = np.argsort(observed), chain.scale
    C = (fit.X[:, :n] * np.outer(scale, scale))[np.ix_(back, back)]
    W = (fit.X[:, n:] * scale[:, None])[np.ix_(back, np.argsort(hidden))]
    history = pd.DataFrame(fit.history, columns=["objective", "stationarity"])
    history["objective"] -= 2 * np.log(scale).sum()
    false, missed = (1 - probability[edges]).sum() / 2, probability[~edges].sum() / 2
    notes = (
        f"Edges were chosen by their posterior probability, from {n_sweeps} Gibbs sweeps; "
        f"expect about {false:.1f} of them to be false and {missed:.1f} to be missed.",
        "The links to hidden nodes are one of many sets that explain the data about equally well.",
    )
    B = np.linalg.solve(theta2, W.T).T
    return AutomaticFit(C, W, B, probability[np.ix_(back, back)], history, fit.history[-1][1] <= tol, notes)


def best_edges(probability: Array) -> Mask:
    """The graph with the largest expected overlap with the truth, over their expected union."""
    ranked = np.sort(probability[np.triu_indices(len(probability), 1)])[::-1]
    found = np.cumsum(ranked)
    if not ranked.any():
        return np.zeros(probability.shape, dtype=bool)
    jaccard = found / (np.arange(1, len(ranked) + 1) + found[-1] - found)
    # The empty graph scores only when the truth is empty too.
    if np.prod(1 - ranked) >= jaccard.max():
        return np.zeros(probability.shape, dtype=bool)
    return np.asarray(probability >= ranked[jaccard.argmax()])


def _sample(R: Array, T: Array, n_samples: float, random_state: Any) -> tuple[Array, Chain, int]:
    """Each edge's share of the draws, the last chain, and the number of sweeps."""
    budget = int(np.clip(_WORK / (len(R) * (len(R) + len(T)) ** 2), _FEWEST_ROUNDS, _MOST_ROUNDS))
    n_chains = max(budget // _ROUNDS_PER_CHAIN, 1)
    length = budget // n_chains
    settling, total = int(_SETTLING_SHARE * length), np.zeros(R.shape)
    for rng in generators(random_state, n_chains):
        chain = Chain(R, T, n_samples, rng)
        for done in progress.track(range(length), "Sampling graphs", length):
            chain.advance(settling=done < settling)
            if done >= settling:
                total += chain.edges
    return total / (n_chains * (length - settling)), chain, n_chains * length * SWEEPS_PER_ROUND
