from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxtopo as ct
from cvxtopo import simulate

ESTIMATORS = pytest.mark.parametrize("name", ["JDSEM", "SparseJDSEM", "RobustJDSEM", "LikelihoodSEM"])
CHAIN = np.array([[0, 0, 0, 0], [0.7, 0, 0, 0], [0, -0.6, 0, 0], [0.5, 0, 0.8, 0]])


def covariances(A, variances):
    mixing = np.linalg.inv(np.eye(len(A)) - A)
    return np.stack([mixing * row @ mixing.T for row in variances])


def fit_exactly(A, anchors=None, name="JDSEM"):
    exact = simulate.sem_data(A, 6, 2, random_state=0).exact_covariances
    return getattr(ct, name)(anchors=anchors).fit_covariance(exact, n_samples=np.inf)


def count_solutions(A, anchors):
    """By brute force: the orders of the rows of H that honour the anchors."""
    H, count = np.eye(len(A)) - A, 0
    for order in permutations(range(len(A))):
        rows = H[list(order)]
        if np.diag(rows).all():
            twin = np.eye(len(A)) - rows / np.diag(rows)[:, None]
            count += np.allclose(twin[~np.isnan(anchors)], anchors[~np.isnan(anchors)])
    return count


@given(st.integers(0, 10_000))
def test_uniqueness_agrees_with_brute_force_and_the_suggested_anchors_settle_it(seed):
    rng = np.random.default_rng(seed)
    A = rng.uniform(0.3, 0.5, (5, 5)) * (rng.random((5, 5)) < 0.35) * (1 - np.eye(5))
    anchors = np.where(rng.random((5, 5)) < 0.12, A, np.nan)
    report = fit_exactly(A, anchors).identifiability_
    assert report.unique == (count_solutions(A, anchors) == 1)
    for node in report.suggested_anchors:
        anchors[int(node[1:])] = A[int(node[1:])]
    assert count_solutions(A, anchors) == 1
    assert report.contradicted_anchors.empty


@pytest.mark.parametrize("name", ["JDSEM", "LikelihoodSEM"])
def test_an_unstable_loop_needs_an_anchor(name):
    A = np.array([[0, 2, 0], [0.8, 0, 0], [0.5, 0, 0]])
    twin = fit_exactly(A, name=name)
    assert (twin.A_[0, 1], twin.A_[1, 0]) == pytest.approx((1.25, 0.5), abs=1e-5)
    assert twin.identifiability_.status == "unique if stable"
    assert "stable" in twin.summary()
    anchored = fit_exactly(A, simulate.anchor_rows(A, [0]), name)
    np.testing.assert_allclose(anchored.A_, A, atol=1e-5)
    assert anchored.identifiability_.unique


@ESTIMATORS
@pytest.mark.parametrize(("factors", "cause"), [([1], "only one segment"), ([1, 2, 3, 0.5], "proportional")])
def test_gaussian_data_without_changing_variances_are_refused(name, factors, cause):
    rng = np.random.default_rng(0)
    X = (
        np.vstack([factor * rng.normal(size=(500, 4)) for factor in factors])
        @ np.linalg.inv(np.eye(4) - CHAIN).T
    )
    with pytest.raises(ct.NotIdentifiableError, match=cause):
        getattr(ct, name)(window=500).fit(X)


@pytest.mark.parametrize("name", ["JDSEM", "LikelihoodSEM"])
def test_a_known_causal_order_identifies_one_segment(name):
    order = np.where(np.tri(4, k=-1, dtype=bool), np.nan, 0.0)
    fit = getattr(ct, name)(anchors=order).fit_covariance(
        covariances(CHAIN, [[1, 2, 1, 3]]), n_samples=np.inf
    )
    np.testing.assert_allclose(fit.A_, CHAIN, atol=1e-5)
    assert fit.identifiability_.unique


def test_many_anchors_in_the_wrong_places_do_not_identify_one_segment():
    anchors = simulate.anchor_rows(CHAIN, [0, 1])
    with pytest.raises(ct.NotIdentifiableError):
        ct.JDSEM(anchors=anchors).fit_covariance(covariances(CHAIN, [[1, 2, 1, 3]]), n_samples=np.inf)


def test_two_inputs_that_vary_alike_are_named():
    variances = np.random.default_rng(0).uniform(0.25, 4, (8, 4))
    variances[:, 3] = 2 * variances[:, 2]
    R = covariances(CHAIN, variances)
    with pytest.raises(ct.NotIdentifiableError, match="'x2', 'x3' are proportional"):
        ct.JDSEM().fit_covariance(R, n_samples=np.inf)
    with pytest.warns(ct.DataWarning, match="'x2', 'x3' are not settled"):
        edges = ct.JDSEM().fit_covariance(R, n_samples=5000).graph_.edges
    assert (edges["direction_settled"] == (edges["target"] == "x1")).all()
    settled = ct.JDSEM(anchors=simulate.anchor_rows(CHAIN, [2])).fit_covariance(R, n_samples=np.inf)
    np.testing.assert_allclose(settled.A_, CHAIN, atol=1e-5)


@ESTIMATORS
def test_a_wrong_anchor_is_kept_and_reported(name):
    data = simulate.sem_data(CHAIN, 10, 500, random_state=0)
    anchors = pd.DataFrame({"source": ["x0", "x1"], "target": ["x1", "x2"], "weight": [0.7, 0.1]})
    with pytest.warns(ct.DataWarning, match="contradict"):
        fit = getattr(ct, name)(anchors=anchors).fit(data.X, segments=data.segments)
    assert fit.A_[2, 1] == 0.1
    found = fit.identifiability_.contradicted_anchors
    assert found[["source", "target"]].to_numpy().tolist() == [["x1", "x2"]]
    assert found["estimate"][0] == pytest.approx(-0.6, abs=0.1)
