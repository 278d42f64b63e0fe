"""The quickest method for LatentPrecision: minimise over L in closed form, and sweep over C.

Let (λ, y) be the eigenpairs of (S − beta I) C with λ > 1, scaled to yᵀC y = 1. For that C the best L
is Σ (1 − 1/λ) (C y)(C y)ᵀ, and the hidden nodes explain the part M = Σ (λ − 1) y yᵀ of the covariance.
At the optimum C solves the graphical lasso on S − M. So the method iterates on M, with Anderson
acceleration, at one partial eigendecomposition a round. Where that does not converge, ADMM takes over.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import LinAlgError, eigh

from cvxtopo.arrays import Array
from cvxtopo.fast import logdet_admm
from cvxtopo.fast.anderson import Anderson
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.definite import inverse
from cvxtopo.problems.logdet import symmetric_part
from cvxtopo.problems.precision import LatentPrecision, SparsePrecision
from cvxtopo.threads import blas_threads_for

# Below this order the calls cost more than the arithmetic, and ADMM makes fewer.
SMALLEST_ORDER = 60
# About what ADMM's whole solve costs.
MAX_ROUNDS = 50
# A problem that needs more is ill-conditioned enough for single precision to hold it back.
SINGLE_PRECISION_ROUNDS = 15
SWEEPS_PER_ROUND = 2
# Bringing U into the cone loosens the bound about this much.
GAP_PER_SQUARED_ERROR = 5


def solve(
    problem: LatentPrecision, *, tol: float, start: Candidate | None, max_iter: int | None
) -> Candidate:
    """Iterate until the certified gap is at most `tol`. `max_iter` limits rounds plus ADMM iterations."""
    if problem.size < SMALLEST_ORDER or not problem.beta or (start is not None and start.state is not None):
        return logdet_admm.solve(problem, tol=tol, start=start, max_iter=max_iter)
    limit = max_iter or logdet_admm.MAX_ITER
    with blas_threads_for(problem.size):
        answer, used = _alternate(problem, tol, start, min(MAX_ROUNDS, limit - 1))
    if answer is not None and logdet_admm.gap_of(problem, answer) <= tol:
        return answer
    answer = logdet_admm.solve(problem, tol=tol, start=answer or start, max_iter=limit - used)
    return replace(answer, n_iter=used + answer.n_iter)


def _alternate(
    problem: LatentPrecision, tol: float, start: Candidate | None, limit: int
) -> tuple[Candidate | None, int]:
    """The last answer that was graded, and the rounds used."""
    from cvxtopo.fast.glasso import Forecast, Sweeps, working_precision  # small problems never load numba

    dtype, pairs = working_precision(problem, tol), np.outer(problem.node_scale, problem.node_scale)
    S, alpha = problem.S * pairs, problem.alpha * pairs
    excess = S - np.diag(problem.beta * pairs.diagonal())
    C = np.eye(problem.size) if start is None else symmetric_part(start.values["C"]) / pairs
    covariance = None if start is None else inverse(C)
    anderson, forecast, answer, n_rounds = Anderson(5), Forecast(tol, dtype), None, 0
    try:
        M = _hidden_part(excess.astype(dtype), C)[0]
        for n_rounds in range(1, limit + 1):
            if n_rounds > SINGLE_PRECISION_ROUNDS:
                dtype = np.float64
            if not ((S - M).diagonal() + alpha.diagonal()).min() > 0:
                break
            sweeps = Sweeps(SparsePrecision.unchecked(S - M, alpha), dtype)
            if covariance is not None:
                sweeps.start_at(C, covariance)
            for _ in range(SWEEPS_PER_ROUND):
                if np.isnan(moved := sweeps.sweep()):
                    return answer, n_rounds
            C, U = sweeps.read()
            covariance = sweeps.problem.S + U
            explained, root = _hidden_part(excess.astype(dtype), C)
            step = explained - M
            moved += float(np.vdot(step, step)) / problem.size
            if forecast.near(GAP_PER_SQUARED_ERROR * moved) or n_rounds == limit:
                values = {"C": C * pairs, "L": root @ root.T * pairs}
                answer = logdet_admm.graded(problem, values, {"U": U / pairs}, n_rounds)
                if (gap := logdet_admm.gap_of(problem, answer)) <= tol:
                    break
                forecast.missed(gap)
            M = anderson.advance(M, step)
    except LinAlgError:  # C is not positive definite
        pass
    return answer, n_rounds


def _hidden_part(excess: Array, C: Array) -> tuple[Array, Array]:
    """M, and a root of L. `excess` is S − beta I, in the precision to work in."""
    values, vectors = eigh(
        excess, C.astype(excess.dtype), type=2, subset_by_value=(1, np.inf), check_finite=False
    )
    values = np.maximum(values.astype(float), 1)
    root = vectors * np.sqrt(values - 1)
    return root @ root.T, C @ root / np.sqrt(values)
