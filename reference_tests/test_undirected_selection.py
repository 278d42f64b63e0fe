"""Edges and penalties chosen from the data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.covariance import graphical_lasso

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.metrics import jaccard_error
from cvxtopo.undirected.stepwise import improved, price_of_edges

PRECISION = simulate.laplacian_precision(simulate.grid(4, 4))
X = simulate.observe(PRECISION, range(16), 1000, random_state=0).X


def pseudo_bic(edges, samples):
    """The criterion of the search, from plain regressions and without its small-sample correction."""
    total = 0
    for node, neighbours in enumerate(edges):
        residual = (
            samples[:, node]
            - samples[:, neighbours] @ np.linalg.lstsq(samples[:, neighbours], samples[:, node])[0]
        )
        total += len(samples) * np.log(residual @ residual) / 2
    return total + price_of_edges(edges.sum() // 2, len(edges), len(samples))


@given(st.integers(0, 10_000))
def test_no_single_change_improves_the_stepwise_result(seed):
    rng = np.random.default_rng(seed)
    graph = simulate.erdos_renyi(6, 0.4, random_state=rng)
    samples = simulate.observe(simulate.laplacian_precision(graph, 1), range(6), 500, random_state=rng).X
    samples -= samples.mean(axis=0)
    edges = improved(simulate.erdos_renyi(6, 0.5, random_state=rng) > 0, np.corrcoef(samples.T), 500)
    assert (edges == edges.T).all()
    for i, j in zip(*np.triu_indices(6, 1), strict=True):
        other = edges.copy()
        other[i, j] = other[j, i] = not edges[i, j]
        # The search prices a dropped edge like an added one, which differs by less than this.
        assert pseudo_bic(other, samples) > pseudo_bic(edges, samples) - 1.7


@pytest.mark.parametrize("estimator", [ct.GLasso, ct.GenLap, ct.LVGGM])
def test_the_default_finds_the_graph_whatever_the_units_and_order(estimator):
    order, scale = np.random.default_rng(0).permutation(16), np.geomspace(1e-4, 1e4, 16)
    base, other = estimator().fit(X), estimator().fit((X * scale)[:, order])
    assert jaccard_error(base.sparse_precision_, PRECISION) <= 0.05
    back = np.ix_(np.argsort(order), np.argsort(order))
    np.testing.assert_allclose(
        other.sparse_precision_[back] * np.outer(scale, scale), base.sparse_precision_, atol=1e-4
    )
    assert jaccard_error(other.sparse_precision_[back], base.sparse_precision_) == 0


@pytest.mark.parametrize("solver", ["fast", "exact"])
def test_the_default_weights_are_the_maximum_likelihood_on_the_edges(solver):
    fit = ct.GLasso(solver=solver).fit(X[:, :8])
    kept = fit.precision_ != 0
    assert not kept.all()
    np.testing.assert_allclose(fit.covariance_[kept], np.cov(X[:, :8].T, bias=True)[kept], atol=1e-4)


@pytest.mark.parametrize("side", [4, 15])
def test_an_exact_covariance_gives_the_exact_graph(side):
    precision = simulate.laplacian_precision(simulate.grid(side, side))
    fit = ct.GLasso().fit_covariance(np.linalg.inv(precision), n_samples=np.inf)
    assert jaccard_error(fit.precision_, precision) == 0
    np.testing.assert_allclose(fit.precision_, precision, atol=1e-3)


def test_independent_columns_get_almost_no_edges():
    rng = np.random.default_rng(0)
    assert sum(len(ct.GLasso().fit(rng.normal(size=(n, 40))).graph_.edges) for n in (10, 40, 400)) <= 2


def test_more_columns_than_rows():
    precision = simulate.laplacian_precision(simulate.binary_tree(6), 0.01)
    samples = simulate.observe(precision, range(127), 80, random_state=0).X
    assert jaccard_error(ct.GLasso().fit(samples).precision_, precision) < 0.15


@pytest.mark.parametrize("estimator", [ct.LVGGM, ct.EMGLasso])
def test_the_default_finds_a_hidden_factor(estimator):
    C = simulate.laplacian_precision(simulate.binary_tree(3), 0.5)[:11, :11]
    links = np.resize([1.0, -1.0, 1.0], (11, 1))
    links *= np.sqrt(0.9 / (links.T @ np.linalg.solve(C, links)))
    samples = simulate.observe(np.block([[C, links], [links.T, 1]]), range(11), 5000, random_state=0).X
    fit = estimator().fit(samples)
    assert fit.rank_ == 1
    assert jaccard_error(fit.sparse_precision_, C) < 0.2
    assert jaccard_error(ct.GLasso().fit(samples).precision_, C) > 0.5


def chain(size):
    return np.eye(size) - 0.4 * (np.eye(size, k=1) + np.eye(size, k=-1))


def star(size):
    links = np.zeros((size, size))
    links[0, 1:] = -0.9 / np.sqrt(size - 1)
    return np.eye(size) + links + links.T


def with_factors(C, loadings, n_samples, rng):
    noise = simulate.observe(C, range(len(C)), n_samples, random_state=rng).X
    return noise + rng.normal(size=(n_samples, len(loadings))) @ loadings


@pytest.mark.parametrize("estimator", [ct.LVGGM, ct.EMGLasso])
@pytest.mark.parametrize(
    ("C", "rank"),
    [(100 * np.eye(24), 3), (chain(30), 5), (star(15), 0), (star(15), 1)],
    ids=["factors alone", "chain", "hub", "hub and factor"],
)
def test_the_default_tells_factors_from_edges(estimator, C, rank):
    rng = np.random.default_rng(0)
    samples = with_factors(C, rng.normal(size=(rank, len(C))), 1000, rng)
    order, scale = rng.permutation(len(C)), np.geomspace(1e-3, 1e3, len(C))
    fit, other = estimator().fit(samples), estimator().fit((samples * scale)[:, order])
    assert fit.converged_
    assert fit.rank_ == other.rank_ == rank
    assert np.count_nonzero((fit.sparse_precision_ != 0) != (C != 0)) // 2 <= 2
    np.testing.assert_array_equal(
        other.sparse_precision_ != 0, fit.sparse_precision_[np.ix_(order, order)] != 0
    )


@pytest.mark.parametrize("seed", range(2))
def test_rounding_does_not_choose_among_nearly_equal_fits(seed):
    rng = np.random.default_rng(seed)
    samples = with_factors(chain(30), 30 * rng.normal(size=(4, 30)), 50, rng)
    order, scale = rng.permutation(30), np.geomspace(1e-3, 1e3, 30)
    base, other = (ct.EMGLasso(n_latent=4).fit(data) for data in (samples, (samples * scale)[:, order]))
    assert len(base.graph_.edges) > 0
    expected = (base.sparse_precision_ / np.outer(scale, scale))[np.ix_(order, order)]
    np.testing.assert_allclose(other.sparse_precision_, expected, rtol=1e-9)


@pytest.mark.parametrize("solver", ["fast", "exact"])
@pytest.mark.parametrize("estimator", [ct.LVGGM(), ct.EMGLasso(n_latent=2)], ids=["LVGGM", "EMGLasso"])
def test_the_default_splits_an_exact_covariance_into_its_parts(estimator, solver):
    C, links = chain(12), np.random.default_rng(0).normal(size=(12, 2))
    links *= 0.9 / np.linalg.norm(np.linalg.solve(np.linalg.cholesky(C), links), 2)
    fit = (
        clone(estimator)
        .set_params(solver=solver)
        .fit_covariance(np.linalg.inv(C - links @ links.T), n_samples=np.inf)
    )
    assert fit.history_["gap"].iloc[-1] <= 1e-8
    assert jaccard_error(fit.sparse_precision_, C) == 0
    np.testing.assert_allclose(fit.sparse_precision_, C, atol=1e-3)
    np.testing.assert_allclose(fit.low_rank_, links @ links.T, atol=1e-3)


HEAVY_TAILS = {
    "skew": lambda rng: np.exp(X),
    "Student": lambda rng: X / np.sqrt(rng.chisquare(3, (len(X), 1))),
    "wild row": lambda rng: np.vstack([X, 30 * rng.normal(size=16)]),
    "spikes": lambda rng: X + 50 * (rng.random(X.shape) < 0.003),
}


@pytest.mark.parametrize("spoil", HEAVY_TAILS.values(), ids=HEAVY_TAILS)
def test_the_default_finds_the_graph_despite_heavy_tails(spoil):
    samples = spoil(np.random.default_rng(0))
    fit = ct.GLasso().fit(samples)
    assert jaccard_error(fit.precision_, PRECISION) <= 0.1
    assert jaccard_error(ct.GLasso(correlation="pearson").fit(samples).precision_, PRECISION) > 0.15
    assert "normal scores" in fit.summary()
    np.testing.assert_allclose(fit.covariance_.diagonal(), samples.var(axis=0), rtol=1e-3)


def test_light_tails_and_given_penalties_keep_the_sample_covariance():
    for samples, alpha in ((X, None), (np.exp(X), 0.5)):
        expected = ct.GLasso(alpha).fit_covariance(np.cov(samples.T, bias=True), n_samples=len(X))
        np.testing.assert_allclose(ct.GLasso(alpha).fit(samples).precision_, expected.precision_, atol=1e-5)


def test_ebic_scores_are_those_of_the_formula():
    R, fit = np.corrcoef(X.T), ct.GLasso(selection="ebic").fit(X)
    K = graphical_lasso(R, fit.alpha_, tol=1e-10, enet_tol=1e-12, max_iter=1000)[1]
    n_edges = np.count_nonzero(np.triu(K, 1))
    expected = 1000 * (np.vdot(R, K) - np.linalg.slogdet(K)[1]) + n_edges * (np.log(1000) + 2 * np.log(16))
    assert fit.path_["score"].min() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("selection", ["ebic", "cv", "stability"])
@pytest.mark.parametrize("estimator", [ct.GLasso, ct.LVGGM])
def test_a_grid_rule_returns_the_penalised_fit_at_its_chosen_point(estimator, selection):
    standardized = X[:, :6] / X[:, :6].std(axis=0)
    fit = estimator(selection=selection).fit(standardized)
    (chosen,) = fit.path_[fit.path_["chosen"]].to_dict("records")
    penalties = {name: chosen[name] for name in ("alpha", "beta") if name in chosen}
    assert chosen["n_edges"] == len(fit.graph_.edges)
    np.testing.assert_allclose(fit.precision_, estimator(**penalties).fit(standardized).precision_, atol=1e-4)
    if selection == "stability":
        assert 0 < chosen["n_edges"] < 15
    else:
        assert chosen["score"] == fit.path_["score"].min()


def test_stability_gives_true_edges_a_high_frequency_for_any_number_of_workers():
    from joblib import parallel_config

    alone = ct.GLasso(selection="stability").fit(X)
    with parallel_config(backend="threading"):
        shared = ct.GLasso(selection="stability", n_jobs=2).fit(X)
    pd.testing.assert_frame_equal(shared.graph_.edges, alone.graph_.edges)
    assert alone.graph_.edges["frequency"].iloc[0] == 1
    assert jaccard_error(alone.precision_, PRECISION) < 0.5


@pytest.mark.parametrize("selection", ["cv", "stability"])
def test_resampling_needs_samples(selection):
    with pytest.raises(ct.InputError, match=r"needs fit\(X\)"):
        ct.GLasso(selection=selection).fit_covariance(np.cov(X.T), n_samples=1000)


@pytest.mark.parametrize(("estimator", "rank"), [(ct.GLasso, 0), (ct.LVGGM, 0), (ct.LVGGM, 2)])
def test_many_weak_edges_are_found_together(estimator, rank):
    rng = np.random.default_rng(5)
    links = np.triu(ct.simulate.erdos_renyi(40, 0.3, random_state=rng)) * rng.choice([-1, 1], (40, 40))
    truth = ct.simulate.laplacian_precision(links + links.T)
    X = ct.simulate.observe(truth, range(40), 1000, random_state=rng).X
    fit = estimator().fit(X + rng.normal(size=(1000, rank)) @ rng.normal(size=(rank, 40)))
    # Each edge is about 2.4 standard errors in size, so a test at BIC's level finds under a third.
    assert getattr(fit, "rank_", 0) == rank
    assert ct.metrics.edge_f1(fit.sparse_precision_, truth) > 0.55
