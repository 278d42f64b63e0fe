"""Jaccard errors over the slides' table and over other families."""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np
import pandas as pd

from cvxtopo.selection import run_many
from cvxtopo.simulate import SubgraphData
from examples.papers.dilat_cases import PUBLISHED_METHODS, TABLE
from examples.papers.dilat_methods import DEFAULTS, convex_errors, error_of, searched_error

# A column is named "method, tuning".
TUNED = [f"{method}, tuned" for method in PUBLISHED_METHODS]
BY_DEFAULT = [f"{method}, default" for method in PUBLISHED_METHODS]
YARDSTICK, YARDSTICK_BY_ROW = "LV-GGM, tuned", "LV-GGM, tuned by row"
OURS, WITHOUT_SUMMARY = "DiLat-GGM, default", "DiLat-GGM with identity, default"
COMPARED = [YARDSTICK, YARDSTICK_BY_ROW, OURS, WITHOUT_SUMMARY]


def measure(
    case_of: Callable[..., SubgraphData],
    cells: Iterable[tuple[str, float]],
    seeds: int,
    columns: list[str],
    n_jobs: int | None,
) -> pd.DataFrame:
    """Errors in per cent: a line for each row, setting and seed, a column for each method and tuning."""
    keys = [(*cell, seed) for cell, seed in product(cells, range(seeds))]
    found = run_many(_errors, [(case_of, key, columns) for key in keys], n_jobs=n_jobs, label="Fitting")
    index = pd.MultiIndex.from_tuples(keys, names=["row", "setting", "seed"])
    results = pd.DataFrame([{column: np.min(line[column]) for column in columns} for line in found], index)
    # One pair of penalties for all seeds of a row and setting, the best on average.
    grids = np.reshape([line[YARDSTICK] for line in found], (len(keys) // seeds, seeds, -1))
    results[YARDSTICK_BY_ROW] = np.concatenate([grid[:, grid.mean(axis=0).argmin()] for grid in grids])
    return 100 * results


def _errors(task: tuple[Callable[..., SubgraphData], tuple, list[str]]) -> dict[str, object]:
    case_of, key, columns = task
    case = case_of(*key)

    def error(method: str, tuning: str) -> object:
        if tuning == "default":
            return error_of(DEFAULTS[method](case), case)
        return (searched_error if method in ("EM-GLasso", "DiLat-GGM") else convex_errors)(method, case)

    return {column: error(*column.split(", ")) for column in columns}


def table_report(results: pd.DataFrame) -> str:
    published = pd.DataFrame({row: TABLE[row][2] for row in results.index.unique("row")}, PUBLISHED_METHODS).T
    published.loc["mean"] = published.mean()
    sections = {
        "As published": published.map("{:.1f}".format),
        "Tuned against the truth": _means(results[TUNED], ["row"]),
        "By default": _means(results[BY_DEFAULT], ["row"]),
        "The default beside LV-GGM": _means(results[COMPARED], ["row"]),
        "The same by eps": _means(results[COMPARED], ["setting"]),
    }
    return _report(sections, results)


def family_report(results: pd.DataFrame) -> str:
    sections = {
        "Other families": _means(results.filter(COMPARED), ["row"]),
        "The same by number of samples": _means(results.filter(COMPARED), ["setting"]),
    }
    return _report(sections, results)


def _report(sections: dict[str, pd.DataFrame], results: pd.DataFrame) -> str:
    lines = [f"## {title}\n\n{_markdown(frame)}\n" for title, frame in sections.items()]
    for other in results.filter(COMPARED).columns.drop(OURS):
        if base := results[other].mean():
            ratio = results[OURS].mean() / base
            spread = _standard_error(results[OURS] - ratio * results[other]) / base
            lines.append(f"Default DiLat-GGM over {other}: {ratio:.2f} ± {spread:.2f}")
    return "\n".join(lines) + "\n"


def _means(results: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    def cell(errors: pd.Series) -> str:
        return f"{errors.mean():.1f} ± {_standard_error(errors):.1f}"

    frame = pd.DataFrame({column: results[column].groupby(by, sort=False).apply(cell) for column in results})
    frame.loc["mean"] = [cell(results[column]) for column in results]
    return frame


def _standard_error(errors: pd.Series) -> float:
    """Of the mean, where only the seeds are random: rows and settings are fixed."""
    cells = errors.groupby(["row", "setting"])
    return float(np.sqrt((cells.var() * cells.size()).sum(min_count=1)) / len(errors))


def _markdown(frame: pd.DataFrame) -> str:
    rows = [["", *frame.columns], ["---"] * (1 + frame.shape[1]), *frame.itertuples()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)
