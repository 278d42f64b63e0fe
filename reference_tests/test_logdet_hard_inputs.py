"""Scales, singular and indefinite data, and unbounded problems, on both paths."""

import dataclasses

import numpy as np
import pytest

import cvxtopo as ct
from reference_tests.logdet_cases import KINDS, covariance, latent_block, problem_of, relative_error

pytestmark = pytest.mark.parametrize("solver", ["exact", "admm", "fast"])

INDEFINITE = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])


def hard_covariance(name):
    rng = np.random.default_rng(0)
    if name == "three factors":
        samples = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 20)) + 0.1 * rng.normal(size=(200, 20))
        return np.corrcoef(samples, rowvar=False), 0.01
    if name == "few samples":
        return np.corrcoef(rng.normal(size=(6, 20)), rowvar=False), 0.01
    return np.cov(rng.normal(size=(11, 20)) * np.geomspace(1, 1000, 20), rowvar=False), 0.5


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["three factors", "few samples", "few samples on many scales"])
def test_ill_conditioned_data(solver, kind, name):
    problem = problem_of(kind, *hard_covariance(name))
    solution = ct.solve(problem, solver)
    assert solution.converged
    assert np.array_equal(solution.values["C"], solution.values["C"].T)
    assert not solution.values["C"].all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("c", [1e-8, 1e8])
def test_a_change_of_units_rescales_the_answer(solver, kind, c):
    problem = problem_of(kind, covariance(6), 0.15)
    changes = {name: c * getattr(problem, name) for name in ("S", "alpha", "beta") if hasattr(problem, name)}
    scaled = dataclasses.replace(
        problem, **changes, **({"theta2": problem.theta2 / c} if kind == "dilat" else {})
    )
    solution = ct.solve(scaled, solver)
    assert solution.converged
    assert relative_error(c * solution.values["C"], ct.solve(problem, solver).values["C"]) < 1e-7


@pytest.mark.parametrize(
    "options",
    [
        {"theta2": latent_block(5, 1e8)},
        {"theta2": latent_block(5, 1e6), "trace_weight": 0.2},
        {"theta2": latent_block(12)},
        {"theta2": latent_block(4) * np.outer(*2 * [np.geomspace(1e-2, 1e2, 4)])},
        {"beta": 0},
        {"alpha": 0},
        {"alpha": 0, "beta": 0},
    ],
)
def test_unusual_steps(solver, options):
    solution = ct.solve(problem_of("dilat", covariance(6), **{"alpha": 0.1, "beta": 0.2} | options), solver)
    assert solution.converged
    assert solution.values["B"].any()


@pytest.mark.parametrize(("alpha", "beta"), [(0, 0.3), (0.3, 0), (0, 0)])
def test_a_free_part_of_the_latent_model_fits_the_data_exactly(solver, alpha, beta):
    S = covariance(5)
    solution = ct.solve(ct.LatentPrecision(S, alpha, beta), solver)
    assert solution.converged
    assert solution.objective == pytest.approx(5 + np.linalg.slogdet(S)[1], abs=1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_weights_of_zero_along_a_chain_bound_a_singular_problem(solver, kind):
    weights = np.where(np.abs(np.subtract.outer(np.arange(8), np.arange(8))) > 1, 5.0, 0)
    solution = ct.solve(problem_of(kind, covariance(8, n_samples=4), weights), solver)
    assert solution.converged
    assert np.diag(solution.values["C"], 1).any()


@pytest.mark.parametrize("kind", ["sparse", "latent"])
def test_an_indefinite_matrix_is_solved_exactly_when_alpha_can_mend_it(solver, kind):
    # Shrinking each ±0.9 to ±0.5 makes the matrix singular, so the threshold is alpha = 0.4.
    assert ct.solve(problem_of(kind, INDEFINITE, 0.41, 5), solver).converged
    with pytest.raises(ct.UnboundedError, match=r"indefinite.*columns 0, 1, 2"):
        ct.solve(problem_of(kind, INDEFINITE, 0.39, 5), solver)


def test_the_sign_constraint_bounds_an_indefinite_problem(solver):
    assert ct.solve(ct.LaplacianPrecision(INDEFINITE, 0), solver).converged


def test_a_cheap_low_rank_part_unbounds_a_singular_problem(solver):
    with pytest.raises(ct.UnboundedError, match="singular"):
        ct.solve(ct.LatentPrecision(covariance(6, n_samples=4), 0.3, 0), solver)


@pytest.mark.parametrize("kind", KINDS)
def test_constant_and_proportional_columns_are_named_where_they_unbound_the_problem(solver, kind):
    samples = np.random.default_rng(0).normal(size=(30, 5))
    samples[:, 3] = 7 * samples[:, 1]
    S, weights = np.cov(samples, rowvar=False), 0.1 * (1 - np.eye(5))
    assert ct.solve(problem_of(kind, S, weights), solver).converged
    weights[1, 3] = weights[3, 1] = 0
    for alpha in 0, weights:
        with pytest.raises(ct.UnboundedError, match="columns 1, 3 are"):
            ct.solve(problem_of(kind, S, alpha), solver)
    S[2] = S[:, 2] = 0
    with pytest.raises(ct.UnboundedError, match="column 2 no positive variance"):
        problem_of(kind, S, 0.1, penalize_diagonal=False)
    held = problem_of(kind, S, 0.1, penalize_diagonal=True)
    held = held.at(np.ones((5, 4))) if kind == "dilat" else held
    assert ct.solve(held, solver).values["C"][2, 2] == pytest.approx(10, rel=1e-4)
