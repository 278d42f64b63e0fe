"""Node names: made up for bare arrays, and matched between inputs despite case and spaces."""

import numbers
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from cvxtopo.errors import InputError

_MOST_LISTED = 12


def node_names(given: Iterable[Any] | None, count: int) -> tuple[str, ...]:
    """`count` distinct names as text; x0, x1, … if none are given."""
    if given is None:
        return tuple(f"x{index}" for index in range(count))
    names = tuple(map(str, given))
    if len(names) != count:
        raise InputError(f"there are {count} nodes but {len(names)} names")
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(f"each node needs its own name, but more than one is called {listed(repeated)}")
    return names


def fold(name: Any) -> str:
    """What is left of a name without its letter case and spaces."""
    return "".join(str(name).split()).casefold()


def locate(wanted: Iterable[Any], names: Sequence[str], *, where: str) -> list[int]:
    """The position in `names` of each wanted node: by name, then by folded name, then by integer position."""
    exact = {name: position for position, name in enumerate(names)}
    folded = defaultdict(list)
    for position, name in enumerate(names):
        folded[fold(name)].append(position)

    def position_of(label: Any) -> int:
        if str(label) in exact:
            return exact[str(label)]
        matches = folded.get(fold(label), [])
        if len(matches) > 1:
            raise InputError(f"{where}: {str(label)!r} could be {listed(names[match] for match in matches)}")
        if matches:
            return matches[0]
        if isinstance(label, numbers.Integral) and 0 <= int(label) < len(names):
            return int(label)
        raise InputError(f"{where}: {str(label)!r} is not one of {listed(names)}")

    return [position_of(label) for label in wanted]


def counted(count: int, noun: str) -> str:
    """A count for a message: 1 edge, 2 edges."""
    return f"{count} {noun}{'s' * (count != 1)}"


def listed(names: Iterable[Any]) -> str:
    """Names for a message, cut short when there are many."""
    quoted = [repr(str(name)) for name in names]
    rest = len(quoted) - _MOST_LISTED
    return ", ".join(quoted[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")
