import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh

from cvxtopo import simulate
from cvxtopo.directed.anchors import known_entries
from cvxtopo.directed.diagonalization import diagonalize
from cvxtopo.directed.ordering import stable_order, starting_point, unit_diagonal
from cvxtopo.directed.segments import Segments
from cvxtopo.directed.separation import are_proportional
from cvxtopo.names import node_names

seeds = st.integers(0, 10_000)


def ordered(G):
    return unit_diagonal(G[stable_order(G)])


def segments_of(data):
    return Segments.from_samples(data.X, node_names(None, len(data.A)), labels=data.segments)


@given(seeds, st.sampled_from([3, 8, 50]))
def test_exact_covariances_give_back_an_acyclic_graph(seed, n_nodes):
    A = simulate.random_dag(n_nodes, random_state=seed)
    fit = diagonalize(simulate.sem_data(A, 4, 2, random_state=seed).exact_covariances, np.full(4, 0.25))
    assert fit.converged
    np.testing.assert_allclose(ordered(fit.G), np.eye(n_nodes) - A, atol=1e-5)


@given(seeds)
def test_two_segments_give_the_generalised_eigenvectors(seed):
    R = segments_of(simulate.sem_data(simulate.random_dag(5, random_state=seed), 2, 50, random_state=seed))
    fit = diagonalize(R.covariances, R.weights, tol=1e-11)
    np.testing.assert_allclose(ordered(fit.G), ordered(eigh(*R.covariances)[1].T), atol=1e-5)


def test_standard_errors_of_the_dense_fit_cover_the_truth():
    A = simulate.sparse_random_graph(24, 2, random_state=0)
    dense = segments_of(simulate.sem_data(A, 10, 2000, random_state=1)).diagonalizer
    order = stable_order(dense.G)
    errors = dense.G[order] @ np.linalg.inv(np.eye(24) - A)
    errors /= np.diag(errors)[None, :]
    z = (errors / np.sqrt(dense.mixing[np.ix_(order, order)] + np.eye(24)))[~np.eye(24, dtype=bool)]
    assert 0.92 < np.mean(np.abs(z) < 1.96) < 0.98
    assert dense.dispersion < 1.1


@pytest.mark.parametrize("anchor", [(0, 1, 2.0), (1, 0, 0.8)])
def test_one_known_weight_overrules_stability(anchor):
    A = np.array([[0, 2, 0], [0.8, 0, 0], [0.5, 0, 0]])
    segments = segments_of(simulate.sem_data(A, 10, 2000, random_state=0))
    known = known_entries(None, segments.names)
    twin = np.eye(3) - starting_point(segments, known)
    assert (twin[0, 1], twin[1, 0]) == pytest.approx((1.25, 0.5), abs=0.1)
    known[anchor[:2]] = anchor[2]
    np.testing.assert_allclose(np.eye(3) - starting_point(segments, known), A, atol=0.1)


@given(seeds, st.sampled_from([(3, 30), (20, 10), (20, 500)]))
def test_segments_that_differ_by_a_factor_are_found_proportional(seed, shape):
    n_nodes, length = shape
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(n_nodes, n_nodes))
    blocks = [factor * rng.normal(size=(length, n_nodes)) @ mixing for factor in (1, 2, 3, 10, 1, 2)]
    assert are_proportional(np.stack([np.cov(block.T) for block in blocks]), np.full(6, float(length)))
    assert not segments_of(
        simulate.sem_data(np.zeros((n_nodes, n_nodes)), 20, 50, random_state=seed)
    ).proportional
