"""Fits that do not depend on the order or the former units of standardised columns.

Among the local minima of a non-convex fit, rounding can decide. So the fit is shown the same bits each time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.undirected.canonical import canonical
from cvxtopo.undirected.fit import Fit, Method

# Keeps a nearly singular correlation definite after it is rounded.
_RIDGE = 1e-8
# Further digits of a standardised number depend on the units that it came in.
UNIT_FREE_DECIMALS = 11


def fit_canonically(R: Array, fit_of: Callable[[Array], Fit]) -> Fit:
    """`fit_of(R)`, computed on a rounded R in its canonical order. `warm` stays in that order."""
    rounded, order = canonical(R)
    fit = fit_of(rounded + _RIDGE * np.eye(len(R)))
    return replace(fit.reordered(np.argsort(order)), warm=fit.warm)


@dataclass(frozen=True)
class Canonical:
    """`method` through `fit_canonically`, for penalties that are numbers and starts that it gave itself."""

    method: Method

    def __call__(self, S: Array, alpha: Any, latent: Any, start: Any) -> Fit:
        alpha, latent = round(alpha, UNIT_FREE_DECIMALS), round(latent, UNIT_FREE_DECIMALS)
        return fit_canonically(S, lambda R: self.method(R, alpha, latent, start))
