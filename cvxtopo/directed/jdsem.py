"""The three estimators of Shen, Fu, Giannakis and Sidiropoulos: Algorithm 1 with (15), (21) or (27)."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array, finite_array, non_negative, positive, whole_number
from cvxtopo.directed import penalty
from cvxtopo.directed.acceleration import LARGEST_NEWTON_ORDER
from cvxtopo.directed.base import DirectedEstimator, Estimate
from cvxtopo.directed.bcd import Descent, blind_order, descend
from cvxtopo.directed.edges import describe_threshold, keep_edges
from cvxtopo.directed.ordering import starting_point
from cvxtopo.directed.segments import Segments
from cvxtopo.errors import InputError
from cvxtopo.problems.criteria import Criterion, LeastSquaresCriterion, RobustCriterion, SparseCriterion
from cvxtopo.samples import square_by_name
from cvxtopo.selection import run_many
from cvxtopo.solving import Solver, solve_quietly

# Ranking penalties needs only rough fits. The chosen one is then fitted again, in full.
_MOST_SCAN_SWEEPS = 20
# Correlations rounded to this lose the last bits, which vary with units, and nothing that data can tell.
_GRAIN = 2.0**-30
# Rounding would disturb nearly collinear columns: those with a correlation eigenvalue below this.
_LEAST_EIGENVALUE = 1e4 * _GRAIN


class JDSEM(DirectedEstimator):
    """A directed graph by joint diagonalisation of the segments' covariances: criterion (15).

    `anchors` gives known entries of A, and `complete` the nodes whose other in-links are zero.
    `window` cuts the rows into segments, unless `fit` is given their labels.

    `threshold` is the paper's η: weights no larger are dropped. It applies to standardised columns,
    unless `standardize=False`, which gives the criterion as published. None drops the weights that
    sampling noise explains. `H_` keeps the minimiser as it was before this step.

    `solver` solves the row problems. `init` is "auto" (the likelihood diagonaliser with its rows in
    order), "identity" (H = I) or a matrix A. With `accelerate=False`, an iteration is just the
    paper's sweep over the rows, first to last. The fit stops when stationarity is at most `tol`.
    """

    _criterion: ClassVar[type[Criterion]] = LeastSquaresCriterion

    def __init__(
        self,
        anchors: Any = None,
        window: int | None = None,
        *,
        complete: Any = None,
        threshold: float | None = None,
        standardize: bool = True,
        solver: Solver = "fast",
        init: Any = "auto",
        accelerate: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        self.anchors = anchors
        self.window = window
        self.complete = complete
        self.threshold = threshold
        self.standardize = standardize
        self.solver = solver
        self.init = init
        self.accelerate = accelerate
        self.tol = tol
        self.max_iter = max_iter

    def _estimate(self, segments: Segments, known: Array) -> Estimate:
        if self.threshold is not None:
            non_negative("threshold", self.threshold)
        if isinstance(self.solver, str) and self.solver != "fast":
            self._try_widest_row(segments, known)
        descent = self._minimize(segments, known, self._given_start(segments.names))
        self.H_ = descent.H * (self.scale_[:, None] / self.scale_)
        notes = (*self._penalty_notes(), describe_threshold(self.threshold))
        if callable(self.solver):
            notes += ("Rows came from the caller's solver, so stock stationarity was not claimed.",)
        A = self._edges(descent, segments, known)
        return Estimate(A, descent.history, descent.n_iter, descent.converged, notes=notes)

    def _minimize(self, segments: Segments, known: Array, start: Array | None) -> Descent:
        tol, max_iter = positive("tol", self.tol), whole_number("max_iter", self.max_iter)
        start = starting_point(segments, known) if start is None else start
        lam = self._penalty(segments, known, start)
        return self._descend(segments, known, start, lam, tol=tol, max_iter=max_iter)

    def _try_widest_row(self, segments: Segments, known: Array) -> None:
        """A solver that will refuse the rows should say so before the start and joint steps are paid for."""
        criterion = self._criterion(segments.covariances, known)
        widest = int(np.argmax(criterion.free.sum(axis=1)))
        solve_quietly(criterion.row_problem(np.eye(len(known)), widest), self.solver, max_iter=1)

    def _penalty(self, segments: Segments, known: Array, start: Array) -> float:
        return 0.0

    def _penalty_notes(self) -> tuple[str, ...]:
        return ()

    def _descend(self, segments: Segments, known: Array, start: Array, lam: float, **limits: Any) -> Descent:
        criterion = self._criterion(segments.covariances, known, lam)
        return descend(criterion, start, solver=self.solver, accelerate=self.accelerate, **limits)

    def _edges(self, descent: Descent, segments: Segments, known: Array) -> Array:
        return np.where(np.isnan(known), keep_edges(descent.H, segments, self.threshold), known)

    def _given_start(self, names: tuple[str, ...]) -> Array | None:
        """H from `init`, in working units; None leaves the start to the data."""
        identity = np.eye(len(names))
        if self.init is None or isinstance(self.init, str):
            if self.init not in (None, "auto", "identity"):
                raise InputError(f"init must be 'auto', 'identity' or a matrix A, not {self.init!r}")
            return identity if self.init == "identity" else None
        A = finite_array("init", square_by_name("init", self.init, names), 2)
        if A.shape != identity.shape:
            raise InputError(f"init must be a matrix A of shape {identity.shape}, not {A.shape}")
        if np.diag(A).any():
            raise InputError("init must have a zero diagonal: it is A, not H = I − A")
        return identity - A * (self.scale_ / self.scale_[:, None])


class _PenalizedJDSEM(JDSEM):
    _scan_tol: ClassVar[float]

    def __init__(
        self,
        anchors: Any = None,
        window: int | None = None,
        *,
        lam: float | None = None,
        complete: Any = None,
        threshold: float | None = None,
        standardize: bool = True,
        solver: Solver = "fast",
        init: Any = "auto",
        accelerate: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            anchors,
            window,
            complete=complete,
            threshold=threshold,
            standardize=standardize,
            solver=solver,
            init=init,
            accelerate=accelerate,
            tol=tol,
            max_iter=max_iter,
        )
        self.lam = lam
        self.n_jobs = n_jobs

    def _penalty(self, segments: Segments, known: Array, start: Array) -> float:
        self.__dict__.pop("path_", None)
        if self.lam is not None:
            self.lam_ = non_negative("lam", self.lam)
        elif segments.exact:  # without noise, a penalty only adds bias
            self.lam_ = 0.0
        else:
            self.path_ = self._scan(segments, known, start)
            self.lam_ = penalty.chosen_lam(self.path_)
        return self.lam_

    def _penalty_notes(self) -> tuple[str, ...]:
        return (penalty.describe_penalty(self.lam_, chosen=self.lam is None),)

    def _scan(self, segments: Segments, known: Array, start: Array) -> pd.DataFrame:
        l1_fit = self._criterion is RobustCriterion
        level = penalty.noise_level(segments, starting_point(segments, known), l1_fit=l1_fit)
        lams = (level * penalty.GRID).tolist()
        moments = Segments(segments.covariances, segments.lengths, segments.labels, segments.names)
        rough_fit = partial(
            self._descend, moments, known, start, tol=self._scan_tol, max_iter=_MOST_SCAN_SWEEPS, rough=True
        )
        descents = run_many(rough_fit, lams, n_jobs=self.n_jobs, label="penalties")
        graphs = [self._edges(descent, segments, known) for descent in descents]
        scores = [
            penalty.bic(segments, descent.H, int(np.count_nonzero(A)))
            for descent, A in zip(descents, graphs, strict=True)
        ]
        return penalty.penalty_path(lams, graphs, scores)


class SparseJDSEM(_PenalizedJDSEM):
    """JDSEM with an l1 penalty on the weights: criterion (21).

    `lam` is that of (21), on standardised columns unless `standardize=False`; the rows receive half.
    None chooses it by BIC, on `n_jobs` workers; see `lam_` and `path_`. Other options are `JDSEM`'s.
    """

    _criterion = SparseCriterion
    _scan_tol = 1e-3


class RobustJDSEM(_PenalizedJDSEM):
    """JDSEM with an l1 fit and an l1 penalty: criterion (27).

    It stops when no row can improve its own objective by more than the share `tol`, which is
    weaker than stationarity. Options are `SparseJDSEM`'s.
    """

    _criterion = RobustCriterion
    _scan_tol = 5e-2

    def _minimize(self, segments: Segments, known: Array, start: Array | None) -> Descent:
        # Without Newton steps, where the sweeps jam turns on the last bit of the data. So they get data
        # that are bit for bit the same whatever the order and units of the columns.
        jams = self.accelerate and len(known) > LARGEST_NEWTON_ORDER and not segments.exact
        if not (jams and self.standardize and not callable(self.solver)) or (
            np.linalg.eigvalsh(segments.pooled)[0] < _LEAST_EIGENVALUE
        ):
            return super()._minimize(segments, known, start)
        order = blind_order(segments.covariances)

        def canonical(matrices: Array) -> Array:
            return np.ascontiguousarray(np.rint(matrices[..., order[:, None], order] / _GRAIN) * _GRAIN)

        names = tuple(segments.names[node] for node in order)
        rounded = Segments(canonical(segments.covariances), segments.lengths, segments.labels, names)
        descent = super()._minimize(rounded, canonical(known), None if start is None else canonical(start))
        back = np.argsort(order)
        H = np.where(np.isnan(known), descent.H[np.ix_(back, back)], np.eye(len(known)) - known)
        return replace(descent, H=H)
