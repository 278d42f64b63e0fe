"""Remove the units from a model that we did not write, without changing what it means.

Conic solvers need numbers near 1, and a stock problem is simply normalised before it is modelled.
A changed model exists only as an expression in the caller's units, so it is rewritten instead:
each variable becomes its magnitude times a new one, and each atom gets an argument of unit size.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.constraints import PSD, Equality, Inequality

from cvxtopo.arrays import Array
from cvxtopo.exact.model import Model
from cvxtopo.exact.sizes import Sizes, attributes, evaluate, is_square, positive, value_of
from cvxtopo.problems.base import Problem
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.logdet import LogDetProblem
from cvxtopo.problems.rows import RowProblem

# An atom is homogeneous if one degree explains its values at these multiples of a point, up to rounding.
_MULTIPLES = (2.0, 1e-6, 1e6)
_DEGREE_TOLERANCE = 1e-9
# Solvers apply relative tolerances only to objectives above 1, and optima lie well below the probes.
_OBJECTIVE_SHARE = 1e-3
# Solvers cope with values up to about this many times their size.
_FAR_LARGER = 100
_HUBER = type(cp.huber(0))  # `cp.huber` is a class in some releases and a function in others


def magnitudes(problem: Problem) -> dict[str, Array]:
    """The rough size of each entry of the variables in the stock models of `problem`."""
    if isinstance(problem, RowProblem):
        norms, pull = np.linalg.norm(problem.W, axis=0), np.linalg.norm(problem.W @ problem.known)
        reach = np.divide(pull, norms, out=np.zeros_like(norms), where=norms > 0)
        return {"h": positive(np.where(problem.free, reach, np.abs(problem.known)))}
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

    def __init__(self, original: cp.Problem, stock: Mapping[str, Array]) -> None:
        self.sizes = Sizes(original, stock)
        self._units = {
            variable: cp.Variable(variable.shape, **attributes(variable))
            for variable in original.variables()
            if variable.id in self.sizes.variables
        }
        goal = original.objective.expr
        # A log-det has no units, so its coefficient is the unit of the objective.
        log_det = next(log_dets(goal), None)
        weight = (
            _OBJECTIVE_SHARE * self.sizes.overall(goal)
            if log_det is None
            else self.sizes.slope(goal, log_det)
        )
        constraints = [self._constraint(constraint) for constraint in original.constraints]
        self.model = Model(self._rewrite(goal) / weight, constraints, {})

    def copy_back(self, negligible: float = 0.0) -> None:
        """Give the original variables the solution's values, with entries up to `negligible` as zeros."""
        for variable, unit in self._units.items():
            found = np.asarray(unit.value)
            # The `value` setter checks attributes such as PSD with a tolerance that knows no units.
            variable.save_value(
                self.sizes.variables[variable.id] * np.where(np.abs(found) > negligible, found, 0.0)
            )

    def outgrown(self) -> dict[str, Array]:
        """New sizes for the variables whose values turned out far larger than was assumed."""
        return {
            variable.name(): self.sizes.variables[variable.id] * np.maximum(np.abs(unit.value), 1)
            for variable, unit in self._units.items()
            if unit.value is not None and np.abs(unit.value).max() > _FAR_LARGER
        }

    def relative_violation(self, constraint: cp.Constraint) -> float:
        """How far the original variables' values break `constraint`, against the size of its terms."""
        if not isinstance(constraint, Equality | Inequality):
            return float(np.max(constraint.violation())) / self.sizes.overall(*constraint.args)
        excess = value_of(constraint.expr) / self.sizes.of(constraint.expr)
        return float(np.max(np.abs(excess) if isinstance(constraint, Equality) else excess, initial=0.0))

    def _congruence(self, matrix: cp.Expression) -> tuple[cp.Expression, Array]:
        diagonal = np.diag(self.sizes.of(matrix))
        return cp.multiply(1 / np.sqrt(np.outer(diagonal, diagonal)), self._rewrite(matrix)), diagonal

    def _over(self, node: cp.Expression, size: Array | float) -> cp.Expression:
        return cp.multiply(1 / size, self._rewrite(node))

    def _rewrite(self, node: Any) -> Any:
        if isinstance(node, cp.Variable) and node.id in self.sizes.variables:
            return cp.multiply(self.sizes.variables[node.id], self._units[node])
        if not node.args or node.is_constant():
            return node
        first = node.args[0]
        if isinstance(node, AffAtom):
            return node.copy([self._rewrite(argument) for argument in node.args])
        if isinstance(node, cp.log_det):
            matrix, diagonal = self._congruence(first)
            return cp.log_det(matrix) + np.log(diagonal).sum()
        if isinstance(node, cp.norm1):
            return cp.sum(self._rewrite(cp.abs(first)), axis=node.axis, keepdims=node.keepdims)
        if isinstance(node, _HUBER):
            scale = self.sizes.overall(first)
            return scale**2 * cp.huber(self._over(first, scale), node.M.value / scale)
        if type(node) in (cp.log, cp.entr):
            size = self.sizes.of(first)
            unit_free = node.copy([self._over(first, size)])
            if type(node) is cp.log:
                return unit_free + np.log(size)
            return cp.multiply(size, unit_free) - cp.multiply(np.log(size), self._rewrite(first))
        return self._homogeneous(node)

    def _homogeneous(self, atom: Any) -> cp.Expression:
        """Write f(x) as sᵈ f(x / s), for each argument alone or else for all at once, where that holds."""
        everything = list(range(len(atom.args)))
        groups = [[k] for k in everything if not atom.args[k].is_constant()]
        if any(_degree(atom, group) is None for group in groups):
            groups = [everything]
        arguments, factor = [self._rewrite(argument) for argument in atom.args], np.ones(())
        for group in groups:
            if (degree := _degree(atom, group)) is not None:
                size = self._shared_size(atom, [atom.args[k] for k in group])
                factor = factor * size**degree
                for k in group:
                    arguments[k] = cp.multiply(1 / size, arguments[k])
        return cp.multiply(factor, atom.copy(arguments))

    def _shared_size(self, atom: Any, arguments: list[cp.Expression]) -> Array:
        varying = [argument for argument in arguments if not argument.is_constant()]
        if isinstance(atom, Elementwise):
            return np.max(np.broadcast_arrays(*map(self.sizes.of, varying)), axis=0)
        return np.array(max(self.sizes.of(argument).mean() for argument in varying))

    def _constraint(self, constraint: cp.Constraint) -> cp.Constraint:
        if isinstance(constraint, PSD):
            return self._congruence(constraint.args[0])[0] >> 0
        if isinstance(constraint, Equality | Inequality):
            unit_free = self._over(constraint.expr, self.sizes.of(constraint.expr))
            if isinstance(constraint, Equality):
                return unit_free == 0
            limited = self.sizes.is_limited(constraint.expr)  # SCS refuses infinite bounds
            return (
                unit_free if limited.all() else unit_free[limited] if limited.any() else cp.Constant(-1)
            ) <= 0
        # Every other constraint is a cone.
        size = self.sizes.overall(*constraint.args)
        return constraint.copy([self._over(argument, size) for argument in constraint.args])


def log_dets(node: Any) -> Iterator[cp.log_det]:
    """Every `log_det` in an expression, an objective or a constraint."""
    if isinstance(node, cp.log_det):
        yield node
    for argument in node.args:
        yield from log_dets(argument)


def _degree(atom: Any, group: list[int]) -> float | None:
    """d such that multiplying the arguments in `group` by c multiplies the atom by cᵈ, if there is one.

    CVXPY does not record this, so it is tried at a point that is positive and positive definite.
    """
    shapes = [argument.shape for argument in atom.args]
    point = [
        k + np.ones(shape) + (np.eye(shape[0]) if is_square(shape) else 0) for k, shape in enumerate(shapes)
    ]

    def at(multiple: float) -> Array:
        return evaluate(atom, [x * multiple if k in group else x for k, x in enumerate(point)])

    with np.errstate(all="ignore"):
        degrees = np.array([np.log(at(c) / at(1.0)) / np.log(c) for c in _MULTIPLES])
        return float(degrees.mean()) if np.ptp(degrees) <= _DEGREE_TOLERANCE else None
