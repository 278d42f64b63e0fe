"""The usual mistakes, each tried on a failed answer until one explains it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cvxtopo.arrays import Array, real_array
from cvxtopo.errors import InputError
from cvxtopo.problems.base import Problem, Values
from cvxtopo.problems.dilat import DiLatStep
from cvxtopo.problems.rows import RowProblem
from cvxtopo.verification.evidence import UNEXPLAINED_GAP, Diagnosis, Failure
from cvxtopo.verification.factors import penalty_factor
from cvxtopo.verification.geometry import distance
from cvxtopo.verification.other_problems import other_problems
from cvxtopo.verification.reference import Reference

# An answer has to be this far along from a cold start before it is called unfinished rather than wrong.
UNFINISHED_PROGRESS = 0.1
# The share of the distance to the reference that a predicted wrong answer may leave.
UNEXPLAINED_DISTANCE = 1e-2
# Each fixed entry that is tried alone costs a solve.
MOST_ENTRIES_TRIED = 8
# The share of the violated optimality condition that another grouping may leave.
UNEXPLAINED_RESIDUAL = 0.05
# Fewer decimals may be exact values, and more are lost in a solver's tolerance.
FEWEST_DECIMALS, MOST_DECIMALS = 2, 8

_TRANSPOSED = Diagnosis("transposed", "B is transposed: its rows are observed nodes, its columns latent ones")


def diagnose(reference: Reference, given: Values) -> Diagnosis | None:
    """The first usual mistake that explains why `given` is not a minimiser."""
    failure = Failure(reference, given)
    with np.errstate(all="ignore"):  # the answer may be wild
        return next((found for found in _suspects(failure) if found), None)


def diagnose_shape(problem: Problem, answer: Any) -> Diagnosis | None:
    """The mistake in a malformed answer, if it is well-formed once B is transposed."""
    if not isinstance(problem, DiLatStep) or not isinstance(answer, Mapping):
        return None
    try:
        problem.read_values({**answer, "B": real_array("B", answer.get("B", ())).T})
    except InputError:
        return None
    return _TRANSPOSED


def _suspects(failure: Failure) -> Iterator[Diagnosis | None]:
    """The more specific a mistake, the earlier it is tried."""
    problem = failure.problem
    yield _rounded(failure)
    if isinstance(problem, RowProblem):
        yield from _row_mistakes(failure, problem)
    else:
        yield from _matrix_slips(failure)
        if isinstance(problem, DiLatStep):
            yield from _latent_slips(failure, problem)
    if not np.isfinite(failure.excess):
        return
    if not isinstance(problem, RowProblem):
        yield _diagonal(failure, problem)
    yield penalty_factor(failure)
    if isinstance(problem, DiLatStep):
        yield from _groupings(failure, problem)
    yield _thresholded(failure)
    yield from other_problems(failure)
    yield _stopped_early(failure)


def _rounded(failure: Failure) -> Diagnosis | None:
    given, optimum = _entries(failure, failure.given), _entries(failure, failure.reference.enclosure.values)
    decimals = next((count for count in range(MOST_DECIMALS + 1) if (given == given.round(count)).all()), 0)
    if decimals < FEWEST_DECIMALS or np.abs(given - optimum).max() > 10.0**-decimals:
        return None
    return Diagnosis("rounded", f"the answer is rounded to {decimals} decimals; keep every digit")


def _thresholded(failure: Failure) -> Diagnosis | None:
    given, optimum = _entries(failure, failure.values), _entries(failure, failure.reference.enclosure.values)
    errors, kept = np.abs(given - optimum), given != 0
    if not kept.any() or errors[kept].max() >= UNEXPLAINED_DISTANCE * errors.max():
        return None
    return Diagnosis(
        "thresholded", "some entries of the minimiser are set to zero; check it before any threshold"
    )


def _entries(failure: Failure, values: Values) -> Array:
    """The entries that the solver had to find."""
    if isinstance(failure.problem, RowProblem):
        return values["h"][failure.problem.free]
    return np.concatenate([values[name].ravel() for name in failure.problem.shapes])


def _row_mistakes(failure: Failure, problem: RowProblem) -> Iterator[Diagnosis]:
    h, index = failure.given["h"], problem.fixed_index
    negated = -h
    if failure.mended_by(h=negated):
        yield Diagnosis("sign", "the sign of h is flipped")
    negated[index] = problem.fixed_values
    if failure.mended_by(h=negated) and not failure.mended_by(h=np.where(problem.free, h, problem.known)):
        yield Diagnosis("sign", "the sign of the free entries is flipped: h is a row of I − A, not of A")
    if not np.isfinite(failure.excess):
        j = int(index[np.argmax(np.abs(h[index] - problem.fixed_values))])
        if not np.isclose(h[j], problem.fixed[j], rtol=UNEXPLAINED_GAP, atol=0):
            flipped = np.isclose(h[j], -problem.fixed[j], rtol=UNEXPLAINED_GAP, atol=0)
            yield (
                Diagnosis("sign", f"the sign of the fixed entry h[{j}] is flipped")
                if flipped
                else Diagnosis("fixed-entry", f"the fixed entry h[{j}] is ignored")
            )
    elif h[problem.free].any():  # all zeros would fit too many stories
        yield from _overwritten_entries(failure, problem)


def _overwritten_entries(failure: Failure, problem: RowProblem) -> Iterator[Diagnosis]:
    """The solver left fixed entries out of the fit, and put them into the answer afterwards."""
    h, error = failure.values["h"], distance(problem, failure.values, failure.reference.enclosure.values)
    anchors = [j for j, value in problem.fixed.items() if value != 1]
    groups = [[j] for j in problem.fixed][:MOST_ENTRIES_TRIED] + ([anchors] if len(anchors) > 1 else [])
    for group in groups if len(problem.fixed) > 1 else ():
        text = f"the fixed entry h{group} is ignored in the fit, and only written into the answer"
        without = h.copy()
        without[group] = 0
        if failure.solves(
            failure.variant(fixed={**problem.fixed, **dict.fromkeys(group, 0.0)}), {"h": without}
        ):
            yield Diagnosis("fixed-entry", text)
        freed = failure.variant(fixed={j: value for j, value in problem.fixed.items() if j not in group})
        if freed:
            predicted = freed[1].values["h"].copy()
            predicted[group] = h[group]
            if distance(problem, failure.values, {"h": predicted}) <= UNEXPLAINED_DISTANCE * error:
                yield Diagnosis("fixed-entry", text)


def _matrix_slips(failure: Failure) -> Iterator[Diagnosis]:
    C, L = failure.given["C"], failure.given.get("L")
    if failure.mended_by(C=-C):
        yield Diagnosis("sign", "the sign of C is flipped")
    if failure.mended_by(C=2 * np.diag(np.diag(C)) - C):
        yield Diagnosis("sign", "the sign of C is flipped off the diagonal, as in a partial correlation")
    if L is not None and failure.mended_by(L=-L):
        yield Diagnosis("sign", "the sign of L is flipped: the precision is C − L")
    if L is not None and failure.mended_by(C=C + L):
        yield Diagnosis("wrong-variable", "C holds the marginal precision C − L, not the sparse part")
    if np.linalg.slogdet(C).sign > 0 and failure.mended_by(C=np.linalg.inv(C)):
        yield Diagnosis("wrong-variable", "C holds a covariance, the inverse of the precision")


def _latent_slips(failure: Failure, problem: DiLatStep) -> Iterator[Diagnosis]:
    C, B = failure.given["C"], failure.given["B"]
    if failure.mended_by(B=-B):
        yield Diagnosis("sign", "the sign of B is flipped")
    if B.shape[0] == B.shape[1] and failure.mended_by(B=B.T):
        yield _TRANSPOSED
    if any(failure.mended_by(B=other) for other in (B.reshape(B.shape[::-1]).T, B.T.reshape(B.shape))):
        yield Diagnosis("transposed", "B is transposed in memory: rows were read as columns")
    if failure.mended_by(B=problem.B_of(B)):
        yield Diagnosis("wrong-variable", "B holds W = B theta2")
    if failure.mended_by(C=C + B @ problem.theta2 @ B.T):
        yield Diagnosis(
            "wrong-variable", "C holds the marginal precision C − B theta2 Bᵀ, not the sparse part"
        )
    if failure.solves(failure.variant(theta2=problem.theta2_inverse)):
        yield Diagnosis("wrong-variable", "theta2 is used as a covariance, but it is a precision")


def _diagonal(failure: Failure, problem: Any) -> Diagnosis | None:
    alpha = problem.alpha.copy()
    spared = not np.diag(alpha).any()
    np.fill_diagonal(alpha, alpha.max() if spared else 0)
    if not problem.alpha.any() or not failure.solves(failure.variant(alpha=alpha, penalize_diagonal=None)):
        return None
    if spared:
        return Diagnosis("diagonal", "the diagonal of C is penalised, but this problem spares it")
    return Diagnosis("diagonal", "the diagonal of C is not penalised, but this problem penalises it")


def _groupings(failure: Failure, problem: DiLatStep) -> Iterator[Diagnosis]:
    """Other groupings are none of the stock problems, so they are tried on the optimality condition of B."""
    if problem.beta == 0:
        return
    identity = np.eye(len(problem.theta2))
    allowed = UNEXPLAINED_RESIDUAL * min(_group_residual(failure, problem, problem.theta2, axis=0), 1)
    if _group_residual(failure, problem, problem.theta2, axis=1) < allowed:
        yield Diagnosis("group-axis", "the groups are on the wrong axis: rows of B theta2, not its columns")
    if _group_residual(failure, problem, identity, axis=0) < allowed:
        yield Diagnosis("group-variable", "the groups are columns of B, not of B theta2")
    if _group_residual(failure, problem, identity, axis=1) < allowed:
        yield Diagnosis("group-axis", "the groups are on the wrong axis: rows of B, not columns of B theta2")


def _group_residual(failure: Failure, problem: DiLatStep, factor: Array, *, axis: int) -> float:
    """How far B is from optimal if the penalty sums the norms of `B factor` along `axis`.

    The pull of the smooth terms on each group must be at most beta, and beta along a non-zero group.
    """
    B = failure.values["B"]
    pull = (
        problem.S @ problem.B0
        - np.linalg.solve(problem.precision(failure.values), B)
        - problem.trace_weight * B
    )
    pull = np.linalg.solve(factor, problem.theta2 @ pull.T).T * 2 / problem.beta
    groups = B @ factor
    lengths = np.linalg.norm(groups, axis=axis, keepdims=True)
    usual = np.linalg.norm(failure.reference.enclosure.values["B"] @ factor, axis=axis).sum()
    misdirected = np.linalg.norm(lengths * pull - groups, axis=axis).sum() / (
        max(lengths.sum(), usual) or 1.0
    )
    return float(max(misdirected, np.linalg.norm(pull, axis=axis).max() - 1))


def _stopped_early(failure: Failure) -> Diagnosis | None:
    problem = failure.problem
    cold = problem.objective(_cold_start(problem))
    remaining = failure.excess / np.float64(cold - failure.reference.enclosure.objective)
    if not 0 <= remaining <= 1 - UNFINISHED_PROGRESS:
        return None
    return Diagnosis(
        "stopped-early",
        f"no other usual mistake fits, and {100 * remaining:.2g}% of the way from a cold start is left: "
        "the solver stopped early or, if more iterations do not help, it solves a slightly different problem",
    )


def _cold_start(problem: Any) -> Values:
    """Where solvers usually begin: free entries at zero, or a diagonal C with no latent part."""
    if isinstance(problem, RowProblem):
        return {"h": problem.known}
    zeros = {name: np.zeros(shape) for name, shape in problem.shapes.items()}
    return zeros | {"C": np.diag(1 / np.diag(problem.S + problem.alpha))}
