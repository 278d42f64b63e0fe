"""The classical baseline: y = A y + B x + e by penalised least squares, with the inputs x observed."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from cvxtopo import progress
from cvxtopo.arrays import Array, non_negative
from cvxtopo.directed import penalty
from cvxtopo.directed.base import DirectedEstimator, Estimate
from cvxtopo.directed.diagonalization import EXACT_SAMPLES
from cvxtopo.directed.edges import describe_threshold, keep_edges
from cvxtopo.directed.node_table import node_table
from cvxtopo.directed.segments import Segments
from cvxtopo.errors import InputError
from cvxtopo.problems.rows import RowLasso
from cvxtopo.problems.solution import Solution
from cvxtopo.samples import centered, require_full_rank
from cvxtopo.selection import run_many
from cvxtopo.solving import Solver, solve_quietly


@dataclass(frozen=True, eq=False)
class _Regressions:
    """Columns with the same second moments as the nodes and inputs, in at most 2N rows."""

    nodes: Array
    inputs: Array
    known: Array

    def gains(self, H: Array) -> Array:
        """The best diagonal of B, given H."""
        return np.einsum("ti,ti->i", self.nodes @ H.T, self.inputs) / np.sum(self.inputs**2, axis=0)

    def noise(self, H: Array, n_samples: float) -> Array:
        """Each node's unexplained variance, but no less than what exact data leave to rounding."""
        whole = self.nodes @ H.T
        unexplained = np.sum((whole - self.inputs * self.gains(H)) ** 2, axis=0)
        return np.maximum(unexplained, np.sum(whole**2, axis=0) * n_samples / EXACT_SAMPLES)

    def row_problem(self, row: int, lam: float) -> RowLasso:
        """Projecting the node's own input out of all columns leaves its gain unpenalised."""
        own = self.inputs[:, row] / np.linalg.norm(self.inputs[:, row])
        fixed = {int(j): -self.known[row, j] for j in np.flatnonzero(~np.isnan(self.known[row]))}
        return RowLasso(self.nodes - np.outer(own, own @ self.nodes), fixed | {row: 1.0}, lam)


class SEM(DirectedEstimator):
    """A directed graph from nodes and their inputs: minimise ‖Y − AY − BX‖² / 2T + λ‖H‖₁, B diagonal.

    Each row is a `RowLasso`, which `solver` solves to the gap `tol`. `lam=None` is chosen by BIC, on
    `n_jobs` workers; see `lam_` and `path_`. `input_gains_` is the diagonal of B. Least squares is
    biased where noise e circles back to its own node. Other options are `JDSEM`'s.
    """

    _needs_changing_variances = False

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
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.anchors = anchors
        self.window = window
        self.lam = lam
        self.complete = complete
        self.threshold = threshold
        self.standardize = standardize
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None, *, segments: Any = None, inputs: Any = None) -> Self:
        """Fit samples `X` with their `inputs`, of the same shape. Means are removed per segment."""
        return self._fit(self._read_samples(X, segments), inputs=inputs)

    def _estimate(self, segments: Segments, known: Array, inputs: Any = None) -> Estimate:
        data = _compress(segments, inputs, known)
        self.__dict__.pop("path_", None)
        if self.lam is None:
            self.path_ = self._scan(segments, data)
        self.lam_ = penalty.chosen_lam(self.path_) if self.lam is None else non_negative("lam", self.lam)
        H, solutions = self._solve(data, self.lam_)
        self.H_ = H * (self.scale_[:, None] / self.scale_)
        self.input_gains_ = data.gains(H) * self.scale_
        notes: tuple[str, ...] = (
            penalty.describe_penalty(self.lam_, chosen=self.lam is None),
            describe_threshold(self.threshold),
        )
        gaps = [np.nan if solution.gap is None else solution.gap for solution in solutions]
        if callable(self.solver):
            notes += ("Rows came from the caller's solver, so stock optimality was not claimed.",)
        problems = (data.row_problem(row, self.lam_) for row in range(len(H)))
        history = pd.DataFrame(
            {
                "objective": [
                    sum(problem.objective({"h": problem.known}) for problem in problems),
                    sum(solution.objective for solution in solutions),
                ],
                "stationarity": [np.inf, np.max(gaps)],
                "gap": [np.inf, np.max(gaps)],
            }
        )
        return Estimate(
            self._edges(H, segments, data),
            history,
            1,
            callable(self.solver) or all(solution.converged for solution in solutions),
            notes=notes,
            separated=np.ones(len(H), dtype=bool),
            ordered=True,
        )

    def _solve(self, data: _Regressions, lam: float) -> tuple[Array, list[Solution]]:
        rows = progress.track(range(len(data.known)), "rows", len(data.known))
        solve = partial(solve_quietly, solver=self.solver, tol=self.tol, max_iter=self.max_iter)
        solutions = [solve(data.row_problem(row, lam)) for row in rows]
        H = np.array([solution.values["h"] for solution in solutions])
        return np.where(np.isnan(data.known), H, np.eye(len(H)) - data.known), solutions

    def _edges(self, H: Array, segments: Segments, data: _Regressions) -> Array:
        A = keep_edges(H, segments, self.threshold, data.noise(H, segments.counts.sum()))
        return np.where(np.isnan(data.known), A, data.known)

    def _scan(self, segments: Segments, data: _Regressions) -> pd.DataFrame:
        total, identity = segments.counts.sum(), np.eye(len(data.known))
        noise = data.noise(self._solve(data, 0.0)[0], total)
        level = np.sqrt(np.median(noise) * np.median(np.diag(segments.pooled)) / total)
        lams = (level * penalty.GRID).tolist()
        fits = run_many(partial(self._solve, data), lams, n_jobs=self.n_jobs, label="penalties")
        graphs = [self._edges(H, segments, data) for H, _ in fits]
        scores = [
            total * np.log(data.noise(identity - A, total)).sum() + np.log(total) * np.count_nonzero(A)
            for A in graphs
        ]
        return penalty.penalty_path(lams, graphs, scores)


def _compress(segments: Segments, inputs: Any, known: Array) -> _Regressions:
    if inputs is None or segments.samples is None or segments.rows is None:
        raise InputError("SEM needs samples and their inputs, as in fit(X, inputs=...); JDSEM does without")
    n_nodes, total = len(known), int(segments.lengths.sum())
    table = node_table("inputs", inputs, segments.names, total, "sample")
    columns = np.block(
        [[block, centered(table[rows])] for block, rows in zip(segments.samples, segments.rows, strict=True)]
    )
    factor = np.linalg.qr(columns, mode="r") / np.sqrt(total)
    nodes, own = factor[:, :n_nodes], factor[:, n_nodes:]
    require_full_rank(own.T @ own, [f"the input of {name}" for name in segments.names], total)
    return _Regressions(nodes, own, known)
