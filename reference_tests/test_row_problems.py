"""The row problems as data, and their certificates."""

import dataclasses
import pickle
from fractions import Fraction

import numpy as np
import pytest

import cvxtopo as ct
from cvxtopo.solving import solve_quietly
from reference_tests import outside_solvers
from reference_tests.row_cases import MATRICES, ROW_CLASSES, random_row

W = [[1.0, 2.0], [3.0, -4.0]]


def test_objectives_are_the_papers():
    values = {"h": np.array([1.0, -2.0])}  # Wh = (−3, 11)
    assert ct.RowLeastSquares(W, {0: 1}).objective(values) == 130
    assert ct.RowLasso(W, {0: 1}, 10).objective(values) == 65 + 30
    assert ct.RowRobust(W, {0: 1}, 10).objective(values) == 14 + 30


def test_a_changed_known_entry_is_infeasible():
    problem, values = ct.RowLasso(W, {0: 1}, 1), {"h": np.array([1.00001, 0.0])}
    assert "h[0] is fixed at 1" in problem.infeasibility(values)
    assert problem.objective(values) == np.inf


def test_from_covariances_measures_the_rows_off_diagonal_entries():
    random = np.random.default_rng(0)
    R = [np.cov(random.normal(size=(4, 9))) for _ in range(3)]
    H = random.normal(size=(4, 4))
    H[2, 2] = 1
    problem = ct.RowRobust.from_covariances(R, H, 2, fixed={0: H[2, 0]}, lam=0.0)
    expected = sum(abs(H[k] @ R_m @ H[2]) for R_m in R for k in (0, 1, 3))
    assert problem.objective({"h": H[2]}) == pytest.approx(expected)
    assert problem.fixed == {0: H[2, 0], 2: 1.0}


@pytest.mark.parametrize("cls", ROW_CLASSES)
def test_problems_and_their_copies_are_read_only(cls):
    given, fixed = np.array(W), {0: 1.0}
    problem = cls(given, fixed) if cls is ct.RowLeastSquares else cls(given, fixed, 0.5)
    given[:], fixed[0] = 0, 7.0
    for copy in (problem, pickle.loads(pickle.dumps(problem)), dataclasses.replace(problem)):
        assert (copy.W.tolist(), copy.fixed, copy.lam) == (W, {0: 1.0}, problem.lam)
        assert not copy.W.flags.writeable
        with pytest.raises(TypeError):
            copy.fixed[1] = 0.0


EYES = np.array([np.eye(3)] * 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ct.RowLasso([[1, np.nan]], {0: 1}, 1), "row 0, column 1"),
        (lambda: ct.RowLasso([1, 2], {0: 1}, 1), "2 axes"),
        (lambda: ct.RowLasso([[1e200, 1]], {0: 1}, 1), "rescale"),
        (lambda: ct.RowLasso(W, {0: 1e300}, 1), "rescale"),
        (lambda: ct.RowLasso(W, [0], 1), "must map indices"),
        (lambda: ct.RowLasso(W, {2: 1}, 1), "entries 0 to 1"),
        (lambda: ct.RowLasso(W, {-1: 1}, 1), "index in fixed"),
        (lambda: ct.RowLasso(W, {0.5: 1}, 1), "index in fixed"),
        (lambda: ct.RowLasso(W, {0: np.inf}, 1), "finite"),
        (lambda: ct.RowRobust(W, {0: 1}, -1), "lam"),
        (lambda: ct.RowLasso.from_covariances(EYES, np.eye(3), 0), "needs lam"),
        (lambda: ct.RowLeastSquares.from_covariances(EYES, np.eye(3), 0, lam=1), "has no lam"),
        (lambda: ct.RowLeastSquares.from_covariances(EYES, np.eye(2), 0), "M×N×N"),
        (lambda: ct.RowLeastSquares.from_covariances(EYES, np.eye(3), 3), "below 3"),
        (lambda: ct.RowLeastSquares.from_covariances(EYES, np.eye(3), 0, {0: 2}), "always 1"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(ct.InputError, match=message):
        build()


@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("cls", ROW_CLASSES)
def test_bounds_are_valid_anywhere_and_tight_at_a_minimiser(cls, matrix):
    random = np.random.default_rng(0)
    for seed in range(10):
        problem = random_row(cls, matrix, seed)
        best = ct.solve(problem, "fast")
        assert problem.gap(best.objective, problem.lower_bound(best.values)) <= 1e-9
        for size in (1e-9, 1e-3, 1e6):
            h = best.values["h"] * (1 + size * problem.free * random.normal(size=problem.size))
            for dual in (None, {"y": size * random.normal(size=len(problem.W))}, {"y": np.array([np.nan])}):
                assert problem.gap(best.objective, problem.lower_bound({"h": h}, dual)) >= -1e-10


@pytest.mark.parametrize(
    ("cls", "solver"), [(ct.RowLasso, outside_solvers.lasso), (ct.RowRobust, outside_solvers.highs)]
)
def test_an_outside_answer_is_certified_only_for_its_own_penalty(cls, solver):
    problem = cls(np.random.default_rng(0).normal(size=(40, 10)), {0: 1.0}, 2.0)
    assert solve_quietly(problem, solver).gap <= 1e-9
    assert solve_quietly(problem, lambda given: solver(dataclasses.replace(given, lam=3.0))).gap > 1e-4


@pytest.mark.parametrize("difference", [1e-3, 1e-5, 1e-7, 1e-9, 1e-11])
def test_nearly_equal_columns_against_rational_arithmetic(difference):
    """The minimiser grows as 1/difference, and rounding with it: the bound must give way, not lie."""
    for seed in range(10):
        data = np.random.default_rng(seed).normal(size=(12, 3))
        data[:, 2] = data[:, 1] + difference * data[:, 2]
        e, a, b = np.vectorize(Fraction)(data.T)
        b = b - a * (a @ b) / (a @ a)
        optimum = float(e @ e - (e @ a) ** 2 / (a @ a) - (e @ b) ** 2 / (b @ b))
        problem = ct.RowLeastSquares(data, {0: 1.0})
        solution = solve_quietly(problem, "fast")
        assert solution.lower_bound <= optimum * (1 + 1e-15)
        assert problem.lower_bound({"h": problem.known}) <= optimum * (1 + 1e-15)
        assert solution.gap <= 1e-14 / difference
