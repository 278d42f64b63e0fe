"""Random row problems of every awkward kind, each a function of one seed."""

import numpy as np

import cvxtopo as ct

ROW_CLASSES = (ct.RowLeastSquares, ct.RowLasso, ct.RowRobust)


def gaussian(random, m, n):
    return random.normal(size=(m, n))


def low_rank(random, m, n):
    rank = random.integers(1, max(2, min(m, n)))
    return gaussian(random, m, rank) @ gaussian(random, rank, n)


def ill_conditioned(random, m, n):
    U, _, Vt = np.linalg.svd(gaussian(random, m, n), full_matrices=False)
    return U * np.logspace(0, -random.uniform(3, 16), min(m, n)) @ Vt


def repeated_columns(random, m, n):
    return gaussian(random, m, n)[:, random.integers(n, size=n)] * random.choice([-1, 1, 1, 2], n)


def repeated_rows(random, m, n):
    return gaussian(random, m, n)[random.integers(max(1, m // 2), size=m)]


def small_integers(random, m, n):
    return random.integers(-1, 2, (m, n)) * (random.random((m, n)) < random.choice([0, 0.2, 1, 1, 1]))


def exact_fit(random, m, n):
    """The first column is a sparse combination of the others, but for outliers or faint noise."""
    W = gaussian(random, m, n)
    W[:, 0] = W[:, 1:] @ (random.normal(size=n - 1) * (random.random(n - 1) < 0.4))
    W[:, 0] += random.normal(size=m) * [0, random.random(m) < 0.1, 1e-12, 1e-9, 1e-6][random.integers(5)]
    return W


def uneven_rows(random, m, n):
    return gaussian(random, m, n) * 10 ** random.uniform(-4, 4, (m, 1))


MATRICES = (
    gaussian,
    low_rank,
    ill_conditioned,
    repeated_columns,
    repeated_rows,
    small_integers,
    exact_fit,
    uneven_rows,
)


def random_row(cls, matrix, seed, *, largest=14, units=True):
    """Tall or wide, from nothing fixed to everything, and from lam = 0 to one that leaves no entry."""
    random = np.random.default_rng(seed)
    n = int(random.integers(2, largest + 1))
    W = matrix(random, max(1, int(n * random.choice([0.5, 1, 2, 5, 10]))), n).astype(float)
    count = random.choice([0, 1, 2, n // 2, n], p=[0.02, 0.6, 0.18, 0.18, 0.02])
    fixed = {j: 1.0 if j == 0 else random.choice([0.0, 1.0, random.normal()]) for j in range(count)}
    if units:
        W *= 10 ** (random.uniform(-1, 1, n) * random.choice([0, 0, 3, 8])) * 10.0 ** random.integers(-8, 9)
    if cls is ct.RowLeastSquares:
        return cls(W, fixed)
    slopes = np.abs(W.T @ (W[:, 0] if cls is ct.RowLasso else np.sign(W[:, 0])))
    share = random.choice([0, 1e-14, 1e-11, 1e-8, 1e-5, 1e-3, 1e-2, 0.1, 0.25, 0.5, 1, 1e9])
    return cls(W, fixed, share * random.choice(slopes))
