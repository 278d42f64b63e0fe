"""Every row solver against closed forms, planted optima, outside solvers and each other."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxtopo as ct
from cvxtopo.solving import solve_quietly, solver_names
from reference_tests import outside_solvers
from reference_tests.row_cases import MATRICES, ROW_CLASSES, random_row

SOLVERS = [(cls, name) for cls in ROW_CLASSES for name in solver_names(cls)]
OUTSIDE = {
    ct.RowLeastSquares: outside_solvers.lstsq,
    ct.RowLasso: outside_solvers.lasso,
    ct.RowRobust: outside_solvers.highs,
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::cvxtopo.errors.ConvergenceWarning")


def make(cls, W, fixed, lam):
    return cls(W, fixed) if cls is ct.RowLeastSquares else cls(W, fixed, lam)


def ordinary(cls, seed=0):
    random = np.random.default_rng(seed)
    W = random.normal(size=(60, 12)) + random.normal(size=(60, 1))
    return make(cls, W, {0: 1.0, 5: -0.3, 7: 0.0}, 4.0)


@pytest.mark.parametrize(("cls", "solver"), SOLVERS)
def test_entries_and_zeros_match_an_outside_solver(cls, solver):
    problem = ordinary(cls)
    expected = OUTSIDE[cls](problem)["h"]
    h = ct.solve(problem, solver).values["h"]
    np.testing.assert_allclose(h, expected, atol=1e-9)
    np.testing.assert_array_equal(h == 0, expected == 0)
    assert cls is ct.RowLeastSquares or 0 < np.count_nonzero(h[problem.free]) < problem.free.sum()


@pytest.mark.parametrize("cls", ROW_CLASSES)
@pytest.mark.parametrize("fixed", [{}, {0: 1.0, 5: -0.3}])
def test_the_readable_model_has_the_same_minimum(cls, fixed):
    problem = dataclasses.replace(ordinary(cls), fixed=fixed)
    value = ct.model(problem).to_cvxpy().solve(solver="CLARABEL")
    assert value == pytest.approx(ct.solve(problem, "fast").objective, rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize(
    ("cls", "solver"), [pair for pair in SOLVERS if pair[1] not in ("exact", "closed-form")]
)
def test_awkward_problems_are_certified(cls, solver, matrix):
    for seed in range(8):
        assert 0 <= ct.solve(random_row(cls, matrix, seed), solver).gap <= 1e-9


@given(st.sampled_from(ROW_CLASSES), st.sampled_from(MATRICES), st.integers(0, 10**6))
def test_no_outside_solver_does_better(cls, matrix, seed):
    problem = random_row(cls, matrix, seed, units=False)
    theirs = problem.objective(OUTSIDE[cls](problem))
    assert problem.gap(ct.solve(problem, "fast").objective, theirs) <= 1e-9


@pytest.mark.parametrize(("cls", "solver"), SOLVERS)
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_rescaled_data_give_the_same_row(cls, solver, scale):
    problem = ordinary(cls)
    rescaled = make(cls, scale * problem.W, problem.fixed, problem.lam * scale**cls.degree)
    expected = ct.solve(problem, "fast").values["h"]
    np.testing.assert_allclose(ct.solve(rescaled, solver).values["h"], expected, rtol=1e-10)


@pytest.mark.parametrize(("cls", "solver"), SOLVERS)
def test_problems_with_nothing_to_decide(cls, solver):
    W = np.random.default_rng(0).normal(size=(6, 3))
    for problem, expected in [
        (make(cls, W, {}, 1.0), [0, 0, 0]),
        (make(cls, 0 * W, {1: 1.0}, 0.0), [0, 1, 0]),
        (make(cls, W, {0: 1.0, 1: 2.0, 2: -3.0}, 1.0), [1, 2, -3]),
    ]:
        assert ct.solve(problem, solver).values["h"].tolist() == expected


@pytest.mark.parametrize("solver", solver_names(ct.RowLasso))
def test_orthogonal_columns_are_soft_thresholded_with_a_tie(solver):
    problem = ct.RowLasso(np.column_stack([[-3, 2, 1, -0.5], np.eye(4)]), {0: 1.0}, 1.0)
    np.testing.assert_allclose(ct.solve(problem, solver).values["h"], [1, 2, -1, 0, 0], rtol=1e-14)


@pytest.mark.parametrize("cls", [ct.RowLasso, ct.RowRobust])
@pytest.mark.parametrize("solver", ["exact", "admm", "fast"])
@pytest.mark.parametrize("lam", [5e-324, 1e-30, 1e100])
def test_extreme_penalties(cls, solver, lam):
    problem = dataclasses.replace(ordinary(cls), lam=lam)
    expected = problem.known if lam > 1 else ct.solve(dataclasses.replace(problem, lam=0), "fast").values["h"]
    np.testing.assert_allclose(ct.solve(problem, solver).values["h"], expected, rtol=1e-9)


@pytest.mark.parametrize("cls", ROW_CLASSES)
def test_all_paths_agree_on_64_nodes_and_20_segments(cls):
    data = ct.simulate.sem_data(ct.simulate.kronecker_graph(random_state=0), 20, 200, random_state=0)
    R = [np.cov(data.X[data.segments == m].T) for m in np.unique(data.segments)]
    problem = cls.from_covariances(R, np.eye(64) - data.A, 5, lam=None if cls is ct.RowLeastSquares else 5.0)
    solutions = [ct.solve(problem, solver) for solver in solver_names(cls)]
    for solution in solutions:
        assert solution.gap <= 1e-9
        np.testing.assert_allclose(solution.values["h"], solutions[0].values["h"], rtol=1e-7)


@pytest.mark.parametrize("solver", ["exact", "admm", "fast"])
@pytest.mark.parametrize(
    ("cls", "lam"), [(ct.RowLeastSquares, None), (ct.RowRobust, 0.0), (ct.RowRobust, 0.01)]
)
def test_exact_covariances_give_the_true_row_and_its_zeros(cls, lam, solver):
    A = ct.simulate.sparse_random_graph(64, deviation=1, random_state=0)
    R, H = ct.simulate.sem_data(A, 10, 2, random_state=0).exact_covariances, np.eye(64) - A
    h = ct.solve(cls.from_covariances(R, H, 5, lam=lam), solver).values["h"]
    np.testing.assert_allclose(h, H[5], rtol=1e-9)


def test_a_wide_lasso_never_forms_the_whole_gram_matrix():
    W = np.random.default_rng(0).normal(size=(30, 100_000))  # whose Gram matrix would take 80 GB
    h = ct.solve(ct.RowLasso(W, {0: 1.0}, 1.0), "fast").values["h"]
    assert 10 < np.count_nonzero(h) <= 31


@pytest.mark.parametrize(("cls", "solver"), [pair for pair in SOLVERS if pair[0] is not ct.RowLeastSquares])
def test_an_iteration_limit_is_reported(cls, solver):
    problem = dataclasses.replace(ordinary(cls), lam=1.0)
    with pytest.warns(ct.ConvergenceWarning):
        solution = ct.solve(problem, solver, max_iter=1)
    assert not solution.converged
    assert solution.lower_bound <= ct.solve(problem, "fast").objective < solution.objective


@pytest.mark.parametrize("cls", [ct.RowLasso, ct.RowRobust])
def test_admm_approaches_the_minimum_without_its_finish(cls):
    problem = ordinary(cls)
    full = ct.solve(problem, "admm")
    bare = solve_quietly(problem, "admm", max_iter=full.n_iter - 1)
    assert full.objective < bare.objective
    assert bare.objective == pytest.approx(full.objective, rel=1e-3 if cls is ct.RowRobust else 1e-9)


@pytest.mark.parametrize("cls", ROW_CLASSES)
def test_a_warm_start_shortens_admm(cls):
    problem = ordinary(cls)
    cold = ct.solve(problem, "admm")
    assert ct.solve(problem, "admm", start=cold.values).n_iter == 1
    nearby = dataclasses.replace(problem, W=problem.W + 1e-4 * ordinary(cls, seed=1).W)
    assert ct.solve(nearby, "admm", start=cold).n_iter < cold.n_iter


@pytest.mark.parametrize(("cls", "solver"), SOLVERS)
def test_a_useless_start_does_no_harm(cls, solver):
    problem = ordinary(cls)
    foreign = [ct.solve(ct.RowRobust(np.vstack([problem.W] * 3), {1: 1e9}, 0.1), s) for s in ("fast", "admm")]
    for start in [*foreign, {"h": np.full(problem.size, 1e300)}]:
        assert ct.solve(problem, solver, start=start).converged


@pytest.mark.parametrize(
    ("problem", "solver", "message"),
    [
        (lambda: ct.RowLasso(np.ones((2, 1002)), {0: 1.0}, 1.0), "exact", '1000 free entries.*"fast"'),
        (lambda: ct.RowRobust(np.ones((5001, 201)), {0: 1.0}, 1.0), "scs", '1,000,000 cells.*"fast"'),
        (lambda: ct.RowRobust(np.ones((2, 10_001)), {0: 1.0}, 1.0), "fast", "too large"),
    ],
)
def test_size_limits(problem, solver, message):
    with pytest.raises(ct.SizeLimitError, match=message):
        ct.solve(problem(), solver)


def test_the_hand_coded_path_never_imports_cvxpy():
    script = """
import sys, cvxtopo as ct
W = [[1, 2, 0], [3, 1, 1], [2, 0, 5], [1, 1, 1]]
for problem in ct.RowLeastSquares(W, {0: 1}), ct.RowLasso(W, {0: 1}, 0.1), ct.RowRobust(W, {0: 1}, 0.1):
    assert ct.solve(problem, "admm").converged and ct.solve(problem, "fast").converged
assert "cvxpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
