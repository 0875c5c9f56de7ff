"""Descent on the exact loss, one start in each lane.

The gradient never leaves the span of v, i·v and the start's own u (`frame.py`), so a start moves by
P, Q, ρ and ψ alone and a step costs the same in every dimension. Weights are composed only for recorded rows.
"""

from typing import NamedTuple

from fastneuron.kernels.compiling import inlined, kernel, subroutine
from fastneuron.kernels.crew import GO, read
from fastneuron.kernels.exact import Teacher
from fastneuron.kernels.frame import compose, project, teacher_of
from fastneuron.kernels.lane_memory import load, store
from fastneuron.kernels.lanes import LANES, mask_bits
from fastneuron.kernels.neuron import POINT_EXTRAS
from fastneuron.kernels.population import exact_terms
from fastneuron.kernels.primitives import Real, fma, where
from fastneuron.kernels.rule import (
    AT_REST,
    COLLAPSED_SIZE,
    DIVERGED,
    HEAD,
    LAST_LOSS,
    STATUS,
    STEP,
    Rule,
    is_bounded,
    next_phase,
    next_weight,
    step_size_at,
)
from fastneuron.kernels.tiles import Array

# A tile's rows that a checkpoint holds. The mean loss of the next row covers the steps from SINCE on, and
# TOTAL and MOVES are the sum of losses and the count over those of them that moved the start.
PLACED, ALONG, ACROSS, REST, PHASE, SINCE, TOTAL, MOVES = range(HEAD, SAVED := HEAD + 8)
# The rest: rows recorded and wanted, the next step to record, and what became of the last step evaluated.
FILLED, WANTED, DUE, MOVED, BOUNDED, BEFORE = range(SAVED, SAVED + 6)
KEPT = DUE  # between stints
FIELDS = BEFORE + 4  # P, Q, ρ and ψ at that step

_FIRST_STINT, _LONGEST_STINT = 128, 4096  # steps of one tile, between regroupings
_NEGLIGIBLE = 1e-20  # Q or ρ beside P: far under the weights' rounding, and at 0 cheaper formulas apply


class Batch(NamedTuple):
    """The first axis of each array is the start."""

    rule: Rule
    teacher: Array
    points: Array
    directions: Array  # u
    due: Array
    rows: Array
    off_grid: int  # the last step if a longer run would not record it, else −1


@inlined
def _next(value: Real, slope: Real, step_size: Real, along: Real, size: Real) -> Real:
    vanishes = (size < COLLAPSED_SIZE) | (abs(value) < _NEGLIGIBLE * abs(along))
    return where(vanishes, 0.0, next_weight(value, slope, step_size))


@subroutine
def _run(rule: Rule, teacher: Teacher, tile: Array, live: int, left: int) -> tuple[int, int]:
    """Step all lanes until some in the mask `live` need attention. Returns those, and the steps left."""
    along, across, rest, phase = load(tile, ALONG), load(tile, ACROSS), load(tile, REST), load(tile, PHASE)
    step, due, total, moves = load(tile, STEP), load(tile, DUE), load(tile, TOTAL), load(tile, MOVES)
    while True:
        before = along, across, rest, phase
        size = fma(along, along, fma(across, across, rest * rest))
        terms = exact_terms(along, across, rest, along - teacher.norm, phase, teacher)
        step_size = step_size_at(rule, step)
        across = _next(across, terms.across, step_size, along, size)
        rest = _next(rest, terms.rest, step_size, along, size)
        along = _next(along, terms.along, step_size, along, size)
        phase = next_phase(phase, terms.phase, step_size, rule.power_map)

        moved = ~((along == before[0]) & (across == before[1]) & (rest == before[2]) & (phase == before[3]))
        bounded = is_bounded(size, terms.loss)
        total, moves = total + where(moved, terms.loss, 0.0), moves + where(moved, 1.0, 0.0)
        events = mask_bits((step == due) | ~(moved & bounded)) & live
        step, left = step + 1.0, left - 1
        if events or not left:
            break
    for k, value in enumerate((along, across, rest, phase)):
        store(tile, ALONG + k, value)
        store(tile, BEFORE + k, before[k])
    store(tile, STEP, step)
    store(tile, LAST_LOSS, terms.loss)
    store(tile, TOTAL, total)
    store(tile, MOVES, moves)
    store(tile, MOVED, where(moved, 1.0, 0.0))
    store(tile, BOUNDED, where(bounded, 1.0, 0.0))
    return events, left


