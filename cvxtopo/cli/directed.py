"""`cvxtopo directed`."""

from collections.abc import Sequence
from typing import Any

import click

import cvxtopo
from cvxtopo.cli.console import tell
from cvxtopo.cli.options import FitCommand, method_option, shared_options
from cvxtopo.errors import InputError

METHODS = ("LikelihoodSEM", "JDSEM", "SparseJDSEM", "RobustJDSEM", "CPSEM", "SEM")


@click.command(cls=FitCommand, no_args_is_help=True)
@click.argument("data")
@click.option("--segment-column", metavar="NAME", help="The column that names each row's condition.")
@click.option("--window", type=click.IntRange(min=2), metavar="L", help="Or cut the rows into windows of L.")
@click.option("--anchors", metavar="FILE", help="Known edges: source,target,weight; 0 forbids an edge.")
@click.option("--complete", multiple=True, metavar="NODE", help="NODE has no other in-links. Repeatable.")
@method_option(METHODS, METHODS[0])
@click.option("--lam", type=float, metavar="X", help="The l1 penalty. [default: chosen from the data]")
@shared_options
def directed(method: str | None, segment_column: str | None, **options: Any) -> None:
    """Recover a directed graph from samples whose variances change.

    DATA has a row for each sample and a column for each node. The edges go to standard output as CSV.
    """
    _check_segments(options["covariance"], segment_column, options["window"])

    from cvxtopo.cli.job import Job, given_options

    job, method = Job.taken_from(options, [options["anchors"]]), method or METHODS[0]
    given = given_options(method, METHODS, options)
    source = job.read(segment_column)
    if "anchors" in given:
        given["anchors"] = cvxtopo.tables.read_anchors(given["anchors"], source.names, decimal=job.decimal)
        tell(f"{options['anchors']}: {_describe(given['anchors'], source.names)}")
    job.fit(getattr(cvxtopo, method)(**given), source, directed=True)


def _check_segments(covariance: bool, segment_column: str | None, window: int | None) -> None:
    if covariance and window is not None:
        raise InputError("--window applies to samples, not to --covariance")
    if segment_column is not None and window is not None:
        raise InputError("give --segment-column or --window, not both")
    if not covariance and segment_column is None and window is None:
        raise InputError(
            "directions are identified by variances that change between segments, so say what the segments "
            "are: --segment-column NAME for conditions, or --window L for a time series"
        )


def _describe(anchors: Any, nodes: Sequence[str]) -> str:
    """Show an example, since a matrix is easily given the wrong way round."""
    import numpy as np

    from cvxtopo.directed.anchors import known_entries

    known = known_entries(anchors, nodes)
    targets, sources = np.nonzero(np.nan_to_num(known))
    example = f" (first: {nodes[sources[0]]} -> {nodes[targets[0]]})" if len(sources) else ""
    return f"known edges: {len(sources)}{example}; forbidden: {np.sum(known == 0) - len(nodes)}."
