"""`cvxtopo simulate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from cvxtopo.cli.console import tell
from cvxtopo.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from cvxtopo.graph import Graph

# Source, target and weight; cooling, pressure and temperature form a loop.
PLANT = (
    ("valve", "flow", 0.8),
    ("pump", "flow", 0.6),
    ("flow", "pressure", 0.7),
    ("pressure", "temperature", 0.5),
    ("temperature", "cooling", 0.6),
    ("cooling", "pressure", -0.4),
    ("pump", "vibration", 0.5),
)
CONDITIONS = 10
# Stations on a grid, of which the last row is hidden.
GRID_SIDE = 4


@click.command(no_args_is_help=True)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--undirected", is_flag=True, help="A grid with hidden nodes; also writes NAME_theta2.csv.")
@click.option("--rows", type=click.IntRange(100, 10**6), default=5000, metavar="N", help="[default: 5000]")
@click.option("--random-state", type=click.IntRange(min=0), default=0, metavar="N", help="[default: 0]")
def simulate(file: Path, undirected: bool, rows: int, random_state: int) -> None:
    """Write example data and its true edges.

    For the FILE NAME.csv, the edges go to NAME_edges.csv. The default is
    a plant of seven sensors with a feedback loop, run under ten conditions.
    """
    from cvxtopo.export import delimited
    from cvxtopo.output import check_destination, whole_file

    if file.suffix.lower() != ".csv":
        raise InputError(f"cannot write {file}: the name must end in .csv")
    frames, truth = (_grid if undirected else _plant)(rows, random_state)
    contents = {
        ending: frame.to_csv(index=False, float_format="%.6g", lineterminator="\n").encode()
        for ending, frame in frames.items()
    }
    contents["_edges"] = delimited(truth)
    files = {file.with_stem(file.stem + ending): content for ending, content in contents.items()}
    for path, content in files.items():
        check_destination(path)
        # A slip of the command's name must not cost someone their measurements.
        if path.is_file() and path.read_bytes() != content:
            raise InputError(f"{path} exists and holds other data; remove it or choose another name")
    for path, content in files.items():
        with whole_file(path) as output:
            output.write(content)
    tell(f"Wrote {', '.join(map(str, files))}. {truth.headline}.")


def _plant(rows: int, random_state: int) -> tuple[dict[str, pd.DataFrame], Graph]:
    import numpy as np
    import pandas as pd

    from cvxtopo.graph import Graph
    from cvxtopo.simulate import sem_data

    nodes = tuple(dict.fromkeys(node for edge in PLANT for node in edge[:2]))
    truth = Graph(nodes, pd.DataFrame(PLANT, columns=["source", "target", "weight"]), directed=True)
    lengths = np.bincount(np.arange(rows) % CONDITIONS).tolist()
    data = sem_data(truth.adjacency.T, CONDITIONS, lengths, random_state=random_state)
    frame = pd.DataFrame(data.X, columns=nodes)
    frame.insert(0, "condition", [f"run{segment + 1}" for segment in data.segments])
    return {"": frame}, truth


def _grid(rows: int, random_state: int) -> tuple[dict[str, pd.DataFrame], Graph]:
    import pandas as pd

    from cvxtopo.graph import Graph
    from cvxtopo.simulate import grid, laplacian_precision, observe
    from cvxtopo.undirected.fit import partial_correlations

    names = [f"{chr(ord('A') + row)}{column + 1}" for row in range(GRID_SIDE) for column in range(GRID_SIDE)]
    seen, hidden = names[:-GRID_SIDE], names[-GRID_SIDE:]
    precision = laplacian_precision(grid(GRID_SIDE, GRID_SIDE))
    data = observe(precision, range(len(seen)), rows, random_state=random_state)
    frames = {"": pd.DataFrame(data.X, columns=seen), "_theta2": pd.DataFrame(data.theta2, columns=hidden)}
    return frames, Graph.from_matrix(partial_correlations(data.C), seen, directed=False)
