"""What all undirected estimators share: conventions, published problems, and hard inputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau, multivariate_normal, spearmanr
from sklearn.covariance import graphical_lasso
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.undirected import covariance

DATA = simulate.subgraph_data(simulate.grid(4, 3), 8, random_state=0)
X = pd.DataFrame(DATA.X * np.linspace(1, 2, 8) + 3, columns=list("abcdefgh"))
S = np.cov(X.T, bias=True)
PENALISED = {
    "GLasso": lambda alpha, **options: ct.GLasso(alpha, **options),
    "GenLap": lambda alpha, **options: ct.GenLap(alpha, **options),
    "LVGGM": lambda alpha, **options: ct.LVGGM(alpha, alpha and 2 * alpha, **options),
    "EMGLasso": lambda alpha, **options: ct.EMGLasso(alpha, 1, **options),
    "DiLatGGM": lambda alpha, **options: ct.DiLatGGM(DATA.theta2, alpha, alpha, **options),
}
every_estimator = pytest.mark.parametrize("make", PENALISED.values(), ids=PENALISED)


def hard_samples(kind):
    rng = np.random.default_rng(0)
    if kind == "scales":
        return rng.normal(size=(11, 20)) * np.geomspace(1, 1000, 20)
    samples = rng.normal(size=(10, 20))
    if kind == "factors":
        samples = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 20)) + 0.1 * rng.normal(size=(200, 20))
    return samples / samples.std(axis=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [ct.GLasso(), ct.GenLap(), ct.LVGGM(), ct.EMGLasso(0.5, 0), ct.DiLatGGM(np.eye(2), 0.1, 0.1)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_estimator_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 30
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@every_estimator
@pytest.mark.parametrize("alpha", [0.1, None])
def test_fitted_attributes_agree_with_each_other(make, alpha):
    fit = pickle.loads(pickle.dumps(make(alpha).fit(X)))
    C, edges = fit.sparse_precision_, fit.graph_.edges
    np.testing.assert_allclose(fit.precision_ @ fit.covariance_, np.eye(8), atol=1e-10)
    np.testing.assert_array_equal(C, C.T)
    np.testing.assert_allclose(fit.precision_, C - getattr(fit, "low_rank_", 0), atol=1e-12)
    assert 0 < len(edges) == np.count_nonzero(np.triu(C, 1))
    i, j = (X.columns.get_indexer(edges[end]) for end in ("source", "target"))
    np.testing.assert_allclose(edges["weight"], -C[i, j] / np.sqrt(C[i, i] * C[j, j]))
    np.testing.assert_array_equal(edges["precision"], C[i, j])
    density = multivariate_normal(X.mean(), fit.covariance_)
    assert fit.score(X[:50]) == pytest.approx(density.logpdf(X[:50]).mean())
    assert f"{len(edges)} undirected edges" in fit.summary()


@every_estimator
def test_a_labelled_covariance_gives_the_fit_of_its_samples(make):
    frame = pd.DataFrame(S, index=X.columns, columns=X.columns)
    from_covariance = make(0.1).fit_covariance(frame.iloc[::-1], n_samples=len(X))
    assert list(from_covariance.feature_names_in_) == list(X.columns)
    np.testing.assert_allclose(from_covariance.precision_, make(0.1).fit(X).precision_, atol=1e-4)


@pytest.mark.parametrize("solver", ["fast", "admm", "exact"])
def test_glasso_agrees_with_scikit_learn(solver):
    _, expected = graphical_lasso(S, 0.3, tol=1e-10, enet_tol=1e-12, max_iter=1000)
    assert 8 < np.count_nonzero(expected) < 64
    np.testing.assert_allclose(ct.GLasso(0.3, solver=solver).fit(X).precision_, expected, atol=1e-5)


def test_labelled_weights_are_matched_by_name():
    weights = pd.DataFrame(0.0, index=X.columns, columns=X.columns)
    weights.loc["a", "b"] = weights.loc["b", "a"] = 100
    fit = ct.GLasso(weights.iloc[::-1, ::-1]).fit(X)
    assert np.argwhere(fit.precision_ == 0).tolist() == [[0, 1], [1, 0]]


def test_genlap_has_no_negative_edge():
    flipped = X.assign(a=-X["a"])
    assert ct.GLasso().fit(flipped).graph_.edges["weight"].min() < 0
    for alpha in (0.05, None):
        assert ct.GenLap(alpha).fit(flipped).graph_.edges["weight"].min() > 0


@pytest.mark.filterwarnings("ignore::cvxtopo.ConvergenceWarning")
def test_plain_em_descends_alike_on_both_paths():
    exact, fast = (
        ct.EMGLasso(0.2, 1, solver=solver, accelerate=False, tol=1e-8, max_iter=5)
        .fit(X)
        .history_["objective"]
        for solver in ("exact", "fast")
    )
    assert len(exact) == 6
    assert (np.diff(exact) < 0).all()
    np.testing.assert_allclose(fast, exact, atol=1e-6, rtol=0)


def test_em_with_no_edges_allowed_is_factor_analysis():
    loadings = np.linspace(0.5, 1.5, 6)[:, None]
    truth = loadings @ loadings.T + np.diag(np.linspace(1, 2, 6))
    fit = ct.EMGLasso(10, 1, tol=1e-8).fit_covariance(truth, n_samples=np.inf)
    np.testing.assert_allclose(fit.covariance_, truth, atol=1e-6)
    np.testing.assert_allclose(fit.sparse_precision_, np.diag(1 / np.linspace(1, 2, 6)), atol=1e-6)


def test_paths_and_warm_starts_reach_the_cold_answers():
    alphas = [0.5, 0.2, 0.1]
    for alpha, fit in zip(alphas, ct.LVGGM(beta=0.3).fit_path(X, alphas), strict=True):
        assert fit.graph_.nodes == tuple(X.columns)
        np.testing.assert_allclose(fit.precision_, ct.LVGGM(alpha, 0.3).fit(X).precision_, atol=1e-4)
    warm = ct.GLasso(0.1, solver="admm", warm_start=True).fit(X)
    cold_count = warm.n_iter_
    assert warm.fit(X).n_iter_ < cold_count


def test_grid_search_prefers_a_penalty_that_keeps_the_edges():
    search = GridSearchCV(ct.DiLatGGM(DATA.theta2, beta=0.1), {"alpha": [0.05, 5]}, cv=2).fit(X)
    assert search.best_params_ == {"alpha": 0.05}


@pytest.mark.parametrize("n_rows", [60, 2100])
def test_rank_correlations_follow_their_formulas(n_rows):
    samples = np.round(np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], n_rows), 1)
    spearman, kendall = (covariance.covariance_of(samples, kind)[0, 1] for kind in ("spearman", "kendall"))
    assert spearman == pytest.approx(2 * np.sin(np.pi / 6 * spearmanr(*samples.T).statistic))
    assert kendall == pytest.approx(np.sin(np.pi / 2 * kendalltau(*samples.T).statistic))


@pytest.mark.parametrize("correlation", ["spearman", "kendall"])
def test_rank_correlations_ignore_skew(correlation):
    plain, skewed = (ct.GLasso(correlation=correlation).fit(data) for data in (X, np.exp(2 * X)))
    assert len(plain.graph_.edges) >= 8
    pd.testing.assert_frame_equal(skewed.graph_.edges, plain.graph_.edges)


@pytest.mark.parametrize("kind", ["factors", "wide", "scales"])
@pytest.mark.parametrize("name", ["GLasso", "GenLap", "LVGGM", "DiLatGGM"])
def test_hard_inputs_give_the_same_certified_fit_on_both_paths(name, kind):
    samples = hard_samples(kind)
    exact, fast = (PENALISED[name](0.01, solver=solver).fit(samples) for solver in ("exact", "fast"))
    assert exact.converged_
    assert fast.converged_
    assert fast.history_["objective"].iloc[-1] == pytest.approx(
        exact.history_["objective"].iloc[-1], abs=1e-6
    )
    assert np.linalg.eigvalsh(fast.precision_)[0] > 0


def test_em_takes_a_singular_covariance_on_many_scales():
    samples = np.random.default_rng(0).normal(size=(7, 10)) * np.geomspace(1, 1000, 10)
    fit = ct.EMGLasso(0.01, 2, tol=0.05).fit(samples)
    assert fit.converged_
    assert fit.history_["objective"].iloc[-1] < ct.GLasso(0.01).fit(samples).history_["objective"].iloc[-1]


def test_two_samples_are_too_few_to_choose_edges():
    with pytest.raises(ct.InputError, match="give at least 3"):
        ct.GLasso().fit(X[:2])


@every_estimator
def test_a_warm_start_on_other_nodes_starts_afresh(make):
    fewer = X.iloc[:, :5]
    again = make(0.1, warm_start=True).fit(X).fit(fewer)
    np.testing.assert_array_equal(again.precision_, make(0.1).fit(fewer).precision_)


@every_estimator
def test_columns_at_fault_are_named(make):
    with pytest.raises(ct.InputError, match="'flat'"):
        make(None).fit(X.assign(flat=2.0))
    with pytest.raises(ct.InputError, match="'b', 'twice'"):
        make(0).fit(X.assign(twice=2 * X["b"]))
    for rows in (X, X[:7]):
        with pytest.raises(ct.InputError, match="'b', 'twice'"):
            make(None).fit(rows.assign(twice=2 * X["b"]))
    with pytest.raises(ct.InputError, match=r"NaN in row 3, column 2 \('c'\)"):
        make(0.1).fit(X.assign(c=X["c"].mask(X.index == 3)))


def test_an_indefinite_correlation_is_fitted_where_that_is_possible():
    R = np.array([[1, 0.9, 0.9], [0.9, 1, -0.5], [0.9, -0.5, 1]])
    assert ct.GLasso(0.5).fit_covariance(R, n_samples=100).converged_
    assert "indefinite" in ct.GLasso().fit_covariance(R, n_samples=100).summary()
    assert ct.GLasso(selection="ebic").fit_covariance(R, n_samples=100).converged_
    for estimator in (ct.GLasso(0.01), ct.DiLatGGM(np.eye(2), 0.5, 0.5), ct.DiLatGGM(np.eye(2))):
        with pytest.raises(ct.InputError, match="indefinite"):
            estimator.fit_covariance(R, n_samples=100)


def test_a_covariance_passed_as_samples_warns():
    with pytest.warns(ct.DataWarning, match="fit_covariance"):
        ct.GLasso(0.1).fit(S)


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (ct.GLasso(-1), "alpha"),
        (ct.GLasso(np.ones((3, 3))), "shape"),
        (ct.GLasso(selection="aic"), "selection must be one of"),
        (ct.GLasso(correlation="ranks"), "correlation must be one of"),
        (ct.GLasso(solver="newton"), "no solver 'newton'"),
        (ct.DiLatGGM(np.eye(2), solver="newton"), "no solver 'newton'"),
        (ct.LVGGM(0.1, "large"), "beta"),
        (ct.EMGLasso(0.1, 1.5), "n_latent"),
        (ct.DiLatGGM(np.eye(2), 0.1, 0.1, tol=0), "tol"),
    ],
)
def test_bad_options_are_named(estimator, reason):
    with pytest.raises(ct.InputError, match=reason):
        estimator.fit(X)
