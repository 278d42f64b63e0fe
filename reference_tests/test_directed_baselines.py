"""CPSEM and SEM, on planted graphs and against scikit-learn's lasso."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso

import cvxtopo as ct
from cvxtopo.directed import cpsem

pytestmark = pytest.mark.filterwarnings("ignore::cvxtopo.DataWarning", "error::cvxtopo.ConvergenceWarning")
NAMES = list("abcdefgh")
DATA = ct.simulate.sem_data(ct.simulate.random_dag(8, random_state=0), 10, 500, random_state=0)
UNSTABLE = ct.simulate.sem_data([[0, 2.0, 0], [0.8, 0, 0], [0.5, 0, 0]], 6, 300, random_state=0)
NOISY_INPUTS = DATA.inputs + np.random.default_rng(1).normal(0, 0.2, DATA.X.shape)


@pytest.mark.parametrize("variances", [None, DATA.input_variances * np.arange(1, 9)])
@pytest.mark.parametrize(("init", "error"), [("auto", 1e-10), ("random", 1e-6)])
def test_cpsem_recovers_a_graph_from_exact_covariances(variances, init, error):
    fit = ct.CPSEM(init=init).fit_covariance(
        DATA.exact_covariances, n_samples=np.inf, input_variances=variances
    )
    assert ct.metrics.nmse(fit.A_, DATA.A) < error


def test_variances_or_an_anchor_tell_cpsem_an_unstable_loop_from_its_twin():
    R, A = UNSTABLE.exact_covariances, UNSTABLE.A
    assert ct.CPSEM().fit_covariance(R, n_samples=np.inf).A_[0, 1] == pytest.approx(1.25)
    told = ct.CPSEM().fit_covariance(R, n_samples=np.inf, input_variances=UNSTABLE.input_variances)
    anchored = ct.CPSEM(ct.simulate.anchor_rows(A, [0])).fit_covariance(R, n_samples=np.inf)
    for fit in (told, anchored):
        np.testing.assert_allclose(fit.A_, A, atol=1e-8)
        assert fit.identifiability_.unique


def test_whitening_saves_cpsem_on_a_strongly_correlated_graph():
    data = ct.simulate.sem_data(ct.simulate.kronecker_graph(random_state=0), random_state=0)
    assert ct.metrics.nmse(ct.CPSEM(window=1000).fit(data.X).A_, data.A) < 0.02


def test_cpsem_matches_labelled_variances_by_name():
    X, labels = pd.DataFrame(DATA.X, columns=NAMES), np.array(list("qwertyuiop"))
    variances = pd.DataFrame(DATA.input_variances, index=labels, columns=NAMES)
    plain = ct.CPSEM().fit(X, segments=labels[DATA.segments], input_variances=DATA.input_variances)
    shuffled = ct.CPSEM().fit(
        X, segments=labels[DATA.segments], input_variances=variances.iloc[::-1, [3, 0, 1, 2, 7, 4, 5, 6]]
    )
    assert ct.metrics.edge_f1(plain.A_, DATA.A) > 0.9
    np.testing.assert_allclose(shuffled.A_, plain.A_, atol=1e-9)


def test_cpsem_refuses_what_it_cannot_do(monkeypatch):
    causal_order = np.where(np.triu(np.ones((8, 8))), 0.0, np.nan)
    with pytest.raises(ct.NotIdentifiableError):
        ct.CPSEM(causal_order).fit(DATA.X)
    with pytest.raises(ct.InputError, match="a row for each segment"):
        ct.CPSEM(window=500).fit(DATA.X, input_variances=DATA.input_variances.T)
    with pytest.raises(ct.InputError, match="at least 0"):
        ct.CPSEM(window=500).fit(DATA.X, input_variances=-DATA.input_variances)
    monkeypatch.setattr(cpsem, "MOST_NODES", 7)
    with pytest.raises(ct.SizeLimitError, match="JDSEM"):
        ct.CPSEM(window=500).fit(DATA.X)


def test_sem_recovers_an_unstable_graph_and_the_gains_from_one_segment():
    fit = ct.SEM().fit(UNSTABLE.X, inputs=UNSTABLE.inputs / [2, -3, 1e4])
    np.testing.assert_allclose(fit.A_, UNSTABLE.A, rtol=1e-4)
    np.testing.assert_allclose(fit.input_gains_, [2, -3, 1e4], rtol=1e-4)
    assert fit.identifiability_.unique


@pytest.mark.parametrize("solver", ["fast", "admm", "exact"])
def test_sem_rows_are_lassos_with_a_free_gain(solver):
    fit = ct.SEM(lam=0.02, standardize=False, threshold=0, solver=solver).fit(DATA.X, inputs=NOISY_INPUTS)
    for node in range(8):
        # An input a million times larger has a gain that the penalty barely sees.
        regressors = DATA.X.copy()
        regressors[:, node] = 1e6 * NOISY_INPUTS[:, node]
        expected = Lasso(alpha=0.02, tol=1e-9, max_iter=10_000).fit(regressors, DATA.X[:, node]).coef_
        assert fit.input_gains_[node] == pytest.approx(1e6 * expected[node])
        expected[node] = 0
        np.testing.assert_allclose(fit.A_[node], expected, atol=1e-6)
    assert 0 < np.count_nonzero(fit.A_) < 8 * 7


def test_sem_chooses_its_penalty_and_matches_inputs_by_name():
    X, inputs = pd.DataFrame(DATA.X, columns=NAMES), pd.DataFrame(NOISY_INPUTS, columns=NAMES)
    fit = ct.SEM().fit(X, inputs=inputs[list("cabhdefg")])
    assert ct.metrics.edge_f1(fit.A_, DATA.A) > 0.85
    assert fit.path_.loc[fit.path_["chosen"], "lam"].tolist() == [fit.lam_]


def test_sem_keeps_known_entries():
    anchors = np.full((8, 8), np.nan)
    anchors[2, 5] = 0.123
    assert ct.SEM(anchors).fit(DATA.X, inputs=DATA.inputs).A_[2, 5] == 0.123


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (None, "needs samples and their inputs"),
        (DATA.inputs[1:], "a row for each sample"),
        (DATA.inputs * (np.arange(8) != 3), "the input of x3"),
        (DATA.inputs[:, [0, 0, 2, 3, 4, 5, 6, 7]], "the input of x[01]"),
    ],
)
def test_sem_refuses_unusable_inputs(inputs, message):
    with pytest.raises(ct.InputError, match=message):
        ct.SEM().fit(DATA.X, inputs=inputs)
