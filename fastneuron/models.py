"""A neuron or a network from Python."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastneuron.activations import RELU, ZRELU
from fastneuron.arguments import checked
from fastneuron.engine.models import Model
from fastneuron.engine.sampled.given import outputs_on
from fastneuron.engine.source import Floats
from fastneuron.exceptions import BadInput
from fastneuron.sample_file import checked_inputs
from fastneuron.spec import values

Numbers = NDArray[Any]  # real or complex


def _frozen(array: ArrayLike) -> Numbers:
    copy = np.array(array)
    copy.flags.writeable = False
    return copy


def _weights(rows: Any, what: str) -> Floats:
    try:
        return checked_inputs(rows, "weights")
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
    _complex_weights: bool
    _paired_bias: bool

    def _keep(self, model: Model, parts: dict[str, Any], weights: Any, biases: list[Any]) -> dict[str, Any]:
        """Keep the checked `parts`, and give them back in the forms of the user's `weights` and `biases`."""
        vars(self).update(
            model=model,
            point=model.points(parts),
            _complex_weights=np.iscomplexobj(weights),
            _paired_bias=any(map(np.ndim, biases)),
        )
        given = self.as_given(self.point)
        return {name: _frozen(part) if np.ndim(part) else part for name, part in given.items()}

    def as_given(self, point: Floats) -> dict[str, Any]:
        """The parts of a point or a gradient, in forms that can be added to what the user gave."""
        parts: dict[str, Any] = self.model.parts(point)
        if self._complex_weights:
            real, imaginary = np.split(parts["weights"], 2, axis=-1)
            parts["weights"] = real + 1j * imaginary
        if self.model.has_bias:
            pairs = replace(self.model, activation=ZRELU).parts(point)["bias"]
            number = pairs @ (1, 1j) if self.model.is_complex else pairs[..., 0]
            parts["bias"] = pairs if self._paired_bias else number
        return {name: part.copy() if part.ndim else part.item() for name, part in parts.items()}

    def __call__(self, x: ArrayLike) -> Floats:
        """The outputs (n,) for real inputs (n, 2d) or complex ones (n, d)."""
        return outputs_on(self.model, self.point, self.inputs_in(x))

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

    weights: Numbers
    phase: float | None
    bias: complex | tuple[float, float] | None

    def __init__(self, weights: Any, phase: float | str | None = None, bias: Any = None) -> None:
        row, is_complex = _weights([weights], "a vector")[0], phase is not None
        parts = {
            "weights": row,
            "phase": checked("phase", values.angle, phase) if is_complex else None,
            "bias": None if bias is None else _bias(bias, is_complex),
        }
        own = self._keep(
            Model(len(row) // 2, 1, False, ZRELU if is_complex else RELU, bias is not None),
            parts,
            weights,
            [bias],
        )
        own_bias = parts["bias"] if self._paired_bias else own.get("bias")
        vars(self).update(weights=own["weights"], phase=own.get("phase"), bias=own_bias)


@dataclass(frozen=True, eq=False, init=False)
class Network(Units):
    """Σ o_j·f_j(x), over zReLU units with `phases`, or without them ReLU units.

    `weights` has a row for each unit. Each other argument is one number for all units, or has one entry for
    each. A complex unit's bias may be a complex number or a row (re, im).
    """

    weights: Numbers
    output_weights: Floats
    phases: Floats | None
    bias: Numbers | None  # (unit,), or (unit, 2) if it was given as rows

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
        parts: dict[str, Any] = {"weights": rows, "output_weights": outputs}
        if phases is not None:
            parts["phase"] = checked("phases", values.angles, each("phases", phases))
        biases = [] if bias is None else each("bias", bias)
        if biases:
            pairs = np.array([_bias(entry, is_complex) for entry in biases])
            parts["bias"] = pairs if is_complex else pairs[:, 0]
        model = Model(rows.shape[1] // 2, len(rows), True, ZRELU if is_complex else RELU, bias is not None)
        own = self._keep(model, parts, weights, biases)
        vars(self).update(phases=own.pop("phase", None), bias=own.pop("bias", None), **own)
