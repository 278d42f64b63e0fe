"""A graph as nodes and arrows."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cvxtopo.arrays import Array
from cvxtopo.errors import InputError, import_extra
from cvxtopo.names import listed
from cvxtopo.plot.canvas import HIGHLIGHT, LITERAL, MUTED, NEGATIVE, POSITIVE, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cvxtopo.graph import Graph

# Past these counts a picture is unreadable, and slow to draw.
MOST_EDGES = 1000
MOST_NAMED_NODES = 120
MOST_WEIGHT_LABELS = 30
_MOST_NODES_ON_A_CIRCLE = 14
_MOST_NODES_FOR_STRESS_LAYOUT = 200
_THINNEST, _THICKEST = 0.6, 3.2
_NAME_WIDTH = 16
# Opposite edges bend apart by this share of their length.
_BEND = 0.14
# Where along an edge its weight may stand, in order of preference.
_LABEL_STOPS = np.array([0.5, 0.42, 0.58, 0.34, 0.66, 0.27, 0.73])
_LABEL_CLEARANCE = 0.2


def network(
    graph: Graph, *, ax: Axes | None = None, positions: Mapping[str, ArrayLike] | None = None
) -> Axes:
    """Colour shows sign and width shows size. Anchors glow, and unsettled directions are dashed."""
    edges = graph.edges.iloc[np.argsort(-graph.edges["weight"].abs().to_numpy(), kind="stable")[:MOST_EDGES]]
    records = edges.to_dict("records")
    if ax is None:
        side = float(np.clip(1.6 * np.sqrt(len(graph.nodes)) + 1.5, 4.5, 13))
        _, (ax,) = panels(1, side, side)
    if positions is None:
        positions = _layout(graph.nodes, [(edge["source"], edge["target"]) for edge in records])
    if unplaced := [node for node in graph.nodes if node not in positions]:
        raise InputError(f"positions lacks {listed(unplaced)}")
    places = {node: np.asarray(positions[node], dtype=float) for node in graph.nodes}
    _draw_edges(ax, records, places, _draw_nodes(ax, places), graph.directed)
    _draw_legend(ax, records, graph.directed)
    shown = "" if len(records) == len(graph.edges) else f"; the {len(records)} strongest are drawn"
    ax.set_title(graph.headline + shown, fontsize=10, color=MUTED)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.1)
    ax.set_axis_off()
    return ax


def _layout(nodes: tuple[str, ...], pairs: list[tuple[str, str]]) -> dict[str, Array]:
    """The same graph always gets the same picture."""
    nx = import_extra("networkx", "plot")
    links = nx.Graph()
    links.add_nodes_from(nodes)
    links.add_edges_from(pairs)
    if len(nodes) <= _MOST_NODES_ON_A_CIRCLE:
        # No edge passes through a node on a circle, and a depth-first order keeps most edges short.
        return nx.circular_layout(list(nx.dfs_preorder_nodes(links)))
    if len(nodes) > _MOST_NODES_FOR_STRESS_LAYOUT:
        linked = links.subgraph(node for node in nodes if links.degree(node))
        ring = nx.circular_layout([node for node in nodes if node not in linked], scale=1.5)
        return ring | nx.spring_layout(linked, seed=0)
    steps = dict(nx.shortest_path_length(links))
    apart = max(max(row.values()) for row in steps.values()) / 2 + 1.5
    distances = {node: dict.fromkeys(nodes, apart) | steps[node] for node in nodes}
    return nx.kamada_kawai_layout(links, dist=distances)


def _draw_nodes(ax: Axes, places: dict[str, Array]) -> dict[str, Any]:
    """Draw the nodes, and return the boxes at which their edges stop."""
    named = len(places) <= MOST_NAMED_NODES
    ax.scatter(*np.transpose(list(places.values())), s=0 if named else 8, color=MUTED, zorder=3)
    if not named:
        return {}
    size = 10 if len(places) <= 30 else 8
    style = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": MUTED}
    return {
        node: ax.text(
            x, y, textwrap.fill(node, _NAME_WIDTH), ha="center", va="center", size=size, bbox=style, **LITERAL
        ).get_bbox_patch()
        for node, (x, y) in places.items()
    }


def _draw_edges(
    ax: Axes, edges: list[dict[str, Any]], places: dict[str, Array], boxes: dict[str, Any], directed: bool
) -> None:
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.patheffects import withStroke

    pairs = {(edge["source"], edge["target"]) for edge in edges}
    largest = max((abs(edge["weight"]) for edge in edges), default=0) or 1
    boldness = 1 if len(edges) <= 4 * MOST_WEIGHT_LABELS else 0.4
    taken = list(places.values())
    for edge in edges:
        source, target, weight = edge["source"], edge["target"], edge["weight"]
        bend = _BEND if (target, source) in pairs else 0
        width = boldness * (_THINNEST + (_THICKEST - _THINNEST) * abs(weight) / largest)
        color = POSITIVE if weight > 0 else NEGATIVE
        arrow = FancyArrowPatch(
            tuple(places[source]),
            tuple(places[target]),
            arrowstyle="-|>" if directed else "-",
            connectionstyle=f"arc3,rad={bend}",
            patchA=boxes.get(source),
            patchB=boxes.get(target),
            mutation_scale=8 + 8 * boldness,
            color=color,
            linewidth=width,
            linestyle="solid" if edge.get("direction_settled", True) else (0, (2, 2)),
            capstyle="butt",
            joinstyle="miter",
            # Arrows are drawn after the boxes, which have no size until then.
            zorder=4 if boxes else 2,
        )
        if edge.get("anchor", False):
            arrow.set_path_effects([withStroke(linewidth=width + 5, foreground=HIGHLIGHT)])
        ax.add_artist(arrow)
        if len(edges) <= MOST_WEIGHT_LABELS:
            taken.append(_label_place(places[source], places[target], bend, np.array(taken)))
            backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}
            x, y = taken[-1]
            text = f"{weight:.2g}" if abs(weight) < 10 else f"{weight:.4g}"
            ax.text(x, y, text, ha="center", va="center", size=8, color=color, bbox=backing, zorder=5)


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
            {"color": MUTED, "linestyle": (0, (2, 2))},
        ),
    ]
    if handles := [Line2D([], [], label=label, **style) for label, occurs, style in keys if occurs]:
        ax.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False)
