"""The default rule with hidden nodes: search over edges and rank, and let unpenalised refits compete.

A trace penalty shrinks L, and false edges then make up for it. So LV-GGM only proposes: each
candidate is refitted at a fixed rank, its edges are tested again, and the least extended BIC wins.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import Array
from cvxtopo.problems.definite import unit_diagonal
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.precision import LatentPrecision
from cvxtopo.undirected.ccp import Iterate
from cvxtopo.undirected.convex_method import ConvexMethod
from cvxtopo.undirected.covariance import Observations
from cvxtopo.undirected.em import em_step, merged_nodes
from cvxtopo.undirected.factor_refit import Factored, refitted
from cvxtopo.undirected.fit import Fit, Method, edges_of, latent_parameter_count
from cvxtopo.undirected.node_order import fit_canonically
from cvxtopo.undirected.outer_loop import OuterLoop
from cvxtopo.undirected.penalty_selection import Choice, noise_level, plain_alpha, usable_count
from cvxtopo.undirected.refit_selection import (
    bounding_weight,
    by_refit,
    completed,
    strongest_edges,
    support_weights,
)
from cvxtopo.undirected.stepwise import improved, price_of_edges
from cvxtopo.undirected.weak_edges import with_weak_edges

# Multiples of √(nodes / samples). Chance correlations have eigenvalues of up to twice that.
_PROPOSING_BETAS = (2.0, 1.0, 0.5)
_PROPOSER = ConvexMethod(LatentPrecision, "fast", tol=1e-3, max_iter=100)
# With fewer nodes or samples for each hidden node, the latent part alone can fit almost anything.
_NODES_PER_LATENT_NODE, _SAMPLES_PER_LATENT_NODE = 3, 5
# Edges and latent part are fitted in turn at most this often.
_ROUNDS = 6
# With many samples, every error of an early L would pass for an edge, and then keep L from improving.
# So the tests start as if from fewer.
_FIRST_SAMPLE_COUNT, _SAMPLE_GROWTH = 500, 3
# A factor of this λ is rarely surplus, and fits without it are dense and slow, so they get one try.
_CLEAR_STRENGTH = 10
# On the scale of the score, where an edge costs several units.
_NEGLIGIBLE_SCORE = 0.1


def by_rank_search(data: Observations, rank: int | None, glasso: Method, loop: OuterLoop) -> Choice:
    """The best refit of the given `rank`, or of any.

    `glasso` fits the graph without hidden nodes. `loop` recomputes one with them, by certified EM steps.
    """
    fit = fit_canonically(data.S, lambda R: _best_fit(R, usable_count(data.n_samples), rank, glasso, loop))
    note = f"Extended BIC chose the edges{' and the rank' if rank is None else ''} among unpenalised refits."
    return Choice(fit, None, None, (note,))


def _best_fit(R: Array, n_samples: float, rank: int | None, glasso: Method, loop: OuterLoop) -> Fit:
    plain = by_refit(R, n_samples, glasso)
    search = _Search(R + bounding_weight(len(R), n_samples) * np.eye(len(R)), n_samples, plain.fit.C)
    best = search.best_of_any_rank() if rank is None else search.best_of_rank(rank) if rank else None
    if best is None or not best.rank:
        return completed(plain, R, n_samples, glasso).fit.without_latent_nodes()
    best = search.completed(best)
    edges = edges_of(best.C)
    best = refitted(search.R, edges, best.rank, best.C, least_gain=0)
    objective = DiLatObjective(search.R, np.eye(best.rank), support_weights(edges, np.inf), 0)
    start = Iterate(best.C, best.B, best.B)
    return replace(loop, accelerate=False).run(objective, em_step(objective, loop.solver), start)


@dataclass(frozen=True, eq=False)
class _Search:
    R: Array
    n_samples: float
    plain: Array
    """The best precision without hidden nodes."""

    @property
    def largest_rank(self) -> int:
        return int(min(len(self.R) / _NODES_PER_LATENT_NODE, self.n_samples / _SAMPLES_PER_LATENT_NODE))

    def best_of_rank(self, rank: int) -> Factored:
        return self._best_from([self.plain, *self._proposals()], rank)

    def best_of_any_rank(self) -> Factored:
        """From the best proposal, move to a neighbouring rank for as long as that pays."""
        best = Factored.at(self.R, self.plain, 0)
        assert best is not None
        tried: set[int] = set()
        proposals = list(self._proposals()) if self.largest_rank else []
        for C in proposals:
            for rank in self._evident_ranks(C):
                best = min(best, self._searched(C, rank), key=self._standing)
        for _ in progress.track(range(self.largest_rank), "ranks"):
            near = (best.rank + change for change in (0, -1, 1, -2, 2))
            untried = [rank for rank in near if 0 < rank <= self.largest_rank and rank not in tried]
            if not untried:
                break
            tried.add(rank := untried[0])
            best = min(best, self._rival(best, rank, proposals), key=self._standing)
        return best

    def completed(self, point: Factored) -> Factored:
        """`point` with the weak edges that its factors, by taking their common part, left unproven."""
        return with_weak_edges(
            point,
            self.n_samples,
            lambda point: (point.C, point.unexplained(self.R)),
            lambda point, count: replace(self, n_samples=count)._searched(point.C, point.rank),
        )

    def _rival(self, best: Factored, rank: int, proposals: list[Array]) -> Factored:
        if rank >= best.rank:
            return self._best_from([best.C], rank)
        if best.strengths[best.rank - rank - 1] > _CLEAR_STRENGTH:
            return self._searched(best.C, rank)
        # A surplus factor stands in for edges, which a start from its fit may not win back.
        return self._best_from([best.C, *proposals], rank)

    def _proposals(self) -> Iterator[Array]:
        """LV-GGM's sparse parts. Chance acts on what other nodes leave unexplained, so that is the unit."""
        pairs = np.sqrt(np.outer(self.plain.diagonal(), self.plain.diagonal()))
        alpha, start = plain_alpha(self.R, self.n_samples), None
        for multiple in _PROPOSING_BETAS:
            beta = multiple * noise_level(self.n_samples) * len(pairs) ** 0.5
            fit = _PROPOSER(self.R * pairs, alpha, beta, start)
            start = fit.warm
            yield fit.C * pairs

    def _evident_ranks(self, C: Array) -> set[int]:
        """How many hidden nodes would earn their price if C stayed, and how many of those stand out."""
        if (point := Factored.at(self.R, C, self.largest_rank)) is None:
            return set()
        strengths, n = point.strengths[::-1], self.n_samples
        prices = (len(C) - np.arange(len(strengths))) * np.log(n)
        paying = strengths[n * (strengths - 1 - np.log(strengths)) > prices]
        if not paying.size:
            return set()
        return {len(paying), int(np.argmax(paying / np.append(paying[1:], 1))) + 1}

    def _best_from(self, starts: list[Array], rank: int) -> Factored:
        """The best of the searches from these sparse parts, and from one without edges."""
        found = (self._searched(C, rank) for C in (*starts, np.diag(self.plain.diagonal())))
        return min(found, key=self._standing)

    def _searched(self, C: Array, rank: int) -> Factored:
        """Refit, test the edges given the hidden nodes, and repeat."""
        found: list[Factored] = []
        edges, n = strongest_edges(C, self.n_samples), min(self.n_samples, _FIRST_SAMPLE_COUNT)
        for _ in range(_ROUNDS + int(np.log(self.n_samples / n) / np.log(_SAMPLE_GROWTH))):
            found.append(point := refitted(self.R, edges, rank, C, _NEGLIGIBLE_SCORE / self.n_samples))
            C, before = point.C, edges
            edges = improved(edges, unit_diagonal(point.unexplained(self.R)), n)
            if n == self.n_samples and np.array_equal(edges, before):
                break
            n = min(self.n_samples, _SAMPLE_GROWTH * n)
        return min(found, key=self._standing)

    def _standing(self, point: Factored) -> tuple[bool, float]:
        """Less is better. A hidden node that copies an observed one is only a disguise for its edges."""
        size, n = len(self.R), self.n_samples
        price = price_of_edges(int(edges_of(point.C).sum()) // 2, size, n)
        price += latent_parameter_count(size, point.rank) * np.log(n)
        return merged_nodes(point.C, point.B).size > 0, n * point.deviance + price
