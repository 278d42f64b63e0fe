"""The commands `directed`, `undirected` and `simulate`, as a user runs them."""

import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cvxtopo as ct
from cvxtopo.cli import console, main
from cvxtopo.cli.simulate import PLANT

ROOT = Path(__file__).parents[1]
TRUE_WEIGHTS = {(source, target): weight for source, target, weight in PLANT}
PLANT_BY_CONDITION = "directed plant.csv --segment-column condition"


def run(command, status=0):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def weights(result):
    return pd.read_csv(io.StringIO(result.stdout), index_col=[0, 1])["weight"].to_dict()


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    run(f"simulate {folder}/plant.csv")
    run(f"simulate {folder}/grid.csv --undirected --rows 1000")
    return folder


@pytest.fixture(autouse=True)
def _among_the_examples(examples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "work"))


def test_the_example_is_recovered_by_default():
    result = run(f"{PLANT_BY_CONDITION} --truth plant_edges.csv")
    assert weights(result) == pytest.approx(TRUE_WEIGHTS, abs=0.05)
    assert "LikelihoodSEM: 7 directed edges" in result.stderr
    assert "7 of 7 edges found, and 0 false" in result.stderr


@pytest.mark.parametrize(
    "options",
    ["jdsem --solver admm", "sparse-jdsem --lam 0.001", "RobustJDSEM --lam 0.01 --tol 0.01", "CPSEM"],
)
def test_each_directed_method_finds_the_strong_edges(options):
    found = weights(run(f"{PLANT_BY_CONDITION} --method {options}"))
    assert {edge for edge, weight in found.items() if abs(weight) > 0.2} == set(TRUE_WEIGHTS)


@pytest.mark.parametrize(
    ("command", "method"),
    [
        (f"{PLANT_BY_CONDITION} --solver admm", "JDSEM"),
        (f"{PLANT_BY_CONDITION} --solver admm --lam 0.01", "SparseJDSEM"),
        (f"{PLANT_BY_CONDITION} --solver fast", "LikelihoodSEM"),
        ("undirected plant.csv --alpha 0.1 --beta 1", "LVGGM"),
    ],
)
def test_an_option_that_the_default_lacks_chooses_the_method(command, method):
    said = run(f"{command} --columns valve flow pump").stderr
    assert f"\n{method}: " in said
    assert (f"The method is {method}," in said) == (method != "LikelihoodSEM")


def test_the_options_for_ranking_reach_the_estimator():
    plant = pd.read_csv("plant.csv")
    fit = ct.LikelihoodSEM(confounder="unweighted", robust=False, z_threshold=0)
    fit.fit(plant[["valve", "flow", "pump"]], segments=plant["condition"])
    options = "--columns valve flow pump --unweighted-confounder --no-robust --z-threshold 0"
    expected = fit.graph_.edges.set_index(["source", "target"])["weight"].to_dict()
    assert weights(run(f"{PLANT_BY_CONDITION} {options}")) == pytest.approx(expected)


def test_windows_start_at_the_oldest_row():
    plant = pd.read_csv("plant.csv").set_axis(pd.date_range("2001-01-01", periods=5000))
    plant[::-1].to_csv("newest_first.csv")
    forwards, backwards = (
        run(f"directed {file}.csv --window 490 --method jdsem") for file in ("plant", "newest_first")
    )
    assert weights(backwards) == pytest.approx(weights(forwards))


def test_sem_reads_its_inputs():
    data = ct.simulate.sem_data([[0, 0], [0.5, 0]], 1, 200, random_state=0)
    pd.DataFrame(data.X, columns=["a", "b"]).to_csv("y.csv")
    pd.DataFrame(data.inputs, columns=["A", "B"])[["B", "A"]].to_csv("x.csv")
    assert weights(run("directed y.csv --method sem --inputs x.csv")) == pytest.approx(
        {("a", "b"): 0.5}, abs=0.02
    )


