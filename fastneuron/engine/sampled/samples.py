"""A data set, whether a seed makes it or a file holds it.

The passes read it as *tiles* (`kernels/passes/tiles.py`). Small batches and mini-batches pick single samples,
so they read it as *rows*, with each sample's numbers together.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.memory import Budget
from fastneuron.engine.models import in_parts, teacher_model, teacher_point
from fastneuron.engine.pool import Pool
from fastneuron.exceptions import BadInput
from fastneuron.kernels.maths.elementary import HALF_PI, phase_sin_cos
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.maths.shuffle import range_for
from fastneuron.kernels.maths.unit import PARAMETER
from fastneuron.kernels.passes.arrays import lay_out
from fastneuron.kernels.passes.making import Maker, Recipe, Shuffle, make_rows, make_stretch
from fastneuron.kernels.passes.tiles import first_tile_of, tiles_for
from fastneuron.kernels.simd.lanes import LANES, REGISTER
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.rows import empty_rows
from fastneuron.sample_file import open_samples
from fastneuron.spec import Spec
from fastneuron.spec.facts import input_scales
from fastneuron.spec.start_keys import steps_before

_PIECE_PRODUCTS = 2**19  # of samples' numbers and the teacher's units, in one call
_MOST_PIECES = 4096
_LARGEST_PIECE_PRODUCTS = 2**28  # A stop waits for no more, however many pieces that takes.
_NEAR_BYTES = 2**14  # that stay in the first cache
_PADDED_BYTES = 2**25  # of the largest data set whose rows are padded
_SILENT_BYTES = 2**22  # of samples from which the silent loss is estimated
MOST_BLOCK_TILES = 32


def sectors_of(point: Array, dim: int) -> Array:
    """The units' sectors, with no windows. Only zReLU reads them."""
    phases = point[:, 2 * dim + PARAMETER].clip(0, HALF_PI)
    return np.pad(np.column_stack(phase_sin_cos(phases)), ((0, 0), (0, SECTOR_SIZE - 2)))


