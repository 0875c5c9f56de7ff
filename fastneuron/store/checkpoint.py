"""The engine's state in two slots that are written in turn, so that a torn write spoils only one.

A slot is a row of 64-bit words: a checksum of the rest, a serial number, then each start's named fields.
"""

import json
import zlib
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.spec import Spec
from fastneuron.store import format_1
from fastneuron.store.layout import Variable
from fastneuron.store.rawfile import RawFile
from fastneuron.store.reading import read_array

SLOTS = "checkpoint/slots"

State = NDArray[Any]  # a structured array of float64, with one entry for each start


class Checkpoint(NamedTuple):
    serial: int
    state: State


def slots_for(state: State) -> Variable:
    shapes = {name: state.dtype[name].shape for name in state.dtype.names or ()}
    return Variable((), (2, 2 + state.nbytes // 8), "<u8", {"fields": json.dumps(shapes)})


def save(file: RawFile, checkpoint: Checkpoint) -> None:
    """The state is written from where it lies, since a stop waits for this and a large copy is slow."""
    words, serial = checkpoint.state.view("<u8"), np.array([checkpoint.serial], "<u8")
    first = checkpoint.serial % 2 * (2 + words.size)
    file.write(SLOTS, words, start=first + 2)
    file.write(SLOTS, [zlib.crc32(words.data, zlib.crc32(serial.data)), checkpoint.serial], start=first)


def restore(file: h5py.File, spec: Spec, state: State) -> int | None:
    """Copy the latest whole checkpoint into the first starts of `state`, and return its serial number.

    Fields are matched by name. Those that either side lacks are plans, which are made anew.
    """
    whole = [words for words in read_array(file, SLOTS) if words[0] == zlib.crc32(words[1:].data)]
    if not whole:
        return None
    words = max(whole, key=lambda words: words[1])
    if "fields" in (attrs := file[SLOTS].attrs):
        shapes = json.loads(attrs["fields"])
        saved = words[2:].view([(name, "<f8", tuple(shape)) for name, shape in shapes.items()])
        fields = {name: saved[name] for name in shapes}
    else:
        fields = format_1.named_fields(words[2:].view("<f8").reshape(spec.repeats, -1), spec, file)
    for name in fields.keys() & set(state.dtype.names or ()):
        state[name][: spec.repeats] = fields[name]
    return int(words[1])
