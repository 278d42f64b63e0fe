"""A graph as nodes and arrows."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cvxtopo.arrays import Array
from cvxtopo.errors import InputError
from cvxtopo.names import listed
from cvxtopo.plot.arrangement import arrange
from cvxtopo.plot.canvas import HIGHLIGHT, INCHES_PER_LETTER, LITERAL, MUTED, NEGATIVE, POSITIVE, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cvxtopo.graph import Graph

# Past these counts a picture is unreadable, and slow to draw.
MOST_EDGES = 1000
MOST_NAMED_NODES = 120
MOST_WEIGHT_LABELS = 30
_SMALLEST_SIDE, _LARGEST_SIDE = 4.5, 13.0
_INCHES_FOR_AN_ARROW = 0.9
_THINNEST, _THICKEST = 0.6, 3.2
_NAME_WIDTH = 16
# Opposite edges bend apart by this share of their length.
_BEND = 0.14
# Where along an edge its weight may stand, in order of preference.
_LABEL_STOPS = np.array([0.5, 0.42, 0.56, 0.35, 0.28])
_LABEL_CLEARANCE = 0.2
_DASHES = (0, (2, 2))


def network(
    graph: Graph, *, ax: Axes | None = None, positions: Mapping[str, ArrayLike] | None = None
) -> Axes:
    """Colour shows sign and width shows size. Anchors glow, and unsettled directions are dashed."""
    edges = graph.edges.head(MOST_EDGES)  # the strongest come first
    records = edges.to_dict("records")
    if positions is None:
        positions = arrange(graph.nodes, [(edge["source"], edge["target"]) for edge in records])
    if unplaced := [node for node in graph.nodes if node not in positions]:
        raise InputError(f"positions lacks {listed(unplaced)}")
    places = {node: np.asarray(positions[node], dtype=float) for node in graph.nodes}
    if ax is None:
        _, (ax,) = panels(1, *_inches(places, len(records)))
    _draw_edges(ax, records, places, _draw_nodes(ax, places), graph.directed)
    _draw_legend(ax, records, graph.directed)
    shown = "" if len(records) == len(graph.edges) else f"; the {len(records)} strongest are drawn"
    ax.set_title(graph.headline + shown, fontsize=10, color=MUTED, pad=14)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.1)
    ax.set_axis_off()
    return ax


def _inches(places: dict[str, Array], n_edges: int) -> tuple[float, float]:
    """A width and height at which there is room for an arrow between most neighbouring names."""
    points = np.array(list(places.values()))
    spans = np.ptp(points, axis=0)
    if len(points) > MOST_NAMED_NODES or not spans.any():
        return (_LARGEST_SIDE, _LARGEST_SIDE) if spans.any() else (_SMALLEST_SIDE, _SMALLEST_SIDE)
    nearest = np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1]
    room = INCHES_PER_LETTER * min(max(map(len, places)), _NAME_WIDTH) + _INCHES_FOR_AN_ARROW
    room *= np.sqrt(max(1, n_edges / len(points)))
    longest = room * spans.max() / max(np.median(nearest), 1e-9) + 1
    width, height = np.clip(longest, _SMALLEST_SIDE, _LARGEST_SIDE) * np.maximum(spans / spans.max(), 0.3)
    return max(width, _SMALLEST_SIDE), height + 1


def _draw_nodes(ax: Axes, places: dict[str, Array]) -> dict[str, Any]:
    """Draw the nodes, and return the boxes at which their edges stop."""
    named = len(places) <= MOST_NAMED_NODES
    points = np.array(list(places.values()))
    ax.scatter(points[:, 0], points[:, 1], s=0 if named else 8, color=MUTED, zorder=3)
    style = {"ha": "center", "va": "center", "size": 10 if len(places) <= 30 else 8, **LITERAL}
    box = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": MUTED}
    boxes = {}
    for node, (x, y) in places.items() if named else ():
        name = textwrap.fill(node, _NAME_WIDTH)
        ax.text(x, y, name, bbox=box, zorder=4, **style)
        # A box has no size until it is drawn, so the arrows stop at an unseen twin drawn before them.
        boxes[node] = ax.text(
            x, y, name, bbox=box | {"alpha": 0}, alpha=0, zorder=1, **style
        ).get_bbox_patch()
    return boxes


def _draw_edges(
    ax: Axes, edges: list[dict[str, Any]], places: dict[str, Array], boxes: dict[str, Any], directed: bool
) -> None:
    from matplotlib.patches import FancyArrowPatch

    pairs = {(edge["source"], edge["target"]) for edge in edges}
    largest = max((abs(edge["weight"]) for edge in edges), default=0) or 1
    boldness = 1 if len(edges) <= 4 * MOST_WEIGHT_LABELS else 0.4
    taken = list(places.values())
    for edge in edges:
        source, target, weight = edge["source"], edge["target"], edge["weight"]
        bend = _BEND if (target, source) in pairs else 0
        width = boldness * (_THINNEST + (_THICKEST - _THINNEST) * abs(weight) / largest)
        color = POSITIVE if weight > 0 else NEGATIVE
        arrow = partial(
            FancyArrowPatch,
            tuple(places[source]),
            tuple(places[target]),
            connectionstyle=f"arc3,rad={bend}",
            patchA=boxes.get(source),
            patchB=boxes.get(target),
            color=color,
            capstyle="butt",
            zorder=2,
        )
        shaft = partial(arrow, arrowstyle="-", shrinkB=8 * boldness if directed else 2)
        if edge.get("anchor", False):
            ax.add_artist(shaft(linewidth=width + 5, color=HIGHLIGHT))
        ax.add_artist(
            shaft(linewidth=width, linestyle="solid" if edge.get("direction_settled", True) else _DASHES)
        )
        if directed:  # the head is drawn apart, so that dashes do not fray it nor weights hide it
            ax.add_artist(
                arrow(arrowstyle="-|>", linewidth=0, mutation_scale=9 + 9 * boldness + 2 * width, zorder=3.5)
            )
        if len(edges) <= MOST_WEIGHT_LABELS:
            taken.append(_label_place(places[source], places[target], bend, np.array(taken)))
            backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}
            x, y = taken[-1]
            text = f"{weight:.2g}" if abs(weight) < 10 else f"{weight:.4g}"
            ax.text(x, y, text, ha="center", va="center", size=8, color=color, bbox=backing, zorder=3)


def _label_place(start: Array, end: Array, bend: float, taken: Array) -> Array:
    """A point on the edge, near its middle and clear of the nodes and labels in `taken`."""
    stops = _LABEL_STOPS[:, None]
    sideways = bend * np.array([end[1] - start[1], start[0] - end[0]])
    points = start + stops * (end - start) + 2 * stops * (1 - stops) * sideways
    room = np.linalg.norm(points[:, None] - taken, axis=2).min(axis=1)
    return points[np.minimum(room, _LABEL_CLEARANCE * np.ptp(taken) / 2).argmax()]


def _draw_legend(ax: Axes, edges: list[dict[str, Any]], directed: bool) -> None:
    from matplotlib.lines import Line2D

    quantity = "weight" if directed else "partial correlation"
    keys: list[tuple[str, bool, dict[str, Any]]] = [
        (f"positive {quantity}", any(edge["weight"] > 0 for edge in edges), {"color": POSITIVE}),
        (f"negative {quantity}", any(edge["weight"] < 0 for edge in edges), {"color": NEGATIVE}),
        ("anchor", any(edge.get("anchor") for edge in edges), {"color": HIGHLIGHT, "linewidth": 6}),
        (
            "direction not settled",
            not all(edge.get("direction_settled", True) for edge in edges),
            {"color": MUTED, "linestyle": _DASHES},
        ),
    ]
    if handles := [Line2D([], [], label=label, **style) for label, occurs, style in keys if occurs]:
        ax.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
