"""Every deliberately wrong solver is rejected by the corpus, and the usual mistakes are named."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
import pytest

import cvxtopo as ct
from reference_tests import outside_solvers as outside
from reference_tests.outside_solvers import highs, lasso, lstsq, over_free_entries


def fast(problem):
    return dict(ct.solve(problem, "fast").values)


def misreading(solver, **changes):
    """`solver` on a problem whose fields are changed by these functions of the problem."""
    return lambda p: solver(replace(p, **{name: change(p) for name, change in changes.items()}))


def misreporting(solver, **changes):
    """`solver` with its variables changed afterwards by these functions of the problem and the answer."""

    def wrong(problem):
        answer = solver(problem)
        return answer | {name: change(problem, answer) for name, change in changes.items()}

    return wrong


def scaling(solver, factor, *names):
    return misreading(solver, **{name: lambda p, name=name: factor * getattr(p, name) for name in names})


def rows(minimise, **options):
    return over_free_entries(partial(minimise, **options))


def regrouped(groups):
    return partial(outside.typed_into_cvxpy, groups=groups)


def after_a_few_steps(problem):
    with pytest.warns(ct.ConvergenceWarning):
        return ct.solve(problem, "admm", max_iter=6)


def rewriting_fixed_entries(solver):
    return misreporting(solver, h=lambda p, a: np.where(p.free, a["h"], p.known))


def only_the_unit_entry(problem):
    return {j: value for j, value in problem.fixed.items() if value == 1}


def without_diagonal(matrix):
    return matrix - np.diag(np.diag(matrix))


def with_a_ridge(Wf, e, lam):
    return np.linalg.solve(Wf.T @ Wf + 1e-6 * np.eye(Wf.shape[1]), -Wf.T @ e)


unanchored = misreading(lasso, fixed=only_the_unit_entry)
zero_anchors = misreading(lstsq, fixed=lambda p: dict.fromkeys(p.fixed, 0.0) | only_the_unit_entry(p))

# Name: the class, the solver, the mistake, and the penalty's factor if that is the mistake.
USUAL = {
    "lam doubled": (ct.RowLasso, scaling(lasso, 2, "lam"), "penalty-factor", 2),
    "no half before the fit": (ct.RowLasso, scaling(lasso, 0.5, "lam"), "penalty-factor", 0.5),
    "lam 10% off": (ct.RowLasso, scaling(lasso, 1.1, "lam"), "penalty-factor", 1.1),
    "lam left out": (ct.RowLasso, lstsq, "penalty-factor", 0),
    "l1 fit, lam doubled": (ct.RowRobust, scaling(highs, 2, "lam"), "penalty-factor", 2),
    "l1 fit, lam halved": (ct.RowRobust, scaling(highs, 0.5, "lam"), "penalty-factor", 0.5),
    "(20) without its minus": (ct.RowLeastSquares, rows(lambda W, e, _: np.linalg.pinv(W) @ e), "sign", None),
    "a row of A": (ct.RowRobust, misreporting(highs, h=lambda p, a: -a["h"]), "sign", None),
    "anchors free": (ct.RowLasso, unanchored, "fixed-entry", None),
    "anchors free, then written in": (ct.RowLasso, rewriting_fixed_entries(unanchored), "fixed-entry", None),
    "anchors left out of (19)": (
        ct.RowLeastSquares,
        rewriting_fixed_entries(zero_anchors),
        "fixed-entry",
        None,
    ),
    "ten proximal steps": (ct.RowLasso, rows(outside.by_proximal_gradient, steps=10), "stopped-early", None),
    "four decimals": (ct.RowRobust, misreporting(highs, h=lambda p, a: a["h"].round(4)), "rounded", None),
    "an intercept": (ct.RowLasso, misreading(lasso, W=lambda p: p.W - p.W.mean(axis=0)), "wrong-data", None),
    "squares for the l1 fit": (ct.RowRobust, lasso, "wrong-problem", None),
    "S over n - 1": (ct.LatentPrecision, scaling(fast, 100 / 99, "S"), "wrong-data", None),
    "small entries cut": (
        ct.SparsePrecision,
        misreporting(fast, C=lambda p, a: np.where(np.abs(a["C"]) > 0.05 * a["C"].max(), a["C"], 0)),
        "thresholded",
        None,
    ),
    "beta tripled": (ct.LatentPrecision, scaling(fast, 3, "beta"), "penalty-factor", 3),
    "alpha halved": (ct.SparsePrecision, scaling(fast, 0.5, "alpha"), "penalty-factor", 0.5),
    "diagonal penalised": (
        ct.SparsePrecision,
        misreading(fast, alpha=lambda p: np.full_like(p.S, p.alpha.max())),
        "diagonal",
        None,
    ),
    "partial correlation's sign": (
        ct.SparsePrecision,
        misreporting(fast, C=lambda p, a: a["C"] - 2 * without_diagonal(a["C"])),
        "sign",
        None,
    ),
    "covariance returned": (
        ct.LaplacianPrecision,
        misreporting(fast, C=lambda p, a: np.linalg.inv(a["C"])),
        "wrong-variable",
        None,
    ),
    "alpha tripled": (ct.LaplacianPrecision, scaling(fast, 3, "alpha"), "penalty-factor", 3),
    "half the likelihood": (ct.LatentPrecision, scaling(fast, 2, "alpha", "beta"), "penalty-factor", 2),
    "trace penalty off": (ct.LatentPrecision, scaling(fast, 0.7, "beta"), "penalty-factor", 0.7),
    "L negated": (ct.LatentPrecision, misreporting(fast, L=lambda p, a: -a["L"]), "sign", None),
    "beta/rho in ADMM": (ct.DiLatStep, scaling(fast, 2, "beta"), "penalty-factor", 2),
    "diagonal spared": (
        ct.DiLatStep,
        misreading(fast, alpha=lambda p: without_diagonal(p.alpha)),
        "diagonal",
        None,
    ),
    "tangent's sign": (ct.DiLatStep, scaling(fast, -1, "B0"), "sign", None),
    "B transposed": (ct.DiLatStep, misreporting(fast, B=lambda p, a: a["B"].T), "transposed", None),
    "B in column order": (
        ct.DiLatStep,
        misreporting(fast, B=lambda p, a: a["B"].ravel("F").reshape(a["B"].shape)),
        "transposed",
        None,
    ),
    "W for B": (ct.DiLatStep, misreporting(fast, B=lambda p, a: a["W"]), "wrong-variable", None),
    "theta2 inverted": (
        ct.DiLatStep,
        misreading(fast, theta2=lambda p: np.linalg.inv(p.theta2)),
        "wrong-variable",
        None,
    ),
    "groups by row": (ct.DiLatStep, regrouped(lambda B, T: cp.norm(B @ T, axis=1)), "group-axis", None),
    "groups of B": (ct.DiLatStep, regrouped(lambda B, T: cp.norm(B, axis=0)), "group-variable", None),
}

UNUSUAL = {
    "Algorithm 2 as printed": (ct.RowRobust, rows(outside.by_algorithm_2, form="algorithm 2", steps=300)),
    "(40) as printed": (ct.RowRobust, rows(outside.by_algorithm_2, form="(40)", steps=300)),
    "the step of (24) as printed": (ct.RowLasso, rows(outside.by_proximal_gradient, eigenvalue=0, steps=300)),
    "half precision": (ct.RowRobust, misreporting(highs, h=lambda p, a: a["h"].astype(np.float16))),
    "a ridge in absolute units": (ct.RowLeastSquares, rows(with_a_ridge)),
    "small singular values cut": (ct.RowLeastSquares, rows(lambda W, e, _: np.linalg.lstsq(W, -e, 1e-4)[0])),
    "thresholded least squares": (
        ct.RowLasso,
        rows(lambda W, e, lam: outside.soft(np.linalg.pinv(W) @ -e, lam)),
    ),
    "signs unconstrained": (ct.LaplacianPrecision, lambda p: fast(ct.SparsePrecision(p.S, p.alpha))),
    "no latent part": (ct.LatentPrecision, lambda p: fast(ct.SparsePrecision(p.S, p.alpha)) | {"L": 0 * p.S}),
    "one weight for all pairs": (
        ct.SparsePrecision,
        misreading(fast, alpha=lambda p: p.alpha.max() * (p.alpha > 0)),
    ),
    "trace weight ignored": (ct.DiLatStep, scaling(fast, 0, "trace_weight")),
}


def tractable(kind):
    """Cases on which a slow wrong solver still finishes quickly."""
    return [case for case in ct.corpus(kind) if case.name.startswith("planted")][:2]


@pytest.mark.parametrize("name", USUAL)
def test_a_usual_mistake_is_rejected_and_named(name):
    kind, solver, mistake, factor = USUAL[name]
    result = ct.verify(solver, tractable(kind) if name.startswith(("groups", "theta2")) else kind)
    assert result.status == "fail"
    assert (result.mistake, result.factor) == (mistake, factor), result.diagnosis


@pytest.mark.parametrize("name", UNUSUAL)
def test_any_other_mistake_is_rejected(name):
    kind, solver = UNUSUAL[name]
    result = ct.verify(solver, kind)
    assert result.status == "fail"
    # Rejected for its numbers, not for a slip in this file.
    assert any("raised" not in outcome.check.reason for outcome in result.failures)


@pytest.mark.parametrize("kind", [ct.SparsePrecision, ct.LatentPrecision, ct.DiLatStep])
def test_an_unfinished_log_det_solve_is_called_so(kind):
    problem = next(case.problem for case in ct.corpus(kind) if case.name == "ordinary")
    result = ct.check(problem, after_a_few_steps(problem))
    assert (result.status, result.mistake) == ("fail", "stopped-early")


def test_scikit_learns_mean_in_place_of_a_sum_is_recognised():
    problem = next(case.problem for case in ct.corpus(ct.RowLasso) if case.name == "ordinary-anchors")
    problem = replace(problem, lam=problem.lam / 20)
    result = ct.check(problem, scaling(lasso, len(problem.W), "lam")(problem))
    assert result.factor == len(problem.W)
    assert "number of rows" in result.diagnosis


@pytest.mark.parametrize("kind", [ct.RowLasso, ct.RowRobust, ct.SparsePrecision, ct.DiLatStep])
def test_noise_is_blamed_on_no_particular_mistake(kind):
    rng = np.random.default_rng(0)
    for case in ct.corpus(kind)[1:4]:
        name = "h" if "h" in case.planted else "C"
        noise = 0.02 * rng.normal(size=case.planted[name].shape)
        noise = noise * case.problem.free if name == "h" else noise + noise.T
        result = ct.check(case.problem, case.planted | {name: case.planted[name] + noise})
        assert result.status == "fail"
        assert result.mistake in (None, "stopped-early")
