"""The log-det problems as data: conventions, refusals, objectives and bounds."""

import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cvxtopo as ct
from cvxtopo.problems.sparse_logdet import SparseMatrix
from reference_tests.logdet_cases import KINDS, covariance, large_sparse_correlation, latent_block, problem_of

S = covariance(6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_number_reaches_the_diagonal_only_in_dilat_or_on_request(kind):
    assert problem_of(kind, S, 0.1).alpha[0, 0] == (0.1 if kind == "dilat" else 0)
    assert problem_of(kind, S, 0.1, penalize_diagonal=True).alpha[0, 0] == 0.1
    weights = np.full((6, 6), 0.2)
    assert problem_of(kind, S, weights).alpha[0, 0] == 0.2
    assert problem_of(kind, S, weights, penalize_diagonal=False).alpha[:2, 0].tolist() == [0, 0.2]


@pytest.mark.parametrize("kind", KINDS)
def test_problems_own_read_only_arrays_through_pickle_and_replace(kind):
    mine = S.copy()
    problem = problem_of(kind, mine, 0.1)
    mine[:] = 0
    ct.solve(problem, "admm")
    for copy in pickle.loads(pickle.dumps(problem)), dataclasses.replace(problem):
        assert np.array_equal(copy.S, S)
        assert np.array_equal(copy.alpha, problem.alpha)
        assert not copy.S.flags.writeable


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"S": np.triu(S)}, "symmetric"),
        ({"S": np.where(np.eye(6), np.nan, S)}, "row 0, column 0"),
        ({"S": S - 1.5 * np.diag(np.diag(S)) / 2}, "indefinite"),
        ({"alpha": -1}, "at least 0"),
        ({"alpha": -np.ones((6, 6))}, "at least 0"),
        ({"alpha": np.ones((3, 3))}, "shape"),
        ({"beta": np.inf}, "beta"),
        ({"trace_weight": -1}, "trace_weight"),
        ({"theta2": np.ones((4, 4))}, "positive definite"),
        ({"theta2": -np.eye(4)}, "positive definite"),
        ({"B0": np.zeros((4, 6))}, r"shape \(6, 4\)"),
        ({"penalize_diagonal": "no"}, "penalize_diagonal"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ct.InputError, match=message):
        dataclasses.replace(problem_of("dilat", S, 0.1), **change)


def test_the_step_majorises_the_dilat_objective_and_touches_it_at_its_centre():
    step = problem_of("dilat", S, 0.1, 0.3, trace_weight=0.2)
    T, C = step.theta2, 6 * np.eye(6) + 0.1

    def F(B):
        L = B @ T @ B.T
        likelihood = -np.linalg.slogdet(C - L)[1] + np.trace(S @ (C - L))
        return (
            likelihood + 0.1 * np.abs(C).sum() + 0.3 * np.linalg.norm(B @ T, axis=0).sum() + 0.2 * np.trace(L)
        )

    other = step.B0[::-1]
    assert step.objective({"C": C, "B": step.B0}) == pytest.approx(F(step.B0), rel=1e-13)
    assert step.objective({"C": C, "B": other}) > F(other) + 0.1
    assert step.at(other).objective({"C": C, "B": other}) == pytest.approx(F(other), rel=1e-13)


@pytest.mark.parametrize(
    ("kind", "values", "reason"),
    [
        ("sparse", {"C": np.array([[1, 2], [2, 1.0]])}, "not positive definite"),
        ("sparse", {"C": np.array([[1, 0.2], [0, 1]])}, "not symmetric"),
        ("laplacian", {"C": np.array([[1, 0.2], [0.2, 1]])}, "may be positive"),
        ("latent", {"C": np.eye(2), "L": np.diag([0.5, -0.1])}, "L is not positive semidefinite"),
        ("latent", {"C": np.eye(2), "L": np.eye(2)}, "C − L is not"),
        ("dilat", {"C": np.eye(2), "B": np.ones((2, 4))}, "B theta2 Bᵀ is not"),
    ],
)
def test_infeasible_values_get_a_reason_and_no_objective(kind, values, reason):
    problem = problem_of(kind, covariance(2), 0.1)
    assert reason in problem.infeasibility(values)
    assert problem.objective(values) == np.inf


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 10**6), noise=st.sampled_from([1e-6, 1e-2, 0.1, 10]), diagonal=st.booleans())
def test_no_guess_lifts_the_bound_above_a_feasible_objective(kind, seed, noise, diagonal):
    rng = np.random.default_rng(seed)
    problem = problem_of(kind, covariance(5, seed), rng.uniform(0, 0.4), penalize_diagonal=diagonal)
    best = ct.solve(problem, "admm", tol=1e-11)
    dual = {name: value + noise * rng.normal(size=value.shape) for name, value in best.dual.items()}
    values = {**best.values, "C": best.values["C"] + noise * np.diag(rng.random(5))}
    assert problem.lower_bound(best.values, dual) <= best.objective + 1e-13
    assert problem.lower_bound(values) <= best.objective + 1e-13


