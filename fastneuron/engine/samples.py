"""A data set, whether a seed makes it or a file holds it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.engine.contracts import Floats
from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.team import Team
from fastneuron.kernels.lane_memory import aligned_zeros
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.rows import fill_from_rows
from fastneuron.kernels.tiles import Recipe, fill_generated, tiles_for
from fastneuron.spec import Spec

_PIECE_BYTES = 2**22


@dataclass(frozen=True)
class Samples:
    recipe: Recipe  # with `rows`, only its count matters
    dim: int
    dtype: np.dtype[Any]
    rows: tuple[Floats, Floats] | None = None  # a file's x and y

    @classmethod
    def of(
        cls, spec: Spec, teacher: Floats, purpose: Purpose, rows: tuple[Floats, Floats] | None
    ) -> "Samples":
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
        tiles = self.empty_tiles(tiles_for(self.count))
        piece = max(1, _PIECE_BYTES // self.tile_bytes, len(tiles) // 4096)
        team.finish(lambda part: self.fill(tiles[part], part.start), len(tiles), piece)
        return tiles
