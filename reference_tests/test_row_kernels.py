"""The row kernels from the warm starts that BCD gives them."""

import numpy as np
import pytest

import cvxtopo as ct
from cvxtopo.fast.row_gram_lasso import lasso_row
from reference_tests import row_cases


def certified_gap(problem, h):
    return problem.gap(problem.objective({"h": h}), problem.lower_bound({"h": h}))


@pytest.mark.parametrize(
    "matrix", [row_cases.gaussian, row_cases.low_rank, row_cases.repeated_columns, row_cases.small_integers]
)
def test_gram_kernel_reaches_the_minimum_from_any_start(matrix):
    random = np.random.default_rng(0)
    for _ in range(300):
        size = int(random.integers(2, 40))
        W = matrix(random, int(size * random.choice([0.5, 1, 5])), size) * 10 ** random.uniform(-1, 1, size)
        W = W + random.choice([0, 2]) * W[:, -1:]  # correlated columns make entries come and go
        lam = random.choice([0, 1e-3, 1e-2, 0.1, 0.5]) * np.abs(W[:, 0] @ W[:, 1:]).max()
        problem = ct.RowLasso(W, {0: 1.0}, lam)
        h = problem.known + problem.free * random.normal(size=size) * (random.random(size) < random.random())
        lasso_row(W.T @ W, problem.free, lam, h)
        assert h[0] == 1
        assert certified_gap(problem, h) < 1e-9


@pytest.mark.parametrize("matrix", row_cases.MATRICES)
def test_simplex_kernel_takes_a_basis_from_other_data(matrix):
    for seed in range(20):
        problem = row_cases.random_row(ct.RowRobust, matrix, seed, units=False)
        other = np.random.default_rng(seed).normal(size=problem.W.shape)
        start = ct.solve(ct.RowRobust(other, problem.fixed, problem.lam), "fast")
        assert ct.solve(problem, "fast", start=start).gap < 1e-9


def test_a_kept_basis_saves_most_pivots():
    random = np.random.default_rng(0)
    W = random.normal(size=(300, 30))
    cold = ct.solve(ct.RowRobust(W, {0: 1.0}, 0.5), "fast")
    nearby = ct.RowRobust(W + 1e-4 * random.normal(size=W.shape), {0: 1.0}, 0.5)
    assert ct.solve(nearby, "fast", start=cold).n_iter < cold.n_iter / 5
