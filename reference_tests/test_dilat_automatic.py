"""DiLatGGM without penalties: its parts against independent calculations, and the graphs that it finds."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import minimize

import cvxtopo as ct
from cvxtopo.metrics import jaccard_error
from cvxtopo.problems.definite import unit_diagonal
from cvxtopo.undirected.automatic import best_edges
from cvxtopo.undirected.automatic.chain import Chain
from cvxtopo.undirected.automatic.matching import rematch
from cvxtopo.undirected.automatic.refit import refit
from cvxtopo.undirected.automatic.sweep import HIDDEN, ZERO, sweep
from cvxtopo.undirected.canonical import canonical

simulate = ct.simulate


def grid_case(seed=0, n_samples=400):
    return simulate.subgraph_data(simulate.grid(4, 4), 10, n_samples=n_samples, random_state=seed)


def factor_case(n_observed, n_factors, n_samples, seed):
    """A path among the observed nodes, under hidden nodes that touch them all."""
    rng = np.random.default_rng(seed)
    path = np.diag(rng.choice([-0.25, 0.25], n_observed - 1), 1)
    C, W = np.eye(n_observed) + path + path.T, rng.standard_normal((n_observed, n_factors))
    W *= np.sqrt(0.9 / np.linalg.eigvalsh(W.T @ np.linalg.solve(C, W))[-1])
    joint = np.block([[C, W], [W.T, np.eye(n_factors)]])
    return simulate.observe(joint, range(n_observed), n_samples, random_state=rng)


def marginal_precision(X, T):
    C, W = np.hsplit(X, [len(X)])
    return C - W @ np.linalg.solve(T, W.T)


def with_best_diagonal(K, S):
    """The diagonal that minimises the score-matching loss."""
    off = K - np.diag(K.diagonal())
    return off + np.diag((1 - (off * S).sum(axis=1)) / S.diagonal())


class Sweeper:
    """The compiled sweep under a fixed prior with two components, from an empty graph."""

    mean, variance = np.array([-0.3, 0.2]), np.array([0.01, 0.02])
    odds, fill_in = np.array([0.3, 0.5]), np.array([0.05, 0.2])

    def __init__(self, S, T, weight, kind):
        n, size = len(S), len(S) + len(T)
        self.X, self.component = np.zeros((n, size)), np.full((n, size), ZERO)
        self.graph, self.K = np.zeros((size, size)), np.diag(1 / S.diagonal())
        self.Bt, self.BtS, self.offset = np.zeros((len(T), n)), np.zeros((len(T), n)), np.zeros((n, size))
        state = self.X, self.component, self.graph, self.K, self.Bt, self.BtS
        prior = self.mean, self.variance, np.tile(self.odds, (3, 2, 1)), np.array(kind), self.fill_in
        self.arguments = S, np.linalg.inv(T), weight, *state, *prior, self.offset, np.random.default_rng(0)

    def __call__(self):
        sweep(*self.arguments)


def test_the_sweep_keeps_its_running_products_true():
    case = grid_case()
    S, T, n = np.cov(case.X.T), unit_diagonal(case.theta2), 10
    state = Sweeper(S, T, 200.0, [0] * n + [HIDDEN] * 5 + [HIDDEN + 1])
    for _ in range(20):
        state()
    C, W = np.hsplit(state.X, [n])
    assert all(part.any() for part in (C, W[:, :-1], W[:, -1]))
    np.testing.assert_array_equal(C, C.T)
    np.testing.assert_array_equal(state.X == 0, state.component == ZERO)
    np.testing.assert_array_equal(state.graph, state.graph.T)
    assert not state.graph[:n][state.X == 0].any()
    assert not state.graph[-1].any(), "a factor would be a common neighbour of every pair"
    np.testing.assert_allclose(state.Bt, np.linalg.solve(T, W.T), atol=1e-10)
    np.testing.assert_allclose(state.BtS, state.Bt @ S, atol=1e-10)
    np.testing.assert_allclose(state.K, with_best_diagonal(marginal_precision(state.X, T), S), atol=1e-10)


def test_the_sweep_samples_the_posterior():
    """Three nodes and a hidden one, against importance sampling from the prior."""
    S, weight = np.array([[1.2, 0.35, 0.1], [0.35, 1.0, -0.2], [0.1, -0.2, 1.1]]), 25.0
    state, (rows, columns) = Sweeper(S, np.eye(1), weight, [0, 0, 0, HIDDEN]), np.triu_indices(3, 1, 4)
    draws = []
    for _ in range(20_000):
        state()
        draws.append([state.X[rows, columns], state.graph[rows, columns]])
    values, edges = np.mean(draws, axis=0)

    rng, count = np.random.default_rng(1), 200_000
    X, is_edge = np.zeros((count, 3, 4)), []
    for i, j in zip(rows, columns, strict=True):
        odds = np.concatenate([[1], state.odds, state.fill_in * (j < 3)])
        choice = rng.choice(5, count, p=odds / odds.sum())
        component = (choice - 1) % 2
        X[:, i, j] = (choice > 0) * rng.normal(state.mean[component], np.sqrt(state.variance[component]))
        is_edge.append(np.isin(choice, (1, 2)))
    K = (X[:, :, :3] + X[:, :, :3].swapaxes(1, 2) - X[:, :, 3:] * X[:, None, :, 3]) * (1 - np.eye(3))
    K += np.eye(3) * ((1 - (K * S).sum(axis=2)) / S.diagonal())[:, None]
    likelihood = np.exp(-weight * (((K @ S) * K).sum(axis=(1, 2)) / 2 - np.trace(K, axis1=1, axis2=2)))
    np.testing.assert_allclose(edges, np.average(is_edge, axis=1, weights=likelihood), atol=0.02)
    np.testing.assert_allclose(values, np.average(X[:, rows, columns], axis=0, weights=likelihood), atol=0.01)
    assert np.ptp(edges) > 0.4


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_with_too_few_factors_keeps_its_edges(seed):
    case = factor_case(16, 2, 3000, seed)
    chain = Chain(np.corrcoef(case.X.T), case.theta2, 3000, 1, np.random.default_rng(seed))
    chain.settle(25)
    assert chain.sample(40).probability[np.triu(case.C, 1) != 0].mean() > 0.7


def test_rematching_gives_a_clique_to_a_hidden_node():
    W = np.zeros((6, 1))
    W[:4] = -0.4
    mixture, odds = (np.array([-0.4, 0.4]), np.array([0.002, 0.002])), (np.full(2, 0.05), np.full(2, 0.05))
    found = rematch(
        -W @ W.T, W * (np.arange(6) < 1)[:, None], np.eye(1), np.array([0]), 0.01, mixture, odds,
        np.random.default_rng(0),
    )  # fmt: skip
    np.testing.assert_allclose(np.abs(found), np.abs(W), atol=0.06)


def test_the_refit_agrees_with_a_general_optimiser():
    case, n, n_samples = grid_case(3, 2000), 10, 2000
    S, T = np.cov(case.X.T), case.theta2
    start = np.hstack([case.C - np.diag(case.C.diagonal()), case.W])
    fit = refit(S, T, start, n_samples, tol=1e-9, max_iter=200)
    assert not fit.X[start + np.eye(*start.shape) == 0].any()
    assert np.count_nonzero(fit.X[:, n:]) >= 4
    rows, columns = np.nonzero(np.triu(fit.X))
    link_variance = np.mean(case.W[case.W != 0] ** 2)
    ridge = np.where(columns < n, rows != columns, 1 / link_variance) / n_samples

    def objective(x):
        X = np.zeros(start.shape)
        X[rows, columns] = x
        X[:, :n] += np.triu(X[:, :n], 1).T
        values = np.linalg.eigvalsh(K := marginal_precision(X, T))
        return np.vdot(S, K) - np.log(values).sum() + ridge @ x**2 if values[0] > 0 else 1e3

    truth = np.hstack([case.C, case.W])[rows, columns]
    reference = minimize(objective, truth, method="BFGS", jac="3-point", options={"gtol": 1e-7})
    assert objective(fit.X[rows, columns]) == pytest.approx(reference.fun, abs=1e-8)
    np.testing.assert_allclose(fit.X[rows, columns], reference.x, atol=1e-3)
    objectives = [value for value, _ in fit.history]
    assert objectives[-1] == pytest.approx(reference.fun, abs=1e-8)
    assert np.diff(objectives).max() < 1e-12


def test_the_exact_path_confirms_the_refit():
    case = grid_case()
    fast, exact = (ct.DiLatGGM(case.theta2, solver=solver).fit(case.X) for solver in ("fast", "exact"))
    assert fast.W_.any()
    assert exact.converged_
    np.testing.assert_array_equal(exact.sparse_precision_ != 0, fast.sparse_precision_ != 0)
    np.testing.assert_allclose(exact.precision_, fast.precision_, atol=1e-4)
    np.testing.assert_allclose(exact.W_, fast.W_, atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_best_edges_against_every_graph(seed):
    pairs, rng = list(combinations(range(4), 2)), np.random.default_rng(seed)
    chances, probability = rng.random(6) ** rng.choice([0.5, 1, 3]), np.zeros((4, 4))
    probability[tuple(zip(*pairs, strict=True))] = chances
    graphs = np.array(list(product([False, True], repeat=6)))
    weights = np.where(graphs, chances, 1 - chances).prod(axis=1)
    overlap, union = (
        (both(graphs[:, None], graphs)).sum(axis=2) @ weights for both in (np.logical_and, np.logical_or)
    )
    expected = graphs[(overlap / union).argmax()] & (chances >= 1 / 3)
    found = best_edges(probability + probability.T)
    np.testing.assert_array_equal([found[pair] for pair in pairs], expected)
    assert not found.diagonal().any()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["sample", "grid", "tree", "random graph", "identity"])
def test_the_canonical_order_ignores_the_given_one(kind, seed):
    rng = np.random.default_rng(seed)
    matrix = {
        "sample": np.corrcoef(rng.standard_normal((12, 30))),
        "grid": unit_diagonal(simulate.laplacian_precision(simulate.grid(4, 4))),
        "tree": unit_diagonal(simulate.laplacian_precision(simulate.binary_tree(3))),
        "random graph": np.eye(12) - simulate.erdos_renyi(12, 0.2, random_state=rng) / 8,
        "identity": np.eye(5),
    }[kind]
    shuffle = rng.permutation(len(matrix))
    ordered, order = canonical(matrix)
    np.testing.assert_array_equal(canonical(matrix[np.ix_(shuffle, shuffle)])[0], ordered)
    np.testing.assert_array_equal(np.sort(order), np.arange(len(matrix)))
    np.testing.assert_allclose(ordered, matrix[np.ix_(order, order)], atol=1e-9)


def test_units_and_order_of_both_inputs_do_not_matter():
    case, rng = grid_case(), np.random.default_rng(0)
    seen, hidden = rng.permutation(10), rng.permutation(6)
    units, hidden_units = 10 ** rng.uniform(-6, 6, 10), 10 ** rng.uniform(-4, 4, 6)
    theta2 = (case.theta2 * np.outer(hidden_units, hidden_units))[np.ix_(hidden, hidden)]
    plain, other = ct.DiLatGGM(case.theta2).fit(case.X), ct.DiLatGGM(theta2).fit((case.X * units)[:, seen])
    for name in ("sparse_precision_", "precision_"):
        converted = getattr(other, name) * np.outer(units[seen], units[seen])
        np.testing.assert_allclose(converted, getattr(plain, name)[np.ix_(seen, seen)], atol=1e-6)
    np.testing.assert_allclose(other.precision_, other.sparse_precision_ - other.B_ @ theta2 @ other.B_.T)


def test_a_common_factor_is_no_clique():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 1)) * rng.uniform(0.7, 1.3, 8) + rng.standard_normal((1000, 8))
    fit = ct.DiLatGGM(np.eye(2)).fit(X)
    assert len(fit.graph_.edges) <= 1
    assert fit.W_.any(axis=1).all()


def test_a_path_is_found_under_dense_factors():
    case = factor_case(16, 2, 3000, 0)
    assert jaccard_error(ct.DiLatGGM(case.theta2).fit(case.X).sparse_precision_, case.C) < 0.15


def test_an_exact_covariance_gives_the_exact_graph_with_more_hidden_nodes_than_observed():
    case = simulate.subgraph_data(simulate.grid(5, 5), 9, random_state=0)
    S = np.linalg.inv(marginal_precision(np.hstack([case.C, case.W]), case.theta2))
    fit = ct.DiLatGGM(case.theta2).fit_covariance(S, n_samples=np.inf)
    np.testing.assert_array_equal(fit.sparse_precision_ != 0, case.C != 0)


@pytest.mark.parametrize("shape", [(400, 12), (50, 1), (3, 6)])
def test_independent_columns_have_no_edges(shape):
    fit = ct.DiLatGGM(np.eye(3)).fit(np.random.default_rng(0).standard_normal(shape))
    assert fit.converged_
    assert len(fit.graph_.edges) == 0


def test_two_nearly_equal_columns_keep_their_correlation():
    S = np.array([[1, 0.9999], [0.9999, 1]])
    fit = ct.DiLatGGM(np.eye(1)).fit_covariance(S, n_samples=500)
    np.testing.assert_allclose(fit.precision_, np.linalg.inv(S), rtol=0.05)
