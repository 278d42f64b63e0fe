"""How many threads BLAS may use."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (its own BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

# Below this order, waking threads costs more than they save.
SMALLEST_THREADED_ORDER = 400


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Run the block on one BLAS thread, which also fixes the order of rounding."""
    return _controller().limit(limits=1, user_api="blas")


def blas_threads_for(order: int) -> AbstractContextManager[Any]:
    """Run the block on one BLAS thread if its matrices are small."""
    return one_blas_thread() if order < SMALLEST_THREADED_ORDER else nullcontext()
