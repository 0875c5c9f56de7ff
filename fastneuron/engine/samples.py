"""A data set, whether a seed makes it or a file holds it."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.engine.contracts import Floats
from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.memory import Budget
from fastneuron.engine.team import Team
from fastneuron.errors import BadInput
from fastneuron.kernels.lane_memory import aligned_zeros
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.rows import fill_from_rows
from fastneuron.kernels.tiles import Recipe, fill_generated, tiles_for
from fastneuron.sample_file import open_samples
from fastneuron.spec import Spec

_PIECE_BYTES = 2**22


@dataclass(frozen=True)
class InTiles:
    """A file's x or y, which lives in tiles alone. A slice gives those samples as rows again."""

    tiles: NDArray[Any]
    count: int
    columns: slice | int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, *self[:0].shape[1:]

    def __getitem__(self, span: slice) -> Floats:
        tile, lane = np.divmod(np.arange(*span.indices(self.count)), LANES)
        return np.ascontiguousarray(self.tiles[tile, self.columns, lane], np.float64)


Arrays = tuple[Any, Any] | None  # x and y: InTiles, or slices of them


def tiles_in_file(spec: Spec, path: Path, budget: Budget) -> tuple[Arrays, Arrays, str]:
    """One reading of data.file. Whoever takes the test samples spends their memory."""
    data, dtype = spec.data, np.dtype(spec.data.precision)
    counts = data.samples, data.test_samples
    shapes = [(tiles_for(count), 2 * data.dim + 1, LANES) for count in counts]
    training, testing = (math.prod(shape) * dtype.itemsize for shape in shapes)
    with open_samples(path) as file:
        if file.sizes != (data.dim, *counts):
            raise BadInput("its sizes have changed since the spec was read")
        replace(budget).spend(training + testing + file.block_bytes, "these samples", "use fewer")
        budget.spend(training, "these samples", "use fewer")
        both = [aligned_zeros(shape, dtype) for shape in shapes]
        for is_test, first, x, y in file.pieces(LANES, data.precision):
            tiles = both[is_test][first // LANES :][: tiles_for(len(y))]
            if blanks := -len(y) % LANES:
                x, y = np.pad(x, ((0, blanks), (0, 0))), np.pad(y, (0, blanks), constant_values=np.nan)
            tiles[:, :-1], tiles[:, -1] = x.reshape(len(tiles), LANES, -1).mT, y.reshape(-1, LANES)
    rows = [
        (InTiles(tiles, count, slice(-1)), InTiles(tiles, count, -1)) if count else None
        for tiles, count in zip(both, counts, strict=True)
    ]
    return rows[0], rows[1], file.digest


@dataclass(frozen=True)
class Samples:
    recipe: Recipe  # with `rows`, only its count matters
    dim: int
    dtype: np.dtype[Any]
    rows: Arrays = None  # a file's x and y

    @classmethod
    def of(cls, spec: Spec, teacher: Floats, purpose: Purpose, rows: Arrays) -> "Samples":
        count = spec.data.samples if purpose is Purpose.TRAINING else spec.data.test_samples
        recipe = Recipe(stream_of(spec.seed, purpose), teacher, float(spec.data.noise), count)
        return cls(recipe, spec.data.dim, np.dtype(spec.data.precision), rows)

    @property
    def count(self) -> int:
        return self.recipe.samples

    @property
    def tile_bytes(self) -> int:
        return (2 * self.dim + 1) * LANES * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return tiles_for(self.count) * self.tile_bytes

    def empty_tiles(self, *shape: int) -> NDArray[Any]:
        return aligned_zeros((*shape, 2 * self.dim + 1, LANES), self.dtype)

    def fill(self, tiles: NDArray[Any], first_tile: int, batch: int = 0) -> None:
        """Write the data set's tiles from `first_tile` on."""
        if self.rows is None:
            fill_generated(self.recipe, batch, first_tile, tiles)
        else:
            span = slice(first_tile * LANES, (first_tile + len(tiles)) * LANES)
            fill_from_rows(self.rows[0][span], self.rows[1][span], tiles)

    def as_tiles(self, team: Team) -> NDArray[Any]:
        if self.rows and isinstance(self.rows[0], InTiles):
            return self.rows[0].tiles
        tiles = self.empty_tiles(tiles_for(self.count))
        piece = max(1, _PIECE_BYTES // self.tile_bytes, len(tiles) // 4096)
        team.finish(lambda part: self.fill(tiles[part], part.start), len(tiles), piece)
        return tiles
