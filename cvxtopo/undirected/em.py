"""The EM step: complete the covariance with the latent nodes, then fit a graphical lasso to it."""

import numpy as np

from cvxtopo.arrays import Array, Indices
from cvxtopo.problems.definite import eigh
from cvxtopo.problems.dilat_objective import DiLatObjective
from cvxtopo.problems.logdet import symmetric_part
from cvxtopo.problems.precision import SparsePrecision
from cvxtopo.problems.solution import Solution
from cvxtopo.solving import Solver
from cvxtopo.undirected.ccp import Iterate, Step, solve_step

# Loose, because the minimum need not be attained: a hidden node can merge with an observed one.
EM_STATIONARITY = 5e-3
# Too small to move the answer, this weight on the links bounds an M-step on a singular covariance.
_BOUNDING_LINK_WEIGHT = 1e-9
# L takes this share of a node's entry of C only when a hidden node nearly copies that node.
_MERGED_SHARE = 0.8


def merged_nodes(C: Array, B: Array) -> Indices:
    """The observed nodes that a hidden one nearly copies, where `L = B Bᵀ`."""
    return np.flatnonzero((B**2).sum(axis=1) > _MERGED_SHARE * C.diagonal())


def joint_covariance(S: Array, theta2: Array, B: Array) -> Array:
    """The expected covariance of all nodes, since x2 given x1 has mean −Bᵀ x1 and precision theta2."""
    cross = -S @ B
    return symmetric_part(np.block([[S, cross], [cross.T, np.linalg.inv(theta2) - B.T @ cross]]))


def maximised(
    joint: Array, weights: Array, theta2: Array, point: Iterate, solver: Solver, gap: float
) -> Solution:
    """The M-step: the joint precision under these l1 `weights`, warm-started at `point`."""
    start = np.block([[point.C, point.W], [point.W.T, theta2]])
    return solve_step(SparsePrecision(joint, weights), solver, gap, {"C": start})


def em_step(objective: DiLatObjective, solver: Solver) -> Step:
    """Yuan's step, where `theta2 = I`."""
    size, identity = len(objective.S), objective.theta2

    def step(point: Iterate, gap: float) -> Iterate:
        joint = joint_covariance(objective.S, identity, point.B)
        weights = _BOUNDING_LINK_WEIGHT * np.sqrt(np.outer(joint.diagonal(), joint.diagonal()))
        weights[:size, :size] = objective.alpha
        solution = maximised(joint, weights, identity, point, solver, gap)
        precision = solution.values["C"]
        # The latent nodes have no scale or axes of their own: choose those in which theta2 is I again.
        values, vectors = eigh(precision[size:, size:])
        W = precision[:size, size:] @ (vectors / np.sqrt(values)) @ vectors.T
        return Iterate(precision[:size, :size], W, W, solution)

    return step
