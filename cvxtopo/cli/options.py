"""The options that `directed` and `undirected` share."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from cvxtopo.cli.console import tell

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PLOT_KINDS = ("network", "heat-map", "convergence", "path")


class Method(click.Choice[str]):
    """An estimator's name, in any letter case and with or without hyphens."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        spellings = {name.casefold(): name for name in self.choices}
        letters = "".join(filter(str.isalnum, value)).casefold()
        return super().convert(spellings.get(letters, value), param, ctx)


class Counts(click.ParamType):
    """One number, or several with commas between them."""

    name = "counts"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        return [click.FLOAT.convert(part, param, ctx) for part in value.split(",")]


class FitCommand(click.Command):
    """Lets `--columns` take several words, which click's own options cannot."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for word in args:
            is_file = "." in word and os.path.exists(word)
            if spread[-2:-1] == ["--columns"] and not word.startswith("-") and not is_file:
                spread.append("--columns")
            spread.append(word)
        return super().parse_args(ctx, spread)


def method_option(names: Sequence[str], implied: Mapping[str, str]) -> Decorator:
    others = "".join(f"; {method} with --{name.replace('_', '-')}" for name, method in implied.items())
    text = f"One of {', '.join(names)}. [default: {names[0]}{others}]"
    return click.option("--method", type=Method(names), metavar="ESTIMATOR", help=text)


def chosen_method(options: dict[str, Any], default: str, implied: Mapping[str, str]) -> str:
    """Take `--method` out of `options`. Without it, the first given option in `implied` names the method."""
    if method := options.pop("method"):
        return method
    for name, method in implied.items():
        if options[name] is not None:
            tell(f"The method is {method}, since the default, {default}, takes no {flag(name)}.")
            return method
    return default


def flag(name: str) -> str:
    """The running command's option for this parameter."""
    return next(
        option.opts[-1] for option in click.get_current_context().command.params if option.name == name
    )


def switch(name: str, text: str) -> Decorator:
    """A pair of flags whose value is None unless one is given."""
    return click.option(f"--{name}/--no-{name}", default=None, help=text)


_SHARED: tuple[Decorator, ...] = (
    click.option(
        "--solver", metavar="S", help="fast (default), admm, exact, scs, clarabel or a method's name."
    ),
    click.option("--tol", type=float, metavar="X", help="The stopping tolerance."),
    click.option("--max-iter", type=click.IntRange(min=1), metavar="N", help="The iteration limit."),
    click.option("--n-jobs", type=int, metavar="N", help="Workers for many fits; -1 uses every core."),
    click.option("--random-state", type=click.IntRange(min=0), metavar="N", help="The seed. [default: 0]"),
    click.option(
        "--columns", multiple=True, metavar="NAME ...", help="The nodes, with spaces or commas between."
    ),
    click.option("--index-column", metavar="NAME", help="A column that labels the rows and is not a node."),
    click.option("--log-returns", is_flag=True, help="Turn prices into log returns."),
    click.option(
        "--missing",
        type=click.Choice(["error", "drop", "pairwise"]),
        help="Refuse missing values (default), drop their rows, or use the pairs that are present.",
    ),
    click.option(
        "--header-row", type=click.IntRange(min=0), metavar="N", help="DATA's row of names; 0 if it has none."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where it is ambiguous."),
    click.option("--covariance", is_flag=True, help="DATA holds covariances, not samples."),
    click.option(
        "--n-samples", type=Counts(), metavar="N", help="Samples behind each covariance; inf if exact."
    ),
    click.option(
        "-o", "--output", metavar="FILE", help="Write the edges to .csv, .tsv, .json, .graphml or .xlsx."
    ),
    click.option("--plot", metavar="FILE", help="Draw a picture to .png, .svg, .pdf or .jpg."),
    click.option("--plot-kind", type=click.Choice(PLOT_KINDS), help="What --plot draws. [default: network]"),
    click.option("--truth", metavar="FILE", help="True edges (source,target) to compare the result with."),
)


def shared_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_SHARED):
        command = option(command)
    return command
