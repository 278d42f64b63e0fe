"""The outer objectives (15), (21) and (27), against loops written from the paper and numerical slopes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import cvxtopo as ct
from cvxtopo.problems.criteria import LeastSquaresCriterion, RobustCriterion, SparseCriterion

SEEDS = st.integers(0, 10_000)


def instance(seed, n_nodes=4):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(3, n_nodes, 2 * n_nodes))
    H = rng.normal(0, 0.4, (n_nodes, n_nodes))
    np.fill_diagonal(H, 1)
    return factors @ factors.transpose(0, 2, 1), H


def criteria(R, known=None):
    return [LeastSquaresCriterion(R, known), SparseCriterion(R, known, 0.7), RobustCriterion(R, known, 0.7)]


@given(SEEDS)
def test_objectives_are_the_papers(seed):
    R, H = instance(seed)
    residuals = np.array([H[i] @ block @ H[j] for block in R for i in range(4) for j in range(4) if i != j])
    penalty = 0.7 * np.abs(H).sum()
    expected = [np.sum(residuals**2), np.sum(residuals**2) / 2 + penalty, np.abs(residuals).sum() + penalty]
    assert [criterion.objective(H) for criterion in criteria(R)] == pytest.approx(expected)


@given(SEEDS)
def test_a_row_problem_changes_by_half_as_much_as_its_criterion(seed):
    R, H = instance(seed)
    moved = H.copy()
    moved[2] += [0.3, -0.8, 0, 0.1]
    for criterion in criteria(R):
        row = criterion.row_problem(H, 2)
        change = row.objective({"h": moved[2]}) - row.objective({"h": H[2]})
        assert criterion.objective(moved) - criterion.objective(H) == pytest.approx(2 * change)


@pytest.mark.parametrize("lam", [0.0, 30.0])
def test_stationarity_is_the_best_move_of_one_entry(lam):
    R, H = instance(0)
    criterion, moves = SparseCriterion(R, None, lam), []
    for i, j in np.argwhere(criterion.free):
        unit, W = np.outer(np.eye(4)[i], np.eye(4)[j]), criterion.row_problem(H, i).W
        best = minimize_scalar(lambda t, unit=unit: criterion.objective(H + t * unit), tol=1e-12).x
        moves.append(abs(best) * np.linalg.norm(W[:, j]) / np.linalg.norm(W @ H[i]))
    assert criterion.stationarity(H) == pytest.approx(max(moves), rel=1e-5)


@given(SEEDS, st.integers(-16, 16))
def test_stationarity_has_no_unit(seed, power):
    R, H = instance(seed)
    rescaled = SparseCriterion(R * 10.0**power, None, 5 * 100.0**power)
    assert rescaled.stationarity(H) == pytest.approx(SparseCriterion(R, None, 5).stationarity(H))


def test_the_truth_is_stationary_and_its_neighbour_is_not():
    data = ct.simulate.sem_data(ct.simulate.random_dag(6, random_state=0), 4, 2, random_state=0)
    criterion, H = LeastSquaresCriterion(data.exact_covariances), np.eye(6) - data.A
    assert criterion.stationarity(H) < 1e-12
    H[0, 1] += 1e-5
    assert criterion.stationarity(H) > 1e-4


def test_a_broken_constraint_is_named():
    R, H = instance(1)
    known = np.full((4, 4), np.nan)
    known[1, 3] = 0.25
    criterion = LeastSquaresCriterion(R, known)
    assert "H[1, 3]" in criterion.infeasibility(H)
    assert criterion.constrained(H)[1, 3] == -0.25
    assert criterion.infeasibility(criterion.constrained(H)) is None


@pytest.mark.parametrize(
    ("known", "lam", "message"),
    [
        (np.zeros((3, 3)), 0, "shape"),
        (np.eye(4), 0, "edge to itself"),
        (None, 1, "no penalty"),
        (None, -1, "lam"),
    ],
)
def test_bad_input_is_refused(known, lam, message):
    with pytest.raises(ct.InputError, match=message):
        LeastSquaresCriterion(instance(0)[0], known, lam)
