"""Exchange files: exact round trips, what other languages write, malformed files and stored files."""

import contextlib
import dataclasses
import json
import pickle
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import cvxtopo as ct
from cvxtopo.verification.corpora import PROBLEM_CLASSES

SUFFIXES = (".json", ".mat")
# Files that earlier releases wrote. They are never written again.
STORED = Path(__file__).parent / "exchange_files"

W, S, THETA2 = [[3.0, -1.0, 0.0], [0.5, 0.0, -1.0]], [[1.0, 0.6], [0.6, 2.0]], [[1.5]]
SMALL = [
    ct.RowLeastSquares(W, {0: 1.0}),
    ct.RowLasso(W, {0: 1.0}, 1.0),
    ct.RowRobust(W, {0: 1.0, 2: -0.1}, 0.25),
    ct.SparsePrecision(S, 0.1),
    ct.LatentPrecision(S, 0.1, 0.05),
    ct.LaplacianPrecision(S, 0.1, penalize_diagonal=True),
    ct.DiLatStep(S, THETA2, 0.1, 0.2, [[0.3], [0.7]], trace_weight=0.01),
]
LASSO_FILE = {
    "version": 1,
    "kind": "RowLasso",
    "W": W,
    "fixed_mask": [1, 0, 0],
    "fixed_values": [1, 0, 0],
    "lam": 1,
}


def assert_same(first, second):
    if dataclasses.is_dataclass(first):
        assert type(first) is type(second)
        for field in dataclasses.fields(first):
            if field.name not in ("state", "penalize_diagonal"):
                assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, Mapping):
        assert set(first) == set(second)
        for name in first:
            assert_same(first[name], second[name])
    elif isinstance(first, np.ndarray):
        assert (first.shape, first.tobytes()) == (second.shape, second.tobytes())
    else:
        assert first == second


