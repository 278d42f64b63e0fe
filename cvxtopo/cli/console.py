"""What every command shares: exit statuses, one-line errors, plain warnings and progress bars."""

import os
import signal
import sys
import warnings
from collections.abc import Iterable
from enum import IntEnum
from functools import partial
from typing import Any

import click

from cvxtopo import progress
from cvxtopo.errors import InputError, MissingExtraError

# A loop that ends sooner than this never shows a bar.
SECONDS_BEFORE_A_BAR = 1.0
_WARNED = "cvxtopo.warned"


class Status(IntEnum):
    """Exit statuses."""

    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    # As shells report a process that SIGINT or SIGPIPE ended.
    INTERRUPTED = 130
    CLOSED_PIPE = 141


class Commands(click.Group):
    """Runs a command so that neither a user's mistake nor Ctrl-C ends in a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings(), progress.shown_by(_bar):
                warnings.showwarning = partial(_show_warning, ctx.meta.setdefault(_WARNED, set()))
                return super().invoke(ctx)
        except BrokenPipeError:
            # A reader such as `head` has left. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(Status.CLOSED_PIPE)
        except (InputError, MissingExtraError, OSError) as error:
            tell(f"Error: {error}")
        except MemoryError:
            tell("Error: out of memory; use fewer columns or rows")
        except KeyboardInterrupt:
            tell("\nInterrupted.")
            sys.exit(Status.INTERRUPTED)
        sys.exit(Status.BAD_INPUT)


def tell(text: str) -> None:
    """Write a line for people to standard error."""
    click.echo(text, err=True)


def tell_once(text: str) -> None:
    """Write the lines of `text` that have not already appeared as warnings."""
    warned = click.get_current_context().meta.get(_WARNED, ())
    tell("\n".join(line for line in text.splitlines() if line not in warned))


def start_workers(n_jobs: int) -> None:
    """Start joblib's reusable workers deaf to Ctrl-C, or each would print a traceback of its own."""
    from joblib import Parallel, delayed

    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        Parallel(n_jobs=n_jobs)([delayed(int)()])
    finally:
        signal.signal(signal.SIGINT, handler)


def _show_warning(warned: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    from tqdm import tqdm

    warned.add(str(message))
    with tqdm.external_write_mode(file=sys.stderr):
        tell(f"Warning: {message}")


def _bar(steps: Iterable[Any], label: str, total: int | None) -> Iterable[Any]:
    if not sys.stderr.isatty():
        return steps
    from tqdm import tqdm

    # The generator hides a length that is only an iteration limit.
    hidden = (step for step in steps)
    return iter(tqdm(hidden, label, total, leave=False, delay=SECONDS_BEFORE_A_BAR))
