"""The commands that verify a solver written in another language."""

import sys
from collections import Counter
from pathlib import Path

import click

from cvxtopo.cli.console import Status, tell
from cvxtopo.errors import InputError

_EXISTING = click.Path(exists=True, path_type=Path)
_ANY = click.Path(path_type=Path)


@click.command()
@click.argument("folder", metavar="DIR", type=_ANY)
@click.option(
    "--problem", "classes", metavar="P", multiple=True, help="Only this class, such as RowLasso. Repeatable."
)
@click.option("--format", "form", type=click.Choice(["json", "mat"]), default="json", show_default=True)
def corpus(folder: Path, classes: tuple[str, ...], form: str) -> None:
    """Write test problems for your own solver into DIR."""
    from cvxtopo.verification.folders import write_corpus

    tell(f"Wrote {write_corpus(folder, classes, f'.{form}')} problems to {folder}")


@click.command()
@click.argument("problems", type=_EXISTING)
@click.option("-o", "--output", metavar="SOLUTIONS", type=_ANY, required=True, help="A file, or a folder.")
@click.option(
    "--solver", metavar="S", default="exact", show_default=True, help="Or scs, clarabel, admm, fast."
)
def solve(problems: Path, output: Path, solver: str) -> None:
    """Solve a problem file, or a folder of them, and certify the answers."""
    from cvxtopo.verification.folders import solve_files

    counts: Counter[str] = Counter()
    for file, result in solve_files(problems, output, solver):
        if isinstance(result, InputError):
            counts["error"] += 1
            tell(f"Error: {result}")
        elif result.converged:
            counts["certified"] += 1
        else:
            counts["open"] += 1
            tell(f"Warning: {file} did not converge: its certified gap is {result.gap:.1e}")
    if counts["error"] < counts.total():
        tell(f"{counts['certified']} of {counts.total()} problems solved and certified; see {output}")
    sys.exit(Status.BAD_INPUT if counts["error"] else Status.INCONCLUSIVE if counts["open"] else Status.OK)


@click.command()
@click.argument("problems", type=_EXISTING)
@click.argument("solutions", type=_ANY)
@click.option(
    "--tol",
    metavar="X",
    default=1e-6,
    show_default=True,
    help="Largest relative excess objective and violation.",
)
@click.option(
    "--report", metavar="FILE", type=_ANY, help="Also write every verdict and its evidence as JSON."
)
def check(problems: Path, solutions: Path, tol: float, report: Path | None) -> None:
    """Judge your solutions against the certified optima.

    PROBLEMS and SOLUTIONS are files, or folders whose files pair by name. A missing solution fails.
    Exit status: 0 all pass, 1 a failure, 2 a file that cannot be read, 3 inconclusive.
    """
    from cvxtopo.arrays import positive
    from cvxtopo.output import check_destination
    from cvxtopo.verification.folders import check_files, pair_files, write_report

    tol, pairs = positive("--tol", tol), pair_files(problems, solutions)
    inputs = [*pairs, *pairs.values()]
    if report:
        check_destination(report, inputs=inputs)
    entries = list(check_files(pairs, tol))
    for entry in entries:
        if entry["status"] == "error":
            tell(f"Error: {entry['reason']}")
            continue
        click.echo(f"{entry['status']:<12} {entry['name']}: {entry['reason']}")
        if entry.get("diagnosis"):
            click.echo(f"{'':<12} diagnosis: {entry['diagnosis']}")
    if report:
        write_report(report, entries, tol, inputs)
    counts = Counter(entry["status"] for entry in entries)
    tell(", ".join(f"{count} {status}" for status, count in sorted(counts.items())) + f" (tol = {tol:g})")
    statuses = {"error": Status.BAD_INPUT, "fail": Status.FAILED, "inconclusive": Status.INCONCLUSIVE}
    sys.exit(next((status for name, status in statuses.items() if counts[name]), Status.OK))
