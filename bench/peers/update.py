"""One step of the descent, for any array library: step size, automatic window, gradient and projection."""

from collections.abc import Callable
from functools import partial

from bench.peers import exact, sampled
from bench.peers.library import Array, Arrays, Constants, Form, Library, State
from bench.peers.sampled import HALF_PI


def piece_size(count: int, most: int) -> int:
    """The largest divisor of `count` up to `most`."""
    return next(size for size in range(min(most, count), 0, -1) if count % size == 0)


def step(
    library: Library, form: Form, mode: str, count: int, state: State, constants: Constants, samples: Arrays
) -> State:
    """`samples` is (x, y) if fixed, (x,) if fresh and () for the exact loss; `count` is their number."""
    xp, (weights, phase, number) = library.xp, state
    step_size = xp.minimum(constants.step_size, constants.decay / (number + 1))
    if mode == "population":
        gradient = _by_group(library, form, partial(exact.gradient, library, form, constants), weights, phase)
        of_weights, of_phase = gradient[..., :-1, :], gradient[..., -1:, :]
    else:
        populated = 12 * (step_size / count if mode == "fresh" else 1 / count) ** 0.5
        stable = step_size * xp.cos(phase) ** 2 * xp.clip((weights * weights).sum(-1)[..., None], 1.0, None)
        window = xp.minimum(xp.clip(stable, populated, None), xp.minimum(phase, HALF_PI - phase))
        mean = partial(_mean_gradient, library, form, count, constants, samples)
        gradient = _by_group(library, form, mean, weights, sampled.sector_of(library, phase, window))
        of_weights, of_phase = gradient[..., :-1], gradient[..., -1:]
    phase = xp.clip(phase - step_size * of_phase, 0.0, HALF_PI)
    return State(weights - step_size * of_weights, phase, number + 1)


def _by_group(library: Library, form: Form, function: Callable[..., Array], *student: Array) -> Array:
    return library.mapped(function, student, form) if form.group else function(*student)


def _mean_gradient(
    library: Library, form: Form, count: int, constants: Constants, samples: Arrays, *student: Array
) -> Array:
    def sums(x: Array, y: Array | None = None) -> Array:
        x = x.mT if form.by_row else x
        if y is None:
            y = sampled.labels(library, form, constants.teacher_weights, constants.teacher_edge[:, 1:], x)
        return sampled.gradient_sums(library, form, *student, x, y)

    return (library.mapped(sums, samples, form).sum(0) if form.chunk else sums(*samples)) / count
