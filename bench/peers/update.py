"""The steps of one call, for any array library: samples, window, gradient, optimizer and projection.

A *state* is a tuple of the arrays of `Units`, and then the optimizer's moments for each learned one in turn.
Exact dynamics have the axes reversed. Groups of starts add a first axis.
"""

from functools import partial

import numpy as np

from bench.peers import exact, exact_activations, sampled
from bench.peers.activations import HALF_PI, Sectored
from bench.peers.case import Floats, Units
from bench.peers.library import Array, Arrays, Form, Library
from bench.peers.problem import OUTPUTS, PARAMETER, WEIGHTS, Constants, Problem
from fastneuron.activations.exact import Method
from fastneuron.kernels.descent.optimizers import Adam, AdamW, Momentum, Nesterov, Plain
from fastneuron.spec import Spec

_SIZE, _RATE, _LEAST_WINDOW, _SQUARE_SCALE = range(4)  # the columns of `step_table`


def step_table(spec: Spec, problem: Problem, first: int, count: int) -> Floats:
    """All that depends on t alone, with a row for each of so many steps. The peers are handed it.

    Their slopes are sums and not means, so the rate makes up for that where the optimizer does not.
    """
    descent, optimizer, t = spec.descent, problem.optimizer, np.arange(first, first + count) + 1.0
    size = np.minimum(descent.step_size, (descent.decay or np.inf) / t**descent.decay_power)
    size *= descent.step_sizes.scheduled(t)
    rate, square_scale = size / problem.batch, 0 * t
    if isinstance(optimizer, Adam):
        rate, square_scale = size / (1 - optimizer.betas[0] ** t), 1 / (1 - optimizer.betas[1] ** t)
    of_set = (spec.data.mode == "fixed") / spec.data.samples
    of_batch = (problem.mode != "fixed") * size * optimizer.gain / problem.batch
    return np.column_stack([size, rate, 12 * np.sqrt(np.maximum(of_set, of_batch)), square_scale])


def steps(
    library: Library,
    form: Form,
    problem: Problem,
    state: Arrays,
    constants: Constants,
    stored: Arrays,
    own: Arrays,
) -> Arrays:
    """`form.stride` steps. Fixed samples are `stored` as (x, y), or for short mini-batches as one table.

    The call's `own` arrays are its `step_table`, and then the fresh draws or the mini-batches' indices.
    """
    step = partial(_step, library, form, problem, constants, stored)
    if problem.mode == "fresh" and not form.chunk:
        own = own[0], *sampled.labelled(library, form, problem, constants, *own[1:])
    if not form.group:
        return library.scanned(step, state, own, form)
    shared, indices = (own[:1], own[1:]) if problem.mode == "mini-batch" else (own, ())

    def of_group(*arrays: Array) -> Arrays:
        return library.scanned(step, arrays[: len(state)], shared + arrays[len(state) :], form)

    return library.mapped(of_group, state + indices, form)


def _step(
    library: Library,
    form: Form,
    problem: Problem,
    constants: Constants,
    stored: Arrays,
    state: Arrays,
    own: Arrays,
) -> Arrays:
    units, row, moved = Units(*state[:4]), own[0], list(state)
    if problem.exact:
        slopes = _exact_slopes(library, form, problem, constants, units)
    else:
        slopes = _sampled_slopes(library, form, problem, constants, stored, units, row, own[1:])
    first, count = len(units), problem.optimizer.moments
    for place, slope in zip(problem.learned, slopes, strict=True):
        kept = slice(first, first + count)
        moved[place], moved[kept] = _moved(library, problem, row, place, state[place], slope, state[kept])
        first += count
    return tuple(moved)


def _exact_slopes(
    library: Library, form: Form, problem: Problem, constants: Constants, units: Units
) -> list[Array]:
    maths = exact if problem.exact.method is Method.SECTORS else exact_activations
    if not problem.has_scales:
        return maths.slopes(library, form, problem, constants, units)
    scaled = Units(constants.scales * units.weights, *units[1:])
    of_weights, *rest = maths.slopes(library, form, problem, constants, scaled)
    return [constants.scales * of_weights, *rest]


