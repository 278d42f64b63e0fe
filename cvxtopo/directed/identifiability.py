"""Whether another graph explains the data as well as the one found.

Two things can go wrong. Inputs whose variances move together are not separated, so their rows
are arbitrary. And once they are, the rows around a directed cycle can each shift one place,
which reverses the cycle and inverts its weights, unless an anchor forbids it.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from cvxtopo.arrays import Array, Indices, Mask
from cvxtopo.directed.anchors import anchored_rows
from cvxtopo.directed.diagonalization import Diagonalizer
from cvxtopo.directed.ordering import anchor_z_scores, possible_moves, row_order, stable_twin
from cvxtopo.directed.rotation import free_to_rotate
from cvxtopo.directed.segments import Segments
from cvxtopo.directed.separation import unseparated_groups
from cvxtopo.errors import NotIdentifiableError
from cvxtopo.names import listed

# The chance of reporting any anchor as contradicted when all are right.
FALSE_CONTRADICTION_RATE = 1e-4


@dataclass(frozen=True, eq=False)
class Identifiability:
    """What the data and anchors settle about a directed graph."""

    status: Literal["unique", "unique if stable", "not unique"]
    suggested_anchors: tuple[str, ...]
    """Knowing all in-links of these nodes would make the graph unique."""
    unseparated: tuple[tuple[str, ...], ...]
    """Groups of nodes whose inputs the data do not tell apart, so that their in-links are uncertain."""
    contradicted_anchors: pd.DataFrame
    """Per anchor: source, target, weight, the estimate without it, and z, the miss in standard errors."""

    @property
    def unique(self) -> bool:
        return self.status == "unique"

    @property
    def doubtful_nodes(self) -> list[str]:
        """The nodes whose in-links are uncertain: unseparated, or bent to fit a contradicted anchor."""
        ends = self.contradicted_anchors[["source", "target"]].to_numpy().ravel()
        return [node for group in (*self.unseparated, ends) for node in group]

    @property
    def doubts(self) -> list[str]:
        """The findings that deserve a warning."""
        doubts = []
        if self.unseparated:
            nodes = listed(node for group in self.unseparated for node in group)
            doubts.append(
                f"The in-links of {nodes} are not settled: their input variances change too much alike."
            )
        if len(found := self.contradicted_anchors):
            edges = listed(
                f"{source} → {target}" for source, target in found[["source", "target"]].to_numpy()
            )
            doubts.append(f"The data contradict the anchors {edges}, which were kept as given.")
        return doubts

    def __repr__(self) -> str:
        verdict = {
            "unique": "The graph is unique.",
            "unique if stable": "The graph is unique only if its loops are stable (weight products below 1 "
            "in magnitude), which was assumed.",
            "not unique": "The graph is not unique.",
        }[self.status]
        if self.suggested_anchors:
            verdict += f" Knowing the in-links of {listed(self.suggested_anchors)} would settle it."
        return "\n".join([verdict, *self.doubts])


def require_identifiable(segments: Segments, known: Array) -> None:
    """Before any fitting, refuse proportional covariances with too few anchors to make up for them."""
    n_nodes = len(known)
    if segments.proportional and np.sum(~np.isnan(known)) - n_nodes < n_nodes * (n_nodes - 1) // 2:
        raise _no_directions(segments)


def assess(
    segments: Segments,
    known: Array,
    A: Array,
    scale: Array,
    *,
    separated: Mask | None = None,
    ordered: bool = False,
    dense: Diagonalizer | None = None,
) -> Identifiability:
    """The report on the estimate `A`. All inputs are in the units of columns divided by `scale`.

    `separated` marks nodes whose inputs something besides variances tells apart, such as heavy
    tails; `ordered` says that rows were matched to nodes by more than stability; `dense` replaces
    the Gaussian dense fit as the judge of anchors.
    """
    names, H = np.array(segments.names), np.eye(len(A)) - A
    separated = np.zeros(len(A), dtype=bool) if separated is None else separated
    groups = [] if separated.all() else _unseparated(segments, known)
    groups = [
        free_to_rotate(group[~separated[group]], H, known, segments.pooled)
        for group in groups
        if np.sum(~separated[group]) > 1
    ]
    groups = [group for group in groups if group.size]
    if groups and segments.proportional and not separated.any():
        raise _no_directions(segments)
    if groups and segments.exact:
        raise NotIdentifiableError(
            f"directions cannot be identified: the input variances of {listed(names[groups[0]])} are "
            "proportional across segments; give the in-links of all but one of them as anchors"
        )
    moves = np.zeros_like(A, dtype=bool) if ordered else possible_moves(H, known)
    breakers = _cycle_breakers(moves)
    suggested = sorted({*breakers, *(node for group in groups for node in group[:-1])})
    status: Literal["unique", "unique if stable", "not unique"] = "unique"
    if groups or breakers:
        status = "not unique" if groups or stable_twin(H, known) is not H else "unique if stable"
    if dense is None and anchored_rows(known).size and not segments.proportional:
        dense = segments.diagonalizer
    return Identifiability(
        status,
        tuple(names[suggested].tolist()),
        tuple(tuple(names[group].tolist()) for group in groups),
        _contradictions(dense, known, names, scale, groups),
    )


def _no_directions(segments: Segments) -> NotIdentifiableError:
    cause = (
        "there is only one segment"
        if len(segments.lengths) == 1
        else "the segments' covariances are proportional, up to sampling noise"
    )
    return NotIdentifiableError(
        f"directions cannot be identified: {cause}. They need segments across which the nodes' input "
        "variances change in different ways, or anchors that fix at least half of the entries of A "
        "(a causal order, for one). Without either, only an undirected graph can be had."
    )


def _unseparated(segments: Segments, known: Array) -> list[Indices]:
    if segments.proportional:
        return [np.arange(len(known))]
    dense = segments.diagonalizer
    groups = unseparated_groups(dense, segments.counts)
    node_of_row = np.argsort(row_order(dense, known)) if groups else np.arange(0)
    return [np.sort(node_of_row[rows]) for rows in groups]


def _cycle_breakers(moves: Mask) -> list[int]:
    """Nodes that between them lie on every cycle; chosen greedily, so not always the fewest."""
    _, component = connected_components(moves, connection="strong")
    links = moves & (component[:, None] == component)
    into, out_of = links.sum(axis=0), links.sum(axis=1)
    remaining, breakers = np.ones(len(links), dtype=bool), []
    while remaining.any():
        gone = np.flatnonzero(remaining & (into * out_of == 0))
        if not gone.size:
            gone = np.argmax(into * out_of * remaining, keepdims=True)
            breakers.append(int(gone[0]))
        remaining[gone] = False
        into, out_of = into - links[gone].sum(axis=0), out_of - links[:, gone].sum(axis=1)
    return breakers


def _contradictions(
    dense: Diagonalizer | None, known: Array, names: np.ndarray, scale: Array, groups: list[Indices]
) -> pd.DataFrame:
    z, estimate = np.zeros_like(known), np.zeros_like(known)
    judged = np.setdiff1d(anchored_rows(known), [node for group in groups for node in group])
    if dense is not None and judged.size:
        order = row_order(dense, known)
        for node in judged:
            # Standard errors are first-order, and too small for a row that is much mixed with others.
            inflation = dense.dispersion * (1 + dense.mixing[order[node]].sum())
            z[node] = anchor_z_scores(dense, known, node, order[[node]])[0] / np.sqrt(inflation)
            estimate[node] = -dense.G[order[node]] / dense.G[order[node], node]
    limit = -ndtri(FALSE_CONTRADICTION_RATE / 2 / max(int(np.count_nonzero(z)), 1))
    target, source = np.nonzero(np.abs(z) > limit)
    units = scale[target] / scale[source]
    return pd.DataFrame(
        {
            "source": names[source],
            "target": names[target],
            "weight": known[target, source] * units,
            "estimate": estimate[target, source] * units,
            "z": np.abs(z[target, source]),
        }
    )
