"""ADMM for the log-det problems, in Douglas–Rachford form so that Anderson acceleration applies.

One array, Z + multiplier / rho, is the iterate; the proximal map of g splits it in two. Besides rho,
the units of the nodes adapt, so that C keeps a diagonal near 1 however ill-conditioned S is.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.fast.anderson import Anderson
from cvxtopo.fast.logdet_splittings import Splitting, splitting_of
from cvxtopo.problems.base import Candidate, Values
from cvxtopo.problems.definite import cholesky, inverse, smallest_eigenvalue
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.logdet import LogDetProblem, symmetric_part
from cvxtopo.progress import track
from cvxtopo.threads import blas_threads_for

MAX_ITER = 20_000
RELAXATION = 1.6
# Each change of rho or of units costs Anderson its memory, so only a larger imbalance is corrected.
TOLERATED_IMBALANCE = 2.0
LARGEST_CHANGE = 10.0
SHORTEST_REVIEW = 5
# A residual this small that sets no new record for so many iterations is rounding.
ROUNDING_RESIDUAL, PATIENCE = 1e-11, 50
# From this order on, one solve is long enough to show its progress.
SMALLEST_TRACKED_ORDER = 500


@dataclass(frozen=True, eq=False)
class State:
    """Where ADMM stands. It is free of the data's units, so it also starts a similar problem."""

    Z: Array
    multiplier: Array
    rho: float
    relative_scale: Array
    kind: type[Splitting]


def solve(problem: LogDetProblem, *, tol: float, start: Candidate | None, max_iter: int | None) -> Candidate:
    """Iterate until the residual is small and the certified gap is at most `tol`."""
    with blas_threads_for(problem.size):
        problem.require_bounded()
        return _iterate(problem, *_first_state(problem, start), tol, max_iter or MAX_ITER)


def residual_goal(tol: float) -> float:
    """The error of the entries to stop at. A small gap does not show it, being of second order in it.

    Whoever asks for less than the default gap wants digits in the entries, and gets one more.
    """
    return tol * (1e3 if tol >= 1e-8 else 1e2)


def graded(problem: LogDetProblem, values: Values, dual: Values, n_iter: int) -> Candidate:
    """An answer with the objective and lower bound that the problem gives it."""
    return Candidate(values, dual, n_iter, bracket=problem.bracket(values, dual))


def gap_of(problem: LogDetProblem, answer: Candidate) -> float:
    """The gap of a `graded` answer."""
    assert answer.bracket is not None
    return problem.gap(*answer.bracket)


def _first_state(problem: LogDetProblem, start: Candidate | None) -> tuple[Splitting, State]:
    if start is not None and isinstance(start.state, State):
        splitting = splitting_of(problem, problem.node_scale * start.state.relative_scale)
        if type(splitting) is start.state.kind:
            return splitting, start.state
    values, covariance = dict(start.values if start else {}), None
    if values:
        values |= {name: symmetric_part(values[name]) for name in values.keys() & {"C", "L"}}
        covariance = inverse(problem.precision(values))
    if covariance is None or values["C"].diagonal().min() <= 0:
        values, covariance = _cold_start(problem), np.diag(problem.node_scale**-2)
    splitting = splitting_of(problem, np.sqrt(values["C"].diagonal()))
    return splitting, _state(problem, splitting, *splitting.pack(values, covariance), 1.0)


def _cold_start(problem: LogDetProblem) -> dict[str, Array]:
    """A diagonal K, and for a DiLat step its centre B0."""
    values = {name: np.zeros(shape) for name, shape in problem.shapes.items()}
    if isinstance(problem, DiLatStep):
        values["B"] = problem.B0
    values["C"] = np.diag(problem.node_scale**2) - problem.precision(values)
    return values


def _state(problem: LogDetProblem, splitting: Splitting, Z: Array, multiplier: Array, rho: float) -> State:
    return State(Z, multiplier, rho, splitting.scale / problem.node_scale, type(splitting))


def _iterate(
    problem: LogDetProblem, splitting: Splitting, state: State, tol: float, max_iter: int
) -> Candidate:
    rho, point = state.rho, state.Z + state.multiplier / state.rho
    Z = splitting.prox_g(point, rho)
    anderson, goal, next_review = Anderson(), residual_goal(tol), SHORTEST_REVIEW
    record, record_at = np.inf, 0
    steps: Iterable[int] = range(1, max_iter + 1)
    for n_iter in track(steps, "ADMM") if problem.size >= SMALLEST_TRACKED_ORDER else steps:
        X = splitting.prox_f(2 * Z - point, rho)
        step = X - Z
        # The primal residual is the step, and the dual residual is rho times it.
        residual = (float(np.vdot(step, step)) / problem.size) ** 0.5 * max(rho, 1)
        if residual < record:
            record, record_at = residual, n_iter
        last = n_iter == max_iter or (record < ROUNDING_RESIDUAL and n_iter > record_at + PATIENCE)
        if residual <= goal or last:
            ahead = splitting.prox_g(point + step, rho)
            multiplier = rho * (point + step - ahead)
            values, dual = splitting.unpack(X, ahead, multiplier)
            answer = graded(problem, _inside_domain(problem, values) if last else values, dual, n_iter)
            if (gap := gap_of(problem, answer)) <= tol or last:
                break
            goal = residual * min(max(tol / gap, 0.1), 0.5)
        point = anderson.advance(point, RELAXATION * step)
        Z = splitting.prox_g(point, rho)
        if n_iter == next_review:
            next_review += max(SHORTEST_REVIEW, n_iter // 6)
            now = _state(problem, splitting, Z, rho * (point - Z), rho)
            splitting, state = _rebalanced(problem, splitting, X, state, now)
            if state is not now:
                rho, Z, point = state.rho, state.Z, state.Z + state.multiplier / state.rho
                anderson.reset()
    return replace(answer, state=_state(problem, splitting, ahead, multiplier, rho))


def _rebalanced(
    problem: LogDetProblem, splitting: Splitting, X: Array, before: State, now: State
) -> tuple[Splitting, State]:
    """Give C a unit diagonal, and choose rho so that Z and multiplier / rho move equally far."""
    diagonal = np.clip(splitting.diagonal(X), 1 / LARGEST_CHANGE, LARGEST_CHANGE)
    rescale = max(diagonal.max(), 1 / diagonal.min()) > TOLERATED_IMBALANCE
    growth = splitting.growth(np.sqrt(diagonal)) if rescale else 1.0
    primal_move = np.linalg.norm((now.Z - before.Z) / growth)
    dual_move = np.linalg.norm((now.multiplier - before.multiplier) * growth) / now.rho
    imbalance = float(dual_move / primal_move) if primal_move > 0 and dual_move > 0 else 1.0
    if not rescale and max(imbalance, 1 / imbalance) < TOLERATED_IMBALANCE:
        return splitting, now
    if rescale:
        splitting = splitting_of(problem, splitting.scale * np.sqrt(diagonal))
    rho = now.rho * min(max(imbalance**0.5, 1 / LARGEST_CHANGE), LARGEST_CHANGE)
    return splitting, _state(problem, splitting, now.Z / growth, now.multiplier * growth, rho)


def _inside_domain(problem: LogDetProblem, values: Values) -> dict[str, Array]:
    """An early iterate may be indefinite. Raising its diagonal mends that and keeps its zeros."""
    K, scale = problem.precision(values), problem.node_scale
    if cholesky(K) is not None:
        return dict(values)
    lift = 1 - 2 * smallest_eigenvalue(K / np.outer(scale, scale))
    return {**values, "C": values["C"] + np.diag(lift * scale**2)}
