"""Graphs as files, at the prompt and as pictures."""

import csv
import json
import os
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import same_color
from matplotlib.patches import FancyArrowPatch

import cvxtopo as ct
from cvxtopo.errors import MissingExtraError
from cvxtopo.output import escaped, unescaped, whole_file
from cvxtopo.plot.arrangement import arrange
from cvxtopo.plot.canvas import HIGHLIGHT, NEGATIVE, POSITIVE

NODES = ("=1+1", "$x_1$ \\bad{$", 'Größe, "<b>"', "007", "alone")
WEIGHTS = np.zeros((5, 5))
WEIGHTS[0, 1], WEIGHTS[1, 2], WEIGHTS[3, 0] = 0.1 + 0.2, -0.7, 0.2
GRAPH = ct.Graph.from_matrix(
    WEIGHTS,
    NODES,
    directed=True,
    standard_error=np.where(WEIGHTS < 0, np.nan, 0.01),
    anchor=WEIGHTS < 0,
    direction_settled=WEIGHTS != 0.2,
)
EDGES = [(NODES[1], NODES[2], -0.7), (NODES[0], NODES[1], 0.1 + 0.2), (NODES[3], NODES[0], 0.2)]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def interrupted():
        with whole_file(tmp_path / "edges.csv") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "edges.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_recognised_under_another_name(tmp_path, link):
    (tmp_path / "data.csv").write_text("data")
    link(tmp_path / "data.csv", tmp_path / "other.csv")
    with pytest.raises(ct.InputError, match="it is an input"):
        whole_file(tmp_path / "other.csv", inputs=[tmp_path / "data.csv"]).__enter__()


@given(st.text("'=+-@ \ta", max_size=4))
def test_escaping_is_reversible_and_leaves_no_formula(name):
    assert unescaped(escaped(name)) == name
    assert not escaped(name).lstrip().startswith(tuple("=+-@"))


def test_csv_keeps_every_digit_and_holds_no_formula(tmp_path):
    GRAPH.save(tmp_path / "edges.csv")
    rows = csv.DictReader((tmp_path / "edges.csv").read_text("utf-8").splitlines())
    found = [(row["source"], row["target"], float(row["weight"])) for row in rows]
    assert found == [EDGES[0], ("'=1+1", *EDGES[1][1:]), ("007", "'=1+1", 0.2)]


def test_json_is_strict_and_keeps_names(tmp_path):
    GRAPH.save(tmp_path / "edges.json")
    document = json.loads((tmp_path / "edges.json").read_bytes(), parse_constant=pytest.fail)
    assert (document["directed"], tuple(document["nodes"])) == (True, NODES)
    assert [(edge["source"], edge["target"], edge["weight"]) for edge in document["edges"]] == EDGES
    assert document["edges"][0]["anchor"] is True


def test_graphml_reads_back_with_its_lone_node(tmp_path):
    GRAPH.save(tmp_path / "graph.graphml")
    network = nx.read_graphml(tmp_path / "graph.graphml")
    assert tuple(network) == NODES
    assert set(network.edges(data="weight")) == set(EDGES)


def test_a_workbook_stores_names_as_text(tmp_path):
    GRAPH.save(tmp_path / "edges.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "edges.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(edge[0], "s") for edge in EDGES]


@pytest.mark.parametrize("directed", [True, False])
def test_networkx_and_adjacency_agree(directed):
    weights = WEIGHTS if directed else WEIGHTS + WEIGHTS.T
    graph = ct.Graph.from_matrix(weights, NODES, directed=directed)
    np.testing.assert_array_equal(nx.to_numpy_array(graph.to_networkx(), NODES), weights)
    np.testing.assert_array_equal(graph.adjacency, weights)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    with pytest.raises(MissingExtraError, match="'graph' extra"):
        GRAPH.to_networkx()


