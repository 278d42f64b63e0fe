import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxtopo as ct
from cvxtopo import metrics, simulate

seeds = st.integers(0, 10_000)


def test_kronecker_graph_has_the_papers_size_and_weights():
    A = simulate.kronecker_graph(random_state=0)
    assert A.shape == (64, 64)
    assert (np.count_nonzero(A, axis=1) == 8).all()
    assert not np.diag(A).any()
    assert 0.2 <= A[A != 0].min() < A.max() <= 0.5


@given(seeds)
def test_directed_generators_keep_their_promises(seed):
    sparse = simulate.sparse_random_graph(12, 3, random_state=seed)
    assert (np.count_nonzero(sparse, axis=0) == 3).all()
    assert not np.diag(sparse).any()
    assert nx.is_directed_acyclic_graph(nx.DiGraph(simulate.random_dag(12, random_state=seed)))


def test_sem_data_obey_the_model_and_approach_their_exact_covariances():
    A = simulate.hub_graph(6, random_state=0)
    data = simulate.sem_data(A, 2, [40_000, 50_000], random_state=0)
    np.testing.assert_allclose(data.X, data.X @ A.T + data.inputs, atol=1e-12)
    np.testing.assert_allclose(np.cov(data.X[data.segments == 1].T), data.exact_covariances[1], atol=0.1)


def test_undirected_generators_match_networkx():
    assert nx.is_isomorphic(nx.Graph(simulate.binary_tree(3)), nx.balanced_tree(2, 3))
    assert nx.is_isomorphic(nx.Graph(simulate.grid(4, 3)), nx.grid_2d_graph(4, 3))
    links = simulate.erdos_renyi(200, 0.1, random_state=0)
    assert nx.density(nx.Graph(links)) == pytest.approx(0.1, abs=0.01)
    laplacian = nx.normalized_laplacian_matrix(nx.Graph(links)).toarray()
    np.testing.assert_allclose(simulate.laplacian_precision(links, 0.1), laplacian + 0.1 * np.eye(200))


def test_observed_nodes_are_connected_and_have_the_schur_complement_as_precision():
    data = simulate.subgraph_data(simulate.grid(4, 4), 9, n_samples=100_000, random_state=0)
    assert nx.is_connected(nx.Graph(data.C))
    marginal = data.C - data.W @ np.linalg.solve(data.theta2, data.W.T)
    np.testing.assert_allclose(np.linalg.inv(np.cov(data.X.T)), marginal, atol=0.02)


def test_a_draw_without_an_observed_edge_is_repeated():
    def nearly_empty(random_state):
        return simulate.erdos_renyi(6, 0.02, random_state=random_state)

    assert np.triu(simulate.subgraph_data(nearly_empty, 3, random_state=0).C, 1).any()


def test_metrics_on_a_worked_example():
    truth = np.array([[0, 1, 1], [0, 0, 0], [0, 0, 0]])
    estimate = np.array([[0, 2, 0], [0.5, 0, 0], [0, 0, 0]])
    assert metrics.nmse(estimate, truth) == pytest.approx((1 + 1 + 0.25) / 2)
    assert metrics.jaccard_error(estimate + np.eye(3), truth) == pytest.approx(2 / 3)
    assert metrics.edge_f1(estimate, truth) == pytest.approx(0.5)
    assert metrics.average_precision(estimate, truth) == pytest.approx(0.5 * 1 + 0.5 * 2 / 6)
    with pytest.raises(ct.InputError, match="alike"):
        metrics.nmse(estimate, np.eye(2))
