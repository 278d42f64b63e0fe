"""One fit at given penalties, in the form that all undirected methods share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import getitem, truediv
from typing import Any, Protocol, Self

import numpy as np

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.problems.definite import logdet, unit_diagonal
from cvxtopo.problems.logdet import relative_to_diagonal, symmetric_part
from cvxtopo.problems.solution import Solution

# Smaller eigenvalues of L, relative to the diagonal of C, are the solver's error.
_NEGLIGIBLE_EIGENVALUE = 1e-6


@dataclass(frozen=True, eq=False)
class Fit:
    """The precision of the observed nodes is `K = C − L`, with C sparse and L of low rank."""

    C: Array
    history: Sequence[Mapping[str, float]]
    n_iter: int
    converged: bool
    L: Array | None = None
    rank: int = 0
    B: Array | None = None
    W: Array | None = None
    """Where L is `B T Bᵀ`: B, and `B T` with its exact zeros."""
    warm: Any = None
    """What starts the same method at nearby penalties."""

    @classmethod
    def of_solution(cls, solution: Solution) -> Self:
        """The answer to one convex problem, whose measure of optimality is its certified gap."""
        C, L = solution.values["C"], solution.values.get("L")
        gap = np.nan if solution.gap is None else solution.gap
        history = [{"objective": solution.objective, "stationarity": gap, "gap": gap}]
        rank = 0 if L is None else _rank(L, C)
        return cls(C, history, max(solution.n_iter, 1), solution.converged, L, rank, warm=solution)

    @classmethod
    def of_factors(
        cls, C: Array, B: Array, W: Array, history: Sequence[Mapping[str, float]], converged: bool
    ) -> Self:
        """The end of an outer loop over C and B, whose `history` includes the start."""
        L = symmetric_part(W @ B.T)
        return cls(C, history, len(history) - 1, converged, L, _rank(L, C), B, W, {"C": C, "B": B})

    @property
    def K(self) -> Array:
        return self.C if self.L is None else self.C - self.L

    @property
    def n_edges(self) -> int:
        return (int(np.count_nonzero(self.C)) - len(self.C)) // 2

    def without_latent_nodes(self) -> Self:
        """This fit of a plain graph, as that of a model that could have had hidden nodes."""
        return replace(self, L=np.zeros_like(self.C), B=np.zeros((len(self.C), 0)), warm=None)

    def reordered(self, order: Indices) -> Self:
        """This fit with its nodes taken in `order`."""
        pairs = np.ix_(order, order)
        return self._changed({"C": pairs, "L": pairs, "B": order, "W": order}, getitem)

    def in_units(self, scale: Array) -> Self:
        """This fit of columns divided by `scale`, as a fit of the columns themselves."""
        pairs, rows = np.outer(scale, scale), scale[:, None]
        return self._changed({"C": pairs, "L": pairs, "B": rows, "W": rows}, truediv)

    def _changed(self, operands: Mapping[str, Any], operation: Callable[[Any, Any], Any]) -> Self:
        present = {name: value for name in operands if (value := getattr(self, name)) is not None}
        changed = {name: operation(value, operands[name]) for name, value in present.items()}
        return replace(self, warm=None, **changed)


class Method(Protocol):
    """Fits `S`. `latent` is the method's second parameter, if it has one: `beta` or `n_latent`."""

    def __call__(self, S: Array, alpha: Any, latent: Any, start: Any) -> Fit: ...


def _rank(L: Array, C: Array) -> int:
    """The rank of the latent part, beyond the solvers' error."""
    return int(np.sum(np.linalg.eigvalsh(relative_to_diagonal(L, C)) > _NEGLIGIBLE_EIGENVALUE))


def edges_of(C: Array) -> Mask:
    """The non-zeros off the diagonal."""
    present = C != 0
    np.fill_diagonal(present, False)
    return present


def latent_parameter_count(n_nodes: int, rank: int) -> int:
    """The dimension of the positive semidefinite matrices of this rank."""
    return rank * n_nodes - rank * (rank - 1) // 2


def deviance(S: Array, K: Array) -> float:
    """`tr(S K) − logdet K`: twice the negative log-likelihood per sample, less a constant."""
    return float(np.vdot(S, K)) - logdet(K)


def partial_correlations(C: Array) -> Array:
    """`−C_ij / √(C_ii C_jj)`, with ones on the diagonal."""
    correlations = 0.0 - unit_diagonal(C)
    np.fill_diagonal(correlations, 1)
    return correlations
