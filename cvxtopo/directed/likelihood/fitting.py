"""From a chosen model to a sparse H: which starts are searched, and how a search gets unstuck."""

import numpy as np

from cvxtopo.arrays import Array
from cvxtopo.directed.likelihood.model import Model
from cvxtopo.directed.likelihood.search import Selection, search
from cvxtopo.directed.likelihood.starts import is_vague, significant_start, sparsened_start
from cvxtopo.directed.likelihood.threshold import universal_threshold

# Enough to see which start leads somewhere.
_TRIAL_ROUNDS = 3
# With cheaper edges for a while, a search can turn several edges round that only pay together.
_MOST_RESTARTS = 4
_DISCOUNT = 0.25
# Marks an entry as an edge without yet giving it a weight.
_PRESENT = 1e-12


def choose_edges(
    model: Model, known: Array, *, init: Array | None = None, threshold: float | None = None
) -> Selection:
    """Search from the dense fit, or from the matrix A in `init`. A threshold not given is learnt."""
    if init is None and model.segments.proportional and model.shapes is None:
        init = np.full(known.shape, _PRESENT)  # only the anchors identify the graph
    if init is not None:
        return search(model, known, np.eye(len(known)) - np.where(np.isnan(known), init, known), threshold)
    start = significant_start(model, known, threshold)
    if not is_vague(model) or threshold == 0:
        return search(model, known, start, threshold)

    price = universal_threshold(int(np.isnan(known).sum())) if threshold is None else threshold
    starts = sparsened_start(model, known), start
    best = min((search(model, known, H, price, _TRIAL_ROUNDS) for H in starts), key=lambda trial: trial.cost)
    best = search(model, known, best.point.H, price)
    for _ in range(_MOST_RESTARTS):
        loose = search(model, known, best.point.H, _DISCOUNT * price, _TRIAL_ROUNDS)
        again = search(model, known, loose.point.H, price)
        if again.cost > best.cost - 1:
            break
        best = again
    return search(model, known, best.point.H, threshold)
