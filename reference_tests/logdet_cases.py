"""Inputs for the tests of the log-det problems."""

import numpy as np

import cvxtopo as ct

KINDS = ("sparse", "laplacian", "latent", "dilat")


def covariance(size, seed=0, n_samples=200):
    """A sample covariance with a chain and one common factor."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n_samples, size + 1))
    samples = noise[:, 1:] + 0.5 * noise[:, :-1] + 0.7 * rng.normal(size=(n_samples, 1))
    return np.cov(samples, rowvar=False).reshape(size, size)


def latent_block(size, condition=5.0, seed=0):
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size)))[0]
    return (basis * np.geomspace(1, 1 / condition, size)) @ basis.T


def problem_of(kind, S, alpha, beta=None, *, theta2=None, **options):
    beta = 2 * np.max(alpha) if beta is None else beta
    if kind == "sparse":
        return ct.SparsePrecision(S, alpha, **options)
    if kind == "laplacian":
        return ct.LaplacianPrecision(S, alpha, **options)
    if kind == "latent":
        return ct.LatentPrecision(S, alpha, beta, **options)
    theta2 = latent_block(4) if theta2 is None else theta2
    direction = np.random.default_rng(1).normal(size=(len(S), len(theta2)))
    B0 = 0.4 * direction / np.sqrt(np.maximum(np.diag(S), 1e-30))[:, None]
    return ct.DiLatStep(S, theta2, alpha, beta, B0, **options)


def large_sparse_correlation(size, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(size, size))
    return np.corrcoef(noise + 0.5 * noise[:, rng.permutation(size)], rowvar=False)


def relative_error(found, expected):
    return np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-300)
