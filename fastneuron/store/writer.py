"""Writing one run's file so that a kill at any instant loses nothing committed."""

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from fastneuron.recording import Recording
from fastneuron.store import checkpoint
from fastneuron.store.checkpoint import SLOTS, State
from fastneuron.store.layout import RUN_FORMAT, Variable, outcome_flags
from fastneuron.store.rawfile import RawFile

BLOCK = 2**17  # numbers handled at once, which bounds the memory used
_BRIDGED_GAP = 2**9  # numbers; rewriting a gap this small is quicker than one more write
_LARGEST_IN_BACKGROUND = 2**25  # numbers; a stop must wait for them
_MOST_BLANKED_LATE = 2**27  # numbers that the first commit, and so a stop, may have to fill with NaN

Integers = NDArray[np.int64]
_NamedArrays = Mapping[str, NDArray[np.float64]]
Constants = Mapping[str, tuple[tuple[str, ...], NDArray[np.float64]]]  # arrays, each with its dimensions


def run_variables(
    recording: Recording,
    state: State,
    columns: Mapping[str, Mapping[str, int]],
    constants: Constants,
) -> dict[str, Variable]:
    """Every array in a run's file."""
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
        self._places = (
            self._rows * file.variables["repeat"].shape[0]
        )  # A row's place counts through the starts.
        self._untouched = 0 if file.draft else self._places  # From this place on, nothing was ever written.
        self._widths = {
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
        """The file as it is, unless its arrays are too small, laid out otherwise or compressed since."""
        if any(name not in old for name in variables) or dict(old[SLOTS].attrs) != variables[SLOTS].attrs:
            return None
        offsets = {name: old[name].id.get_offset() for name in variables}
        same = all((old[name].shape, old[name].dtype) == (v.shape, v.dtype) for name, v in variables.items())
        return (
            cls(RawFile(path, variables, offsets), serial) if same and None not in offsets.values() else None
        )

    @property
    def untouched_bytes(self) -> int:
        """The size of the rows that were never written, and that a commit must fill with NaN."""
        return 8 * sum(self._widths.values()) * (self._places - self._untouched)

    def blank(self, recording: Recording, constants: _NamedArrays) -> None:
        """Write a draft's other arrays. Its rows wait for the first commit: a short run has them by then."""
        sizes = {name: variable.nbytes // 8 for name, variable in self._file.variables.items()}
        of_rows = sum(sizes[name] for name in self._widths)
        if of_rows > _MOST_BLANKED_LATE:
            self._blank_rows_before(self._places)
        self._do(sum(sizes.values()) - of_rows, self._write_all_but_rows, recording, constants)

    def _do(self, size: int, write: Callable[..., None], *arguments: Any) -> None:
        """Write so many numbers after all earlier ones, and in the background unless they are few or vast."""
        self._finish_writing()
        if BLOCK < size <= _LARGEST_IN_BACKGROUND:
            self._writing.append(self._background.submit(write, *arguments))
        elif size:
            write(*arguments)

    def _finish_writing(self) -> None:
        for writing in self._writing:
            writing.result()  # a failure stays, so that no commit can vouch for what is missing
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
        filler = np.full(min(size, BLOCK), value, self._file.variables[name].dtype)
        for start, end in _blocks(size, BLOCK):
            self._file.write(name, filler[: end - start], first + start)

    def _blank_rows_before(self, place: int) -> None:
        """Put NaN in the rows that were never written. That also claims their space on the disk."""
        if place > self._untouched:
            for name, width in self._widths.items():
                self._fill(name, np.nan, self._untouched * width, (place - self._untouched) * width)
            self._untouched = place

    def copy_rows(
        self, old: h5py.File, rows_done: Integers, completed: Callable[[_NamedArrays], _NamedArrays]
    ) -> None:
        """Take over each start's first `rows_done` rows from an earlier file, which may lack a column."""
        datasets = {name: old[name] for name in self._widths if name in old}
        (repeats, rows), width = datasets["weights"].shape[:2], max(self._widths.values())
        for first, last in _blocks(repeats, BLOCK // (rows * width)):
            for start, end in _blocks(int(rows_done[first:last].max()), BLOCK // width):
                kept = np.arange(start, end) < rows_done[first:last, None]
                values = {name: dataset[first:last, start:end][kept] for name, dataset in datasets.items()}
                self.write_rows(
                    np.arange(first, last), np.full(len(kept), start), kept.sum(1), completed(values)
                )

    def write_rows(self, repeat: Integers, first: Integers, length: Integers, values: _NamedArrays) -> None:
        """Write stretches of rows, sorted by repeat and then by row. They count for nothing until `commit`.

        Many are written while the caller works on, so it must leave the arrays as they are.
        """
        places, length = (repeat * self._rows + first)[length > 0], length[length > 0]
        self._do(int(length.sum()) * sum(self._widths.values()), self._write_rows, places, length, values)

    def _write_rows(self, places: Integers, lengths: Integers, values: _NamedArrays) -> None:
        ends, offsets = places + lengths, [0, *np.cumsum(lengths).tolist()]
        gaps = places[1:] - ends[:-1]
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

    def _write_with_gaps(
        self, name: str, places: Integers, lengths: Integers, rows: NDArray[np.float64]
    ) -> None:
        first, span, width = int(places[0]), int(places[-1] + lengths[-1] - places[0]), rows.shape[1]
        if span > len(rows):
            # The gaps get their own bytes back, so even a torn write cannot change them.
            merged = self._file.read(name, first * width, span * width).reshape(span, width)
            skipped = places - first - (np.cumsum(lengths) - lengths)
            merged[np.arange(len(rows)) + skipped.repeat(lengths)] = rows
            rows = merged
        self._file.write(name, rows, first * width)

    def commit(self, state: State, rows_done: Integers, outcome: NDArray[np.int8]) -> None:
        """Make the rows so far count. Each part reaches the disk before the part that vouches for it."""
        self._finish_writing()
        self._blank_rows_before(self._places)
        file = self._file
        settle = (lambda: None) if file.draft else file.sync  # nobody sees a draft, so one sync will do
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
    most = max(most, 1)
    return ((start, min(start + most, size)) for start in range(0, size, most))


def _packed(column: NDArray[np.float64]) -> NDArray[np.float64]:
    """A contiguous copy. NumPy is several times quicker if it takes a short last axis as one item."""
    if column.ndim > 1 and column.strides[-1] == column.itemsize:
        column = column.view(f"V{column.shape[-1] * column.itemsize}")
    return np.ascontiguousarray(column).view(np.float64)
