"""Remove the units from a model that we did not write, without changing what it means.

Conic solvers need numbers near 1, and a stock problem is simply normalised before it is modelled.
A changed model exists only as an expression in the caller's units, so it is rewritten instead:
each variable becomes its magnitude times a new one, and each atom gets an argument of unit size.
"""

from collections.abc import Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms import Pnorm
from cvxpy.constraints import PSD, Equality, Inequality

from cvxtopo.arrays import Array
from cvxtopo.exact.model import Model
from cvxtopo.problems.base import Problem
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.logdet import LogDetProblem
from cvxtopo.problems.rows import RowProblem

# An expression's size is its root mean square at a few random points of the variables' magnitudes.
_PROBES = 3
# Solvers apply relative tolerances only to objectives above 1, and optima lie well below the probes.
_OBJECTIVE_SHARE = 1e-3
_HUBER = type(cp.huber(0))  # `cp.huber` is a class in some releases and a function in others


def magnitudes(problem: Problem) -> dict[str, Array]:
    """The rough size of each entry of the variables in the stock models of `problem`."""
    if isinstance(problem, RowProblem):
        norms, pull = np.linalg.norm(problem.W, axis=0), np.linalg.norm(problem.W @ problem.known)
        reach = np.divide(pull, norms, out=np.zeros_like(norms), where=norms > 0)
        return {"h": _positive(np.where(problem.free, reach, np.abs(problem.known)))}
    assert isinstance(problem, LogDetProblem)
    root = 1 / np.sqrt(np.diag(problem.S) + np.diag(problem.alpha))
    sizes = dict.fromkeys("CL", np.outer(root, root))
    if isinstance(problem, DiLatStep):
        latent = np.sqrt(np.diag(problem.theta2))
        both = np.concatenate([root, 1 / latent])
        sizes |= {"W": np.outer(root, latent), "R": np.outer(both, both)}
    return sizes


class Rescaling:
    """`model`, an equivalent of the original whose variables and cones are of unit size."""

    def __init__(self, original: cp.Problem, sizes: Mapping[str, Array]) -> None:
        self.scaled: dict[int, tuple[cp.Variable, cp.Variable, Array]] = {}
        self._probes: list[dict[int, cp.Constant]] = [{} for _ in range(_PROBES)]
        rng = np.random.default_rng(0)
        for variable in original.variables():
            size = sizes.get(variable.name())
            plain = not any(value for name, value in variable.attributes.items() if name != "symmetric")
            if size is not None and size.shape == variable.shape and plain:
                unit = cp.Variable(variable.shape, symmetric=variable.attributes["symmetric"])
                self.scaled[variable.id] = (variable, unit, size)
            else:
                size = np.ones(variable.shape)
            for probe in self._probes:
                probe[id(variable)] = cp.Constant(size * rng.uniform(-1.5, 1.5, variable.shape))
        goal = original.objective.expr
        # A log-det fixes the scale of its objective.
        weight = 1.0 if cp.log_det in goal.atoms() else _OBJECTIVE_SHARE * float(self._size(goal))
        constraints = [self._constraint(constraint) for constraint in original.constraints]
        self.model = Model(self._rewrite(goal) / weight, constraints, {})

    def copy_back(self, negligible: float = 0.0) -> None:
        """Give the original variables the solution's values, with entries up to `negligible` as zeros."""
        for variable, unit, size in self.scaled.values():
            found = np.asarray(unit.value)
            variable.value = size * np.where(np.abs(found) > negligible, found, 0.0)

    def relative_violation(self, constraint: cp.Constraint) -> float:
        """How far the original variables' values break `constraint`, against the size of its terms."""
        size = sum(self._size(side) for side in constraint.args)
        violation = np.asarray(constraint.violation())
        return float(np.max(violation / (size if np.shape(size) == violation.shape else np.max(size))))

    def _size(self, expression: cp.Expression) -> Array:
        with np.errstate(all="ignore"):
            values = [np.asarray(expression.tree_copy(probe).value, dtype=float) for probe in self._probes]
            return _positive(np.sqrt(np.mean(np.square(values), axis=0)))

    def _congruence(self, matrix: cp.Expression) -> tuple[cp.Expression, Array]:
        diagonal = np.diag(self._size(matrix))
        return cp.multiply(1 / np.sqrt(np.outer(diagonal, diagonal)), self._rewrite(matrix)), diagonal

    def _rewrite(self, node: Any) -> Any:
        if isinstance(node, cp.Variable) and node.id in self.scaled:
            _, unit, size = self.scaled[node.id]
            return cp.multiply(size, unit)
        if not node.args or node.is_constant():
            return node
        first = node.args[0]
        if isinstance(node, cp.log_det):
            matrix, diagonal = self._congruence(first)
            return cp.log_det(matrix) + np.log(diagonal).sum()
        if isinstance(node, cp.norm1):
            return cp.sum(self._rewrite(cp.abs(first)), axis=node.axis, keepdims=node.keepdims)
        if isinstance(node, cp.abs):
            size = self._size(first)
            return cp.multiply(size, cp.abs(self._rewrite(first) / size))
        if isinstance(node, _HUBER):
            scale = float(self._size(first).mean())
            return scale**2 * cp.huber(self._rewrite(first) / scale, node.M.value / scale)
        if (degree := _degree(node)) is not None:
            scale = float(self._size(first).mean())
            return scale**degree * node.copy(
                [self._rewrite(first) / scale, *map(self._rewrite, node.args[1:])]
            )
        return node.copy([self._rewrite(argument) for argument in node.args])

    def _constraint(self, constraint: cp.Constraint) -> cp.Constraint:
        if isinstance(constraint, PSD):
            return self._congruence(constraint.args[0])[0] >> 0
        if isinstance(constraint, Equality | Inequality):
            unit_free = self._rewrite(constraint.expr) / self._size(constraint.expr)
            return unit_free == 0 if isinstance(constraint, Equality) else unit_free <= 0
        return constraint.copy([self._rewrite(argument) for argument in constraint.args])


def _degree(atom: cp.Expression) -> float | None:
    """d such that atom(c x) = cᵈ atom(x), for the atoms that we know to have one."""
    if isinstance(atom, Pnorm | cp.norm_inf | cp.normNuc):
        return 1
    if isinstance(atom, cp.quad_over_lin):
        return 2
    return None


def _positive(sizes: Array) -> Array:
    """`sizes`, with the mean of the usable ones in place of zeros and NaN."""
    usable = np.isfinite(sizes) & (sizes > 0)
    return np.where(usable, sizes, sizes[usable].mean() if usable.any() else 1.0)
