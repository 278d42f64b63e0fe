"""Anderson acceleration of a fixed-point iteration x ← x + step(x).

The next point combines the last few iterates so that the same combination of their steps is as short
as possible. Near a solution, where the iteration is nearly linear, this behaves like GMRES.
"""

import numpy as np
from scipy.linalg import lapack

from cvxtopo.arrays import Array

# Keeps the least-squares problem solvable when remembered steps are nearly parallel.
RIDGE = 1e-10
# Numbers remembered, at most: 800 MB. Very large iterates get a shorter memory.
LARGEST_HISTORY = 10**8


class Anderson:
    """Call `advance(x, step)` in place of `x + step`, on arrays of any one shape.

    An extrapolated point whose step is more than `tolerated_growth` times the one before is dropped
    for the plain iterate. That suits iterations whose steps never grow, such as ADMM. A caller
    with its own safeguard passes `np.inf` and calls `reset`, as it must whenever the map changes.
    """

    def __init__(self, memory: int = 10, *, tolerated_growth: float = 2.0) -> None:
        self._memory, self._tolerated_growth = memory, tolerated_growth
        self._image_changes = self._step_changes = np.empty((memory, 0))
        self._gram = np.empty((memory, memory))
        self.reset()

    def reset(self) -> None:
        """Forget the past."""
        self._count = 0
        self._last: tuple[Array, Array, float] | None = None

    def advance(self, x: Array, step: Array) -> Array:
        """The next point at which to evaluate the step. Neither `step` nor the result may be changed."""
        shape, image, step = x.shape, (x + step).ravel(), step.ravel()
        length = float(step @ step) ** 0.5
        last, self._last = self._last, (image, step, length)
        if last is None:
            return image.reshape(shape)
        last_image, last_step, last_length = last
        if self._count and not length <= self._tolerated_growth * last_length:
            self.reset()
            return last_image.reshape(shape)
        if self._step_changes.shape[1] != step.size:
            self._memory = min(self._memory, max(LARGEST_HISTORY // (2 * step.size), 1))
            self._image_changes, self._step_changes = np.empty((2, self._memory, step.size))
        slot, used = self._count % self._memory, min(self._count + 1, self._memory)
        self._count += 1
        np.subtract(image, last_image, out=self._image_changes[slot])
        change = np.subtract(step, last_step, out=self._step_changes[slot])
        changes = self._step_changes[:used]
        self._gram[slot, :used] = self._gram[:used, slot] = changes @ change
        self._gram[slot, slot] += RIDGE * (self._gram[slot, slot] + length**2)
        _, weights, failed = lapack.dposv(self._gram[:used, :used], changes @ step)
        if failed:
            self.reset()
            return image.reshape(shape)
        return (image - weights @ self._image_changes[:used]).reshape(shape)
