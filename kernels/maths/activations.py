"""The activations, as the passes call them on one sample or on one in each lane.

An output and a residual are pairs of a real and an imaginary part. With real labels the second is 0, and the
compiler drops all work on it. Every field here is compiled in, so a GPU kernel can hold one as a constant.
"""

from typing import Any, TypeAlias

from fastneuron.kernels.maths import sector as zrelu
from fastneuron.kernels.maths.operations import evaluate
from fastneuron.kernels.maths.sector import Sector
from fastneuron.kernels.maths.unit import Complex
from fastneuron.kernels.simd.primitives import Real, where
from fastneuron.kernels.simd.structs import Code, Constant, Struct, method

# The values inside a unit on one sample: a, c and p, and from COSTLY on those that are slow to compute.
Inner: TypeAlias = Any
COSTLY = 3


class Sigma(Struct):
    """What every activation σ offers to the kernels.

    A unit's pre-activation has the parts a and c. Only zReLU reads the `sector`.
    """

    lines: int  # 2 if it reads c, and 1 if it reads a alone
    parts: int  # of a label: 1 or 2
    costly: int  # how many inner values there are from COSTLY on
    has_rare_terms: int  # whether `slopes` differs from `interior` only for samples in the sector's window

    @method
    def inner(self, a: Real, c: Real, parameter: float) -> Inner:
        """The values that the output and the slopes both need, so that each is computed once."""
        raise NotImplementedError

    @method
    def output(self, inner: Inner, sector: Sector) -> Complex:
        """σ of one sample, before the output weight."""
        raise NotImplementedError

    @method
    def slopes(self, inner: Inner, sector: Sector, residual: Complex) -> tuple[Real, Real, Real]:
        """The slopes in a, c and the parameter of one sample's loss, for an output weight of 1."""
        raise NotImplementedError

    @method
    def interior(self, inner: Inner, sector: Sector, residual: Real) -> Real:
        """For a real residual, the slope in a without the share of any moving edge."""
        return self.slopes(inner, sector, (residual, 0.0))[0]


class Programmed(Sigma):
    """An activation that a formula gives. Each of its three methods runs the program of that name."""

    inner_code: Code
    output_code: Code
    slopes_code: Code

    @method
    def inner(self, a: Real, c: Real, parameter: float) -> Inner:
        return evaluate(self.inner_code, (a, c, parameter))

    @method
    def output(self, inner: Inner, sector: Sector) -> Complex:
        return evaluate(self.output_code, inner)

    @method
    def slopes(self, inner: Inner, sector: Sector, residual: Complex) -> tuple[Real, Real, Real]:
        return evaluate(self.slopes_code, inner + residual)


class Sectored(Sigma):
    """zReLU, which passes z = a − i·c inside its sector. Its slopes include the motion of the edges."""

    @classmethod
    def for_labels(cls, parts: int) -> "Sectored":
        return cls(Constant(2), Constant(parts), costly=Constant(0), has_rare_terms=Constant(parts == 1))

    @method
    def inner(self, a: Real, c: Real, parameter: float) -> Inner:
        return a, c

    @method
    def output(self, inner: Inner, sector: Sector) -> Complex:
        a, c = inner
        gate = zrelu.gate_of(a, c, sector)
        return where(gate, a, 0.0), where(gate, -c, 0.0)

    @method
    def slopes(self, inner: Inner, sector: Sector, residual: Complex) -> tuple[Real, Real, Real]:
        a, c = inner
        if self.parts == 2:
            return zrelu.complex_sample_terms(a, c, residual[0], residual[1], sector)
        return zrelu.sample_terms(a, c, residual[0], sector)

    @method
    def interior(self, inner: Inner, sector: Sector, residual: Real) -> Real:
        return zrelu.interior_term(inner[0], inner[1], residual, sector)
