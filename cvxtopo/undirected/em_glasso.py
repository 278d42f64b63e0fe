"""EM-GLasso: a sparse graph among the observed nodes, and a fixed number of hidden ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxtopo.arrays import Array, whole_number
from cvxtopo.errors import InputError
from cvxtopo.names import listed
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.precision import SparsePrecision
from cvxtopo.solving import Solver
from cvxtopo.undirected.base import UndirectedEstimator
from cvxtopo.undirected.ccp import gap_for, solve_step
from cvxtopo.undirected.convex_method import ConvexMethod
from cvxtopo.undirected.covariance import Observations
from cvxtopo.undirected.em import EM_STATIONARITY, em_step, merged_nodes
from cvxtopo.undirected.fit import Fit, Method
from cvxtopo.undirected.outer_loop import OuterLoop, callable_notes, require_usable
from cvxtopo.undirected.penalty_selection import Choice
from cvxtopo.undirected.rank_selection import by_rank_search
from cvxtopo.undirected.starts import from_init, from_lvggm

_LATENT_COUNTS = (0, 1, 2, 3, 5)
# A grid of penalised fits stays among the counts that the data determine well.
_NODES_PER_LATENT_NODE = 4
_SAMPLES_PER_LATENT_NODE = 20


@dataclass(frozen=True)
class _EMMethod:
    penalize_diagonal: bool | None
    loop: OuterLoop

    def __call__(self, S: Array, alpha: Any, latent: Any, start: Any) -> Fit:
        n_latent = _checked_count(latent, len(S), self.loop.solver)
        observed = SparsePrecision(S, alpha, penalize_diagonal=self.penalize_diagonal)
        if n_latent == 0:
            solution = solve_step(observed, self.loop.solver, gap_for(self.loop.tol), None)
            return Fit.of_solution(solution).without_latent_nodes()
        identity = np.eye(n_latent)
        problem = DiLatStep(S, identity, observed.alpha, 0, np.zeros((len(S), n_latent)))
        problem.require_bounded()
        objective = DiLatObjective(problem.S, identity, problem.alpha, 0)
        point = (
            from_lvggm(objective, least_rank=n_latent)
            if start is None
            else from_init(start, problem, objective)
        )
        return self.loop.run(objective, em_step(objective, self.loop.solver), point)


def _checked_count(n_latent: Any, n_nodes: int, solver: Solver) -> int:
    count = whole_number("n_latent", n_latent, least=0)
    if count >= n_nodes:
        raise InputError(
            f"n_latent must be less than the number of nodes, but the data have {n_nodes} feature(s)"
        )
    require_usable(solver, n_nodes + count)
    return count


class EMGLasso(UndirectedEstimator):
    """Yuan's (2012) EM algorithm: the graphical lasso with `n_latent` unpenalised hidden nodes.

    It minimises `−logdet(C − L) + tr(S (C − L)) + <alpha, |C|>` over `L = B Bᵀ`, and each M-step is a
    `SparsePrecision` problem. `tol` is the stationarity to reach; other options are `GLasso`'s.
    Without `alpha`, it chooses the edges, and `n_latent` unless that is given, as `LVGGM` does.

    The minimum need not be attained: a hidden node can merge with an observed one, whose edges then
    cost nothing. The residual falls ever more slowly on the way, hence the loose default `tol`.
    """

    _latent_name = "n_latent"

    def __init__(
        self,
        alpha: Any = None,
        n_latent: int | None = None,
        *,
        penalize_diagonal: bool | None = None,
        selection: str = "auto",
        correlation: str = "auto",
        solver: Solver = "fast",
        accelerate: bool = True,
        init: Any = None,
        warm_start: bool = False,
        tol: float = EM_STATIONARITY,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.n_latent = n_latent
        self.penalize_diagonal = penalize_diagonal
        self.selection = selection
        self.correlation = correlation
        self.solver = solver
        self.accelerate = accelerate
        self.init = init
        self.warm_start = warm_start
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _method(self, data: Observations, *, rough: bool = False) -> Method:
        # One hidden node can take over the edge between two copies, and make it infinitely strong.
        if self.n_latent != 0 and not self.penalize_diagonal:
            data.require_no_copies()
        return _EMMethod(self.penalize_diagonal, OuterLoop.of(self, rough=rough))

    def _latent_grid(self, data: Observations) -> Sequence[int]:
        most = min(len(data.S) / _NODES_PER_LATENT_NODE, data.n_samples / _SAMPLES_PER_LATENT_NODE)
        return [count for count in _LATENT_COUNTS if count <= most]

    def _choose_automatically(self, data: Observations, latents: Sequence[Any], start: Any) -> Choice:
        rank = None if self.n_latent is None else _checked_count(self.n_latent, len(data.S), self.solver)
        plain = ConvexMethod(SparsePrecision, self.solver)
        choice = by_rank_search(data, rank, plain, OuterLoop.of(self))
        return replace(choice, latent=choice.fit.rank if rank is None else rank)

    def _record_more(self, fit: Fit, names: Sequence[str]) -> tuple[str, ...]:
        self.B_ = np.array(fit.B)
        notes = (*super()._record_more(fit, names), *callable_notes(self.solver))
        if (merged := merged_nodes(fit.C, self.B_)).size:
            nodes = listed(names[node] for node in merged.tolist())
            notes += (
                f"A hidden node is nearly a copy of {nodes}, and hides edges there; try a lower n_latent.",
            )
        return notes
