"""The way from a long CSV file to a graph."""

import atexit
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cvxtopo as ct
from examples.benchmarks.race import Contest, Race

N_COLUMNS = 50


def long_file(n_rows):
    precision = ct.simulate.laplacian_precision(ct.simulate.grid(10, N_COLUMNS // 10))
    samples = ct.simulate.observe(precision, range(N_COLUMNS), n_rows, random_state=0).X
    path = Path(tempfile.mkdtemp()) / "samples.csv"
    atexit.register(shutil.rmtree, path.parent)
    header = ",".join(f"sensor{column}" for column in range(N_COLUMNS))
    np.savetxt(path, samples, fmt="%.6g", delimiter=",", header=header, comments="")
    return path, samples[:: n_rows // 100].copy(), precision


def reading(n_rows):
    path, spots, _ = long_file(n_rows)
    return Contest(
        lambda: ct.tables.read_data(path).X.iloc[:: n_rows // 100],
        lambda: pd.read_csv(path).iloc[:: n_rows // 100],
        lambda found: np.abs(found.to_numpy() - spots).max(),
    )


def file_to_graph(n_rows):
    path, _, precision = long_file(n_rows)
    return Contest(
        lambda: ct.GLasso().fit(ct.tables.read_data(path).X).sparse_precision_,
        None,
        lambda found: ct.metrics.jaccard_error(found, precision),
    )


RACES = [
    Race(
        "Reading a CSV file", f"1,000,000 rows × {N_COLUMNS}", partial(reading, 10**6), "pandas.read_csv", 1
    ),
    *(
        Race(
            "Size: CSV file to GLasso graph",
            f"{n_rows:,} rows × {N_COLUMNS}",
            partial(file_to_graph, n_rows),
            measure="Jaccard error",
            warm_up=n_rows < 10**6,
        )
        for n_rows in (10**4, 10**5, 10**6)
    ),
]
