"""The optimizers. Each turns one parameter's slope into the direction in which it steps.

A field is the spec's key of that name under [descent]. They follow `torch.optim`.
"""

from typing import ClassVar

from fastneuron.kernels.maths.elementary import power
from fastneuron.kernels.simd.primitives import Real, fma, sqrt
from fastneuron.kernels.simd.structs import Struct, method

_ADAM_EPSILON = 1e-8


class Optimizer(Struct):
    """Plain gradient descent."""

    moments: ClassVar[int] = 0  # how many of `first` and `second` it keeps; they start at 0
    is_linear: ClassVar[bool] = True  # in the slopes, so that exact dynamics stay in the span of the start

    @method
    def direction(self, step: Real, slope: Real, first: Real, second: Real) -> tuple[Real, Real, Real]:
        """What to subtract, in step sizes, from the parameter at this step; and the next moments."""
        return slope, first, second


class Momentum(Optimizer):
    momentum: float
    moments: ClassVar[int] = 1

    @method
    def direction(self, step: Real, slope: Real, first: Real, second: Real) -> tuple[Real, Real, Real]:
        velocity = fma(self.momentum, first, slope)
        return velocity, velocity, second


class Nesterov(Momentum):
    @method
    def direction(self, step: Real, slope: Real, first: Real, second: Real) -> tuple[Real, Real, Real]:
        velocity = fma(self.momentum, first, slope)
        return fma(self.momentum, velocity, slope), velocity, second


class Adam(Optimizer):
    betas: tuple[float, float]
    moments: ClassVar[int] = 2
    is_linear: ClassVar[bool] = False

    @method
    def direction(self, step: Real, slope: Real, first: Real, second: Real) -> tuple[Real, Real, Real]:
        mean = fma(self.betas[0], first, (1.0 - self.betas[0]) * slope)
        square = fma(self.betas[1], second, (1.0 - self.betas[1]) * slope * slope)
        mean_scale = 1.0 / (1.0 - power(self.betas[0], step + 1.0))
        square_scale = 1.0 / (1.0 - power(self.betas[1], step + 1.0))
        return mean * mean_scale / (sqrt(square * square_scale) + _ADAM_EPSILON), mean, square


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "gd": Optimizer,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "adam": Adam,
}
