"""Segments, anchors and bad input, which all directed estimators read in one place."""

import numpy as np
import pandas as pd
import pytest

import cvxtopo as ct
from cvxtopo import simulate
from cvxtopo.directed.anchors import known_entries
from cvxtopo.directed.segments import Segments

NAMES = ("Sun", "Rain fall", "Crop")
nan = np.nan


@pytest.fixture
def frame():
    data = simulate.sem_data([[0, 0, 0], [0.5, 0, 0], [0.4, 0.6, 0]], 5, 200, random_state=0)
    return pd.DataFrame(data.X, columns=NAMES)


@pytest.mark.parametrize(
    ("n_rows", "lengths"), [(300, [100] * 3), (320, [100, 100, 120]), (270, [100, 100, 70])]
)
def test_no_row_is_lost_to_a_last_short_window(frame, n_rows, lengths):
    segments = Segments.from_samples(frame.to_numpy()[:n_rows], NAMES, window=100)
    assert segments.lengths.tolist() == lengths
    assert bool(segments.note) == (n_rows != 300)


def test_scattered_labels_form_centred_segments(frame):
    labels = np.tile(["b", "a"], 500)
    X = frame.to_numpy() + 1e6 * (labels == "a")[:, None]
    segments = Segments.from_samples(X, NAMES, labels=labels)
    assert segments.labels == ("b", "a")
    np.testing.assert_allclose(segments.covariances[1], np.cov(frame[1::2].T, bias=True), rtol=1e-8)


def test_every_form_of_anchors_means_the_same():
    expected = np.array([[0, nan, nan], [nan, 0, nan], [0.4, 0, 0]])
    table = pd.DataFrame({"Source": ["sun", "RAINFALL"], "Target": [" crop", "Crop"], "Weight": [0.4, 0]})
    shuffled = pd.DataFrame(expected, index=NAMES, columns=NAMES).iloc[::-1, [1, 2, 0]]
    like_adjacency = shuffled.T.rename_axis(index="source", columns="target")
    for anchors in (expected, table, shuffled, shuffled.iloc[:1], like_adjacency):
        np.testing.assert_array_equal(known_entries(anchors, NAMES), expected)
    np.testing.assert_array_equal(known_entries(table[:1], NAMES, complete="crop"), expected)


@pytest.mark.parametrize(
    ("anchors", "message"),
    [
        (np.zeros((2, 2)), "3×3"),
        (np.eye(3), "edge to itself"),
        (pd.DataFrame({"source": ["Moon"], "target": ["Crop"], "weight": [1]}), "'Moon' is not one of"),
        (pd.DataFrame({"source": ["Sun"], "target": ["Crop"]}), "needs the column 'weight'"),
        (pd.DataFrame({"source": ["Sun"] * 2, "target": ["Crop"] * 2, "weight": [1, 2]}), "two weights"),
    ],
)
def test_bad_anchors_are_named(anchors, message):
    with pytest.raises(ct.InputError, match=message):
        known_entries(anchors, NAMES)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X.assign(Crop=X["Crop"].mask(X.index == 7)), "NaN in row 7, column 2 .'Crop'"),
        (lambda X: X.assign(Sun=X["Sun"].mask(X.index == 3, np.inf)), "inf in row 3, column 0"),
        (lambda X: X.assign(Flat=0.1), "constant.*'Flat'"),
        (lambda X: X.assign(Twice=2 * X["Sun"]), "'Sun', 'Twice' are linearly dependent"),
        (lambda X: X.assign(Place="here"), "'Place' is not numeric"),
        (lambda X: X.set_axis(["a", "a", "b"], axis=1), "more than one is called 'a'"),
        (lambda X: X[:150], "window of 200 rows is longer"),
    ],
)
def test_bad_samples_are_named(frame, spoil, message):
    with pytest.raises(ct.InputError, match=message):
        ct.JDSEM(window=200).fit(spoil(frame))


def test_bad_segments_are_named(frame):
    with pytest.raises(ct.InputError, match="segment 'odd' has 1 row"):
        ct.JDSEM().fit(frame, segments=["odd"] + ["rest"] * 999)
    with pytest.raises(ct.InputError, match="not both"):
        ct.JDSEM(window=200).fit(frame, segments=np.arange(1000) // 200)
    with pytest.raises(ct.InputError, match="segment 1 is indefinite"):
        ct.JDSEM().fit_covariance([np.eye(2), [[1, 2], [2, 1]]], n_samples=50)


def test_samples_and_their_covariances_give_the_same_named_graph(frame):
    labelled = frame.assign(part=np.arange(1000) // 200)
    from_samples = ct.JDSEM().fit(labelled, segments="part")
    covariances = [block.cov(ddof=0) for _, block in frame.groupby(labelled["part"])]
    covariances[1] = covariances[1].iloc[::-1, [2, 0, 1]]
    from_covariances = ct.JDSEM().fit_covariance(covariances, n_samples=200)
    pd.testing.assert_frame_equal(from_samples.graph_.edges, from_covariances.graph_.edges, atol=1e-6)
    assert from_samples.graph_.adjacency.loc["Rain fall", "Crop"] == pytest.approx(0.6, abs=0.15)


def test_score_is_the_gaussian_log_likelihood(frame):
    from scipy.stats import multivariate_normal

    fit = ct.JDSEM(window=200).fit(frame)
    block = frame[:200] - frame[:200].mean()
    mixing = np.linalg.inv(np.eye(3) - fit.A_)
    variances = np.var(block.to_numpy() @ (np.eye(3) - fit.A_).T, axis=0)
    expected = multivariate_normal(cov=mixing * variances @ mixing.T).logpdf(block).mean()
    assert fit.score(frame[:200]) == pytest.approx(expected)
