"""A problem is data. It grades answers; a solver never grades itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxtopo.arrays import Array, real_array
from cvxtopo.errors import InputError

Values = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Candidate:
    """What a solver hands back, in the caller's units, before anything is certified."""

    values: Values
    dual: Values | None = None
    """A guess at the dual variables. The problem repairs it, so a bad guess only loosens the bound."""
    n_iter: int = 0
    state: Any = None
    """Whatever else warms this solver's next run, such as ADMM's penalty."""
    bracket: tuple[float, float] | None = None
    """What `Problem.bracket` gave for exactly these values and dual, if the solver asked in order to stop."""


class Problem(ABC):
    """A convex problem with a certificate. Subclasses are frozen dataclasses of read-only arrays."""

    @property
    @abstractmethod
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """The name and shape of each variable that an answer must give."""

    @abstractmethod
    def infeasibility(self, values: Values) -> str | None:
        """Why well-formed `values` break a constraint or leave the domain; None if they do not."""

    @abstractmethod
    def objective(self, values: Values) -> float:
        """The objective at well-formed `values`; infinite where they are infeasible."""

    @abstractmethod
    def lower_bound(self, values: Values, dual: Values | None = None) -> float:
        """A valid bound on the optimum, from a dual point built from `dual` or else from `values`."""

    @abstractmethod
    def gap(self, objective: float, lower_bound: float) -> float:
        """`objective − lower_bound`, made free of units."""

    def bracket(self, values: Values, dual: Values | None = None) -> tuple[float, float]:
        """The objective and the lower bound, between which the optimum lies."""
        objective = self.objective(values)
        return objective, self.lower_bound(values, dual) if np.isfinite(objective) else -np.inf

    def with_derived(self, values: Values) -> Values:
        """`values` plus the quantities that results show beside the variables."""
        return values

    def read_values(self, given: Any) -> Values:
        """Copy the variables out of a caller's mapping, or say what is malformed."""
        if not isinstance(given, Mapping):
            raise InputError(
                f"an answer must map {list(self.shapes)} to arrays, not be a {type(given).__name__}"
            )
        values = {}
        for name, shape in self.shapes.items():
            if given.get(name) is None:
                raise InputError(f"the answer has no value for {name!r}")
            value = given[name]
            values[name] = real_array(name, value.toarray() if hasattr(value, "toarray") else value)  # sparse
            if values[name].shape != shape:
                raise InputError(f"{name} has shape {values[name].shape}, not {shape}")
            if not np.isfinite(values[name]).all():
                raise InputError(f"{name} contains NaN or infinity")
        return values
