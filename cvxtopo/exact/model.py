"""A CVXPY model that a reader can inspect and change."""

from dataclasses import dataclass

import cvxpy as cp


@dataclass(eq=False)
class Model:
    """Minimise the expression `objective` subject to `constraints`; `variables` are what is reported."""

    objective: cp.Expression
    constraints: list[cp.Constraint]
    variables: dict[str, cp.Expression]

    def to_cvxpy(self) -> cp.Problem:
        """A new CVXPY problem each time, because solver settings persist on an old one."""
        goal = self.objective if isinstance(self.objective, cp.Minimize) else cp.Minimize(self.objective)
        return cp.Problem(goal, list(self.constraints))
