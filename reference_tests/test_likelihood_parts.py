"""The parts of LikelihoodSEM, each against finite differences, brute force or a closed form."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.signal import lfilter
from scipy.stats import norm

from cvxtopo import simulate
from cvxtopo.directed.likelihood import information
from cvxtopo.directed.likelihood.descent import refit
from cvxtopo.directed.likelihood.diagnostics import serial_inflation
from cvxtopo.directed.likelihood.differences import Regressions, UnweightedRegressions
from cvxtopo.directed.likelihood.gaussian import Covariances, GaussianPoint
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.likelihood.shaped import fit_shapes, parted
from cvxtopo.directed.likelihood.spikes import mend_spikes
from cvxtopo.directed.likelihood.stepwise import Subsets
from cvxtopo.directed.likelihood.threshold import learnt_threshold
from cvxtopo.directed.segments import Segments

SEEDS = st.integers(0, 10**6)
NAMES = tuple("abcde")
KINDS = pytest.mark.parametrize("kind", ["gaussian", "shaped", "differences", "unweighted"])


def skewed_model(kind, seed):
    """A model of five nodes with exponential inputs, its rows in the true order, and the true H."""
    rng = np.random.default_rng(seed)
    data = simulate.sem_data(simulate.sparse_random_graph(5, 2, random_state=rng), 5, 300, random_state=rng)
    H = np.eye(5) - data.A
    X = rng.exponential(np.sqrt(data.input_variances[data.segments])) @ np.linalg.inv(H).T
    model = replace(Model.gaussian(Segments.from_samples(X, NAMES, labels=data.segments)), G=H)
    if kind == "shaped":
        shapes = fit_shapes(model.dense, model.segments.samples, 1.0, insist=False)
        assert shapes.theta.all()
        return replace(model, shapes=shapes), H
    differences = {"gaussian": None, "differences": Regressions, "unweighted": UnweightedRegressions}
    return replace(model, differences=differences[kind]), H


@KINDS
@given(seed=SEEDS)
def test_gradients_match_finite_differences_and_ignore_the_scale_of_rows(kind, seed):
    model, H = skewed_model(kind, seed)
    rng = np.random.default_rng(seed)
    H, direction = H + 0.05 * rng.normal(size=H.shape), rng.normal(size=H.shape)
    above, below = (model.criterion(H + step * direction).value for step in (1e-6, -1e-6))
    point = model.criterion(H)
    assert np.vdot(point.gradient, direction) == pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-7)
    assert model.criterion(H * rng.uniform(0.5, 2, (5, 1))).value == pytest.approx(point.value)


@pytest.mark.parametrize("differences", [None, Regressions, UnweightedRegressions])
def test_the_curvature_is_the_hessian_at_the_truth(differences):
    data = simulate.sem_data(simulate.sparse_random_graph(5, 2, random_state=0), 6, 2, random_state=0)
    H = np.eye(5) - data.A
    segments = Segments.from_covariances(data.exact_covariances, np.inf, NAMES)
    model = replace(Model.gaussian(segments), G=H * np.arange(1, 6)[:, None], differences=differences)
    entries = np.nonzero(~np.eye(5, dtype=bool))
    hessian = []
    for entry in zip(*entries, strict=True):
        step = np.zeros_like(H)
        step[entry] = 1e-6
        hessian.append(
            (model.criterion(H + step).gradient - model.criterion(H - step).gradient)[entries] / 2e-6
        )
    point = model.criterion(H)
    np.testing.assert_allclose(point.curvature(*entries), hessian, atol=1e-6)
    np.testing.assert_allclose(point.entry_curvature[entries], np.diag(hessian), atol=1e-6)


@KINDS
def test_the_refit_agrees_with_scipy_using_values_alone(kind):
    model, H = skewed_model(kind, 3)
    model = model.unmixed()
    free = (H != 0) & ~np.eye(5, dtype=bool)

    def value(weights):
        trial = np.eye(5)
        trial[free] = weights
        return model.criterion(trial).value

    ours = refit(model.criterion, model.criterion(np.eye(5)), free, tol=1e-9, max_iter=200)
    assert ours.converged
    np.testing.assert_allclose(ours.point.H[free], minimize(value, H[free], tol=1e-9).x, atol=1e-5)


def test_aligning_negated_rows_turns_their_skew_round():
    model, H = skewed_model("shaped", 0)
    turned = (H * np.array([1, -1, -1, 1, -1])[:, None])[[3, 0, 4, 1, 2]]
    assert model.aligned_with(turned).criterion(turned).value == pytest.approx(model.criterion(H).value)


def test_a_sum_and_a_difference_of_inputs_are_parted():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (2000, 3))
    segments = Segments.from_samples(X, "abc")
    data = Covariances(segments.covariances, segments.lengths)
    G = parted(GaussianPoint(data, np.array([[1.0, 0, 1], [0, 1, 0], [1, 0, -1]])), segments.samples, 1.0)
    np.testing.assert_allclose(G / G.max(axis=1, keepdims=True), np.eye(3), atol=0.05)
    assert parted(GaussianPoint(data, G), segments.samples, 1.0) is G


def test_a_sparse_product_gives_the_dense_one():
    rng = np.random.default_rng(0)
    R, H = rng.normal(size=(2, 120, 120)), np.eye(120) - simulate.sparse_random_graph(120, 2, random_state=0)
    np.testing.assert_allclose(Covariances(R, np.ones(2)).products(H), (H @ R).transpose(1, 0, 2), atol=1e-12)


def test_blocks_of_rows_give_nearly_the_same_variances(monkeypatch):
    data = simulate.sem_data(simulate.random_dag(20, random_state=0), 10, 2, random_state=0)
    point = GaussianPoint(Covariances(data.exact_covariances, np.ones(10)), np.eye(20) - data.A)
    whole = information.edge_variances(point, data.A != 0)
    monkeypatch.setattr(information, "LARGEST_BLOCK", 8)
    assert len(list(information.blocks(data.A != 0))) > 3
    # In an acyclic graph the rows are independent regressions.
    np.testing.assert_allclose(information.edge_variances(point, data.A != 0), whole, rtol=1e-9)


@given(seed=SEEDS, n_chosen=st.integers(0, 8))
def test_subsets_end_where_no_single_toggle_helps(seed, n_chosen):
    rng = np.random.default_rng(seed)
    design = (rng.normal(size=(30, 8)) + rng.normal(size=(30, 1))) * 10.0 ** rng.uniform(-3, 3, 8)
    response = design / design.std(axis=0) @ (rng.random(8) < 0.5) + rng.normal(size=30)

    def fit(chosen):
        weights = np.zeros(8)
        weights[chosen] = np.linalg.lstsq(design[:, chosen], response)[0]
        return np.sum((response - design @ weights) ** 2) + 6 * chosen.sum(), weights

    subsets = Subsets(design.T @ design, design.T @ response, n_chosen, np.full(8, 6.0))
    list(subsets.moves(np.zeros(8, dtype=bool)))
    chosen = subsets.values != 0
    cost, weights = fit(chosen)
    np.testing.assert_allclose(subsets.values, weights, rtol=1e-6)
    assert all(fit(chosen ^ (np.arange(8) == entry))[0] > cost - 0.02 for entry in range(8))


def test_subsets_swap_an_entry_for_a_better_near_copy():
    curvature = 100 * np.array([[1, 0.98], [0.98, 1]])
    subsets = Subsets(curvature, curvature[1], 1, np.full(2, 10.0))
    list(subsets.moves(np.zeros(2, dtype=bool)))
    np.testing.assert_allclose(subsets.values, [0, 1])


@pytest.mark.parametrize(
    ("n_absent", "n_edges", "effect"), [(50_000, 500, 6), (50_000, 5000, 6), (10**6, 2000, 7)]
)
def test_the_threshold_is_where_keeping_an_edge_starts_to_lower_the_squared_error(n_absent, n_edges, effect):
    def scores(count):
        return norm.ppf((np.arange(count) + 0.5) / count)

    learnt = learnt_threshold(np.r_[scores(n_absent), effect + scores(n_edges)] ** 2)

    def expected_effect(z):
        odds = n_edges * norm.pdf(z - effect) / (2 * n_absent * norm.pdf(z))
        return effect * odds / (1 + odds)

    assert np.sqrt(learnt) == pytest.approx(brentq(lambda z: expected_effect(z) - z / 2, 2, effect), abs=0.1)


def test_serial_inflation_is_bartletts_for_autoregressions():
    memory, noise = [0.0, 0.5, 0.8, 0.8], np.random.default_rng(0).normal(size=(4, 40_000))
    series = np.column_stack([lfilter([1], [1, -a], e) for a, e in zip(memory, noise, strict=True)])
    inflation = serial_inflation(np.split(series - series.mean(axis=0), 4), np.eye(4))
    for i, j in combinations(range(4), 2):
        product = memory[i] * memory[j]
        assert inflation[i, j] == pytest.approx((1 + product) / (1 - product), rel=0.08)
    assert (serial_inflation([noise.T], np.eye(4)) == 1).all()


def test_sharpness_is_the_fisher_information_of_the_density():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=50_000), rng.standard_t(6, 50_000), rng.logistic(size=50_000)])
    segments = Segments.from_samples(X, "abc")
    point = GaussianPoint(Covariances(segments.covariances, segments.lengths), np.eye(3))
    shapes = fit_shapes(point, segments.samples, 1.0, insist=False)
    np.testing.assert_allclose(shapes.sharpness, [1, 7 / 9 * 6 / 4, np.pi**2 / 9], atol=0.03)
    assert shapes.separated.tolist() == [False, True, True]


def test_spikes_are_mended_and_large_inputs_kept():
    rng = np.random.default_rng(0)
    mixing = np.linalg.inv(np.eye(8) - 0.7 * np.roll(np.eye(8), 1, axis=0))
    clean = rng.normal(size=(2000, 8)) @ mixing.T
    clean[:10] += 25 * mixing[:, 3]
    X = clean.copy()
    X[100:110, 3] += 25
    X[200] = 40 * rng.choice([-1, 1], 8)
    usual = Segments.from_samples(rng.normal(size=(2000, 8)) @ mixing.T, "abcdefgh")
    mended = mend_spikes([X - X.mean(axis=0)], usual, 1.0, mixing)
    assert (mended.spikes.tolist(), mended.large_inputs) == ([11], 10)
    errors = mended.samples[0] - np.delete(clean - clean.mean(axis=0), 200, axis=0)
    assert np.abs(errors[:100]).max() < 0.05 < np.abs(errors[100:110]).max() < 4
