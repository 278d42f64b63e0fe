"""Long loops announce themselves here. Nothing is shown unless a caller installs a display."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def track(steps: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `steps` in view of the installed display. `total` is None when unknown."""
    display = _display.get()
    return steps if display is None else display(steps, label, total)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Within the block, pass every tracked loop through `display(steps, label, total)`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
