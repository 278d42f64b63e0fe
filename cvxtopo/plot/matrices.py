"""A graph as a heat map, beside the truth where that is known."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array, finite_array
from cvxtopo.errors import InputError
from cvxtopo.graph import Graph
from cvxtopo.names import locate
from cvxtopo.plot.canvas import INCHES_PER_LETTER, LITERAL, NEGATIVE, POSITIVE, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NAMED_ROWS = 70


def heat_map(graph: Graph, *, truth: Any = None) -> Figure:
    """Weights with targets as rows, like `A_`, on one colour scale. Wrong edges are marked.

    `truth` is a `Graph`, or an array laid out like `A_` (for undirected graphs, partial correlations).
    """
    matrices = {"Estimate": graph.adjacency.to_numpy().T}
    if truth is not None:
        matrices["Truth"] = _true_weights(truth, graph)
    side = float(np.clip(0.12 * len(graph.nodes) + 3.2, 4.2, 9))
    names = INCHES_PER_LETTER * max(map(len, graph.nodes)) if len(graph.nodes) <= MOST_NAMED_ROWS else 0
    figure, axes = panels(len(matrices), side + (names + 0.8) / len(matrices), side + names)

    from matplotlib.colors import LinearSegmentedColormap

    # Only an absent edge is white: the weakest ones keep a tint.
    stops = [(0, NEGATIVE), (0.5, "#F9E7D9"), (0.5, "#D9EAF4"), (1, POSITIVE)]
    colors = LinearSegmentedColormap.from_list("signed", stops)
    limit = max(np.abs(matrix).max() for matrix in matrices.values()) or 1
    for ax, (title, matrix) in zip(axes, matrices.items(), strict=True):
        image = ax.imshow(np.ma.masked_equal(matrix, 0), cmap=colors, vmin=-limit, vmax=limit)
        ax.set_title(title)
        _name_axes(ax, graph)
        ax.label_outer()
    if truth is not None:
        _mark_mistakes(axes[0], matrices["Estimate"] != 0, matrices["Truth"] != 0, side)
    figure.colorbar(image, ax=axes, shrink=0.7, label="weight" if graph.directed else "partial correlation")
    return figure


def _true_weights(truth: Any, graph: Graph) -> Array:
    if isinstance(truth, Graph):
        order = locate(graph.nodes, truth.nodes, where="truth")
        return truth.adjacency.to_numpy().T[np.ix_(order, order)]
    if isinstance(truth, pd.DataFrame):
        raise InputError(
            "truth must be a Graph or an array laid out like A_, since a frame could be either way"
        )
    weights = finite_array("truth", truth, 2)
    if weights.shape != (len(graph.nodes),) * 2:
        raise InputError(f"truth has shape {weights.shape}, but the graph has {len(graph.nodes)} nodes")
    return weights - np.diag(np.diag(weights))


def _name_axes(ax: Axes, graph: Graph) -> None:
    if graph.directed:
        ax.set(xlabel="source", ylabel="target")
    if len(graph.nodes) <= MOST_NAMED_ROWS:
        size = 9 if len(graph.nodes) <= 25 else 7
        ax.set_xticks(range(len(graph.nodes)), graph.nodes, rotation=90, size=size, **LITERAL)
        ax.set_yticks(range(len(graph.nodes)), graph.nodes, size=size, **LITERAL)


def _mark_mistakes(ax: Axes, found: np.ndarray, true: np.ndarray, side: float) -> None:
    area = max(2.0, min(60.0, (25 * side / len(found)) ** 2))
    false, missed = np.nonzero(found & ~true), np.nonzero(true & ~found)
    ax.scatter(false[1], false[0], s=area, marker="x", color="black", linewidths=0.8)
    ax.scatter(missed[1], missed[0], s=area, facecolors="none", edgecolors="black")
    ax.set_title("Estimate (× false edge, ○ missed edge)")
