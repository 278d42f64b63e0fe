import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import least_squares, linprog, nnls

import cvxtopo as ct
from cvxtopo import simulate

rng = np.random.default_rng(0)
W = rng.normal(size=(40, 8))
DATA = simulate.subgraph_data(simulate.grid(3, 3), 5, random_state=0)
S, T, B0 = np.cov(DATA.X.T), DATA.theta2, -0.3 * rng.random((5, 4))

STOCK = {
    "least squares": lambda c: ct.RowLeastSquares(c * W, {0: 1.0}),
    "lasso": lambda c: ct.RowLasso(c * W, {0: 1.0, 3: -0.5}, 4 * c**2),
    "robust": lambda c: ct.RowRobust(c * W, {0: 1.0}, 2 * c),
    "sparse": lambda c: ct.SparsePrecision(c * S, 0.2 * c),
    "laplacian": lambda c: ct.LaplacianPrecision(c * S, 0.1 * c),
    "latent": lambda c: ct.LatentPrecision(c * S, 0.1 * c, 0.1 * c),
    "step": lambda c: ct.DiLatStep(c * S, T / c, 0.1 * c, 0.05 * c, B0, trace_weight=0.01 * c),
}


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("name", STOCK)
def test_an_unchanged_model_finds_the_certified_optimum_in_any_units_but_claims_no_certificate(name, scale):
    problem = STOCK[name](scale)
    found, certified = ct.solve(ct.model(problem)), ct.solve(problem, "admm", tol=1e-11)
    assert found.converged
    assert found.lower_bound is None
    assert found.gap is None
    assert "no stock certificate" in found.note
    assert found.objective == pytest.approx(certified.objective, rel=1e-7)
    for variable, expected in certified.values.items():
        np.testing.assert_allclose(found.values[variable], expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("solver", ["clarabel", "scs"])
def test_non_negative_edges_match_nnls(solver, scale):
    model = ct.model(ct.RowLeastSquares(scale * W, {0: 1.0}))
    model.constraints.append(model.variables["h"][1:] <= 0)
    expected = nnls(W[:, 1:], W[:, 0])[0]
    assert 0 < np.count_nonzero(expected) < 7
    h = ct.solve(model, solver).values["h"]
    np.testing.assert_allclose(-h[1:], expected, atol=1e-7)
    np.testing.assert_array_equal(h[1:] == 0, expected == 0)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_huber_fit_matches_scipy(scale):
    model = ct.model(ct.RowLeastSquares(scale * W, {0: 1.0}))
    model.objective = cp.sum(cp.huber(scale * W @ model.variables["h"], 0.5 * scale))
    expected = least_squares(
        lambda x: W[:, 1:] @ x + W[:, 0], np.zeros(7), loss="huber", f_scale=0.5, ftol=1e-14, gtol=1e-14
    )
    np.testing.assert_allclose(ct.solve(model).values["h"][1:], expected.x, atol=1e-6)


def test_a_sign_constraint_turns_glasso_into_genlap():
    mixed = S * np.outer([1, -1, 1, 1, 1], [1, -1, 1, 1, 1])
    model = ct.model(ct.SparsePrecision(mixed, 0.05))
    model.constraints.append(cp.upper_tri(model.variables["C"]) <= 0)
    expected = ct.solve(ct.LaplacianPrecision(mixed, 0.05), "admm", tol=1e-11).values["C"]
    found = ct.solve(model).values["C"]
    np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_array_equal(found == 0, expected == 0)


def quantile_by_maximum(model, residual):
    model.objective = cp.sum(cp.maximum(0.3 * residual, -0.7 * residual))


def quantile_by_own_variables(model, residual):
    above, below = cp.Variable(40, nonneg=True), cp.Variable(40, nonneg=True)
    model.objective = cp.sum(0.3 * above + 0.7 * below)
    model.constraints.append(residual == above - below)


def quantile_by_epigraph(model, residual):
    loss = cp.Variable(40)
    model.objective = cp.sum(loss)
    model.constraints += [cp.NonNeg(loss - 0.3 * residual), loss >= -0.7 * residual]


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize("change", [quantile_by_maximum, quantile_by_own_variables, quantile_by_epigraph])
def test_a_quantile_fit_matches_highs_however_it_is_written(change, scale):
    columns = np.logspace(0, 4, 8)
    model = ct.model(ct.RowLeastSquares(scale * W * columns, {0: 1.0}))
    change(model, scale * W * columns @ model.variables["h"])
    expected = linprog(
        np.r_[np.zeros(7), np.repeat([0.3, 0.7], 40)],
        A_eq=np.c_[-W[:, 1:], np.eye(40), -np.eye(40)],
        b_eq=W[:, 0],
        bounds=[(None, None)] * 7 + [(0, None)] * 80,
    )
    found = ct.solve(model)
    assert found.converged
    np.testing.assert_allclose((found.values["h"] * columns)[1:], expected.x[:7], atol=1e-6)


def capped(model, C, c):
    model.constraints.append(cp.lambda_max(C) <= 1 / (c * np.median(np.linalg.eigvalsh(S))))


def with_a_ridge(model, C, c):
    model.objective = 5000 * (model.objective + c**2 * cp.sum(cp.square(C)) / 2)


def with_an_inverse_trace(model, C, c):
    model.objective += cp.tr_inv(C) / c


@pytest.mark.parametrize("scale", [1e-8, 1e8])
@pytest.mark.parametrize(
    ("change", "eigenvalues"),
    [
        (capped, lambda s: np.minimum(1 / s, 1 / np.median(s))),
        (with_a_ridge, lambda s: (np.sqrt(s**2 + 4) - s) / 2),
        (with_an_inverse_trace, lambda s: (np.sqrt(1 + 4 * s) + 1) / (2 * s)),
    ],
)
def test_a_spectral_change_has_its_closed_form_in_any_units(change, eigenvalues, scale):
    model = ct.model(ct.SparsePrecision(scale * S, 0.0))
    change(model, model.variables["C"], scale)
    found, (s, V) = ct.solve(model), np.linalg.eigh(S)
    assert found.converged
    np.testing.assert_allclose(scale * found.values["C"], V * eigenvalues(s) @ V.T, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_a_low_rank_variable_turns_glasso_into_lvggm(scale):
    model = ct.model(ct.SparsePrecision(scale * S, 0.1 * scale))
    C, low = model.variables["C"], cp.Variable((5, 5), PSD=True)
    penalty = 0.2 * cp.norm1(cp.upper_tri(C)) + 0.15 * cp.trace(low)
    model.objective = -cp.log_det(C - low) + scale * (cp.trace(S @ (C - low)) + penalty)
    expected = ct.solve(ct.LatentPrecision(S, 0.1, 0.15), "admm", tol=1e-11).values
    assert ct.solve(model).converged
    assert expected["L"].any()
    np.testing.assert_allclose(scale * (C.value - low.value), expected["C"] - expected["L"], atol=1e-5)


@pytest.mark.parametrize("solver", ["clarabel", "scs"])
def test_bounds_may_be_infinite_or_far_away(solver):
    bound = 1e5
    model = ct.model(ct.RowLeastSquares(W, {0: 1.0}))
    model.constraints.append(model.variables["h"] >= np.where(np.arange(8) == 1, bound, -np.inf))
    found = ct.solve(model, solver)
    assert found.converged
    expected = np.linalg.lstsq(W[:, 2:], -W[:, :2] @ [1, bound])[0]
    np.testing.assert_allclose(found.values["h"][2:], expected, rtol=1e-5)


def test_a_model_cut_short_is_not_converged():
    with pytest.warns(ct.ConvergenceWarning):
        assert not ct.solve(ct.model(STOCK["sparse"](1)), max_iter=30).converged


def test_scs_too_finds_a_contradiction():
    model = ct.model(STOCK["sparse"](1e4))
    model.constraints += [model.variables["C"][0, 1] <= -1e-4, model.variables["C"][1, 0] >= 0]
    with pytest.raises(ct.InputError, match="infeasible"):
        ct.solve(model)


def test_broken_models_are_refused_with_the_reason():
    def changed(change):
        model = ct.model(STOCK["lasso"](1))
        change(model, model.variables["h"])
        return model

    with pytest.raises(ct.InputError, match="infeasible"):
        ct.solve(changed(lambda model, h: model.constraints.append(h <= 0)))
    with pytest.raises(ct.UnboundedError):
        ct.solve(changed(lambda model, h: setattr(model, "objective", h[1])))
    with pytest.raises(ct.InputError, match="not convex"):
        ct.solve(changed(lambda model, h: setattr(model, "objective", -cp.norm1(h))))
    for objective, reason in (
        (lambda h: cp.abs(h), "one scalar objective"),
        (lambda h: cp.Maximize(h[1]), "is minimised"),
        (lambda h: cp.norm1(h - cp.Variable(8, integer=True)), "integer variables"),
        (lambda h: cp.norm1(h - cp.Parameter(8, name="prior")), "prior has no value"),
    ):
        model = changed(lambda model, h: None)
        model.objective = objective(model.variables["h"])
        with pytest.raises(ct.InputError, match=reason):
            ct.solve(model)
    with pytest.raises(ct.InputError, match="needs a stock problem"):
        ct.solve(ct.model(STOCK["lasso"](1)), "admm")
