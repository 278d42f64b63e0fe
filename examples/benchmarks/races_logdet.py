"""The log-det problems beside glassoFast, scikit-learn, gglasso, regain and plain CVXPY.

Each peer runs at the loosest of its tolerances that reaches the stated accuracy. Our time includes
building the problem and certifying the answer.
"""

import contextlib
import io
import os
import subprocess
import tempfile
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array
from scipy.sparse.linalg import eigsh

import cvxtopo as ct
from examples.benchmarks.race import Contest, Race, SelfTimed

OBJECTIVE_ERROR = 1e-6
MEASURE = "objective error"


@cache
def correlation(family, size):
    """A sample correlation: a random graph of mean degree 5, alone or with ten hidden factors, or sectors."""
    rng = np.random.default_rng(1)
    n_samples = min(2 * size, 2000)
    samples = rng.normal(size=(n_samples, size))
    if family == "sectors":
        market = rng.normal(size=(n_samples, 1)) * rng.uniform(0.5, 1.2, size)
        samples += market + 0.7 * rng.normal(size=(n_samples, 10))[:, np.arange(size) % 10]
        return np.corrcoef(samples, rowvar=False)
    links = np.triu(rng.random((size, size)) < 5 / size, 1).astype(float)
    links[links > 0] = rng.choice([-1, 1], int(links.sum())) * rng.uniform(0.5, 1, int(links.sum()))
    links += links.T
    lowest = eigsh(csr_array(links), 1, which="SA", v0=np.ones(size))[0][0]
    samples = solve_triangular(np.linalg.cholesky(links + (0.4 - lowest) * np.eye(size)).T, samples.T).T
    if family == "hidden":
        samples += rng.normal(size=(n_samples, 10)) @ rng.normal(scale=0.13, size=(10, size))
    return np.corrcoef(samples, rowvar=False)


def penalty(family, size, density):
    """For "sparse", about the penalty that gives degree 5 on the random graph; for "dense", a third of it."""
    if family == "sectors":
        sparse = 0.45
    else:
        sizes = np.abs(np.triu(correlation("random", size), 1)).ravel()
        sparse = np.partition(sizes, -3 * size)[-3 * size]
    return float(sparse if density == "sparse" else sparse / 3)


def loosest(peer, tolerances, accurate):
    """`peer` bound to the first tolerance whose answer is accurate, or else to the last."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return partial(peer, next((t for t in tolerances[:-1] if accurate(peer(t))), tolerances[-1]))


def objective_contest(make, peer, tolerances):
    problem = make()
    best = ct.solve(problem, "fast").lower_bound

    def error(values):
        return abs(make().objective(values) / best - 1)

    theirs = loosest(peer, tolerances, lambda values: error(values) <= OBJECTIVE_ERROR)
    tol = OBJECTIVE_ERROR * abs(best) / problem.size
    return Contest(lambda: ct.solve(make(), "fast", tol=tol).values, theirs, error)


def glasso_fast(S, alpha, threshold, *, timed=False):
    script = Path(__file__).with_name("glasso_fast.R")
    with tempfile.TemporaryDirectory() as folder:
        S.tofile(Path(folder, "S"))
        arguments = [
            os.environ.get("RSCRIPT", "Rscript"),
            script,
            folder,
            len(S),
            alpha,
            threshold,
            0.3 * timed,
        ]
        seconds = subprocess.run(list(map(str, arguments)), capture_output=True, check=True, text=True).stdout
        values = {"C": np.fromfile(Path(folder, "C")).reshape(S.shape)}
    return SelfTimed(values, float(seconds)) if timed else values


def scikit_learn(S, alpha, tol):
    from sklearn.covariance import graphical_lasso

    return {"C": graphical_lasso(S, alpha, tol=tol * len(S), enet_tol=tol / 100)[1]}


def gglasso(S, alpha, beta, tol):
    from gglasso.solver.single_admm_solver import ADMM_SGL

    with contextlib.redirect_stdout(io.StringIO()):
        found, _ = ADMM_SGL(S, alpha, np.eye(len(S)), tol=tol / 1000, rtol=tol, latent=True, mu1=beta)
    return {"C": found["Theta"], "L": found["L"]}


def regain(S, alpha, beta, tol):
    from regain.covariance.latent_graphical_lasso_ import latent_graphical_lasso

    found = latent_graphical_lasso(
        S, alpha, beta, tol=tol / 1000, rtol=tol, max_iter=500, compute_objective=False
    )
    return {"C": found[0], "L": found[1]}


def sparse_contest(peer, family, size, density):
    S, alpha = correlation(family, size), penalty(family, size, density)
    make = partial(ct.SparsePrecision, S, alpha)
    if peer == "scikit-learn":
        return objective_contest(make, partial(scikit_learn, S, alpha), [1e-3, 1e-4, 1e-5, 1e-6])
    contest = objective_contest(make, partial(glasso_fast, S, alpha), np.geomspace(0.1, 1e-5, 9))
    return Contest(contest.ours, partial(contest.theirs, timed=True), contest.error)


def latent_contest(peer, size, density):
    S, alpha = correlation("hidden", size), 0.7 * penalty("hidden", size, density)
    beta = 1.5 if density == "sparse" else 0.8
    # regain's threshold reaches the diagonal.
    make = partial(ct.LatentPrecision, S, alpha, beta, penalize_diagonal=peer is regain)
    return objective_contest(make, partial(peer, S, alpha, beta), [1e-3, 3e-4, 1e-4, 3e-5, 1e-5])


def step_maker(n1, n2):
    """A step on a grid at the true B. The slides' grids have 49 and 81 nodes."""
    links = ct.simulate.grid(*2 * [int(np.ceil((n1 + n2) ** 0.5))])[: n1 + n2, : n1 + n2]
    precision = ct.simulate.laplacian_precision(links)
    samples = np.random.default_rng(0).multivariate_normal(np.zeros(n1 + n2), np.linalg.inv(precision), 400)
    T, W = precision[n1:, n1:], precision[:n1, n1:]
    return partial(ct.DiLatStep, np.cov(samples[:, :n1], rowvar=False), T, 0.05, 0.1, W @ np.linalg.inv(T))


