"""ADMM for the log-det problems, in Douglas–Rachford form so that Anderson acceleration applies.

One array, Z + multiplier / rho, holds the whole state. The penalty's proximal map splits it in two.
"""

from dataclasses import dataclass

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.fast.anderson import Anderson
from cvxtopo.fast.logdet_splittings import Splitting, splitting_of
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.definite import cholesky, inverse, smallest_eigenvalue
from cvxtopo.problems.logdet import LogDetProblem, rescaled, symmetric_part
from cvxtopo.threads import blas_threads_for

MAX_ITER = 20_000
# The gap is of second order in the error of the entries, so the residuals are held down as well.
RESIDUAL_PER_GAP = 1e3
RELAXATION = 1.6


@dataclass(frozen=True, eq=False)
class State:
    """Where ADMM stopped, in normalised units."""

    Z: Array
    multiplier: Array
    rho: float


def solve(problem: LogDetProblem, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Iterate until the residuals are small and the certified gap is at most `tol`."""
    with blas_threads_for(problem.size):
        problem.require_bounded()
        unit, factors = problem.normalised
        splitting = splitting_of(unit)
        state = _first_state(problem, splitting, start)
        found = _iterate(unit, splitting, state, tol, max_iter or MAX_ITER)
    assert found.dual is not None
    return Candidate(
        rescaled(found.values, factors), rescaled(found.dual, factors), found.n_iter, found.state
    )


def _first_state(problem: LogDetProblem, splitting: Splitting, start: Candidate | None) -> State:
    unit, factors = problem.normalised
    if start is not None and isinstance(start.state, State):
        return start.state
    if start is not None:
        values = {name: start.values[name] / factors[name] for name in unit.shapes}
        values["C"] = symmetric_part(values["C"])
        if (covariance := inverse(unit.precision(values))) is not None:
            return State(*splitting.pack(values, covariance), 1.0)
    values = {name: np.zeros(shape) for name, shape in unit.shapes.items()} | {"C": np.eye(unit.size)}
    return State(*splitting.pack(values, values["C"]), 1.0)


def _iterate(unit: LogDetProblem, splitting: Splitting, state: State, tol: float, max_iter: int) -> Candidate:
    rho, anchor = state.rho, state
    point = state.Z + state.multiplier / rho
    anderson, goal, review = Anderson(), RESIDUAL_PER_GAP * tol, 5
    Z = splitting.prox_penalty(point, rho)
    for n_iter in range(1, max_iter + 1):
        X = splitting.prox_smooth(2 * Z - point, rho)
        step = X - Z
        residual = np.sqrt(np.vdot(step, step) / unit.size) * max(rho, rho**0.5)
        if residual > goal:
            point = anderson.advance(point, RELAXATION * step)
        else:
            point = point + step
        Z = splitting.prox_penalty(point, rho)
        if residual <= goal:
            values, dual = splitting.unpack(X, Z, rho * (point - Z))
            gap = unit.gap(unit.objective(values), unit.lower_bound(values, dual))
            if gap <= tol / 2 or residual < 1e-15:
                break
            goal = residual * max(0.1, min(0.5, (tol / gap) ** 0.5))
        if n_iter == review:
            review += max(5, n_iter // 4)
            now = State(Z, rho * (point - Z), rho)
            moved = np.linalg.norm(now.Z - anchor.Z), np.linalg.norm(now.multiplier - anchor.multiplier)
            anchor = now
            if min(moved) > 0 and not 0.5 < (ratio := moved[1] / moved[0] / rho) < 2:
                rho *= float(np.clip(ratio**0.5, 0.1, 10))
                point = Z + now.multiplier / rho
                anderson.reset()
    state = State(Z, rho * (point - Z), rho)
    values, dual = splitting.unpack(X, Z, state.multiplier)
    if cholesky(K := unit.precision(values)) is None:
        values["C"] = values["C"] + (1 - smallest_eigenvalue(K)) * np.eye(unit.size)
    return Candidate(values, dual, n_iter, state)
