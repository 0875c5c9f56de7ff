"""The layout of a unit, and the parts of a pass that are the same for every activation.

A *unit* is a row `[w_re (d), w_im (d), b_re, b_im, p, o]`, and a model's *point* is an array of them, with
the output Σ o·σ(x). A neuron is one unit with o = 1. The parameter p of zReLU is its phase ψ. A unit without
one holds π/2 there, and a real unit has b_im = 0. A gradient has the layout of its point. The pre-activation
is a + i·c.
"""

from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, fma, where

# Positions after the 2·d weights.
BIAS_RE, BIAS_IM, PARAMETER, OUTPUT = range(EXTRAS := 4)

# Bounds on the squared size of a unit's weights and bias, inside which |z|² neither overflows nor underflows.
LARGEST_SIZE = 1e200
COLLAPSED_SIZE = 1e-280


@portable
def add_coordinate(a: Real, c: Real, w_re: Real, w_im: Real, x_re: Real, x_im: Real) -> tuple[Real, Real]:
    """z + w·conj(x)."""
    return fma(w_im, x_im, fma(w_re, x_re, a)), fma(-w_re, x_im, fma(w_im, x_re, c))


@portable
def residual_of(output: Real, label: Real) -> Real:
    """A label of NaN marks a blank that pads a tile. Its residual, and so every term of it, is 0."""
    return where(label == label, output - label, 0.0)


@portable
def add_weight_terms(
    re: Real, im: Real, along: Real, across: Real, x_re: Real, x_im: Real
) -> tuple[Real, Real]:
    """One coordinate's sums for ∂w, plus (along + i·across)·x."""
    return fma(-across, x_im, fma(along, x_re, re)), fma(across, x_re, fma(along, x_im, im))
