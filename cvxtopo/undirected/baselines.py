"""The convex baselines of the DiLat slides: GLasso, GenLap and LV-GGM."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from cvxtopo.arrays import positive
from cvxtopo.problems.definite import inverse, unit_diagonal
from cvxtopo.problems.precision import LaplacianPrecision, LatentPrecision, SparsePrecision
from cvxtopo.solving import Solver
from cvxtopo.undirected.base import UndirectedEstimator
from cvxtopo.undirected.convex_method import ConvexMethod
from cvxtopo.undirected.covariance import Observations
from cvxtopo.undirected.em import EM_STATIONARITY
from cvxtopo.undirected.fit import Method
from cvxtopo.undirected.outer_loop import OuterLoop, require_usable
from cvxtopo.undirected.penalty_selection import Choice, noise_level, typical_variance
from cvxtopo.undirected.rank_selection import by_rank_search
from cvxtopo.undirected.refit_selection import by_refit, completed

# Multiples of √(nodes / samples). Chance correlations have eigenvalues of up to twice that.
_LARGEST_BETA, _SMALLEST_BETA = 4.0, 0.25
_BETA_RATIO = 2.0
# What is added to a correlation before inverting it, with many and with few samples for each node.
_RIDGES = (1e-6, 0.1)


class _ConvexEstimator(UndirectedEstimator):
    _problem_class: ClassVar[type]
    _is_convex = True

    def __init__(
        self,
        alpha: Any = None,
        *,
        penalize_diagonal: bool | None = None,
        selection: str = "auto",
        correlation: str = "auto",
        solver: Solver = "fast",
        init: Any = None,
        warm_start: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.penalize_diagonal = penalize_diagonal
        self.selection = selection
        self.correlation = correlation
        self.solver = solver
        self.init = init
        self.warm_start = warm_start
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _method(self, data: Observations, *, rough: bool = False) -> Method:
        return ConvexMethod(self._problem_class, self.solver, self.penalize_diagonal, self.tol, self.max_iter)

    def _choose_automatically(self, data: Observations, latents: Sequence[Any], start: Any) -> Choice:
        given = data.S, data.n_samples, self._method(data)
        if self._problem_class is LaplacianPrecision:  # its absent pairs may misfit because of the sign
            return by_refit(*given, positive=True)
        return completed(by_refit(*given), *given)


class GLasso(_ConvexEstimator):
    """The graphical lasso (Friedman, Hastie and Tibshirani 2008), which solves `SparsePrecision`.

    `alpha` is a number or a matrix of weights. Left as None, `selection` chooses the edges:
    "auto" (tests, refits and extended BIC), "ebic", "cv" or "stability". `tol` is the certified gap.
    """

    _problem_class = SparsePrecision


class GenLap(_ConvexEstimator):
    """A generalised Laplacian (Pavez and Ortega 2016): `GLasso` with no negative partial correlation."""

    _problem_class = LaplacianPrecision


class LVGGM(_ConvexEstimator):
    """A sparse graph less a low-rank effect of hidden nodes (Chandrasekaran, Parrilo and Willsky 2012).

    It solves `LatentPrecision`, where `beta` weighs the trace of `low_rank_`. Options are `GLasso`'s.
    Without penalties, it chooses the edges and the rank by the extended BIC of unpenalised refits.
    """

    _problem_class = LatentPrecision
    _latent_name = "beta"

    def __init__(
        self,
        alpha: Any = None,
        beta: float | None = None,
        *,
        penalize_diagonal: bool | None = None,
        selection: str = "auto",
        correlation: str = "auto",
        solver: Solver = "fast",
        init: Any = None,
        warm_start: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            alpha,
            penalize_diagonal=penalize_diagonal,
            selection=selection,
            correlation=correlation,
            solver=solver,
            init=init,
            warm_start=warm_start,
            tol=tol,
            max_iter=max_iter,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.beta = beta

    def _choose_automatically(self, data: Observations, latents: Sequence[Any], start: Any) -> Choice:
        if callable(self.solver):
            return self._at_plain_defaults(data, None, latents, start)
        require_usable(self.solver, len(data.S))
        # A gap is of second order in the stationarity residual.
        tol = EM_STATIONARITY if self.tol is None else positive("tol", self.tol) ** 0.5
        glasso = ConvexMethod(SparsePrecision, self.solver, tol=self.tol, max_iter=self.max_iter)
        loop = OuterLoop.checked(self.solver, tol, self.max_iter, accelerate=True)
        return by_rank_search(data, None, glasso, loop)

    def _latent_grid(self, data: Observations) -> Sequence[float]:
        unit = typical_variance(data.S) * noise_level(data.n_samples) * len(data.S) ** 0.5
        # Under strong hidden factors, chance covariances are as small as what the factors leave over.
        span = _LARGEST_BETA / _SMALLEST_BETA / _unexplained_share(data)
        count = int(np.log(span) / np.log(_BETA_RATIO)) + 1
        return [_LARGEST_BETA * unit / _BETA_RATIO**step for step in range(count)]


def _unexplained_share(data: Observations) -> float:
    """The typical share of a node's variance that the other nodes do not explain."""
    ridge = _RIDGES[data.n_samples < 2 * len(data.S)]
    precision = inverse(unit_diagonal(data.S) + ridge * np.eye(len(data.S)))
    return 1.0 if precision is None else min(1 / typical_variance(precision), 1.0)
