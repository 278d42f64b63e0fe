"""The command as a whole: start-up, a small job, and the first run, which compiles."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from examples.benchmarks.race import Contest, Race, SelfTimed

DIRECTED = "directed plant.csv --segment-column condition"
JOBS = (
    DIRECTED,
    f"{DIRECTED} --method SparseJDSEM",
    f"{DIRECTED} --method RobustJDSEM",
    "undirected grid.csv",
    "undirected grid.csv --theta2 grid_theta2.csv",
)


def python(*arguments, **options):
    began = time.perf_counter()
    status = subprocess.run([sys.executable, *arguments], capture_output=True, check=True, **options)
    return SelfTimed(status.returncode, time.perf_counter() - began)


def start_up(*arguments):
    return Contest(partial(python, *arguments), partial(python, "-c", "import numpy"), float)


def run_on_the_examples(job, runs):
    """The last of so many runs, of which the first finds nothing compiled."""
    with tempfile.TemporaryDirectory() as folder:
        command = partial(python, "-m", "cvxtopo", cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": folder})
        command("simulate", *(["plant.csv"] if "plant" in job else ["grid.csv", "--undirected"]))
        return [command(*job.split()) for _ in range(runs)][-1]


def beside_its_first_run(job):
    return Contest(partial(run_on_the_examples, job, 2), partial(run_on_the_examples, job, 1), float)


RACES = [
    *(
        Race("Start-up", case, partial(start_up, *arguments), "import numpy", 0.5, "exit status")
        for case, arguments in (
            ("import cvxtopo", ("-c", "import cvxtopo")),
            ("cvxtopo --help", ("-m", "cvxtopo", "--help")),
        )
    ),
    *(
        Race("Command", job, partial(beside_its_first_run, job), "its first run", None, "exit status", False)
        for job in JOBS
    ),
]
