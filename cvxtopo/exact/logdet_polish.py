"""Polish a conic solver's answer to a log-det problem.

Conic solvers give no exact zeros, gain their last digits slowly, and stall on ill-conditioned data.
`snap` sets to zero what the dual point says is zero. `settle` solves the optimality conditions from a
nearby point, cheaply. `refine` takes Newton steps along the central path of the dual problem, which
cost more but do not mind conditioning. Problems arrive normalised.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, eigvalsh
from scipy.optimize import root

from cvxtopo.arrays import Array
from cvxtopo.exact.logdet_dual import Dual, Multipliers
from cvxtopo.problems.base import Candidate, Values
from cvxtopo.problems.definite import cholesky, eigh, from_spectrum, inverse
from cvxtopo.problems.dilat import DiLatStep, column_norms
from cvxtopo.problems.logdet import LogDetProblem, symmetric_part
from cvxtopo.problems.precision import LatentPrecision
from cvxtopo.progress import track

# The root mean square, over nodes, of a residual that is the error of C, whose diagonal is near 1.
SETTLED = 1e-11
MAX_SETTLING_STEPS = 1000
# Where a constraint is tight with nothing pushing on it, the entry is zero but for that residual.
TIE = 10 * SETTLED
MAX_NEWTON_STEPS = 200
FIRST_BARRIER = 0.1
# The entries are off by about the barrier over their slack, even when the gap is already certified.
FINAL_BARRIER = 1e-14
# With this many unknowns the Newton steps take long enough to show their progress.
SMALLEST_TRACKED = 3000
# Below this mean of slack × multiplier the slacks are rounding.
SMALLEST_BARRIER = 1e-19
# The barrier function cannot show changes below this share of its size.
ROUNDING = 1e-12


def snap(problem: LogDetProblem, values: Values, dual: Values) -> Candidate:
    """Zero each entry, eigenvalue or column that is smaller than the slack of its dual constraint."""
    C, (lower, upper) = symmetric_part(values["C"]), problem.dual_box
    pairs = np.sqrt(np.abs(np.outer(C.diagonal(), C.diagonal())))
    U = np.clip(symmetric_part(dual["U"]), lower, upper)
    pushed = U + C / pairs**2
    on_face = np.where(C > 0, pushed >= upper, pushed <= lower)
    C = np.where(on_face & (np.abs(C) > TIE * pairs), C, 0)
    primal, dual = {"C": C}, {**dual, "U": np.clip(pushed, lower, upper)}
    if isinstance(problem, LatentPrecision):
        dual["U"] = U  # on the faces of the box it would leave the cone
        slack = (U + np.diag(problem.beta)) * pairs
        L = symmetric_part(values["L"])
        exact_rank = from_spectrum(*eigh(L / pairs - slack)) * pairs
        # Where K is very ill-conditioned, even the tiny eigenvalues of L matter to it.
        cost = problem.objective({"C": C, "L": exact_rank}) - problem.objective({"C": C, "L": L})
        primal["L"] = L if cost > TIE * problem.size and cholesky(L) is not None else exact_rank
    if isinstance(problem, DiLatStep):
        W = values["W"]
        if problem.beta.any():
            slack = 1 - column_norms(dual["V"] / problem.beta)
            W = W * (column_norms(W / np.sqrt(pairs.diagonal())[:, None]) > np.maximum(slack, TIE))
        primal |= {"B": problem.B_of(W), "W": W}
    return Candidate(primal, dual)


def settle(problem: LogDetProblem, rough: Candidate) -> Candidate | None:
    """Solve "a projected gradient step on the dual goes nowhere". None if that fails or has no projection."""
    dual = Dual(problem)
    if dual.has_cone or rough.dual is None:
        return None
    x = dual.point(rough.dual)
    if x.size:
        options = {"fatol": SETTLED * problem.size**0.5, "ftol": 0, "maxfev": MAX_SETTLING_STEPS}
        try:
            with np.errstate(all="ignore"):
                found = root(dual.projected_gradient, x * dual.metric, method="df-sane", options=options)
        except LinAlgError:
            return None
        if not found.success:
            return None
        x = found.x / dual.metric
    return snap(problem, *dual.variables(x))


def refine(problem: LogDetProblem, rough: Candidate | None, gap: float) -> Iterator[tuple[Candidate, bool]]:
    """Ever better answers, each with whether its entries are final. `gap` is that of `rough`.

    Near the end of the path, a step with no barrier lands on the zeros. Merely snapping to them would
    be an error that an ill-conditioned K magnifies.
    """
    dual = Dual(problem)
    x, multipliers, mu = _start(dual, rough, gap)
    ceiling = FIRST_BARRIER
    steps = range(MAX_NEWTON_STEPS if x.size else 0)
    for _ in track(steps, "Newton steps") if x.size >= SMALLEST_TRACKED else steps:
        if (newton := _newton_step(dual, x, multipliers, mu)) is None:
            break
        direction, target, slope = newton
        x, length = _line_search(dual, x, direction, slope, mu)
        multipliers, dual_length = _toward(multipliers, target)
        progress, mean = min(length, dual_length), dual.complementarity(x, multipliers)
        if mean < FINAL_BARRIER and (newton := _newton_step(dual, x, multipliers, 0)):
            yield snap(problem, *dual.variables_after(x, newton[0], newton[1].L)), True
        yield snap(problem, *dual.variables(x, multipliers.L)), mean < FINAL_BARRIER
        if progress == 0 or mean < SMALLEST_BARRIER:
            return
        if progress > 0.9 and -slope < min(1, dual.n_constraints * mu):
            ceiling = mu / 2  # this point of the path was reached, so never come back to it
        mu = min(ceiling, _next_barrier(mean, progress, -slope, dual.n_constraints))
    yield snap(problem, *dual.variables(x, multipliers.L)), True


def _newton_step(
    dual: Dual, x: Array, multipliers: Multipliers, mu: float
) -> tuple[Array, Multipliers, float] | None:
    """The direction, where it takes the multipliers, and the barrier's slope along it."""
    gradient, hessian = dual.newton_system(x, multipliers, mu)
    try:
        direction = -cho_solve(cho_factor(hessian.T, overwrite_a=True, check_finite=False), gradient)
    except LinAlgError:
        return None
    return direction, dual.multiplier_step(x, multipliers, mu, direction), float(gradient @ direction)


