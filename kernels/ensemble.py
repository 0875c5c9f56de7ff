"""The arrays that a sampled descent works on. `engine/workspace.py` allocates them.

Level 0 is the whole data set. Level ℓ ≥ 1 is the list that anchor ℓ sifted out of level ℓ − 1.
A pass cuts its level into chunks, sums each alone and adds the sums in order, so threads change no bit.
Each chunk of an anchor pass fills one *segment* of the new list.
"""

from typing import NamedTuple

import numpy as np

from fastneuron.kernels.rule import Rule
from fastneuron.kernels.tiles import Array, Recipe

LEVELS = 4
_BY_LEVEL = (LEVELS + 1,)

# With its point and anchors, all that a start's future depends on. Checkpoints hold these in this order.
START = np.dtype(
    [
        ("step", "f8"),  # the next to evaluate
        ("status", "f8"),
        ("loss", "f8"),  # at the last step evaluated
        ("depth", "f8"),  # the levels of lists in use
        ("credit", "f8"),  # work saved over full passes, in samples
        ("calm_until", "f8"),  # no new list before this step
        ("turn_speed", "f8"),  # radians a step, of the weights' direction
        ("reach_speed", "f8"),  # and of the window's outer end
        ("density", "f8"),  # samples listed, over the number expected of Gaussian inputs
        ("reach", "f8", _BY_LEVEL),
        ("skin", "f8", _BY_LEVEL),
        ("unused", "f8", (5,)),  # fills the cache line, which neighbours on other threads must not share
    ]
)

# What is rebuilt after a restart.
SLOT = np.dtype(
    [
        ("built", "i8"),  # the deepest level that is ready: the next pass reads it
        ("waiting", "i8"),  # for the crew to make that pass
        ("filled", "i8"),  # rows recorded
        ("wanted", "i8"),
        ("samples", "i8", _BY_LEVEL),
        ("chunks", "i8", _BY_LEVEL),
        ("window", "f8"),  # of the next step
        ("sector", "f8", (5,)),
        ("unused", "i8", (4,)),
    ]
)

# Rows of `vectors`, after the point itself and its anchors.
GRADIENT, PREVIOUS, SLOPES = range(LEVELS + 1, LEVELS + 4)
VECTORS = LEVELS + 4


class Source(NamedTuple):
    """The data set."""

    tiles: Array  # empty if the recipe makes them again for each pass
    recipe: Recipe
    chunk_tiles: int  # the least that is worth a chunk
    shared: bool  # whether starts should wait to make a pass over it together


class Ensemble(NamedTuple):
    """Starts that advance together; the first axis of each array is the start."""

    rule: Rule
    starts: Array
    slots: Array
    vectors: Array  # (VECTORS, at least 2d + 4)
    partials: Array  # (chunk, sums of a pass or flat form)
    forms: Array  # (level, 2d + 2, 2d + 2): all samples that the level leaves out, about its anchor
    segments: Array  # (level, segment): the samples in each
    lists: Array  # (tile, 2d + 1, LANES)
    list_ends: Array  # for all starts: level ℓ has the tiles from list_ends[ℓ − 1] to list_ends[ℓ]
    due: Array  # (row): the steps to record
    rows: Array  # (row, point and loss)


class Scratch(NamedTuple):
    """One thread's own."""

    sums: Array  # (start, 2d + 4, LANES), zero between chunks
    block: Array  # (tile, 2d + 1, LANES): samples made again
    staged: Array  # (2d + 2, tile, LANES)
    roster: Array  # starts
