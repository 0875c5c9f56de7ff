"""What a start does with a finished pass: take the new list into use, or record, update and plan."""

from fastneuron.kernels.anchor import evaluate_form, move_form
from fastneuron.kernels.compiling import inlined, subroutine
from fastneuron.kernels.ensemble import GRADIENT, PREVIOUS, SLOPES, Ensemble
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.neuron import BIAS_RE, LOSS, PHASE, sector_of
from fastneuron.kernels.rule import DIVERGED, is_bounded, squared_norm, step_size_at, update, window_at
from fastneuron.kernels.screening import (
    is_accurate,
    is_exact,
    listed_share,
    measured_density,
    plan_list,
    track_speeds,
    turn_between,
)
from fastneuron.kernels.sweep import inputs_of, point_of, segment_room
from fastneuron.kernels.tiles import Array


@inlined
def aim(ensemble: Ensemble, index: int) -> None:
    """Work out the window and sector of the start's next step."""
    slot, point = ensemble.slots[index], point_of(ensemble, index, 0)
    slot.window = window_at(ensemble.rule, step_size_at(ensemble.rule, ensemble.starts[index].step), point)
    for k, value in enumerate(sector_of(point[inputs_of(ensemble) + PHASE], slot.window)):
        slot.sector[k] = value


@subroutine
def adopt_list(ensemble: Ensemble, index: int, chunk_tiles: int) -> None:
    """Finish an anchor pass. Repeating it after a restart leaves the start as it was."""
    start, slot = ensemble.starts[index], ensemble.slots[index]
    parent, level = slot.built, slot.built + 1
    segments = slot.chunks[parent]
    listed, longest = 0, 0
    for segment in range(segments):
        listed += ensemble.segments[index, level, segment]
        longest = max(longest, ensemble.segments[index, level, segment])
    if level == 1:
        share = listed_share(start.reach[1], start.skin[1], inputs_of(ensemble), ensemble.rule.learns_bias)
        start.density = measured_density(listed, slot.samples[0], share)
    if longest > segment_room(ensemble, index, level) * LANES:
        start.depth, start.calm_until = parent, 1.25 * start.step + 4.0
        return

    form = ensemble.forms[index, level]
    anchor = point_of(ensemble, index, level)
    move_form(
        ensemble.forms[index, parent], point_of(ensemble, index, parent), anchor, form
    )  # level 0's is zero
    size = len(form)
    for chunk in range(segments):
        for i in range(size):
            for j in range(i + 1):
                form[i, j] += ensemble.partials[index, chunk, i * size + j]
    for i in range(size):
        for j in range(i):
            form[j, i] = form[i, j]

    chunks = segments
    while chunks > 1 and listed < chunks * chunk_tiles * LANES:
        chunks //= 2
    slot.built, slot.samples[level], slot.chunks[level] = level, listed, chunks


@inlined
def _gather_gradient(ensemble: Ensemble, index: int) -> None:
    slot, inputs = ensemble.slots[index], inputs_of(ensemble)
    level, gradient = slot.built, ensemble.vectors[index, GRADIENT]
    for k in range(inputs + LOSS + 1):
        gradient[k] = ensemble.partials[index, 0, k]
    for chunk in range(1, slot.chunks[level]):
        for k in range(inputs + LOSS + 1):
            gradient[k] += ensemble.partials[index, chunk, k]
    if level:
        slopes = ensemble.vectors[index, SLOPES]
        anchor, point = point_of(ensemble, index, level), point_of(ensemble, index, 0)
        gradient[inputs + LOSS] += evaluate_form(ensemble.forms[index, level], anchor, point, slopes)
        for k in range(inputs + BIAS_RE + 1):
            gradient[k] += slopes[k]
    for k in range(inputs + LOSS + 1):
        gradient[k] /= slot.samples[0]
    gradient[inputs + LOSS] *= 0.5


@inlined
def _copy(source: Array, target: Array) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inlined
def _review_lists(ensemble: Ensemble, index: int, previous_window: float) -> None:
    """After an update: drop the lists that no longer hold, and plan a new one if it pays."""
    start, slot, inputs = ensemble.starts[index], ensemble.slots[index], inputs_of(ensemble)
    point, previous = point_of(ensemble, index, 0), point_of(ensemble, index, PREVIOUS)
    phase_change = abs(point[inputs + PHASE] - previous[inputs + PHASE])
    track_speeds(start, turn_between(point, previous), phase_change, slot.window - previous_window)
    for level in range(1, slot.built + 1):
        anchor_loss = 0.5 * ensemble.forms[index, level, inputs + 1, inputs + 1] / slot.samples[0]
        anchor = point_of(ensemble, index, level)
        exact = is_exact(point, slot.window, anchor, start.reach[level], start.skin[level])
        if not (exact and is_accurate(start.loss, anchor_loss, point)):
            start.depth = slot.built = level - 1
            break
    if plan_list(start, slot, slot.window, inputs, ensemble.rule.learns_bias, ensemble.list_ends):
        slot.built = int(start.depth) - 1
        _copy(point, point_of(ensemble, index, slot.built + 1))


@inlined
def take_step(ensemble: Ensemble, index: int) -> None:
    """Finish a gradient pass."""
    start, slot, inputs = ensemble.starts[index], ensemble.slots[index], inputs_of(ensemble)
    point, gradient = point_of(ensemble, index, 0), ensemble.vectors[index, GRADIENT]
    _gather_gradient(ensemble, index)
    start.loss = gradient[inputs + LOSS]
    if not is_bounded(squared_norm(point, len(point)), start.loss):
        start.status = DIVERGED
        return
    if start.step == ensemble.due[index, slot.filled]:
        row = ensemble.rows[index, slot.filled]
        _copy(point, row)
        row[inputs + LOSS] = start.loss
        slot.filled += 1

    _copy(point, point_of(ensemble, index, PREVIOUS))
    previous_window = slot.window
    start.status = update(ensemble.rule, start.step, point, gradient)
    start.step += 1.0
    aim(ensemble, index)
    if ensemble.list_ends[1] > 0:
        _review_lists(ensemble, index, previous_window)
