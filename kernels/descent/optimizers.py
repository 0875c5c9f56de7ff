"""The optimizers. Each is one class, which holds its keys, what may be assumed of it, and its update.

Each field of a class is a key of the spec under [descent], which its `OwnKey` declares. The updates follow
`torch.optim`. This module loads no Numba, so that the spec and the analysis can use it too. `update.py`
compiles the public methods, so they may use only Python's operators, `abs` and `simd/primitives.py`.
"""

import math
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, TypeAlias, get_args, get_origin

from fastneuron.kernels.simd.primitives import Real, fma, raised, sqrt

Move = tuple[Real, Real, Real]  # the direction, and the next two moments
Time: TypeAlias = Any  # what an optimizer's `time` gives


class OwnKey(NamedTuple):
    """Declares a field as a key of the spec. It holds a number, or as many numbers as its default has.

    One optimizer declares a key, and any other that takes it too has a bare field of that name.
    """

    default: float | tuple[float, ...]
    least: float = 0.0  # Each number is at least this,
    below: float = math.inf  # and less than this.


@dataclass(frozen=True)
class Optimizer:
    """An optimizer of which nothing is assumed. A subclass claims what is true of it."""

    # How many of `first` and `second` it keeps. They start at 0.
    moments: ClassVar[int] = 2
    # Whether the direction is one linear function of the slopes and weights for all parameters. The exact
    # dynamics then stay in the span of the start and the teacher, and are computed there.
    is_linear: ClassVar[bool] = False
    # Whether its steps grow with the slope. If not, the default step follows the weights' size.
    follows_slope: ClassVar[bool] = False
    # Whether an update that changes no parameter and no moment would change none at a later t either.
    can_rest: ClassVar[bool] = False
    # Whether weight decay λ makes it descend on the loss plus λ·|w|²/2.
    decay_is_penalty: ClassVar[bool] = False

    @classmethod
    @cache
    def own_keys(cls) -> tuple[str, ...]:
        """The keys under [descent] that this optimizer takes, in the order of its constructor."""
        return tuple(field.name for field in fields(cls))

    @property
    def gain(self) -> float:
        """How far one step's slope moves a parameter over all updates, in step sizes times the slope."""
        return 1.0

    def time(self, t: Real) -> Time:
        """What `direction` gets as its t at update t = 1, 2, …. It is worked out once for all parameters."""
        return t

    def direction(self, t: Time, value: Real, slope: Real, decay: float, first: Real, second: Real) -> Move:
        """What update t subtracts from a parameter's value, in step sizes; and the next moments.

        `slope` is that of the loss alone, and `decay` is this parameter's weight decay. `first` and `second`
        are its moments. The numbers may be lanes, so choose between them with `where`, and not with `if`.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Plain(Optimizer):
    moments = 0
    is_linear = follows_slope = can_rest = decay_is_penalty = True

    def direction(self, t: Time, value: Real, slope: Real, decay: float, first: Real, second: Real) -> Move:
        return fma(decay, value, slope), first, second


@dataclass(frozen=True)
class Momentum(Optimizer):
    momentum: Annotated[float, OwnKey(0.9, below=1)]
    moments = 1
    is_linear = follows_slope = can_rest = decay_is_penalty = True

    @property
    def gain(self) -> float:
        return 1 / (1 - self.momentum)

    def direction(self, t: Time, value: Real, slope: Real, decay: float, first: Real, second: Real) -> Move:
        velocity = fma(self.momentum, first, fma(decay, value, slope))
        return velocity, velocity, second


@dataclass(frozen=True)
class Nesterov(Momentum):
    def direction(self, t: Time, value: Real, slope: Real, decay: float, first: Real, second: Real) -> Move:
        slope = fma(decay, value, slope)
        velocity = fma(self.momentum, first, slope)
        return fma(self.momentum, velocity, slope), velocity, second


@dataclass(frozen=True)
class Adam(Optimizer):
    betas: Annotated[tuple[float, float], OwnKey((0.9, 0.999), below=1)]
    epsilon: Annotated[float, OwnKey(1e-8, least=1e-100)]  # It must outweigh a slope whose square underflows.
    can_rest = True  # The moments stop changing only once the powers of the betas have died out.
    decay_is_penalty = True

    def time(self, t: Real) -> Time:
        """The factors that make up for the two moments' start at 0."""
        return 1.0 / (1.0 - raised(self.betas[0], t)), 1.0 / (1.0 - raised(self.betas[1], t))

    def direction(self, t: Time, value: Real, slope: Real, decay: float, first: Real, second: Real) -> Move:
        return self.adapted(t, fma(decay, value, slope), first, second)

    def adapted(self, t: Time, slope: Real, first: Real, second: Real) -> Move:
        """The slope's running mean over its running root mean square; and the next moments."""
        mean = fma(self.betas[0], first, (1.0 - self.betas[0]) * slope)
        square = fma(self.betas[1], second, (1.0 - self.betas[1]) * slope * slope)
        mean_scale, square_scale = t
        return mean * mean_scale / (sqrt(square * square_scale) + self.epsilon), mean, square


@dataclass(frozen=True)
class AdamW(Adam):
    decay_is_penalty = False  # The decay bypasses the moments.

    def direction(self, t: Time, value: Real, slope: Real, decay: float, first: Real, second: Real) -> Move:
        direction, mean, square = self.adapted(t, slope, first, second)
        return fma(decay, value, direction), mean, square


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "gd": Plain,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "adam": Adam,
    "adamw": AdamW,
}


def declared_keys() -> dict[str, OwnKey]:
    """The own keys of all optimizers, by name."""
    all_fields = [field for kind in OPTIMIZERS.values() for field in fields(kind)]
    declared: dict[str, OwnKey] = {}
    for field in all_fields:
        if get_origin(field.type) is Annotated:
            _, key = get_args(field.type)
            if declared.setdefault(field.name, key) != key:
                raise TypeError(f"two optimizers declare the key {field.name} differently; rename one")
    if lacking := {field.name for field in all_fields} - declared.keys():
        raise TypeError(f"no optimizer declares the key {min(lacking)}; annotate its field with an OwnKey")
    return declared
