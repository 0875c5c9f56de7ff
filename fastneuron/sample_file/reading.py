"""A file's samples, checked and in pieces, so that reading them takes little memory.

Whatever the format, its types and its orientation, the pieces hold the same float64 numbers. A result knows
its samples by a digest of those.
"""

import hashlib
import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.arrays import Floats
from fastneuron.exceptions import BadInput
from fastneuron.sample_file.checks import check_type, checked_labels, real_columns
from fastneuron.sample_file.formats import contents_of
from fastneuron.sample_file.remembering import remembered
from fastneuron.sample_file.stored import PAIRS, Stored

_PIECE_VALUES = 2**18  # of x, in one piece
_KEPT_LABELS = 2**22  # the most that are held in memory for the digest
_FLOAT32_SIZES = (1e-30, 3e38)  # of the largest value, so that far smaller ones keep their digits too


class Sizes(NamedTuple):
    """The values that a file gives to these keys of a spec's [data]."""

    dim: int
    samples: int
    test_samples: int
    labels: str  # "complex" if y or y_test is, and else "real"


class Piece(NamedTuple):
    is_test: bool
    first: int  # the number of its first sample, among the training or the test samples
    x: Floats  # (rows, 2d): the real parts, then the imaginary parts
    y: NDArray[Any]  # (rows,): float64, or complex128 with complex labels


