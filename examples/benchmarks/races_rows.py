"""One row of JDSEM: the exact path beside plain CVXPY, and the fast path beside outside solvers."""

from functools import partial

import cvxpy as cp
import numpy as np
from scipy.optimize import linprog
from sklearn.linear_model import Lasso

import cvxtopo as ct
from examples.benchmarks.race import Contest, Race

GRAPHS = {
    "Kronecker": lambda n_nodes: ct.simulate.kronecker_graph(round(np.log2(n_nodes) / 2), random_state=1),
    "sparse": lambda n_nodes: ct.simulate.sparse_random_graph(n_nodes, random_state=1),
    "hubs": lambda n_nodes: ct.simulate.hub_graph(n_nodes, random_state=1),
}
# lam as a share of the smallest one that leaves no free entry.
PENALTY_SHARE = 0.03


def typed_into_cvxpy(W, lam, **settings):
    h = cp.Variable(W.shape[1])
    cp.Problem(cp.Minimize(cp.sum_squares(W @ h) / 2 + lam * cp.norm1(h)), [h[0] == 1]).solve(**settings)
    return h.value[1:]


def scikit_learn(W, lam):
    return Lasso(lam / len(W), fit_intercept=False, precompute=True, tol=1e-10).fit(W[:, 1:], -W[:, 0]).coef_


def highs(W, lam):
    """On the dual linear program, which HiGHS solves faster than the primal."""
    rows, free = len(W), W.shape[1] - 1
    box = [(-1, 1)] * rows + [(-lam, lam)] * free
    cost, balance = np.append(-W[:, 0], np.zeros(free)), np.hstack([W[:, 1:].T, np.eye(free)])
    return linprog(cost, A_eq=balance, b_eq=np.zeros(free), bounds=box).eqlin.marginals


PEERS = {
    "CVXPY, Clarabel": partial(typed_into_cvxpy, solver=cp.CLARABEL, tol_gap_abs=1e-9, tol_gap_rel=1e-9),
    "CVXPY, SCS": partial(typed_into_cvxpy, solver=cp.SCS, eps_abs=1e-9, eps_rel=1e-9),
    "scikit-learn": scikit_learn,
    "HiGHS": highs,
}


def contest(cls, solver, peer, graph, n_nodes, n_segments):
    data = ct.simulate.sem_data(GRAPHS[graph](n_nodes), n_segments, 4 * n_nodes, random_state=1)
    R = [np.cov(data.X[data.segments == m].T) for m in np.unique(data.segments)]
    W = ct.RowLeastSquares.from_covariances(R, np.eye(n_nodes) - data.A, 0).W
    lam = PENALTY_SHARE * np.abs((W[:, 0] if cls is ct.RowLasso else np.sign(W[:, 0])) @ W[:, 1:]).max()

    def ours():
        return ct.solve(cls(W, {0: 1.0}, lam), solver).values["h"][1:]

    def error(free_entries):
        problem = cls(W, {0: 1.0}, lam)
        objective = problem.objective({"h": np.append(1.0, free_entries)})
        return problem.gap(objective, ct.solve(problem, "fast").lower_bound)

    return Contest(ours, partial(PEERS[peer], W, lam) if peer else None, error)


def race(cls, solver, peer, graph, n_nodes, n_segments, target=None):
    prepare = partial(contest, cls, solver, peer, graph, n_nodes, n_segments)
    case = f"{graph}, N={n_nodes}, M={n_segments}"
    return Race(f"{cls.__name__}, {solver}", case, prepare, peer, target, measure="gap")


RACES = [
    *(
        race(ct.RowLasso, "exact", peer, graph, 64, n_segments, target=4)
        for peer in ("CVXPY, Clarabel", "CVXPY, SCS")
        for graph, n_segments in (("Kronecker", 10), ("sparse", 20), ("hubs", 10))
    ),
    *(race(ct.RowLasso, "fast", "scikit-learn", "sparse", n_nodes, 10) for n_nodes in (64, 256)),
    *(race(ct.RowRobust, "fast", "HiGHS", "sparse", n_nodes, 10) for n_nodes in (64, 128)),
]
