"""Redo the experiments of the DiLat-GGM slides, and test the default fit on other families.

    python -m examples.papers.dilat_slides OUTPUT [--seeds 10] [--n-jobs 2] [--parts ...] [--quick]

Writes table.md and families.md, every measurement beside them as CSV, networks.png and
sensitivity.png. Needs the `plot` extra.
"""

import argparse
from itertools import product
from pathlib import Path

import pandas as pd

import cvxtopo as ct
from examples.papers import dilat_cases as cases
from examples.papers import dilat_pictures as pictures
from examples.papers import dilat_tables as tables

PARTS = ("table", "families", "networks", "sensitivity")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path, help="folder for the tables and pictures")
    parser.add_argument("--seeds", type=int, default=10, help="repetitions of each measurement")
    parser.add_argument("--n-jobs", type=int, help="worker processes")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="only these parts")
    parser.add_argument("--quick", action="store_true", help="a smoke test: one seed, and few cases")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    folder, n_jobs = options.output, options.n_jobs
    seeds, kept = (1, 1) if options.quick else (options.seeds, None)
    folder.mkdir(parents=True, exist_ok=True)

    if "table" in options.parts:
        cells = list(product(cases.TABLE, cases.EPS_VALUES))[:kept]
        columns = [*tables.TUNED, *tables.BY_DEFAULT, tables.WITHOUT_SUMMARY]
        results = tables.measure(cases.table_case, cells, seeds, columns, n_jobs)
        write(folder / "table", results, tables.table_report(results))
    if "families" in options.parts:
        cells = list(product(cases.FAMILIES, cases.SAMPLE_SIZES))[:kept]
        columns = [tables.YARDSTICK, tables.OURS]
        # Whole turns through the four graphs, where there are that many seeds.
        results = tables.measure(cases.family_case, cells, seeds // 4 * 4 or seeds, columns, n_jobs)
        write(folder / "families", results, tables.family_report(results))
    if "networks" in options.parts:
        ct.plot.save(pictures.networks(5 if options.quick else 7), folder / "networks.png")
    if "sensitivity" in options.parts:
        figure = pictures.sensitivity(seeds, n_jobs, thinning=len(pictures.ALPHAS) if options.quick else 1)
        ct.plot.save(figure, folder / "sensitivity.png")


def write(stem: Path, results: pd.DataFrame, report: str) -> None:
    results.to_csv(stem.with_suffix(".csv"))
    stem.with_suffix(".md").write_text(report, encoding="utf-8")
    print(report)


if __name__ == "__main__":
    main()
