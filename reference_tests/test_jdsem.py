"""JDSEM, SparseJDSEM and RobustJDSEM as users call them, on planted graphs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import cvxtopo as ct
from examples.papers import jdsem_figures, jdsem_stocks

pytestmark = pytest.mark.filterwarnings("ignore::cvxtopo.DataWarning", "error::cvxtopo.ConvergenceWarning")
ESTIMATORS = [ct.JDSEM, ct.SparseJDSEM, ct.RobustJDSEM]
DATA = ct.simulate.sem_data(ct.simulate.random_dag(8, random_state=0), 10, 500, random_state=0)


def prices(n_days, n_stocks):
    """Trending, heavy-tailed and driven by a common market: nothing like the model, and ill-conditioned."""
    rng = np.random.default_rng(0)
    return 100 + np.cumsum(rng.standard_t(3, (n_days, n_stocks)) + rng.normal(size=(n_days, 1)), axis=0)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_exact_covariances_give_the_kronecker_graph(kind):
    A = ct.simulate.kronecker_graph(random_state=1)
    R = ct.simulate.sem_data(A, 10, 2, random_state=1).exact_covariances
    fit = kind(ct.simulate.anchor_rows(A, range(5))).fit_covariance(R, n_samples=np.inf)
    assert ct.metrics.nmse(fit.A_, A) < 1e-10
    np.testing.assert_array_equal(fit.A_ != 0, A != 0)


def test_the_loop_itself_reaches_exact_recovery_from_a_rough_start():
    A = ct.simulate.kronecker_graph(random_state=1)
    R = ct.simulate.sem_data(A, 10, 2, random_state=1).exact_covariances
    fit = ct.JDSEM(init=0.95 * A).fit_covariance(R, n_samples=np.inf)
    assert ct.metrics.nmse(fit.A_, A) < 1e-10


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_samples_give_the_planted_edges(kind):
    fit = kind().fit(DATA.X, segments=DATA.segments)
    assert ct.metrics.edge_f1(fit.A_, DATA.A) > 0.9
    assert ct.metrics.nmse(fit.A_, DATA.A) < 0.03
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).A_, fit.A_)
    np.testing.assert_array_equal(clone(fit).set_params(window=500).fit(DATA.X).A_, fit.A_)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_both_paths_converge_to_one_graph_on_prices(kind):
    fast, exact = (kind(window=100, solver=solver).fit(prices(800, 5)) for solver in ("fast", "exact"))
    assert fast.A_.any()
    np.testing.assert_allclose(fast.A_, exact.A_, atol=1e-7)


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("n_nodes", [7, 26])
def test_units_and_order_of_columns_do_not_matter(kind, n_nodes):
    rng = np.random.default_rng(1)
    X, order, units = prices(600, n_nodes), rng.permutation(n_nodes), 10 ** rng.uniform(-4, 4, n_nodes)
    plain = kind(window=100).fit(X).A_
    changed = kind(window=100).fit(X[:, order] * units).A_ * units / units[:, None]
    assert plain.any()
    np.testing.assert_allclose(changed, plain[np.ix_(order, order)], rtol=1e-3)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_known_entries_are_kept_exactly(kind):
    anchors = np.full((8, 8), np.nan)
    strongest = np.unravel_index(np.abs(DATA.A).argmax(), (8, 8))
    anchors[strongest], anchors[strongest[::-1]] = 0.0, 1e-4
    fit = kind(anchors, 500).fit(DATA.X * np.arange(1, 9))
    assert (fit.A_[strongest], fit.A_[strongest[::-1]]) == (0.0, 1e-4)
    np.testing.assert_array_equal(kind(DATA.A, 500).fit(DATA.X).A_, DATA.A)


@pytest.mark.parametrize(("kind", "robust"), [(ct.SparseJDSEM, False), (ct.RobustJDSEM, True)])
def test_lam_is_that_of_the_published_criterion(kind, robust):
    R = np.array([np.cov(block.T, bias=True) for block in np.split(DATA.X * 3, 10)])
    H = kind(lam=20, standardize=False).fit_covariance(R, n_samples=500).H_
    assert ct.check_jdsem(R, H, lam=20, robust=robust).passed
    assert not ct.check_jdsem(R, H, lam=40, robust=robust).passed


@pytest.mark.parametrize("kind", [ct.SparseJDSEM, ct.RobustJDSEM])
def test_the_chosen_penalty_is_recorded_and_repeatable(kind):
    fit = kind(window=500).fit(DATA.X)
    assert fit.path_.loc[fit.path_["chosen"], "lam"].tolist() == [fit.lam_]
    heavy = kind(window=500, lam=fit.path_["lam"].max()).fit(DATA.X)
    assert ct.metrics.nmse(fit.A_, DATA.A) < ct.metrics.nmse(heavy.A_, DATA.A)
    again = clone(fit).fit(DATA.X).set_params(lam=fit.lam_).fit(DATA.X)
    np.testing.assert_array_equal(again.A_, fit.A_)
    assert not hasattr(again, "path_")


def test_workers_do_not_change_the_path():
    alone, shared = (ct.SparseJDSEM(window=500, n_jobs=n_jobs).fit(DATA.X).path_ for n_jobs in (1, 2))
    pd.testing.assert_frame_equal(alone, shared)


def test_the_threshold_applies_to_magnitudes():
    fit = ct.JDSEM(window=500, threshold=0.15, standardize=False).fit(DATA.X)
    dense = np.eye(8) - fit.H_
    assert (fit.A_ < 0).any()
    np.testing.assert_array_equal(fit.A_, np.where(np.abs(dense) > 0.15, dense, 0))
    assert np.count_nonzero(ct.JDSEM(window=500, threshold=0).fit(DATA.X).A_) == 8 * 7


def test_an_empty_graph_stays_almost_empty():
    X = ct.simulate.sem_data(np.zeros((30, 30)), 10, 500, random_state=0).X
    assert np.count_nonzero(ct.JDSEM(window=500).fit(X).A_) < 0.01 * 30 * 29


def test_init_is_in_the_callers_units():
    X = DATA.X * 10.0 ** np.arange(8)
    first = ct.JDSEM(window=500, threshold=0).fit(X)
    resumed = ct.JDSEM(window=500, init=first.A_).fit(X)
    assert resumed.history_["stationarity"].iloc[0] < 1e-6
    from_identity = ct.JDSEM(window=500, init="identity").fit(X).history_["objective"]
    assert from_identity.iloc[0] > 5 * first.history_["objective"].iloc[0]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_segments_may_be_shorter_than_the_number_of_nodes(kind):
    data = ct.simulate.sem_data(DATA.A, 300, 6, random_state=0)
    fit = kind(window=6, **({} if kind is ct.JDSEM else {"lam": 1.0})).fit(data.X)
    assert ct.metrics.nmse(fit.A_, DATA.A) < 0.5


def test_a_changed_model_runs_inside_the_loop():
    def non_negative_edges(problem):
        model = ct.model(problem)
        model.constraints.append(model.variables["h"][problem.free] <= 0)
        return model

    A = np.array([[0, 0, 0], [0.5, 0, 0], [0, -0.4, 0]])
    X = ct.simulate.sem_data(A, 8, 500, random_state=0).X
    fit = ct.JDSEM(window=500, solver=non_negative_edges, tol=1e-3).fit(X)
    assert fit.A_[1, 0] > 0.3
    assert fit.A_.min() == 0
    assert "not claimed" in fit.summary()


def test_an_iteration_limit_warns():
    with pytest.warns(ct.ConvergenceWarning):
        fit = ct.JDSEM(window=500, accelerate=False, max_iter=2).fit(DATA.X)
    assert (fit.converged_, fit.n_iter_, len(fit.history_)) == (False, 2, 3)


def test_the_exact_path_refuses_a_large_graph_before_any_fitting(monkeypatch):
    monkeypatch.delattr("cvxtopo.directed.jdsem.starting_point")
    R = np.random.default_rng(0).uniform(1, 4, (3, 400, 1)) * np.eye(400)
    with pytest.raises(ct.SizeLimitError, match="fast"):
        ct.RobustJDSEM(solver="exact").fit_covariance(R, n_samples=10_000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": "random"}, "init must be"),
        ({"init": np.zeros((3, 3))}, "shape"),
        ({"init": np.eye(8)}, "zero diagonal"),
        ({"lam": -1}, "lam"),
        ({"threshold": -1}, "threshold"),
        ({"tol": 0}, "tol"),
        ({"max_iter": 0}, "max_iter"),
        ({"solver": "simplex"}, "no solver"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ct.InputError, match=message):
        ct.SparseJDSEM(window=500, **options).fit(DATA.X)


@pytest.mark.filterwarnings("ignore::cvxtopo.ConvergenceWarning")
def test_the_papers_figures_are_drawn(tmp_path):
    tickers = [ticker for group in jdsem_stocks.TICKERS.values() for ticker in group]
    pd.DataFrame(prices(600, 9), columns=tickers).to_csv(tmp_path / "prices.csv", index=False)
    figures = ["--figures", "4", "6", "10", "13"]
    jdsem_figures.main([str(tmp_path), "--quick", "--stocks", str(tmp_path / "prices.csv"), *figures])
    assert len(list(tmp_path.glob("figure*.png"))) == 4
    assert pd.read_csv(tmp_path / "results.csv").query("curve == 'SEM'")["NMSE"].max() < 0.01
