"""DiLat-GGM: the graph among the observed nodes, given a summary of their hidden neighbours."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from cvxtopo.arrays import Array
from cvxtopo.errors import DataWarning, InputError
from cvxtopo.names import listed, node_names
from cvxtopo.problems.definite import unit_diagonal
from cvxtopo.problems.dilat import DiLatStep, read_theta2, require_semidefinite
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.samples import read_samples, square_by_name
from cvxtopo.solving import Solver
from cvxtopo.undirected.base import UndirectedEstimator
from cvxtopo.undirected.ccp import convex_step
from cvxtopo.undirected.covariance import RANK_CORRELATIONS, Observations
from cvxtopo.undirected.dilat_default import default_fit
from cvxtopo.undirected.fit import Fit, Method
from cvxtopo.undirected.node_order import UNIT_FREE_DECIMALS
from cvxtopo.undirected.outer_loop import OuterLoop, callable_notes, require_usable
from cvxtopo.undirected.penalty_selection import Choice, noise_level, typical_variance
from cvxtopo.undirected.starts import from_init, from_lvggm

# Multiples of √(nodes / samples), as for LV-GGM's trace penalty.
_BETA_STEPS = (1.0, 0.3, 0.1)


@dataclass(frozen=True, eq=False)
class _CCPMethod:
    theta2: Array
    trace_weight: float
    penalize_diagonal: bool | None
    loop: OuterLoop

    def __call__(self, S: Array, alpha: Any, latent: Any, start: Any) -> Fit:
        B0 = np.zeros((len(S), len(self.theta2)))
        problem = DiLatStep(
            S,
            self.theta2,
            alpha,
            latent,
            B0,
            trace_weight=self.trace_weight,
            penalize_diagonal=self.penalize_diagonal,
        )
        problem.require_bounded()
        objective = DiLatObjective(
            problem.S, problem.theta2, problem.alpha, problem.beta, problem.trace_weight
        )
        point = from_lvggm(objective) if start is None else from_init(start, problem, objective)
        fit = self.loop.run(objective, convex_step(problem, self.loop.solver), point)
        # A latent node that is lost never returns, so each point of a path starts afresh.
        return replace(fit, warm=None)


class DiLatGGM(UndirectedEstimator):
    """The decayed-influence latent variable Gaussian graphical model (Xie, Liu and Hero).

    `theta2` is the hidden nodes' block of the joint precision. With `alpha` and `beta`, this minimises

        −logdet K + tr(S K) + <alpha, |C|> + beta Σ_j ‖(B theta2)[:, j]‖ + trace_weight tr(B theta2 Bᵀ)

    over `K = C − B theta2 Bᵀ`, by convex steps that `solver` solves, until the stationarity residual
    is `tol`. Without them it chooses the edges, and the links to the hidden nodes, from the data.
    """

    _latent_name = "beta"

    def __init__(
        self,
        theta2: Any,
        alpha: Any = None,
        beta: float | None = None,
        *,
        trace_weight: float = 0.0,
        penalize_diagonal: bool | None = None,
        selection: str = "auto",
        correlation: str = "auto",
        solver: Solver = "fast",
        accelerate: bool = True,
        init: Any = None,
        warm_start: bool = False,
        tol: float = 1e-6,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.theta2 = theta2
        self.alpha = alpha
        self.beta = beta
        self.trace_weight = trace_weight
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

    def latent_mean(self, X: Any) -> Any:
        """The conditional mean `−Bᵀ x` of the hidden nodes for each row x, less the fitted means.

        The data cannot tell B from −B, so the signs are a convention.
        """
        check_is_fitted(self, "B_")
        if self.correlation in RANK_CORRELATIONS:
            raise InputError("latent_mean needs a fit to the values themselves: use correlation='pearson'")
        means = (self.location_ - read_samples(self, X, reset=False)[0]) @ self.B_
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(means, index=X.index, columns=list(self.latent_names_))
        return means

    def _theta2(self, data: Observations | None = None) -> Array:
        """theta2, checked; with a unit diagonal if `data` are standardised."""
        theta2 = read_theta2(
            square_by_name("theta2", self.theta2) if np.ndim(self.theta2) == 2 else self.theta2
        )
        return theta2 if data is None or data.scale is None else unit_diagonal(theta2)

    def _method(self, data: Observations, *, rough: bool = False) -> Method:
        theta2 = self._theta2(data) if data.scale is None else self._theta2(data).round(UNIT_FREE_DECIMALS)
        return _CCPMethod(theta2, self.trace_weight, self.penalize_diagonal, OuterLoop.of(self, rough=rough))

    def _latent_grid(self, data: Observations) -> Sequence[float]:
        variances = len(data.S) * typical_variance(data.S) / typical_variance(self._theta2(data))
        return [step * noise_level(data.n_samples) * variances**0.5 for step in _BETA_STEPS]

    def _choose(self, data: Observations, start: Any) -> Choice:
        latent_scale = np.sqrt(self._theta2().diagonal())
        self.latent_names_ = self._latent_names(data.names, len(latent_scale))
        require_usable(self.solver, len(data.S) + len(latent_scale))
        require_semidefinite(data.S)
        if data.scale is None:
            return super()._choose(data, start)
        if start is not None:
            start = self._standardized_start(start, data.scale, latent_scale)
        choice = super()._choose(data, start)
        assert choice.fit.B is not None
        assert choice.fit.W is not None
        return replace(
            choice, fit=replace(choice.fit, B=choice.fit.B / latent_scale, W=choice.fit.W * latent_scale)
        )

    def _standardized_start(self, start: Any, scale: Array, latent_scale: Array) -> dict[str, Array] | None:
        if start is self:
            return None
        B0 = np.zeros((len(scale), len(latent_scale)))
        problem = DiLatStep(np.diag(scale**2), self._theta2(), 0, 0, B0)
        point = from_init(start, problem, DiLatObjective(problem.S, problem.theta2, problem.alpha, 0))
        return {"C": point.C * np.outer(scale, scale), "B": point.B * np.outer(scale, latent_scale)}

    def _choose_automatically(self, data: Observations, latents: Sequence[Any], start: Any) -> Choice:
        only_ccp_has = start is not None or self.trace_weight != 0 or self.penalize_diagonal is not None
        if only_ccp_has or callable(self.solver):
            return self._at_plain_defaults(data, None, latents, start)
        return default_fit(data, self._theta2(data), self)

    def _latent_names(self, observed: Sequence[str], count: int) -> tuple[str, ...]:
        labels = getattr(self.theta2, "columns", None)
        if labels is None or isinstance(labels, pd.RangeIndex):
            return tuple(f"z{index}" for index in range(count))
        names = node_names(labels, count)
        if both := [name for name in names if name in observed]:
            message = f"theta2 describes the hidden nodes, but the data also have the columns {listed(both)}"
            warnings.warn(message, DataWarning, stacklevel=5)
        return names

    def _record_more(self, fit: Fit, names: Sequence[str]) -> tuple[str, ...]:
        self.B_, self.W_ = np.array(fit.B), np.array(fit.W)
        self.selected_latent_ = tuple(self.latent_names_[j] for j in np.flatnonzero(self.W_.any(axis=0)))
        line = (
            f"{len(self.selected_latent_)} of {len(self.latent_names_)} latent nodes are linked to the graph"
        )
        line += f": {listed(self.selected_latent_)}." if self.selected_latent_ else "."
        return (line, *callable_notes(self.solver))
