"""L-BFGS on all free entries of H at once, for the least-squares criterion (15) at any size.

Sweeps crawl because rows i and j pull on the same residual. In relative steps H ← (I + E) H, the
Hessian nearly falls into 2×2 blocks that couple E[i, j] with E[j, i], and these precondition it.
"""

from collections import deque

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import Array, Mask
from cvxtopo.problems.criteria import Criterion, Fit

_MEMORY = 10
_MOST_STEPS = 150
_SUFFICIENT_DECREASE = 1e-4
_MOST_HALVINGS = 20
# Keeps a block invertible when two inputs have proportional variances.
_COUPLING = 0.9999


def quasi_newton(criterion: Criterion, H: Array, tol: float) -> Array:
    """Descend from `H` until its stationarity is below `tol`, or for a fixed number of steps."""
    free = criterion.free
    fit = Fit(criterion.R, H)
    memory: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    for _ in progress.track(range(_MOST_STEPS), "joint steps"):
        if fit.stationarity(free, 0.0) <= tol:
            break
        gradient = fit.slope * free
        step, shares = -gradient, []
        for moved, change, curvature in reversed(memory):
            shares.append(float(np.vdot(moved, step)) / curvature)
            step -= shares[-1] * change
        step = _precondition(fit, free, step)
        for (moved, change, curvature), share in zip(memory, reversed(shares), strict=True):
            step += (share - float(np.vdot(change, step)) / curvature) * moved
        for _ in range(_MOST_HALVINGS):
            trial = Fit(criterion.R, fit.H + step)
            if trial.squares <= fit.squares + 4 * _SUFFICIENT_DECREASE * np.vdot(gradient, step):
                break
            step /= 2
        else:
            break
        fit, change = trial, trial.slope * free - gradient
        if (curvature := float(np.vdot(step, change))) > 0:
            memory.append((step, change, curvature))
    return fit.H


def _precondition(fit: Fit, free: Mask, gradient: Array) -> Array:
    """Apply the inverse blocks, between the rescaling of rows to a unit diagonal and its adjoint."""
    H, moves = fit.H, free.any(axis=1)
    overlap = fit.variances.T @ fit.variances
    own = np.diag(overlap) + fit.row_squares
    coupling = _COUPLING * overlap * np.outer(moves, moves)
    gradient = gradient - np.diag(np.einsum("ij,ij->i", gradient, H))
    relative = gradient @ H.T
    relative = (own[:, None] * relative - coupling * relative.T) / (np.outer(own, own) - coupling**2)
    np.fill_diagonal(relative, 0)
    step = relative @ H
    return (step - np.diag(step)[:, None] * H) * free
