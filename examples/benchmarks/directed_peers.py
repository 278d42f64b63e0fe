"""Other ways to get a directed graph. Each returns a matrix like A: `[i, j]` is the edge j → i."""

import numpy as np
from scipy.optimize import linear_sum_assignment

import cvxtopo as ct


def segment_covariances(X, segments):
    return np.stack([np.cov(X[segments == label].T) for label in np.unique(segments)])


def by_assignment(G):
    """Put the rows of a diagonaliser in the stable order, and scale them to a unit diagonal."""
    G = G[linear_sum_assignment(-np.log(np.abs(G.T) + 1e-300))[1]]
    return np.eye(len(G)) - G / np.diag(G)[:, None]


def qndiag(covariances):
    import qndiag

    return by_assignment(qndiag.qndiag(covariances)[0])


def uwedge(covariances):
    from pyriemann.geometry.ajd import uwedge

    return by_assignment(uwedge(covariances)[0])


def direct_lingam(X):
    from lingam import DirectLiNGAM

    return DirectLiNGAM().fit(X).adjacency_matrix_


def partial_correlation(X):
    precision = np.linalg.inv(np.cov(X.T))
    return np.eye(len(precision)) - precision / np.sqrt(np.outer(np.diag(precision), np.diag(precision)))


def told_the_edges(covariances, length, truth, anchors=None):
    """The Gaussian maximum-likelihood fit on the true edges, which no selection can be expected to beat."""
    known = np.where(truth == 0, 0.0, np.nan if anchors is None else anchors)
    fit = ct.LikelihoodSEM(known, robust=False, confounder=False, z_threshold=0, init=truth)
    return fit.fit_covariance(covariances, n_samples=length).A_
