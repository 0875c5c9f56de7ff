"""The layout of a unit, and the parts of a pass that are the same for every activation.

A *unit* is a row `[w_re (d), w_im (d), b_re, b_im, p, o]`, and a model's *point* is an array of them, with
the output Σ o·σ(x). A neuron is one unit with o = 1. The parameter p of zReLU is its phase ψ. A unit without
one holds π/2 there, and a real unit has b_im = 0. A gradient has the layout of its point.

The pre-activation is a + i·c, and a complex activation takes its conjugate z = a − i·c. With complex labels,
a label has two *parts*, and so has o: its imaginary part ends the row.
"""

from typing import TypeAlias

from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, fma, where

Complex: TypeAlias = tuple[Real, Real]  # the real and the imaginary part

# Positions after the 2·d weights, and their number with real labels.
BIAS_RE, BIAS_IM, PARAMETER, OUTPUT = range(EXTRAS := 4)

# Bounds on the squared size of a unit's weights and bias, inside which |z|² neither overflows nor underflows.
LARGEST_SIZE = 1e200
COLLAPSED_SIZE = 1e-280


@portable
def add_coordinate(a: Real, c: Real, w_re: Real, w_im: Real, x_re: Real, x_im: Real) -> tuple[Real, Real]:
    """(a + i·c) + w·conj(x): the pre-activation with one more complex coordinate."""
    return fma(w_im, x_im, fma(w_re, x_re, a)), fma(-w_re, x_im, fma(w_im, x_re, c))


@portable
def add_weighted(total: Complex, weight: Complex, value: Complex, parts: int) -> Complex:
    """total + weight·value. With one part, all imaginary parts are ignored."""
    if parts == 1:
        return fma(weight[0], value[0], total[0]), total[1]
    return add_weight_terms(total[0], total[1], weight[0], weight[1], value[0], value[1])


@portable
def add_conjugated(total: Complex, weight: Complex, value: Complex, parts: int) -> Complex:
    """total + conj(weight)·value. With one part, all imaginary parts are ignored."""
    return add_weighted(total, (weight[0], -weight[1]), value, parts)


@portable
def residual_of(output: Real, label: Real) -> Real:
    """output − label, or 0 for a label of NaN. That marks a blank, which pads a tile and must add nothing."""
    return where(label == label, output - label, 0.0)


@portable
def add_weight_terms(
    re: Real, im: Real, along: Real, across: Real, x_re: Real, x_im: Real
) -> tuple[Real, Real]:
    """(re + i·im) + (along + i·across)·x: one weight's gradient with one more sample's term.

    `along` and `across` are that sample's slopes in a and c.
    """
    return fma(-across, x_im, fma(along, x_re, re)), fma(across, x_re, fma(along, x_im, im))
