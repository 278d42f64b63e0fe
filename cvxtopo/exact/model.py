"""A CVXPY model that a reader can inspect and change."""

from dataclasses import dataclass, field

import cvxpy as cp

from cvxtopo.arrays import Array
from cvxtopo.errors import InputError


@dataclass(eq=False)
class Model:
    """Minimise the expression `objective` subject to `constraints`; `variables` are what is reported."""

    objective: cp.Expression
    constraints: list[cp.Constraint]
    variables: dict[str, cp.Expression]
    magnitudes: dict[str, Array] = field(default_factory=dict, repr=False)
    """The rough size of each entry of the CVXPY variable with that name, which lets `solve` remove units."""

    def to_cvxpy(self) -> cp.Problem:
        """A new CVXPY problem each time, because solver settings persist on an old one."""
        if isinstance(self.objective, cp.Maximize):
            raise InputError("a model's objective is minimised; negate what is to be maximised")
        try:
            goal = self.objective if isinstance(self.objective, cp.Minimize) else cp.Minimize(self.objective)
            return cp.Problem(goal, list(self.constraints))
        except ValueError as error:
            raise InputError(
                f"a model needs one scalar objective and a flat list of constraints: {error}"
            ) from None