def test_summaries_are_short_and_safe():
    dense = ct.Graph.from_matrix(np.ones((9, 9)), list("abcdefghi"), directed=False)
    assert repr(dense).splitlines()[0] == "Undirected graph: 9 nodes, 36 edges"
    assert repr(dense).endswith("and 26 more in .edges")
    assert "&lt;b&gt;" in GRAPH._repr_html_()


def test_the_network_shows_direction_sign_anchors_and_doubt():
    positions = {node: (index, index**2) for index, node in enumerate(NODES)}
    arrows = [
        patch for patch in GRAPH.plot(positions=positions).patches if isinstance(patch, FancyArrowPatch)
    ]

    def drawn(source, target):
        return [arrow for arrow in arrows if np.array_equal(arrow._posA_posB, [source, target])]

    (plain, _), (glow, anchor, _), (dashed, _) = (
        drawn((0, 0), (1, 1)),
        drawn((1, 1), (2, 4)),
        drawn((3, 9), (0, 0)),
    )
    assert same_color(
        [arrow.get_edgecolor() for arrow in (plain, glow, anchor)], [POSITIVE, HIGHLIGHT, NEGATIVE]
    )
    assert anchor.get_linewidth() > plain.get_linewidth()
    assert plain.get_linestyle() == "solid" != dashed.get_linestyle()


@pytest.mark.parametrize("draw", [ct.plot.network, ct.plot.heat_map])
def test_names_stay_text_in_a_picture(tmp_path, draw):
    ct.plot.save(draw(GRAPH), tmp_path / "picture.svg")
    assert set(NODES) <= set(ElementTree.parse(tmp_path / "picture.svg").getroot().itertext())


@pytest.mark.parametrize("size", [1, 2, 20, 210])
def test_every_node_gets_its_own_place(size):
    star = np.zeros((size, size))
    star[0, 1 : size // 2] = 1
    ax = ct.Graph.from_matrix(star, [f"n{node}" for node in range(size)], directed=True).plot()
    places = np.asarray(ax.collections[0].get_offsets())
    assert np.isfinite(places).all()
    assert len(np.unique(places.round(3), axis=0)) == size


def test_the_heat_map_marks_false_and_missed_edges():
    truth = WEIGHTS.T.copy()
    truth[1, 0], truth[4, 2] = 0, 0.9
    estimate, true, _ = ct.plot.heat_map(GRAPH, truth=truth).axes
    np.testing.assert_array_equal(estimate.images[0].get_array().filled(0), WEIGHTS.T)
    assert estimate.images[0].get_clim() == true.images[0].get_clim() == (-0.9, 0.9)
    assert [marks.get_offsets().tolist() for marks in estimate.collections] == [[[0, 1]], [[2, 4]]]


def test_fit_plots_show_the_history_and_the_choice():
    samples = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4)).cumsum(axis=1))
    fit = ct.GLasso(selection="ebic").fit(samples)
    objective, residuals = ct.plot.convergence(fit).axes
    np.testing.assert_array_equal(objective.lines[0].get_ydata(), fit.history_["objective"])
    assert [line.get_label() for line in residuals.lines] == ["stationarity", "certified gap"]
    choice = ct.plot.penalty_path(fit).axes[0].collections[0].get_offsets()
    assert choice.tolist() == [[fit.alpha_, len(fit.graph_.edges)]]
    with pytest.raises(ct.InputError, match="scanned no penalties"):
        ct.plot.penalty_path(ct.GLasso(0.1).fit(samples))


def test_stray_nodes_leave_a_large_network_its_room():
    nodes = tuple(map(str, range(300)))
    pairs = [(nodes[k // 2], nodes[k]) for k in range(1, 250)] + [("298", "299")]
    places = np.array(list(map(arrange(nodes, pairs).get, nodes)))
    assert (np.ptp(places[:250], axis=0) > 0.6 * np.ptp(places, axis=0)).all()
    assert len(np.unique(places, axis=0)) == len(nodes)
