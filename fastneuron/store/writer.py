"""Writing one run's file so that a kill at any instant loses nothing committed.

Rows go straight to their places in the file, but count only once a commit has written the checkpoint and the
counters after them. A new file is a hidden draft until its first commit. A row's *place* is its number when
the rows of all starts are counted in turn: repeat * rows + row.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.arrays import Floats, Integers, State
from fastneuron.recording import Recording
from fastneuron.store import checkpoint
from fastneuron.store.checkpoint import SLOTS
from fastneuron.store.layout import RUN_FORMAT, Variable, outcome_flags
from fastneuron.store.rawfile import RawFile

BLOCK = 2**17  # numbers handled at once, which bounds the memory used
_BRIDGED_GAP = 2**9  # numbers; rewriting a gap this small is quicker than one more write
_LARGEST_IN_BACKGROUND = 2**25  # numbers; a stop must wait for them
_MOST_BLANKED_LATE = 2**27  # numbers that the first commit, and so a stop, may have to fill with NaN

_NamedArrays = Mapping[str, Floats]
Constants = Mapping[str, tuple[tuple[str, ...], Floats]]  # arrays, each with its dimensions


def run_variables(
    recording: Recording,
    state: State,
    columns: Mapping[str, Mapping[str, int]],
    constants: Constants,
) -> dict[str, Variable]:
    """Every array in a run's file. `columns` names the recorded ones, with the sizes of one row's axes."""
    repeats, rows = len(state), recording.rows
    arrays = {
        name: Variable(("repeat", "step", *axes), (repeats, rows, *axes.values()))
        for name, axes in columns.items()
    }
    arrays |= {name: Variable(axes, value.shape) for name, (axes, value) in constants.items()}
    arrays["rows_done"] = Variable(("repeat",), (repeats,), "<i8")
    arrays["outcome"] = Variable(("repeat",), (repeats,), "i1", outcome_flags())
    scales = {
        axis: Variable((axis,), (size,), "<i8")
        for array in arrays.values()
        for axis, size in zip(array.dimensions, array.shape, strict=True)
    }
    return scales | arrays | {SLOTS: checkpoint.slots_for(state)}


class RunWriter:
    """Takes rows as they come, and commits them together with the state that follows from them."""

    def __init__(self, file: RawFile, serial: int = 0) -> None:
        self._file, self._serial = file, serial
        self._background = ThreadPoolExecutor(1, "fastneuron-writer")
        self._writing: list[Future[None]] = []
        self._rows = file.variables["step"].shape[0]
        self._places = self._rows * file.variables["repeat"].shape[0]
        self._untouched = 0 if file.draft else self._places  # From this place on, nothing was ever written.
        self._widths = {  # how many numbers a row has, in each recorded array
            name: math.prod(variable.shape[2:])
            for name, variable in file.variables.items()
            if variable.dimensions[:2] == ("repeat", "step")
        }

    @classmethod
    def drafted(
        cls,
        path: Path,
        variables: Mapping[str, Variable],
        attrs: Mapping[str, Any],
        old: h5py.File | None = None,
    ) -> Self:
        """A new file, to be filled by `blank`. It takes the place of any old one at the first commit."""
        return cls(RawFile.drafted(path, variables, {"format": RUN_FORMAT, **attrs}, old))

    @classmethod
    def in_place(
        cls, path: Path, variables: Mapping[str, Variable], old: h5py.File, serial: int
    ) -> Self | None:
        """A writer into the `old` file itself; None if its arrays are not `variables`, or were compressed.

        `serial` is the number of its latest checkpoint.
        """
        if any(name not in old for name in variables) or dict(old[SLOTS].attrs) != variables[SLOTS].attrs:
            return None
        offsets = {name: old[name].id.get_offset() for name in variables}
        same = all((old[name].shape, old[name].dtype) == (v.shape, v.dtype) for name, v in variables.items())
        if not same or None in offsets.values():
            return None
        return cls(RawFile(path, variables, offsets), serial)

    @property
    def untouched_bytes(self) -> int:
        """The size of the rows that were never written, and that a commit must fill with NaN."""
        return 8 * sum(self._widths.values()) * (self._places - self._untouched)

    def blank(self, recording: Recording, constants: _NamedArrays) -> None:
        """Give a draft its axes and constants, and zeros for its counters and checkpoints.

        Filling its rows with NaN waits for the first commit, unless they are very many: a short run has
        written them by then.
        """
        sizes = {name: variable.nbytes // 8 for name, variable in self._file.variables.items()}
        of_rows = sum(sizes[name] for name in self._widths)
        if of_rows > _MOST_BLANKED_LATE:
            self._blank_rows_before(self._places)
        self._write_in_turn(sum(sizes.values()) - of_rows, self._write_all_but_rows, recording, constants)

    def _write_in_turn(self, size: int, write: Callable[..., None], *arguments: Any) -> None:
        """Call `write` once all earlier writes have ended; in the background, unless `size` is small or vast.

        `size` is how many numbers it writes.
        """
        self._finish_writing()
        if BLOCK < size <= _LARGEST_IN_BACKGROUND:
            self._writing.append(self._background.submit(write, *arguments))
        elif size:
            write(*arguments)

    def _finish_writing(self) -> None:
        for writing in self._writing:
            writing.result()  # A failed write stays listed, so that no later commit can succeed.
        self._writing.clear()

    def _write_all_but_rows(self, recording: Recording, constants: _NamedArrays) -> None:
        for name, variable in self._file.variables.items():
            size = math.prod(variable.shape)
            if name in constants:
                self._file.write(name, constants[name])
            elif variable.dimensions == (name,):
                for start, end in _blocks(size, BLOCK):
                    index = np.arange(start, end)
                    self._file.write(name, recording.steps(index) if name == "step" else index, start)
            elif name not in self._widths:
                self._fill(name, 0, 0, size)

    def _fill(self, name: str, value: float, first: int, size: int) -> None:
        """Set `size` numbers of an array to `value`, from the flat index `first` on."""
        filler = np.full(min(size, BLOCK), value, self._file.variables[name].dtype)
        for start, end in _blocks(size, BLOCK):
            self._file.write(name, filler[: end - start], first + start)

    def _blank_rows_before(self, place: int) -> None:
        """Put NaN in the unwritten rows before this place. That also claims their space on the disk."""
        if place > self._untouched:
            for name, width in self._widths.items():
                self._fill(name, np.nan, self._untouched * width, (place - self._untouched) * width)
            self._untouched = place

    def copy_rows(
        self, old: h5py.File, rows_done: Integers, completed: Callable[[_NamedArrays], _NamedArrays]
    ) -> None:
        """Copy each start's first `rows_done` rows from an earlier file. `completed` adds lacking columns."""
        datasets = {name: old[name] for name in self._widths if name in old}
        repeats, rows = datasets["weights"].shape[:2]
        width = max(self._widths.values())
        for first, last in _blocks(repeats, BLOCK // (rows * width)):
            for start, end in _blocks(int(rows_done[first:last].max()), BLOCK // width):
                kept = np.arange(start, end) < rows_done[first:last, None]
                values = {name: dataset[first:last, start:end][kept] for name, dataset in datasets.items()}
                self.write_rows(
                    np.arange(first, last), np.full(len(kept), start), kept.sum(1), completed(values)
                )

    def write_rows(self, repeat: Integers, first: Integers, length: Integers, values: _NamedArrays) -> None:
        """Write stretches of rows, which count for nothing until `commit`.

        Stretch k is `length[k]` rows of the start `repeat[k]`, from its row `first[k]` on. They are sorted by
        start and row, and lie end to end in `values`. They may be written while the caller works on, so it
        must leave the arrays as they are.
        """
        places, length = (repeat * self._rows + first)[length > 0], length[length > 0]
        self._write_in_turn(
            int(length.sum()) * sum(self._widths.values()), self._write_rows, places, length, values
        )

    def _write_rows(self, places: Integers, lengths: Integers, values: _NamedArrays) -> None:
        """Write the stretches that begin at these places. Near ones share a write, of about a BLOCK."""
        ends = places + lengths
        offsets = [0, *np.cumsum(lengths).tolist()]  # of the stretches in `values`
        gaps = places[1:] - ends[:-1]
        # Rows that follow on from all that was written, with no gap, need no NaN written first.
        is_only_write = places[0] == self._untouched and not gaps.any()
        if is_only_write:
            self._untouched = int(ends[-1])
        self._blank_rows_before(int(ends[-1]))
        for name, column in values.items():
            width = self._widths[name]
            blocks = places // max(BLOCK // width, 1)
            cuts = np.flatnonzero((gaps > _BRIDGED_GAP // width) | (blocks[1:] > blocks[:-1])) + 1
            for start, end in pairwise([0, *cuts.tolist(), len(places)]):
                rows = _packed(column[offsets[start] : offsets[end]]).reshape(-1, width)
                self._write_with_gaps(name, places[start:end], lengths[start:end], rows)
        if is_only_write and offsets[-1] * sum(self._widths.values()) > BLOCK:
            self._file.sync()  # The disk works while the run goes on, and the commit has less to wait for.

    def _write_with_gaps(self, name: str, places: Integers, lengths: Integers, rows: Floats) -> None:
        """Write several stretches of one array in one call, together with the rows between them."""
        first, width = int(places[0]), rows.shape[1]
        count = int(places[-1] + lengths[-1]) - first
        if count > len(rows):
            # The gaps get their own bytes back, so even a torn write cannot change them.
            merged = self._file.read(name, first * width, count * width).reshape(count, width)
            skipped = places - first - (np.cumsum(lengths) - lengths)
            merged[np.arange(len(rows)) + skipped.repeat(lengths)] = rows
            rows = merged
        self._file.write(name, rows, first * width)

    def commit(self, state: State, rows_done: Integers, outcome: NDArray[np.int8]) -> None:
        """Make the rows so far count, by writing the checkpoint, `rows_done` and `outcome` in that order.

        Each says that the ones before it are there, so those must reach the disk first.
        """
        self._finish_writing()
        self._blank_rows_before(self._places)
        file = self._file
        settle = (lambda: None) if file.draft else file.sync  # A draft is synced once, as it is published.
        self._serial += 1
        settle()
        checkpoint.save(file, state, self._serial)
        settle()
        file.write("rows_done", rows_done)
        if outcome.any():
            settle()
        file.write("outcome", outcome)
        if file.draft:
            file.publish()

    def close(self) -> None:
        self._background.shutdown()
        self._file.close()


def _blocks(size: int, most: int) -> Iterator[tuple[int, int]]:
    """The beginnings and ends that cut `range(size)` into blocks of at most `most`, but at least one."""
    most = max(most, 1)
    return ((start, min(start + most, size)) for start in range(0, size, most))


def _packed(column: Floats) -> Floats:
    """The column made contiguous. NumPy is several times quicker if it takes the last axis as one item."""
    if column.ndim > 1 and column.strides[-1] == column.itemsize:
        column = column.view(f"V{column.shape[-1] * column.itemsize}")
    return np.ascontiguousarray(column).view(np.float64)
