"""How far an answer is from the constraints and from the reference, free of units."""

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.problems.base import Problem, Values
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.precision import LaplacianPrecision
from cvxtopo.problems.rows import RowProblem


def nearest_feasible(problem: Problem, values: Values) -> tuple[Values, float]:
    """`values` moved onto the constraints, and the relative size of the move.

    General solvers meet constraints only to a tolerance. Grading the moved point forgives that
    without letting a violation buy a lower objective. The log-det's open domain is not repaired.
    """
    if isinstance(problem, RowProblem):
        h = np.where(problem.free, values["h"], problem.known)
        return {"h": h}, _largest(h - values["h"]) / (_largest(problem.known) or 1.0)
    if (np.diag(values["C"]) <= 0).any():
        return values, np.inf
    root = np.sqrt(np.diag(values["C"]))
    units = np.outer(root, root)
    square = [name for name in ("C", "L") if name in values]
    moved = {name: values[name] / 2 + values[name].T / 2 for name in square}
    if isinstance(problem, LaplacianPrecision):
        moved["C"] = np.where(np.eye(len(root), dtype=bool), moved["C"], np.minimum(moved["C"], 0))
    if "L" in moved:
        eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(moved["L"] / units))
        negative = (vectors * np.minimum(eigenvalues, 0)) @ vectors.T
        moved["L"] = moved["L"] - (negative + negative.T) / 2 * units
    return {**values, **moved}, max(_largest((moved[name] - values[name]) / units) for name in square)


def distance(problem: Problem, values: Values, reference: Values) -> float:
    """The largest difference in any entry, relative to the largest entry of the reference."""
    return max(
        _largest(values[name] - reference[name]) / _unit(problem, name, reference) for name in problem.shapes
    )


def support_difference(problem: Problem, values: Values, reference: Values, tol: float) -> int:
    """How many entries of h, C and W are zero in one answer and above `tol` (relative) in the other."""
    values = problem.with_derived(values)
    count = 0
    for name in {"h", "C", "W"} & set(reference):
        threshold = tol * _unit(problem, name, reference)
        sizes = np.abs([values[name], reference[name]])
        smaller, larger = sizes.min(axis=0), sizes.max(axis=0)
        count += int(np.sum((smaller <= threshold) & (larger - smaller > threshold)))
    return count


def _unit(problem: Problem, name: str, reference: Values) -> float:
    """The largest entry of a variable. L, B and W can vanish, so C gives them their scale."""
    if name == "h":
        return _largest(reference["h"]) or 1.0
    unit = _largest(reference["C"])
    if isinstance(problem, DiLatStep) and name != "C":
        latent = _largest(problem.theta2)
        return _largest(reference[name]) or float(np.sqrt(unit * latent if name == "W" else unit / latent))
    return unit


def _largest(array: Array) -> float:
    return float(np.abs(array).max(initial=0.0))
