"""Guesses at a better H from which to start the next sweep. Only those that are better are kept."""

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.directed.acceleration.newton import newton
from cvxtopo.directed.acceleration.quasi_newton import quasi_newton, suits
from cvxtopo.fast.anderson import Anderson
from cvxtopo.problems.criteria import Criterion, Fit, LeastSquaresCriterion, RobustCriterion

# A Newton step costs N⁶/3 operations; past this many nodes, sweeps are the better buy.
LARGEST_NEWTON_ORDER = 24
# The sweep after a joint step must still meet the tolerance.
_TOLERANCE_SHARE = 0.3


class Accelerator:
    """Joint steps where they are affordable, and otherwise extrapolation from the last sweeps."""

    def __init__(self, criterion: Criterion, tol: float) -> None:
        self._criterion, self._tol, self._count = criterion, tol, 0
        self._anderson = Anderson(tolerated_growth=np.inf)
        self._swept_from: Array | None = None

    def improve(self, fit: Fit) -> Array:
        """Where the next sweep starts, given where the last one ended: a better point, or that one."""
        guess = self._guess(fit)
        if not self._criterion.value(guess) <= self._criterion.value(fit):
            self._anderson.reset()
            guess = fit
        self._swept_from = guess.H
        return guess.H

    def _guess(self, fit: Fit) -> Fit:
        criterion, self._count = self._criterion, self._count + 1
        if not criterion.free.any():
            return fit
        # Newton's turn comes ever more rarely, in case it does not help.
        if criterion.size <= LARGEST_NEWTON_ORDER and self._count.bit_count() == 1:
            self._anderson.reset()
            return Fit(criterion.R, newton(criterion, fit.H))
        if isinstance(criterion, LeastSquaresCriterion) and suits(criterion):
            return quasi_newton(criterion, fit, _TOLERANCE_SHARE * self._tol)
        # Sweeps of the l1 fit move between corners, which extrapolation cannot foresee.
        if self._swept_from is None or isinstance(criterion, RobustCriterion):
            return fit
        extrapolated = self._anderson.advance(self._swept_from, fit.H - self._swept_from)
        return Fit(criterion.R, criterion.constrained(extrapolated))
