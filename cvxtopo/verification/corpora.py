"""`corpus`: named problems that between them expose the usual faults of a solver."""

from functools import cache

from cvxtopo.errors import InputError
from cvxtopo.problems.base import Problem
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.precision import LaplacianPrecision, LatentPrecision, SparsePrecision
from cvxtopo.problems.rows import RowLasso, RowLeastSquares, RowRobust
from cvxtopo.verification.case import Case
from cvxtopo.verification.logdet_cases import logdet_cases
from cvxtopo.verification.row_cases import row_cases

_ROWS = (RowLeastSquares, RowLasso, RowRobust)
PROBLEM_CLASSES: tuple[type[Problem], ...] = (
    *_ROWS,
    SparsePrecision,
    LatentPrecision,
    LaplacianPrecision,
    DiLatStep,
)


def corpus(problem_class: type[Problem] | str) -> tuple[Case, ...]:
    """The cases for one class of problem, each with a `name` and a `problem`; the same at every call."""
    return _cases(find_class(problem_class))


def find_class(wanted: type[Problem] | str) -> type[Problem]:
    """The class of problem that is, or is named, `wanted`. Case, hyphens and underscores do not matter."""
    name = wanted if isinstance(wanted, str) else getattr(wanted, "__name__", "")
    for kind in PROBLEM_CLASSES:
        if kind.__name__.lower() == name.lower().replace("-", "").replace("_", ""):
            return kind
    given = repr(name) if name else f"an instance of {type(wanted).__name__}"
    names = ", ".join(kind.__name__ for kind in PROBLEM_CLASSES)
    raise InputError(f"expected one of the problem classes {names}, not {given}")


@cache
def _cases(kind: type[Problem]) -> tuple[Case, ...]:
    return tuple(row_cases(kind) if kind in _ROWS else logdet_cases(kind))