def test_anchors_are_honoured():
    Path("known.csv").write_text("Source;Target;Weight\nVALVE;flow;0,75\nflow;pressure;0\n")
    result = run(f"{PLANT_BY_CONDITION} --method jdsem --anchors known.csv --complete Flow")
    found = weights(result)
    assert {edge: weight for edge, weight in found.items() if edge[1] == "flow"} == {("valve", "flow"): 0.75}
    assert ("flow", "pressure") not in found
    assert "known edges: 1 (first: valve -> flow); forbidden: 1" in result.stderr


def test_the_last_short_window_and_the_other_columns_are_reported():
    said = run("directed plant.csv --window 490 --method jdsem").stderr
    assert "Not nodes: 'condition'" in said
    assert "The last 100 rows" in said


def test_bootstrap_adds_frequencies():
    result = run(f"{PLANT_BY_CONDITION} --columns valve pump flow --bootstrap 3")
    assert pd.read_csv(io.StringIO(result.stdout))["frequency"].tolist() == [1, 1]


def test_covariances_give_the_result_of_their_samples():
    plant, grid = pd.read_csv("plant.csv"), pd.read_csv("grid.csv")
    plant.groupby("condition", sort=False).cov(ddof=0).to_csv("R.csv")
    grid.cov(ddof=0).to_csv("S.csv")
    assert weights(run("directed R.csv --covariance --n-samples 500 --method jdsem")) == pytest.approx(
        weights(run(f"{PLANT_BY_CONDITION} --method jdsem")), abs=1e-6
    )
    assert weights(run("undirected S.csv --covariance --n-samples 1000 --alpha 0.2")) == pytest.approx(
        weights(run("undirected grid.csv --alpha 0.2")), abs=1e-6
    )
    assert "or --covariance on the command line" in (run("undirected S.csv --alpha 0.2").stderr)


@pytest.mark.parametrize("way", ["drop", "pairwise"])
def test_missing_values_need_a_choice(way):
    plant = pd.read_csv("plant.csv")
    plant.loc[5::100, "pump"] = np.nan
    plant.to_csv("plant.csv", index=False)
    assert "row 7, column 'pump' has a missing value" in run(PLANT_BY_CONDITION, 2).stderr
    found = weights(run(f"{PLANT_BY_CONDITION} --missing {way}"))
    assert {edge: found.get(edge) for edge in TRUE_WEIGHTS} == pytest.approx(TRUE_WEIGHTS, abs=0.05)


@pytest.mark.parametrize(
    ("options", "method"), [("", "GLasso"), ("--theta2 grid_theta2.csv --alpha 0.1 --beta 0.5", "DiLatGGM")]
)
def test_theta2_chooses_the_undirected_method(options, method):
    said = run(f"undirected grid.csv {options} --truth grid_edges.csv").stderr
    assert f"\n{method}: " in said
    assert "17 of 17 edges found" in said


@pytest.mark.parametrize(
    "words",
    ["grid.csv --columns A1 A2 B1", "--columns a1,a2,b1 grid.csv", "--columns A1 --columns A2, B1 grid.csv"],
)
def test_columns_take_spaces_or_commas(words):
    assert "3 nodes: 'A1', 'A2', 'B1'." in run(f"undirected {words} --alpha 0.1").stderr