@dataclass(frozen=True)
class Samples:
    """A data set's recipe and sizes. Only a file's samples are held here; others are made when asked for."""

    recipe: Recipe  # of a file's samples, only its sizes matter
    dtype: np.dtype[Any]
    from_file: Array | None = None  # a file's rows if the run takes it `as_rows`, or else its tiles
    first_tile: int = 0  # of the data set, at which those tiles begin
    label_squares: float = 0  # the sum of all of a file's squared labels

    @classmethod
    def of(cls, spec: Spec, purpose: Purpose) -> "Samples":
        """The training or the test samples that the spec's seed makes. `samples_of` adds a file's."""
        data, teacher, training = spec.data, teacher_point(spec), purpose is Purpose.TRAINING
        first_batch = steps_before(spec) if training and data.mode == "fresh" else 0
        recipe = Recipe(
            stream=stream_of(spec.seed, purpose, first_batch),
            samples=data.samples if training else data.test_samples,
            fresh=data.mode == "fresh",
            uniform=data.inputs == "uniform",
            scales=input_scales(spec),
            noise=float(data.noise),
            dim=data.dim,
            sigma=teacher_model(spec).sigma,
            teacher=teacher,
            sectors=sectors_of(teacher, data.dim),
        )
        return cls(recipe, np.dtype(data.precision))

    @property
    def count(self) -> int:
        return self.recipe.samples

    @property
    def dim(self) -> int:
        return self.recipe.dim

    @property
    def rows(self) -> int:
        """The numbers in one sample."""
        return 2 * self.dim + self.recipe.sigma.parts

    @property
    def tile_bytes(self) -> int:
        return self.rows * LANES * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return tiles_for(self.count) * self.tile_bytes

    def tiles_of(self, chunks: range, of: int) -> range:
        """The tiles that these chunks cover, where the data set is cut into `of` chunks."""
        return range(first_tile_of(chunks.start, of, self.count), first_tile_of(chunks.stop, of, self.count))

    def empty_tiles(self, *shape: int) -> Array:
        return aligned_zeros((*shape, self.rows, LANES), self.dtype)

    def near_tiles(self) -> Array:
        """Room for as many tiles as stay in the first cache, or for one."""
        return self.empty_tiles(max(1, _NEAR_BYTES // self.tile_bytes))

    @property
    def row_length(self) -> int:
        """The numbers in a stored row. A small data set pads it to whole registers or to a power of two."""
        whole = min(REGISTER, 1 << (self.rows - 1).bit_length()) if self.nbytes <= _PADDED_BYTES else 1
        return self.rows + -self.rows % whole

    def bytes_as_rows(self, count: int) -> int:
        return tiles_for(count) * LANES * self.row_length * self.dtype.itemsize

    def empty_rows(self, *shape: int) -> Array:
        """Room for a sample in each row."""
        return empty_rows(math.prod(shape), self.row_length, self.dtype).reshape(*shape, self.row_length)

    def maker(self, tiles: int = MOST_BLOCK_TILES) -> Maker:
        """One thread's maker of these samples, with scratch for so many tiles."""
        return Maker(self.recipe, *aligned_zeros((2, tiles, LANES), np.uint64))

    def as_tiles(self, pool: Pool, first: int = 0, end: int | None = None, step: int = 0) -> Array:
        """The data set's tiles from `first` to `end`; or, if they are fresh, those of this step."""
        if self.from_file is not None:
            return self.from_file[first - self.first_tile :][: None if end is None else end - first]
        tiles = self.empty_tiles((tiles_for(self.count) if end is None else end) - first)
        self._make(
            pool,
            len(tiles),
            lambda part: make_stretch(self.maker(), 0, step, first + part.start, tiles[part]),
        )
        return tiles

    def as_rows(self, pool: Pool) -> Array:
        """The data set with each sample's numbers together, for steps that pick a few samples."""
        if self.from_file is not None:
            return self.from_file
        rows = self.empty_rows(tiles_for(self.count), LANES)
        self._make(
            pool, len(rows), lambda part: make_rows(self.maker(), self.near_tiles(), part.start, rows[part])
        )
        return rows.reshape(-1, rows.shape[-1])[: self.count]

    def _make(self, pool: Pool, tiles: int, make: Callable[[slice], None]) -> None:
        """Have the pool's threads call `make` on brief slices that cover so many tiles."""
        products = self.rows * LANES * len(self.recipe.teacher)
        few_pieces = min(tiles // _MOST_PIECES, _LARGEST_PIECE_PRODUCTS // products)
        pool.finish(make, tiles, max(1, _PIECE_PRODUCTS // products, few_pieces))

    def silent_loss(self, pool: Pool) -> float:
        """The loss of the output 0. Of samples that a seed makes, the first few megabytes stand for all."""
        if self.from_file is not None:
            return self.label_squares / (2 * self.count)
        tiles = self.as_tiles(pool, end=min(tiles_for(self.count), max(_SILENT_BYTES // self.tile_bytes, 16)))
        with np.errstate(over="ignore"):
            squares = np.square(tiles[:, 2 * self.dim :], dtype=np.float64).sum(axis=1)
            return float(np.mean(squares.ravel()[: self.count])) / 2


def shuffle_of(spec: Spec) -> Shuffle:
    """The orders in which the spec's mini-batches visit its samples."""
    count = spec.data.samples
    return Shuffle(stream_of(spec.seed, Purpose.BATCH_ORDER), range_for(count), count, spec.mini_batch)


def samples_of(
    spec: Spec, training: Samples, budget: Budget, own: range, as_rows: bool
) -> tuple[Samples, Samples, str | None]:
    """The training and the test samples, and the digest of data.file, which is read here and only once.

    Of its training samples, only the `own` tiles are kept; or all of them `as_rows`.
    """
    testing = Samples.of(spec, Purpose.TESTING)
    budget.spend(testing.nbytes, "its test samples", "lower data.test_samples")
    if spec.data.file is None:
        return training, testing, None
    with open_samples(spec.data.file) as file:
        if file.sizes != (training.dim, training.count, testing.count, spec.data.labels):
            raise BadInput("its sizes have changed since the spec was read")
        size = training.tile_bytes * len(own)
        # A copy of the budget checks for the reader's block, which is needed only while reading.
        replace(budget).spend(size + file.block_bytes, "these samples", "use fewer")
        budget.spend(size, "these samples", "use fewer")
        # Each of these three has an item for the training samples, and one for the test samples.
        kept = own, range(tiles_for(testing.count))
        tiles = [training.empty_tiles(len(each)) for each in kept]
        tiles[0] = training.empty_rows(training.count) if as_rows else tiles[0]
        squares = [0.0, 0.0]
        for is_test, first, x, labels in file.pieces(LANES, spec.data.precision):
            y = in_parts(labels, training.recipe.sigma.parts)
            squares[is_test] += float(np.einsum("ij,ij", y, y, dtype=np.float64))
            if as_rows and not is_test:
                np.concatenate([x, y], axis=1, out=tiles[0][first : first + len(x), : training.rows])
                continue
            begin, end = kept[is_test].start * LANES - first, kept[is_test].stop * LANES - first
            part = slice(max(begin, 0), max(end, 0))
            lay_out(x[part], y[part], tiles[is_test][max(-begin, 0) // LANES :])
    training = replace(training, from_file=tiles[0], first_tile=own.start, label_squares=squares[0])
    return training, replace(testing, from_file=tiles[1], label_squares=squares[1]), file.digest
