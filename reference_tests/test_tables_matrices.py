"""Anchors, theta2 and covariances from files."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from cvxtopo import DataWarning, Graph, InputError
from cvxtopo.directed.anchors import known_entries
from cvxtopo.tables import read_anchors, read_covariances, read_graph, read_theta2

NODES = ["flow rate", "007", "=pump"]
THETA = pd.DataFrame([[2.0, -0.5, 0.0], [-0.5, 3.0, 0.25], [0.0, 0.25, 4.0]], NODES, NODES)
# 007 → flow rate weighs 0.5, and flow rate → =pump is forbidden.
KNOWN = np.array([[0, 0.5, np.nan], [np.nan, 0, np.nan], [0, np.nan, 0]])
SPARSE = pd.DataFrame(np.where(np.eye(3), np.nan, KNOWN), NODES, NODES)
EDGES = pd.DataFrame({"source": ["007", "flow rate"], "target": ["flow rate", "=pump"], "weight": [0.5, 0]})


def text(content):
    return lambda path: path.write_text(content, encoding="utf-8")


THETA2_FILES = {
    "labelled.csv": THETA.to_csv,
    "named corner.csv": THETA.rename_axis("node").to_csv,
    "rows in another order.csv": THETA.iloc[::-1].rename(index=str.upper).to_csv,
    "header only.csv": lambda path: THETA.to_csv(path, index=False),
    "bare.csv": lambda path: THETA.to_csv(path, index=False, header=False),
    "pandas defaults.csv": pd.DataFrame(THETA.to_numpy()).to_csv,
    "R csv2.csv": text('"";"V1";"V2";"V3"\n"1";2;-0,5;0\n"2";-0,5;3;0,25\n"3";0;0,25;4\n'),
    "R names.txt": text('"a.b" "c" "d"\n"a b" 2 -0.5 0\n"c" -0.5 3 0.25\n"d" 0 0.25 4\n'),
    "aligned.txt": text(
        "   2.0e+00  -5.0e-01   0.0\n  -5.0e-01   3.0e+00   0.25\n   0.0e+00   2.5e-01   4.0\n"
    ),
    "book.xlsx": THETA.rename(index={"=pump": "p"}, columns={"=pump": "p"}).to_excel,
    "frame.parquet": THETA.to_parquet,
    "array.npy": lambda path: np.save(path, THETA),
    "sparse.mat": lambda path: scipy.io.savemat(
        path, {"X": np.ones((5, 2)), "Theta2": scipy.sparse.csc_array(THETA.to_numpy())}
    ),
}


@pytest.mark.parametrize("name", THETA2_FILES)
def test_theta2_loads_from_every_form(tmp_path, name):
    THETA2_FILES[name](tmp_path / name)
    np.testing.assert_array_equal(read_theta2(tmp_path / name), THETA)


@pytest.mark.parametrize(("content", "expected"), [("2.5", [[2.5]]), ("1,2\n2,5", [[1, 2], [2, 5]])])
def test_a_tiny_bare_matrix_has_no_header(tmp_path, content, expected):
    (tmp_path / "theta2.csv").write_text(content)
    np.testing.assert_array_equal(read_theta2(tmp_path / "theta2.csv"), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1.5,0\n0,1.5\n1,1.5\n", "square matrix, but found 3 rows of 2"),
        ("a,b\n1.5,\n0.5,1.5\n", "row 2, column 'b' has a missing value"),
        (",a,b\na,1.5,0\nc,0,1.5\n", "'b' is not one of 'a', 'c'"),
    ],
)
def test_a_bad_theta2_is_named(tmp_path, content, message):
    (tmp_path / "theta2.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_theta2(tmp_path / "theta2.csv")


ANCHOR_FILES = {
    "table.csv": lambda path: EDGES.to_csv(path, index=False),
    "typed.csv": text("Known links\n\nWeight; To ;FROM;why\n0,5;FLOWRATE;007;manual\n0;=Pump;flow rate;\n"),
    "headerless.csv": text("=pump,=pump,0\n007,flow rate,0.5\nflow rate,=pump,0\n"),
    "own output.csv": Graph(tuple(NODES), EDGES, directed=True).save,
    "own output.xlsx": Graph(tuple(NODES), EDGES, directed=True).save,
    "table.parquet": EDGES.to_parquet,
    "matrix.csv": SPARSE.to_csv,
    "some rows.csv": SPARSE.iloc[[2, 0]].to_csv,
    "adjacency.csv": SPARSE.T.rename_axis("source").to_csv,
    "pandas defaults.csv": pd.DataFrame(SPARSE.to_numpy()).to_csv,
    "bare.txt": lambda path: np.savetxt(path, SPARSE),
    "array.npy": lambda path: np.save(path, SPARSE),
    "array.mat": lambda path: scipy.io.savemat(path, {"A": SPARSE.to_numpy()}),
}


@pytest.mark.filterwarnings("ignore:.*Skipped as titles")
@pytest.mark.parametrize("name", ANCHOR_FILES)
def test_anchors_load_from_every_form(tmp_path, name):
    ANCHOR_FILES[name](tmp_path / name)
    np.testing.assert_array_equal(known_entries(read_anchors(tmp_path / name, NODES), NODES), KNOWN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source,target\n007,=pump\n", "needs the column 'weight'"),
        ("source,target,weight\n007,pumps,1\n", "row 2, column 'target': 'pumps' is not one of"),
        ("source,target,weight\n007,=pump,(high)\n=pump,007,1\n", r"row 2, column 'weight' has '\(high\)'"),
        (",007,=pump\n007,,high\n=pump,0.5,\n", "row 2, column '=pump' has 'high'"),
        ("0.5,0\n0,0.5\n", "or a 3×3 matrix"),
    ],
)
def test_no_anchor_is_lost_silently(tmp_path, content, message):
    (tmp_path / "anchors.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_anchors(tmp_path / "anchors.csv", NODES)


def test_a_skipped_row_of_anchors_is_reported(tmp_path):
    (tmp_path / "anchors.csv").write_text("source,target,weight\n007,=pump,0.5\nflow rate,,\n")
    with pytest.warns(DataWarning, match="Skipped .*: row 3"):
        assert len(read_anchors(tmp_path / "anchors.csv", NODES)) == 1


def test_true_edges_need_no_weights(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\n007,=pump\n")
    graph = read_graph(tmp_path / "edges.csv", NODES, directed=True)
    np.testing.assert_array_equal(graph.adjacency, [[0, 0, 0], [0, 0, 1], [0, 0, 0]])


def test_stacked_covariances_load_from_tables_and_arrays(tmp_path):
    blocks = {"rest": THETA, "task": THETA + np.eye(3), "sleep": 2 * THETA + 1}
    S = np.stack(list(blocks.values()))
    pd.concat(blocks, names=["state", None]).to_csv(tmp_path / "labelled.csv")
    np.savetxt(tmp_path / "bare.csv", S.reshape(-1, 3), delimiter=",")
    np.save(tmp_path / "numpy.npy", S)
    scipy.io.savemat(tmp_path / "matlab.mat", {"R": np.moveaxis(S, 0, 2)})
    for path in tmp_path.iterdir():
        column = "state" if path.stem == "labelled" else None
        np.testing.assert_array_equal(read_covariances(path, segment_column=column).S, S)
    part = read_covariances(tmp_path / "labelled.csv", columns=["=PUMP", "007"])
    assert part.names == ("=pump", "007")
    np.testing.assert_array_equal(part.S, S[:, [2, 1]][:, :, [2, 1]])


@pytest.mark.filterwarnings("error")
def test_a_last_row_without_anchors_is_no_remark(tmp_path):
    (tmp_path / "a.csv").write_text("target,a,b,c\na,,,\nb,0.8,,\nc,,,\n")
    anchors = read_anchors(tmp_path / "a.csv", ["a", "b", "c"])
    assert (anchors.shape, anchors.loc["b", "a"]) == ((3, 3), 0.8)


def test_an_edge_table_with_other_headings_is_told_the_right_ones(tmp_path):
    (tmp_path / "a.csv").write_text("parent,child,weight\na,b,0.8\n")
    with pytest.raises(InputError, match="source, target and weight, not 'parent', 'child'"):
        read_anchors(tmp_path / "a.csv", ["a", "b"])
