"""Each point that docs/errata.md makes about the JDSEM paper, with the figures that it quotes."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment, linprog

import cvxtopo as ct
from cvxtopo.metrics import nmse
from cvxtopo.problems.criteria import LeastSquaresCriterion, RobustCriterion, SparseCriterion
from cvxtopo.simulate import anchor_rows, kronecker_graph, sem_data, sparse_random_graph
from reference_tests import outside_solvers as outside

SMALL = sparse_random_graph(6, 2, deviation=0.4, random_state=0)


def exact(A):
    return sem_data(A, 10, 1, random_state=0).exact_covariances


def sampled(A, length=200):
    data = sem_data(A, 6, length, random_state=0)
    return np.array([np.cov(data.X[data.segments == m].T) for m in range(6)])


def misfit(A, R):
    """Criterion (15) at H = I − A, relative to its value at H = I."""
    criterion, identity = LeastSquaresCriterion(R), np.eye(len(A))
    return criterion.objective(identity - A) / criterion.objective(identity)


def reordered(A, order):
    """The graph whose H has the rows of I − A in this order, rescaled to a unit diagonal."""
    H = (np.eye(len(A)) - A)[list(order)]
    return np.eye(len(A)) - H / np.diag(H)[:, None]


def all_twins(A, known):
    """By brute force, every graph that fits as well as A and honours the known entries."""
    H, nodes = np.eye(len(A)) - A, range(len(A))
    graphs = (reordered(A, order) for order in permutations(nodes) if H[order, nodes].all())
    return [twin for twin in graphs if np.allclose(np.where(np.isnan(known), twin, known), twin, atol=1e-12)]


def most_stable_order(A):
    with np.errstate(divide="ignore"):
        return linear_sum_assignment(-np.log(np.abs(np.eye(len(A)) - A)).T)[1]


def fit_exact(estimator, R):
    return estimator.fit_covariance(R, n_samples=np.inf)


def five_nodes():
    A = np.random.default_rng(0).uniform(0.1, 0.3, (5, 5)) * (1 - np.eye(5))
    A[3:] = 0
    A[3, 4], A[4, 3] = 0.5, 0.4
    return A


def test_rows_can_be_permuted_and_scaled_but_columns_cannot():
    criterion, H = LeastSquaresCriterion(exact(SMALL)), np.eye(6) - SMALL
    change = np.roll(np.diag([1.0, 2, 3, -1, -2, -3]), 1, axis=0)
    assert criterion.objective(change @ H) < 1e-20
    assert criterion.objective(H @ change) > 1


def test_theorem_1_has_a_counterexample():
    A = five_nodes()
    assert (np.count_nonzero(A[:3], axis=0) >= 2).all()  # the theorem's condition
    twin = reordered(A, [0, 1, 2, 4, 3])
    assert np.array_equal(twin[:3], A[:3])
    assert (twin[3, 4], twin[4, 3]) == pytest.approx((2.5, 2.0))
    assert misfit(twin, exact(A)) < 1e-25


@given(st.integers(0, 10_000), st.sets(st.integers(0, 4), max_size=3))
def test_whole_rows_identify_a_graph_exactly_when_they_cut_every_cycle(seed, anchors):
    rng = np.random.default_rng(seed)
    A = rng.uniform(0.2, 0.9, (5, 5)) * (rng.random((5, 5)) < 0.4) * (1 - np.eye(5))
    others = [node for node in range(5) if node not in anchors]
    cycle_left = np.linalg.matrix_power(A[np.ix_(others, others)], 5).any()
    assert (len(all_twins(A, anchor_rows(A, sorted(anchors)))) > 1) == cycle_left


def test_one_known_weight_pins_its_row():
    A = five_nodes()
    known = anchor_rows(A, [0, 1, 2])
    assert len(all_twins(A, known)) == 2
    known[3, 4] = 0.5
    assert len(all_twins(A, known)) == 1


def test_stable_means_weak_loops_not_a_small_spectral_radius():
    A = kronecker_graph(random_state=0)
    assert np.abs(np.linalg.eigvals(A)).max() == pytest.approx(2.8, abs=0.05)
    assert np.array_equal(most_stable_order(A), np.arange(64))
    assert np.array_equal(most_stable_order(reordered(five_nodes(), [0, 1, 2, 4, 3])), [0, 1, 2, 4, 3])


def test_one_variance_per_segment_identifies_nothing():
    mixing = np.linalg.inv(np.eye(6) - SMALL)
    R = np.array([variance * mixing @ mixing.T for variance in (1.0, 2.0, 5.0)])
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    other = reordered(np.eye(6) - rotation @ (np.eye(6) - SMALL), range(6))
    assert misfit(other, R) < 1e-20
    assert nmse(other, SMALL) > 1
    with pytest.raises(ct.NotIdentifiableError):
        fit_exact(ct.JDSEM(), R)


def test_three_anchors_do_not_identify_the_sparse_graph_with_unit_normal_weights():
    A = sparse_random_graph(64, 6, deviation=1.0, random_state=0)
    twin = reordered(A, [0, 1, 2, *3 + most_stable_order(A[3:, 3:])])
    assert np.array_equal(twin[:3], A[:3])
    assert misfit(twin, exact(A)) < 1e-20
    assert nmse(twin, A) == pytest.approx(1.14, abs=0.005)


@pytest.mark.parametrize(
    ("criterion", "row_problem"), [(SparseCriterion, ct.RowLasso), (RobustCriterion, ct.RowRobust)]
)
def test_a_row_receives_half_of_lam(criterion, row_problem):
    R, H, lam = sampled(SMALL), np.eye(6) - SMALL, 3.0

    def after_row_0(row_lam):
        h = ct.solve(row_problem.from_covariances(R, H, 0, lam=row_lam)).values["h"]
        return criterion(R, None, lam).objective(np.vstack([h, H[1:]]))

    assert after_row_0(lam / 2) < after_row_0(lam) - 1e-3
    assert after_row_0(lam / 2) <= min(after_row_0(share * lam) for share in (0.3, 0.45, 0.55, 0.7)) + 1e-12


def test_the_step_constant_is_the_largest_eigenvalue():
    problem = ct.RowLasso.from_covariances(sampled(SMALL), np.eye(6), 0, lam=0.1)

    def with_eigenvalue(index):
        solver = outside.over_free_entries(
            lambda *data: outside.by_proximal_gradient(*data, eigenvalue=index)
        )
        return solver(problem)

    assert ct.check(problem, with_eigenvalue(-1)).passed
    assert not np.isfinite(with_eigenvalue(0)["h"]).all()


def test_the_pseudo_inverse_needs_its_transpose():
    W = ct.RowLeastSquares.from_covariances(sampled(SMALL), np.eye(6), 0).W[:, 1:]
    assert np.linalg.inv(W.T @ W) @ W.T == pytest.approx(np.linalg.pinv(W))
    with pytest.raises(ValueError, match="mismatch"):
        np.linalg.inv(W.T @ W) @ W


def test_the_threshold_applies_to_magnitudes():
    A = np.array([[0, -0.6, 0], [0, 0, 0.5], [0, 0, 0]])
    fitted = fit_exact(ct.JDSEM(threshold=0.1), exact(A))
    assert np.count_nonzero(np.eye(3) - fitted.H_ > 0.1) == 1  # step S4 as printed
    assert pytest.approx(A) == fitted.A_


@pytest.mark.parametrize(("form", "status"), [("algorithm 2", "fail"), ("(40)", "fail"), ("derived", "pass")])
def test_only_the_derived_admm_solves_the_l1_row(form, status):
    problem = ct.corpus(ct.RowRobust)[0].problem
    solver = outside.over_free_entries(lambda *data: outside.by_algorithm_2(*data, form=form, steps=5000))
    assert ct.check(problem, solver(problem)).status == status


def test_bcd_from_the_identity_ends_at_the_wrong_graph():
    A = kronecker_graph(random_state=0)
    options = {"anchors": anchor_rows(A, range(5)), "standardize": False, "threshold": 0}
    found = fit_exact(ct.JDSEM(init="identity", accelerate=False, **options), exact(A)).A_
    assert nmse(found, A) == pytest.approx(0.32, abs=0.005)
    # It is a global minimiser all the same: the truth with two rows of H exchanged.
    assert misfit(found, exact(A)) < 1e-15
    order = most_stable_order(found)
    assert np.count_nonzero(order != np.arange(64)) == 2
    assert nmse(reordered(found, order), A) < 1e-10
    assert nmse(fit_exact(ct.JDSEM(**options), exact(A)).A_, A) < 1e-15


def test_the_published_criterion_depends_on_units():
    R, units = sampled(SMALL), np.array([10.0, 1, 1, 1, 1, 1])

    def change(**options):
        fits = (
            ct.JDSEM(threshold=0, **options).fit_covariance(S, n_samples=200)
            for S in (R, R * np.outer(units, units))
        )
        plain, rescaled = (fit.A_ for fit in fits)
        return np.abs(rescaled * units / units[:, None] - plain).max()

    assert change() < 1e-6
    assert change(standardize=False) == pytest.approx(0.2, abs=0.005)


def median_errors(corrupt):
    """NMSE of the squared and the l1 fit over five data sets, each corrupted by `corrupt(X, A, rng)`."""
    errors = []
    for seed in range(5):
        A = sparse_random_graph(8, 2, deviation=0.4, random_state=seed)
        data = sem_data(A, 10, 500, random_state=seed)
        X = corrupt(data.X, A, np.random.default_rng(seed))
        fits = (ct.JDSEM(threshold=0), ct.RobustJDSEM(lam=0, threshold=0, tol=1e-3))
        errors.append([nmse(fit.fit(X, segments=data.segments).A_, A) for fit in fits])
    return np.median(errors, axis=0)


def sparse_noise(shape, share, deviation, rng):
    return rng.normal(0, deviation, shape) * (rng.random(shape) < share)


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        (lambda X, A, rng: X, (0.015, 0.018)),
        (
            lambda X, A, rng: X + sparse_noise(X.shape, 0.05, 5**0.5, rng) @ np.linalg.inv(np.eye(8) - A).T,
            (0.019, 0.031),
        ),
        (lambda X, A, rng: X + sparse_noise(X.shape, 0.002, 30, rng), (0.68, 0.68)),
    ],
    ids=["clean", "the paper's outliers", "sensor spikes"],
)
@pytest.mark.filterwarnings("ignore::cvxtopo.DataWarning")
def test_the_papers_outliers_do_no_harm_and_the_l1_fit_does_not_help(corrupt, expected):
    assert median_errors(corrupt) == pytest.approx(expected, rel=0.1)


def test_a_row_of_a_holds_in_links():
    edges = fit_exact(ct.JDSEM(), exact(np.array([[0, 0], [0.7, 0]]))).graph_.edges
    assert edges[["source", "target"]].to_numpy().tolist() == [["x0", "x1"]]


def test_an_inputs_gain_and_variance_cannot_be_told_apart():
    gain, variances = np.linspace(2, 3, 6), np.linspace(0.5, 2, 6)

    def covariance(b, variances):
        mixing = np.linalg.solve(np.eye(6) - SMALL, np.diag(b))
        return mixing * variances @ mixing.T

    assert covariance(gain, variances) == pytest.approx(covariance(np.ones(6), gain**2 * variances))


def test_uncentred_moments_are_not_diagonalised_by_the_truth():
    R, mean = exact(SMALL), np.full(6, 3.0)
    assert misfit(SMALL, R) < 1e-25
    assert nmse(fit_exact(ct.JDSEM(), R + np.outer(mean, mean)).A_, SMALL) > 0.1
    data = sem_data(SMALL, random_state=0)
    plain, shifted = (ct.JDSEM().fit(data.X + shift, segments=data.segments).A_ for shift in (0, mean))
    assert shifted == pytest.approx(plain, abs=1e-6)


def test_a_joint_move_improves_an_l1_fit_that_no_single_row_can():
    R = sampled(SMALL)
    options = {"lam": 0, "standardize": False, "accelerate": False, "tol": 1e-9}
    H = ct.RobustJDSEM(**options).fit_covariance(R, n_samples=200).H_
    assert ct.check_jdsem(R, H, robust=True).passed

    # The best move of all rows at once, for the linearised residuals, is a linear programme.
    criterion, free = RobustCriterion(R), np.argwhere(1 - np.eye(6))
    moves = np.array([np.outer(np.eye(6)[i], np.eye(6)[j]) for i, j in free])
    slopes = np.array(
        [(criterion.residuals(H + move) - criterion.residuals(H - move)).ravel() / 2 for move in moves]
    ).T
    slack = np.eye(len(slopes))
    step = linprog(
        np.r_[np.zeros(len(moves)), np.ones(2 * len(slack))],
        A_eq=np.c_[slopes, -slack, slack],
        b_eq=-criterion.residuals(H).ravel(),
        bounds=[(-0.05, 0.05)] * len(moves) + [(0, None)] * (2 * len(slack)),
    ).x[: len(moves)]
    move = np.tensordot(step, moves, 1)
    gains = [1 - criterion.objective(H + length * move) / criterion.objective(H) for length in (1e-3, 1)]
    assert gains[0] > 1e-6  # it descends from the first, so H is not stationary
    assert gains[1] == pytest.approx(0.016, abs=0.001)
