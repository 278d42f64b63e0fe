"""DiLat-GGM with nothing to tune: the fit that runs when `alpha` and `beta` are left to the data.

The model is the slides', K = C − W theta2⁻¹ Wᵀ, but W is sparse entry by entry, and in place of
penalties there is a spike-and-slab prior whose parameters are learned. Markov chains give each
edge's probability; the graph with the least expected Jaccard error is kept and refitted.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array, Mask
from cvxtopo.threads import one_blas_thread
from cvxtopo.undirected.automatic.refit import refit
from cvxtopo.undirected.automatic.sampling import sample_graphs
from cvxtopo.undirected.canonical import canonical

# Past this many samples the chains would freeze. Partial correlations of 0.03 are still resolved.
MOST_EFFECTIVE_SAMPLES = 20_000
# With about as many nodes as samples, or more, some nodes fit others perfectly by chance. The
# correlations are then shrunk as by a few uncorrelated samples; with more samples, next to nothing.
_PRIOR_SAMPLES, _LEAST_SHRINKAGE = 4.0, 1e-8
# Where the data say little, the best expected overlap would be a guess at a few unlikely edges.
_LEAST_PROBABILITY = 1 / 3
_CLOSING_ROUNDS = 10
_MAX_ITER = 200


@dataclass(frozen=True, eq=False)
class AutomaticFit:
    """The fit in the units of the correlation matrix. `history` is that of the final refit."""

    C: Array
    W: Array
    B: Array
    edge_probability: Array
    l1_weights: Array
    """Weights on the non-zeros of [C, W] under which an l1 penalty has the slope of the refit's ridge."""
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
    shrinkage = _PRIOR_SAMPLES / (n_samples + _PRIOR_SAMPLES) * min(1, n / n_samples) ** 4
    shrunk = R + max(shrinkage, _LEAST_SHRINKAGE) * (np.eye(n) - R)
    with one_blas_thread():
        probability, chain = sample_graphs(shrunk, T, n_samples, random_state)
        edges = best_edges(probability)
        chain.confine(edges, _CLOSING_ROUNDS)
        units = np.outer(chain.scale, np.append(chain.scale, np.ones(len(T))))
        fit = refit(R * units[:, :n], T, chain.X, n_samples, tol=tol, max_iter=max_iter or _MAX_ITER)

    back = np.argsort(observed)
    given_order = np.ix_(back, np.append(back, n + np.argsort(hidden)))
    C, W = np.hsplit((fit.X * units)[given_order], [n])
    history = pd.DataFrame(fit.history, columns=["objective", "stationarity"])
    history["objective"] -= 2 * np.log(chain.scale).sum()
    false, missed = (1 - probability[edges]).sum() / 2, probability[~edges].sum() / 2
    notes = (
        "Edges were chosen by their posterior probability: "
        f"expect about {false:.1f} of them to be false and {missed:.1f} to be missed.",
        "The links to hidden nodes are one of many sets that explain the data about equally well.",
    )
    return AutomaticFit(
        C=C,
        W=W,
        B=np.asarray(np.linalg.solve(theta2, W.T).T),
        edge_probability=probability[np.ix_(back, back)],
        l1_weights=(fit.l1_weights / units)[given_order],
        history=history,
        converged=fit.history[-1][1] <= tol,
        notes=notes,
    )


def best_edges(probability: Array) -> Mask:
    """The graph with the largest expected overlap with the truth, over their expected union."""
    ranked = np.sort(probability[np.triu_indices(len(probability), 1)])[::-1]
    if not ranked.any():
        return np.zeros(probability.shape, dtype=bool)
    found = np.cumsum(ranked)
    jaccard = found / (np.arange(1, len(ranked) + 1) + found[-1] - found)
    return np.asarray(probability >= max(ranked[jaccard.argmax()], _LEAST_PROBABILITY))
