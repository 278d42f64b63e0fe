"""The dual of a normalised log-det problem, with a barrier and the derivatives that Newton steps need.

    minimise    −logdet(S + U) + tr(Yᵀ M⁻¹ Y T),  with M = S + U + trace_weight and Y = V/2 − S B0
    subject to  U in its box, columns of V / beta in the unit ball, U + beta I ⪰ 0

The second term and the balls belong to DiLatStep, and the cone to LatentPrecision. The vector x lists
the entries of U's upper triangle that can move, then the columns of V / beta.
"""

from dataclasses import dataclass

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.problems.base import Values
from cvxtopo.problems.definite import logdet
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.logdet import LogDetProblem, symmetric_part
from cvxtopo.problems.precision import LatentPrecision

# The Hessian is built this many rows at a time, so that temporaries stay small.
CHUNK = 128
# Smaller eigenvalues drown in the rounding of the large ones. This adds as much to the gap.
SMALLEST_CONE_BARRIER = 1e-10


@dataclass(frozen=True, eq=False)
class Multipliers:
    """One number for each lower limit, upper limit and ball; and L for the cone, empty without one."""

    scalars: Array
    L: Array


def _inverse(matrix: Array) -> Array:
    """By LU, since a trial point may be indefinite."""
    return symmetric_part(np.asarray(np.linalg.inv(matrix), float))


