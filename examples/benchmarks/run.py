"""Time cvxtopo beside its peers, at equal accuracy and equal threads, with peak memory.

    python -m examples.benchmarks.run [--only WORD ...] [--threads 1] [-o table.md]

Needs the `benchmark` extra; glassoFast needs R (`Rscript` on PATH, or named by $RSCRIPT).
"""

import argparse
import importlib
import os
import pkgutil
import resource
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from examples.benchmarks.race import Race, SelfTimed

SECONDS_OF_REPEATS = 0.5
MOST_REPEATS = 50
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
COLUMNS = ("Job", "Case", "Peer", "Ours, s", "Peer, s", "Ratio", "Target", "Accuracy, ours / peer", "Peak MB")


@dataclass(frozen=True)
class Lap:
    seconds: float
    error: float
    megabytes: float


def all_races() -> Iterator[Race]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name.startswith("races_"):
            yield from importlib.import_module(f"{__package__}.{module.name}").RACES


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage would include the parent's peak
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def time_call(call: Callable[[], Any], judge: Callable[[Any], float], warm_up: bool) -> Lap:
    """The median time of repeated calls, and the process's peak memory before the answer is judged."""
    warnings.simplefilter("ignore")
    if warm_up:
        call()
    times: list[float] = []
    began = time.perf_counter()
    while not times or (time.perf_counter() - began < SECONDS_OF_REPEATS and len(times) < MOST_REPEATS):
        before = time.perf_counter()
        answer = call()
        times.append(answer.seconds if isinstance(answer, SelfTimed) else time.perf_counter() - before)
    megabytes = peak_megabytes()
    if isinstance(answer, SelfTimed):
        answer, megabytes = answer.answer, answer.peak_megabytes or float("nan")
    return Lap(statistics.median(times), float(judge(answer)), megabytes)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def row_for(race: Race) -> list[str]:
    contest = race.prepare()
    ours = in_fresh_process(time_call, contest.ours, contest.error, race.warm_up)
    row = [race.job, race.case, race.peer, f"{ours.seconds:.3g}"]
    if contest.theirs is None:
        return [*row, "", "", "", f"{race.measure} {ours.error:.2g}", f"{ours.megabytes:.0f}"]
    theirs = in_fresh_process(time_call, contest.theirs, contest.their_error or contest.error, race.warm_up)
    ratio = theirs.seconds / ours.seconds
    target = (
        "" if race.target is None else f"{race.target:.3g}× {'met' if ratio >= race.target else 'MISSED'}"
    )
    return [
        *row,
        f"{theirs.seconds:.3g}",
        f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.2g}×",
        target,
        f"{race.measure} {ours.error:.2g} / {theirs.error:.2g}",
        f"{ours.megabytes:.0f} / {theirs.megabytes:.0f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only", nargs="+", default=[], help="races whose job, case or peer has all these words"
    )
    parser.add_argument("--threads", type=int, default=1, help="BLAS threads, for both sides")
    parser.add_argument("-o", "--output", type=Path, help="also write the Markdown table here")
    options = parser.parse_args()
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(options.threads)))
    lines, failures = [], 0

    def show(cells: Any) -> None:
        lines.append(f"| {' | '.join(cells)} |")
        print(lines[-1], flush=True)

    show(COLUMNS)
    show(["---"] * len(COLUMNS))
    for race in all_races():
        title = f"{race.job} {race.case} {race.peer}"
        if all(word.casefold() in title.casefold() for word in options.only):
            try:
                show(row_for(race))
            except Exception as error:  # one missing or failing peer must not cost the whole run
                failures += 1
                print(f"{title}: not run: {error!r}", file=sys.stderr)
    if options.output:
        options.output.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
