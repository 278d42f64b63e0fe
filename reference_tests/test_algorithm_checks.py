"""`check_jdsem` and `check_dilat` on outer loops written here, from the papers."""

from functools import cache

import numpy as np
import pytest

import cvxtopo as ct
from reference_tests import outside_solvers as outside

A = np.array([[0, 0.5, 0, 0], [0, 0, -0.4, 0], [0.3, 0, 0, 0], [0, 0.6, 0, 0]])
DATA = ct.simulate.sem_data(A, 5, 300, random_state=0)
R = np.array([np.cov(DATA.X[DATA.segments == m].T) for m in range(5)])
ANCHORS = ct.simulate.anchor_rows(A, [0])

S = np.linalg.inv(np.eye(4) - 0.2 * np.ones((4, 4)))
DILAT = (S, np.array([[1.0, 0.3], [0.3, 1.0]]), 0.05, 0.05)


def bcd(kind, solver, *lam, sweeps=60):
    trace = [np.eye(4)]
    H = np.eye(4) - np.nan_to_num(ANCHORS)
    for _ in range(sweeps):
        for row in (1, 2, 3):
            H[row] = solver(kind(np.vstack(np.delete(H, row, axis=0) @ R), {row: 1.0}, *lam))["h"]
        trace.append(H.copy())
    return trace


@cache
def ccp():
    trace, B = [], np.full((4, 2), 0.3)
    for _ in range(400):
        values = ct.solve(ct.DiLatStep(*DILAT, B), "admm", tol=1e-11).values
        trace.append((values["C"], B := values["B"]))
    return trace


def test_a_trace_of_one_array_changed_in_place_is_refused():
    H = np.eye(4) - A
    with pytest.raises(ct.InputError, match="append copies"):
        ct.check_jdsem(DATA.exact_covariances, H, trace=[H, H, H])


@pytest.mark.parametrize(
    ("loop", "options"),
    [
        ((ct.RowLeastSquares, outside.lstsq), {}),
        ((ct.RowLasso, outside.lasso, 0.25), {"lam": 0.5}),
        ((ct.RowRobust, outside.highs, 0.25), {"lam": 0.5, "robust": True}),
    ],
)
def test_a_finished_bcd_passes_and_an_unfinished_one_fails(loop, options):
    trace = bcd(*loop)
    result = ct.check_jdsem(R, trace[-1], anchors=ANCHORS, trace=trace, **options)
    assert (result.status, result.feasible, result.descent) == ("pass", True, True), result
    assert "not convex" in repr(result)
    early = ct.check_jdsem(R, trace[1], anchors=ANCHORS, **options)
    assert (early.status, early.feasible, early.descent) == ("fail", True, None)
    assert early.stationarity > 1e-3


def test_the_truth_is_stationary_on_exact_covariances():
    for robust in (False, True):
        result = ct.check_jdsem(DATA.exact_covariances, np.eye(4) - A, robust=robust, trace=[np.eye(4) - A])
        assert result.passed, result
        assert result.objective < 1e-12


@pytest.mark.parametrize(
    ("H", "reason"),
    [(A, "is fixed at"), (np.eye(4), "H[0, 1]"), (np.eye(3), "shape"), (np.full((4, 4), np.nan), "nan")],
)
def test_an_infeasible_or_malformed_h_fails_with_the_reason(H, reason):
    result = ct.check_jdsem(R, H, anchors=ANCHORS)
    assert (bool(result), result.feasible) == (False, False)
    assert reason in result.reason


def test_a_trace_that_rises_or_leaves_the_constraints_fails():
    trace = bcd(ct.RowLeastSquares, outside.lstsq)
    flawed = {
        "at iterate 3": [*trace[:3], trace[1], *trace[3:]],
        "iterate 2 is unusable": [*trace[:2], np.eye(4)],
        "the trace is empty": [],
    }
    for reason, iterates in flawed.items():
        result = ct.check_jdsem(R, trace[-1], anchors=ANCHORS, trace=iterates)
        assert (result.status, result.descent) == ("fail", False)
        assert reason in result.reason


def test_a_finished_ccp_passes_and_an_unfinished_one_fails():
    trace = ccp()
    assert np.abs(trace[-1][1]).max() > 0.1
    result = ct.check_dilat(*DILAT, *trace[-1], trace=trace)
    assert (result.status, result.descent) == ("pass", True), result
    assert "not stationary" in ct.check_dilat(*DILAT, *trace[0]).reason
    assert ct.check_dilat(*DILAT, *trace[-1], trace=trace[::-1]).descent is False
    assert not ct.check_dilat(*DILAT, *trace[-1], penalize_diagonal=False)
    assert not ct.check_dilat(*DILAT, *trace[-1], trace_weight=0.1)


def test_dilat_claims_outside_the_domain_fail_and_a_zero_b_is_pointed_out():
    assert "not positive definite" in ct.check_dilat(*DILAT, np.eye(4), np.ones((4, 2))).reason
    assert "shape" in ct.check_dilat(*DILAT, np.eye(4), np.ones((2, 4))).reason
    C = ct.solve(ct.SparsePrecision(S, 0.05, penalize_diagonal=True)).values["C"]
    result = ct.check_dilat(*DILAT, C, np.zeros((4, 2)))
    assert result.passed
    assert "B is zero" in result.reason
