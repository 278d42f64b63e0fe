"""The corpora, `verify`, and right solvers: ours and other people's."""

import sys

import numpy as np
import pytest

import cvxtopo as ct
from cvxtopo.solving import solver_names
from cvxtopo.verification import corpora
from reference_tests import outside_solvers as outside

CLASSES = corpora.PROBLEM_CLASSES
OWN_SOLVERS = [
    (kind, name) for kind in CLASSES for name in solver_names(kind) if name not in ("scs", "clarabel")
]

test_scikit_learns_lasso = ct.pytest_cases(outside.lasso, ct.RowLasso, tol=1e-9)


@pytest.mark.parametrize("kind", CLASSES)
def test_a_corpus_has_thirty_named_cases_of_every_sort(kind):
    names = [case.name for case in ct.corpus(kind)]
    assert len(set(names)) == len(names) >= 30
    for sort in ("planted", "ordinary", "ill-conditioned", "rescaled", "rank-deficient", "tied", "all-zero"):
        assert any(name.startswith(sort) for name in names)
    assert all(type(case.problem) is kind for case in ct.corpus(kind))


@pytest.mark.parametrize("kind", CLASSES)
def test_a_corpus_is_the_same_each_time_it_is_built(kind):
    for first, second in zip(ct.corpus(kind.__name__), corpora._cases.__wrapped__(kind), strict=True):
        assert first.name == second.name
        for field in ("W", "S", "alpha", "lam", "B0"):
            assert np.array_equal(getattr(first.problem, field, 0), getattr(second.problem, field, 0))


@pytest.mark.parametrize("kind", CLASSES)
def test_the_reference_finds_each_planted_optimum(kind):
    planted = [case for case in ct.corpus(kind) if case.planted]
    assert len(planted) >= 6
    for case in planted:
        optimum, enclosure = case.problem.objective(case.planted), case.reference.enclosure
        assert case.problem.gap(optimum, enclosure.lower_bound) <= 1e-9
        assert enclosure.lower_bound <= optimum + 1e-12
        assert case.problem.gap(enclosure.objective, optimum) <= 1e-9
        assert all(np.abs(value).max() > 0.01 for value in case.planted.values())
        if case.name not in ("tied-zeros", "planted-wide"):  # where the minimiser need not be unique
            for name, value in case.planted.items():
                np.testing.assert_allclose(enclosure.values[name], value, atol=1e-6)


@pytest.mark.parametrize(("kind", "solver"), OWN_SOLVERS)
def test_cvxtopos_own_solvers_certify_and_pass_every_case(kind, solver):
    def certified(problem):
        solution = ct.solve(problem, solver)
        assert solution.converged
        return solution

    result = ct.verify(certified, kind, tol=1e-8)
    assert result.passed, result


@pytest.mark.parametrize(
    ("kind", "solver"), [(ct.RowLeastSquares, outside.lstsq), (ct.RowRobust, outside.highs)]
)
def test_lstsq_and_highs_pass_every_case_at_every_tier(kind, solver):
    result = ct.verify(solver, kind)
    assert result.passed, result
    assert result.tiers == dict.fromkeys((1e-3, 1e-6, 1e-9), len(ct.corpus(kind)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_graphical_lasso_passes_the_cases_that_it_can_state():
    def one_weight(problem):
        return np.array_equal(problem.alpha, problem.alpha.max() * (1 - np.eye(problem.size)))

    cases = [case for case in ct.corpus(ct.SparsePrecision) if one_weight(case.problem)]
    cases = [case for case in cases if case.name.startswith(("planted", "ordinary", "tied", "penalty"))]
    result = ct.verify(outside.glasso, cases)
    assert len(cases) >= 12
    assert result.passed, result


@pytest.mark.parametrize("kind", CLASSES[3:])
def test_the_formulas_typed_into_cvxpy_pass(kind):
    cases = [
        case for case in ct.corpus(kind) if case.name in ("planted-small", "ordinary", "latent-trace-weight")
    ]
    result = ct.verify(outside.typed_into_cvxpy, cases)
    assert result.passed, result


def test_a_solver_may_return_a_model_or_be_a_name():
    problems = [case.problem for case in ct.corpus(ct.RowLasso)[:2]]
    assert ct.verify(ct.model, problems).passed
    assert ct.verify("admm", problems[0]).passed


def test_verify_survives_a_solver_that_raises_exits_or_returns_junk():
    behaviours = [lambda p: 1 / 0, lambda p: sys.exit(1), lambda p: None, lambda p: {"h": p.W}, outside.lstsq]
    result = ct.verify(lambda problem: behaviours.pop(0)(problem), ct.corpus(ct.RowLeastSquares)[:5])
    assert [outcome.check.status for outcome in result.outcomes] == ["fail"] * 4 + ["pass"]
    assert (result.passed, bool(result), len(result.failures)) == (False, False, 4)
    for text in ("raised ZeroDivisionError", "raised SystemExit", "fail: 1 of 5 cases pass", "planted-small"):
        assert text in repr(result)
    assert all(outcome.seconds > 0 for outcome in result.outcomes)


def test_a_solver_that_changes_its_input_is_judged_on_the_original():
    def vandal(problem):
        problem.W.flags.writeable = True
        problem.W[:] = 0
        return {"h": problem.known}

    assert ct.verify(vandal, ct.corpus(ct.RowLasso)[:5]).tiers[1e-3] == 0
    assert all(case.problem.W.any() for case in ct.corpus(ct.RowLasso)[:5])


def test_a_pytest_case_fails_with_the_diagnosis():
    with pytest.raises(pytest.fail.Exception, match="lam is left out"):
        ct.pytest_cases(outside.lstsq, ct.RowLasso)(ct.corpus(ct.RowLasso)[0])


@pytest.mark.parametrize(
    ("solver", "cases", "message"),
    [
        (outside.lstsq, [], "non-empty"),
        (outside.lstsq, ct.JDSEM, "problem classes"),
        (outside.lstsq, "Lasso", "problem classes"),
        (ct.RowLasso, outside.lstsq, "first argument is the solver"),
    ],
)
def test_a_callers_mistake_raises(solver, cases, message):
    with pytest.raises(ct.InputError, match=message):
        ct.verify(solver, cases)
