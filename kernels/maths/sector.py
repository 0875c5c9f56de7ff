"""The geometry of zReLU: the sector in which it passes z = a − i·c, and the window about its edges.

zReLU jumps at the edges, so the loss changes as they move. That share of the gradient is an integral along
the edges, which the samples in the window estimate, each with its `edge_weight`.
"""

import math
from typing import NamedTuple

from fastneuron.kernels.maths.elementary import larger, phase_sin_cos
from fastneuron.kernels.simd.compiling import portable
from fastneuron.kernels.simd.primitives import Real, Truth, fma, sqrt, where


class Sector(NamedTuple):
    """The sector |arg z| ≤ ψ, and the window of half-width h about its edges."""

    sine: float
    cosine: float
    window: float
    edge_unit: float  # cos ψ / 2h
    outer: float  # tan(asin h): the window's half-width as a ratio of margin to radius
    inner: float  # tan(asin(h/2)): that of its inner half


SECTOR_SIZE = len(Sector._fields)


@portable
def sector_of(phase: Real, window: Real) -> Sector:
    """The sector of this phase ψ, with a window of the half-width h = `window`. With h = 0 it has none."""
    sine, cosine = phase_sin_cos(phase)
    unit, square = cosine / where(window > 0.0, 2.0 * window, math.inf), window * window
    return Sector(sine, cosine, window, unit, window / sqrt(1.0 - square), window / sqrt(4.0 - square))


@portable
def margin_of(a: Real, c: Real, sector: Sector) -> Real:
    """How far inside the nearer edge z lies: |z|·sin(ψ − |arg z|)."""
    return fma(a, sector.sine, -(abs(c) * sector.cosine))


@portable
def gate_of(a: Real, c: Real, sector: Sector) -> Truth:
    """Whether z lies in the sector, so that the unit passes it."""
    return (margin_of(a, c, sector) >= 0.0) & (a > 0.0)


@portable
def output_of(a: Real, c: Real, sector: Sector) -> Real:
    """The real part of zReLU(z)."""
    return where(gate_of(a, c, sector), a, 0.0)


@portable
def radius_of(a: Real, c: Real, sector: Sector) -> Real:
    """How far along the nearer edge z lies: |z|·cos(ψ − |arg z|)."""
    return fma(a, sector.cosine, abs(c) * sector.sine)


@portable
def in_window(a: Real, c: Real, sector: Sector) -> Truth:
    """Whether z lies in the window about an edge: |margin| < h·|z|, on the edge's side of the origin.

    On the opposite side the margin is small too, but the radius is negative.
    """
    return abs(margin_of(a, c, sector)) < sector.outer * radius_of(a, c, sector)


@portable
def edge_weight(a: Real, c: Real, sector: Sector, unit: float) -> Real:
    """A sample's weight in the edges' share: 3·unit within h/2 of an edge, −unit from there to h, else 0.

    This shape cancels the O(h) bias that a flat window would have.
    """
    is_inner = abs(margin_of(a, c, sector)) < sector.inner * radius_of(a, c, sector)
    return where(is_inner, 3.0 * unit, where(in_window(a, c, sector), -unit, 0.0))


@portable
def signed(value: Real, c: Real) -> Real:
    """value·sign(c)."""
    return where(c > 0.0, value, where(c < 0.0, -value, 0.0))


@portable
def interior_term(a: Real, c: Real, residual: Real, sector: Sector) -> Real:
    """One sample's ∂/∂a without the edges' share."""
    return where(gate_of(a, c, sector), residual, 0.0)


@portable
def sample_terms(a: Real, c: Real, residual: Real, sector: Sector) -> tuple[Real, Real, Real]:
    """One sample's ∂/∂a, ∂/∂c and ∂/∂ψ with the moving edges' share, all over the unit's output weight."""
    edge = residual * edge_weight(a, c, sector, sector.edge_unit)
    along = fma(edge, sector.sine, interior_term(a, c, residual, sector))
    across = edge * signed(-sector.cosine, c)
    return along, across, edge * radius_of(a, c, sector)


@portable
def complex_sample_terms(a: Real, c: Real, re: Real, im: Real, sector: Sector) -> tuple[Real, Real, Real]:
    """`sample_terms` for complex labels, with the residual re + i·im. The output then jumps by all of z."""
    unit = where(sector.window > 0.0, 0.5 / larger(sector.window, 1e-300), 0.0)
    edge = edge_weight(a, c, sector, unit) * fma(re, sector.cosine, -im * signed(sector.sine, c))
    along = fma(edge, sector.sine, interior_term(a, c, re, sector))
    across = fma(edge, signed(-sector.cosine, c), interior_term(a, c, -im, sector))
    return along, across, edge * radius_of(a, c, sector)
