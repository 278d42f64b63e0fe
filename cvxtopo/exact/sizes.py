"""How large is each part of a model, in the caller's units?

An expression's size is its root mean square at a few random points of the variables' sizes. The stock
variables have known sizes. A variable of the caller's takes its size from the terms that it is added to
or compared with, since those must share its units.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from cvxtopo.arrays import Array, Mask

_PROBES = 3
# A variable keeps these properties when it is multiplied by a positive number.
_CONES = {"symmetric", "nonneg", "nonpos", "pos", "neg", "PSD", "NSD"}
# A term's size follows a variable at least like a root, unless other parts of the term hide it.
_LEAST_DEGREE = 0.2


class Sizes:
    """The sizes of a problem's expressions. `variables` has those of the variables that can be rescaled."""

    def __init__(self, problem: cp.Problem, stock: Mapping[str, Array]) -> None:
        rng = np.random.default_rng(0)
        self._draws = {v.id: rng.uniform(-1.5, 1.5, (_PROBES, *v.shape)) for v in problem.variables()}
        self.variables: dict[int, Array] = {}
        unknown = set()
        for variable in problem.variables():
            size, kinds = stock.get(variable.name()), set(attributes(variable))
            if size is not None and size.shape == variable.shape and kinds <= {"symmetric"}:
                self.variables[variable.id] = size
            elif kinds <= _CONES:
                unknown.add(variable.id)
        groups = [terms for part in (*problem.constraints, problem.objective) for terms in _alike(part)]
        # Constants come last, because a bound may be far from the values that it limits.
        while unknown and any(
            self._balance(terms, unknown, constants) for constants in (False, True) for terms in groups
        ):
            unknown -= set(self.variables)

    def of(self, expression: cp.Expression) -> Array:
        """A positive size for each entry."""
        return positive(self._spread(expression))

    def overall(self, *expressions: cp.Expression) -> float:
        """One size for all entries of expressions that share their units."""
        return float(positive(np.array([self._largest(expression) for expression in expressions])).max())

    def is_limited(self, expression: cp.Expression) -> Mask:
        """Which entries are not minus infinity, as `x - upper` is where there is no upper bound."""
        with np.errstate(all="ignore"):
            return ~np.isneginf(self._value(expression, 0))

    def slope(self, expression: cp.Expression, part: cp.Expression) -> float:
        """How much a scalar `expression` changes when `part` of it grows by 1."""
        ends = (expression.tree_copy({id(part): cp.Constant(value)}) for value in (0.0, 1.0))
        with np.errstate(all="ignore"):
            return float(positive(np.ptp([self._value(end, 0) for end in ends])))

    def _balance(self, terms: list[cp.Expression], unknown: set[int], constants: bool) -> bool:
        """Size the `unknown` variables of one of `terms` to match the others; say if that worked."""
        waiting = [unknown.intersection(variable.id for variable in term.variables()) for term in terms]
        known = [term for term, ids in zip(terms, waiting, strict=True) if not ids]
        usable = [term for term in known if constants or term.variables()]
        if not any(waiting) or not (target := max(map(self._largest, usable), default=0.0)):
            return False
        for term, ids in zip(terms, waiting, strict=True):
            once = self._largest(term)
            self.variables |= dict.fromkeys(ids, np.array(2.0))
            degree = np.log2(self._largest(term) / once) if once else 0.0
            if abs(degree) >= _LEAST_DEGREE:
                self.variables |= dict.fromkeys(ids, np.array((target / once) ** (1 / degree)))
                return True
            self.variables = {key: size for key, size in self.variables.items() if key not in ids}
        return False

    def _largest(self, expression: cp.Expression) -> float:
        spread = self._spread(expression)
        return float(np.max(spread, where=np.isfinite(spread), initial=0.0))

    def _spread(self, expression: cp.Expression) -> Array:
        with np.errstate(all="ignore"):
            values = [self._value(expression, probe) for probe in range(_PROBES)]
            return np.sqrt(np.mean(np.square(values), axis=0))

    def _value(self, node: Any, probe: int) -> Array:
        if isinstance(node, cp.Variable):
            return self.variables.get(node.id, 1.0) * self._draws[node.id][probe]
        if not node.args:
            return value_of(node)
        arguments = [self._value(argument, probe) for argument in node.args]
        if isinstance(node, AffAtom):
            return evaluate(node, arguments)
        # Only sizes matter, so the arguments can be moved into the atom's domain.
        value = evaluate(node, [np.abs(argument) for argument in arguments])
        if np.isfinite(value).all():
            return value
        return evaluate(node, [np.abs(a * np.eye(len(a)) if is_square(a.shape) else a) for a in arguments])


def value_of(node: Any) -> Array:
    """`node.value`, but in the declared shapes: CVXPY flattens `upper_tri`, which then broadcasts wrongly."""
    return evaluate(node, [value_of(argument) for argument in node.args]) if node.args else _dense(node.value)


def evaluate(atom: Any, arguments: list[Array]) -> Array:
    """The atom at these values of its arguments; not finite outside its domain."""
    try:
        return _dense(atom.numeric(arguments)).reshape(atom.shape)
    except np.linalg.LinAlgError:
        return np.full(atom.shape, np.nan)


def attributes(variable: cp.Variable) -> dict[str, Any]:
    """What a variable was declared to be, such as `nonneg=True`."""
    return {name: value for name, value in variable.attributes.items() if value}


def is_square(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[0] == shape[1]


def positive(sizes: ArrayLike) -> Array:
    """`sizes`, with the mean of the usable ones in place of zeros, infinity and NaN."""
    sizes = np.asarray(sizes)
    usable = np.isfinite(sizes) & (sizes > 0)
    return np.where(usable, sizes, sizes[usable].mean() if usable.any() else 1.0)


def _alike(node: Any) -> Iterator[list[cp.Expression]]:
    """Each group of expressions under `node` that must have the same units, innermost first."""
    for argument in node.args:
        yield from _alike(argument)
    if isinstance(node, AddExpression | cp.Constraint | cp.maximum | cp.minimum):
        yield node.args


def _dense(value: Any) -> Array:
    return np.asarray(value.toarray() if issparse(value) else value, dtype=float)