@inlined
def _write_point(batch: Batch, norm: float, start: int, place: Array, point: Array) -> None:
    compose(place[0], place[1], place[2], batch.teacher, norm, batch.directions[start], point)
    inputs = len(batch.teacher) - POINT_EXTRAS
    point[inputs], point[inputs + 1], point[inputs + 2] = 0.0, 0.0, place[3]


@inlined
def _attend(batch: Batch, norm: float, start: int, lane: Array) -> bool:
    """Record the step just evaluated, or note that it diverged. Returns whether the lane goes on."""
    if not lane[BOUNDED]:
        lane[STEP], lane[STATUS] = lane[STEP] - 1, DIVERGED
        return False
    row = batch.rows[start, int(lane[FILLED])]
    if lane[STEP] == 1:  # the start itself, free of the frame's rounding
        for k in range(len(row) - 1):
            row[k] = batch.points[start, k]
    else:
        _write_point(batch, norm, start, lane[BEFORE:], row)
    # A start that did not move never will, so it goes straight to its next row.
    lane[STEP] = lane[DUE] + 1
    steps = lane[STEP] - lane[SINCE]
    row[len(row) - 1] = (
        fma(steps - lane[MOVES], lane[LAST_LOSS], lane[TOTAL]) / steps if lane[MOVES] else lane[LAST_LOSS]
    )
    lane[FILLED] += 1
    if lane[DUE] != batch.off_grid:
        lane[SINCE], lane[TOTAL], lane[MOVES] = lane[STEP], 0.0, 0.0
        if not lane[MOVED]:
            lane[STATUS] = AT_REST
    if not lane[MOVED] or lane[FILLED] == lane[WANTED]:
        return False
    lane[DUE] = batch.due[start, int(lane[FILLED])]
    return True


@inlined
def _save(batch: Batch, norm: float, start: int, lane: Array, saved: Array) -> None:
    for field in range(KEPT):
        saved[field] = lane[field]
    if lane[STEP] > 1 or lane[MOVED]:
        _write_point(batch, norm, start, lane[ALONG:], batch.points[start])


@subroutine
def _stint(batch: Batch, teacher: Teacher, saved: Array, starts: Array, tile: Array, steps: int) -> None:
    """Advance up to LANES starts by so many steps. One that has no more to do gets −1 as its entry."""
    for index in range(LANES):  # spare lanes copy the last start
        start, lane = starts[min(index, len(starts) - 1)], tile[:, index]
        for field in range(KEPT):
            lane[field] = saved[start, field]
        if not lane[PLACED]:
            point = batch.points[start]
            place = project(point, batch.teacher, teacher.norm, batch.directions[start])
            lane[ALONG], lane[ACROSS], lane[REST], _ = place
            lane[PLACED], lane[PHASE], lane[SINCE] = 1.0, point[len(point) - 1], lane[STEP]
        lane[DUE] = batch.due[start, int(lane[FILLED])]

    live = (1 << len(starts)) - 1
    while live:
        events, steps = _run(batch.rule, teacher, tile, live, steps)
        for index in range(len(starts)):
            if live >> index & 1:
                start, lane = starts[index], tile[:, index]
                goes_on = not events >> index & 1 or _attend(batch, teacher.norm, start, lane)
                if not (goes_on and steps):
                    _save(batch, teacher.norm, start, lane, saved[start])
                    live ^= 1 << index
                    starts[index] = start if goes_on else -1


@inlined
def _regroup(roster: Array, saved: Array) -> int:
    """Keep and count the starts that go on, first those in line with v: a tile of them takes shortcuts."""
    count, in_line = 0, 0
    for start in roster:
        if start >= 0:
            roster[count] = start
            if saved[start, ACROSS] == 0.0 and saved[start, REST] == 0.0:
                roster[count], roster[in_line] = roster[in_line], start
                in_line += 1
            count += 1
    return count


@kernel
def descend_exactly(batch: Batch, saved: Array, roster: Array, tile: Array, pace: Array) -> None:
    """Advance the starts in `roster` and their rows of `saved`. `tile` is (FIELDS, LANES) scratch."""
    teacher, steps = teacher_of(batch.teacher), _FIRST_STINT
    while len(roster):
        for first in range(0, len(roster), LANES):
            if read(pace, 0) != GO:
                return
            _stint(batch, teacher, saved, roster[first : first + LANES], tile, steps)
        roster, steps = roster[: _regroup(roster, saved)], min(steps + steps // 2, _LONGEST_STINT)
