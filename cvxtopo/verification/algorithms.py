"""Checks of whole algorithms: is a claimed result feasible and stationary, and did its iterates descend?

Neither outer objective is convex, so a pass never means that the result is a global minimiser.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxtopo import progress
from cvxtopo.arrays import Array, finite_array, non_negative, positive
from cvxtopo.errors import InputError
from cvxtopo.problems.base import Values
from cvxtopo.problems.criteria import (
    Criterion,
    LeastSquaresCriterion,
    QuadraticCriterion,
    RobustCriterion,
    SparseCriterion,
)
from cvxtopo.problems.dilat import DiLatStep, read_theta2
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.rows import RowProblem
from cvxtopo.verification.checking import DEFAULT_TOL, Status, judge, worst
from cvxtopo.verification.geometry import nearest_feasible
from cvxtopo.verification.reference import Reference


@dataclass(frozen=True, eq=False, repr=False)
class AlgorithmCheck:
    """A verdict on the result of an outer loop. It is true only if it is a pass.

    `stationarity` is free of units and zero at a stationary point; for the l1 fit it is the most
    that any one row could gain. `descent` is None when no trace was given.
    """

    status: Status
    reason: str
    feasible: bool = False
    objective: float | None = None
    stationarity: float | None = None
    descent: bool | None = None

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        head = f"{self.status}: {self.reason}"
        if self.objective is None:
            return head
        return f"{head}\n  objective {self.objective:.10g}; not convex, so lower values may exist"


def check_jdsem(
    R: ArrayLike,
    H: ArrayLike,
    *,
    anchors: ArrayLike | None = None,
    lam: float = 0.0,
    robust: bool = False,
    trace: Iterable[ArrayLike] | None = None,
    tol: float = DEFAULT_TOL,
) -> AlgorithmCheck:
    """Check a claimed H = I − A for criterion (15), or (21) if `lam` > 0, or (27) if `robust`.

    `R` holds the covariances (M×N×N), `anchors` the known entries of A (NaN where unknown), and
    `trace` the iterates that led to H.
    """
    tol, lam = positive("tol", tol), non_negative("lam", lam)
    kind: Any = RobustCriterion if robust else SparseCriterion if lam else LeastSquaresCriterion
    criterion: Criterion = kind(R, anchors, lam)

    def read(claim: ArrayLike) -> Array:
        matrix = finite_array("H", claim, 2)
        if matrix.shape != criterion.R.shape[1:]:
            raise InputError(f"H has shape {matrix.shape}, not {criterion.R.shape[1:]}")
        wanted = criterion.constrained(matrix)
        if not np.allclose(matrix, wanted, rtol=tol, atol=tol) and (flaw := criterion.infeasibility(matrix)):
            raise InputError(flaw)
        return wanted

    try:
        point = read(H)
    except InputError as error:
        return AlgorithmCheck("fail", str(error))
    if isinstance(criterion, QuadraticCriterion):
        result = _stationary("H", criterion.objective(point), criterion.stationarity(point), tol)
    else:
        result = _row_wise(criterion, point, tol)
    floor = RowProblem.gap_floor * criterion.objective(criterion.constrained(np.eye(criterion.size)))
    return _with_descent(
        result, trace, lambda claim: criterion.objective(read(claim)), lambda value: tol * max(value, floor)
    )


def check_dilat(
    S: ArrayLike,
    theta2: ArrayLike,
    alpha: ArrayLike,
    beta: float,
    C: ArrayLike,
    B: ArrayLike,
    *,
    trace_weight: float = 0.0,
    penalize_diagonal: bool | None = None,
    trace: Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
    tol: float = DEFAULT_TOL,
) -> AlgorithmCheck:
    """Check a claimed (C, B) for the DiLat-GGM objective. `trace` holds the pairs (C, B) that led to it."""
    tol, S, theta2 = positive("tol", tol), finite_array("S", S, 2), read_theta2(theta2)
    centre = np.zeros((len(S), len(theta2)))
    step = DiLatStep(
        S, theta2, alpha, beta, centre, trace_weight=trace_weight, penalize_diagonal=penalize_diagonal
    )
    outer = DiLatObjective(step.S, step.theta2, step.alpha, step.beta, step.trace_weight)

    def read(claim: Any) -> Values:
        if not isinstance(claim, tuple | list) or len(claim) != 2:
            raise InputError("it is not a pair (C, B)")
        given = step.read_values(dict(zip("CB", claim, strict=True)))
        values, violation = nearest_feasible(step, given)
        if flaw := step.infeasibility(values if violation <= tol else given):
            raise InputError(flaw)
        return values

    try:
        point = read((C, B))
    except InputError as error:
        return AlgorithmCheck("fail", str(error))
    result = _stationary("(C, B)", outer.value(**point), outer.stationarity(**point), tol)
    if result.passed and not point["B"].any():
        result = replace(
            result, reason=f"{result.reason}, but B is zero, so this is the graphical lasso's answer"
        )
    return _with_descent(result, trace, lambda claim: outer.value(**read(claim)), lambda _: tol * step.size)


def _stationary(name: str, objective: float, residual: float, tol: float) -> AlgorithmCheck:
    status: Status = "pass" if residual <= tol else "fail"
    finding = "is feasible and stationary" if status == "pass" else "is not stationary"
    reason = f"{name} {finding} (residual {residual:.1e}, tol = {tol:g})"
    return AlgorithmCheck(status, reason, True, objective, residual)


def _row_wise(criterion: Criterion, H: Array, tol: float) -> AlgorithmCheck:
    """The l1 fit is not smooth, and BCD reaches only points that no single row can improve."""
    # There are N problems, so the fast path supplies their certificates.
    rows = {
        int(row): judge(Reference(criterion.row_problem(H, row), "fast"), {"h": H[row]}, tol)
        for row in progress.track(criterion.free_rows, "checking rows", len(criterion.free_rows))
    }
    status = worst([row.status for row in rows.values()])
    gain = max((np.inf if row.gap is None else row.gap for row in rows.values()), default=0.0)
    if status == "pass":
        reason = (
            f"H is feasible and no single row can gain over {gain:.1e}, which is weaker than stationarity"
        )
    else:
        reason = next(f"in row {k}, {row.reason}" for k, row in rows.items() if row.status == status)
    return AlgorithmCheck(status, reason, True, criterion.objective(H), gain)


def _with_descent(
    result: AlgorithmCheck,
    trace: Iterable[Any] | None,
    objective: Callable[[Any], float],
    allowance: Callable[[float], float],
) -> AlgorithmCheck:
    if trace is None:
        return result
    if isinstance(trace, list | tuple) and len(trace) > 1 and len(set(map(_identity, trace))) == 1:
        raise InputError("every iterate of the trace is the same array, so it shows nothing; append copies")
    assert result.objective is not None
    flaw = _first_rise(trace, result.objective, objective, allowance)
    if flaw is None:
        return replace(result, reason=f"{result.reason}; the trace descends", descent=True)
    return replace(result, status="fail", reason=f"{flaw}; {result.reason}", descent=False)


def _identity(claim: Any) -> tuple[int, ...]:
    return tuple(map(id, claim)) if isinstance(claim, tuple) else (id(claim),)


def _first_rise(
    trace: Iterable[Any], final: float, objective: Callable[[Any], float], allowance: Callable[[float], float]
) -> str | None:
    """Where the objective first exceeds its lowest value so far, the claimed result coming last."""
    values, flaw = {}, "the trace is empty"
    for k, claim in enumerate(trace):
        try:
            values[f"iterate {k}"] = objective(claim)
        except InputError as error:
            flaw = f"iterate {k} is unusable: {error}"
            if k > 0:  # a start such as H = I need not meet the anchors
                return flaw
    if not values:
        return flaw
    lowest = np.inf
    for name, value in (values | {"the result": final}).items():
        if value > lowest + allowance(lowest):
            return f"the objective rises from {lowest:.10g} to {value:.10g} at {name}"
        lowest = min(lowest, value)
    return None
