"""A criterion as a source of chi-squares for and against edges."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxtopo.arrays import Array, Mask
from cvxtopo.directed.likelihood.criterion import Criterion, Point
from cvxtopo.directed.likelihood.descent import refit
from cvxtopo.directed.likelihood.information import row_tests

REFIT_STEPS = 60
# A refit that only serves to compare supports may leave this much chi-square ungained.
REFIT_SLACK = 0.1
# The other edges usually tell an edge from its reverse a little, even where its own pair does not.
LEAST_SEPARATION = 0.02


@dataclass(frozen=True, eq=False)
class Evidence:
    """A criterion with what turns its differences into chi-squares, and the anchors."""

    criterion: Criterion
    n_samples: float
    inflation: Array
    """How many times the variance of each entry exceeds that from independent samples."""
    known: Array

    @cached_property
    def unknown(self) -> Mask:
        return np.isnan(self.known)

    def edges(self, H: Array) -> Mask:
        return (H != 0) & self.unknown

    def cost(self, point: Point, threshold: float) -> float:
        """Twice the negative log-likelihood, plus the price of the edges."""
        return 2 * self.n_samples * point.value + threshold * self.inflation[self.edges(point.H)].sum()

    def refitted(self, H: Array) -> Point:
        """The minimiser on the edges of `H`, as accurate as comparing supports needs."""
        tol = np.sqrt(REFIT_SLACK / self.n_samples)
        return refit(self.criterion, self.criterion(H), self.edges(H), tol=tol, max_iter=REFIT_STEPS).point

    def tests(self, point: Point) -> Array:
        """A quick chi-square for toggling each entry; an edge competes with its reverse for evidence."""
        edges = self.edges(point.H)
        shared = np.where(edges.T, np.maximum(point.separation, LEAST_SEPARATION), 1.0)
        tests = row_tests(point, edges) * (self.n_samples / self.inflation)
        return np.where(edges, tests * shared, tests / shared) * self.unknown