@pytest.mark.parametrize("kind", ["network", "heat-map", "convergence", "path"])
def test_files_take_the_place_of_standard_output(kind):
    result = run(f"undirected grid.csv --columns A1 A2 A3 -o e.json --plot p.png --plot-kind {kind}")
    assert result.stdout == ""
    assert json.loads(Path("e.json").read_text())["nodes"] == ["A1", "A2", "A3"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_an_unconverged_fit_gives_its_edges_and_status_3():
    result = run("undirected grid.csv --alpha 0.05 --solver admm --max-iter 2", 3)
    assert weights(result)
    assert "\nWarning: GLasso did not converge" in result.stderr


MISTAKES = {
    "undirected nowhere.csv": "nowhere.csv: there is no such file",
    "undirected .": "is a folder",
    "undirected grid.csv -o grid.csv": "it is an input",
    "undirected grid.csv --theta2 grid_theta2.csv -o ./grid_theta2.csv": "it is an input",
    "undirected grid.csv -o nowhere/edges.csv": "there is no folder",
    "undirected grid.csv -o edges.doc": "the formats are",
    "undirected grid.csv --plot picture.doc": "must end in .png",
    "undirected grid.csv --method glasso --beta 1": "not apply to GLasso; it is for --method DiLatGGM, LVGGM",
    "undirected grid.csv --alpha 1 --selection cv": "--selection has nothing to choose",
    "undirected grid.csv --method dilatggm": "needs --theta2",
    "undirected grid.csv --method lasso": "'lasso' is not one of",
    "undirected grid.csv --alpha -1": "alpha",
    "undirected grid.csv --alpha 1 --solver mosek": "no solver 'mosek'",
    "undirected grid.csv --covariance": "--n-samples",
    "undirected grid.csv --covariance --n-samples 9 --correlation kendall": "needs complete samples",
    "undirected grid.csv --log-returns": "needs prices above 0",
    "directed plant.csv": "--segment-column NAME",
    "directed plant.csv --window 100 --segment-column condition": "only one of",
    "directed plant.csv --window 9000": "longer than the data",
    "directed plant.csv --segment-column run": "'run' is not one of 'condition'",
    f"{PLANT_BY_CONDITION} --method likelihoodsem --lam 1": "--lam does not apply to LikelihoodSEM",
    f"{PLANT_BY_CONDITION} --method jdsem --bootstrap 5": "--bootstrap does not apply to JDSEM",
    "directed grid.csv --one-segment": "direction",
    "simulate plant.csv --random-state 1": "plant.csv exists and holds other data",
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_is_explained_and_changes_nothing(command):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(command, 2)
    assert MISTAKES[command] in result.stderr.splitlines()[-1]
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("module", "options", "extra"),
    [("matplotlib", "--plot p.png", "plot"), ("networkx", "-o g.graphml", "graph")],
)
def test_a_missing_extra_is_named_before_the_data_are_read(monkeypatch, module, options, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"'{extra}' extra" in run(f"undirected nowhere.csv {options}", 2).stderr


def test_ctrl_c_writes_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ct.GLasso, "fit", interrupt)
    assert run("undirected grid.csv -o edges.csv", 130).stderr.endswith("Interrupted.\n")
    assert not Path("edges.csv").exists()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    screen = io.StringIO()
    monkeypatch.setattr(screen, "isatty", lambda: terminal)
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(console, "SECONDS_BEFORE_A_BAR", 0)
    main(f"{PLANT_BY_CONDITION} --columns valve flow --bootstrap 2".split(), standalone_mode=False)
    assert "LikelihoodSEM: 1 directed" in screen.getvalue()
    assert ("0/2" in screen.getvalue()) == terminal


def test_a_closed_pipe_is_neither_an_error_nor_a_failed_check():
    reader, writer = os.pipe()
    os.close(reader)
    ct.save(ct.RowLeastSquares([[1.0]], {0: 1.0}), "problem.json")
    command = [sys.executable, "-m", "cvxtopo", "check", Path("problem.json").resolve(), "absent.json"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=ROOT)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("page", ["cli.md", "verifying.md"])
def test_the_manuals_shell_examples_run(page, tmp_path, monkeypatch):
    blocks = re.findall(
        r"^```sh\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    commands = [shlex.split(line) for block in blocks for line in block.splitlines() if line]
    assert commands
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/octave", tmp_path / "examples/octave").parents[1])
    for program, *arguments in commands:
        if program == "cvxtopo":
            run(" ".join(arguments))
        elif shutil.which(program):
            subprocess.run([program, *arguments], check=True, timeout=300)
        else:
            pytest.skip(f"{program} is not on PATH")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cvxtopo", "directed", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT)
    assert "--segment-column" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("command", main.commands)
def test_the_reference_names_every_option(command):
    reference = (ROOT / "docs" / "cli.md").read_text("utf-8")
    options = [option for option in main.commands[command].params if option.param_type_name == "option"]
    assert options
    for option in options:
        assert any(f"`{flag}" in reference for flag in option.opts + option.secondary_opts), option.name
