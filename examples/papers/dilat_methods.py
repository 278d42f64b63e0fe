"""The five methods, by default and with penalties tuned against the truth.

Tuning works on the sample covariance, where the generator has put all nodes on one scale.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import cvxtopo as ct
from cvxtopo.metrics import jaccard_error
from cvxtopo.simulate import SubgraphData
from cvxtopo.solving import solve_quietly

ALPHAS = 0.8 / 1.2 ** np.arange(-6, 34)
# LV-GGM's beta over its alpha.
RATIOS = np.geomspace(1.4, 30, 10)
# A path ends once its surplus of edges alone puts it this far behind the best point so far.
HOPELESS = 0.1
# LV-GGM's paths also end at this many standard errors. Below it, a fit is slow and keeps only noise.
LEAST_ALPHA = 0.3
# Enough to settle the edges, which is all that tuning looks at.
CONVEX = {"tol": 1e-6, "max_iter": 300}
ROUGH = {"tol": 1e-2, "max_iter": 10}

DEFAULTS: dict[str, Callable[[SubgraphData], Any]] = {
    "GLasso": lambda case: ct.GLasso(),
    "EM-GLasso": lambda case: ct.EMGLasso(),
    "GenLap": lambda case: ct.GenLap(),
    "LV-GGM": lambda case: ct.LVGGM(),
    "DiLat-GGM": lambda case: ct.DiLatGGM(case.theta2),
    "DiLat-GGM with identity": lambda case: ct.DiLatGGM(np.eye(len(case.theta2))),
}


def error_of(estimator: Any, case: SubgraphData) -> float:
    with warnings.catch_warnings(action="ignore", category=ct.ConvergenceWarning):
        return jaccard_error(estimator.fit(case.X).sparse_precision_, case.C)


def convex_errors(method: str, case: SubgraphData) -> np.ndarray:
    """The error at each ratio and alpha. A path that ends early keeps its last value."""
    S, n_true = np.cov(case.X.T), np.count_nonzero(np.triu(case.C, 1))
    errors = np.ones((len(RATIOS) if method == "LV-GGM" else 1, len(ALPHAS)))
    for path, ratio in zip(errors, RATIOS, strict=False):
        solution = None
        for step, alpha in enumerate(ALPHAS):
            solution = solve_quietly(_problem(method, S, alpha, ratio), "fast", start=solution, **CONVEX)
            path[step] = jaccard_error(solution.values["C"], case.C)
            bound = 1 - n_true / max(np.count_nonzero(np.triu(solution.values["C"], 1)), 1)
            in_noise = method == "LV-GGM" and alpha * np.sqrt(len(case.X)) < LEAST_ALPHA
            if in_noise or bound > errors.min() + HOPELESS:
                path[step + 1 :] = path[step]
                break
    return errors


def tuned_lvggm(case: SubgraphData) -> ct.LVGGM:
    ratio, alpha = np.unravel_index(convex_errors("LV-GGM", case).argmin(), (len(RATIOS), len(ALPHAS)))
    return ct.LVGGM(ALPHAS[alpha], ALPHAS[alpha] * RATIOS[ratio])


def tuned_glasso(case: SubgraphData) -> ct.GLasso:
    return ct.GLasso(ALPHAS[convex_errors("GLasso", case).argmin()])


def searched_error(method: str, case: SubgraphData) -> float:
    """The two non-convex methods are too slow for a full grid: walk downhill on a coarser one."""

    @cache
    def error(first: int, second: int) -> float:
        alpha = 0.2 * 1.35**first
        if method == "DiLat-GGM":
            return error_of(ct.DiLatGGM(case.theta2, alpha, 0.8 * 1.7**second, **ROUGH), case)
        return error_of(ct.EMGLasso(alpha, max(1 + second, 1), **ROUGH), case)

    here = (0, 0)
    while error(*here) > 0:
        around = ((here[0] + a, here[1] + b) for a, b in ((-1, 0), (1, 0), (0, 1), (0, -1), (-1, -1), (1, 1)))
        better = next((point for point in around if error(*point) < error(*here)), None)
        if better is None:
            break
        here = better
    return error(*here)


def _problem(method: str, S: np.ndarray, alpha: float, ratio: float) -> Any:
    if method == "LV-GGM":
        return ct.LatentPrecision(S, alpha, alpha * ratio)
    return {"GLasso": ct.SparsePrecision, "GenLap": ct.LaplacianPrecision}[method](S, alpha)
