"""LikelihoodSEM as users call it, on graphs that were planted."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.signal import lfilter
from sklearn.base import clone

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.metrics import average_precision, edge_f1, nmse

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::cvxtopo.ConvergenceWarning")
unsettled = pytest.mark.filterwarnings("ignore::cvxtopo.DataWarning")

A = simulate.hub_graph(12, random_state=0)
MIXING = np.linalg.inv(np.eye(12) - A)
DATA = simulate.sem_data(A, 8, 600, random_state=0)


def fit(X=DATA.X, segments=DATA.segments, **options):
    return ct.LikelihoodSEM(**options).fit(X, segments=segments)


def covariances(data):
    return np.stack([np.cov(data.X[data.segments == m].T, bias=True) for m in np.unique(data.segments)])


@pytest.fixture(scope="module")
def clean():
    return fit()


def test_clean_data_get_the_plain_model_and_the_true_edges(clean):
    assert edge_f1(clean.A_, A) > 0.97
    assert nmse(clean.A_, A) < 0.003
    chosen = clean.model_
    assert not any([chosen.heavy_tailed, chosen.confounder, chosen.spikes, chosen.segments_set_aside])
    assert chosen.serial_inflation == chosen.dispersion == 1
    assert clean.segment_fit_["fits"].all()
    assert "describes every segment" in clean.summary()
    assert clean.graph_.edges["direction_settled"].mean() > 0.9
    assert (np.diff(clean.history_["objective"]) < 1e-11).all()
    np.testing.assert_allclose(clean.input_variances_, DATA.input_variances, rtol=0.25)
    from_covariances = ct.LikelihoodSEM().fit_covariance(covariances(DATA), n_samples=600)
    np.testing.assert_allclose(from_covariances.A_, clean.A_, atol=1e-6)


def test_the_weights_maximise_the_likelihood_on_their_support():
    lengths = np.array([200, 900, 400, 1500])
    data = simulate.sem_data(simulate.sparse_random_graph(6, 2, random_state=1), 4, lengths, random_state=1)
    anchors = simulate.anchor_rows(data.A, [0])
    anchors[tuple(np.argwhere(data.A)[-1])] = data.A[data.A != 0][-1]
    found = fit(data.X + data.segments[:, None], data.segments, anchors=anchors)
    free, R = (found.A_ != 0) & np.isnan(anchors), covariances(data)

    def minus_log_likelihood(weights):
        H = np.eye(6) - np.nan_to_num(anchors)
        H[free] = -weights
        spread = [np.log(np.diag(H @ block @ H.T)).sum() / 2 - np.log(abs(np.linalg.det(H))) for block in R]
        return (lengths - 1) @ spread / lengths.sum()

    best = minimize(minus_log_likelihood, np.zeros(free.sum()), method="BFGS", tol=1e-9)
    assert free.sum() >= 6
    np.testing.assert_allclose(found.A_[free], best.x, atol=1e-5)
    np.testing.assert_array_equal(found.A_[~np.isnan(anchors)], anchors[~np.isnan(anchors)])


@pytest.mark.parametrize("n_segments", [2, 10])
def test_exact_covariances_give_the_kronecker_graph(n_segments):
    data = simulate.sem_data(simulate.kronecker_graph(random_state=0), n_segments, 2, random_state=0)
    found = ct.LikelihoodSEM(simulate.anchor_rows(data.A, range(5)))
    found.fit_covariance(data.exact_covariances, n_samples=np.inf)
    assert edge_f1(found.A_, data.A) == 1
    assert nmse(found.A_, data.A) < 1e-14
    assert not found.standard_errors_.any()
    np.testing.assert_allclose(found.input_variances_, data.input_variances, rtol=1e-6)


@given(seed=st.integers(0, 10**6))
def test_units_and_order_of_columns_do_not_matter(clean, seed):
    rng = np.random.default_rng(seed)
    order, units = rng.permutation(12), 10.0 ** rng.uniform(-8, 8, 12)
    found = fit((DATA.X * units)[:, order])
    back = np.ix_(np.argsort(order), np.argsort(order))
    np.testing.assert_allclose(found.A_[back] * units / units[:, None], clean.A_, rtol=1e-4)
    np.testing.assert_allclose(found.graph_.edges["z"], clean.graph_.edges["z"], rtol=1e-4)
    np.testing.assert_allclose(
        found.standard_errors_[back] * units / units[:, None], clean.standard_errors_, rtol=1e-4
    )


@unsettled
@pytest.mark.parametrize("inputs", ["gaussian", "laplace", "serial", "confounded"])
def test_intervals_cover_the_truth(inputs):
    z_scores = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        data = simulate.sem_data(simulate.random_dag(24, random_state=rng), 8, 1000, random_state=rng)
        x = {
            "gaussian": data.inputs,
            "laplace": data.inputs * np.sqrt(rng.exponential(size=data.X.shape)),
            "serial": lfilter([1], [1, -0.7], data.inputs, axis=0),
            "confounded": data.inputs + rng.normal(size=(8000, 1)) * rng.normal(0, 0.5, 24),
        }[inputs]
        found = fit(x @ np.linalg.inv(np.eye(24) - data.A).T, data.segments)
        both = (found.A_ != 0) & (data.A != 0)
        z_scores += list((found.A_ - data.A)[both] / found.standard_errors_[both])
    assert len(z_scores) > 250
    assert 0.91 < np.mean(np.abs(z_scores) < 1.96) < 0.985


def test_an_empty_graph_gets_hardly_an_edge():
    data = simulate.sem_data(np.zeros((40, 40)), random_state=0)
    assert np.count_nonzero(fit(data.X, data.segments).A_) <= 2


@pytest.mark.parametrize("size", [30, 1e6])
def test_spikes_are_mended(clean, size):
    spikes = np.random.default_rng(1).random(DATA.X.shape) < 0.002
    found = fit(DATA.X + size * spikes)
    assert found.model_.spikes == pytest.approx(spikes.sum(), abs=3)
    assert nmse(found.A_, A) < 2 * nmse(clean.A_, A)
    assert "Sensor spikes" in found.summary()


@unsettled
def test_spikes_in_two_rows_out_of_five_are_mended(clean):
    spikes = np.random.default_rng(1).random(DATA.X.shape) < 0.04
    assert nmse(fit(DATA.X + 30 * spikes).A_, A) < 5 * nmse(clean.A_, A)


@unsettled
def test_three_polluted_segments_of_eight_are_set_aside():
    signal = 3 * np.random.default_rng(1).normal(size=(len(DATA.X), 1))
    assert fit(DATA.X + signal * (DATA.segments < 3)[:, None]).model_.segments_set_aside == (0, 1, 2)


@unsettled
def test_sensor_noise_is_cancelled_like_a_confounder():
    data = simulate.sem_data(A, 8, 3000, random_state=0)
    X = data.X + 0.7 * np.random.default_rng(1).normal(size=data.X.shape)
    found = fit(X, data.segments)
    assert found.model_.confounder
    assert not found.model_.segments_set_aside
    assert nmse(found.A_, A) < nmse(fit(X, data.segments, confounder=False).A_, A) / 3


@unsettled
def test_inputs_with_unequal_memory_are_no_misfit():
    inputs = [lfilter([1], [1, -a], x) for a, x in zip([0, 0.9] * 6, DATA.inputs.T, strict=True)]
    chosen = fit(np.transpose(inputs) @ MIXING.T).model_
    assert (chosen.confounder, chosen.segments_set_aside, chosen.dispersion) == (False, (), 1)


@unsettled
def test_spikes_do_harm_if_left(clean):
    spikes = np.random.default_rng(1).random(DATA.X.shape) < 0.002
    assert nmse(fit(DATA.X + 30 * spikes, robust=False).A_, A) > 5 * nmse(clean.A_, A)


@pytest.mark.parametrize("strength", [0.7, 3, 50])
def test_a_polluted_segment_is_named_and_set_aside(clean, strength):
    signal = strength * np.random.default_rng(1).normal(size=(len(DATA.X), 1))
    found = fit(DATA.X + signal * (DATA.segments == 2)[:, None], [f"run{m}" for m in DATA.segments])
    assert found.model_.segments_set_aside == ("run2",)
    assert found.segment_fit_.query("not fits").index.tolist() == ["run2"]
    assert nmse(found.A_, A) < 3 * nmse(clean.A_, A)


def test_a_stuck_sensor_costs_its_segment_or_is_named():
    X = pd.DataFrame(DATA.X).add_prefix("n")
    X.loc[DATA.segments == 5, "n3"] = 7.0
    found = fit(X)
    assert found.model_.segments_set_aside == (5,)
    assert edge_f1(found.A_, A) > 0.95
    with pytest.raises(ct.InputError, match="'n3' is constant in segment '5'"):
        fit(X, robust=False)


def test_a_column_that_copies_another_in_one_segment_costs_that_segment():
    X = DATA.X.copy()
    X[DATA.segments == 1, 4] = 2 * X[DATA.segments == 1, 7]
    found = fit(X)
    assert found.model_.segments_set_aside == (1,)
    assert edge_f1(found.A_, A) > 0.95


@unsettled
def test_a_graph_that_changes_is_reported():
    others = [simulate.hub_graph(12, random_state=m) for m in range(8)]
    X = np.vstack(
        [DATA.inputs[DATA.segments == m] @ np.linalg.inv(np.eye(12) - others[m]).T for m in range(8)]
    )
    found = fit(X)
    assert not found.segment_fit_["fits"].any()
    assert found.model_.dispersion > 5
    assert "does not describe 8 of 8" in found.summary()


@pytest.mark.parametrize("density", ["laplace", "exponential", "uniform", "lognormal"])
def test_one_segment_of_inputs_that_are_not_gaussian_gives_the_graph(density):
    X = getattr(np.random.default_rng(0), density)(size=(4000, 12)) @ MIXING.T
    found = fit(X, None)
    assert len(found.model_.heavy_tailed) == 12
    assert edge_f1(found.A_, A) > 0.95
    with pytest.raises(ct.NotIdentifiableError):
        fit(X, None, heavy_tails=False)


@unsettled
def test_weights_that_drift_between_segments_do_not_outvote_skew():
    rng = np.random.default_rng(0)
    chain = np.eye(6, k=-1)
    mixings = np.linalg.inv(np.eye(6) - chain * rng.normal(0.4, 0.1, (40, 6, 6)))
    found = fit((rng.gamma(30, size=(40, 200, 6)) @ mixings.mT).reshape(-1, 6), None, window=200)
    assert found.model_.segments_merged
    assert average_precision(found.A_, chain) == 1


def test_strong_edges_do_not_hide_light_tails():
    truth = 4 * simulate.random_dag(10, 4, random_state=0)
    for seed in range(3):
        X = np.random.default_rng(seed).uniform(size=(1000, 10)) @ np.linalg.inv(np.eye(10) - truth).T
        assert nmse(fit(X, None).A_, truth) < 0.01


@pytest.mark.parametrize("shape", [(200, 30), (2000, 30), (50, 2)])
def test_the_search_for_shapes_finds_none_in_gaussian_noise(shape):
    with pytest.raises(ct.NotIdentifiableError):
        fit(np.random.default_rng(0).normal(size=shape), None)


@unsettled
def test_a_chain_of_strong_edges_is_not_run_backwards():
    chain = 2 * np.eye(10, k=-1)
    data = simulate.sem_data(chain, 8, 500, random_state=0)
    # The chain closed by an edge too weak to detect, in the stable order: a start that fits as well.
    looped = np.eye(10) - chain
    looped[0, -1] = 0.005
    backwards = np.roll(looped, -1, axis=0)
    for init in ("auto", np.eye(10) - backwards / backwards.diagonal()[:, None]):
        found = fit(data.X, data.segments, init=init)
        assert found.converged_
        assert nmse(found.A_, chain) < 1e-3


@unsettled
def test_an_anchor_the_wrong_way_round_leaves_finite_weights_and_unsettled_edges():
    for target, source in np.argwhere((A != 0) & (A.T == 0))[:6]:
        anchors = np.full(A.shape, np.nan)
        anchors[source, target] = 2 * A[target, source]
        found = fit(anchors=anchors)
        assert np.abs(found.A_).max() < 100
        assert len(found.identifiability_.contradicted_anchors) == 1
        bent = found.graph_.edges.query(f"target in ['x{source}', 'x{target}'] and not anchor")
        assert not bent["direction_settled"].any()


@unsettled
def test_ties_at_a_detection_limit_do_not_pass_for_sharp_inputs():
    assert average_precision(fit(np.maximum(DATA.X, -0.5)).A_, A) > 0.85


def test_a_volatility_that_all_inputs_share_identifies_nothing():
    rng = np.random.default_rng(0)
    with pytest.raises(ct.NotIdentifiableError, match="only one segment"):
        fit(rng.normal(size=(4000, 12)) / np.sqrt(rng.chisquare(5, (4000, 1))) @ MIXING.T, None)


def test_serial_correlation_does_not_pass_for_changing_variances():
    X = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(5000, 12)), axis=0) @ MIXING.T
    with pytest.raises(ct.NotIdentifiableError, match="proportional"):
        fit(X, None, window=500)


@unsettled
@pytest.mark.parametrize("confounder", ["auto", True, "unweighted"])
def test_a_constant_confounder_is_cancelled(confounder):
    rng = np.random.default_rng(0)
    data = simulate.sem_data(A, 10, 3000, random_state=rng)
    X = (data.inputs + rng.normal(size=(30_000, 1)) * rng.normal(size=12)) @ MIXING.T
    found = fit(X, data.segments, confounder=confounder)
    assert found.model_.confounder
    assert edge_f1(found.A_, A) > 0.93
    assert nmse(found.A_, A) < nmse(fit(X, data.segments, confounder=False).A_, A) / 20


def test_exact_covariances_with_a_confounder_give_the_graph():
    found = ct.LikelihoodSEM().fit_covariance(DATA.exact_covariances + 1, n_samples=np.inf)
    assert nmse(found.A_, A) < 1e-10


@unsettled
def test_segments_shorter_than_the_number_of_nodes():
    data = simulate.sem_data(A, 400, 10, random_state=0)
    assert edge_f1(fit(data.X, data.segments).A_, A) > 0.93
    with pytest.raises(ct.NotIdentifiableError, match=r"segment '0' has 10 rows.*at least 13"):
        fit(data.X[:20], data.segments[:20])


@unsettled
def test_two_segments_suffice_for_a_sparse_graph():
    scores = []
    for seed in range(5):
        data = simulate.sem_data(simulate.random_dag(16, random_state=seed), 2, 2000, random_state=seed)
        scores.append(edge_f1(fit(data.X, data.segments).A_, data.A))
    assert np.median(scores) > 0.9


@unsettled
def test_an_edge_between_inputs_that_vary_alike_has_no_settled_direction():
    truth = np.zeros((4, 4))
    truth[1, 0] = truth[3, 2] = 0.5
    deviations = np.array([[1, 1, 1, 2], [2, 2, 0.5, 1], [0.5, 0.5, 2, 0.5], [1, 1, 2, 2]]).repeat(
        1000, axis=0
    )
    X = np.random.default_rng(0).normal(size=(4000, 4)) * deviations @ np.linalg.inv(np.eye(4) - truth).T
    edges = fit(pd.DataFrame(X, columns=list("abcd")), None, window=1000).graph_.edges
    settled = {
        "".join(sorted(edge.source + edge.target)): edge.direction_settled for edge in edges.itertuples()
    }
    assert settled == {"ab": False, "cd": True}


def test_the_bootstrap_is_repeatable_and_ranks_true_edges_first(clean):
    found = fit(n_bootstrap=12)
    np.testing.assert_array_equal(found.A_, clean.A_)
    np.testing.assert_array_equal(fit(n_bootstrap=12).frequencies_, found.frequencies_)
    assert found.frequencies_[A != 0].min() > 0.8
    assert 0 < found.frequencies_[A == 0].mean() < 0.05
    assert found.graph_.edges["frequency"].median() == 1


@unsettled
def test_the_bootstrap_of_a_time_series_needs_its_blocks():
    X = lfilter([1], [1, -0.8], DATA.X, axis=0)
    in_blocks, by_rows = (fit(X, n_bootstrap=12, block_length=length).frequencies_ for length in (None, 1))
    # Single rows vary too little, so the same few edges come back every time.
    assert np.count_nonzero(in_blocks) > 1.2 * np.count_nonzero(by_rows)


def test_a_threshold_of_zero_keeps_every_entry(clean):
    dense = fit(z_threshold=0)
    assert np.count_nonzero(dense.A_) == 12 * 11
    assert not dense.graph_.edges.query("z < 2")["direction_settled"].any()
    assert nmse(clean.A_, A) < nmse(dense.A_, A) < 0.03
    assert 0 < np.count_nonzero(fit(z_threshold=25).A_) < np.count_nonzero(clean.A_)


def test_it_follows_scikit_learn(clean):
    np.testing.assert_array_equal(clone(clean).fit(DATA.X, segments=DATA.segments).A_, clean.A_)
    assert pickle.loads(pickle.dumps(clean)).summary() == clean.summary()
    np.testing.assert_allclose(fit(init=A).A_, clean.A_, atol=1e-6)
    with pytest.warns(ct.ConvergenceWarning):
        assert not fit(max_iter=1).converged_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confounder": "yes"}, "confounder must be"),
        ({"heavy_tails": True, "confounder": True}, "cannot both"),
        ({"n_bootstrap": -1}, "n_bootstrap"),
        ({"n_bootstrap": 5, "block_length": 600}, "shortest segment"),
        ({"z_threshold": -1}, "z_threshold"),
        ({"init": np.zeros((3, 3))}, "init"),
        ({"init": np.eye(12)}, "init must have a zero diagonal"),
        ({"init": np.roll(np.eye(12), 1, axis=0)}, "singular"),
        ({"anchors": np.roll(np.eye(12), 1, axis=0)}, "singular"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ct.InputError, match=message):
        fit(**options)


def test_what_needs_more_data_says_so():
    with pytest.raises(ct.InputError, match="n_bootstrap needs samples"):
        ct.LikelihoodSEM(n_bootstrap=5).fit_covariance(covariances(DATA), n_samples=600)
    with pytest.raises(ct.NotIdentifiableError, match="at least 3"):
        ct.LikelihoodSEM(confounder=True).fit_covariance(covariances(DATA)[:2], n_samples=600)
