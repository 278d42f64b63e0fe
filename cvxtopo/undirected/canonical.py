"""An order of the nodes that depends on the numbers alone, so that seeded and non-convex fits do too."""

import numpy as np

from cvxtopo.arrays import Array, Indices

# Entries are rounded to multiples of this, which wipes out the rounding left by a change of units.
_GRAIN = 2.0**-32


def canonical(matrix: Array) -> tuple[Array, Indices]:
    """A symmetric matrix with a unit diagonal, rounded and reordered, and the order.

    Nodes are ranked by colour refinement. Those that still tie are almost always interchangeable,
    so the first is put ahead and the refinement goes on.
    """
    rounded = np.rint(matrix / _GRAIN) * _GRAIN + 0.0
    n = len(rounded)
    entries = np.unique(rounded, return_inverse=True)[1].reshape(n, n)
    colours = np.zeros(n, dtype=np.intp)
    while (n_colours := colours.max() + 1) < n:
        views = np.column_stack([colours, np.sort(entries * n + colours, axis=1)])
        # Big-endian bytes sort as the rows would, and far faster.
        keys = np.ascontiguousarray(views, dtype=">u8").view(f"S{8 * (n + 1)}").ravel()
        colours = np.unique(keys, return_inverse=True)[1]
        if colours.max() + 1 == n_colours:
            tied = np.argmax(np.bincount(colours) > 1)
            first = np.argmax(colours == tied)
            colours += colours >= tied
            colours[first] = tied
    order = np.argsort(colours)
    return rounded[np.ix_(order, order)], order
