"""What cvxtopo raises and warns about."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The input is unusable; the message names the cause."""


class UnboundedError(InputError):
    """The problem has no minimiser."""


class NotIdentifiableError(InputError):
    """The data and anchors cannot determine the directions of the edges."""


class SizeLimitError(InputError):
    """The input is past a documented size limit."""


class MissingExtraError(ImportError):
    """A feature needs an optional dependency that is not installed."""


class ConvergenceWarning(UserWarning):
    """An answer was returned without meeting its tolerance."""


class DataWarning(UserWarning):
    """The input was used, but probably is not what the caller meant."""


@contextmanager
def naming(path: object) -> Iterator[None]:
    """Put a file's name before the message of any input error raised in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, from cvxtopo's '{extra}' extra. "
            f'In the cvxtopo checkout, run: pip install ".[{extra}]"'
        ) from error
