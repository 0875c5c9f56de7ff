"""The gradient from samples, for any array library. It is a sum over the samples, and not their mean.

Arrays are as in `products`. Labels are (..., start, part, n). A complex number is a tuple of its parts.
"""

from collections.abc import Callable
from operator import mul

from bench.peers.activations import Factors
from bench.peers.case import Units
from bench.peers.library import Array, Arrays, Form, Library
from bench.peers.problem import BIAS, OUTPUTS, PARAMETER, Constants, Model, Problem
from bench.peers.products import Inputs


def labelled(
    library: Library, form: Form, problem: Problem, constants: Constants, x: Array, *noise: Array
) -> Arrays:
    """Fresh inputs and their labels, from numbers with the variance 1."""

    def rounded(array: Array) -> Array:
        return library.as_type(library.as_type(array, "float32"), "float64") if problem.is_float32 else array

    if problem.has_scales:
        x = x * (constants.scales.mT if form.by_row else constants.scales)
    x, model, teacher = rounded(x), problem.teacher, constants.teacher
    inputs = Inputs(library, form, x.mT if form.by_row else x, teacher.weights, model.sigma.lines)
    parts = _output(library, model, teacher, _forward(library, model, teacher, inputs)[0])
    y = library.xp.concatenate(parts, -2) if len(parts) == 2 else parts[0]
    return x, rounded(y + problem.noise * noise[0] if noise else y)


def sums(library: Library, form: Form, problem: Problem, units: Units, x: Array, y: Array) -> Arrays:
    """The sums over these samples from which `slopes` makes the gradient."""
    model, x = problem.student, x.mT if form.by_row else x
    inputs = Inputs(library, form, x, units.weights, model.sigma.lines)
    blocks = (
        [Units(*[part[:, k : k + 1] for part in units]) for k in range(problem.width)]
        if form.by_unit
        else [units]
    )
    forwards = [_forward(library, model, block, inputs) for block in blocks]
    output = _output(library, model, blocks[0], forwards[0][0])
    for block, (values, _) in zip(blocks[1:], forwards[1:], strict=True):
        output = tuple([a + b for a, b in zip(output, _output(library, model, block, values), strict=True)])
    residual = (
        (output[0] - y,) if len(output) == 1 else (output[0] - y[..., :1, :], output[1] - y[..., 1:, :])
    )
    results = [
        inputs.sums(*_backward(library, problem, block, residual, *forward))
        for block, forward in zip(blocks, forwards, strict=True)
    ]
    if not form.by_unit:
        return tuple(results[0])
    return tuple([library.xp.concatenate(each, -2) for each in zip(*results, strict=True)])


def slopes(library: Library, problem: Problem, units: Units, sums: Arrays) -> list[Array]:
    """The slope of each of `problem.learned`."""
    xp, sigma, (of_weights, *rest) = library.xp, problem.student.sigma, sums
    found = [of_weights]
    if BIAS in problem.learned:
        found.append(xp.concatenate(rest[:2], -1) if sigma.lines == 2 else rest[0])
        rest = rest[sigma.lines :]
    if PARAMETER in problem.learned:
        found.append(rest.pop(0))
    if problem.student.is_network and not _weighs_residual(problem):
        found = [units.outputs * each for each in found]
    if OUTPUTS in problem.learned and _needs_no_output_sum(problem):
        found.append(library.inner(units.weights, of_weights))
    elif OUTPUTS in problem.learned:
        found.append(xp.concatenate(rest, -1) if sigma.parts == 2 else rest[0])
    return found


def _weighs_residual(problem: Problem) -> bool:
    """Whether the output weights multiply the residual, and not the finished sums."""
    return problem.student.is_network and (problem.has_few_samples or problem.student.sigma.parts == 2)


def _needs_no_output_sum(problem: Problem) -> bool:
    """A gated unit's value is w·x times its slope, so the output weight's slope follows from the weights'."""
    return problem.is_gated and not _weighs_residual(problem)


def _forward(library: Library, model: Model, units: Units, inputs: Inputs) -> tuple[Arrays, Arrays]:
    lines = inputs.dots(units.weights)
    if model.has_bias:
        lines = [line + units.bias[..., k : k + 1] for k, line in enumerate(lines)]
    return model.sigma.forward(library, units.parameter, *lines)


def _output(library: Library, model: Model, units: Units, values: Arrays) -> Arrays:
    if not model.is_network:
        return values
    if len(values) == 1:
        return (library.over_units(units.outputs, values[0]),)
    return _times((units.outputs[..., :1], units.outputs[..., 1:]), values, library.over_units)


def _backward(
    library: Library, problem: Problem, units: Units, residual: Arrays, values: Arrays, kept: Arrays
) -> tuple[list[Array], list[Factors]]:
    """The slopes in the lines, and the terms that are summed as they are."""
    sigma, outputs, own = problem.student.sigma, units.outputs, residual
    if _weighs_residual(problem):
        own = (outputs * own[0],) if sigma.parts == 1 else _times((outputs[..., :1], -outputs[..., 1:]), own)
    lines, of_parameter = sigma.backward(library, kept, own)
    of_bias, of_outputs = [], []
    if BIAS in problem.learned:  # Without its edges' term, a zReLU has no slope in c.
        of_bias = [(lines[k] if k < len(lines) else 0 * lines[0],) for k in range(sigma.lines)]
    if OUTPUTS in problem.learned and sigma.parts == 2:
        (re, im), (f_re, f_im) = residual, values
        of_outputs = [(re * f_re + im * f_im,), (im * f_re - re * f_im,)]
    elif OUTPUTS in problem.learned and not _needs_no_output_sum(problem):
        of_outputs = [(residual[0], values[0])]
    return lines, of_bias + of_parameter + of_outputs


def _times(left: Arrays, right: Arrays, times: Callable[[Array, Array], Array] = mul) -> Arrays:
    (a, b), (c, d) = left, right
    return times(a, c) - times(b, d), times(a, d) + times(b, c)
