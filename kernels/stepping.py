"""What a start does with a finished pass: take the new list into use, or record, update and plan."""

from fastneuron.kernels.compiling import inlined, subroutine
from fastneuron.kernels.ensemble import GRADIENT, PREVIOUS, SLOPES, Ensemble
from fastneuron.kernels.forms import BAND, FORMS, OPEN, SIGNED_BAND, add_band_terms, evaluate_form, nest_form
from fastneuron.kernels.lanes import LANES
from fastneuron.kernels.neuron import BIAS_RE, LOSS, PHASE, sector_of
from fastneuron.kernels.planning import measured_density, plan_list, track_speeds
from fastneuron.kernels.rule import DIVERGED, is_bounded, squared_norm, step_size_at, update, window_at
from fastneuron.kernels.screening import is_accurate, is_exact, turn_between
from fastneuron.kernels.sweep import inputs_of, point_of, sector_in, segment_room
from fastneuron.kernels.tiles import Array


@inlined
def aim(ensemble: Ensemble, index: int) -> None:
    """Work out the window and sector of the start's next step."""
    slot, point = ensemble.slots[index], point_of(ensemble, index, 0)
    slot.window = window_at(ensemble.rule, step_size_at(ensemble.rule, ensemble.starts[index].step), point)
    for k, value in enumerate(sector_of(point[inputs_of(ensemble) + PHASE], slot.window)):
        slot.sector[k] = value


@inlined
def choose_pass(ensemble: Ensemble, index: int) -> None:
    """A planned list is built before the next step; after a restart, all of them are."""
    slot = ensemble.slots[index]
    slot.anchoring = slot.built < ensemble.starts[index].depth
    if slot.anchoring:
        slot.segments[slot.built + 1] = min(slot.chunks[slot.built], ensemble.partial_forms.shape[1])


@subroutine
def adopt_list(ensemble: Ensemble, index: int, chunk_tiles: int) -> None:
    """Finish an anchor pass. Repeating it after a restart leaves the start as it was."""
    start, slot = ensemble.starts[index], ensemble.slots[index]
    parent, level = slot.built, slot.built + 1
    segments = slot.segments[level]
    listed, longest = 0, 0
    for segment in range(segments):
        listed += ensemble.segments[index, level, segment]
        longest = max(longest, ensemble.segments[index, level, segment])
    if level == 1:
        start.density = measured_density(
            start, slot, 1, listed, inputs_of(ensemble) + ensemble.rule.learns_bias
        )
    if longest > segment_room(ensemble, index, level) * LANES:
        start.depth, start.calm_until = parent, 1.25 * start.step + 4.0
        return

    forms, parts = ensemble.forms[index], ensemble.partial_forms[index][:segments]
    for kind in range(FORMS if start.banded[level] else 1):
        outer = parent if kind == OPEN or start.banded[parent] else 0  # level 0's forms are zero
        anchors = point_of(ensemble, index, outer), point_of(ensemble, index, level)
        nest_form(forms[outer, kind], anchors[0], anchors[1], parts, kind, forms[level, kind])
    chunks = segments
    while chunks > 1 and listed < chunks * chunk_tiles * LANES:
        chunks //= 2
    slot.built, slot.samples[level], slot.chunks[level] = level, listed, chunks


@inlined
def _add_forms(ensemble: Ensemble, index: int, gradient: Array) -> None:
    slot, inputs, slopes = ensemble.slots[index], inputs_of(ensemble), ensemble.vectors[index][SLOPES:]
    anchor, point = point_of(ensemble, index, slot.built), point_of(ensemble, index, 0)
    forms = ensemble.forms[index, slot.built]
    gradient[inputs + LOSS] += max(evaluate_form(forms[OPEN], anchor, point, slopes[OPEN]), 0.0)
    for k in range(inputs + BIAS_RE + 1):
        gradient[k] += slopes[OPEN, k]
    if ensemble.starts[index].banded[slot.built]:
        for kind in range(BAND, FORMS):
            evaluate_form(forms[kind], anchor, point, slopes[kind])
        add_band_terms(point, sector_in(slot), slopes[BAND], slopes[SIGNED_BAND], gradient)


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
        _add_forms(ensemble, index, gradient)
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
    size = squared_norm(point, len(point) - 1)
    for level in range(1, slot.built + 1):
        anchor_loss = 0.5 * ensemble.forms[index, level, OPEN, inputs + 1, inputs + 1] / slot.samples[0]
        exact = is_exact(start, level, point_of(ensemble, index, level), point, slot.window)
        if not (exact and is_accurate(start.loss, anchor_loss, size)):
            start.depth = slot.built = level - 1
            start.calm_until = 0.0
            break
    coordinates = inputs + ensemble.rule.learns_bias
    if plan_list(start, slot, coordinates, ensemble.list_ends, point, point_of(ensemble, index, 1)):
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
