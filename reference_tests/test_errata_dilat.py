"""Each point that docs/errata.md makes about the DiLat-GGM slides, with the figures that it quotes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag

import cvxtopo as ct
from cvxtopo.metrics import jaccard_error
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.simulate import breadth_first_nodes, grid, laplacian_precision, observe

# A 4×3 grid whose first two rows are observed.
JOINT = laplacian_precision(grid(4, 3), 0.01)
C, W, T = JOINT[:8, :8], JOINT[:8, 8:], JOINT[8:, 8:]
B = W @ np.linalg.inv(T)
COVARIANCE = np.linalg.inv(JOINT)
S = COVARIANCE[:8, :8]
STEP = ct.DiLatStep(S, T, 0.02, 0.02, np.zeros((8, 4)))
F = DiLatObjective(S, T, STEP.alpha, STEP.beta).value


def test_zero_b_is_a_fixed_point_and_a_local_minimum_but_not_the_best():
    step = ct.solve(STEP).values
    glasso = ct.solve(ct.SparsePrecision(S, STEP.alpha)).values["C"]
    assert not step["W"].any()
    assert step["C"] == pytest.approx(glasso, abs=1e-7)
    nearby = 1e-3 * np.random.default_rng(0).normal(size=(50, 8, 4))
    assert all(F(glasso + near @ T @ near.T, near) > F(glasso, 0 * B) for near in nearby)
    options = {"alpha": 0.2, "beta": 0.01, "penalize_diagonal": False, "trace_weight": 0.1}
    fit = ct.DiLatGGM(T, **options).fit_covariance(S, n_samples=np.inf)
    stuck = ct.solve(ct.DiLatStep(S, T, B0=0 * B, **options))
    assert np.abs(fit.B_).max() > 0.1
    assert fit.history_["objective"].iloc[-1] < stuck.objective - 0.01


def test_the_latent_nodes_have_mean_minus_b_x_and_precision_theta2():
    regression = np.linalg.solve(S, COVARIANCE[:8, 8:]).T
    assert regression == pytest.approx(-B.T)
    assert np.linalg.inv(COVARIANCE[8:, 8:] - regression @ COVARIANCE[:8, 8:]) == pytest.approx(T)


def test_the_sign_of_b_is_free_on_each_component_of_theta2():
    split, signs = block_diag(T[:2, :2], T[2:, 2:]), np.array([1, 1, -1, -1])
    value = DiLatObjective(S, split, STEP.alpha, STEP.beta).value
    assert value(C, B / 2 * signs) == pytest.approx(value(C, B / 2))
    assert F(C, -B / 2) == pytest.approx(F(C, B / 2))
    assert abs(F(C, B / 2 * signs) - F(C, B / 2)) > 0.01  # but not within a component


def test_theta2_is_a_block_of_the_precision_not_the_inverse_of_a_block_of_the_covariance():
    marginal = np.linalg.inv(COVARIANCE[8:, 8:])
    assert C - W @ np.linalg.solve(T, W.T) == pytest.approx(np.linalg.inv(S))
    assert np.linalg.eigvalsh(C - W @ np.linalg.solve(marginal, W.T))[0] < 0


def test_gamma_adds_a_constant_and_the_log_det_implies_the_cone():
    step, rng = replace(STEP, B0=B), np.random.default_rng(0)

    def on_the_slides(C, B, gamma):
        R = np.block([[C, B], [B.T, np.linalg.inv(T)]])
        S_t = np.block([[S, -S @ W], [-W.T @ S, gamma * np.eye(4)]])
        return -np.linalg.slogdet(R).logabsdet + np.trace(S_t @ R) + step.penalty({"C": C, "B": B})

    points = [(C + rng.random() * np.eye(8), rng.random() * B) for _ in range(5)]
    for gamma in (0.0, 7.0):
        offsets = [on_the_slides(C, B, gamma) - step.objective({"C": C, "B": B}) for C, B in points]
        assert np.ptp(offsets) < 1e-10
    unconstrained = ct.model(step)
    assert unconstrained.constraints == []
    assert np.linalg.eigvalsh(step.precision(ct.solve(unconstrained).values))[0] > 0


def test_a_penalised_diagonal_is_a_trace_penalty():
    spared = STEP.alpha * (1 - np.eye(8))
    equivalent = DiLatObjective(S + 0.02 * np.eye(8), T, spared, STEP.beta, trace_weight=0.02)
    assert equivalent.value(C, B) == pytest.approx(F(C, B))


def test_without_a_trace_penalty_the_low_rank_part_swallows_the_edges():
    # C = cI and B Bᵀ = cI − K give the same likelihood as C = K and B = 0, without a single edge.
    eigenvalues, vectors = np.linalg.eigh(C)
    edgeless = (eigenvalues[-1] * np.eye(8), vectors * np.sqrt(eigenvalues[-1] - eigenvalues))
    free_diagonal = DiLatObjective(np.linalg.inv(C), np.eye(8), 0.02 * (1 - np.eye(8)), 0.001)
    with_trace = replace(free_diagonal, trace_weight=0.04)
    assert free_diagonal.value(*edgeless) < free_diagonal.value(C, 0 * C) - 0.1
    assert with_trace.value(*edgeless) > with_trace.value(C, 0 * C) + 0.1


def test_lv_ggm_is_the_case_of_a_trace_weight_and_no_group_penalty():
    latent = ct.solve(ct.LatentPrecision(S, 0.1, 0.2))
    assert 1 <= np.linalg.matrix_rank(latent.values["L"], tol=1e-6) <= len(T)
    options = {"trace_weight": 0.2, "penalize_diagonal": False, "init": B}
    fit = ct.DiLatGGM(T, 0.1, 0.0, **options).fit_covariance(S, n_samples=np.inf)
    assert fit.history_["objective"].iloc[-1] == pytest.approx(latent.objective, abs=1e-7)
    assert fit.sparse_precision_ == pytest.approx(latent.values["C"], abs=1e-4)


def test_the_group_penalty_cannot_see_which_observed_nodes_a_hidden_one_touches():
    rotated = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0] @ B
    assert (np.count_nonzero(W), np.count_nonzero(np.abs(rotated @ T) > 1e-9)) == (4, 32)
    assert STEP.penalty({"C": C, "B": rotated}) == pytest.approx(STEP.penalty({"C": C, "B": B}))


def test_the_unstated_protocol_moves_a_cell_of_the_jaccard_table():
    def best_glasso(eps, scattered, seed):
        links, rng = grid(5, 5), np.random.default_rng(seed)
        seen = rng.permutation(25)[:15] if scattered else breadth_first_nodes(links, 15, random_state=rng)
        data = observe(laplacian_precision(links, eps), seen, 400, random_state=rng)
        problems = (ct.SparsePrecision(np.corrcoef(data.X.T), a) for a in np.geomspace(0.02, 0.95, 20))
        return min(jaccard_error(ct.solve(problem, "fast").values["C"], data.C) for problem in problems)

    cells = [
        np.mean([best_glasso(eps, scattered, seed) for seed in range(5)])
        for eps in (0.1, 0.001)
        for scattered in (False, True)
    ]
    assert cells == pytest.approx([0.18, 0.15, 0.72, 0.76], abs=0.01)
