"""The learned networks, and the sensitivity to alpha, beta and noise in theta2."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import cvxtopo as ct
from cvxtopo.metrics import jaccard_error
from cvxtopo.selection import run_many
from examples.papers.dilat_cases import sensitivity_case, table_case
from examples.papers.dilat_methods import ROUGH, convex_errors, error_of, tuned_glasso, tuned_lvggm

ALPHAS = np.geomspace(0.03, 0.48, 7)
BETAS = np.geomspace(0.1, 1.6, 5)
# σ², in the slides' noise σ² H Hᵀ / n2.
NOISES = (0.001, 0.1, 1.0, 10.0)
RIGHT, FALSE, MISSED, HIDDEN = "#333333", "#d55e00", "#0072b2", "#cccccc"


def networks(side: int) -> Figure:
    case = table_case(f"grid {side}×{side}", 0.1, 0)
    estimators = {
        "GLasso, tuned": tuned_glasso(case),
        "LV-GGM, tuned": tuned_lvggm(case),
        "DiLat-GGM, default": ct.DiLatGGM(case.theta2),
    }
    graphs = {"Truth": case.C} | {name: e.fit(case.X).sparse_precision_ for name, e in estimators.items()}
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    places = np.column_stack(np.divmod(np.arange(side**2), side))
    seen, true = places[case.observed], case.C != 0
    for ax, (name, C) in zip(figure.subplots(1, len(graphs)), graphs.items(), strict=True):
        _draw_pairs(ax, places, ct.simulate.grid(side, side), HIDDEN, "hidden", ":")
        _draw_pairs(ax, seen, (C != 0) & true, RIGHT, "right", "-")
        _draw_pairs(ax, seen, (C != 0) & ~true, FALSE, "false", "-")
        _draw_pairs(ax, seen, (C == 0) & true, MISSED, "missed", "--")
        ax.scatter(*places.T, color=HIDDEN, s=25, zorder=3)
        ax.scatter(*seen.T, color=RIGHT, s=35, zorder=4)
        score = "" if C is case.C else f": error {100 * jaccard_error(C, case.C):.0f}%"
        ax.set(title=name + score, aspect="equal")
        ax.set_axis_off()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def _draw_pairs(ax: Axes, places: np.ndarray, pairs: np.ndarray, color: str, label: str, style: str) -> None:
    ends = places[np.argwhere(np.triu(pairs, 1))]
    broken = np.concatenate([ends, np.full((len(ends), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    ax.plot(*broken.T, color=color, linestyle=style, label=label)


def sensitivity(seeds: int, n_jobs: int | None, *, thinning: int = 1) -> Figure:
    """The slides' model over its penalties; then at its best pair, and the default, under noise."""
    alphas, betas, noises = ALPHAS[::thinning], BETAS[::thinning], NOISES[::thinning]
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    for axes, correlated in zip(figure.subplots(2, 3, sharey=True), (True, False), strict=True):

        def errors(*settings: object, correlated: bool = correlated) -> np.ndarray:
            tasks = [(correlated, *task) for task in product(*settings, range(seeds))]
            found = run_many(_error, tasks, n_jobs=n_jobs, label="Fitting")
            return 100 * np.reshape(found, (*map(len, settings), seeds))

        grid = errors([0.0], alphas, betas)[0]
        a, b = np.unravel_index(grid.mean(axis=2).argmin(), grid.shape[:2])
        for beta, curve in zip(betas, grid.swapaxes(0, 1), strict=True):
            _draw_curve(axes[0], alphas, curve, f"beta {beta:.2g}")
        for alpha, curve in zip(alphas, grid, strict=True):
            _draw_curve(axes[1], betas, curve, f"alpha {alpha:.2g}")
        best = f"alpha {alphas[a]:.2g}, beta {betas[b]:.2g}"
        _draw_curve(axes[2], noises, errors(noises, [alphas[a]], [betas[b]])[:, 0, 0], best)
        _draw_curve(axes[2], noises, errors(noises, [None], [None])[:, 0, 0], "default")
        cases = (sensitivity_case(seed, correlated=correlated) for seed in range(seeds))
        baseline = 100 * np.mean([convex_errors("LV-GGM", case).min() for case in cases])
        axes[2].axhline(baseline, color=RIGHT, linestyle="--", label="LV-GGM, tuned")

        axes[0].set_ylabel(f"{'Correlated' if correlated else 'Independent'} hidden nodes\nJaccard error (%)")
        labels = ("alpha", "beta", "noise σ² in theta2")
        for ax, label, ticks in zip(axes, labels, (alphas, betas, noises), strict=True):
            ax.set(xlabel=label, xscale="log", ylim=(0, 100))
            ax.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
            ax.minorticks_off()
            place = {"loc": "upper left"} if ax is axes[2] else {"loc": "lower left", "ncols": 3}
            ax.legend(frameon=False, fontsize=8, columnspacing=0.8, **place)
            ax.grid(alpha=0.3)
    return figure


def _error(task: tuple[bool, float, float | None, float | None, int]) -> float:
    correlated, noise, alpha, beta, seed = task
    case = sensitivity_case(seed, correlated=correlated, noise=noise)
    return error_of(ct.DiLatGGM(case.theta2, alpha, beta, **({} if alpha is None else ROUGH)), case)


def _draw_curve(ax: Axes, x: object, errors: np.ndarray, label: str) -> None:
    """Means over the seeds, with their standard errors."""
    spread = errors.std(axis=1) / np.sqrt(max(errors.shape[1] - 1, 1))
    ax.errorbar(x, errors.mean(axis=1), spread, marker="o", markersize=3, capsize=2, label=label)
