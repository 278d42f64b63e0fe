"""`cvxtopo directed`."""

from collections.abc import Sequence
from typing import Any

import click

import cvxtopo
from cvxtopo.cli.console import tell
from cvxtopo.cli.options import FitCommand, chosen_method, method_option, shared_options, switch
from cvxtopo.errors import InputError

METHODS = ("LikelihoodSEM", "JDSEM", "SparseJDSEM", "RobustJDSEM", "CPSEM", "SEM")
IMPLIED = {"inputs": "SEM", "lam": "SparseJDSEM", "solver": "JDSEM"}


@click.command(cls=FitCommand, no_args_is_help=True)
@click.argument("data")
@click.option("--segment-column", metavar="NAME", help="The column that names each row's condition.")
@click.option("--window", type=click.IntRange(min=2), metavar="L", help="Or cut the rows into windows of L.")
@click.option("--one-segment", is_flag=True, help="Or treat all rows as one segment.")
@click.option("--anchors", metavar="FILE", help="Known edges: source,target,weight; 0 forbids an edge.")
@click.option("--complete", multiple=True, metavar="NODE", help="NODE has no other in-links. Repeatable.")
@method_option(METHODS, IMPLIED)
@click.option("--lam", type=float, metavar="X", help="The l1 penalty. [default: chosen from the data]")
@click.option("--threshold", type=float, metavar="X", help="Drop weights up to X. [default: sampling noise]")
@switch("standardize", "Fit on standardised columns. [default: yes]")
@switch("robust", "Mend spikes and set polluted segments aside. [default: yes]")
@switch("heavy-tails", "Fit each input's density. [default: the data decide]")
@switch("confounder", "Allow a constant hidden confounder. [default: the data decide]")
@click.option(
    "--unweighted-confounder", is_flag=True, help="Remove one, with equal weights on all differences."
)
@click.option(
    "--z-threshold", type=float, metavar="X", help="The |z| that an edge needs; 0 keeps all, for ranking."
)
@click.option(
    "--bootstrap",
    "n_bootstrap",
    type=click.IntRange(min=0),
    metavar="N",
    help="Resamples for edge frequencies.",
)
@click.option("--block-length", type=click.IntRange(min=1), metavar="L", help="Rows in a resampled block.")
@click.option("--inputs", metavar="FILE", help="The observed inputs, laid out like DATA, for SEM.")
@shared_options
def directed(segment_column: str | None, one_segment: bool, **options: Any) -> None:
    """Recover a directed graph from samples whose variances change.

    DATA has a row for each sample and a column for each node. The edges go to standard output as CSV.
    """
    if options["solver"] == "fast":  # the default, so it suits every method and implies none
        options["solver"] = None
    if options.pop("unweighted_confounder"):
        if options["confounder"] is False:
            raise InputError("give only one of --no-confounder and --unweighted-confounder")
        options["confounder"] = "unweighted"
    method = chosen_method(options, METHODS[0], IMPLIED)
    _check_combinations(method, segment_column, one_segment, options)

    from cvxtopo.cli.job import Job, given_options

    job = Job.taken_from(options, [options["anchors"], options["inputs"]])
    given = given_options(method, METHODS, options)
    source = job.read(segment_column, time_series="window" in given and "inputs" not in given)
    if "anchors" in given:
        given["anchors"] = cvxtopo.tables.read_anchors(given["anchors"], source.names, decimal=job.decimal)
        tell(f"{options['anchors']}: {_describe(given['anchors'], source.names)}")
    extras = {}
    if "inputs" in given:
        inputs = cvxtopo.tables.read_data(given.pop("inputs"), columns=source.names, decimal=job.decimal)
        extras["inputs"] = inputs.X.to_numpy()
    job.fit(getattr(cvxtopo, method)(**given), source, directed=True, **extras)


def _check_combinations(method: str, column: str | None, one_segment: bool, options: dict[str, Any]) -> None:
    ways = (column is not None) + (options["window"] is not None) + one_segment
    if options["covariance"] and (options["window"] is not None or one_segment):
        raise InputError("--window and --one-segment apply to samples, not to --covariance")
    if ways > 1:
        raise InputError("give only one of --segment-column, --window and --one-segment")
    if not ways and not options["covariance"] and method != "SEM":
        raise InputError(
            "directions are identified by variances that change between segments, so say what the segments "
            "are: --segment-column NAME for conditions, or --window L for a time series. "
            "--one-segment relies on anchors or heavy tails instead"
        )
    if options["block_length"] and not options["n_bootstrap"]:
        raise InputError("--block-length needs --bootstrap N")
    if method == "SEM" and options["inputs"] is None:
        raise InputError("SEM needs --inputs FILE; the other methods do without")
    if options["inputs"] and (options["covariance"] or options["log_returns"] or options["missing"]):
        raise InputError(
            "--inputs pairs rows with DATA, so not with --covariance, --log-returns or --missing"
        )


def _describe(anchors: Any, nodes: Sequence[str]) -> str:
    """Show an example, since a matrix is easily given the wrong way round."""
    import numpy as np

    from cvxtopo.directed.anchors import known_entries

    known = known_entries(anchors, nodes)
    targets, sources = np.nonzero(np.nan_to_num(known))
    example = f" (first: {nodes[sources[0]]} -> {nodes[targets[0]]})" if len(sources) else ""
    return f"known edges: {len(sources)}{example}; forbidden: {np.sum(known == 0) - len(nodes)}."
