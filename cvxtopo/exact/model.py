"""A CVXPY model that a reader can inspect and change."""

from dataclasses import dataclass, field

import cvxpy as cp

from cvxtopo.arrays import Array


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
        goal = self.objective if isinstance(self.objective, cp.Minimize) else cp.Minimize(self.objective)
        return cp.Problem(goal, list(self.constraints))
