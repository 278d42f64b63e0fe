"""What a benchmark is: one job, given to cvxtopo and to a peer, and a judge of both answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class SelfTimed:
    """An answer from a peer in another process, which timed itself so that start-up does not count."""

    answer: Any
    seconds: float
    peak_megabytes: float | None = None


@dataclass(frozen=True)
class Contest:
    """Two calls without arguments, on data that are already made, set to reach the same accuracy.

    Each runs in a process of its own, so they must survive cloudpickle; closures do.
    """

    ours: Callable[[], Any]
    theirs: Callable[[], Any] | None
    """None for a run that only shows size."""
    error: Callable[[Any], float]
    """Judges either side's answer, outside the timing. Smaller is better."""
    their_error: Callable[[Any], float] | None = None
    """For a peer whose answer has another form."""


@dataclass(frozen=True)
class Race:
    job: str
    case: str
    prepare: Callable[[], Contest]
    peer: str = ""
    target: float | None = None
    """The least ratio of the peer's time to ours that we aim for."""
    measure: str = "error"
    """What `Contest.error` reports."""
    warm_up: bool = True
    """False for calls so slow that one run is enough and imports or compilation are lost in it."""
