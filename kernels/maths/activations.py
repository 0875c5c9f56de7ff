"""The activations, as the passes call them on one sample or on one in each lane.

Each has only fields that are compiled in, so a GPU kernel can hold one as a constant.
"""

from typing import Any, TypeAlias

from fastneuron.kernels.maths import sector as zrelu
from fastneuron.kernels.maths.sector import Sector
from fastneuron.kernels.simd.primitives import Real, where
from fastneuron.kernels.simd.structs import Constant, Struct, method

Inner: TypeAlias = Any  # a tuple of the values inside a unit on one sample, which begins with a and c


class Sigma(Struct):
    """What every activation σ offers. Only zReLU reads the `sector`."""

    lines: int  # 2 if it reads c, and 1 if it reads a alone
    has_rare_terms: int  # whether `slopes` is just `interior`, but for the samples in the sector's window

    @method
    def inner(self, a: Real, c: Real, parameter: float) -> Inner:
        """What the output and the slopes have in common."""
        return a, c

    @method
    def output(self, inner: Inner, sector: Sector) -> Real:
        raise NotImplementedError

    @method
    def interior(self, inner: Inner, sector: Sector, residual: Real) -> Real:
        """The slope in a of a sample's loss, without the share of any moving edge."""
        raise NotImplementedError

    @method
    def slopes(self, inner: Inner, sector: Sector, residual: Real) -> tuple[Real, Real, Real]:
        """The whole slopes in a, c and the parameter, all over the unit's output weight."""
        raise NotImplementedError


class Relu(Sigma):
    lines: int = Constant(1)
    has_rare_terms: int = Constant(False)

    @method
    def output(self, inner: Inner, sector: Sector) -> Real:
        return where(inner[0] > 0.0, inner[0], 0.0)

    @method
    def interior(self, inner: Inner, sector: Sector, residual: Real) -> Real:
        return where(inner[0] > 0.0, residual, 0.0)

    @method
    def slopes(self, inner: Inner, sector: Sector, residual: Real) -> tuple[Real, Real, Real]:
        zero = where(inner[0] > 0.0, 0.0, 0.0)
        return self.interior(inner, sector, residual), zero, zero


class Zrelu(Sigma):
    lines: int = Constant(2)
    has_rare_terms: int = Constant(True)

    @method
    def output(self, inner: Inner, sector: Sector) -> Real:
        return zrelu.output_of(inner[0], inner[1], sector)

    @method
    def interior(self, inner: Inner, sector: Sector, residual: Real) -> Real:
        return zrelu.interior_term(inner[0], inner[1], residual, sector)

    @method
    def slopes(self, inner: Inner, sector: Sector, residual: Real) -> tuple[Real, Real, Real]:
        return zrelu.sample_terms(inner[0], inner[1], residual, sector)
