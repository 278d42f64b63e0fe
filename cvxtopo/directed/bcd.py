"""Block coordinate descent on the rows of H: the one loop behind the three JDSEM estimators."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cvxtopo import progress
from cvxtopo.arrays import Array, Indices
from cvxtopo.directed.acceleration import Accelerator
from cvxtopo.directed.sweeping import ROUNDING, Sweeper
from cvxtopo.problems.criteria import Criterion, Fit, QuadraticCriterion
from cvxtopo.solving import Solver

# After this many sweeps that better neither the objective nor stationarity, rounding has the last word.
_PATIENCE = 10


@dataclass(frozen=True, eq=False)
class Descent:
    """The last H, and the objective and stationarity of each iterate from the start on."""

    H: Array
    history: pd.DataFrame
    converged: bool

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1


def descend(
    criterion: Criterion,
    H: Array,
    *,
    solver: Solver,
    tol: float,
    max_iter: int,
    accelerate: bool,
    rough: bool = False,
) -> Descent:
    """Minimise `criterion` from `H`. Every iteration ends with one sweep of `solver` over the rows.

    The l1 fit is graded by an extra pass over the rows, at the start and once a sweep gains little. In
    between, and throughout if `rough`, the last sweep's best gain stands in.
    """
    H = criterion.constrained(H)
    accelerate = accelerate and not callable(solver)
    rows = blind_order(criterion.R) if accelerate else np.arange(criterion.size)
    sweeper = Sweeper(criterion, solver, rows[np.isin(rows, criterion.free_rows)])
    if callable(solver):
        return _follow(criterion, H, sweeper, tol, max_iter)
    accelerator = Accelerator(criterion, tol) if accelerate else None

    def grade(fit: Fit, gained: float) -> float:
        if isinstance(criterion, QuadraticCriterion):
            return fit.stationarity(criterion.free, criterion.lam / 2)
        return gained if rough or tol < gained < np.inf else sweeper.row_gain(fit.H)

    fit = Fit(criterion.R, H)
    objective, stationarity = criterion.value(fit), grade(fit, np.inf)
    history, idle, least = [(objective, stationarity)], 0, stationarity
    for _ in progress.track(range(max_iter), "sweeps"):
        H, gained = sweeper.sweep(fit.H if accelerator is None else accelerator.improve(fit))
        swept = Fit(criterion.R, H)
        reached = criterion.value(swept)
        if not reached <= objective * (1 + ROUNDING):  # only at the level of rounding: keep the last iterate
            history.append(history[-1])
            break
        fit, stationarity = swept, grade(swept, gained)
        idle = 0 if reached < objective or stationarity < least else idle + 1
        objective, least = min(reached, objective), min(least, stationarity)
        history.append((objective, stationarity))
        if stationarity <= tol or idle == _PATIENCE:
            break
    return Descent(fit.H, _table(history), stationarity <= tol)


def _follow(criterion: Criterion, H: Array, sweeper: Sweeper, tol: float, max_iter: int) -> Descent:
    """A caller's solver may solve other problems than ours, so it is only followed until H stops moving."""
    deviation = np.sqrt(np.einsum("mii->i", criterion.R))
    history, move = [(criterion.objective(H), np.inf)], np.inf
    for _ in progress.track(range(max_iter), "sweeps"):
        previous, (H, _) = H, sweeper.sweep(H)
        move = np.max(np.abs((H - previous) * deviation).max(axis=1) / np.abs(H * deviation).max(axis=1))
        history.append((criterion.objective(H), float(move)))
        if move <= tol:
            break
    return Descent(H, _table(history), bool(move <= tol))


def blind_order(R: Array) -> Indices:
    """An order of the nodes that owes nothing to the order or units of the columns, as an end point may."""
    variances = np.einsum("mii->mi", R)
    return np.argsort(np.sum(variances**2, axis=0) / np.sum(variances, axis=0) ** 2, kind="stable")


def _table(history: list[tuple[float, float]]) -> pd.DataFrame:
    return pd.DataFrame(np.array(history), columns=["objective", "stationarity"])
