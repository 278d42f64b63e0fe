"""The Gaussian likelihood fit of C and W on given supports, by damped Newton steps."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, lapack

from cvxtopo import progress
from cvxtopo.arrays import EPS, Array
from cvxtopo.problems.definite import inverse, logdet, smallest_eigenvalue

# The start's precision is lifted to this smallest eigenvalue, well inside the domain.
_MARGIN = 0.05
# A rough fit decides which links stay: those above this many standard errors of an edge.
_ROUGH_TOL, _ROUGH_STEPS, _WEAKEST_LINK_Z = 1e-4, 15, 0.5
_SUFFICIENT_DECREASE, _MOST_HALVINGS = 1e-4, 40
# The Hessian is filled this many rows at a time, which keeps the temporaries small.
_BLOCK = 256


@dataclass(frozen=True, eq=False)
class Refit:
    """X = [C, W], half the ridge's slope in each entry, and each iterate's objective and stationarity."""

    X: Array
    l1_weights: Array
    history: list[tuple[float, float]]


def refit(S: Array, T: Array, start: Array, n_samples: float, *, tol: float, max_iter: int) -> Refit:
    """Minimise −logdet K + tr(S K) + a ridge over C's diagonal and the non-zeros of `start`.

    K = C − W T⁻¹ Wᵀ, and S is scaled so that K's diagonal is near 1. The ridge is a Gaussian prior:
    of variance 1 on edges, and as wide as the start's links on links. Links that it pulls to nothing,
    such as a hidden node's only one, are dropped. Stationarity is the largest slope in any one
    entry, over the root of that entry's Fisher information.
    """
    n, start = len(S), start.copy()
    links = start[:, n:][start[:, n:] != 0]
    ridge = np.full(start.shape[1], 1 / n_samples)
    ridge[n:] /= np.mean(links**2) if len(links) else 1
    T_inverse = np.asarray(np.linalg.inv(T))
    rough = _minimise(_Likelihood(S, T_inverse, start, ridge), start, _ROUGH_TOL, _ROUGH_STEPS)
    start[:, n:] *= np.abs(rough.X[:, n:]) * np.sqrt(n_samples) > _WEAKEST_LINK_Z
    return _minimise(_Likelihood(S, T_inverse, start, ridge), start, tol, max_iter)


def _minimise(fit: "_Likelihood", start: Array, tol: float, max_iter: int) -> Refit:
    x = fit.feasible(start)
    value, history = fit.value(x), []
    for _ in progress.track(range(max_iter + 1), "Refitting", None):
        gradient, information = fit.slope(x)
        history.append((value, float(np.max(np.abs(gradient) / np.sqrt(information)))))
        if history[-1][1] <= tol or len(history) > max_iter:
            break
        step = fit.newton_step(x, gradient)
        for _ in range(_MOST_HALVINGS):
            moved = x + step + fit.bend(step)
            if (trial := fit.value(moved)) <= value + _SUFFICIENT_DECREASE * gradient @ step + fit.rounding:
                break
            step /= 2
        else:
            break
        x, value = moved, trial
    return Refit(fit.unpack(x), fit.unpack(fit.ridge * np.abs(x)), history)


class _Likelihood:
    """The objective in the free entries x. Entry (i, j) moves K along eᵢ uⱼᵀ + uⱼ eᵢᵀ, for U = [I, −B].

    On C's diagonal x therefore holds half the entry.
    """

    def __init__(self, S: Array, T_inverse: Array, start: Array, ridge: Array) -> None:
        self._S, self._T_inverse, self._shape = S, T_inverse, start.shape
        self._rows, self._columns = np.nonzero(np.triu(start) + np.eye(*start.shape))
        self._on_diagonal = self._rows == self._columns
        self.ridge = ridge[self._columns] * ~self._on_diagonal
        self.rounding = 16 * EPS * len(S) * max(1.0, S.max())
        self._damping = 0.0

    def unpack(self, x: Array) -> Array:
        X = np.zeros(self._shape)
        X[self._rows, self._columns] = x
        X[:, : len(X)] += X[:, : len(X)].T.copy()
        return X

    def feasible(self, start: Array) -> Array:
        """The entries of `start`, with a diagonal that puts K inside the domain."""
        x = start[self._rows, self._columns]
        K = self._precision(x)[0]
        diagonal = 1 - K.diagonal()
        x[self._on_diagonal] = (diagonal + max(0, _MARGIN - smallest_eigenvalue(K + np.diag(diagonal)))) / 2
        return x

    def value(self, x: Array) -> float:
        K = self._precision(x)[0]
        return float(np.vdot(self._S, K) - logdet(K) + self.ridge @ x**2)

    def slope(self, x: Array) -> tuple[Array, Array]:
        """The gradient, and the diagonal of the Fisher information."""
        K, U = self._precision(x)
        covariance, i, j = inverse(K), self._rows, self._columns
        assert covariance is not None
        mixed = covariance @ U
        self._moments = covariance, mixed, U.T @ mixed
        information = covariance[i, i] * self._moments[2][j, j] + mixed[i, j] ** 2 + self.ridge
        return 2 * ((self._S @ U - mixed)[i, j] + self.ridge * x), 2 * information

    def newton_step(self, x: Array, gradient: Array) -> Array:
        """The step at the last `slope`, damped until the Hessian is definite."""
        self._damping = self._damping / 4
        while True:
            factor, failed = lapack.dpotrf(self._hessian(x).T, lower=True, overwrite_a=True, clean=False)
            if not failed:
                return -cho_solve((factor, True), gradient, check_finite=False)
            self._damping = max(4 * self._damping, self.ridge.max() / 16, EPS)

    def bend(self, step: Array) -> Array:
        """The change of C that keeps K straight on C's support; else steps crawl along a curved valley."""
        W = self.unpack(step)[:, len(self._S) :]
        second_order = np.hstack([W @ self._T_inverse @ W.T, np.zeros(W.shape)])
        return np.asarray(second_order[self._rows, self._columns] / (1 + self._on_diagonal))

    def _hessian(self, x: Array) -> Array:
        covariance, mixed, atoms = self._moments
        i, j, n = self._rows, self._columns, len(self._S)
        # Along the bent path, only the ridge feels the second-order term on C's support.
        support = self.unpack(np.ones(len(x)))[:, :n] != 0
        misfit = np.where(support, self.unpack(self.ridge * x)[:, :n], covariance - self._S)
        hidden = np.zeros(atoms.shape)
        hidden[n:, n:] = self._T_inverse
        hessian = np.empty((len(i), len(i)))
        for first in range(0, len(i), _BLOCK):
            block = slice(first, first + _BLOCK)
            a, b = i[block], j[block]
            hessian[block] = 2 * (
                covariance[a][:, i] * atoms[b][:, j]
                + mixed[a][:, j] * mixed.T[b][:, i]
                + misfit[a][:, i] * hidden[b][:, j]
            )
        hessian[np.diag_indices(len(i))] += 2 * (self.ridge + self._damping)
        return hessian

    def _precision(self, x: Array) -> tuple[Array, Array]:
        C, W = np.hsplit(self.unpack(x), [len(self._S)])
        B = W @ self._T_inverse
        return C - B @ W.T, np.hstack([np.eye(len(C)), -B])