def scs_on_the_w_form(step, eps):
    model = ct.model(step)
    model.to_cvxpy().solve(solver="SCS", eps_abs=eps, eps_rel=eps)
    return {name: variable.value for name, variable in model.variables.items()}


def scs_on_the_slides(step, eps):
    """The step as the slides print it, typed into CVXPY."""
    import cvxpy as cp

    S, T, B0, (n1, n2) = step.S, step.theta2, step.B0, step.B0.shape
    R = cp.Variable((n1 + n2, n1 + n2), symmetric=True)
    C, B = R[:n1, :n1], R[:n1, n1:]
    likelihood = -cp.log_det(R) + cp.trace(S @ C) - 2 * cp.trace(T @ B0.T @ S @ B)
    penalties = step.alpha[0, 0] * cp.norm1(C) + step.beta * cp.sum(cp.norm(T @ B.T, 2, axis=1))
    problem = cp.Problem(cp.Minimize(likelihood + penalties), [R >> 0, R[n1:, n1:] == np.linalg.inv(T)])
    problem.solve(solver="SCS", eps_abs=eps, eps_rel=eps)
    return {"C": C.value, "B": B.value}


def step_contest(solver, peer, n1, n2):
    """The peer must come as close to the optimal C as we do, or within 1e-9."""
    make = step_maker(n1, n2)
    best = ct.solve(make(), "admm", tol=1e-13).values["C"]

    def error(values):
        return np.abs(values["C"] - best).max() / np.abs(best).max()

    def ours():
        return ct.solve(make(), solver).values

    goal = max(error(ours()), 1e-9)
    theirs = loosest(
        partial(peer, make()), [1e-5, 1e-6, 1e-7, 1e-8, 1e-9], lambda values: error(values) <= goal
    )
    return Contest(ours, theirs, error)


def size_contest(size):
    S, alpha = correlation("random", size), penalty("random", size, "sparse")
    return Contest(lambda: ct.solve(ct.SparsePrecision(S, alpha), "fast").gap, None, float)


DENSITIES = ("sparse", "dense")
SPARSE_CASES = [
    *(("glassoFast", 2, "random", size, density) for size in (200, 500, 1000) for density in DENSITIES),
    ("glassoFast", 2, "sectors", 300, "dense"),
    *(("scikit-learn", 10, "random", 200, density) for density in DENSITIES),
    ("scikit-learn", 10, "random", 500, "sparse"),
]
LATENT_CASES = [
    *((gglasso, 3, size, density) for size in (200, 500) for density in DENSITIES),
    (regain, None, 200, "sparse"),
]
STEP_CASES = [
    ("admm", scs_on_the_w_form, "SCS on the W form", 20, 30, 19),
    ("admm", scs_on_the_w_form, "SCS on the W form", 20, 50, 32),
    ("exact", scs_on_the_slides, "the slides' formula in CVXPY", 4, 30, 19),
    ("exact", scs_on_the_w_form, "SCS on the W form", 1 / 20, 50, 32),
]
RACES = [
    *(
        Race(
            "SparsePrecision",
            f"{family}, p = {size}, {density}",
            partial(sparse_contest, peer, family, size, density),
            peer,
            target,
            MEASURE,
        )
        for peer, target, family, size, density in SPARSE_CASES
    ),
    *(
        Race(
            "LatentPrecision",
            f"p = {size}, {density}",
            partial(latent_contest, peer, size, density),
            peer.__name__,
            target,
            MEASURE,
        )
        for peer, target, size, density in LATENT_CASES
    ),
    *(
        Race(
            f"DiLatStep, {solver}",
            f"({n1}, {n2})",
            partial(step_contest, solver, peer, n1, n2),
            name,
            target,
            "entry error",
        )
        for solver, peer, name, target, n1, n2 in STEP_CASES
    ),
    *(
        Race("Size: SparsePrecision", f"p = {size}", partial(size_contest, size), measure="gap")
        for size in (1250, 2500, 5000)
    ),
]
