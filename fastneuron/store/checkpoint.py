"""The engine's state in two slots that are written in turn, so that a torn write spoils only one.

A slot is a row of 64-bit words: a checksum of the rest, a serial number, then the state's bits.
"""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.store.layout import Variable
from fastneuron.store.rawfile import RawFile

SLOTS = "checkpoint/slots"


class Checkpoint(NamedTuple):
    serial: int
    state: NDArray[np.float64]  # (repeats, state width)


def slots_for(state: NDArray[np.float64]) -> Variable:
    return Variable((), (2, 2 + state.size), "<u8")


def save(file: RawFile, checkpoint: Checkpoint) -> None:
    words = np.empty(2 + checkpoint.state.size, "<u8")
    words[1] = checkpoint.serial
    words[2:].view("<f8")[:] = checkpoint.state.reshape(-1)
    words[0] = zlib.crc32(words[1:].data)
    file.write(SLOTS, words, start=checkpoint.serial % 2 * words.size)


def newest(slots: NDArray[np.uint64], repeats: int) -> Checkpoint | None:
    """The latest checkpoint that is whole, if any is."""
    whole = [words for words in slots if words[0] == zlib.crc32(words[1:].data)]
    if not whole:
        return None
    words = max(whole, key=lambda words: words[1])
    return Checkpoint(int(words[1]), words[2:].view("<f8").reshape(repeats, -1).copy())
