"""The BCD loop, its sweeps and its joint steps, against plain least squares, CVXPY and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import cvxtopo as ct
from cvxtopo.directed.bcd import descend
from cvxtopo.fast.sweeps import lasso_sweep, least_squares_sweep
from cvxtopo.problems.criteria import LeastSquaresCriterion, RobustCriterion, SparseCriterion

KINDS = [(LeastSquaresCriterion, 0.0), (SparseCriterion, 0.3), (RobustCriterion, 0.5)]


def criterion_for(kind, lam, n_nodes=6, seed=0, known_share=0.15):
    A = ct.simulate.sparse_random_graph(n_nodes, 2, random_state=seed)
    X = ct.simulate.sem_data(A, 8, 200, random_state=seed).X
    known = np.where(np.random.default_rng(seed).random(A.shape) < known_share, A, np.nan)
    known[0] = A[0]
    return kind(np.array([np.cov(block.T) for block in np.split(X, 8)]), known, lam)


def run(criterion, solver="fast", *, tol=1e-6, max_iter=500, accelerate=True):
    start = np.eye(criterion.size)
    return descend(criterion, start, solver=solver, tol=tol, max_iter=max_iter, accelerate=accelerate)


@given(st.integers(0, 10_000), st.sampled_from([0.0, 0.3, 0.7]))
def test_the_woodbury_sweep_is_equation_20_row_by_row(seed, known_share):
    criterion = criterion_for(LeastSquaresCriterion, 0.0, 7, seed, known_share)
    start = criterion.constrained(np.eye(7))
    H = start.copy()
    for row in criterion.free_rows:
        W, free = np.vstack([np.delete(H, row, axis=0) @ block for block in criterion.R]), criterion.free[row]
        H[row, free] = np.linalg.lstsq(W[:, free], -W[:, ~free] @ H[row, ~free])[0]
    swept = least_squares_sweep(criterion.R, start, criterion.free, criterion.free_rows)
    np.testing.assert_allclose(swept, H, atol=1e-10)


def test_ill_conditioned_rows_are_solved_without_gram_matrices():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5, 50, 1)) + 3e-3 * rng.normal(size=(5, 50, 4))
    criterion = LeastSquaresCriterion(X.transpose(0, 2, 1) @ X)
    assert least_squares_sweep(criterion.R, np.eye(4), criterion.free, range(4)) is None
    assert lasso_sweep(criterion.R, np.eye(4), criterion.free, range(4), 0.1) is None
    fast, exact = (run(criterion, solver, max_iter=1, accelerate=False) for solver in ("fast", "exact"))
    np.testing.assert_allclose(fast.H, exact.H, atol=1e-7)


@pytest.mark.parametrize(("kind", "lam"), KINDS)
@pytest.mark.parametrize("solver", ["fast", "admm"])
def test_both_paths_follow_the_same_iterates(kind, lam, solver):
    criterion = criterion_for(kind, lam)
    ours, exact = (run(criterion, name, max_iter=4, accelerate=False) for name in (solver, "exact"))
    assert np.count_nonzero(exact.H[criterion.free]) > 5
    np.testing.assert_allclose(ours.H, exact.H, atol=1e-8)
    np.testing.assert_array_equal(ours.H == 0, exact.H == 0)
    np.testing.assert_allclose(ours.history["objective"], exact.history["objective"], rtol=1e-9)


@pytest.mark.parametrize(("kind", "lam"), KINDS)
@pytest.mark.parametrize(("n_nodes", "accelerate"), [(6, False), (6, True), (26, True)])
def test_the_loop_descends_to_where_no_row_can_improve(kind, lam, n_nodes, accelerate):
    criterion = criterion_for(kind, lam, n_nodes)
    descent = run(criterion, accelerate=accelerate)
    assert descent.converged
    assert (np.diff(descent.history["objective"]) <= 0).all()
    assert descent.history["objective"].iloc[-1] == pytest.approx(criterion.objective(descent.H), rel=1e-12)
    assert criterion.infeasibility(descent.H) is None
    for row in criterion.free_rows[:5]:
        assert ct.check(criterion.row_problem(descent.H, row), {"h": descent.H[row]}).status == "pass"


@pytest.mark.parametrize(("n_nodes", "known_share"), [(6, 0.15), (26, 0.0), (26, 0.15), (26, 0.8)])
def test_scipy_finds_nothing_lower_nearby(n_nodes, known_share):
    criterion = criterion_for(LeastSquaresCriterion, 0.0, n_nodes, known_share=known_share)
    descent = run(criterion)

    def value_and_gradient(x):
        H = descent.H.copy()
        H[criterion.free] = x
        E = H @ criterion.R @ H.T * (1 - np.eye(n_nodes))
        return np.sum(E**2), 4 * np.sum(E @ H @ criterion.R, axis=0)[criterion.free]

    nearby = descent.H[criterion.free] + np.random.default_rng(0).normal(0, 1e-3, criterion.free.sum())
    best = minimize(value_and_gradient, nearby, jac=True, method="L-BFGS-B", tol=1e-14).fun
    assert criterion.objective(descent.H) == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize(
    ("kind", "lam", "n_nodes"), [*((*kind, 6) for kind in KINDS), (*KINDS[0], 26), (*KINDS[1], 26)]
)
def test_acceleration_saves_sweeps(kind, lam, n_nodes):
    criterion = criterion_for(kind, lam, n_nodes)
    assert run(criterion).n_iter < 0.7 * run(criterion, accelerate=False).n_iter


def test_joint_steps_pass_the_corner_where_sweeps_of_the_l1_fit_jam():
    criterion = criterion_for(RobustCriterion, 0.5)
    jammed = run(criterion, accelerate=False)
    freed = descend(criterion, jammed.H, solver="fast", tol=1e-6, max_iter=100, accelerate=True)
    assert jammed.converged
    assert criterion.objective(freed.H) < (1 - 1e-4) * criterion.objective(jammed.H)


def test_a_tolerance_below_rounding_ends_early_and_unconverged():
    descent = run(criterion_for(LeastSquaresCriterion, 0.0), tol=1e-30)
    assert not descent.converged
    assert descent.n_iter < 100


def test_a_callable_is_followed_even_uphill():
    criterion = criterion_for(SparseCriterion, 0.3)
    best = run(criterion)

    def heavier(problem):
        return {"h": ct.solve(replace(problem, lam=10 * problem.lam), "fast").values["h"]}

    followed = descend(criterion, best.H, solver=heavier, tol=1e-9, max_iter=200, accelerate=True)
    assert followed.converged
    assert followed.history["objective"].iloc[-1] > followed.history["objective"].iloc[0]
    assert replace(criterion, lam=3.0).stationarity(followed.H) < 1e-7
