"""One named problem of a corpus."""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxtopo.arrays import read_only
from cvxtopo.problems.base import Problem, Values
from cvxtopo.verification.reference import Reference


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A problem and its name. `planted` is a minimiser known by construction, where there is one."""

    name: str
    problem: Problem
    planted: Values | None = None

    def __post_init__(self) -> None:
        for value in (self.planted or {}).values():
            read_only(value)  # every caller of `corpus` shares these arrays

    @cached_property
    def reference(self) -> Reference:
        """The certified optimum, kept so that a second solver is verified at no further cost."""
        return Reference(self.problem)

    def __repr__(self) -> str:
        return f"<{type(self.problem).__name__} case {self.name}>"


def generator(name: str) -> np.random.Generator:
    """Random numbers that depend on `name` alone, so that adding a case leaves the others as they were."""
    return np.random.default_rng(zlib.crc32(name.encode()))
