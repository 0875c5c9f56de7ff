"""Reading many runs' files that are laid out alike, as a sweep's cells are.

HDF5 takes far longer to find a small array than to read it. But two files that agree in every byte outside
their numbers and a few texts have their arrays in the same places. So HDF5 is asked about one file, and
another that matches it is read straight from those places. Every file is compared anew each time that it is
read, and one that differs in any way goes through HDF5.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np

from fastneuron.exceptions import BadInput
from fastneuron.store.header import Header, header_of, read_header
from fastneuron.store.layout import RUN_FORMAT
from fastneuron.store.reading import COUNTERS, Result, blank_uncommitted, opened, read_original, read_result

_OWN_TEXTS = ("spec", "host")  # the attributes that differ from cell to cell
_LARGEST_FILE = 2**24  # bytes; beside the numbers of a larger one, HDF5's own time does not count
_LARGEST_STRUCTURE = 2**17  # bytes
_MOST_PATTERNS = 512
_FIRST_STUDIED = 2  # A pattern costs about two readings, so it is made only for a kind of file that recurs.

_ByteRange = tuple[int, int]  # an offset and a length, in bytes


class _Place(NamedTuple):
    """Where an array lies in a file."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class _Pattern(NamedTuple):
    """What HDF5 found in one file, and the bytes from which it found that."""

    structure: list[tuple[int, bytes]]  # the bytes that a matching file must have, each with its offset
    texts: dict[str, _ByteRange]  # where those of _OWN_TEXTS lie that were found
    places: dict[str, _Place]
    frame: Result  # the run without its arrays

    @classmethod
    def of(cls, file: h5py.File, path: Path, descriptor: int) -> Self | None:
        """The pattern of a file that is open both ways; None unless it is a run stored in plain arrays."""
        run = read_original(file, path)
        places = {}
        for name, array in run.arrays.items():
            stored = h5py.h5d.open(file.id, name.encode())
            if stored.get_offset() is None or stored.get_type() != h5py.h5t.py_create(array.dtype):
                return None
            places[name] = _Place(stored.get_offset(), array.shape, array.dtype)
        size = os.fstat(descriptor).st_size
        numbers = list(_ranges_of_numbers(file))
        if run.attrs["format"] != RUN_FORMAT or size - sum(n for _, n in numbers) > _LARGEST_STRUCTURE:
            return None
        pieces = _bytes_outside(numbers, size, descriptor)
        texts = {}
        for name in _OWN_TEXTS:
            # HDF5 stores a text as it is. So if it occurs just once, that is its place.
            text = run.attrs[name].encode() if isinstance(run.attrs.get(name), str) else b""
            found = [
                offset + each
                for offset, piece in pieces
                for each in {piece.find(text), piece.rfind(text)} - {-1}
            ]
            if len(found) == 1:
                texts[name] = found[0], len(text)
        run.arrays = {}
        return cls(_bytes_outside([*numbers, *texts.values()], size, descriptor), texts, places, run)

    def read(self, descriptor: int, with_rows: bool) -> Result | None:
        """The run in this file, or without `with_rows` only its counters; None if the file does not match."""
        for offset, piece in self.structure:
            if os.pread(descriptor, len(piece), offset) != piece:
                return None
        attrs, arrays = dict(self.frame.attrs), {}
        for name, (offset, length) in self.texts.items():
            text = os.pread(descriptor, length, offset)
            if b"\0" in text:  # HDF5 would end the text there.
                return None
            attrs[name] = text.decode()
        for name in dict.fromkeys([*COUNTERS, *self.places]) if with_rows else COUNTERS:
            offset, shape, dtype = self.places[name]
            arrays[name] = array = np.empty(shape, dtype)
            if os.preadv(descriptor, [array.data], offset) != array.nbytes:
                return None
        if not with_rows:
            return Result(attrs, arrays)
        in_order = {name: arrays[name] for name in self.places}
        run = Result(attrs, in_order, dict(self.frame.dimensions), dict(self.frame.array_attrs))
        blank_uncommitted(run)
        return run


def _ranges_of_numbers(file: h5py.File) -> Iterator[_ByteRange]:
    """Where each contiguous array lies in the file, the checkpoint too."""
    names: list[bytes] = []
    h5py.h5o.visit(file.id, names.append)
    for name in names:
        stored = h5py.h5o.open(file.id, name)
        if isinstance(stored, h5py.h5d.DatasetID) and stored.get_offset() is not None:
            yield stored.get_offset(), stored.get_storage_size()


def _bytes_outside(ranges: Iterable[_ByteRange], size: int, descriptor: int) -> list[tuple[int, bytes]]:
    """The pieces of a file of this size that lie outside these ranges, each with its offset."""
    pieces, begin = [], 0
    for offset, length in [*sorted(ranges), (size, 0)]:
        if (end := min(offset, size)) > begin:
            pieces.append((begin, os.pread(descriptor, end - begin, begin)))
        begin = max(begin, offset + length)
    return pieces


class AlikeReader:
    """Reads what `read_header` and `read_result` do, and gets quicker as it meets files that are alike.

    `expected` is the text of the spec that a file is likely to hold. It only helps to find the pattern:
    patterns are filed under a *kind*, which is the file's size and the length of that text.
    """

    def __init__(self) -> None:
        self._patterns = defaultdict[tuple[int, int], list[_Pattern]](list)
        self._misses = Counter[tuple[int, int]]()
        self._studied = 0

    def header(self, path: Path, expected: str) -> Header:
        if run := self._by_pattern(path, expected, with_rows=False):
            return header_of(path, run.attrs, run["outcome"], run["rows_done"])
        return read_header(path)

    def run(self, path: Path, expected: str) -> Result:
        return self._by_pattern(path, expected, with_rows=True) or read_result(path, copies=False)

    def _by_pattern(self, path: Path, expected: str, with_rows: bool) -> Result | None:
        """Read the file by a pattern. None means that HDF5 must read it, which also explains any fault."""
        with suppress(OSError, UnicodeError, BadInput):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe must not make it wait.
            try:
                kind = os.fstat(descriptor).st_size, len(expected)
                for pattern in self._patterns.get(kind, ()):
                    if run := pattern.read(descriptor, with_rows):
                        return run
                if new := self._study(path, descriptor, kind):
                    return new.read(descriptor, with_rows)
            finally:
                os.close(descriptor)
        return None

    def _study(self, path: Path, descriptor: int, kind: tuple[int, int]) -> _Pattern | None:
        """Count a file that no pattern matched, and perhaps make and return its own.

        One is made each time that the misses of a kind have doubled, so that odd files cost little.
        """
        self._misses[kind] = misses = self._misses[kind] + 1
        is_due = misses >= _FIRST_STUDIED and misses.bit_count() == 1
        if not is_due or kind[0] > _LARGEST_FILE or self._studied >= _MOST_PATTERNS:
            return None
        self._studied += 1
        with opened(path) as file:
            pattern = _Pattern.of(file, path, descriptor)
        # A run that is extended meanwhile gets a new file, and HDF5 may have opened that one.
        if not pattern or not os.path.samestat(os.fstat(descriptor), path.stat()):
            return None
        self._patterns[kind].append(pattern)
        return pattern
