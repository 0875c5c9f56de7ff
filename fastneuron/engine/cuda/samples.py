"""Getting a data set onto the GPU: made there from its recipe, or copied from a file's rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.engine.cuda_plan import Plan
from fastneuron.engine.team import Interrupted, Team
from fastneuron.kernels.cuda import device
from fastneuron.kernels.cuda.descent import Source
from fastneuron.kernels.cuda.tiles import fill_kernel

COPIED_VALUES = 2**21  # at a time


def source_of(plan: Plan, team: Team) -> Source:
    samples = plan.samples
    tiles = device.empty(plan.stored_values if plan.stored else 1, samples.dtype)
    recipe = samples.recipe._replace(teacher=device.upload(samples.recipe.teacher))
    source = Source(tiles, recipe, plan.tile_count, plan.chunk_tiles)
    if plan.stored:
        for _ in _generating(plan, source) if samples.rows is None else _copying(plan, tiles, *samples.rows):
            if team.stop():
                raise Interrupted
    return source


def _spans(plan: Plan, tiles: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + tiles, plan.stored_tiles)) for first in range(0, plan.stored_tiles, tiles))


def _generating(plan: Plan, source: Source) -> Iterator[None]:
    kernel = fill_kernel(plan.layout, plan.samples.dtype)
    fill = device.launcher(kernel, plan.chunks, plan.layout.threads, source.recipe, 0, 0, source.tiles)
    for first, end in _spans(plan, plan.slab_tiles):
        fill(source.recipe, first, end, source.tiles)
        device.wait()
        yield


def _copying(plan: Plan, tiles: Any, x: NDArray[Any], y: NDArray[Any]) -> Iterator[None]:
    lanes, tile_values = plan.layout.lanes, plan.layout.tile_values
    for first, end in _spans(plan, max(1, COPIED_VALUES // tile_values)):
        inputs, labels = x[first * lanes : end * lanes], y[first * lanes : end * lanes]
        rows = np.zeros(((end - first) * lanes, x.shape[1] + 1), plan.samples.dtype)
        rows[:, -1] = np.nan  # blanks
        rows[: len(inputs), :-1], rows[: len(inputs), -1] = inputs, labels
        by_coordinate = rows.reshape(end - first, lanes, -1).transpose(0, 2, 1)
        tiles[first * tile_values : end * tile_values].copy_to_device(by_coordinate.flatten())
        yield
