"""A network's gradient from stored samples, for activations other than ReLU and zReLU, in any array library.

The slopes are written by hand, and reuse what the forward pass has found. The arrays are those of `sampled`.
"""

import math

from bench.peers.library import Array, Arrays, Form, Library, Problem
from bench.peers.sampled import dots, over_units, sums_over_samples, times_i


def _tanh(library: Library, a: Array) -> Arrays:
    value = library.xp.tanh(a)
    return value, 1 - value * value


def _erf(library: Library, a: Array) -> Arrays:
    return library.erf(a * math.sqrt(0.5)), library.xp.exp(-0.5 * a * a) * math.sqrt(2 / math.pi)


_REAL = {"tanh": _tanh, "erf": _erf}


def gradient_sums(
    library: Library,
    form: Form,
    problem: Problem,
    weights: Array,
    parameter: Array,
    outputs: Array,
    x: Array,
    y: Array,
) -> Array:
    """(..., start, unit, number): n times the gradient by the weights, and then by the output weights."""
    if problem.activation == "modrelu":
        return _modrelu_sums(library, form, weights, parameter, outputs, x, y)
    values, slopes = _REAL[problem.activation](library, *dots(library, form, [weights], x))
    residual = over_units(outputs * values) - y
    sums = sums_over_samples(library, form, [residual * slopes], [residual * values], x)
    return library.xp.concatenate([outputs * sums[..., :-1], sums[..., -1:]], -1)


def _modrelu_sums(
    library: Library, form: Form, weights: Array, parameter: Array, outputs: Array, x: Array, y: Array
) -> Array:
    """With complex labels and a held parameter. Real arrays are used, which torch can compile."""
    a, c = dots(library, form, [weights, -times_i(library, weights)], x)
    per_size = 1 / library.xp.sqrt(a * a + c * c)
    shift = parameter * per_size
    gain = library.masked(shift > -1, 1 + shift)  # The output is gain·(a − i·c).
    o_re, o_im, f_re, f_im = outputs[..., :1], outputs[..., 1:], gain * a, -gain * c
    res_re = over_units(o_re * f_re - o_im * f_im) - y[..., :1, :]
    res_im = over_units(o_re * f_im + o_im * f_re) - y[..., 1:, :]
    r_re, r_im = o_re * res_re + o_im * res_im, o_re * res_im - o_im * res_re
    radial = library.masked(shift > -1, (r_im * c - r_re * a) * shift * per_size * per_size)
    lines = [gain * r_re + radial * a, radial * c - gain * r_im]
    return sums_over_samples(
        library, form, lines, [res_re * f_re + res_im * f_im, res_im * f_re - res_re * f_im], x
    )
