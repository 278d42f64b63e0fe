"""DiLat-GGM's outer objective, the CCP loop on both paths, and its acceleration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm, sqrtm

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.undirected.acceleration.newton import newton_guess
from cvxtopo.undirected.acceleration.rotation import cheapest_factor
from cvxtopo.undirected.ccp import Iterate

PLAIN_STEPS_WARN = pytest.mark.filterwarnings("ignore::cvxtopo.ConvergenceWarning")
seeds = st.integers(0, 10_000)


def small_data():
    return simulate.subgraph_data(simulate.grid(4, 3), 8, random_state=0)


def definite(size, rng):
    root = rng.normal(size=(size, size))
    return root @ root.T / size + 0.5 * np.eye(size)


def published_objective(S, T, alpha, beta, C, B, trace_weight=0):
    K = C - B @ T @ B.T
    groups = np.linalg.norm(T @ B.T, axis=1).sum()
    trace = trace_weight * np.trace(B @ T @ B.T)
    return -np.linalg.slogdet(K)[1] + np.trace(S @ K) + alpha * np.abs(C).sum() + beta * groups + trace


def planted_stationary_point(rng, beta=0.05):
    """With one latent node, W is an eigenvector of U, and then alpha and S follow from U."""
    W, T = rng.uniform(0.3, 0.4, (5, 1)), np.array([[1.5]])
    unit = W / np.linalg.norm(W)
    U = -beta * T[0, 0] / (2 * np.linalg.norm(W)) * unit @ unit.T
    trace_weight = 0.02
    U -= trace_weight * unit @ unit.T
    away = np.eye(5) - unit @ unit.T
    U += 0.2 * away
    C = 0.1 * np.sign(U) + 2 * np.eye(5)
    S = np.linalg.inv(C - W @ W.T / T[0, 0]) - U
    return DiLatObjective(S, T, np.abs(U), beta, trace_weight), C, W / T[0, 0]


@given(seeds)
def test_objective_is_the_published_formula(seed):
    rng = np.random.default_rng(seed)
    S, T, B = definite(5, rng), definite(3, rng), rng.normal(size=(5, 3))
    C = definite(5, rng) + B @ T @ B.T
    objective = DiLatObjective(S, T, np.full((5, 5), 0.1), 0.2, 0.3)
    assert objective.value(C, B) == pytest.approx(published_objective(S, T, 0.1, 0.2, C, B, 0.3))
    assert objective.value(C, 100 * B) == objective.stationarity(C, 100 * B) == np.inf


def test_stationarity_vanishes_only_at_a_planted_point():
    objective, C, B = planted_stationary_point(np.random.default_rng(1))
    assert objective.stationarity(C, B) < 1e-12
    assert objective.stationarity(C, 1.1 * B) > 1e-4
    assert objective.stationarity(1.01 * C, B) > 1e-4


@given(seeds, st.sampled_from([1e-8, 1e8]))
def test_stationarity_has_no_units(seed, c):
    rng = np.random.default_rng(seed)
    S, T, B = definite(4, rng), definite(2, rng), rng.normal(size=(4, 2))
    C, alpha = definite(4, rng) + B @ T @ B.T, np.full((4, 4), 0.1)
    residual = DiLatObjective(S, T, alpha, 0.2).stationarity(C, B)
    assert DiLatObjective(c * S, T / c, c * alpha, c * 0.2).stationarity(C / c, B) == pytest.approx(residual)


@given(seeds)
def test_no_nearby_rotation_has_a_smaller_group_norm(seed):
    rng = np.random.default_rng(seed)
    T = definite(5, rng)
    Z = np.linalg.qr(rng.normal(size=(7, 3)))[0] * [0.5, 1, 2]
    W = cheapest_factor(Z, np.linalg.inv(T))
    np.testing.assert_allclose(W @ np.linalg.solve(T, W.T), Z @ Z.T, atol=1e-10)
    active = W.any(axis=0)
    root = np.linalg.inv(sqrtm(np.linalg.inv(T)[np.ix_(active, active)]))
    for turn in 0.05 * rng.normal(size=(10, active.sum(), active.sum())):
        turned = W[:, active] @ np.linalg.solve(root, expm(turn - turn.T)) @ root
        assert np.linalg.norm(turned, axis=0).sum() >= np.linalg.norm(W, axis=0).sum() * (1 - 1e-5)


@PLAIN_STEPS_WARN
def test_plain_ccp_follows_the_same_iterates_on_both_paths():
    data = small_data()
    exact, admm = (
        ct.DiLatGGM(data.theta2, 0.05, 0.05, solver=solver, accelerate=False, max_iter=5).fit(data.X)
        for solver in ("exact", "admm")
    )
    assert np.abs(exact.B_).max() > 0.1
    assert len(exact.history_) == 6
    assert (np.diff(exact.history_["objective"]) < 0).all()
    np.testing.assert_allclose(admm.history_["objective"], exact.history_["objective"], atol=1e-7, rtol=0)
    np.testing.assert_allclose(admm.B_, exact.B_, atol=1e-6)
    assert admm.selected_latent_ == exact.selected_latent_


@pytest.mark.parametrize("solver", ["fast", "exact"])
def test_the_result_is_a_fixed_point_of_the_certified_step(solver):
    data = small_data()
    fit = ct.DiLatGGM(data.theta2, 0.05, 0.05, trace_weight=0.01, solver=solver).fit(data.X)
    S, C = np.cov(data.X.T, bias=True), fit.sparse_precision_
    assert fit.converged_
    assert np.abs(fit.B_).max() > 0.1
    value = published_objective(S, data.theta2, 0.05, 0.05, C, fit.B_, 0.01)
    assert fit.history_["objective"].iloc[-1] == pytest.approx(value, abs=1e-10)
    step = ct.solve(ct.DiLatStep(S, data.theta2, 0.05, 0.05, fit.B_, trace_weight=0.01))
    assert value - step.lower_bound < 1e-8
    np.testing.assert_allclose(step.values["B"], fit.B_, atol=1e-5)


def test_acceleration_ends_no_higher_than_plain_ccp():
    data = simulate.subgraph_data(simulate.grid(3, 2), 5, n_samples=2000, random_state=0)
    plain, quick = (
        ct.DiLatGGM(data.theta2, 0.1, 0.05, accelerate=accelerate, tol=1e-5).fit(data.X)
        for accelerate in (False, True)
    )
    assert plain.converged_
    assert plain.B_.any()
    assert quick.n_iter_ < plain.n_iter_ / 10
    assert quick.history_["objective"].iloc[0] == plain.history_["objective"].iloc[0]
    assert quick.history_["objective"].iloc[-1] <= plain.history_["objective"].iloc[-1] + 1e-9


@given(seeds, st.integers(1, 9), st.sampled_from([5, 200]))
def test_any_start_descends_to_stationarity(seed, n_latent, n_samples):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, 6)) @ definite(6, rng) * rng.uniform(0.5, 3, 6)
    T, B = definite(n_latent, rng), rng.normal(size=(6, n_latent))
    fit = ct.DiLatGGM(T, 0.1, 0.1, init=B).fit(X)
    assert fit.converged_
    assert (np.diff(fit.history_["objective"]) <= 1e-10).all()
    assert ct.check_dilat(np.cov(X.T, bias=True), T, 0.1, 0.1, fit.sparse_precision_, fit.B_).status == "pass"


def test_newton_steps_return_to_a_disturbed_minimum():
    data = small_data()
    fit, S = ct.DiLatGGM(data.theta2, 0.05, 0.05, tol=1e-9).fit(data.X), np.cov(data.X.T, bias=True)
    objective = DiLatObjective(S, data.theta2, np.full((8, 8), 0.05), 0.05)
    W = fit.W_ * np.random.default_rng(0).uniform(0.9, 1.1, fit.W_.shape)
    start = Iterate(fit.sparse_precision_, W @ objective.theta2_inverse, W)
    guess = newton_guess(objective, start, np.clip(fit.covariance_ - S, -0.05, 0.05), 1e-10)
    assert np.abs(W - fit.W_).max() > 0.01
    np.testing.assert_allclose(guess.W, fit.W_, atol=1e-6)
    np.testing.assert_array_equal(guess.C != 0, fit.sparse_precision_ != 0)


def test_acceleration_can_trade_a_factor_for_one_that_the_start_lacks():
    rng = np.random.default_rng(0)
    weak, strong = np.kron(np.eye(2), np.ones(5))
    X = rng.normal(size=(2000, 10)) + rng.normal(size=(2000, 2)) @ [0.8 * weak, 2 * strong]
    plain, quick = (
        ct.DiLatGGM([[1.0]], 0.1, 0.05, init=0.3 * weak[:, None], accelerate=accelerate, tol=1e-3).fit(X)
        for accelerate in (False, True)
    )
    assert np.abs(plain.B_[:5]).min() > np.abs(plain.B_[5:]).max()
    assert np.abs(quick.B_[5:]).min() > np.abs(quick.B_[:5]).max()
    assert quick.history_["objective"].iloc[-1] < plain.history_["objective"].iloc[-1]


def test_without_a_group_penalty_a_trace_weight_gives_lvggm():
    data = small_data()
    dilat = ct.DiLatGGM(np.eye(8), 0.05, 0, trace_weight=0.1, penalize_diagonal=False).fit(data.X)
    lvggm = ct.LVGGM(0.05, 0.1, solver="exact").fit(data.X)
    assert lvggm.rank_ > 0
    np.testing.assert_allclose(dilat.low_rank_, lvggm.low_rank_, atol=1e-5)


def test_a_zero_start_stays_at_glasso():
    data = small_data()
    fit = ct.DiLatGGM(data.theta2, 0.05, 0.05, init=np.zeros((8, 4))).fit(data.X)
    glasso = ct.GLasso(0.05, penalize_diagonal=True, solver="exact").fit(data.X)
    assert fit.selected_latent_ == ()
    np.testing.assert_allclose(fit.precision_, glasso.precision_, atol=1e-5)


def test_a_callable_solver_is_followed_even_uphill():
    data = small_data()
    start = ct.DiLatGGM(data.theta2, 0.05, 0.05).fit(data.X)

    def no_edges(problem):
        return {"C": np.eye(8), "B": np.zeros((8, 4))}

    fit = ct.DiLatGGM(data.theta2, 0.05, 0.05, solver=no_edges, init=start).fit(data.X)
    assert fit.history_["objective"].iloc[-1] > fit.history_["objective"].iloc[0]
    assert (fit.converged_, fit.n_iter_, len(fit.graph_.edges)) == (True, 2, 0)
    assert "not claimed" in fit.summary()


def test_an_iteration_limit_warns():
    data = small_data()
    with pytest.warns(ct.ConvergenceWarning, match="did not converge in 2 iterations"):
        fit = ct.DiLatGGM(data.theta2, 0.05, 0.05, accelerate=False, max_iter=2).fit(data.X)
    assert not fit.converged_
