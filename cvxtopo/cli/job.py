"""One run of `directed` or `undirected`: check the request, read the data, and deliver the graph."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import click

import cvxtopo
from cvxtopo import plot, tables
from cvxtopo.cli.console import Status, start_workers, tell, tell_once
from cvxtopo.cli.options import flag
from cvxtopo.errors import InputError, import_extra
from cvxtopo.export import delimited, encoder_for
from cvxtopo.graph import Graph
from cvxtopo.output import check_destination
from cvxtopo.plot.canvas import picture_format
from cvxtopo.tables.files import file_and_part


@dataclass(frozen=True)
class Job:
    """The options that concern files, as opposed to the estimator."""

    data: str
    columns: Sequence[str]
    index_column: str | None
    log_returns: bool
    missing: str | None
    header_row: int | None
    decimal: str | None
    covariance: bool
    n_samples: list[float] | None
    output: str | None
    plot: str | None
    plot_kind: str | None
    truth: str | None

    @classmethod
    def taken_from(cls, options: dict[str, Any], other_inputs: Sequence[str | None]) -> Self:
        """Remove these options from `options`, and refuse now whatever would fail after the fit."""
        job = cls(**{field.name: options.pop(field.name) for field in fields(cls)})
        job._check_combinations()
        job._check_outputs([file_and_part(file)[0] for file in (job.data, job.truth, *other_inputs) if file])
        return job

    def _check_combinations(self) -> None:
        if self.covariance != (self.n_samples is not None):
            raise InputError("--covariance and --n-samples go together; --n-samples inf means exact")
        for name in ("log_returns", "missing", "index_column"):
            if self.covariance and getattr(self, name):
                raise InputError(f"{flag(name)} applies to samples, not to --covariance")
        if self.plot_kind and not self.plot:
            raise InputError("--plot-kind needs --plot FILE")

    def _check_outputs(self, inputs: list[Path]) -> None:
        if self.output not in (None, "-"):
            check_destination(str(self.output), inputs=inputs)
            encoder_for(str(self.output))
        if self.plot is not None:
            check_destination(self.plot, inputs=inputs)
            picture_format(self.plot)

    def read(
        self, segment_column: str | None = None, *, time_series: bool = False
    ) -> tables.Data | tables.Covariances:
        """Read DATA, and say how it was understood."""
        layout: dict[str, Any] = {
            "columns": self.columns or None,
            "segment_column": segment_column,
            "header_row": self.header_row,
            "decimal": self.decimal,
        }
        source: tables.Data | tables.Covariances
        if self.covariance:
            source = replace(tables.read_covariances(self.data, **layout), n_samples=self.n_samples)
        else:
            source = tables.read_data(
                self.data,
                index_column=self.index_column,
                log_returns=self.log_returns,
                time_series=time_series,
                missing=self.missing or "error",
                **layout,
            )
        tell(f"{self.data}: " + "\n".join(source.notes))
        return source

    def fit(
        self, estimator: Any, source: tables.Data | tables.Covariances, *, directed: bool, **extras: Any
    ) -> None:
        """Fit `source` and deliver the graph; exit with 3 if the fit did not converge."""
        truth = None if self.truth is None else tables.read_graph(self.truth, source.names, directed=directed)
        if isinstance(source, tables.Data) and source.X.isna().any(axis=None):
            source = tables.pairwise_covariances(source, window=estimator.window if directed else None)
            tell("\n".join(source.notes))
        if getattr(estimator, "n_jobs", None) is not None:
            start_workers(estimator.n_jobs)
        if isinstance(source, tables.Covariances):
            _fit_covariances(estimator, source, directed)
        elif directed:
            estimator.fit(source.X, segments=source.segments, **extras)
        else:
            estimator.fit(source.X)
        self._deliver(estimator, truth)
        if not estimator.converged_:
            sys.exit(Status.INCONCLUSIVE)

    def _deliver(self, estimator: Any, truth: Graph | None) -> None:
        """The edges go first, so that a picture that fails costs no result."""
        graph = estimator.graph_
        if self.output in (None, "-"):
            click.echo(delimited(graph), nl=False)
        else:
            graph.save(self.output)
        tell_once(estimator.summary())
        if truth is not None:
            tell(_comparison(graph, truth))
        if self.plot is not None:
            self._draw(estimator, truth, self.plot)

    def _draw(self, estimator: Any, truth: Graph | None, path: str) -> None:
        import matplotlib

        matplotlib.use("agg")
        pictures: dict[str, Any] = {
            "network": lambda: plot.network(estimator.graph_),
            "heat-map": lambda: plot.heat_map(estimator.graph_, truth=truth),
            "convergence": lambda: plot.convergence(estimator),
            "path": lambda: plot.penalty_path(estimator),
        }
        plot.save(pictures[self.plot_kind or "network"](), path)


def given_options(method: str, methods: Sequence[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given. One that `method` does not take is an error."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    for name in given:
        if name not in _parameters(method):
            others = ", ".join(other for other in methods if name in _parameters(other))
            raise InputError(f"{flag(name)} does not apply to {method}; it is for --method {others}")
    if given.get("n_jobs") == 0:
        raise InputError("--n-jobs cannot be 0; -1 uses every core")
    if method == "CPSEM":
        import_extra("tensorly", "tensor")
    return given


def _parameters(method: str) -> set[str]:
    estimator = getattr(cvxtopo, method)
    return {*inspect.signature(estimator).parameters, *inspect.signature(estimator.fit).parameters}


def _fit_covariances(estimator: Any, source: tables.Covariances, directed: bool) -> None:
    counts = source.n_samples or ()
    if not directed and len(source.S) > 1:
        raise InputError(f"an undirected graph needs one covariance, but the file holds {len(source.S)}")
    S, n_samples = source.S if directed else source.S[0], counts[0] if len(counts) == 1 else counts
    estimator.fit_covariance(S, n_samples=n_samples, names=source.names)


def _comparison(graph: Graph, truth: Graph) -> str:
    found, true = (side.adjacency.to_numpy() != 0 for side in (graph, truth))
    right, false, total = (
        int(pairs.sum()) // (1 if graph.directed else 2) for pairs in (found & true, found & ~true, true)
    )
    return f"Against the truth: {right} of {total} edges found, and {false} false."
