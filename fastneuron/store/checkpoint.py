"""The engine's state in two slots that are written in turn, so that a torn write spoils only one.

A slot is a row of 64-bit words: a checksum of the rest, a serial number, then each start's named fields.
A run goes on only from a checkpoint that has the fields of today's state, or that a migration gives them to.
Screening's plan is the exception: it bears only on rounding, and the engine makes a new one from zeros.
"""

import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.arrays import Floats, State
from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec
from fastneuron.store import format_1
from fastneuron.store.layout import Variable
from fastneuron.store.rawfile import RawFile
from fastneuron.store.reading import read_array

SLOTS = "checkpoint/slots"

# The fields that the state has gained since release 0.2.0, and that an earlier run may take as zeros.
# Any other change of the state needs a migration of its own in `_saved_fields`.
ADDED_FIELDS: tuple[str, ...] = ()

_PLAN = re.compile(r"plan_.+_[0-9a-f]{8}")  # The engine names a plan after its release and its layout.

_NamedFields = dict[str, Floats]  # each with the starts as its first axis


def slots_for(state: State) -> Variable:
    """The array in a file that holds two checkpoints of such a state, and lists its fields."""
    shapes = {name: state.dtype[name].shape for name in state.dtype.names or ()}
    return Variable((), (2, 2 + state.nbytes // 8), "<u8", {"fields": json.dumps(shapes)})


def save(file: RawFile, state: State, serial: int) -> None:
    """Write the state into the older slot. It is not copied first, since a stop waits for this."""
    words, serial_word = state.view("<u8"), np.array([serial], "<u8")
    first = serial % 2 * (2 + words.size)
    file.write(SLOTS, words, start=first + 2)
    file.write(SLOTS, [zlib.crc32(words.data, zlib.crc32(serial_word.data)), serial], start=first)


def restore(file: h5py.File, path: Path, spec: Spec, state: State) -> int | None:
    """Copy the latest whole checkpoint into the first starts of `state`, and return its serial number.

    `spec` is the file's own, and `state` holds zeros. None means that both slots are damaged.
    """
    whole = [words for words in read_array(file, SLOTS) if words[0] == zlib.crc32(words[1:].data)]
    if not whole:
        return None
    words = max(whole, key=lambda words: words[1])
    wanted = {name: state[name][: spec.repeats] for name in state.dtype.names or ()}
    saved = _saved_fields(file, spec, words[2:], wanted)
    if differences := list(_differences(saved, wanted)):
        raise BadInput(
            f"{path} can be read but not continued: its checkpoint {' and '.join(differences)}; "
            f"go on with the fastneuron that wrote it ({file.attrs['fastneuron_version']}), "
            "or choose another output"
        )
    for name in saved.keys() & wanted.keys():
        wanted[name][...] = saved[name]
    return int(words[1])


def _saved_fields(
    file: h5py.File, spec: Spec, words: NDArray[np.uint64], wanted: _NamedFields
) -> _NamedFields:
    """The fields that a slot's words hold, after the migrations from earlier releases."""
    if "fields" in (attrs := file[SLOTS].attrs):
        shapes = json.loads(attrs["fields"])
        starts = words.view([(name, "<f8", tuple(shape)) for name, shape in shapes.items()])
        saved, from_zero = {name: starts[name] for name in shapes}, ADDED_FIELDS
    else:
        saved = format_1.named_fields(words.view("<f8").reshape(spec.repeats, -1), spec, file)
        from_zero = ADDED_FIELDS + format_1.LACKING_FIELDS
    return {name: np.zeros_like(wanted[name]) for name in from_zero if name in wanted} | saved


def _differences(saved: _NamedFields, wanted: _NamedFields) -> Iterator[str]:
    """What keeps the saved fields from serving as the wanted ones, in words that follow "its checkpoint"."""
    for name in wanted | saved:
        if name in saved and name in wanted:
            if saved[name].shape != wanted[name].shape:
                yield f"has `{name}` with the shape {saved[name].shape}, not {wanted[name].shape}"
        elif not _PLAN.fullmatch(name):
            yield f"lacks the field `{name}`" if name in wanted else f"has the unknown field `{name}`"
