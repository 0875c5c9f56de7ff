"""One step of the descent, for any array library: step size, window, gradient, optimizer and projection."""

from collections.abc import Callable
from functools import partial

from bench.peers import activations, exact, exact_activations, sampled
from bench.peers.library import Array, Arrays, Constants, Form, Library, Problem, State
from bench.peers.sampled import HALF_PI

_WEIGHTS, _PHASE, _OUTPUTS = range(3)


def piece_size(count: int, most: int) -> int:
    """The largest divisor of `count` up to `most`."""
    return next(size for size in range(min(most, count), 0, -1) if count % size == 0)


def step(
    library: Library,
    form: Form,
    problem: Problem,
    state: State,
    constants: Constants,
    stored: Arrays,
    own: Arrays,
) -> State:
    """Fixed samples are `stored` as (x, y), or for mini-batches as one table by row.

    The step's `own` are (x,) if fresh, and (indices,) for a mini-batch.
    """
    xp, (weights, phase, outputs), number = library.xp, state.point, state.step + 1
    step_size = xp.minimum(constants.step_size, constants.decay / number)
    if problem.mode == "population":
        maths = exact_activations if problem.activation else exact
        axis, function = -3, partial(maths.gradient, library, form, problem, constants)
        gradient = _by_group(library, form, function, weights, phase, outputs)
    else:
        sector = phase  # Another activation takes its parameter as it is.
        if not problem.activation:
            sector = sampled.sector_of(library, phase, _window(library, problem, step_size, *state.point))
        samples, indices = (stored, own) if problem.mini_batch else (stored + own, ())
        axis, function = -1, partial(_mean_gradient, library, form, problem, constants, samples)
        gradient = _by_group(library, form, function, weights, sector, outputs, *indices)

    point, moments, first = list(state.point), list(state.moments), 0
    for part in [_WEIGHTS] + [_PHASE] * problem.is_complex + [_OUTPUTS] * problem.learns_outputs:
        span = slice(first, first := first + point[part].shape[axis])
        slope = gradient[..., span] if axis == -1 else gradient[..., span, :, :]
        if problem.betas:
            slope, moments[part] = _adam(library, problem.betas, number, slope, *moments[part])
        point[part] = point[part] - step_size * slope
    if problem.is_complex:
        point[_PHASE] = xp.clip(point[_PHASE], 0.0, HALF_PI)
    return State(tuple(point), tuple(moments), number)


def _adam(
    library: Library, betas: tuple[float, float], number: Array, slope: Array, mean: Array, square: Array
) -> tuple[Array, Arrays]:
    mean, square = betas[0] * mean + (1 - betas[0]) * slope, betas[1] * square + (1 - betas[1]) * slope**2
    spread = library.xp.sqrt(square / (1 - betas[1] ** number))
    return mean / (1 - betas[0] ** number) / (spread + 1e-8), (mean, square)


def _window(
    library: Library, problem: Problem, step_size: Array, weights: Array, phase: Array, outputs: Array
) -> Array:
    xp, share = library.xp, 1 / problem.count
    if problem.mode == "fresh":
        share = step_size / problem.count
    elif problem.mini_batch:
        share = xp.clip(step_size / problem.mini_batch, share, None)
    strength = ((outputs * weights) ** 2).sum((-2, -1))[..., None, None]
    stable = step_size * xp.cos(phase) ** 2 * xp.clip(strength, 1.0, None)
    return xp.minimum(xp.clip(stable, 12 * share**0.5, None), xp.minimum(phase, HALF_PI - phase))


def _by_group(library: Library, form: Form, function: Callable[..., Array], *by_start: Array) -> Array:
    return library.mapped(function, by_start, form) if form.group else function(*by_start)


def _mean_gradient(
    library: Library,
    form: Form,
    problem: Problem,
    constants: Constants,
    samples: Arrays,
    weights: Array,
    sector: Array,
    outputs: Array,
    indices: Array | None = None,
) -> Array:
    maths = activations if problem.activation else sampled
    sums_over = partial(maths.gradient_sums, library, form, problem, weights, sector, outputs)

    def shared_sums(x: Array, y: Array | None = None) -> Array:
        x = (x.mT if form.by_row else x)[..., None, :, :]
        y = sampled.labels(library, form, problem, constants, x) if y is None else y[..., None, :, :]
        return sums_over(x, y)

    if indices is not None:
        batch = library.taken(samples[0], indices).mT
        mean = sums_over(batch[:, :-1], batch[:, -1:]) / problem.mini_batch
    elif form.chunk:
        mean = library.mapped(shared_sums, samples, form).sum(0) / problem.count
    else:
        mean = shared_sums(*samples) / problem.count
    if problem.activation:
        return mean
    if not problem.learns_outputs:
        return outputs * mean if problem.is_network else mean
    if problem.is_complex:
        return library.xp.concatenate([outputs * mean[..., :-1], mean[..., -1:]], -1)
    # A ReLU's value is w·x·gate, so its output weight needs no sum of its own.
    return library.xp.concatenate([outputs * mean, (weights * mean).sum(-1)[..., None]], -1)
