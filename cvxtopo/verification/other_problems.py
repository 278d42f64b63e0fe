"""A right solver for a neighbouring problem: another fit, another constraint, or data that were adjusted."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvxtopo.problems.base import Problem
from cvxtopo.problems.precision import LaplacianPrecision, SparsePrecision
from cvxtopo.problems.rows import RowLasso, RowProblem, RowRobust
from cvxtopo.problems.solution import Solution
from cvxtopo.verification.evidence import Diagnosis, Failure

_NEIGHBOURS: dict[type[Problem], tuple[type[Problem], str]] = {
    RowRobust: (RowLasso, "the residuals are squared, as in RowLasso"),
    RowLasso: (RowRobust, "the fit sums absolute residuals, as in RowRobust"),
    SparsePrecision: (LaplacianPrecision, "C may not be positive off the diagonal, as in LaplacianPrecision"),
}


def other_problems(failure: Failure) -> Iterator[Diagnosis]:
    """Each neighbouring problem that the failed answer solves."""
    problem = failure.problem
    if type(problem) in _NEIGHBOURS:
        kind, text = _NEIGHBOURS[type(problem)]
        if _solves_instead(failure, failure.variant(kind)):
            yield Diagnosis("wrong-problem", text)
    for changes, text in _adjusted_data(problem, failure):
        if _solves_instead(failure, failure.variant(**changes)):
            yield Diagnosis("wrong-data", text)


def _solves_instead(failure: Failure, variant: tuple[Problem, Solution] | None) -> bool:
    """A variant that the right answer solves too explains nothing: one centred row is all zeros."""
    return failure.solves(variant) and not failure.solves(variant, failure.reference.enclosure.values)


def _adjusted_data(problem: Any, failure: Failure) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(problem, RowProblem):
        yield (
            {"W": problem.W - problem.W.mean(axis=0)},
            "the columns of W are centred, as when an intercept is fitted",
        )
        return
    variances = np.diag(problem.S)
    if not variances.all():
        return
    yield {"S": problem.S / np.sqrt(np.outer(variances, variances))}, "S is turned into a correlation matrix"
    # At a minimiser, the diagonal of the fitted covariance is that of S + alpha.
    fitted = np.diag(np.linalg.inv(problem.precision(failure.values)))
    factor = float(np.median((fitted - np.diag(problem.alpha)) / variances))
    if factor > 0:
        yield {"S": factor * problem.S}, f"S is multiplied by {factor:.4g}, as when its divisor is changed"
