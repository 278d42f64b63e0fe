"""The default rule: penalised fits propose edges, tests correct them, and unpenalised refits compete.

A penalty small enough to keep the weak true edges also admits false ones, which make up for the
shrinkage of the strong. Testing and refitting without the penalty removes both faults.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from cvxtopo.arrays import Array, Mask
from cvxtopo.problems.definite import inverse, unit_diagonal
from cvxtopo.undirected.fit import Fit, deviance
from cvxtopo.undirected.penalty_selection import Choice, PathPoint, Scan, along_path, plain_alpha
from cvxtopo.undirected.stepwise import improved, most_neighbours, price_of_edges

# Two correlations differ by less than this, so a pair with this weight gets no edge.
FORBIDDING_WEIGHT = 2.0
# With fewer samples than nodes a refit need not exist. This weight, over the sample count, sees to it.
_BOUNDING_WEIGHT = 0.01
# Proposals rarely end in different graphs, so past this many nodes only the two extremes are tried.
_PROPOSALS, _MANY_NODES = 4, 200
_AMPLE_SAMPLES_PER_NODE = 20
# Edges and latent part are fitted in turn at most this often.
_ROUNDS = 4
# Richer latent parts are not tried once this many of higher rank have each done worse than the one before.
_PATIENCE = 2


def by_refit(scan: Scan, *, positive: bool = False) -> Choice:
    """The refit with the least extended BIC. `scan.data` must be standardised."""
    path: list[PathPoint] = []
    best: tuple[PathPoint, Fit] | None = None
    failures, last_score = 0, np.inf
    for latent in scan.latents:
        points, point, fit = _best_refit(scan, positive, latent, best and best[1])
        path += points
        if best is None or point.score < best[0].score:
            best, failures = (point, fit), 0
        elif fit.rank > best[1].rank and point.score >= last_score:
            failures += 1
        if failures == _PATIENCE:
            break
        last_score = point.score
    assert best is not None
    note = "Edges were proposed by a penalised fit, tested one by one, and refitted without the l1 penalty."
    point, fit = best
    if not fit.converged:
        weights = support_weights(fit.edges, scan.n_samples)
        fit = scan.final_method(scan.data.S, weights, point.latent, fit.warm)
    return Choice.at(point, fit, path, note)


def proposing_alphas(R: Array, n_samples: float, *, latent: bool) -> list[float]:
    """From the penalty that leaves no edge down to the size of the largest chance correlations."""
    large = len(R) > _MANY_NODES
    if large and not latent and n_samples >= _AMPLE_SAMPLES_PER_NODE * len(R):
        # The plain inverse is then close to the answer, which may be too dense to reach edge by edge.
        return [0.0]
    largest = float(np.abs(np.triu(R, 1)).max())
    noise = plain_alpha(R, n_samples)
    return np.geomspace(max(largest, 2 * noise), noise, 2 if large else _PROPOSALS).tolist()


def support_weights(edges: Mask, n_samples: float) -> Array:
    """The l1 weights under which a fit to a correlation matrix is the unpenalised one on `edges`."""
    weights = np.where(
        edges, 0.0 if n_samples > len(edges) else _BOUNDING_WEIGHT / n_samples, FORBIDDING_WEIGHT
    )
    np.fill_diagonal(weights, 0)
    return weights


def _best_refit(
    scan: Scan, positive: bool, latent: Any, leader: Fit | None
) -> tuple[list[PathPoint], PathPoint, Fit]:
    """The path at one value of the latent parameter. The best fit at earlier values also proposes edges."""
    R, n = scan.data.S, scan.n_samples
    points: dict[float, PathPoint] = {}
    scored: dict[bytes, tuple[int, float]] = {}
    best: tuple[PathPoint, Fit] | None = None
    proposals: Iterable[tuple[float, Fit]] = zip(
        scan.alphas, along_path(scan.method, R, scan.alphas, latent), strict=False
    )
    if leader is not None:
        proposals = chain(
            proposals, [(scan.alphas[0], scan.method(R, support_weights(leader.edges, n), latent, None))]
        )
    for alpha, fit in proposals:
        edges = _strongest_edges(fit, int(most_neighbours(n))) if alpha else _clear_edges(fit, n)
        reached = []
        for _ in range(_ROUNDS):
            edges = improved(edges, _without_latent_nodes(R, fit), n, positive=positive)
            key = np.flatnonzero(edges).tobytes()
            if key in scored:
                reached.append(scored[key])
                break
            fit = scan.method(R, support_weights(edges, n), latent, fit.warm)
            scored[key] = fit.n_edges, _score(R, fit, n)
            reached.append(scored[key])
            if best is None or scored[key][1] < best[0].score:
                best = (
                    PathPoint(alpha, latent, *scored[key]),
                    replace(fit, warm=None) if fit.converged else fit,
                )
            if fit.L is None:
                break
        point = PathPoint(alpha, latent, *min(reached, key=lambda outcome: outcome[1]))
        points[alpha] = min(points.get(alpha, point), point, key=lambda rival: rival.score)
    assert best is not None
    return list(points.values()), points[best[0].alpha], best[1]


def _score(R: Array, fit: Fit, n_samples: float) -> float:
    price = price_of_edges(fit.n_edges, len(R), n_samples) + fit.n_latent_parameters * np.log(n_samples)
    return n_samples * deviance(R, fit.K) + price


def _strongest_edges(fit: Fit, most: int) -> Mask:
    """The fit's edges, less the weakest of any node that has more than `most`."""
    edges = fit.edges
    root = np.sqrt(fit.C.diagonal())
    for node in np.flatnonzero(edges.sum(axis=1) > most):
        strength = np.abs(fit.C[node]) / root
        strength[node] = 0
        edges[node, np.argsort(-strength)[most:]] = False
    return edges & edges.T


def _clear_edges(fit: Fit, n_samples: float) -> Mask:
    """The edges of an unpenalised fit that are larger than any that chance is likely to make."""
    return fit.edges & (n_samples * unit_diagonal(fit.C) ** 2 > 4 * np.log(len(fit.C)))


def _without_latent_nodes(R: Array, fit: Fit) -> Array:
    """The expected correlation of the observed nodes once the latent nodes' effect is taken out."""
    if fit.L is None or not fit.rank or (conditional := inverse(fit.C)) is None:
        return R
    K = fit.K
    return unit_diagonal(conditional @ (fit.L + K @ R @ K) @ conditional)
