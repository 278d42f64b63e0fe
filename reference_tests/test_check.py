"""`check` on problems small enough to solve by hand."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxtopo as ct
from cvxtopo.solving import solve_quietly
from cvxtopo.verification import reference
from cvxtopo.verification.case import generator
from cvxtopo.verification.planted import plant_precision, plant_row

# ½(3 − x)² + ½(0.5 − z)² + 1 + |x| + |z| is least at x = 2, z = 0, where it is 3.625.
LASSO = ct.RowLasso([[3.0, -1.0, 0.0], [0.5, 0.0, -1.0]], {0: 1.0}, 1.0)
# C⁻¹ is S with its covariance shrunk by alpha.
S = np.array([[1.0, 0.6], [0.6, 2.0]])
C = np.linalg.inv([[1.0, 0.5], [0.5, 2.0]])


def test_the_minimiser_passes_at_the_tightest_tier():
    result = ct.check(LASSO, {"h": [1, 2, 0]})
    assert (result.status, result.tier, result.diagnosis) == ("pass", 1e-9, "")
    assert result.objective == 3.625
    assert result.support_difference == 0
    assert result.distance < 1e-12


def test_the_evidence_for_a_failure_is_measured():
    result = ct.check(LASSO, {"h": [1, 2, 0.5]})
    assert not result
    assert result.feasible
    assert [result.excess, result.gap] == pytest.approx([0.375 / 4] * 2)
    assert result.distance == pytest.approx(0.25)
    assert result.support_difference == 1
    assert "exceeds the optimum by 9.4e-02" in repr(pickle.loads(pickle.dumps(result)))


@pytest.mark.parametrize(("error", "tier"), [(1e-5, 1e-9), (1e-3, 1e-6), (1e-2, 1e-3), (0.5, None)])
def test_tol_and_tiers_follow_the_excess_objective(error, tier):
    answer, excess = {"h": [1, 2 + error, 0]}, error**2 / 2 / (3.625 + error**2 / 2)
    assert ct.check(LASSO, answer).tier == tier
    assert ct.check(LASSO, answer, tol=1.01 * excess).status == "pass"
    assert ct.check(LASSO, answer, tol=0.99 * excess).status == "fail"


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_every_minimiser_of_a_tie_passes(share):
    twins = ct.RowLasso([[3.0, -1.0, -1.0]], {0: 1.0}, 1.0)
    assert ct.check(twins, {"h": [1, 2 * share, 2 - 2 * share]}).passed
    median = ct.RowRobust([[1.0, -1.0], [2.0, -1.0]], {0: 1.0}, 0.0)
    assert ct.check(median, {"h": [1, 1 + share]}).passed


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (None, "not be a NoneType"),
        (np.ones(3), "not be a ndarray"),
        ({"x": [1, 2, 0]}, "no value for 'h'"),
        ({"h": [1, 2]}, "shape (2,)"),
        ({"h": [[1], [2], [0]]}, "shape (3, 1)"),
        ({"h": [1, np.nan, 0]}, "NaN"),
        ({"h": [1, 2j, 0]}, "real numbers"),
        ({"h": [1, 10**400, 0]}, "too large"),
        ({"h": "one"}, "real numbers"),
        ({"h": [1, 1e200, 0]}, "overflows"),
        ({"h": [0, 0, 0]}, "h[0] is fixed at 1"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_junk_fails_with_the_reason(answer, reason):
    result = ct.check(LASSO, answer)
    assert (result.status, result.feasible, result.tier) == ("fail", False, None)
    assert reason in repr(result)


@pytest.mark.parametrize(
    ("problem", "answer", "reason"),
    [
        (ct.SparsePrecision(S, 0.1), {"C": [[1, 2], [2, 1]]}, "not positive definite"),
        (ct.SparsePrecision(S, 0.1), {"C": np.zeros((2, 2))}, "not positive definite"),
        (ct.SparsePrecision(S, 0.1), {"C": C + np.array([[0, 0.1], [-0.1, 0]])}, "not symmetric"),
        (ct.LaplacianPrecision(S, 0.1), {"C": np.abs(C)}, "may be positive"),
        (ct.LatentPrecision(S, 0.1, 1), {"C": C, "L": -0.1 * np.eye(2)}, "L is not positive semidefinite"),
        (ct.LatentPrecision(S, 0.1, 1), {"C": 1e-300 * C, "L": 1e300 * C}, "not positive"),
        (ct.DiLatStep(S, [[1]], 0.1, 1, [[1], [1]]), {"C": C, "B": [[5], [5]]}, "not positive definite"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_point_outside_the_domain_fails_with_the_reason(problem, answer, reason):
    result = ct.check(problem, answer)
    assert (result.status, result.feasible) == ("fail", False)
    assert reason in repr(result)


def test_constraints_need_only_hold_to_tol():
    cases = [
        (LASSO, {"h": [1 + 1e-7, 2, 0]}),
        (ct.SparsePrecision(S, 0.1), {"C": C + np.array([[0, 1e-7], [0, 0]])}),
        (ct.LaplacianPrecision(np.eye(2), 0.1), {"C": np.eye(2) + 1e-7}),
        (ct.LatentPrecision(S, 0.1, 1), {"C": C, "L": -1e-7 * np.eye(2)}),
    ]
    for problem, answer in cases:
        assert ct.check(problem, answer).tier == 1e-6
        assert ct.check(problem, answer).passed
        assert ct.check(problem, answer, tol=1e-9).status == "fail"


def test_a_small_violation_cannot_buy_a_pass():
    # Off by 5e-7 in a heavy column, h fits perfectly; with the fixed entry restored it is far from optimal.
    problem = ct.RowLeastSquares([[1e7, -1e7, 1.0], [0.0, 0.0, 1.0]], {0: 1.0, 1: 1.0})
    assert ct.check(problem, {"h": [1, 1 + 5e-7, 5e3]}).status == "fail"


def test_a_solutions_own_claims_count_for_nothing():
    boast = ct.Solution({"h": np.array([1.0, 0, 0])}, 3.625, 3.625, 0.0, True, "mine")
    assert ct.check(LASSO, boast).status == "fail"


def test_a_loose_reference_is_inconclusive_but_still_rejects_what_it_beats(monkeypatch):
    def rough(problem, solver, **_):
        return solve_quietly(problem, lambda _: {"C": 1.05 * C})

    monkeypatch.setattr(reference, "solve_quietly", rough)
    assert ct.check(ct.SparsePrecision(S, 0.1), {"C": 1.04 * C}).status == "inconclusive"
    assert ct.check(ct.SparsePrecision(S, 0.1), {"C": 2 * C}).status == "fail"


def test_a_tolerance_below_rounding_does_not_fail_a_right_answer():
    for case in ct.corpus(ct.RowLasso)[:7]:
        assert ct.check(case.problem, case.planted, tol=1e-18).status == "inconclusive"


def test_past_the_exact_paths_limit_the_fast_path_gives_the_reference():
    problem = ct.SparsePrecision(np.kron(np.eye(300), S), 0.1)
    with pytest.raises(ct.SizeLimitError):
        ct.solve(problem)
    assert ct.check(problem, {"C": np.kron(np.eye(300), C)}).status == "pass"
    assert ct.check(problem, {"C": np.kron(np.eye(300), 1.01 * C)}).status == "fail"


def test_a_callers_mistake_raises():
    with pytest.raises(ct.InputError, match="problem such as"):
        ct.check({"h": [1, 2, 0]}, LASSO)
    with pytest.raises(ct.InputError, match="tol"):
        ct.check(LASSO, {"h": [1, 2, 0]}, tol=0)
    with pytest.raises(ct.UnboundedError):
        ct.check(ct.SparsePrecision(np.ones((2, 2)), 0.0), {"C": C})


@given(
    st.sampled_from([ct.RowLeastSquares, ct.RowLasso, ct.RowRobust]),
    st.integers(0, 1000),
    st.integers(3, 12),
    st.sampled_from([0, 0.3]),
)
def test_any_planted_row_passes_and_a_moved_one_fails(kind, seed, size, slack):
    problem, best = plant_row(kind, generator(str(seed)), rows=3 * size, size=size, density=0.5, slack=slack)
    assert ct.check(problem, best, tol=1e-9).status == "pass"
    assert ct.check(problem, {"h": best["h"] + 0.05 * problem.free}).status == "fail"


@given(
    st.sampled_from([ct.SparsePrecision, ct.LaplacianPrecision, ct.LatentPrecision, ct.DiLatStep]),
    st.integers(0, 1000),
    st.integers(2, 6),
    st.booleans(),
)
def test_any_planted_precision_passes_and_a_moved_one_fails(kind, seed, size, diagonal):
    rng = generator(str(seed))
    problem, best = plant_precision(kind, rng, size=size, density=0.3, slack=0.2, diagonal=diagonal)
    assert ct.check(problem, best, tol=1e-9).status == "pass"
    assert ct.check(problem, best | {"C": 1.01 * best["C"]}).status == "fail"