@pytest.mark.parametrize("kind", KINDS)
def test_the_bound_from_primal_values_is_of_second_order_in_their_error(kind):
    problem = problem_of(kind, covariance(12), 0.15, 0.6)
    values = dict(ct.solve(problem, "admm", tol=1e-12).values)
    assert all(value.any() for value in values.values())
    values["C"] = values["C"] + 1e-6 * np.eye(12)
    assert 0 < problem.gap(*problem.bracket(values)) < 1e-9


def test_zero_columns_of_W_are_recovered_from_B_alone():
    step = problem_of("dilat", S, 0.1, 1.5, theta2=latent_block(8, 100))
    solution = ct.solve(step, "admm")
    selected = solution.values["W"].any(axis=0)
    assert 0 < selected.sum() < 8
    assert np.array_equal(step.W_of(solution.values["B"]).any(axis=0), selected)


def test_the_sparse_certificate_agrees_with_the_dense_one():
    problem = ct.SparsePrecision(large_sparse_correlation(800), 0.14)
    solution = ct.solve(problem, "fast", tol=1e-6)
    C = solution.values["C"]
    assert 2 * len(C) < np.count_nonzero(C) < 20 * len(C)
    assert solution.objective == pytest.approx(problem.objective(solution.values), rel=1e-13)
    dense_bound = problem.lower_bound(solution.values, solution.dual)
    assert dense_bound - 1e-4 < solution.lower_bound <= dense_bound + 1e-10

    assert problem.bracket({"C": np.triu(C)}, solution.dual)[0] == np.inf
    assert ct.LaplacianPrecision(problem.S, 0.14).bracket({"C": np.abs(C)}, solution.dual)[0] == np.inf


def sparse_form(C):
    return SparseMatrix(C, np.flatnonzero(C))


@given(st.integers(0, 10**6), st.integers(1, 300), st.floats(0, 8))
def test_sparse_logdets_match_lapack(seed, size, degree):
    rng = np.random.default_rng(seed)
    links = np.triu(rng.normal(size=(size, size)) * (rng.random((size, size)) < degree / size), 1)
    links += links.T
    lowest, units = np.linalg.eigvalsh(links)[0], np.outer(*2 * [10 ** rng.uniform(-3, 3, size)])
    C, indefinite = ((links + (margin - lowest) * np.eye(size)) * units for margin in (0.1, -0.01))
    logdet_C = np.linalg.slogdet(C)[1]
    assert sparse_form(C).logdet() == pytest.approx(logdet_C, abs=1e-9)
    assert sparse_form(indefinite).logdet() == -np.inf

    def bound(W, U):
        room = 1e-3 / size / units
        return sparse_form(C).logdet_near_inverse(W, U / units, room, room, logdet_C)

    noise, W = rng.normal(size=C.shape), np.linalg.inv(C / units) / units
    W, noise = (W + W.T) / 2, noise + noise.T
    exact = np.linalg.slogdet(W + np.clip(noise, -1e-3 / size, 1e-3 / size) / units)[1]
    assert exact - 1e-6 < bound(W, noise) < exact + 1e-9
    assert bound(2 * W, noise) is None
    assert size == 1 or bound(W, np.triu(noise)) is None


def test_an_answer_may_be_a_sparse_matrix():
    problem = ct.SparsePrecision(S, alpha=np.abs(S).max())
    assert ct.check(problem, {"C": sparse.diags_array(1 / S.diagonal())}).status == "pass"
    assert ct.check(problem, {"C": sparse.diags_array(2 / S.diagonal())}).status == "fail"
