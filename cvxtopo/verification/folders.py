"""The work of the commands `corpus`, `solve` and `check`: exchange files, one at a time or by the folder."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cvxtopo import progress
from cvxtopo.errors import InputError, naming
from cvxtopo.output import check_destination, whole_file
from cvxtopo.problems.solution import Solution
from cvxtopo.solving import solve_quietly
from cvxtopo.verification.checking import check
from cvxtopo.verification.corpora import PROBLEM_CLASSES, corpus
from cvxtopo.verification.exchange import VERSION, holds_problem, load_answer, load_problem, save
from cvxtopo.verification.records import SUFFIXES, suffix_of, to_json


def write_corpus(folder: Path, classes: Iterable[str], suffix: str) -> int:
    """Write each case of the named classes, or of all, as CLASS-CASE; return how many."""
    cases = [case for kind in tuple(classes) or PROBLEM_CLASSES for case in corpus(kind)]
    problems = {folder / f"{type(case.problem).__name__}-{case.name}{suffix}": case.problem for case in cases}
    for file in problems:
        # A folder of solutions has the same file names.
        if file.is_file() and not holds_problem(file):
            raise InputError(f"cannot write {file}: it holds something other than a problem")
    _make_folder(folder)
    for file, problem in problems.items():
        save(problem, file)
    return len(problems)


def problem_files(problems: Path) -> list[Path]:
    """One file, or the exchange files in a folder."""
    if not problems.is_dir():
        return [problems]
    if not (files := _exchange_files(problems)):
        raise InputError(f"{problems} holds no .json or .mat file")
    return files


def solve_files(problems: Path, output: Path, solver: str) -> Iterator[tuple[Path, Solution | InputError]]:
    """Solve each problem and save its solution, in a folder under the problem's own file name."""
    files = problem_files(problems)
    by_name = problems.is_dir() or output.is_dir()
    if problems.is_dir():
        if output.suffix.lower() in SUFFIXES and not output.is_dir():
            raise InputError(f"{problems} is a folder, so the output must be a folder too, not {output}")
        _make_folder(output)
    targets = {file: output / file.name if by_name else output for file in files}
    for file, target in targets.items():
        check_destination(target, inputs=[file])
        suffix_of(target)
        if target.is_file() and holds_problem(target):
            raise InputError(f"cannot write {target}: it holds a problem; choose another name")
    for file in progress.track(files, "solving", len(files)):
        try:
            solution = _solve(file, solver)
        except InputError as error:
            yield file, error
        else:
            save(solution, targets[file], inputs=files)
            yield file, solution


def pair_files(problems: Path, solutions: Path) -> dict[Path, Path]:
    """Each problem's solution file, which need not exist: the same name, or else in the other format."""
    if not solutions.is_dir():
        if problems.is_dir():
            raise InputError(f"{problems} is a folder, but there is no folder {solutions} of solutions")
        return {problems: solutions}
    by_stem = {file.stem: file for file in _exchange_files(solutions)}
    return {
        file: named if (named := solutions / file.name).exists() else by_stem.get(file.stem, named)
        for file in problem_files(problems)
    }


def check_files(pairs: dict[Path, Path], tol: float) -> Iterator[dict[str, Any]]:
    """An entry of the report for each pair. A file that cannot be read has the status "error"."""
    for problem_file, solution_file in progress.track(pairs.items(), "checking", len(pairs)):
        entry = {"name": problem_file.stem, "problem": str(problem_file), "solution": str(solution_file)}
        try:
            problem = load_problem(problem_file)
            if solution_file.exists():
                verdict = check(problem, load_answer(solution_file, problem), tol=tol).to_dict()
            else:
                verdict = {"status": "fail", "reason": f"the solution {solution_file} is missing"}
        except InputError as error:
            verdict = {"status": "error", "reason": str(error)}
        yield entry | verdict


def write_report(path: Path, entries: list[dict[str, Any]], tol: float, inputs: list[Path]) -> None:
    """Write the entries as JSON, under a count of each status."""
    counts = Counter(entry["status"] for entry in entries)
    report = {
        "format": "cvxtopo",
        "version": VERSION,
        "kind": "Report",
        "tol": tol,
        "passed": counts["pass"] == len(entries),
        "counts": {status: counts[status] for status in ("pass", "fail", "inconclusive", "error")},
        "cases": entries,
    }
    with whole_file(path, inputs=inputs) as file:
        file.write(f"{to_json(report, indent=2)}\n".encode())


def _solve(file: Path, solver: str) -> Solution:
    problem = load_problem(file)
    with naming(file):
        return solve_quietly(problem, solver)


def _exchange_files(folder: Path) -> list[Path]:
    # macOS leaves a hidden twin, "._name.json", of each file that it copies.
    visible = (file for file in folder.iterdir() if not file.name.startswith("."))
    return sorted(file for file in visible if file.suffix.lower() in SUFFIXES and file.is_file())


def _make_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but a folder is needed")
    folder.mkdir(parents=True, exist_ok=True)
