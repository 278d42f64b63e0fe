"""The commands corpus, solve and check, and the Octave example between them."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import cvxtopo as ct
from cvxtopo.cli import main

# The minimiser is (1, 2, 0); with lam doubled it is (1, 1, 0).
LASSO = ct.RowLasso([[3.0, -1.0, 0.0], [0.5, 0.0, -1.0]], {0: 1.0}, 1.0)


def run(command):
    return CliRunner().invoke(main, command.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def _two_problems(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("p", "s"):
        Path(folder).mkdir()
    for name in ("a.json", "b.mat"):
        ct.save(LASSO, f"p/{name}")
    Path("s/a.json").write_text('{"h": [1, 2, 0]}')


@pytest.mark.parametrize("form", ["json", "mat"])
def test_a_corpus_is_written_solved_and_passed(form):
    assert run(f"corpus new/problems --problem RowRobust --format {form}").exit_code == 0
    assert run("solve new/problems -o solved").exit_code == 0
    result = run("check new/problems solved --report report.json")
    report = json.loads(Path("report.json").read_text())
    assert (result.exit_code, report["passed"]) == (0, True)
    assert report["counts"]["pass"] == len(result.stdout.splitlines()) == len(ct.corpus(ct.RowRobust))


def test_one_file_is_solved_and_checked_across_formats():
    assert run("solve p/a.json -o answer.mat --solver admm").exit_code == 0
    assert ct.load("answer.mat").values["h"] == pytest.approx([1, 2, 0])
    assert run("check p/a.json answer.mat").exit_code == 0
    assert run("check p/a.json s").exit_code == 0


@pytest.mark.parametrize(
    ("content", "exit_code", "status", "text"),
    [
        ('{"h": [[1], [2], [0]], "notes": {"by": "me"}}', 0, "pass", "2 pass"),
        (None, 1, "fail", "is missing"),
        ('{"h": [1, 1, 0], "objective": 3.625, "gap": 0}', 1, "fail", "off by a factor of 2"),
        ('{"h": [1, "NaN", 0]}', 1, "fail", "NaN"),
        ('{"h": [1, 2]}', 1, "fail", "shape"),
        ('{"x": [1, 2, 0]}', 1, "fail", "no value for 'h'"),
        ('{"h": [1, 2', 2, "error", "b.json: it is not valid JSON"),
    ],
)
def test_each_verdict_has_its_exit_status_and_its_entry_in_the_report(content, exit_code, status, text):
    if content:
        Path("s/b.json").write_text(content)
    result = run("check p s --report report.json")
    assert result.exit_code == exit_code
    assert text in result.output
    assert [case["status"] for case in json.loads(Path("report.json").read_text())["cases"]] == [
        "pass",
        status,
    ]


def test_a_tolerance_that_cannot_be_certified_exits_with_3():
    assert run("check p/a.json s/a.json --tol 1e-20").exit_code == 3


def test_a_solve_that_cannot_be_certified_exits_with_3(monkeypatch):
    monkeypatch.setattr("cvxtopo.verification.folders.solve_quietly", lambda problem, _: unfinished)
    with pytest.warns(ct.ConvergenceWarning):
        unfinished = ct.solve(LASSO, lambda _: {"h": [1, 0, 0]})
    assert run("solve p/a.json -o out.json").exit_code == 3
    assert not ct.load("out.json").converged


def test_a_corpus_replaces_its_own_files_but_never_a_solution():
    assert [run("corpus p --problem RowLasso").exit_code for _ in range(2)] == [0, 0]
    answer = Path("s/RowLasso-planted-small.json")
    answer.write_text('{"h": [1]}')
    assert run("corpus s --problem RowLasso").exit_code == 2
    assert answer.read_text() == '{"h": [1]}'


def test_a_problem_without_a_minimiser_does_not_stop_the_others():
    ct.save(ct.SparsePrecision(np.ones((2, 2)), 0.0), "p/a-unbounded.json")
    result = run("solve p -o out")
    assert result.exit_code == 2
    assert "a-unbounded.json" in result.stderr
    assert sorted(file.name for file in Path("out").iterdir()) == ["a.json", "b.mat"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve p -o p", "it is an input"),
        ("solve p/a.json -o p/a.json", "it is an input"),
        ("solve p/a.json -o p/b.mat", "it holds a problem"),
        ("check p s --report s/a.json", "it is an input"),
        ("solve p -o out.json", "must be a folder"),
        ("solve p/a.json -o out.txt", ".json or .mat"),
        ("solve p/a.json -o out.json --solver simplex", "no solver 'simplex'"),
        ("check s p", "no field kind"),
        ("check p nowhere", "no folder nowhere"),
        ("check . s", "holds no .json or .mat file"),
        ("check p s --tol nan", "--tol"),
        ("corpus out --problem Lasso", "RowLasso"),
        ("corpus p/a.json", "is a file"),
    ],
)
def test_bad_input_exits_with_2_and_changes_no_file(command, message):
    def everything():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before, result = everything(), run(command)
    assert result.exit_code == 2
    assert message in result.stderr
    assert everything() == before