def _sampled_slopes(
    library: Library,
    form: Form,
    problem: Problem,
    constants: Constants,
    stored: Arrays,
    units: Units,
    row: Array,
    own: Arrays,
) -> list[Array]:
    sigma = problem.student.sigma
    if isinstance(sigma, Sectored):
        window = _window(library, problem, row, units) if sigma.has_window else None
        units = Units(
            units.weights, units.bias, sigma.sector(library, units.parameter, window), units.outputs
        )
    sums_over = partial(sampled.sums, library, form, problem, units)

    def of_chunk(*samples: Array) -> Arrays:
        return sums_over(*(sampled.labelled(library, form, problem, constants, *samples) if own else samples))

    if problem.mode == "mini-batch":
        rows = [library.taken(table, own[0]) for table in stored]
        x, y = rows if len(rows) == 2 else (rows[0][..., : -sigma.parts], rows[0][..., -sigma.parts :])
        sums = sums_over(x, y.mT)
    elif form.chunk:
        sums = tuple([each.sum(0) for each in library.mapped(of_chunk, stored + own, form)])
    else:
        sums = sums_over(*stored, *own)
    return sampled.slopes(library, problem, units, sums)


def _window(library: Library, problem: Problem, row: Array, units: Units) -> Array:
    phase, has_real_labels = units.parameter, problem.student.sigma.parts == 1
    widest = library.smaller(phase, HALF_PI - phase if has_real_labels else HALF_PI / 2)
    if problem.edge_window != "auto":
        return library.smaller(widest, problem.edge_window)
    strength, least = library.inner(units.weights, units.weights), 1.0
    if problem.student.is_network:
        squares = library.inner(units.outputs, units.outputs)
        strength, least = library.over_units(squares, strength), library.larger(squares, 1.0)
    stable = row[_SIZE] * library.larger(problem.phase_speed * strength, least)
    stable = stable * library.xp.cos(phase) ** 2 if has_real_labels else stable
    return library.smaller(widest, library.larger(stable, row[_LEAST_WINDOW]))


def _moved(
    library: Library, problem: Problem, row: Array, place: int, value: Array, slope: Array, moments: Arrays
) -> tuple[Array, Arrays]:
    """One array and its moments after the step."""
    xp, optimizer, rate = library.xp, problem.optimizer, row[_RATE]
    if problem.weight_decay and place in (WEIGHTS, OUTPUTS):
        if isinstance(optimizer, AdamW) or not optimizer.moments:
            value = value * (1 - row[_SIZE] * problem.weight_decay)
        else:
            slope = slope + (problem.weight_decay * problem.batch) * value
    is_phase = place == PARAMETER and isinstance(problem.student.sigma, Sectored)
    if is_phase and problem.power_map:
        root = xp.sqrt(HALF_PI - value)
        value, slope = (
            root * root * root,
            library.masked(root > 0, -2 / 3 * slope / library.larger(root, 1e-100)),
        )
    direction, moments = _direction(library, problem, row, slope, moments)
    if not is_phase:
        return library.less(value, rate, direction), moments
    value = library.larger(value - (rate * problem.phase_speed) * direction, 0.0)
    if problem.power_map:
        return library.larger(HALF_PI - value ** (2 / 3), 0.0), moments
    return library.smaller(value, HALF_PI), moments


def _direction(
    library: Library, problem: Problem, row: Array, slope: Array, moments: Arrays
) -> tuple[Array, Arrays]:
    """The optimizer's direction and its next moments. `slope` is a sum over `problem.batch` samples.

    So return `problem.batch` times the true direction, which the rate of `step_table` divides out. Adam alone
    returns the true one, and has a rate of its own there.
    """
    optimizer = problem.optimizer
    if isinstance(optimizer, Momentum):
        velocity = library.blended(moments[0], optimizer.momentum, slope)
        direction = slope + optimizer.momentum * velocity if isinstance(optimizer, Nesterov) else velocity
        return direction, (velocity,)
    if isinstance(optimizer, Adam):
        first, second = optimizer.betas
        mean = library.blended(moments[0], first, (1 - first) * slope)
        square = library.blended(moments[1], second, (1 - second) * slope * slope)
        spread = library.xp.sqrt(square * row[_SQUARE_SCALE]) + optimizer.epsilon * problem.batch
        return mean / spread, (mean, square)
    if isinstance(optimizer, Plain):
        return slope, ()
    raise NotImplementedError(f"the peers need a case here for {optimizer}")
