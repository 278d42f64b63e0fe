"""The likelihood with a fitted density for each input, which draws on heavy tails and skew.

An input, divided by its deviation in each segment, gets the negative log-density u²/2 + Σ_k θ_k ρ_k(u).
With r = (1 + u²)^(-1/2) the terms ρ are 1/r, −log r and r (Laplace's tails, Student's, a sharp peak)
and u r and u/r (skew of the centre and of the tails). Score matching gives θ by one linear solve,
and these θ make the estimate of H as efficient as the five terms allow. A wrong density costs
efficiency only: independent inputs satisfy the estimating equations for every θ.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri, ndtri

from cvxtopo.arrays import EPS, Array, Indices, Mask
from cvxtopo.directed.likelihood.diagnostics import LEAST_PIECE_ROWS, PIECE_CELLS
from cvxtopo.directed.likelihood.gaussian import Covariances, GaussianPoint

_IS_ODD = np.array([False, False, False, True, True])
N_TERMS = len(_IS_ODD)
# The terms are nearly collinear, and exactly so on inputs with few distinct values.
_RIDGE = 1e-4
# The chance of taking Gaussian data for anything else, and that of a single input once some are not.
_FALSE_SHAPE_RATE = 1e-5
_FALSE_INPUT_RATE = 1e-2
# Dividing L Gaussian samples by their own deviation gives them a chi-square of about 1.5/L² per sample.
_SHORT_SEGMENT_TEST = 5.0
_SMOOTHING = 10.0
# Densities are fitted to at most about this many rows, evenly spread.
_MOST_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Shapes:
    """The fitted densities of the inputs, in the order of the rows of H."""

    theta: Array
    """One row per term; a column of zeros is a Gaussian input."""
    sharpness: Array
    inflation: Array
    """Above 1 where the inputs are large at the same moments, so that samples count for less."""
    separated: Mask
    """The inputs whose density alone tells them from all others."""

    def reordered(self, order: Indices, signs: Array) -> "Shapes":
        """The densities of the inputs `order` times `signs`: an input that changes sign changes its skew."""
        return Shapes(
            self.theta[:, order] * np.where(_IS_ODD[:, None], signs, 1.0),
            self.sharpness[order],
            self.inflation[order],
            self.separated[order],
        )


class ShapedPoint(GaussianPoint):
    """The Gaussian criterion plus the mean of Σ_k θ_k ρ_k(u) over samples."""

    def __init__(self, data: Covariances, samples: Sequence[Array], shapes: Shapes, H: Array) -> None:
        super().__init__(data, H)
        self.sharpness = shapes.sharpness
        laplace, student, peak, centre, tails = shapes.theta[:, :, None]
        self._scores = np.zeros_like(H)
        self._spreads = np.zeros_like(self.variances)
        for segment, x, u in _standardised(self, samples):
            weight = data.shares[segment] / len(samples[segment])
            square = 1 + u * u
            root = np.sqrt(square)
            r = 1 / root
            sums = root.sum(1), np.log(square).sum(1) / 2, r.sum(1), np.vecdot(u, r), np.vecdot(u, root)
            self.value += weight * float(np.vdot(sums, shapes.theta))
            score = r * (laplace * u - tails + r * (student * u + r * (centre - peak * u))) + 2 * tails * root
            self._scores += (weight / np.sqrt(self.variances[:, [segment]])) * (score @ x)
            self._spreads[:, segment] += weight * np.vecdot(score, u)

    @cached_property
    def gradient(self) -> Array:
        return (
            self.pull - self.mixing.T + self._scores - self.weighted_products(self._spreads / self.variances)
        )


def fit_shapes(
    point: GaussianPoint, samples: Sequence[Array], serial_inflation: float, *, insist: bool
) -> Shapes:
    """The densities of the inputs at `point`; samples count `serial_inflation` times less.

    All are Gaussian unless some are clearly not, or `insist` waives that test.
    """
    size, mean_length = len(point.H), sum(map(len, samples)) / len(samples)
    moments = _Moments(point, thinned(samples))
    count = min(moments.count, sum(map(len, samples)) / serial_inflation)

    # The terms less their regression on 1 and u. Their mean slope is zero for a Gaussian (Stein's identity).
    linear = np.linalg.pinv(moments.gram[:, :2, :2])
    excess = np.concatenate(
        [-linear @ moments.gram[:, :2, 2:], np.tile(np.eye(N_TERMS), (size, 1, 1))], axis=1
    )
    gram = excess.mT @ moments.gram @ excess + _RIDGE * np.eye(N_TERMS)
    noise = (gram + excess.mT @ moments.roughness @ excess) / count
    slopes = excess.mT @ moments.slopes[:, :, None]
    tests = np.sum(slopes * np.linalg.solve(noise, slopes), axis=(1, 2))
    tests = np.maximum(tests - _SHORT_SEGMENT_TEST * count / mean_length**2, 0)
    significant = (
        insist
        or tests.sum() > chdtri(N_TERMS * size, _FALSE_SHAPE_RATE)
        or tests.max() > chdtri(N_TERMS, _FALSE_SHAPE_RATE / size)
    )
    shaped = significant & (tests > chdtri(N_TERMS, _FALSE_INPUT_RATE))

    # Shrinking by the noise keeps a few samples from bending the density.
    smoother = np.linalg.inv(gram + _SMOOTHING * noise) * shaped[:, None, None]
    score = (excess @ smoother @ slopes)[:, :, 0]
    optimism = np.einsum("nkl,nlk->n", smoother, noise)
    gain = np.maximum(np.sum(score * moments.slopes, axis=1) - optimism, 0)
    score[:, 1] += 1
    # Under a volatility that all inputs share, tails are heavy but tell nothing: this gain is zero.
    joint_gain = np.clip(np.sum(score * moments.joint_slopes, axis=1) - optimism - 1, 0, 2 * gain)
    inflation = np.maximum(np.einsum("nk,nkl,nl->n", score, moments.joint_gram, score) / (1 + joint_gain), 1)
    # Unmixing finds some joint gain even then, but the inflation stays about as large as the gain.
    parts = np.array([joint_gain, gain - (inflation - 1) / 2]) * shaped
    own_share = np.minimum(_share(parts, gain), _share(parts.sum(axis=1), gain.sum()))
    evidence = tests * own_share**2 / inflation
    # Choosing the row of H that looks least Gaussian adds a degree of freedom per node.
    separated = evidence > chdtri(N_TERMS + size, _FALSE_SHAPE_RATE)
    return Shapes(np.ascontiguousarray(score[:, 2:].T), 1 + joint_gain, inflation, separated)


def parted(point: GaussianPoint, samples: Sequence[Array], serial_inflation: float) -> Array:
    """The rows of `point`, with any pair that is stuck halfway turned by 45°; `point.H` itself if none is.

    The sum and the difference of two light-tailed inputs can pass for inputs themselves, but one is
    large only when the other is small.
    """
    size, count = len(point.H), 0
    moments = np.zeros((size, size))
    for _, _, u in _standardised(point, thinned(samples)):
        sizes = np.abs(u)
        sizes -= sizes.mean(axis=1, keepdims=True)
        moments, count = moments + sizes @ sizes.T, count + u.shape[1]
    spread = np.sqrt(moments.diagonal()) + EPS
    z = moments / np.outer(spread, spread) * np.sqrt(count / serial_inflation)
    partners = z.argmin(axis=1)
    first = np.flatnonzero((partners[partners] == np.arange(size)) & (partners > np.arange(size)))
    first = first[z[first, partners[first]] < ndtri(_FALSE_SHAPE_RATE / size**2)]
    if not first.size:
        return point.H
    G, second = point.H / np.sqrt(point.variances @ point.data.shares)[:, None], partners[first]
    G[first], G[second] = G[first] + G[second], G[first] - G[second]
    return G


def thinned(samples: Sequence[Array]) -> list[Array]:
    stride = -(-sum(map(len, samples)) // _MOST_ROWS)
    return [block[::stride] for block in samples]


def _share(parts: Array, whole: Array) -> Array:
    return np.clip(parts / np.maximum(whole, EPS), 0, 1).prod(axis=0)


class _Moments:
    """Per input, means of the functions of `_basis`; the joint ones weigh by the other inputs' squares."""

    def __init__(self, point: GaussianPoint, samples: Sequence[Array]) -> None:
        size, self.count = len(point.H), sum(map(len, samples))
        gram, joint_gram, roughness = np.zeros((3, size, N_TERMS + 2, N_TERMS + 2))
        slopes, joint_slopes = np.zeros((2, size, N_TERMS + 2))
        for _, _, u in _standardised(point, samples):
            basis, derivative = _basis(u)
            others = np.sum(u * u, axis=0) - u * u
            gram += basis @ basis.mT
            joint_gram += (basis * others[:, None]) @ basis.mT
            roughness += derivative @ derivative.mT
            slopes += derivative.sum(axis=2)
            joint_slopes += (derivative @ others[:, :, None])[:, :, 0]
        self.gram, self.roughness, self.slopes = (
            gram / self.count,
            roughness / self.count,
            slopes / self.count,
        )
        self.joint_gram = joint_gram / joint_gram[:, :1, :1]
        self.joint_slopes = joint_slopes / joint_gram[:, 0, :1]


def _basis(u: Array) -> tuple[Array, Array]:
    """1, u and the derivatives of the five terms, then the derivatives of those; indexed [input, term, :]."""
    q = 1 / (1 + u * u)
    r = np.sqrt(q)
    cube, one = r * q, np.ones_like(u)
    basis = [one, u, u * r, u * q, -u * cube, cube, 2 / r - r]
    derivative = [
        0 * one,
        one,
        cube,
        q * (2 * q - 1),
        cube * (2 - 3 * q),
        -3 * u * q * cube,
        u * (2 * r + cube),
    ]
    return np.stack(basis, axis=1), np.stack(derivative, axis=1)


def _standardised(point: GaussianPoint, samples: Sequence[Array]) -> Iterator[tuple[int, Array, Array]]:
    """Piece by piece: the segment, its samples, and the inputs, one a row, over their deviation there."""
    length = max(PIECE_CELLS // len(point.H), LEAST_PIECE_ROWS)
    for segment, block in enumerate(samples):
        scaled = point.H / np.sqrt(point.variances[:, [segment]])
        for start in range(0, len(block), length):
            piece = block[start : start + length]
            yield segment, piece, scaled @ piece.T
