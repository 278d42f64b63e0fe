"""Where the nodes of a network go on the page."""

from types import ModuleType
from typing import Any

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.errors import import_extra

_MOST_NODES_ON_A_CIRCLE = 14
_MOST_NODES_FOR_STRESS_LAYOUT = 200
# Rows of squares leave gaps, so the page is this much wider than their area needs.
_PAGE_SLACK = 1.1
_NODE_CLEARANCE = 0.15
# Separates nodes that have the same distances to all others.
_JITTER = 0.05


def arrange(nodes: tuple[str, ...], pairs: list[tuple[str, str]]) -> dict[str, Array]:
    """Positions that span about -1 to 1. The same graph always gets the same picture."""
    nx = import_extra("networkx", "plot")
    links = nx.Graph()
    links.add_nodes_from(nodes)
    links.add_edges_from(pairs)
    if len(nodes) > _MOST_NODES_FOR_STRESS_LAYOUT:
        return _packed(nx, links)
    steps = nx.floyd_warshall_numpy(links, nodes)
    steps[np.isinf(steps)] = steps[np.isfinite(steps)].max() / 2 + 1
    distances = {node: dict(zip(nodes, row, strict=True)) for node, row in zip(nodes, steps, strict=True)}
    start = dict(zip(nodes, _classical_scaling(steps), strict=True))
    places = nx.kamada_kawai_layout(links, dist=distances, pos=start)
    if len(nodes) <= _MOST_NODES_ON_A_CIRCLE and _is_crowded(places, pairs):
        # No edge passes through a node on a circle, and a depth-first order keeps most edges short.
        return nx.circular_layout(list(nx.dfs_preorder_nodes(links)))
    return places


def _packed(nx: ModuleType, links: Any) -> dict[str, Array]:
    """Each connected part in a square whose area follows its size, in rows from the largest down.

    In one layout the small parts would fly off, and leave the large one a blot in the middle.
    """
    order = {node: position for position, node in enumerate(links)}
    parts = sorted((sorted(part, key=order.__getitem__) for part in nx.connected_components(links)), key=len)[
        ::-1
    ]
    width = _PAGE_SLACK * np.sqrt(len(links))
    places: dict[str, Array] = {}
    left = top = height = 0.0
    for part in parts:
        side = np.sqrt(len(part))
        if left + side > width:
            left, top, height = 0.0, top - height, 0.0
        piece = nx.Graph()
        piece.add_nodes_from(part)
        piece.add_edges_from(links.edges(part))
        centre = (left + side / 2, top - side / 2)
        places |= nx.spring_layout(piece, seed=0, scale=(side - 0.5) / 2, center=centre)
        left, height = left + side, max(height, side)
    return nx.rescale_layout_dict(places)


def _is_crowded(places: dict[str, Array], pairs: list[tuple[str, str]]) -> bool:
    """Whether an edge passes close to a node that it does not join."""
    for pair in pairs:
        path = np.linspace(places[pair[0]], places[pair[1]], 20)
        others = (place for node, place in places.items() if node not in pair)
        if any(np.linalg.norm(path - place, axis=1).min() < _NODE_CLEARANCE for place in others):
            return True
    return False


def _classical_scaling(distances: Array) -> Array:
    """Points in the plane with about these distances, widest along x: a start that avoids twists."""
    centring = np.eye(len(distances)) - 1 / len(distances)
    variances, axes = np.linalg.eigh(-centring @ distances**2 @ centring / 2)
    points = (axes * np.sqrt(np.maximum(variances, 0)))[:, :-3:-1]
    return points + _JITTER * np.random.default_rng(0).standard_normal((len(points), 2))
