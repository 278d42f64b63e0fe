"""Redo Figures 2 to 13 of the JDSEM paper, on a generator whose graphs are identifiable.

    python -m examples.papers.jdsem_figures OUTPUT [--stocks PRICES.csv] [--seeds 3] [--n-jobs 2] [--quick]

Writes a picture for each figure, and every measurement to results.csv. Figures 10 to 13 need a table
of daily closing prices with a column for each of the paper's nine tickers. Needs the `plot` and
`tensor` extras.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import cvxtopo as ct
from cvxtopo.selection import run_many
from examples.papers import jdsem_stocks, jdsem_synthetic
from examples.papers.jdsem_trials import Trial, run

MARKERS = "osD^vP*X"


def draw(results: pd.DataFrame, trial: Trial) -> Figure:
    """Medians over the seeds, in a band from the first to the third quartile."""
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    ax = figure.subplots()
    for marker, (curve, points) in zip(MARKERS, results.groupby("curve", sort=False), strict=False):
        low, median, high = (points.groupby("x")[trial.measure].quantile(q) for q in (0.25, 0.5, 0.75))
        (line,) = ax.loglog(median, marker=marker, label=curve)
        ax.fill_between(median.index, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    ticks = sorted(set(results["x"]))
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_xticks([], minor=True)
    ax.set(xlabel=trial.axis, ylabel=trial.measure, title=f"Figure {trial.figure}: {trial.title}")
    ax.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path, help="folder for the pictures and results.csv")
    parser.add_argument(
        "--stocks", type=Path, help="closing prices; without it, Figures 10 to 13 are skipped"
    )
    parser.add_argument("--seeds", type=int, default=3, help="repetitions of each measurement")
    parser.add_argument("--n-jobs", type=int, help="worker processes")
    parser.add_argument("--figures", type=int, nargs="+", default=range(2, 14), help="only these figures")
    parser.add_argument("--quick", action="store_true", help="a smoke test: one seed, and small graphs")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    warnings.simplefilter("ignore", ct.DataWarning)
    warnings.filterwarnings("ignore", "CPSEM", ct.ConvergenceWarning)  # usual from a random start
    options.output.mkdir(parents=True, exist_ok=True)

    trials = list(jdsem_synthetic.trials(options.quick))
    if options.stocks is None:
        print("Figures 10 to 13 need --stocks.")
    else:
        try:
            groups = jdsem_stocks.read_groups(options.stocks)
        except (ct.InputError, OSError) as error:
            parser.error(str(error))
        trials += jdsem_stocks.trials(groups, options.quick)
        if 10 in options.figures:
            jdsem_stocks.draw_networks(groups).savefig(options.output / "figure10.png", dpi=110)
            links = jdsem_stocks.strongest_links(groups["retail"], options.quick)
            print(f"\nFigure 10: the strongest link among retailers\n{links.to_string()}")

    tables = []
    for number in sorted({trial.figure for trial in trials} & set(options.figures)):
        own = [trial for trial in trials if trial.figure == number]
        tasks = [(trial, seed) for trial in own for seed in range(1 if options.quick else options.seeds)]
        table = pd.DataFrame(run_many(run, tasks, n_jobs=options.n_jobs, label=f"Figure {number}"))
        draw(table, own[0]).savefig(options.output / f"figure{number:02}.png", dpi=110)
        medians = table.pivot_table(own[0].measure, "curve", "x", aggfunc="median", sort=False)
        print(f"\nFigure {number}: {own[0].title}; median {own[0].measure} by {own[0].axis}")
        print(
            medians.rename_axis(index=None, columns=None).to_string(float_format="{:.2g}".format), flush=True
        )
        tables.append(table)
        pd.concat(tables).to_csv(options.output / "results.csv", index=False)


if __name__ == "__main__":
    main()