class Dual:
    """The dual problem in terms of the vector x."""

    def __init__(self, problem: LogDetProblem) -> None:
        self.problem = problem
        self.step = problem if isinstance(problem, DiLatStep) else None
        self.has_cone = isinstance(problem, LatentPrecision)
        self.trace_cost = np.diag(problem.beta) if isinstance(problem, LatentPrecision) else np.empty((0, 0))
        lower, upper = problem.dual_box
        self.i, self.j = np.nonzero(np.triu(lower < upper))
        self.count = np.where(self.i == self.j, 1.0, 2.0)  # how often each entry stands in U
        self.lower, upper = lower[self.i, self.j], upper[self.i, self.j]
        self.capped = np.flatnonzero(np.isfinite(upper))
        self.upper = upper[self.capped]
        self.n_entries = len(self.i)
        self.beta = self.step.beta.T if self.step and self.step.beta.any() else np.empty((0, problem.size))
        self.n_constraints = self.n_entries + len(self.capped) + len(self.beta) + self.trace_cost.size
        # x times this is on the scale of U and V.
        self.metric = np.concatenate([np.sqrt(self.count), np.repeat(self.beta.mean(axis=1), problem.size)])

    def point(self, dual: Values) -> Array:
        """The x of a dual point, with V shortened to fit the balls."""
        z = dual["V"].T / self.beta if len(self.beta) else self.beta
        z = z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1)
        return np.concatenate([dual["U"][self.i, self.j], z.ravel()])

    def interior(self) -> Array:
        """A point strictly inside every constraint."""
        V = np.zeros(self.beta.T.shape)
        feasible = self.point({"U": self.problem.feasible_dual(), "V": V})
        centre = self.point({"U": np.diag(self.problem.alpha.diagonal()) / 2, "V": V})
        share = 0.5
        while share and not np.isfinite(self.barrier(feasible + share * (centre - feasible), 1)):
            share /= 4
        return feasible + share / 2 * (centre - feasible)

    def cone(self, x: Array) -> Array:
        """U + beta I."""
        return self._U(x) + self.trace_cost

    def slacks(self, x: Array) -> Array:
        """The room left by each lower limit, upper limit and ball."""
        u, z = self._parts(x)
        return np.concatenate([u - self.lower, self.upper - u[self.capped], (1 - (z * z).sum(axis=1)) / 2])

    def slack_change(self, x: Array, direction: Array) -> Array:
        """The derivative of `slacks` along `direction`."""
        (_, z), (du, dz) = self._parts(x), self._parts(direction)
        return np.concatenate([du, -du[self.capped], -(z * dz).sum(axis=1)])

    def moved(self, x: Array, step: Array) -> Array:
        """x + step, but bending along a nearby sphere, which a straight step would soon cross."""
        result = x + step
        z, dz = self._parts(result)[1], self._parts(step)[1]
        squares = (z * z).sum(axis=1)
        straight = squares - (dz * dz).sum(axis=1)
        near = np.minimum(straight, (self._parts(x)[1] ** 2).sum(axis=1)) > 0.5
        z[near] *= np.sqrt(straight[near] / squares[near])[:, None]
        return result

    def barrier(self, x: Array, mu: float) -> float:
        """The objective less mu times the logarithm of every slack; infinite outside."""
        slacks, value = self.slacks(x), -logdet(self.problem.S + self._U(x))
        if not (slacks > 0).all() or not np.isfinite(value):
            return np.inf
        if self.step:
            Y, M = self._latent_terms(x)
            value += np.vdot(np.linalg.solve(M, Y), Y @ self.step.theta2)
        if self.has_cone:
            value -= self._cone_barrier(mu) * logdet(self.cone(x))
        return value - mu * np.log(slacks).sum()

    def complementarity(self, x: Array, multipliers: Multipliers) -> float:
        """The mean of slack × multiplier, which is mu on the central path."""
        floor = SMALLEST_CONE_BARRIER * self.problem.size
        cone = max(np.vdot(self.cone(x), multipliers.L) - 2 * floor, 0) if self.has_cone else 0
        return float(self.slacks(x) @ multipliers.scalars + cone) / self.n_constraints

    def variables(self, x: Array, L: Array | None = None) -> tuple[dict[str, Array], dict[str, Array]]:
        """The primal values that minimise the Lagrangian at x, and the dual point."""
        U = self._U(x)
        K = _inverse(self.problem.S + U)
        if self.step:
            Y, M = self._latent_terms(x)
            B = -np.linalg.solve(M, Y)
            W = B @ self.step.theta2
            return {"C": K + symmetric_part(W @ B.T), "B": B, "W": W}, {"U": U, "V": self._V(x)}
        return {"C": K + L, "L": L} if self.has_cone and L is not None else {"C": K}, {"U": U}

    def variables_after(self, x: Array, step: Array, L: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        """`variables` at x + step, to first order, so that the step cancels the rounding that it saw at x."""
        values, dU = self.variables(x, L)[0], self._U(step)
        K = _inverse(self.problem.S + self._U(x))
        change = {"C": -K @ dU @ K}
        if self.step:
            dB = -np.linalg.solve(self._latent_terms(x)[1], self._V(step) / 2 + dU @ values["B"])
            change = {"C": change["C"] + 2 * values["W"] @ dB.T, "B": dB, "W": dB @ self.step.theta2}
        moved = {name: value + change.get(name, 0) for name, value in values.items()}
        return moved, self.variables(x + step)[1]

    def projected_gradient(self, scaled: Array) -> Array:
        """How far a projected gradient step moves x = scaled / metric. It ignores the cone."""
        x = scaled / self.metric
        values, _ = self.variables(x)
        ascent = self.beta * values["W"].T if len(self.beta) else self.beta
        moved = x + np.concatenate([self._entries(values["C"]), ascent.ravel()]) / (2 * self.metric**2)
        u, z = self._parts(moved)
        np.maximum(u, self.lower, out=u)
        u[self.capped] = np.minimum(u[self.capped], self.upper)
        z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1)
        return scaled - moved * self.metric

    def multipliers(self, x: Array, mu: float, values: Values | None) -> Multipliers:
        """Those of the central path, plus those that primal `values` imply."""
        scalars = mu / self.slacks(x)
        L = self._cone_barrier(mu) * _inverse(self.cone(x)) if self.has_cone else self.trace_cost
        if values is not None:
            C = self._entries(values["C"])
            groups = np.linalg.norm(self.beta * values["W"].T, axis=1) if len(self.beta) else np.empty(0)
            scalars = np.maximum(scalars, np.concatenate([-C, C[self.capped], groups]))
            L = L + values.get("L", 0)
        return Multipliers(scalars, L)

    def newton_system(self, x: Array, multipliers: Multipliers, mu: float) -> tuple[Array, Array]:
        """The barrier's gradient, and its Hessian with the multipliers in place of mu / slack."""
        values, _ = self.variables(x, multipliers.L)
        K, n = self.problem.precision(values), self.n_entries
        hessian, gradient = np.zeros((x.size, x.size)), np.zeros(x.size)
        self._add_product(hessian, K / 2, K)
        gradient[:n] = -self._entries(K if self.has_cone else values["C"])
        if self.has_cone:
            inverse_cone = _inverse(self.cone(x))
            self._add_product(hessian, multipliers.L / 2, inverse_cone, both_orders=True)
            gradient[:n] -= self._cone_barrier(mu) * self._entries(inverse_cone)
        if self.step:
            self._add_latent_terms(x, values, gradient, hessian)
        slacks, z = self.slacks(x), self._parts(x)[1]
        limits = [n, n + len(self.capped)]
        push, weight = np.split(mu / slacks, limits), np.split(multipliers.scalars / slacks, limits)
        gradient[:n] -= push[0]
        gradient[self.capped] += push[1]
        gradient[n:] += (push[2][:, None] * z).ravel()
        hessian[np.arange(n), np.arange(n)] += weight[0]
        hessian[self.capped, self.capped] += weight[1]
        for ball, (column, bend) in enumerate(zip(z, multipliers.scalars[limits[1] :], strict=True)):
            at = slice(n + ball * len(column), n + (ball + 1) * len(column))
            hessian[at, at] += weight[2][ball] * np.outer(column, column) + bend * np.eye(len(column))
        return gradient, hessian

    def multiplier_step(self, x: Array, now: Multipliers, mu: float, direction: Array) -> Multipliers:
        """Where a full Newton step takes the multipliers, from slack × multiplier = mu."""
        scalars = (mu - now.scalars * self.slack_change(x, direction)) / self.slacks(x)
        if not self.has_cone:
            return Multipliers(scalars, now.L)
        # The very inverse that the Hessian used: another one's rounding would no longer cancel.
        L = _inverse(self.cone(x)) @ (
            self._cone_barrier(mu) * np.eye(len(now.L)) - self._U(direction) @ now.L
        )
        return Multipliers(scalars, symmetric_part(L))

    def _cone_barrier(self, mu: float) -> float:
        """The cone weighs as much as the whole box, or else the steps jam against it."""
        return max(mu * self.problem.size, SMALLEST_CONE_BARRIER)

    def _parts(self, x: Array) -> tuple[Array, Array]:
        return x[: self.n_entries], x[self.n_entries :].reshape(self.beta.shape)

    def _U(self, x: Array) -> Array:
        U = np.zeros_like(self.problem.S)
        U[self.i, self.j] = U[self.j, self.i] = x[: self.n_entries]
        return U

    def _V(self, x: Array) -> Array:
        assert self.step
        return (self.beta * self._parts(x)[1]).T if len(self.beta) else np.zeros_like(self.step.B0)

    def _entries(self, gradient: Array) -> Array:
        return self.count * gradient[self.i, self.j]

    def _latent_terms(self, x: Array) -> tuple[Array, Array]:
        assert self.step
        S = self.step.S
        return self._V(x) / 2 - S @ self.step.B0, S + self._U(x) + self.step.trace_weight * np.eye(len(S))

    def _add_latent_terms(self, x: Array, values: Values, gradient: Array, hessian: Array) -> None:
        assert self.step
        n, W, beta = self.n_entries, values["W"], self.beta.ravel()
        inverse_M = _inverse(self._latent_terms(x)[1])
        self._add_product(hessian, inverse_M, symmetric_part(W @ values["B"].T), both_orders=True)
        if beta.size:
            gradient[n:] = -beta * W.T.ravel()
            hessian[n:, n:] = np.kron(self.step.theta2 / 2, inverse_M) * beta * beta[:, None]
            mixed = (
                W[self.j, :, None] * inverse_M[self.i, None] + W[self.i, :, None] * inverse_M[self.j, None]
            )
            hessian[:n, n:] = mixed.reshape(n, beta.size) * beta * (self.count[:, None] / 2)
            hessian[n:, :n] = hessian[:n, n:].T

    def _add_product(self, hessian: Array, A: Array, B: Array, *, both_orders: bool = False) -> None:
        """Add the matrix of dU ↦ 2 tr(dU A dU B). Unless `both_orders`, A must be a multiple of B."""
        columns = [(A[:, self.i] * self.count, B[:, self.j]), (A[:, self.j] * self.count, B[:, self.i])]
        for first in range(0, self.n_entries, CHUNK):
            rows = slice(first, min(first + CHUNK, self.n_entries))
            i, j = self.i[rows], self.j[rows]
            total = sum(a[i] * b[j] + (a[j] * b[i] if both_orders else 0) for a, b in columns)
            hessian[rows, : self.n_entries] += total * (self.count[rows, None] / (1 + both_orders))
