"""The tensor baseline: a CP decomposition (6) of the stacked covariances, then A by (9)."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from cvxtopo import progress
from cvxtopo.arrays import Array, positive, whole_number
from cvxtopo.directed.anchors import anchored_rows
from cvxtopo.directed.base import DirectedEstimator, Estimate
from cvxtopo.directed.edges import describe_threshold, keep_edges
from cvxtopo.directed.identifiability import require_identifiable
from cvxtopo.directed.node_table import node_table
from cvxtopo.directed.ordering import row_order, stable_order, unit_diagonal
from cvxtopo.directed.segments import Segments
from cvxtopo.errors import InputError, SizeLimitError, import_extra
from cvxtopo.selection import generators

# An iteration forms an N²×N matrix, which at this size takes half a gigabyte.
MOST_NODES = 400


class CPSEM(DirectedEstimator):
    """A directed graph by alternating least squares on R_m = 𝒜 Diag(ρ_m) 𝒜ᵀ, with 𝒜 = (I − A)⁻¹ B.

    Given `input_variances` in `fit`, the ρ_m are held at them, which also tells which column of 𝒜 is
    which node's. Otherwise anchors and the stability of loops tell. Anchors do not enter the fit: their
    values replace the estimates afterwards.

    `standardize` here whitens by the pooled covariance. Without it, as published, the noise in the
    strongest directions swamps the weak ones, on which the inverse in (9) depends most.

    `init` is "auto" (the likelihood diagonaliser) or "random", as in the paper. The fit stops when its
    relative error changes by less than `tol`. Other options are `JDSEM`'s. Needs the `tensor` extra.
    """

    def __init__(
        self,
        anchors: Any = None,
        window: int | None = None,
        *,
        complete: Any = None,
        threshold: float | None = None,
        standardize: bool = True,
        init: str = "auto",
        tol: float = 1e-7,
        max_iter: int = 5000,
        random_state: Any = 0,
    ) -> None:
        self.anchors = anchors
        self.window = window
        self.complete = complete
        self.threshold = threshold
        self.standardize = standardize
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: None = None, *, segments: Any = None, input_variances: Any = None) -> Self:
        """Fit samples. `input_variances` is M×N, its rows in the order in which the segments first appear.

        A frame whose index holds the segment labels is matched by label. Each column's scale is free.
        """
        return self._fit(self._read_samples(X, segments), input_variances=input_variances)

    def fit_covariance(
        self, S: Any, *, n_samples: Any, names: Iterable[Any] | None = None, input_variances: Any = None
    ) -> Self:
        """Fit M×N×N covariances. `n_samples` is each segment's length; `np.inf` means exact."""
        return self._fit(self._read_covariances(S, n_samples, names), input_variances=input_variances)

    def _estimate(self, segments: Segments, known: Array, input_variances: Any = None) -> Estimate:
        if len(known) > MOST_NODES:
            raise SizeLimitError(f"CPSEM takes at most {MOST_NODES} nodes, not {len(known)}; use JDSEM")
        tol, max_iter = positive("tol", self.tol), whole_number("max_iter", self.max_iter)
        # Anchors cannot make up for proportional covariances in a fit that they do not enter.
        require_identifiable(segments, np.where(np.eye(len(known)), 0.0, np.nan))
        profiles = None if input_variances is None else _read_profiles(input_variances, segments)
        whitener = np.eye(len(known))
        if self.standardize:
            whitener = np.linalg.inv(np.linalg.cholesky(segments.pooled))
        variances, mixing = self._start(segments, profiles, whitener)
        R = whitener @ segments.covariances @ whitener.T
        mixing, errors = _decompose(R, variances, mixing, profiles is not None, tol, max_iter)
        G = np.linalg.pinv(mixing) @ whitener
        H = unit_diagonal(G if profiles is not None else _in_node_order(G, segments, known))
        self.H_ = H * (self.scale_[:, None] / self.scale_)
        changes = np.abs(np.diff(errors, prepend=np.inf))
        history = pd.DataFrame({"objective": errors, "stationarity": changes})
        return Estimate(
            keep_edges(H, segments, self.threshold),
            history,
            len(errors) - 1,
            bool(changes[-1] < tol),
            notes=(f"The tensor's relative error is {errors[-1]:.2g}.", describe_threshold(self.threshold)),
            ordered=profiles is not None,
        )

    def _start(self, segments: Segments, profiles: Array | None, whitener: Array) -> tuple[Array, Array]:
        """The variance factor (M×N) and the mixing matrix to start from."""
        n_segments, n_nodes, _ = segments.covariances.shape
        if not isinstance(self.init, str) or self.init not in ("auto", "random"):
            raise InputError(f"init must be 'auto' or 'random', not {self.init!r}")
        if self.init == "random":
            rng = generators(self.random_state, 1)[0]
            variances = rng.random((n_segments, n_nodes)) if profiles is None else profiles
            return variances, rng.standard_normal((n_nodes, n_nodes)) / np.sqrt(n_nodes)
        dense = segments.diagonalizer
        variances = np.einsum("mij,ij->mi", dense.G @ segments.covariances, dense.G)
        mixing = whitener @ np.linalg.inv(dense.G)
        if profiles is None:
            return variances, mixing
        totals = variances.sum(axis=0)
        likeness = np.sqrt(profiles.T) @ np.sqrt(np.abs(variances / totals))
        return profiles, (mixing * np.sqrt(totals))[:, linear_sum_assignment(likeness, maximize=True)[1]]


def _read_profiles(input_variances: Any, segments: Segments) -> Array:
    """The known variances, each node's scaled to sum to 1."""
    if isinstance(input_variances, pd.DataFrame) and set(input_variances.index) == set(segments.labels):
        input_variances = input_variances.loc[list(segments.labels)]
    variances = node_table(
        "input_variances", input_variances, segments.names, len(segments.labels), "segment"
    )
    if (variances < 0).any() or not variances.any(axis=0).all():
        raise InputError("input_variances must be at least 0, and above 0 in some segment for every node")
    return variances / variances.sum(axis=0)


def _decompose(
    R: Array, variances: Array, mixing: Array, hold_variances: bool, tol: float, max_iter: int
) -> tuple[Array, list[float]]:
    """The mixing matrix, and the relative error of each iterate."""
    parafac = import_extra("tensorly.decomposition", "tensor").parafac
    errors: list[float] = []
    steps = iter(progress.track(range(max_iter + 1), "alternating least squares"))

    def record(_: Any, error: float) -> None:
        next(steps)
        errors.append(float(error))

    _, (_, left, right) = parafac(
        R,
        len(mixing),
        n_iter_max=max_iter,
        init=(None, [variances, mixing, mixing.copy()]),
        tol=tol,
        fixed_modes=[0] if hold_variances else None,
        callback=record,
    )
    # ALS does not tie the two copies of 𝒜 together; they agree up to the scale of each column.
    left, right = left / np.linalg.norm(left, axis=0), right / np.linalg.norm(right, axis=0)
    return left + np.copysign(1, np.sum(left * right, axis=0)) * right, errors


def _in_node_order(G: Array, segments: Segments, known: Array) -> Array:
    if not anchored_rows(known).size:
        return G[stable_order(G)]
    # Anchors are weighed by standard errors, which the likelihood fit has: follow its order.
    dense = segments.diagonalizer
    ordered = dense.G[row_order(dense, known)]
    overlap = np.abs(ordered @ segments.pooled @ G.T)
    return G[linear_sum_assignment(np.log(overlap + np.finfo(float).tiny), maximize=True)[1]]
