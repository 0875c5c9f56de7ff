"""How the cores and the memory of one machine are divided among cells."""

import math
from typing import NamedTuple

from fastneuron.resources import PYTHON_BYTES
from fastneuron.spec import Spec
from fastneuron.sweep.folder import Cell

_POPULATION_STEP = 100  # An exact step costs about as much as this many samples.


class Allotment(NamedTuple):
    """A cell with its threads. It gets the same fraction of the memory as of the cores."""

    cell: Cell
    threads: int


def _rough_cost(spec: Spec) -> float:
    """A rough measure of a run's time, good for ranking only."""
    samples = _POPULATION_STEP if spec.data.mode == "population" else spec.data.samples
    return float(spec.repeats * spec.descent.steps * samples * spec.weights_dim * (spec.student.width or 1))


def largest_first(cells: list[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: -_rough_cost(cell.spec))


def allot_cores(cells: list[Cell], cores: int, memory: int) -> list[Allotment]:
    """The order in which to start the cells, and their threads.

    One thread each is the most efficient. A cell gets more if it would outlast the rest, if its samples
    need the memory of more cores, or if it is left over from full rounds of one cell a core.
    """
    total = sum(_rough_cost(cell.spec) for cell in cells)
    left_over = len(cells) % cores
    allotments = []
    for place, cell in enumerate(largest_first(cells)):
        for_time = int(cores * _rough_cost(cell.spec) / total)
        for_memory = math.ceil(cores * (PYTHON_BYTES + _bytes_wanted(cell.spec)) / max(memory, 1))
        for_rounds = (cores + place) // left_over if place < left_over else 1
        allotments.append(Allotment(cell, min(max(for_time, for_memory, for_rounds), cores)))
    return allotments


def _bytes_wanted(spec: Spec) -> int:
    """The memory in which a run can hold its samples, or else its data.memory."""
    data = spec.data
    held = data.test_samples + (data.samples if data.mode == "fixed" else 0)
    return data.memory or 2 * held * (2 * spec.weights_dim + 1) * 8  # twice, for screening's lists
