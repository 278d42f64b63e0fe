"""The exact path for the row problems: remove the units, solve in CVXPY, polish."""

import numpy as np

from cvxtopo.errors import SizeLimitError
from cvxtopo.exact.conic import run
from cvxtopo.exact.row_models import reduced_row
from cvxtopo.exact.row_polish import polish_l1_fit, polish_squared_fit
from cvxtopo.problems.base import Candidate
from cvxtopo.problems.rows import RowProblem
from cvxtopo.threads import blas_threads_for

# At these sizes the exact path takes up to some tens of seconds.
MOST_FREE_ENTRIES = {2: 1000, 1: 300}  # by the degree of the fit
MOST_L1_CELLS = 1_000_000

# The conic solver only has to reveal the active set; polishing supplies the remaining digits.
ACCURACY = {"clarabel": 1e-9, "scs": 1e-7}
# On a linear program SCS gains almost nothing after its first thousand iterations.
ITERATIONS = {"clarabel": 200, "scs": 1000}


def solve(
    problem: RowProblem, *, tol: float, start: Candidate | None, max_iter: int | None, conic: str | None
) -> Candidate:
    """Solve to rounding, whatever `tol` is, unless the caller's `max_iter` stops the conic solver."""
    _refuse_if_too_large(problem)
    row, conic = problem.reduced, conic or "clarabel"
    if row.size == 0:
        return problem.candidate(np.zeros(0))
    model = reduced_row(row)
    limit = min(max_iter or ITERATIONS[conic], ITERATIONS[conic])
    statistics = run(model, conic, accuracy=ACCURACY[conic], max_iter=limit).solver_stats
    n_iter = (statistics and statistics.num_iters) or 0
    found = model.variables["x"].value
    x = np.zeros(row.size) if found is None or not np.isfinite(found).all() else np.asarray(found)
    if n_iter == limit < ITERATIONS[conic]:
        return problem.candidate(x, n_iter=n_iter)
    polish = polish_squared_fit if row.degree == 2 else polish_l1_fit
    with blas_threads_for(row.size):
        return problem.candidate(*polish(row, x), n_iter=n_iter)


def _refuse_if_too_large(problem: RowProblem) -> None:
    rows, free = len(problem.W), problem.size - len(problem.fixed)
    if free > (most := MOST_FREE_ENTRIES[problem.degree]):
        reason = f"{most} free entries, and this problem has {free}"
    elif problem.degree == 1 and rows * free > MOST_L1_CELLS:
        reason = f"{MOST_L1_CELLS:,} cells in the free columns of W, and this problem has {rows * free:,}"
    else:
        return
    raise SizeLimitError(
        f'the exact path of {type(problem).__name__} takes at most {reason}; use solver="fast", '
        "whose answers are certified too"
    )
