"""The samples that a run saw, as plain arrays. The descent's own kernels make them again."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.arrays import Integers
from fastneuron.engine.draws import Purpose
from fastneuron.engine.models import in_parts
from fastneuron.engine.pool import Pool, thread_count
from fastneuron.engine.sampled.samples import MOST_BLOCK_TILES, Samples, shuffle_of
from fastneuron.exceptions import BadInput
from fastneuron.kernels.passes.making import BatchMaker, batch_at, make_mini_batch, make_stretch
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.sample_file import open_samples
from fastneuron.spec import Spec
from fastneuron.store.reading import require_memory

_PIECE_PRODUCTS = 2**20  # of samples' numbers and the teacher's units, in one thread's call


class Wanted(NamedTuple):
    """Which of a run's samples to take out."""

    is_test: bool
    step: int | None  # whose batch is meant; None for the whole data set
    repeat: int
    part: slice  # of that batch or data set


class _Arrays(NamedTuple):
    x: NDArray[Any]
    y: NDArray[Any]  # (sample, part)


def samples_seen(spec: Spec, wanted: Wanted, digest: str | None) -> tuple[NDArray[Any], NDArray[Any]]:
    """The wanted samples, as x (n, 2d) and y (n,). With data.file, the file must still have this digest."""
    samples = Samples.of(spec, Purpose.TESTING if wanted.is_test else Purpose.TRAINING)
    size, step = samples.count, wanted.step or 0
    is_mini_batch = spec.mini_batch and wanted.step is not None
    if is_mini_batch:
        _, begin, end = batch_at(size, spec.mini_batch, step)
        size = end - begin
    places = range(size)[wanted.part]
    require_memory(
        len(places) * samples.rows * samples.dtype.itemsize,
        f"a copy of {len(places):,} samples",
        "take them in ranges, with first= and count=",
    )
    out = _Arrays(
        x=np.empty((len(places), 2 * samples.dim), samples.dtype),
        y=np.empty((len(places), samples.recipe.sigma.parts), samples.dtype),
    )

    def stretch(first_tile: int, tiles: Array) -> None:
        make_stretch(samples.maker(), 0, step, first_tile, tiles)

    def mini_batch(first_tile: int, tiles: Array) -> Integers:
        """Make these tiles of the batch, and give the numbers of their samples."""
        batches = BatchMaker(samples.maker(), shuffle_of(spec), samples.empty_rows(0))
        make_mini_batch(batches, wanted.repeat, step, first_tile, tiles)
        return batches.maker.indices[: len(tiles)].ravel().astype(np.int64)

    numbers = np.empty(len(places) if is_mini_batch else 0, np.int64)
    if is_mini_batch:
        _make(samples, mini_batch, places, out, numbers)
    elif not spec.data.file:
        _make(samples, stretch, places, out, numbers)
    if spec.data.file:
        _read(spec, digest, wanted.is_test, numbers if is_mini_batch else places, out)
    is_complex = spec.data.has_complex_labels
    return out.x, out.y.view(np.result_type(samples.dtype, 1j) if is_complex else samples.dtype)[:, 0]


def _make(
    samples: Samples,
    make: Callable[[int, Array], Integers | None],
    places: range,
    out: _Arrays,
    numbers: Integers,
) -> None:
    """Fill `out` with the samples at these places, a few tiles at a time.

    `make` fills tiles from a given one on. If it returns their samples' numbers, those go to `numbers`.
    """
    first_tile, inputs = places.start // LANES, 2 * samples.dim

    def fill(part: slice) -> None:
        tiles, begin = samples.empty_tiles(part.stop - part.start), (first_tile + part.start) * LANES
        made = make(first_tile + part.start, tiles)
        kept = slice(max(places.start - begin, 0), places.stop - begin)
        rows = tiles.mT.reshape(-1, samples.rows)[kept]
        offset = begin + kept.start - places.start
        own = slice(offset, offset + len(rows))
        out.x[own], out.y[own] = rows[:, :inputs], rows[:, inputs:]
        if made is not None:
            numbers[own] = made[kept]

    piece = max(1, _PIECE_PRODUCTS // (samples.rows * LANES * len(samples.recipe.teacher)))
    if len(numbers):  # A maker holds the numbers of only so many samples.
        piece = min(piece, MOST_BLOCK_TILES)
    with Pool(thread_count(None)) as pool:
        pool.finish(fill, tiles_for(places.stop) - first_tile if places else 0, piece)


def _read(spec: Spec, digest: str | None, is_test: bool, numbers: Integers | range, out: _Arrays) -> None:
    """Copy the samples with these numbers out of data.file. All of it is read, for its digest."""
    path, data = spec.data.file, spec.data
    assert path
    changed = BadInput(f"the samples in data.file, {path}, are no longer the ones that this run saw")
    order = None if isinstance(numbers, range) else np.argsort(numbers)
    listed = numbers if order is None else np.asarray(numbers)[order]
    with open_samples(path) as file:
        if file.sizes != (data.dim, data.samples, data.test_samples, data.labels):
            raise changed
        for piece in file.pieces():
            if piece.is_test == is_test:
                inside = slice(
                    bisect_left(listed, piece.first), bisect_left(listed, piece.first + len(piece.x))
                )
                own = inside if order is None else order[inside]
                rows = _as_array(listed[inside]) - piece.first
                out.x[own], out.y[own] = piece.x[rows], in_parts(piece.y[rows], out.y.shape[1])
    if file.digest != digest:
        raise changed


def _as_array(numbers: Integers | range) -> Integers:
    return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
