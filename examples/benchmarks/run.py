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
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from examples.benchmarks.race import Race, SelfTimed

SECONDS_OF_REPEATS = 0.5
MOST_REPEATS = 50
# A shared machine's speed drifts over seconds, so quick races are run in turns.
MOST_TURNS, SECONDS_OF_TURNS = 5, 4.0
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


def in_turns(sides: list[tuple[Callable[[], Any], Callable[[Any], float]]], warm_up: bool) -> list[Lap]:
    """Each side's median lap. Each has a fresh process, and they take turns."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1)) for _ in sides]
        turns: list[list[Lap]] = []
        spent = 0.0
        while not turns or (
            warm_up and len(sides) > 1 and len(turns) < MOST_TURNS and spent < SECONDS_OF_TURNS
        ):
            turns.append(
                [
                    pool.submit(time_call, *side, warm_up).result()
                    for pool, side in zip(pools, sides, strict=True)
                ]
            )
            spent += sum(lap.seconds for lap in turns[-1])
    return [
        replace(laps[0], seconds=statistics.median(lap.seconds for lap in laps))
        for laps in zip(*turns, strict=True)
    ]


def row_for(race: Race) -> list[str]:
    contest = race.prepare()
    sides = [(contest.ours, contest.error)]
    if contest.theirs is not None:
        sides.append((contest.theirs, contest.their_error or contest.error))
    ours, *peer = in_turns(sides, race.warm_up)
    row = [race.job, race.case, race.peer, f"{ours.seconds:.3g}"]
    if not peer:
        return [*row, "", "", "", f"{race.measure} {ours.error:.2g}", f"{ours.megabytes:.0f}"]
    (theirs,) = peer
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
