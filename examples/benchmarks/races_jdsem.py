"""The JDSEM family beside the paper's plain loop, a tensor decomposition, UWEDGE and its own CVXPY path."""

from collections.abc import Callable
from functools import partial

import numpy as np

import cvxtopo as ct
from cvxtopo.directed.ordering import stable_order, unit_diagonal
from cvxtopo.problems.criteria import LeastSquaresCriterion
from examples.benchmarks.race import Contest, Race

LENGTH = 1000
GRAPHS = {
    "6 out-links": lambda n_nodes: ct.simulate.sparse_random_graph(n_nodes, random_state=1),
    "Kronecker": lambda n_nodes: ct.simulate.kronecker_graph(
        round(np.log(n_nodes) / np.log(4)), random_state=1
    ),
    "DAG": lambda n_nodes: ct.simulate.random_dag(n_nodes, random_state=1),
}
# The plain loop stops this close to JDSEM's objective, or else once it has stalled in another minimum.
OBJECTIVE_ERROR = 1e-6
STALLED = 1e-9


def standardized_problem(family: str, n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten sample covariances of columns with unit pooled variance, and the true A in those units."""
    A = GRAPHS[family](n_nodes)
    data = ct.simulate.sem_data(A, 10, max(LENGTH, 4 * n_nodes), random_state=1)
    R = np.array([np.cov(block.T, bias=True) for block in np.split(data.X, 10)])
    scale = np.sqrt(np.einsum("mii->i", R) / len(R))
    return R / np.outer(scale, scale), A * scale / scale[:, None]


def fitted(estimator: ct.JDSEM, R: np.ndarray) -> np.ndarray:
    return estimator.fit_covariance(R, n_samples=max(LENGTH, 4 * R.shape[1])).H_


def plain_bcd(R: np.ndarray, goal: float) -> np.ndarray:
    """The paper's loop from H = I in NumPy, with the Gram matrix of (17) updated from row to row."""
    H, value = np.eye(R.shape[1]), np.inf
    criterion = LeastSquaresCriterion(R)
    while True:
        mixed = H @ R
        gram = mixed.reshape(-1, len(H)).T @ mixed.reshape(-1, len(H))
        for row, free in enumerate(criterion.free):
            gram -= mixed[:, row].T @ mixed[:, row]
            H[row, free] = np.linalg.solve(gram[free][:, free], -gram[free, row])
            new = R @ H[row]
            gram += new.T @ new
        previous, value = value, criterion.objective(H)
        if value < goal * (1 + OBJECTIVE_ERROR) or previous - value < STALLED * value:
            return H


def cp_als(R: np.ndarray) -> np.ndarray:
    """The published CPSEM: one random start, and tensorly's default tolerance within 1,000 iterations."""
    from tensorly.decomposition import parafac

    _, factors = parafac(R, R.shape[1], n_iter_max=1000, init="random", random_state=0)
    return in_order(np.linalg.inv(factors[1]))


def uwedge(R: np.ndarray) -> np.ndarray:
    from pyriemann.utils.ajd import uwedge

    return in_order(uwedge(R)[0])


def in_order(G: np.ndarray) -> np.ndarray:
    return unit_diagonal(G[stable_order(G)])


def by_objective(family: str, n_nodes: int) -> Contest:
    R, _ = standardized_problem(family, n_nodes)
    ours, objective = partial(fitted, ct.JDSEM(), R), LeastSquaresCriterion(R).objective
    return Contest(ours, partial(plain_bcd, R, objective(ours())), objective)


def by_nmse(peer: Callable[[np.ndarray], np.ndarray] | None, n_nodes: int) -> Contest:
    R, A = standardized_problem("6 out-links", n_nodes)
    return Contest(
        partial(fitted, ct.JDSEM(), R),
        peer and partial(peer, R),
        lambda H: ct.metrics.nmse(np.eye(n_nodes) - H, A),
    )


def same_sweeps(kind: type[ct.JDSEM], lam: float, family: str, sweeps: int) -> Contest:
    R, A = standardized_problem(family, 64)
    ours, theirs = (
        partial(fitted, kind(lam=lam, solver=solver, accelerate=False, max_iter=sweeps), R)
        for solver in ("fast", "exact")
    )
    return Contest(ours, theirs, lambda H: ct.metrics.nmse(np.eye(64) - H, A))


RACES = [
    *(
        Race(
            "JDSEM",
            f"{family}, N = {n}",
            partial(by_objective, family, n),
            "plain BCD",
            5,
            "criterion (15)",
            n < 256,
        )
        for family, n in [("6 out-links", 64), ("Kronecker", 64), ("DAG", 128), ("6 out-links", 256)]
    ),
    Race("JDSEM", "6 out-links, N = 64", partial(by_nmse, cp_als, 64), "tensorly CP-ALS", None, "NMSE"),
    Race(
        "JDSEM", "6 out-links, N = 256", partial(by_nmse, cp_als, 256), "tensorly CP-ALS", 100, "NMSE", False
    ),
    *(
        Race("JDSEM", f"6 out-links, N = {n}", partial(by_nmse, uwedge, n), "pyriemann uwedge", None, "NMSE")
        for n in (64, 256)
    ),
    *(
        Race(
            kind.__name__,
            f"{family}, N = 64, {sweeps} sweeps",
            partial(same_sweeps, kind, lam, family, sweeps),
            "CVXPY path",
            target,
            "NMSE",
        )
        for kind, lam, family, sweeps, target in [
            (ct.SparseJDSEM, 0.05, "6 out-links", 5, 50),
            (ct.SparseJDSEM, 0.003, "Kronecker", 5, 50),
            (ct.RobustJDSEM, 1.0, "6 out-links", 2, 10),
        ]
    ),
    *(
        Race("JDSEM, size", f"6 out-links, N = {n}", partial(by_nmse, None, n), measure="NMSE", warm_up=False)
        for n in (250, 500, 1000)
    ),
]
