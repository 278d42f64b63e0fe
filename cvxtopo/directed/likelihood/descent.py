"""Minimise a criterion, over all of H or on a support, by L-BFGS started from the Fisher information."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from cvxtopo.arrays import EPS, Array, Mask
from cvxtopo.directed.likelihood.criterion import Criterion, DensePoint, Point, by_row, inverse_of

P = TypeVar("P", bound=DensePoint)

MEMORY = 12
HALVINGS = 12
# Per node, measured by the curvature; the quadratic model means nothing further out.
LONGEST_STEP = 0.3
# Values this close, per node, differ only by rounding, and no longer rank two points.
ROUNDING = 1e3 * EPS
# Nearly collinear columns round worse. If no step descends, one this short is taken to be lost in that.
LOST_IN_ROUNDING = 1e-4
# The least separation that a step may assume; without it, inputs that look alike would be spun at random.
LEAST_SEPARATION = 1e-2
# After this many steps the rows' curvature is out of date.
REFRESH = 15


@dataclass(frozen=True)
class Descent(Generic[P]):
    """The last point, and the value and stationarity of each iterate."""

    point: P
    history: list[tuple[float, float]]
    converged: bool


def refit(criterion: Criterion, start: Point, free: Mask, *, tol: float, max_iter: int) -> Descent[Point]:
    """Minimise over the `free` entries of H; the others keep the values they have in `start`."""
    rows, columns = np.nonzero(free)
    inverses: list[tuple[slice, Array]] = []

    def precondition(point: Point, vector: Array, iteration: int) -> Array:
        if iteration % REFRESH == 0:
            inverses[:] = [
                (slice(places[0], places[-1] + 1), inverse_of(point.row_curvature(row, inside)[:, inside]))
                for row, places in by_row(rows)
                for inside in [columns[places]]
            ]
        return np.concatenate([inverse @ vector[span] for span, inverse in inverses] or [vector])

    def move(point: Point, step: Array) -> Array:
        H = point.H.copy()
        H[rows, columns] += step
        return H

    return _descend(criterion, start, lambda p: p.gradient[rows, columns], precondition, move, tol, max_iter)


def unmix(criterion: Callable[[Array], P], start: P, *, tol: float, max_iter: int) -> Descent[P]:
    """Minimise over all of H, in relative coordinates. The order and scale of the rows are arbitrary."""
    size = len(start.H)

    def precondition(point: P, vector: Array, _: int) -> Array:
        return solve_pairs(point.own, point.coupling, vector.reshape(size, size)).ravel()

    def move(point: P, step: Array) -> Array:
        return point.H + step.reshape(size, size) @ point.H

    return _descend(
        criterion, start, lambda p: (p.gradient @ p.H.T).ravel(), precondition, move, tol, max_iter
    )


def solve_pairs(own: Array, coupling: Array, relative_gradient: Array) -> Array:
    """Divide a gradient in relative coordinates by the 2×2 blocks of the curvature."""
    coupling = coupling * (1 - LEAST_SEPARATION)
    determinant = np.maximum(own * own.T - coupling**2, 0) + EPS
    solved = (own.T * relative_gradient - coupling * relative_gradient.T) / determinant
    np.fill_diagonal(solved, 0)
    return solved


def _descend(
    criterion: Callable[[Array], P],
    point: P,
    gradient_at: Callable[[P], Array],
    precondition: Callable[[P, Array, int], Array],
    move: Callable[[P, Array], Array],
    tol: float,
    max_iter: int,
) -> Descent[P]:
    """Stationarity is the length of the next step, measured by the curvature, so it has no units."""
    memory: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    gradient = gradient_at(point)
    history = []
    for iteration in range(max_iter + 1):
        direction, factors = -gradient, []
        for step, change in reversed(memory):
            factors.append(step @ direction / (step @ change))
            direction = direction - factors[-1] * change
        direction = precondition(point, direction, iteration)
        for (step, change), factor in zip(memory, reversed(factors), strict=True):
            direction = direction + (factor - change @ direction / (step @ change)) * step
        history.append((point.value, float(np.sqrt(abs(gradient @ direction)))))
        if history[-1][1] <= tol or iteration == max_iter:
            break
        direction = direction / max(history[-1][1] / (LONGEST_STEP * len(point.H) ** 0.5), 1)
        for _ in range(HALVINGS):
            with np.errstate(all="ignore"):
                trial = criterion(move(point, direction))
            if -np.inf < trial.value <= point.value + ROUNDING * len(point.H):
                break
            direction = direction / 2
        else:
            if not memory:
                return Descent(point, history, history[-1][1] <= LOST_IN_ROUNDING)
            memory.clear()
            continue
        point, previous, gradient = trial, gradient, gradient_at(trial)
        if direction @ (gradient - previous) > 0:
            memory.append((direction, gradient - previous))
    return Descent(point, history, history[-1][1] <= tol)
