"""`cvxtopo undirected`."""

from typing import Any

import click

import cvxtopo
from cvxtopo.cli.console import tell
from cvxtopo.cli.options import FitCommand, chosen_method, method_option, shared_options, switch
from cvxtopo.errors import InputError

METHODS = ("GLasso", "DiLatGGM", "LVGGM", "GenLap", "EMGLasso")
IMPLIED = {"theta2": "DiLatGGM", "beta": "LVGGM", "n_latent": "EMGLasso"}
_SECOND_PENALTY = {"DiLatGGM": "beta", "LVGGM": "beta", "EMGLasso": "n_latent"}


@click.command(cls=FitCommand, no_args_is_help=True)
@click.argument("data")
@click.option("--theta2", metavar="FILE", help="The hidden nodes' block of the joint precision matrix.")
@method_option(METHODS, IMPLIED)
@click.option(
    "--alpha", type=float, metavar="X", help="The penalty on edges. [default: chosen from the data]"
)
@click.option("--beta", type=float, metavar="X", help="The penalty on the hidden part. [default: likewise]")
@click.option(
    "--selection",
    type=click.Choice(["auto", "ebic", "cv", "stability"], case_sensitive=False),
    help="How penalties that are not given are chosen. [default: auto]",
)
@click.option(
    "--correlation",
    type=click.Choice(["pearson", "spearman", "kendall"], case_sensitive=False),
    help="Rank correlations suit skewed data. [default: pearson]",
)
@click.option(
    "--n-latent", type=click.IntRange(min=0), metavar="N", help="EMGLasso's number of hidden nodes."
)
@click.option("--trace-weight", type=float, metavar="X", help="DiLatGGM's penalty on the latent trace.")
@switch("penalize-diagonal", "Whether --alpha covers the diagonal. [default: only for DiLatGGM]")
@shared_options
def undirected(**options: Any) -> None:
    """Recover an undirected graph of partial correlations.

    DATA has a row for each sample and a column for each node. The edges go to standard output as CSV.
    """
    method = chosen_method(options, METHODS[0], IMPLIED)
    if method == "DiLatGGM" and options["theta2"] is None:
        raise InputError("DiLatGGM needs --theta2 FILE; without one, --method LVGGM allows for hidden nodes")

    from cvxtopo.cli.job import Job, given_options

    job = Job.taken_from(options, [options["theta2"]])
    given = given_options(method, METHODS, options)
    if "selection" in given and {"alpha", _SECOND_PENALTY.get(method, "alpha")} <= set(given):
        raise InputError("--selection has nothing to choose, since every penalty is given")
    if job.covariance or job.missing == "pairwise":
        _refuse_options_for_samples(given)
    source = job.read()
    if "theta2" in given:
        given["theta2"] = cvxtopo.tables.read_theta2(given["theta2"], decimal=job.decimal)
        tell(f"{options['theta2']}: theta2 for {len(given['theta2'])} hidden nodes.")
    job.fit(getattr(cvxtopo, method)(**given), source, directed=False)


def _refuse_options_for_samples(given: dict[str, Any]) -> None:
    for name, choices in (("correlation", ("spearman", "kendall")), ("selection", ("cv", "stability"))):
        if given.get(name) in choices:
            raise InputError(
                f"--{name} {given[name]} needs complete samples, not --covariance or --missing pairwise"
            )
