"""A network's descent, on samples or on the exact loss. A crew takes its starts one after another.

A pass over samples is cut into fixed chunks whose sums are added in order, so threads change no bit.
"""

from typing import NamedTuple

from fastneuron.kernels.compiling import kernel, subroutine
from fastneuron.kernels.crew import ABORT, GO, Crew, meet, read, share_of
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.network import add_pulls, forward, update_units
from fastneuron.kernels.network_exact import PairScratch, fill_exact_pulls, loss_in
from fastneuron.kernels.rule import (
    AT_REST,
    DIVERGED,
    HEAD,
    LAST_LOSS,
    MOVING,
    STATUS,
    STEP,
    Rule,
    is_bounded,
    squared_norm,
    step_size_at,
)
from fastneuron.kernels.tiles import Array, Recipe, generate

# A start's progress. In population mode, TOTAL sums the losses of the steps from SINCE on.
SINCE, TOTAL, FILLED, WANTED = range(HEAD, HEAD + 4)
# What a crew tells itself between barriers.
TORN, LEAVING = range(SIGNALS := 2)


class Networks(NamedTuple):
    """The first axis of each array is the start."""

    rule: Rule
    teacher: Array
    units: Array
    progress: Array
    due: Array
    rows: Array
    off_grid: int  # the last step if a longer run would not record it, else −1


class SampleScratch(NamedTuple):
    """The data set, and one thread's room for a block of it."""

    tiles: Array  # empty if the recipe makes them again for each pass
    recipe: Recipe
    block: Array
    gates: Array
    residuals: Array


@subroutine
def _sum_chunk(
    units: Array, source: SampleScratch, batch: int, chunk: int, pulls: Array, pace: Array
) -> bool:
    """Fill `pulls[chunk]` with that chunk's share of the means. Returns False if it was aborted."""
    samples, sums = source.recipe.samples, pulls[chunk]
    count, squares = (samples + LANES - 1) // LANES, 0.0
    begin, end = count * chunk // len(pulls), count * (chunk + 1) // len(pulls)
    sums[:] = 0.0
    for first in range(begin, end, len(source.block)):
        if read(pace, 0) >= ABORT:
            return False
        size = min(len(source.block), end - first)
        tiles = source.tiles[first : first + size] if len(source.tiles) else source.block[:size]
        if not len(source.tiles):
            generate(source.recipe, batch, first, tiles)
        squares += forward(units, tiles, source.gates, source.residuals)
        add_pulls(tiles, source.gates, source.residuals, sums)
    sums[0, sums.shape[1] - 1] = 0.5 * squares
    return True


@subroutine
def _merge(pulls: Array, samples: int) -> None:
    for unit in range(pulls.shape[1]):
        for k in range(pulls.shape[2]):
            value = 0.0
            for chunk in range(len(pulls)):
                value += pulls[chunk, unit, k]
            pulls[0, unit, k] = value / samples


@subroutine
def _finish_step(networks: Networks, start: int, pulls: Array, averages: bool) -> None:
    """Record the step if it is due, and update."""
    rule, units, progress = networks.rule, networks.units[start], networks.progress[start]
    step, loss, size = progress[STEP], loss_in(pulls), 0.0
    for unit in range(len(units)):
        size += squared_norm(units[unit], units.shape[1])
    if not is_bounded(size, loss):
        progress[STATUS] = DIVERGED
        return
    progress[LAST_LOSS], progress[STEP] = loss, step + 1
    if averages:
        progress[TOTAL] += loss
    if step == networks.due[start, int(progress[FILLED])]:
        row = networks.rows[start, int(progress[FILLED])]
        for unit in range(len(units)):
            for k in range(units.shape[1]):
                row[unit * units.shape[1] + k] = units[unit, k]
        row[units.size] = progress[TOTAL] / (step + 1 - progress[SINCE]) if averages else loss
        progress[FILLED] += 1
        if averages and step != networks.off_grid:
            progress[SINCE], progress[TOTAL] = step + 1, 0.0
    moved = update_units(units, pulls, step_size_at(rule, step), rule.learns_bias)
    # A fresh batch may move it again, and a mean that is under way is not the last loss.
    if not moved and not rule.fresh and (not averages or progress[SINCE] > step):
        progress[STATUS] = AT_REST


@kernel
def descend_networks(
    crew: Crew,
    networks: Networks,
    roster: Array,
    source: SampleScratch | None,
    pairs: PairScratch | None,
    pulls: Array,
    signals: Array,
) -> None:
    """`source` or `pairs` is None. The crew shares `pulls` (chunk, width, 2d + 2) and zeroed `signals`."""
    for start in roster:
        units, progress = networks.units[start], networks.progress[start]
        while True:
            if source is not None:
                batch = int(progress[STEP]) if networks.rule.fresh else 0
                for chunk in range(*share_of(crew, len(pulls), 0)):
                    if not _sum_chunk(units, source, batch, chunk, pulls, crew.pace):
                        signals[TORN] = 1
            if pairs is not None:
                for tile in range(*share_of(crew, (len(units) + LANES - 1) // LANES, 0)):
                    if read(crew.pace, 0) >= ABORT:
                        signals[TORN] = 1
                        break
                    fill_exact_pulls(units, networks.teacher, tile * LANES, pairs, pulls[0])
            if not meet(crew):
                return
            if crew.rank == 0:
                if not signals[TORN]:
                    if source is not None:
                        _merge(pulls, source.recipe.samples)
                    _finish_step(networks, start, pulls[0], source is None)
                signals[LEAVING] = signals[TORN] or read(crew.pace, 0) != GO
            if not meet(crew) or signals[LEAVING]:
                return
            if progress[STATUS] != MOVING or progress[FILLED] == progress[WANTED]:
                break
