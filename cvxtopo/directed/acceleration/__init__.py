"""Guesses at a better H from which to start the next sweep. The loop keeps only those that are."""

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.directed.acceleration.newton import newton
from cvxtopo.directed.acceleration.quasi_newton import quasi_newton
from cvxtopo.fast.anderson import Anderson
from cvxtopo.problems.criteria import Criterion, LeastSquaresCriterion

# A Newton step costs N⁶/3 operations; past this many nodes, sweeps are the better buy.
LARGEST_NEWTON_ORDER = 24
# The sweep after a joint step must still meet the tolerance.
_TOLERANCE_SHARE = 0.3


class Accelerator:
    """Joint steps where they are affordable, and otherwise extrapolation from the last sweeps."""

    def __init__(self, criterion: Criterion, tol: float) -> None:
        self._criterion, self._tol, self._count = criterion, tol, 0
        self._anderson = Anderson(tolerated_growth=np.inf)

    def propose(self, swept_from: Array | None, H: Array) -> Array:
        """A feasible guess, given that the last sweep led from `swept_from` to `H`."""
        criterion, self._count = self._criterion, self._count + 1
        least_squares = isinstance(criterion, LeastSquaresCriterion)
        # Newton's turn comes ever more rarely, in case it does not help. Cheaper steps try first.
        due = self._count.bit_count() == 1 and not (least_squares and self._count == 1)
        if due and criterion.size <= LARGEST_NEWTON_ORDER:
            self._anderson.reset()
            return newton(criterion, H)
        if least_squares:
            return quasi_newton(criterion, H, _TOLERANCE_SHARE * self._tol)
        if swept_from is None:
            return H
        return criterion.constrained(self._anderson.advance(swept_from, H - swept_from))

    def rejected(self) -> None:
        """The last guess was no better."""
        self._anderson.reset()
