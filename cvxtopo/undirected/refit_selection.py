"""The default rule: penalised fits propose edges, tests correct them, and unpenalised refits compete.

A penalty small enough to keep the weak true edges also admits false ones, which make up for the
shrinkage of the strong. Testing and refitting without the penalty removes both faults.
"""

from dataclasses import replace

import numpy as np

from cvxtopo.arrays import Array, Mask
from cvxtopo.problems.definite import unit_diagonal
from cvxtopo.undirected.fit import Fit, Method, deviance, edges_of
from cvxtopo.undirected.penalty_selection import Choice, PathPoint, along_path, plain_alpha, usable_count
from cvxtopo.undirected.stepwise import improved, most_neighbours, price_of_edges
from cvxtopo.undirected.weak_edges import with_weak_edges

# Two correlations differ by less than this, so a pair with this weight gets no edge.
FORBIDDING_WEIGHT = 2.0
# With fewer samples than nodes a refit need not exist. This weight, over the sample count, sees to it.
_BOUNDING_WEIGHT = 0.01
# Proposals rarely end in different graphs, so past this many nodes only the two extremes are tried.
_PROPOSALS, _MANY_NODES = 4, 200
_AMPLE_SAMPLES_PER_NODE = 20


def by_refit(R: Array, n_samples: float, method: Method, *, positive: bool = False) -> Choice:
    """The refit of the correlation `R` with the least extended BIC. `positive` is as for `improved`."""
    n = usable_count(n_samples)
    alphas = _proposing_alphas(R, n)
    path: list[PathPoint] = []
    scored: dict[bytes, tuple[int, float]] = {}
    best: tuple[int, Fit] | None = None
    for alpha, fit in zip(alphas, along_path(method, R, alphas, None), strict=False):
        proposed = strongest_edges(fit.C, n) if alpha else _clear_edges(fit.C, n)
        edges = improved(proposed, R, n, positive=positive)
        if (key := np.flatnonzero(edges).tobytes()) not in scored:
            fit = method(R, support_weights(edges, n), None, fit.warm)
            scored[key] = fit.n_edges, n * deviance(R, fit.C) + price_of_edges(fit.n_edges, len(R), n)
            if best is None or scored[key][1] < path[best[0]].score:
                best = len(path), replace(fit, warm=None)
        path.append(PathPoint(alpha, None, *scored[key]))
    assert best is not None
    note = "Edges were proposed by a penalised fit, tested one by one, and refitted without the l1 penalty."
    return Choice.at(path[best[0]], best[1], path, note)


def completed(choice: Choice, R: Array, n_samples: float, method: Method) -> Choice:
    """The result of `by_refit`, with further edges if it leaves weak ones that show together."""
    n = usable_count(n_samples)

    def retested(fit: Fit, count: float) -> Fit:
        return method(R, support_weights(improved(edges_of(fit.C), R, count), n), None, fit.warm)

    fit = with_weak_edges(choice.fit, n, lambda fit: (fit.C, R), retested)
    if (added := fit.n_edges - choice.fit.n_edges) <= 0:
        return choice
    note = f"Other pairs still showed dependence, so weaker edges were admitted ({added}); some may be false."
    return replace(choice, fit=replace(fit, warm=None), notes=(*choice.notes, note))


def _proposing_alphas(R: Array, n_samples: float) -> list[float]:
    """From the penalty that leaves no edge down to the size of the largest chance correlations."""
    large = len(R) > _MANY_NODES
    if large and n_samples >= _AMPLE_SAMPLES_PER_NODE * len(R):
        # The plain inverse is then close to the answer, which may be too dense to reach edge by edge.
        return [0.0]
    largest = float(np.abs(np.triu(R, 1)).max())
    noise = plain_alpha(R, n_samples)
    return np.geomspace(max(largest, 2 * noise), noise, 2 if large else _PROPOSALS).tolist()


def bounding_weight(n_nodes: int, n_samples: float) -> float:
    """A penalty that is too small to matter, but lets a refit of a correlation matrix exist."""
    return 0.0 if n_samples > n_nodes else _BOUNDING_WEIGHT / n_samples


def support_weights(edges: Mask, n_samples: float) -> Array:
    """The l1 weights under which a fit to a correlation matrix is the unpenalised one on `edges`."""
    weights = np.where(edges, bounding_weight(len(edges), n_samples), FORBIDDING_WEIGHT)
    np.fill_diagonal(weights, 0)
    return weights


def strongest_edges(C: Array, n_samples: float) -> Mask:
    """The edges of C, less the weakest of any node that has more than its regression can take."""
    edges, root, most = edges_of(C), np.sqrt(C.diagonal()), int(most_neighbours(n_samples))
    for node in np.flatnonzero(edges.sum(axis=1) > most):
        strength = np.abs(C[node]) / root
        strength[node] = 0
        edges[node, np.argsort(-strength)[most:]] = False
    return edges & edges.T


def _clear_edges(C: Array, n_samples: float) -> Mask:
    """The edges of an unpenalised fit that are larger than any that chance is likely to make."""
    return edges_of(C) & (n_samples * unit_diagonal(C) ** 2 > 4 * np.log(len(C)))
