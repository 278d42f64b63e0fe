"""What all undirected estimators share: reading data, units, choosing penalties, and the graph."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from cvxtopo import progress
from cvxtopo.arrays import symmetric_array
from cvxtopo.errors import ConvergenceWarning, InputError, UnboundedError
from cvxtopo.estimator import GraphEstimator
from cvxtopo.graph import Graph
from cvxtopo.problems.definite import inverse
from cvxtopo.samples import (
    read_sample_count,
    read_samples,
    record_names,
    require_full_rank,
    require_variation,
    square_by_name,
)
from cvxtopo.threads import blas_threads_for
from cvxtopo.undirected.covariance import RANK_CORRELATIONS, Observations, covariance_of, repaired
from cvxtopo.undirected.fit import Fit, Method, deviance, partial_correlations
from cvxtopo.undirected.node_order import Canonical
from cvxtopo.undirected.penalty_selection import (
    Choice,
    Scan,
    alpha_grid,
    by_cross_validation,
    by_ebic,
    by_stability,
    plain_alpha,
)
from cvxtopo.undirected.tails import with_light_tails

_GRID_RULES = {"ebic": by_ebic, "cv": by_cross_validation, "stability": by_stability}
SELECTIONS = ("auto", *_GRID_RULES)


class UndirectedEstimator(GraphEstimator, ABC):
    """Fits a Gaussian graphical model whose edges are the off-diagonal non-zeros of `sparse_precision_`.

    A given penalty applies to the data as they are. With none given, the columns are standardised,
    `selection` chooses, and the result is converted back.
    """

    alpha: Any
    selection: str
    correlation: str
    init: Any
    warm_start: bool
    n_jobs: int | None
    random_state: Any

    # The name of the parameter that governs the latent part, in models that have one.
    _latent_name: ClassVar[str | None] = None
    _is_convex: ClassVar[bool] = False

    @abstractmethod
    def _method(self, data: Observations, *, rough: bool = False) -> Method:
        """The fit at given penalties. It must be picklable. A `rough` one serves scans."""

    @abstractmethod
    def _choose_automatically(self, data: Observations, latents: Sequence[Any], start: Any) -> Choice:
        """The default rule, on standardised data whose covariance is positive semidefinite."""

    def _latent_grid(self, data: Observations) -> Sequence[Any]:
        """Values of the latent parameter, from the simplest model up; the middle one is the plain default."""
        return [None]

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit samples, which are rows. Their column means are removed."""
        return self._fit(self._read_samples(X))

    def fit_covariance(self, S: Any, *, n_samples: Any, names: Iterable[Any] | None = None) -> Self:
        """Fit a covariance or correlation of `n_samples` samples; `np.inf` means that it is exact."""
        if self.correlation not in ("auto", "pearson"):
            raise InputError(f"correlation={self.correlation!r} needs the samples: use fit(X)")
        if names is None and isinstance(S, pd.DataFrame) and not isinstance(S.columns, pd.RangeIndex):
            names = S.columns
        labels = None if names is None else [str(name) for name in names]
        covariance = symmetric_array("S", square_by_name("S", S, labels))
        nodes = record_names(self, labels, len(covariance))
        self.location_ = np.zeros(len(nodes))
        return self._fit(Observations(covariance, read_sample_count(n_samples), nodes))

    def fit_path(self, X: Any, alphas: Iterable[Any]) -> list[Self]:
        """A fitted copy of this estimator for each of `alphas`, each started from the one before."""
        template = clone(self)
        data, alphas = template._read_samples(X), list(alphas)
        fits: list[Self] = []
        for alpha in progress.track(alphas, "penalty path", len(alphas)):
            estimator = clone(self)
            vars(estimator).update(vars(template), alpha=alpha)
            fits.append(estimator._fit(data, start=fits[-1] if fits else None))
        return fits

    def score(self, X: Any, y: None = None) -> float:
        """The mean Gaussian log-likelihood per sample; under a rank correlation, that of X's ranks."""
        check_is_fitted(self, "precision_")
        samples, _ = read_samples(self, X, reset=False)
        S = covariance_of(samples, self.correlation)
        if self.correlation not in RANK_CORRELATIONS:
            shift = samples.mean(axis=0) - self.location_
            S += np.outer(shift, shift)
        return -(deviance(S, self.precision_) + len(S) * float(np.log(2 * np.pi))) / 2

    def _read_samples(self, X: Any) -> Observations:
        samples, names = read_samples(self, X)
        self.location_ = samples.mean(axis=0)
        S = covariance_of(samples, self.correlation)
        if self.correlation in RANK_CORRELATIONS:
            require_variation(np.diag(S), names)
        return Observations(S, len(samples), names, samples, self.correlation)

    def _fit(self, data: Observations, start: Any = None) -> Self:
        if self.selection not in SELECTIONS:
            raise InputError(f"selection must be one of {', '.join(SELECTIONS)}, not {self.selection!r}")
        if start is None:
            same_nodes = hasattr(self, "graph_") and self.graph_.nodes == data.names
            start = self if self.warm_start and same_nodes else self.init
        with blas_threads_for(len(data.S)):
            if self._has_no_penalty():
                require_variation(np.diag(data.S), data.names)
                data = data.standardized()
                if self.correlation == "auto":
                    data = with_light_tails(data)
            try:
                choice = self._choose(data, start)
            except UnboundedError as error:
                raise _with_names(error, data) from None
            self._record(choice, data)
        if not self.converged_:
            warnings.warn(
                f"{type(self).__name__} did not converge in {self.n_iter_} iterations; "
                f"its stationarity is {self.history_['stationarity'].iloc[-1]:.1e}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _given_latent(self) -> Any:
        return None if self._latent_name is None else getattr(self, self._latent_name)

    def _has_no_penalty(self) -> bool:
        return self.alpha is None and getattr(self, "beta", None) is None

    def _choose(self, data: Observations, start: Any) -> Choice:
        alpha, latent = self.alpha, self._given_latent()
        if isinstance(alpha, pd.DataFrame):
            alpha = square_by_name("alpha", alpha, data.names)
        latents = self._latent_grid(data) if latent is None else [latent]
        if alpha is not None and len(latents) == 1:
            return Choice(self._method(data)(data.S, alpha, latents[0], start), alpha, latents[0])
        if self.selection in _GRID_RULES:
            alphas = alpha_grid(data.S) if alpha is None else [alpha]
            return _GRID_RULES[self.selection](self._scan(data, alphas, latents))
        if not self._has_no_penalty():
            return self._at_plain_defaults(data, alpha, latents, start)
        R = data.S if data.samples is not None else repaired(data.S)
        usable = replace(data, S=R)
        usable.require_distinct_columns()
        choice = self._choose_automatically(usable, latents, start)
        if R is data.S:
            return choice
        note = "The covariance is indefinite, so its smallest eigenvalues were raised first."
        return replace(choice, notes=(note, *choice.notes))

    def _at_plain_defaults(
        self, data: Observations, alpha: Any, latents: Sequence[Any], start: Any
    ) -> Choice:
        alpha = plain_alpha(data.S, data.n_samples) if alpha is None else alpha
        latent = latents[len(latents) // 2]
        note = "Penalties that were not given are plain defaults, set by the size and scale of the data."
        return Choice(self._method(data)(data.S, alpha, latent, start), alpha, latent, (note,))

    def _scan(self, data: Observations, alphas: Sequence[Any], latents: Sequence[Any]) -> Scan:
        rough, final = self._method(data, rough=True), self._method(data)
        if data.scale is not None and not self._is_convex:
            rough, final = Canonical(rough), Canonical(final)
        return Scan(rough, final, data, alphas, latents, self.n_jobs, self.random_state)

    def _record(self, choice: Choice, data: Observations) -> None:
        """Set the fitted attributes, in the caller's units."""
        fit = choice.fit if data.scale is None else choice.fit.in_units(data.scale)
        self.sparse_precision_, self.precision_ = np.array(fit.C), np.array(fit.K)
        self.covariance_ = inverse(self.precision_)
        self.alpha_ = choice.alpha
        if self._latent_name is not None:
            setattr(self, f"{self._latent_name}_", choice.latent)
            self.low_rank_, self.rank_ = fit.L, fit.rank
        self.edge_probability_ = choice.columns.get("frequency")
        self.history_ = pd.DataFrame(fit.history)
        self.n_iter_, self.converged_ = fit.n_iter, fit.converged
        self.graph_ = Graph.from_matrix(
            partial_correlations(fit.C), data.names, directed=False, precision=fit.C, **choice.columns
        )
        if choice.path:
            self.path_ = choice.path_table(self._latent_name)
        elif hasattr(self, "path_"):
            del self.path_
        self._notes = (data.description, *choice.notes, *self._record_more(fit, data.names))
        if np.ndim(choice.alpha) == 0 and choice.alpha is not None:
            second = f", {self._latent_name} = {choice.latent:.4g}" if self._latent_name else ""
            scale = "" if data.scale is None else ", on standardised columns"
            self._notes += (f"alpha = {choice.alpha:.4g}{second}{scale}.",)

    def _record_more(self, fit: Fit, names: Sequence[str]) -> tuple[str, ...]:
        """Set what only this estimator has, and return its lines of the summary."""
        return () if fit.L is None else (f"The latent part has rank {fit.rank}.",)


def _with_names(error: UnboundedError, data: Observations) -> UnboundedError:
    """The problems know columns by position; add the names where a few columns are the cause."""
    try:
        require_full_rank(data.S, data.names, data.n_samples)
    except InputError as cause:
        return UnboundedError(f"{error}. In these data, {cause}")
    return error
