"""Imports run one way, and the two paths stay independent."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import cvxtopo as ct

PACKAGE = Path(ct.__file__).parent
LEVELS = {
    "problems": 0,
    "exact": 1,
    "fast": 1,
    "solving": 2,
    "directed": 3,
    "undirected": 3,
    "verification": 3,
    "cli": 4,
}


def imports_of(part):
    for file in [*PACKAGE.glob(f"{part}.py"), *(PACKAGE / part).rglob("*.py")]:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def modules_loaded_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
        .stdout.decode()
        .split()
    )


@pytest.mark.parametrize("part", LEVELS)
def test_a_part_imports_only_from_below(part):
    used = {name.split(".")[1] for name in imports_of(part) if name.startswith("cvxtopo.")}
    assert {other for other in used - {part} if LEVELS.get(other, -1) >= LEVELS[part]} == set()


def test_the_hand_coded_path_never_loads_cvxpy():
    loaded = modules_loaded_by(
        "import cvxtopo as ct\n"
        "for kind in ct.RowLeastSquares, ct.RowLasso, ct.RowRobust, ct.SparsePrecision, ct.DiLatStep:\n"
        "    ct.solve(ct.corpus(kind)[0].problem, 'admm')"
    )
    assert "cvxtopo.fast.logdet_admm" in loaded
    assert "cvxpy" not in loaded


def test_importing_the_package_and_its_command_loads_nothing_heavy():
    loaded = modules_loaded_by("import cvxtopo, cvxtopo.cli")
    assert loaded & {"cvxpy", "numba", "pandas", "scipy", "sklearn", "matplotlib"} == set()


@pytest.mark.parametrize("name", ct.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(ct, name).__doc__
