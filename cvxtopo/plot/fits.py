"""How a fit went: its iterates, and the penalties that it tried."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cvxtopo.errors import InputError
from cvxtopo.plot.canvas import MUTED, NEGATIVE, POSITIVE, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANEL = (4.6, 3.5)
_MOST_MARKED_POINTS = 40
# A path that spans less than this ratio has too few powers of ten to label.
_WIDE_PATH = 100


def convergence(estimator: Any) -> Figure:
    """The objective per outer iteration, beside the stationarity residual and the certified gap."""
    history = _fitted(estimator, "history_", "fit it first")
    figure, (left, right) = panels(2, *_PANEL)
    steps = np.arange(len(history))
    marker = "o" if len(history) <= _MOST_MARKED_POINTS else None
    left.plot(steps, history["objective"], color=POSITIVE, marker=marker, markersize=4)
    left.set(ylabel="objective")
    residuals = (("stationarity", "stationarity", POSITIVE), ("gap", "certified gap", NEGATIVE))
    for column, label, color in residuals:
        if column in history and history[column].notna().any():
            # An exact zero has no place on a log scale; it is drawn at the rounding error.
            values = history[column].clip(lower=np.finfo(float).eps)
            right.semilogy(steps, values, color=color, marker=marker, markersize=4, label=label)
    if right.lines:
        right.legend(frameon=False)
    right.set(ylabel="distance from optimality")
    for ax in (left, right):
        ax.set(xlabel="iteration")
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        _tidy(ax)
    ending = "converged" if estimator.converged_ else "did not converge"
    figure.suptitle(f"{type(estimator).__name__} {ending}")
    return figure


def penalty_path(estimator: Any) -> Figure:
    """The number of edges and the selection score along the penalties tried, with the choice marked."""
    advice = "it scanned no penalties. That needs lam left open, or a selection such as 'ebic'"
    path = _fitted(estimator, "path_", advice)
    penalty, *others = [name for name in ("alpha", "lam", "beta") if name in path]
    figure, axes = panels(2, *_PANEL)
    lines = list(path.groupby(others[0])) if others else [(None, path)]
    # Where the second penalty follows the first, the points form one line.
    lines = lines if len(lines) < len(path) else [(None, path)]
    chosen = path[path["chosen"]]

    from matplotlib import colormaps
    from matplotlib.ticker import LogLocator

    colors = colormaps["viridis"](np.linspace(0, 0.85, len(lines))) if len(lines) > 1 else [POSITIVE]
    for ax, column, label in zip(axes, ("n_edges", "score"), ("edges", "selection score"), strict=True):
        for (value, line), color in zip(lines, colors, strict=True):
            name = "_" if value is None else f"{others[0]} = {value:.2g}"
            ax.plot(penalty, column, data=line.sort_values(penalty), color=color, marker=".", label=name)
        ring: dict[str, Any] = {
            "s": 130,
            "facecolors": "none",
            "edgecolors": NEGATIVE,
            "linewidths": 2,
            "zorder": 3,
        }
        ax.scatter(chosen[penalty], chosen[column], label="chosen", **ring)
        ax.set(xlabel=penalty, ylabel=label, xscale="log" if (path[penalty] > 0).all() else "linear")
        ax.xaxis.set_major_formatter("{x:g}")
        if 0 < path[penalty].max() < _WIDE_PATH * path[penalty].min():
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.tick_params(axis="x", which="minor", labelbottom=False)
        _tidy(ax)
    axes[0].locator_params(axis="y", integer=True, min_n_ticks=1)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(f"{type(estimator).__name__}: penalty path")
    return figure


def _fitted(estimator: Any, attribute: str, otherwise: str) -> pd.DataFrame:
    table = getattr(estimator, attribute, None)
    if table is None:
        raise InputError(f"this {type(estimator).__name__} has no {attribute} to plot: {otherwise}")
    return table


def _tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=MUTED, alpha=0.15)