def _next_barrier(mean: float, progress: float, decrement: float, n_constraints: int) -> float:
    """Lower the barrier fast near the path. Far from it, that would jam the steps against the constraints."""
    lowered = mean * max((1 - progress) ** 2, min(0.1, mean**0.25), 0.02)
    if progress < 0.5 or decrement > 1:
        return max(lowered, min(2 * mean, 10 * decrement / n_constraints))
    return max(lowered, min(mean, decrement / n_constraints / 15))


def _start(dual: Dual, rough: Candidate | None, gap: float) -> tuple[Array, Multipliers, float]:
    """Pull the rough dual point inside by about its own error, which is the root of the gap."""
    x, share = dual.interior(), 1.0
    if rough is not None and rough.dual is not None:
        guess, share = dual.point(rough.dual), max(gap**0.5, 1e-6)
        while share < 1 and not np.isfinite(dual.barrier(guess + share * (x - guess), 1)):
            share *= 10
        x = guess + min(share, 1) * (x - guess)
    mu = min(share, 1) ** 1.5 * FIRST_BARRIER
    return x, dual.multipliers(x, mu, rough.values if rough is not None and share < 1 else None), mu


def _line_search(dual: Dual, x: Array, direction: Array, slope: float, mu: float) -> tuple[Array, float]:
    length = min(1.0, _room(dual.slacks(x), dual.slack_change(x, direction)))
    if dual.has_cone:
        length = min(length, _cone_room(dual.cone(x), dual.cone(x + direction) - dual.cone(x)))
    level = dual.barrier(x, mu)
    level += ROUNDING * (abs(level) + dual.problem.size)
    while length > ROUNDING:
        trial = dual.moved(x, length * direction)
        if dual.barrier(trial, mu) <= level + length * slope / 100:
            return trial, length
        length /= 2
    return x, 0.0


def _toward(now: Multipliers, target: Multipliers) -> tuple[Multipliers, float]:
    scalars, L = target.scalars - now.scalars, target.L - now.L
    length = min(1.0, _room(now.scalars, scalars), _cone_room(now.L, L) if L.size else 1.0)
    return Multipliers(now.scalars + length * scalars, now.L + length * L), length


def _room(positive: Array, change: Array) -> float:
    """The step that uses up all but a little of the distance to zero."""
    return 0.995 / max(float((-change / positive).max(initial=0)), 0.5)


def _cone_room(matrix: Array, change: Array) -> float:
    try:
        return 0.98 / max(-eigvalsh(change, matrix)[0], 0.5)
    except LinAlgError:
        return 0.0


def without_trace_cost(problem: LatentPrecision) -> Candidate | None:
    """With beta = 0 and a free diagonal the dual is the point U = 0, and L takes up every edge."""
    if (problem.alpha.diagonal() + problem.beta).any() or (K := inverse(problem.S)) is None:
        return None
    C = np.diag(np.abs(K).sum(axis=0))
    return Candidate({"C": C, "L": C - K}, {"U": np.zeros_like(K)})
