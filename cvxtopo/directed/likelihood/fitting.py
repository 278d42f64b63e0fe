"""From a chosen model to a sparse H: the best of the searches, in the stable order, refitted."""

from dataclasses import dataclass

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.likelihood.search import Selection, search
from cvxtopo.directed.likelihood.starts import starts
from cvxtopo.directed.ordering import stable_twin

_MOST_REORDERINGS = 3
# Marks an entry as an edge without yet giving it a weight.
_PRESENT = 1e-12


@dataclass(frozen=True, eq=False)
class SparseFit:
    """The chosen edges, and the model with its inputs in the order of the nodes."""

    model: Model
    selection: Selection

    def cost(self, known: Array, threshold: float) -> float:
        return self.model.evidence(known).cost(self.selection.point, threshold)


def choose_edges(
    model: Model, known: Array, *, init: Array | None = None, threshold: float | None = None
) -> SparseFit:
    """Search from each start, or from the matrix A in `init` alone, and keep the best."""
    if init is None and model.segments.proportional and model.shapes is None:
        init = np.full(known.shape, _PRESENT)  # only the anchors identify the graph
    origins = (
        starts(model, known, threshold)
        if init is None
        else [np.eye(len(known)) - np.where(np.isnan(known), init, known)]
    )
    fits = [_stable_search(model, known, H, threshold) for H in origins]
    # A search that got stuck learns too low a threshold, because what it missed shows everywhere.
    strictest = max(fit.selection.threshold for fit in fits)
    return min(fits, key=lambda fit: fit.cost(known, strictest))


def _stable_search(model: Model, known: Array, H: Array, threshold: float | None) -> SparseFit:
    for _ in range(_MOST_REORDERINGS):
        aligned = model.aligned_with(H)
        selection = search(aligned.evidence(known), H, threshold)
        H = stable_twin(selection.point.H, known)
        if H is selection.point.H:
            break
    return SparseFit(aligned, selection)
