"""One fit at given penalties, in the form that all undirected methods share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from cvxtopo.arrays import Array, Mask
from cvxtopo.problems.definite import logdet, unit_diagonal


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

    @property
    def K(self) -> Array:
        return self.C if self.L is None else self.C - self.L

    @property
    def edges(self) -> Mask:
        present = self.C != 0
        np.fill_diagonal(present, False)
        return present

    @property
    def n_edges(self) -> int:
        return (int(np.count_nonzero(self.C)) - len(self.C)) // 2

    @property
    def n_latent_parameters(self) -> int:
        """The dimension of the positive semidefinite matrices of L's rank."""
        return self.rank * len(self.C) - self.rank * (self.rank - 1) // 2

    def in_units(self, scale: Array) -> Self:
        """This fit of columns divided by `scale`, as a fit of the columns themselves."""
        pairs, rows = np.outer(scale, scale), scale[:, None]
        units = {"C": pairs, "L": pairs, "B": rows, "W": rows}
        present = {name: value for name in units if (value := getattr(self, name)) is not None}
        return replace(self, warm=None, **{name: value / units[name] for name, value in present.items()})


class Method(Protocol):
    """Fits `S`. `latent` is the method's second parameter, if it has one: `beta` or `n_latent`."""

    def __call__(self, S: Array, alpha: Any, latent: Any, start: Any) -> Fit: ...


def deviance(S: Array, K: Array) -> float:
    """`tr(S K) − logdet K`: twice the negative log-likelihood per sample, less a constant."""
    return float(np.vdot(S, K)) - logdet(K)


def partial_correlations(C: Array) -> Array:
    """`−C_ij / √(C_ii C_jj)`, with ones on the diagonal."""
    correlations = 0.0 - unit_diagonal(C)
    np.fill_diagonal(correlations, 1)
    return correlations
