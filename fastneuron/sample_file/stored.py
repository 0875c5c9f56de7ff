"""What each format gives: arrays that are still in their file, under our names x, y, x_test and y_test."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fastneuron.exceptions import BadInput

PAIRS = (("x", "y"), ("x_test", "y_test"))


class Stored(Protocol):
    """An array in a file, which is read in blocks of samples."""

    shape: tuple[int, ...]  # as the program that saved it shows it
    dtype: np.dtype[Any]

    def least_block(self, axis: int) -> int:
        """How many samples along this axis have to be read together."""

    def blocks(self, axis: int, samples: int) -> Iterator[NDArray[Any]]:
        """Its values in order, so many samples at a time, with that axis first."""


@dataclass
class Sliced:
    """A stored array of which a library reads any slice."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[tuple[slice, ...]], NDArray[Any]]
    chunk: tuple[int, ...] | None = None  # the shape of the parts that can only be read whole
    check: Callable[[int], None] | None = None  # is given the samples' axis, before any value is read

    def least_block(self, axis: int) -> int:
        return self.chunk[axis] if self.chunk else 1

    def blocks(self, axis: int, samples: int) -> Iterator[NDArray[Any]]:
        if self.check:
            self.check(axis)
        index = [slice(None)] * len(self.shape)
        for first in range(0, self.shape[axis], samples):
            index[axis] = slice(first, first + samples)
            yield np.moveaxis(self.read(tuple(index)), axis, 0)


# A file's arrays by our names, and all the files that hold their numbers.
Contents = tuple[dict[str, Stored], set[Path]]


def find_names(held: Collection[str]) -> dict[str, str]:
    """Our names, each with the one among those that the file holds which stands for it.

    Capitals, separators, the order of words and "train" do not count. x and y must be there, and x_test and
    y_test both or neither.
    """
    names = {}
    for ours in (name for pair in PAIRS for name in pair):
        letter, word = ours[0], ours[2:] or "(train)?"
        pattern = re.compile(f"{letter}[-_ ]?{word}|{word}[-_ ]?{letter}", re.IGNORECASE)
        found = [ours] if ours in held else sorted(filter(pattern.fullmatch, held))
        if len(found) > 1:
            raise BadInput(
                f"both {found[0]!r} and {found[1]!r} could be {ours}; name the one you mean {ours}"
            )
        if found:
            names[ours] = found[0]
    training, testing = PAIRS
    needed = training + testing if names.keys() & testing else training
    if lacking := [ours for ours in needed if ours not in names]:
        listed = ", ".join(map(repr, list(held)[:10])) or "nothing"
        raise BadInput(f"it has no array named {lacking[0]} (it holds {listed}); save one under that name")
    return names
