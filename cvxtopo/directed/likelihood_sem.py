"""The recommended estimator of a directed graph: a sparse likelihood fit with nothing to tune."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from cvxtopo.arrays import Array, finite_array, non_negative, positive, whole_number
from cvxtopo.directed.base import DirectedEstimator, Estimate
from cvxtopo.directed.identifiability import require_identifiable
from cvxtopo.directed.likelihood.bootstrap import default_block_length, edge_frequencies
from cvxtopo.directed.likelihood.choice import Choice, Confounder, choose_model
from cvxtopo.directed.likelihood.descent import refit
from cvxtopo.directed.likelihood.fitting import choose_edges
from cvxtopo.directed.likelihood.information import edge_variances
from cvxtopo.directed.likelihood.report import ChosenModel, segment_table, verdict
from cvxtopo.directed.likelihood.search import Selection
from cvxtopo.directed.likelihood.separation import otherwise_separated, settled_directions
from cvxtopo.directed.segments import Segments
from cvxtopo.errors import InputError, NotIdentifiableError
from cvxtopo.samples import square_by_name

Switch = bool | Literal["auto"]


class LikelihoodSEM(DirectedEstimator):
    """Fits a sparse `y = A y + x` by maximum likelihood; `A_[i, j]` is the edge j → i.

    Directions come from input variances that change between segments, and from inputs that are not
    Gaussian. The data choose the edges and the model, and `summary()` says what they chose.

    Parameters
    ----------
    anchors : known entries of A, as an N×N array or frame with NaN where unknown, or a table
        with the columns source, target and weight.
    window : the length of each segment, if `fit` gets no segment labels.
    complete : nodes whose in-links other than the anchors are zero.
    robust : mend sensor spikes, and set polluted segments aside.
    heavy_tails : fit each input's density. Needs samples.
    confounder : allow a hidden confounder of constant strength, by using only covariance differences.
        "unweighted" lets the largest differences decide.
    z_threshold : the |z| that an edge needs, in place of the one learnt; 0 keeps all entries, for ranking.
    n_bootstrap : the number of resamples behind the edge column `frequency`. Needs samples.
    block_length : the length of the resampled blocks; by default it follows the serial correlation.
    n_jobs, random_state : for the bootstrap; nothing else is random.
    init : a matrix like A from which to start the edge search, in place of the dense fit.
    tol, max_iter : for the last refit, on the chosen edges, which `history_` records.

    Attributes
    ----------
    A_, graph_, identifiability_, history_, n_iter_, converged_ : as for every directed estimator.
    standard_errors_ : like `A_`; zero for anchors and absent edges.
    frequencies_ : like `A_`, absent edges included; None without a bootstrap.
    model_ : a `ChosenModel`.
    segment_fit_ : a table with a row per segment: n_samples, spikes, misfit, p_value, fits, used.
    input_variances_ : one row per segment, one column per node.
    """

    _needs_changing_variances = False

    def __init__(
        self,
        anchors: Any = None,
        window: int | None = None,
        *,
        complete: Any = None,
        robust: bool = True,
        heavy_tails: Switch = "auto",
        confounder: Switch | Literal["unweighted"] = "auto",
        z_threshold: float | None = None,
        n_bootstrap: int = 0,
        block_length: int | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        init: Any = "auto",
        tol: float = 1e-8,
        max_iter: int = 1000,
    ) -> None:
        self.anchors = anchors
        self.window = window
        self.complete = complete
        self.robust = robust
        self.heavy_tails = heavy_tails
        self.confounder = confounder
        self.z_threshold = z_threshold
        self.n_bootstrap = n_bootstrap
        self.block_length = block_length
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.init = init
        self.tol = tol
        self.max_iter = max_iter

    def _estimate(self, segments: Segments, known: Array) -> Estimate:
        tol, max_iter = positive("tol", self.tol), whole_number("max_iter", self.max_iter)
        units = self.scale_[:, None] / self.scale_
        init = self._read_init(units, segments.names)
        threshold = None if self.z_threshold is None else non_negative("z_threshold", self.z_threshold) ** 2
        choice = self._choose_model(segments)
        shapes = choice.model.shapes
        if shapes is None or not shapes.separated.any():
            _require_identifiable(choice.kept, segments, known)
        fit = choose_edges(choice.model, known, init=init, threshold=threshold)

        model, start = fit.model, fit.point
        evidence = model.evidence(known)
        edges = evidence.edges(start.H)
        descent = refit(model.criterion, start, edges, tol=tol, max_iter=max_iter)
        H = descent.point.H
        variances = edge_variances(descent.point, edges) * model.inflation / model.n_samples
        z_squared = H**2 / np.where(edges, variances, np.inf)
        settled = settled_directions(model, descent.point, known, z_squared, evidence.tests(descent.point))
        errors = np.zeros_like(H) if segments.exact and model.dispersion == 1 else np.sqrt(variances)

        self.standard_errors_ = errors * units
        self.frequencies_ = self._bootstrap(fit, known, choice)
        self.model_ = _describe(choice, fit)
        self.segment_fit_ = segment_table(segments, choice, model, H, edges)
        self.input_variances_ = np.einsum("mij,ij->mi", H @ choice.segments.covariances, H) * self.scale_**2
        frequency = {} if self.frequencies_ is None else {"frequency": self.frequencies_}
        return Estimate(
            np.eye(len(H)) - H,
            pd.DataFrame(descent.history, columns=["objective", "stationarity"]),
            len(descent.history) - 1,
            descent.converged,
            standard_error=errors,
            columns=frequency | {"direction_settled": settled},
            notes=(str(self.model_), verdict(self.segment_fit_)),
            segments=choice.kept,
            separated=otherwise_separated(model),
            dense=None if model.segments.proportional and model.shapes is None else model.diagonalizer,
        )

    def _choose_model(self, segments: Segments) -> Choice:
        heavy_tails = _switch("heavy_tails", self.heavy_tails)
        confounder: Confounder = (
            "unweighted" if self.confounder == "unweighted" else _switch("confounder", self.confounder)
        )
        robust = _switch("robust", self.robust) is not False
        if heavy_tails and confounder:
            raise InputError(
                "heavy_tails and confounder cannot both be True: a confounder makes inputs dependent"
            )
        if self.block_length is not None:
            whole_number("block_length", self.block_length)
        if (whole_number("n_bootstrap", self.n_bootstrap, 0) or heavy_tails) and segments.samples is None:
            option = "heavy_tails=True" if heavy_tails else "n_bootstrap"
            raise InputError(f"{option} needs samples, not covariances: use fit")
        if heavy_tails:
            confounder = False
        return choose_model(segments, robust=robust, heavy_tails=heavy_tails, confounder=confounder)

    def _read_init(self, units: Array, names: tuple[str, ...]) -> Array | None:
        if self.init is None or (isinstance(self.init, str) and self.init == "auto"):
            return None
        init = finite_array("init", square_by_name("init", self.init, names), 2)
        if init.shape != units.shape:
            raise InputError(f"init must be {len(units)}×{len(units)}, like A, not of shape {init.shape}")
        if init.diagonal().any():
            raise InputError("init must have a zero diagonal: it is A, not H = I − A")
        return init / units

    def _bootstrap(self, fit: Selection, known: Array, choice: Choice) -> Array | None:
        if not self.n_bootstrap:
            return None
        shortest = min(map(len, fit.model.segments.samples or ()))
        block = self.block_length or default_block_length(choice.serial_inflation, shortest)
        if block >= shortest:
            raise InputError(
                f"block_length must be less than the shortest segment's {shortest} rows, not {block}"
            )
        frequencies = edge_frequencies(
            fit,
            known,
            count=self.n_bootstrap,
            block=block,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        np.fill_diagonal(frequencies, 0.0)
        return frequencies


def _require_identifiable(used: Segments, given: Segments, known: Array) -> None:
    try:
        require_identifiable(used, known)
    except NotIdentifiableError as error:
        shortest = int(np.argmin(given.lengths))
        if given.lengths[shortest] > len(known):
            raise
        raise NotIdentifiableError(
            f"{error} The segments may just be too short to show a difference: segment "
            f"{str(given.labels[shortest])!r} has {given.lengths[shortest]:.0f} rows, and {len(known)} nodes "
            f"need at least {len(known) + 1} for a covariance of full rank."
        ) from None


def _switch(name: str, value: Any) -> bool | None:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, str) and value == "auto":
        return None
    raise InputError(f'{name} must be True, False or "auto", not {value!r}')


def _describe(choice: Choice, fit: Selection) -> ChosenModel:
    model, labels = fit.model, choice.segments.labels
    shaped = np.flatnonzero([] if model.shapes is None else model.shapes.theta.any(axis=0))
    return ChosenModel(
        heavy_tailed=tuple(model.segments.names[node] for node in shaped),
        segments_merged=model.segments is not choice.kept,
        confounder=model.confounded,
        spikes=int(choice.spikes.sum()),
        segments_set_aside=tuple(labels[m] for m in np.flatnonzero(~choice.used)),
        serial_inflation=choice.serial_inflation,
        dispersion=model.dispersion,
        z_threshold=float(np.sqrt(fit.threshold)),
    )