def through(item, path):
    ct.save(item, path)
    return ct.load(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kind", PROBLEM_CLASSES)
def test_problems_and_solutions_come_back_bit_for_bit(kind, suffix, tmp_path):
    awkward = ("one", "rescaled", "everything", "planted-small", "trace")
    for case in (case for case in ct.corpus(kind) if any(word in case.name for word in awkward)):
        assert_same(case.problem, through(case.problem, tmp_path / f"problem{suffix}"))
        solution = ct.solve(case.problem, "admm")
        assert_same(solution, through(solution, tmp_path / f"solution{suffix}"))


@given(arrays(float, st.integers(1, 5), elements=st.floats(allow_nan=False)), st.sampled_from(SUFFIXES))
def test_any_double_survives(tmp_path_factory, h, suffix):
    assert_same({"h": h}, through({"h": h}, tmp_path_factory.getbasetemp() / f"doubles{suffix}"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_solutions_without_a_bound_or_a_finite_objective_come_back(suffix, tmp_path):
    changed = ct.solve(ct.model(SMALL[1]))
    with pytest.warns(ct.ConvergenceWarning):
        infeasible = ct.solve(SMALL[1], lambda _: {"h": np.zeros(3)})
    assert (changed.lower_bound, infeasible.objective) == (None, np.inf)
    for solution in (changed, infeasible):
        assert_same(solution, through(solution, tmp_path / f"solution{suffix}"))


def test_json_is_strict_and_lists_rows(tmp_path):
    ct.save({"B": np.array([[1, np.nan, 3], [-np.inf, 5, 6]])}, tmp_path / "B.json")
    assert json.loads((tmp_path / "B.json").read_text())["B"] == [[1, "NaN", 3], ["-Inf", 5, 6]]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_of_version_1_still_open(suffix):
    for problem in SMALL:
        assert_same(problem, ct.load(STORED / f"v1-{type(problem).__name__}{suffix}"))
    solution = ct.load(STORED / f"v1-Solution{suffix}")
    assert solution.converged
    assert solution.objective == pytest.approx(3.625)
    assert solution.values["h"] == pytest.approx([1, 2, 0])
    assert_same({"h": np.array([1.0, 2, 0])}, ct.load(STORED / f"v1-Values{suffix}"))


@pytest.mark.parametrize("writer", ["octave.json", "octave.mat", "r.json"])
def test_files_as_octave_and_r_wrote_them_open(writer):
    """Each stored file was read by that program and written again: by jsonencode, save, and jsonlite."""
    program, suffix = writer.split(".")
    for problem in (SMALL[1], SMALL[-1]):
        assert_same(problem, ct.load(STORED / f"{program}-{type(problem).__name__}.{suffix}"))


def test_matlabs_types_and_shapes_are_accepted(tmp_path):
    fields = LASSO_FILE | {
        "W": scipy.sparse.csc_matrix(W),
        "fixed_mask": np.array([[1.0], [0], [0]]),
        "fixed_values": np.array([[1, np.nan, np.nan]], dtype=np.float32),
        "lam": np.array([[1]], dtype=np.int32),
        "leftover": np.array([1, "cell"], dtype=object),
    }
    for content in (fields, {"problem": fields}):
        scipy.io.savemat(tmp_path / "p.mat", content, do_compression=True)
        assert_same(SMALL[1], ct.load(tmp_path / "p.mat"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"h": [[1], [2]]}', {"h": [1, 2]}),
        ('{"h": [[1, 2]], "seconds": 0.1, "method": "mine"}', {"h": [1, 2]}),
        ('{"h": [1, null, "NA", "Inf"]}', {"h": [1, np.nan, np.nan, np.inf]}),
        ('{"C": [[1, 0], [0, 1]], "B": [3, 4]}', {"C": np.eye(2), "B": [[3], [4]]}),
        ('{"C": 2, "B": [3, 4]}', {"C": [[2]], "B": [[3, 4]]}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bare_answer_gets_its_axes_back(text, expected, encoding, tmp_path):
    (tmp_path / "a.json").write_text(text, encoding=encoding)
    loaded = ct.load(tmp_path / "a.json")
    assert set(loaded) == set(expected)
    for name, value in expected.items():
        np.testing.assert_array_equal(loaded[name], np.array(value, dtype=float), strict=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"version": None}, "no field version"),
        ({"kind": "Lasso"}, "problem classes"),
        ({"kind": 3}, "piece of text"),
        ({"lam": None}, "no field lam"),
        ({"lam": [1, 2]}, "one number"),
        ({"lam": -1}, "at least 0"),
        ({"lam": 10**400}, "real numbers"),
        ({"W": [[1, 2, 3], [4, 5]]}, "real numbers"),
        ({"W": [3, -1, 0, 0.5, 0, -1]}, "each column of W"),
        ({"W": np.transpose(W).tolist()}, "each column of W"),
        ({"fixed_values": [1]}, "each column of W"),
        ({"fixed_mask": [1, 2, 3]}, "not a list of indices"),
        ({"kind": "SparsePrecision", "S": S, "alpha": 0.1}, "whole matrix of weights"),
    ],
)
def test_a_malformed_problem_names_the_file_and_the_cause(changes, message, tmp_path):
    fields = {name: value for name, value in (LASSO_FILE | changes).items() if value is not None}
    (tmp_path / "bad.json").write_text(json.dumps(fields))
    with pytest.raises(ct.InputError, match=rf"bad\.json: .*{message}"):
        ct.load(tmp_path / "bad.json")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", b"", "not valid JSON"),
        ("a.json", b"[1, 2]", "one JSON object"),
        ("a.json", b'{"h": [1], "h": [2]}', "appears twice"),
        ("a.json", pickle.dumps(Trap()), "not valid JSON"),
        ("a.mat", pickle.dumps(Trap()), "-v7"),
        ("a.pkl", pickle.dumps(Trap()), ".json or .mat"),
        ("a.mat", b"# Created by Octave\n# name: h\n# type: scalar\n1\n" * 5, "Octave's default is text"),
        ("a.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM", "-v7.3 is HDF5"),
        ("a.mat", (STORED / "v1-RowLasso.mat").read_bytes()[:-20], "-v7"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_sort_is_refused(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ct.InputError, match=message):
        ct.load(tmp_path / name)


def test_a_mat_file_with_one_wrong_byte_is_never_misread(tmp_path):
    ct.save({"h": [0.1, 0.2, 0.3]}, path := tmp_path / "a.mat")
    content = path.read_bytes()
    for position in range(len(content) - 30, len(content)):
        path.write_bytes(content[:position] + bytes([content[position] ^ 0x55]) + content[position + 1 :])
        with contextlib.suppress(ct.InputError):
            assert ct.load(path)["h"].tolist() == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(("item", "name"), [(SMALL[0], "p.txt"), ("text", "p.json"), ({"gap": [1]}, "p.mat")])
def test_what_cannot_be_saved_leaves_no_file(item, name, tmp_path):
    with pytest.raises(ct.InputError):
        ct.save(item, tmp_path / name)
    assert not list(tmp_path.iterdir())
