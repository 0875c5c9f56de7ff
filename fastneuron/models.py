"""A neuron or a network from Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastneuron.arguments import checked
from fastneuron.engine.models import Model
from fastneuron.engine.sampled.given import outputs_on
from fastneuron.engine.source import Floats
from fastneuron.exceptions import BadInput
from fastneuron.sample_file import checked_inputs
from fastneuron.spec import values


def _frozen(array: ArrayLike) -> Floats:
    copy = np.array(array, np.float64)
    copy.flags.writeable = False
    return copy


def _weights(rows: Any, what: str) -> Floats:
    try:
        return _frozen(checked_inputs(rows, "weights"))
    except BadInput:
        raise BadInput(f"weights must be {what} of 2d real or d complex numbers, all finite") from None


def _bias(bias: Any, is_complex: bool) -> tuple[float, float]:
    if isinstance(bias, complex | np.complexfloating):
        bias = (bias.real, bias.imag)
    pair = checked("bias", values.bias, bias)
    if isinstance(pair, bool):
        raise BadInput("bias must be a number or (re, im); leave it out for none")
    if pair[1] and not is_complex:
        raise BadInput("a real neuron's bias has no imaginary part; give one number, or a phase")
    return pair


class Units:
    """What the two have in common."""

    model: Model
    point: Floats

    def _keep(self, model: Model, **parts: Any) -> None:
        object.__setattr__(self, "model", model)
        object.__setattr__(self, "point", model.points(parts))

    def __call__(self, x: ArrayLike) -> Floats:
        """The outputs (n,) for real inputs (n, 2d) or complex ones (n, d)."""
        return outputs_on(self.point, self.inputs_in(x))

    def inputs_in(self, x: ArrayLike) -> Floats:
        inputs, wanted = checked_inputs(x, "x"), 2 * self.model.dim
        if inputs.shape[1] != wanted:
            holder = "each unit" if self.model.is_network else "the neuron"
            raise BadInput(f"x has {inputs.shape[1]} real coordinates and {holder} has {wanted} weights")
        return inputs


@dataclass(frozen=True, eq=False, init=False)
class Neuron(Units):
    """A zReLU neuron with a phase in [0, π/2], or without one a ReLU neuron.

    `weights` are 2d real numbers, the real parts first, or d complex ones. `bias` is a number or (re, im).
    """

    weights: Floats
    phase: float | None
    bias: tuple[float, float] | None

    def __init__(self, weights: Any, phase: float | str | None = None, bias: Any = None) -> None:
        is_complex = phase is not None
        vars(self).update(
            weights=_weights([weights], "a vector")[0],
            phase=checked("phase", values.angle, phase) if is_complex else None,
            bias=None if bias is None else _bias(bias, is_complex),
        )
        self._keep(Model(len(self.weights) // 2, 1, False, is_complex, bias is not None), **vars(self))


@dataclass(frozen=True, eq=False, init=False)
class Network(Units):
    """Σ o_j·f_j(x), over zReLU units with `phases`, or without them ReLU units.

    `weights` has a row for each unit. Each other argument is one number for all units, or has one entry for
    each. A complex unit's bias may be a complex number or a row (re, im).
    """

    weights: Floats
    output_weights: Floats
    phases: Floats | None
    bias: Floats | None  # (unit,) for real units, and (unit, 2) for complex ones

    def __init__(self, weights: Any, output_weights: Any, phases: Any = None, bias: Any = None) -> None:
        rows, is_complex = _weights(weights, "a matrix with, for each unit, a row"), phases is not None

        def each(name: str, given: Any) -> list[Any]:
            if isinstance(given, str) or not np.iterable(given):
                return [given] * len(rows)
            if len(entries := list(given)) != len(rows):
                raise BadInput(
                    f"{name} has {len(entries)} entries for {len(rows)} units; give one number, or one each"
                )
            return entries

        outputs = checked("output_weights", values.output_weights, each("output_weights", output_weights))
        if phases is not None:
            phases = _frozen(checked("phases", values.angles, each("phases", phases)))
        if bias is not None:
            pairs = _frozen([_bias(entry, is_complex) for entry in each("bias", bias)])
            bias = pairs if is_complex else pairs[:, 0]
        vars(self).update(weights=rows, output_weights=_frozen(outputs), phases=phases, bias=bias)
        self._keep(
            Model(rows.shape[1] // 2, len(rows), True, is_complex, bias is not None),
            phase=phases,
            **vars(self),
        )
