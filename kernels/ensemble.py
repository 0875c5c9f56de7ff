"""The arrays that a sampled descent works on. `engine/workspace.py` allocates them.

Level 0 is the whole data set. Level ℓ ≥ 1 is the list that anchor ℓ sifted out of level ℓ − 1.
A pass cuts its level into chunks, sums each alone and adds the sums in order, so threads change no bit.
Each chunk of an anchor pass fills one *segment* of the new list.
"""

from typing import NamedTuple

import numpy as np

from fastneuron.kernels.forms import FORMS
from fastneuron.kernels.rule import Rule
from fastneuron.kernels.tiles import Array, Recipe

LEVELS = 6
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
        ("band_speed", "f8"),  # and of any threshold
        ("outer_step", "f8"),  # at which level 1 was anchored
        ("density", "f8"),  # samples listed, over the number expected of Gaussian inputs
        ("banded", "f8", _BY_LEVEL),
        ("window", "f8", _BY_LEVEL),  # at the anchor
        ("reach", "f8", _BY_LEVEL),
        ("skin", "f8", _BY_LEVEL),
        ("unused", "f8", (1,)),  # fills the cache line, which neighbours on other threads must not share
    ]
)

# What is rebuilt after a restart.
SLOT = np.dtype(
    [
        ("built", "i8"),  # the deepest level that is ready: the next pass reads it
        ("anchoring", "i8"),  # whether that pass builds the next level
        ("waiting", "i8"),  # for the crew to make it
        ("window", "f8"),  # of the next step
        ("sector", "f8", (4,)),
        ("samples", "i8", _BY_LEVEL),
        ("segments", "i8", _BY_LEVEL),
        ("chunks", "i8", _BY_LEVEL),  # of a gradient pass
        ("unused", "i8", (9,)),
        ("filled", "i8"),  # rows recorded
        ("wanted", "i8"),
    ]
)

# Rows of `vectors`, after the point itself and its anchors.
GRADIENT, PREVIOUS, SLOPES = range(LEVELS + 1, LEVELS + 4)
VECTORS = SLOPES + FORMS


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
    partials: Array  # (chunk, at least 2d + 4)
    partial_forms: Array  # (chunk, FORMS, 2d + 2, 2d + 2); being large, they may allow an anchor fewer chunks
    forms: Array  # (level, FORMS, 2d + 2, 2d + 2): all samples that the level leaves out, about its anchor
    segments: Array  # (level, segment): the samples in each
    lists: Array  # (tile, 2d + 1, LANES)
    list_ends: Array  # for all starts: level ℓ has the tiles from list_ends[ℓ − 1] to list_ends[ℓ]
    due: Array  # (row): the steps to record
    rows: Array  # (row, point and loss)


class Scratch(NamedTuple):
    """One thread's own."""

    sums: Array  # (start, 2d + 4, LANES), zero between chunks
    block: Array  # (tile, 2d + 1, LANES): samples made again
    marks: Array  # (MARKS, tile, LANES)
    staged: Array  # (2d + 2, tile, LANES)
    roster: Array  # starts
