"""Whether a log-det problem has a minimiser.

It has one exactly when some dual point U makes S + U positive definite. Otherwise the precision can
grow for ever along a direction D ⪰ 0 whose cost tr(S D) + <alpha, |D|> is not positive. The checks
here look for U or D. All but the first take S and alpha normalised to a unit diagonal of their sum.
"""

import numpy as np

from cvxtopo.arrays import Array, Indices, soft_threshold
from cvxtopo.errors import UnboundedError
from cvxtopo.problems.definite import cholesky, eigh, from_spectrum, smallest_eigenvalue

# An eigenvalue of a correlation matrix below this is the rounding of a zero.
SINGULAR = 1e-13
# A variance below minus this is no rounding of a zero.
NEGATIVE = 1e-7
# The search ends undecided only at the very edge of boundedness, and then refuses the problem too.
SEARCH_STEPS = 3000
NAMED_COLUMNS = 10


def require_variances(S: Array, alpha: Array) -> None:
    """Refuse a node whose precision neither its variance nor a penalty holds back."""
    free = np.flatnonzero(S.diagonal() + alpha.diagonal() <= 0)
    if free.size:
        raise UnboundedError(
            f"the problem is unbounded: S gives {_columns(free)} no positive variance (a constant column?) "
            "and alpha does not make up for it on the diagonal. Drop such columns or penalise the diagonal"
        )


def constant_completion(S: Array, alpha: Array) -> Array:
    """Under the sign constraint: a U that raises every correlation of S + U to the same value."""
    least = S - alpha
    np.fill_diagonal(least, 0)
    if least.max() >= 1 - SINGULAR:
        pair = np.sort(np.unravel_index(least.argmax(), least.shape))
        raise UnboundedError(
            f"the problem is unbounded: {_columns(pair)} are perfectly correlated, or more, and alpha "
            "is too small to hold back their edge. Drop one of them or raise alpha"
        )
    completion = np.full_like(S, (1 + least.max()) / 2)
    np.fill_diagonal(completion, 1)
    return completion - S


def definite_completion(S: Array, alpha: Array, beta: Array | None = None) -> Array:
    """Find |U| ≤ alpha with S + U positive definite and, given `beta`, U + diag(beta) ⪰ 0."""
    U = _shrinkage(S, alpha, beta)
    return U if _definite(S + U) else _search(S, alpha, beta)


def _definite(matrix: Array) -> bool:
    return cholesky(matrix - SINGULAR * np.eye(len(matrix))) is not None


def _shrinkage(S: Array, alpha: Array, beta: Array | None) -> Array:
    """The dual point that shrinks all correlations alike: enough if S ⪰ 0 and all pairs are penalised."""
    correlations = S - np.diag(S.diagonal())
    sizes = np.abs(correlations)
    limited = sizes > alpha
    share = (alpha[limited] / sizes[limited]).min(initial=1.0)
    if beta is not None and sizes.any():
        share = min(share, (beta + alpha.diagonal()).min() / sizes.sum(axis=0).max())
    return np.diag(alpha.diagonal()) - share * correlations


def into_cone(U: Array, alpha: Array, beta: Array | float) -> Array:
    """Move U, which is in the box, toward diag(alpha) until U + beta I is positive semidefinite."""
    centre = np.diag(alpha.diagonal())
    room = alpha.diagonal() + beta
    scale = np.divide(1, np.sqrt(room), out=np.zeros_like(room), where=room > 0)
    pairs = np.outer(scale, scale)
    step = np.where(pairs > 0, U - centre, 0)
    return centre + step / max(1, -smallest_eigenvalue(step * pairs))


def _search(S: Array, alpha: Array, beta: Array | None) -> Array:
    """Minimise the cost over directions of unit trace, by Douglas–Rachford, until its sign is known.

    With `beta`, C may grow by D + L for an L ⪰ 0 that costs tr(beta L).
    """
    size, blocks = len(S), 1 if beta is None else 2
    point, cheapest, rho = np.zeros((blocks, size, size)), np.inf, 1.0
    flattest = eigh(S)[1][:, 0]
    point[0] = culprit = np.outer(flattest, flattest)
    for step in range(SEARCH_STEPS):
        total = point.sum(axis=0)
        U = rho / blocks * (total - soft_threshold(total, blocks * alpha / rho))
        feasible = U if beta is None else into_cone(U, alpha, beta)
        if _definite(S + feasible):
            return feasible
        direction = point - 2 * U / rho
        direction[0] = _unit_trace(direction[0] - S / rho) if step else culprit
        cost = np.vdot(S, direction[0])
        if beta is not None:
            direction[1] = from_spectrum(*eigh(direction[1] - np.diag(beta) / rho))
            cost += beta @ direction[1].diagonal()
        cost += np.vdot(alpha, np.abs(direction.sum(axis=0)))
        if cost < cheapest:
            cheapest, culprit = float(cost), direction[0].copy()
        if cheapest <= 2 * SINGULAR:
            break
        point = direction + U / rho
    raise UnboundedError(_explanation(S, culprit))


def _unit_trace(matrix: Array) -> Array:
    """The nearest positive semidefinite matrix of trace 1."""
    values, vectors = eigh(matrix)
    shift = ((np.cumsum(values[::-1]) - 1) / np.arange(1, len(values) + 1)).max()
    return from_spectrum(values - shift, vectors)


def _explanation(S: Array, direction: Array) -> str:
    share = direction.diagonal()
    columns = _columns(np.flatnonzero(share > 1e-6 * share.max()))
    if np.vdot(S, direction) < -NEGATIVE:
        cause = f"S is indefinite (a combination of {columns} has a negative variance)"
    else:
        cause = f"S is singular ({columns} are linearly dependent)"
    return f"the problem is unbounded: {cause} and the penalties are too small to make up for it"


def _columns(indices: Indices) -> str:
    listed = ", ".join(map(str, indices[:NAMED_COLUMNS]))
    rest = f" and {len(indices) - NAMED_COLUMNS} more" if len(indices) > NAMED_COLUMNS else ""
    return f"column{'s' * (len(indices) > 1)} {listed}{rest}"