class _SampleArray(NamedTuple):
    """An array with the axis along which its samples lie."""

    name: str
    stored: Stored
    axis: int

    @property
    def samples(self) -> int:
        return self.stored.shape[self.axis]

    @property
    def columns(self) -> int:
        return math.prod(self.stored.shape) // self.samples

    @property
    def coordinates(self) -> int:
        """How many real numbers a sample has."""
        return self.columns * (2 if self.stored.dtype.kind == "c" else 1)

    @property
    def block_bytes(self) -> int:
        """The size of the smallest block in which the file gives this array."""
        rows = min(self.stored.least_block(self.axis), self.samples)
        return rows * self.columns * self.stored.dtype.itemsize

    def pieces(self, rows: int) -> Iterator[NDArray[Any]]:
        """The array in pieces of `rows` samples, but for the last, whatever blocks the file gives."""
        least = self.stored.least_block(self.axis)
        rest = None  # the end of the block before, which was too short for a piece
        for block in self.stored.blocks(self.axis, -(-rows // least) * least):
            if rest is not None:
                join = np.ma.concatenate if np.ma.isMaskedArray(block) else np.concatenate
                rest, block = join([rest, block[: rows - len(rest)]]), block[rows - len(rest) :]
                yield rest
            whole = len(block) // rows * rows
            yield from (block[first : first + rows] for first in range(0, whole, rows))
            rest = block[whole:].copy() if whole < len(block) else None
        if rest is not None:
            yield rest


class SampleFile:
    """An open file of samples. Making one checks all that names, types and shapes tell; `pieces` the rest."""

    digest: str  # of the numbers, however they are stored; it is set once all pieces are read

    def __init__(self, path: Path, arrays: Mapping[str, Stored], files: set[Path]) -> None:
        self.files = files  # all that hold its numbers
        self._pairs = _oriented(path, arrays)
        x, *test = (inputs for inputs, _ in self._pairs)
        self.columns = x.coordinates  # a column of zeros is added to an odd number, which makes them 2d
        if test and test[0].coordinates != self.columns:
            raise BadInput(
                f"x_test has {test[0].coordinates} real coordinates and x has {self.columns}; they must agree"
            )
        labels = "complex" if any(y.stored.dtype.kind == "c" for _, y in self._pairs) else "real"
        self.sizes = Sizes((self.columns + 1) // 2, x.samples, test[0].samples if test else 0, labels)

    @property
    def block_bytes(self) -> int:
        """The memory that reading takes beside a few pieces, where the file only comes in large blocks."""
        return max(x.block_bytes + y.block_bytes for x, y in self._pairs)

    def pieces(self, multiple: int = 1, precision: str = "float64") -> Iterator[Piece]:
        """The training and then the test samples, checked to fit this `precision`.

        The number of rows in a piece is divisible by `multiple`, but for the last piece of each.
        """
        rows = max(1, _PIECE_VALUES // (2 * self.sizes.dim * multiple)) * multiple
        digest = hashlib.sha256(repr(self.sizes[:3]).encode())
        for is_test, (inputs, labels) in enumerate(self._pairs):
            # The digest takes all of x before y. So labels are kept for it or, if many, read again.
            kept: list[NDArray[Any]] | None = [] if labels.samples <= _KEPT_LABELS else None
            largest = dict.fromkeys((inputs.name, labels.name), 0.0)
            firsts = range(0, inputs.samples, rows)
            for first, raw, y in zip(firsts, inputs.pieces(rows), self._labels(labels, rows), strict=True):
                x = real_columns(raw, inputs.name, first)
                if self.columns % 2:
                    x = np.pad(x, ((0, 0), (0, 1)))
                digest.update(x.data)
                if kept is not None:
                    kept.append(y)
                if precision == "float32":
                    for name, values in zip(largest, (x, y.view(np.float64)), strict=True):
                        largest[name] = max(largest[name], values.max(), -values.min())
                        _check_float32(name, largest[name], is_all=first == firsts[-1])
                yield Piece(bool(is_test), first, x, y)
            for y in kept or self._labels(labels, rows):
                digest.update(y.data)
        self.digest = digest.hexdigest()

    def _labels(self, labels: _SampleArray, rows: int) -> Iterator[NDArray[Any]]:
        """These labels in checked pieces, which are complex if any of the file's labels are."""
        kind = np.complex128 if self.sizes.labels == "complex" else np.float64
        for number, y in enumerate(labels.pieces(rows)):
            yield np.asarray(checked_labels(y, len(y), labels.name, number * rows), kind)


@contextmanager
def open_samples(path: Path) -> Iterator[SampleFile]:
    with contents_of(path) as (arrays, files):
        yield SampleFile(path, arrays, files)


def read_sizes(path: Path, in_pairs: bool) -> Sizes:
    """The file's sizes. `in_pairs` refuses an odd number of real columns, as a complex student must."""
    with open_samples(path) as file:
        if in_pairs and file.columns % 2:
            raise BadInput(
                f"x has an odd number of real columns, {file.columns}, but a complex student needs the real "
                "parts and then as many imaginary parts; save it so, or use a real student"
            )
        return file.sizes


def files_of(path: Path) -> set[Path]:
    """The file, and those that its arrays link to."""
    with open_samples(path) as file:
        return file.files


def digest_of(path: Path, precision: str = "float64") -> str:
    """Check every value in the file, and return their digest. It is read again only if it has changed."""
    return remembered(files_of(path), _digest, path, precision)


def _digest(path: Path, precision: str) -> str:
    with open_samples(path) as file:
        for _ in file.pieces(precision=precision):
            pass
        return file.digest


def _check_float32(name: str, largest: float, is_all: bool) -> None:
    """Refuse an array that float32 would turn into infinities or zeros.

    `largest` is the size of its largest value so far, which can be too small only if that `is_all` of it.
    """
    if largest > _FLOAT32_SIZES[1] or (is_all and 0 < largest < _FLOAT32_SIZES[0]):
        raise BadInput(
            f"the largest value in {name} has the size {largest:.3g}, which float32 cannot hold; "
            'scale the samples, or set data.precision = "float64"'
        )


def _oriented(path: Path, arrays: Mapping[str, Stored]) -> list[tuple[_SampleArray, _SampleArray]]:
    """The inputs and labels for training and then any for testing, each with the axis of its samples.

    The number of labels tells whether the samples are the rows or the columns of x. Square inputs lie as the
    other inputs do, or else have their samples in rows.
    """
    labels = {}
    axes: dict[str, list[int]] = {}  # of each array of inputs, those that are as long as its labels
    for x, y in (pair for pair in PAIRS if pair[0] in arrays):
        shape, label_shape = arrays[x].shape, arrays[y].shape
        check_type(arrays[y].dtype, y)
        check_type(arrays[x].dtype, x)
        if len(shape) not in (1, 2) or 0 in shape:
            raise BadInput(f"{x} has shape {shape}; it must have a row for each sample, and not be empty")
        if len(label_shape) not in (1, 2) or max(label_shape) != math.prod(label_shape):
            raise BadInput(
                f"{y} has shape {label_shape}; it must be a vector, with one label for each sample"
            )
        labels[x] = _SampleArray(y, arrays[y], int(np.argmax(label_shape)))
        sizes = (1,) if shape == (1, 1) else shape  # A single number is not ambiguous.
        axes[x] = [axis for axis, size in enumerate(sizes) if size == labels[x].samples]
        if not axes[x]:
            raise BadInput(
                f"{x} has shape {shape} and {y} has shape {label_shape}; "
                f"{x} must have a row, or a column, for each label"
            )
    certain = {x: found[0] for x, found in axes.items() if len(found) == 1}
    if not certain:
        if labels["x"].axis:
            raise BadInput(
                "x is square and y is a row, so the samples could be the rows or the columns of x; "
                "save x with a sample in each row, and y as a column"
            )
        _say_rows_are_samples(path)
    if_square = next(iter(certain.values()), 0)
    return [(_SampleArray(x, arrays[x], certain.get(x, if_square)), labels[x]) for x in axes]


@cache
def _say_rows_are_samples(path: Path) -> None:
    """Warn once for each file, however often it is opened."""
    logging.getLogger("fastneuron").warning(
        "x in %s is square; its rows are taken as the samples, so transpose it if they are its columns", path
    )
