"""The `cvxtopo` command. NumPy and everything heavier load only once a command runs."""

import atexit
import gc

import click

from cvxtopo.cli.console import Commands
from cvxtopo.cli.directed import directed
from cvxtopo.cli.exchange import check, corpus, solve
from cvxtopo.cli.simulate import simulate
from cvxtopo.cli.undirected import undirected

# Imports create most objects of a short run, and no garbage. Searching them, even at exit, is wasted.
_OBJECTS_PER_COLLECTION = 100_000


@click.group(
    cls=Commands,
    commands=[directed, undirected, simulate, corpus, solve, check],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Exit status: 0 success, 1 a failed check, 2 bad input, 3 inconclusive or not converged.",
)
@click.version_option(package_name="cvxtopo")
def main() -> None:
    """Recover a network's topology from data, and check solvers against certified answers."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
