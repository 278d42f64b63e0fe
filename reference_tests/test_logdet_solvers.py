"""Every log-det solver against closed forms, other packages and the other path."""

import numpy as np
import pytest
from sklearn.covariance import graphical_lasso

import cvxtopo as ct
from cvxtopo.exact.conic import run
from cvxtopo.fast.glasso import Sweeps
from reference_tests.logdet_cases import (
    KINDS,
    covariance,
    large_sparse_correlation,
    problem_of,
    relative_error,
)

PATHS = ("exact", "admm", "fast")


@pytest.mark.parametrize("kind", KINDS)
def test_all_solvers_give_the_same_entries_and_the_same_exact_zeros(kind):
    problem = problem_of(kind, covariance(10), 0.15, 2.2 if kind == "dilat" else 0.5)
    exact = ct.solve(problem)
    assert exact.gap <= 1e-9
    assert 10 < np.count_nonzero(exact.values["C"]) < 100
    if kind == "dilat":
        assert 0 < exact.values["W"].any(axis=0).sum() < 4
    for solver in ("clarabel", "admm", "fast"):
        other = ct.solve(problem, solver, tol=1e-10)
        assert other.converged
        for name, value in exact.values.items():
            assert relative_error(other.values[name], value) < 1e-6
            assert name in "BL" or np.array_equal(other.values[name] == 0, value == 0)


@pytest.mark.parametrize("kind", KINDS)
def test_the_unpolished_model_has_the_same_optimum(kind):
    problem = problem_of(kind, covariance(5), 0.1, **({"trace_weight": 0.3} if kind == "dilat" else {}))
    expected = ct.solve(problem, "admm", tol=1e-11)
    for options in [{}, {"form": "block"}] if kind == "dilat" else [{}]:
        model = ct.model(problem, **options)
        assert run(model, "scs", accuracy=1e-9).value == pytest.approx(expected.objective, abs=1e-7)
        for name, variable in model.variables.items():
            assert relative_error(variable.value, expected.values[name]) < 1e-5


@pytest.mark.parametrize("solver", [*PATHS, "clarabel"])
def test_closed_forms(solver):
    def C_of(problem):
        return ct.solve(problem, solver, tol=1e-10).values["C"]

    S = covariance(4)
    assert relative_error(C_of(ct.SparsePrecision(S, 0)), np.linalg.inv(S)) < 1e-6
    assert relative_error(C_of(ct.SparsePrecision(S, 10)), np.diag(1 / np.diag(S))) < 1e-6
    shrunk = np.linalg.inv([[2, 0.7], [0.7, 1]])
    assert relative_error(C_of(ct.LaplacianPrecision([[2, 0.9], [0.9, 1]], 0.2)), shrunk) < 1e-6
    assert C_of(ct.LaplacianPrecision([[2, -0.9], [-0.9, 1]], 0.2))[0, 1] == 0
    assert C_of(ct.SparsePrecision([[1, 0.5], [0.5, 1]], 0.5))[0, 1] == 0  # a tie
    for kind in KINDS[:3]:
        assert C_of(problem_of(kind, [[4.0]], 1.0, penalize_diagonal=True)).item() == pytest.approx(0.2)
    # One node of each kind: K = 1 / (s + alpha) and B = (s B0 − beta/2) / (s + alpha + trace_weight).
    values = ct.solve(ct.DiLatStep([[4]], [[3]], 1, 2, [[2]], trace_weight=2), solver, tol=1e-10).values
    assert [values[name].item() for name in "CBW"] == pytest.approx([3.2, 1, 3])


@pytest.mark.parametrize(("size", "solver"), [(15, "exact"), (15, "admm"), (15, "fast"), (120, "fast")])
def test_agrees_with_scikit_learn(size, solver):
    problem = ct.SparsePrecision(covariance(size), 0.3)
    theirs = graphical_lasso(np.array(problem.S), 0.3, tol=1e-7, enet_tol=1e-10)[1]
    assert ct.solve(problem, solver).objective == pytest.approx(problem.objective({"C": theirs}), rel=1e-8)


