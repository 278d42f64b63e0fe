"""Figures 10 to 13 of the JDSEM paper: closing prices of five large companies and four retailers.

No true graph is known. As in the paper, CPSEM's estimate supplies the anchors and stands in for the truth.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import cvxtopo as ct
from examples.papers.jdsem_trials import METHODS, Case, Trial, random_anchors

TICKERS = {"technology": ["XOM", "INTC", "MSFT", "YHOO", "GE"], "retail": ["BONT", "EBAY", "M", "JWN"]}
WINDOWS = (80, 100, 120, 150, 200)
DRAWN_WINDOW = 100
COMPARED = ("JDSEM", "SparseJDSEM", "RobustJDSEM", "CPSEM as published")
# The paper does not describe its outlier. Here one stock is misquoted on this share of the days,
# by this many times the deviation of its price.
MISQUOTED_SHARE = 0.05
MISQUOTE_SIZE = 1.0


def read_groups(path: Path) -> dict[str, pd.DataFrame]:
    return {group: ct.tables.read_data(path, columns=tickers).X for group, tickers in TICKERS.items()}


def draw_networks(groups: dict[str, pd.DataFrame]) -> Figure:
    figure = Figure(figsize=(4 * len(COMPARED), 8), layout="constrained")
    figure.suptitle(f"Figure 10: networks from windows of {DRAWN_WINDOW} days, without anchors")
    for axes, prices in zip(figure.subplots(len(groups), len(COMPARED)), groups.values(), strict=True):
        angles = np.linspace(0, 2 * np.pi, prices.shape[1], endpoint=False)
        circle = dict(zip(prices, np.column_stack([np.sin(angles), np.cos(angles)]), strict=True))
        for ax, method in zip(axes, COMPARED, strict=True):
            graph = METHODS[method](window=DRAWN_WINDOW).fit(prices / prices.std()).graph_
            ct.plot.network(graph, ax=ax, positions=circle).set_title(method)
    return figure


def strongest_links(prices: pd.DataFrame, quick: bool) -> pd.DataFrame:
    """By method and window length, on prices scaled to unit deviation so that weights compare."""

    def strongest(method: str, window: int) -> str:
        edges = METHODS[method](window=window).fit(prices / prices.std()).graph_.edges
        return "none" if edges.empty else f"{edges['source'][0]} → {edges['target'][0]}"

    return pd.DataFrame({window: {m: strongest(m, window) for m in COMPARED} for window in _windows(quick)})


def case(seed: int, *, prices: pd.DataFrame, window: int, misquoted: bool = False) -> Case:
    reference = ct.CPSEM(window=window, standardize=False, threshold=0).fit(prices).A_
    X, rng = prices.to_numpy(copy=True), np.random.default_rng(seed)
    if misquoted:
        stock, hit = rng.integers(X.shape[1]), rng.random(len(X)) < MISQUOTED_SHARE
        X[hit, stock] += rng.normal(0, MISQUOTE_SIZE * X[:, stock].std(), hit.sum())
    return Case(X, window, reference, random_anchors(reference, 2, seed), {"CPSEM": {}})


def trials(groups: dict[str, pd.DataFrame], quick: bool) -> Iterator[Trial]:
    for window in _windows(quick):
        for figure, (group, prices) in enumerate(groups.items(), 11):
            made = partial(case, prices=prices, window=window)
            for method in COMPARED:
                title = f"run time, {group}, 2 anchors"
                yield Trial(figure, title, method, window, method, made, measure="seconds")
        for misquoted in (True, False):
            made = partial(case, prices=groups["retail"], window=window, misquoted=misquoted)
            for method in ("JDSEM", "RobustJDSEM"):
                curve = f"{method}, {'one stock misquoted' if misquoted else 'clean prices'}"
                yield Trial(13, "retail, against CPSEM on clean prices", curve, window, method, made)


def _windows(quick: bool) -> tuple[int, ...]:
    return WINDOWS[:2] if quick else WINDOWS
