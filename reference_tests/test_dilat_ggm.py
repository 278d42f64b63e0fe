"""DiLatGGM as users call it: theta2, starts, units, latent nodes, and the fit without penalties."""

import cvxpy
import numpy as np
import pandas as pd
import pytest

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.metrics import jaccard_error

DATA = simulate.subgraph_data(simulate.grid(4, 3), 8, n_samples=1000, random_state=0)
HIDDEN = ["north", "south", "east", "west"]


def fitted(theta2=DATA.theta2, X=DATA.X, **options):
    return ct.DiLatGGM(theta2, **{"alpha": 0.05, "beta": 0.05, **options}).fit(X)


@pytest.mark.parametrize("c", [1e-8, 1e8])
def test_rescaled_data_and_penalties_give_the_same_answer(c):
    base = fitted()
    scaled = fitted(DATA.theta2 / c, DATA.X * c**0.5, alpha=0.05 * c, beta=0.05 * c)
    assert base.B_.any()
    np.testing.assert_allclose(scaled.sparse_precision_ * c, base.sparse_precision_, atol=1e-5)
    np.testing.assert_allclose(scaled.B_, base.B_, atol=1e-5)


def test_a_labelled_theta2_names_the_latent_nodes():
    theta2 = pd.DataFrame(DATA.theta2, index=HIDDEN, columns=HIDDEN)
    fit, bare = fitted(theta2.iloc[::-1]), fitted()
    np.testing.assert_array_equal(fit.B_, bare.B_)
    linked = np.abs(fit.B_ @ DATA.theta2).max(axis=0) > 1e-9
    assert 0 < linked.sum() < 4
    assert fit.selected_latent_ == tuple(np.array(HIDDEN)[linked])
    assert not fit.W_[:, ~linked].any()


def test_theta2_that_names_an_observed_column_warns():
    X = pd.DataFrame(DATA.X, columns=[*"abcdefg", "east"])
    with pytest.warns(ct.DataWarning, match="'east'"):
        fitted(pd.DataFrame(DATA.theta2, index=HIDDEN, columns=HIDDEN), X)


def test_latent_mean_is_the_gaussian_conditional_mean():
    X = pd.DataFrame(DATA.X + 5, columns=list("abcdefgh"))
    fit = fitted(pd.DataFrame(DATA.theta2, index=HIDDEN, columns=HIDDEN), X)
    joint = np.linalg.inv(np.block([[fit.sparse_precision_, fit.W_], [fit.W_.T, DATA.theta2]]))
    expected = (X - X.mean()).to_numpy() @ np.linalg.solve(joint[:8, :8], joint[:8, 8:])
    means = fit.latent_mean(X)
    assert list(means.columns) == HIDDEN
    assert np.abs(expected).max() > 0.5
    np.testing.assert_allclose(means, expected, atol=1e-9)


@pytest.mark.parametrize("penalty", [0.05, None])
def test_more_hidden_than_observed_nodes_and_a_noisy_theta2(penalty):
    data = simulate.subgraph_data(simulate.grid(4, 4), 6, random_state=0)
    noise = np.random.default_rng(0).normal(size=(10, 10))
    theta2 = data.theta2 + 0.02 * noise @ noise.T
    fit = ct.DiLatGGM(theta2, penalty, penalty).fit(data.X)
    assert fit.converged_
    assert fit.B_.shape == (6, 10)
    np.testing.assert_allclose(fit.precision_, fit.sparse_precision_ - fit.B_ @ theta2 @ fit.B_.T, atol=1e-10)


@pytest.mark.parametrize("penalty", [0.05, None])
@pytest.mark.parametrize(
    ("theta2", "reason"),
    [
        ([[1, 2], [2, 1]], "positive definite.*eigenvalue is -1"),
        ([[1, 1], [1, 1]], "positive definite"),
        ([[1, 0.5], [0.1, 1]], "symmetric"),
        ([[1, np.nan], [np.nan, 1]], "nan at row 0, column 1"),
        (np.ones((2, 3)), "square"),
        (None, "theta2"),
    ],
)
def test_a_bad_theta2_is_refused_with_the_reason(theta2, reason, penalty):
    with pytest.raises(ct.InputError, match=reason):
        ct.DiLatGGM(theta2, penalty, penalty).fit(DATA.X)


def test_every_form_of_init_starts_where_it_says():
    first = fitted()
    C, B = first.sparse_precision_, first.B_
    for init in (first, (C, B), {"C": C, "B": B}):
        again = fitted(init=init)
        assert again.history_["objective"].iloc[0] == pytest.approx(first.history_["objective"].iloc[-1])
    with pytest.raises(ct.InputError, match=r"shape \(8, 4\)"):
        fitted(init=B.T)
    with pytest.raises(ct.InputError, match="outside the domain"):
        fitted(init=(C, 100 * B))


def test_one_missing_penalty_gets_a_default_in_the_units_of_the_data():
    base, scaled = fitted(beta=None), fitted(X=100 * DATA.X, alpha=0.05e4, beta=None)
    assert base.B_.any()
    np.testing.assert_allclose(scaled.precision_ * 1e4, base.precision_, atol=1e-5)


@pytest.mark.parametrize("selection", ["auto", "ebic"])
def test_without_penalties_units_and_order_do_not_matter(selection):
    order, scale = np.random.default_rng(0).permutation(8), np.geomspace(1e-3, 1e3, 8)
    hidden_scale = np.outer([1, 10, 0.1, 3], [1, 10, 0.1, 3])
    base = ct.DiLatGGM(DATA.theta2, selection=selection).fit(DATA.X)
    theta2 = DATA.theta2 * hidden_scale
    other = ct.DiLatGGM(theta2, selection=selection).fit((DATA.X * scale)[:, order])
    assert len(base.graph_.edges) > 0
    np.testing.assert_array_equal(
        other.sparse_precision_ != 0, (base.sparse_precision_ != 0)[np.ix_(order, order)]
    )
    np.testing.assert_allclose(other.low_rank_, other.B_ @ theta2 @ other.B_.T, rtol=1e-6, atol=1e-14)


def test_without_penalties_each_path_runs_and_finds_the_same_graph(monkeypatch):
    calls = []
    original = cvxpy.Problem.get_problem_data
    monkeypatch.setattr(
        cvxpy.Problem, "get_problem_data", lambda *a, **k: calls.append(1) or original(*a, **k)
    )
    fast, admm = (ct.DiLatGGM(DATA.theta2, solver=solver).fit(DATA.X) for solver in ("fast", "admm"))
    assert not calls
    exact = ct.DiLatGGM(DATA.theta2, solver="exact").fit(DATA.X)
    assert calls
    assert jaccard_error(fast.sparse_precision_, DATA.C) < 0.2
    for fit in (admm, exact):
        assert fit.history_["gap"].iloc[-1] <= 1e-9
        assert jaccard_error(fit.sparse_precision_, fast.sparse_precision_) == 0
        np.testing.assert_allclose(fit.precision_, fast.precision_, atol=1e-4)


@pytest.mark.parametrize("penalty", [0.05, None])
def test_the_exact_path_refuses_a_large_problem_before_any_work(penalty, monkeypatch):
    for work in ("from_lvggm", "default_fit"):
        monkeypatch.setattr(f"cvxtopo.undirected.dilat_ggm.{work}", None)
    with pytest.raises(ct.SizeLimitError, match='solver="fast"'):
        ct.DiLatGGM(np.eye(200), penalty, penalty, solver="exact").fit(DATA.X)