def test_agrees_with_gglasso():
    peer = pytest.importorskip("gglasso.solver.single_admm_solver")
    S = covariance(12)
    theirs, _ = peer.ADMM_SGL(S, 0.1, np.eye(12), tol=1e-10, rtol=1e-9, latent=True, mu1=0.4)
    problem = ct.LatentPrecision(S, 0.1, 0.4)
    expected = problem.objective({"C": theirs["Theta"], "L": theirs["L"]})
    assert ct.solve(problem, "fast").objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize("tol", [1e-8, 1e-11])
def test_sweeps_solve_a_larger_problem_without_admm_in_either_precision(kind, tol):
    units = np.geomspace(1, 1.5, 110)
    problem = problem_of(kind, covariance(110, n_samples=400) * np.outer(units, units), 0.25, 3.0)
    fast, admm = ct.solve(problem, "fast", tol=tol), ct.solve(problem, "admm", tol=1e-10)
    assert fast.converged
    assert fast.state is None
    for name, value in admm.values.items():
        assert relative_error(fast.values[name], value) < (1e-3 if tol == 1e-8 else 1e-6)
    assert ct.solve(problem, "fast", tol=tol, start=fast).n_iter <= max(2, fast.n_iter / 2)


def test_sweeps_that_stall_in_single_precision_finish_in_double(monkeypatch):
    promotions, promote = [], Sweeps.continue_in_double_precision
    monkeypatch.setattr(Sweeps, "continue_in_double_precision", lambda self: promotions.append(promote(self)))
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(200, 500)) + 2.2 * rng.normal(size=(200, 1))
    solution = ct.solve(ct.SparsePrecision(np.corrcoef(samples, rowvar=False), 0.07), "fast")
    assert solution.converged
    assert len(promotions) == 1
    assert solution.state is None  # ADMM was not needed


def test_the_sweeps_cross_the_boundary_between_calls():
    problem = ct.SparsePrecision(large_sparse_correlation(301), 0.1)
    solution = ct.solve(problem, "fast")
    assert solution.n_iter < 15
    assert problem.gap(*problem.bracket(solution.values)) < 1e-7


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["admm", "fast"])
def test_warm_starts_help_and_bad_ones_do_no_harm(kind, solver):
    S = covariance(12)
    problem = problem_of(kind, S, 0.1)
    cold = ct.solve(problem, solver, tol=1e-10)
    for start in cold, cold.values:
        assert ct.solve(problem, solver, start=start).n_iter <= 2
    nearby = ct.solve(problem_of(kind, S, 0.101, 0.2), solver)
    assert ct.solve(problem, solver, tol=1e-10, start=nearby).n_iter < cold.n_iter
    nonsense = {name: -np.ones(shape) for name, shape in problem.shapes.items()}
    far = ct.solve(problem_of(kind, 1e6 * covariance(12, seed=5), 1e4), "admm")
    for start in nonsense, far, far.values:
        assert ct.solve(problem, solver, start=start).objective == pytest.approx(cold.objective, abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", PATHS)
def test_an_iteration_limit_warns_and_hand_coded_answers_stay_feasible(kind, solver):
    with pytest.warns(ct.ConvergenceWarning):
        solution = ct.solve(problem_of(kind, covariance(12, n_samples=15), 0.02), solver, max_iter=1)
    assert not solution.converged
    assert solution.n_iter == 1
    assert solver == "exact" or np.isfinite(solution.objective)


@pytest.mark.parametrize(("size", "solver"), [(129, "exact"), (65, "clarabel")])
def test_the_exact_path_refuses_a_large_problem(size, solver):
    with pytest.raises(ct.SizeLimitError, match='solver="fast"'):
        ct.solve(problem_of("dilat", np.eye(size - 4), 0.1), solver)
