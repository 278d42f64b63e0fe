"""Choose the edges: minimise a criterion plus a price for each edge.

Each round proposes many changes at once and refits. It is kept only if the refit lowers the cost.
"""

from dataclasses import dataclass

import numpy as np

from cvxtopo import progress
from cvxtopo.arrays import Array, Mask
from cvxtopo.directed.anchors import anchored_rows
from cvxtopo.directed.likelihood.criterion import Point
from cvxtopo.directed.likelihood.evidence import REFIT_SLACK, Evidence
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.likelihood.proposal import DOUBTFUL, propose
from cvxtopo.directed.likelihood.threshold import learnt_threshold, universal_threshold
from cvxtopo.directed.ordering import stable_twin
from cvxtopo.errors import InputError

_MOST_ROUNDS = 60
# After this many proposals that looked good and were not, the quadratic model has no more to offer.
_MOST_FAILURES = 6
# The search is near its end when no absent entry has this many times the threshold.
_NEAR = 3.0
# A node whose presence in its own row is within two standard errors of none may drop out of it.
_LEAST_PIVOT_TEST = 4.0
# A round that changes no more than this share of the edges leaves the others' tests as they were.
_FEW_CHANGES = 0.01


@dataclass(frozen=True, eq=False)
class Selection:
    model: Model
    """With its inputs in the order of the nodes."""
    point: Point
    threshold: float
    """The chi-square that an edge had to reach."""
    cost: float


def search(
    model: Model, known: Array, start: Array, threshold: float | None, rounds: int = _MOST_ROUNDS
) -> Selection:
    """Improve the edges of `start` until no move pays. A threshold not given is learnt on the way."""
    if not np.isfinite(np.linalg.slogdet(start)[1]):
        raise InputError("I − A is singular with these anchors or this init: a loop has a gain of exactly 1")
    model = model.aligned_with(start)
    point = model.evidence(known).refitted(start)
    if _runs_off(model, point, known):
        point = model.criterion(np.eye(len(known)) - np.nan_to_num(known))
    model, evidence, point = _stable(model, point, known)
    updates = 2 if threshold is None else 0
    if threshold is None:
        threshold = universal_threshold(int(evidence.unknown.sum()))
    tests, barred = evidence.tests(point), np.zeros_like(evidence.unknown)
    finished, failures = False, 0
    for _ in progress.track(range(rounds), "choosing edges"):
        edges, strongest = evidence.edges(point.H), float(np.max(tests * (point.H == 0)))
        near = strongest < _NEAR * threshold
        # Until the strong edges are in place, their absence shows in the scores of all others.
        if updates and (finished or near):
            threshold, updates = learnt_threshold(tests[evidence.unknown & ~edges.T]), updates - 1
        elif finished:
            break
        # Far from the end the curvature is wrong by about the size of the gradient.
        damping = 0.0 if near else min(np.sqrt(strongest / evidence.n_samples), 0.5)
        better, toggled = _improve(model, evidence, point, tests, threshold, barred, damping)
        if better is None:
            barred, failures = barred | toggled, failures + 1
            finished = not toggled.any() or failures >= _MOST_FAILURES
        else:
            model, evidence, point = better
            tests = evidence.tests(point)
            finished = near and toggled.sum() <= _FEW_CHANGES * edges.sum()
    found = Selection(model, point, threshold, evidence.cost(point, threshold))
    # One false edge can close a loop of strong ones and make it unstable. The stable order then runs
    # the whole loop backwards, with that edge on the diagonal, where no test reaches it.
    twin = stable_twin(point.H, known, model.pivot_tests(point.H) < DOUBTFUL * threshold)
    if twin is point.H or rounds == 1:
        return found
    return min(found, search(model, known, twin, threshold, rounds // 4 + 1), key=lambda end: end.cost)


def _stable(model: Model, point: Point, known: Array) -> tuple[Model, Evidence, Point]:
    """Put the rows in the stable order; a row at the wrong node would run off to infinity."""
    twin = stable_twin(point.H, known)
    if twin is not point.H:
        model = model.aligned_with(twin)
        point = model.criterion(twin)
    return model, model.evidence(known), point


def _runs_off(model: Model, point: Point, known: Array) -> bool:
    """Whether a row has lost its own node, so that its weights grow without bound.

    It then belongs to another node, and only anchors that the data contradict can keep it from there.
    """
    return bool(
        anchored_rows(known).size and model.pivot_tests(stable_twin(point.H, known)).min() < _LEAST_PIVOT_TEST
    )


def _improve(
    model: Model,
    evidence: Evidence,
    point: Point,
    tests: Array,
    threshold: float,
    barred: Mask,
    damping: float,
) -> tuple[tuple[Model, Evidence, Point] | None, Mask]:
    """The first of ever more cautious proposals that lowers the cost, and the entries last toggled."""
    for caution, most_moves in ((0.0, None), (0.1, None), (0.4, 8), (0.0, 1)):
        H = propose(
            evidence, point, tests, threshold, barred=barred, damping=damping + caution, most_moves=most_moves
        )
        toggled = evidence.edges(H) != evidence.edges(point.H)
        if toggled.any():
            # Edges are priced where they end up, or a loop of gain near 1 would be turned for ever.
            turned, judge, trial = _stable(model, evidence.refitted(H), evidence.known)
            cheaper = judge.cost(trial, threshold) < evidence.cost(point, threshold) - REFIT_SLACK
            if cheaper and not _runs_off(turned, trial, evidence.known):
                return (turned, judge, trial), toggled
        if not caution and toggled.sum() <= 2:
            break
    return None, toggled
