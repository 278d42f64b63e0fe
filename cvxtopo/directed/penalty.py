"""Choosing `lam` from the data: a short grid around the level of sampling noise, judged by BIC."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cvxtopo.arrays import EPS, Array
from cvxtopo.directed.segments import Segments
from cvxtopo.problems.criteria import Fit

# Multiples of the noise level. Shrinkage biases dense graphs, whose best penalty lies well below it.
GRID = 2.0 ** np.arange(2, -6, -1)


def noise_level(segments: Segments, H: Array, *, l1_fit: bool) -> float:
    """The `lam` that balances one standard deviation of the misfit's slope in a typical entry of H.

    At the true H, residual [n, k] of segment m has variance d_mn d_mk / L_m. The l1 fit sees its sign alone.
    """
    fit, others = Fit(segments.covariances, H), 1 - np.eye(len(H))
    if l1_fit:
        variances = others @ np.sum(fit.mixed**2, axis=0)
    else:
        spread = others @ (fit.variances[:, :, None] * fit.mixed**2)
        variances = np.einsum("mn,mnj->nj", fit.variances / segments.counts[:, None], spread)
    return 2 * float(np.sqrt(np.median(np.abs(variances[others > 0]))))


def bic(segments: Segments, H: Array, n_edges: int) -> float:
    """Gaussian BIC up to a constant, with the input variances fitted per segment.

    H is taken before its threshold: cutting weights without a refit would count most against light penalties.
    """
    counts = segments.counts
    variances = np.einsum("mij,ij->mi", H @ segments.covariances, H)
    # A short segment has null directions, in which a row's variance is rounding.
    variances = np.maximum(variances, np.sqrt(EPS) * (segments.weights @ variances))
    deviance = counts @ np.log(variances).sum(axis=1) - 2 * counts.sum() * np.linalg.slogdet(H)[1]
    return float(deviance + np.log(counts.sum()) * n_edges)


def penalty_path(lams: Sequence[float], graphs: Sequence[Array], scores: Sequence[float]) -> pd.DataFrame:
    """The estimators' `path_`. The lowest score is chosen, and among equals the first."""
    path = pd.DataFrame({"lam": lams, "n_edges": [np.count_nonzero(A) for A in graphs], "score": scores})
    return path.assign(chosen=path.index == np.argmin(scores))


def chosen_lam(path: pd.DataFrame) -> float:
    """The penalty of the row that `penalty_path` marked."""
    return float(path.loc[path["chosen"], "lam"].iloc[0])


def describe_penalty(lam: float, *, chosen: bool) -> str:
    """A line for `summary()`."""
    return f"Penalty: lam = {lam:.4g}" + (", chosen from the data." if chosen else ".")
