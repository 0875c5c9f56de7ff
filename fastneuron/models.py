"""`Neuron` and `Network`: a model that a user builds in Python, or takes out of a result.

Each checks its arguments, and keeps them twice: as public fields, in the shapes that the user gave, and as
the engine's `model` and `point`. Both are immutable.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastneuron.activations import RELU, ZRELU, Activation, activation_of, checked_text
from fastneuron.arguments import checked
from fastneuron.arrays import Floats
from fastneuron.engine.models import Model, in_parts
from fastneuron.engine.sampled.given import outputs_on
from fastneuron.exceptions import BadInput
from fastneuron.sample_file import checked_inputs
from fastneuron.spec import values

Numbers = NDArray[Any]  # real or complex


def _frozen(array: ArrayLike) -> Numbers:
    """A read-only copy."""
    frozen = np.array(array)
    frozen.flags.writeable = False
    return frozen


def _weights(rows: Any, what: str) -> Floats:
    """Checked weights, as a row of 2d real numbers for each unit. `what` describes them in the error."""
    try:
        return checked_inputs(rows, "weights")
    except BadInput:
        raise BadInput(f"weights must be {what} of 2d real or d complex numbers, all finite") from None


def _bias(bias: Any, is_complex: bool) -> tuple[float, float]:
    """One unit's checked bias, as (re, im)."""
    if isinstance(bias, complex | np.complexfloating):
        bias = (bias.real, bias.imag)
    pair = checked("bias", values.bias, bias)
    if isinstance(pair, bool):
        raise BadInput("bias must be a number or (re, im); leave it out for none")
    if pair[1] and not is_complex:
        raise BadInput("a real unit's bias has no imaginary part; give one number, or use a complex unit")
    return pair


def _activation(text: str | None, phase: Any, parameter: Any, prefers_complex: bool) -> Activation:
    """The activation, checked against the phase and parameter that were given or left out.

    Without a text it is zReLU if there is a phase, and else ReLU.
    """
    if text is None:
        activation = RELU if phase is None else ZRELU
    else:
        activation = activation_of(checked("activation", checked_text, text), prefers_complex)
    name = f"the activation {values.shown(activation.text)}"
    if activation.has_edges != (phase is not None):
        raise BadInput(f"{name} needs a phase" if phase is None else f"{name} has no phase; leave it out")
    if activation.parameter_name != "parameter" and parameter is not None:
        raise BadInput(f"{name} has no parameter p; leave it out")
    if activation.parameter_name == "parameter" and parameter is None and activation.usual_parameter is None:
        raise BadInput(f"{name} has the parameter p; give its value as parameter=")
    return activation


def _label_parts(labels: str | None, has_complex_outputs: bool) -> int:
    """1 for real labels, and 2 for complex ones. By default they are as the output weights are."""
    if labels is None:
        return 1 + has_complex_outputs
    is_complex = checked("labels", values.choice("real", "complex"), labels) == "complex"
    if has_complex_outputs and not is_complex:
        raise BadInput('complex output weights need complex labels; leave out labels="real"')
    return 1 + is_complex


def _for_each_unit(name: str, given: Any, width: int) -> list[Any]:
    """A network's argument as a list with an entry for each unit. A single value stands for all."""
    if isinstance(given, str) or not np.iterable(given):
        return [given] * width
    if len(entries := list(given)) != width:
        raise BadInput(f"{name} has {len(entries)} entries for {width} units; give one number, or one each")
    return entries


def _phase_or_parameter(model: Model, phase: Any, parameter: Any) -> dict[str, Any]:
    """The model's checked phase or p, under its name in `Model.parts`. It is empty if there is neither."""
    activation = model.activation
    if not activation.parameter_name:
        return {}
    read: Callable[[Any], float]
    if activation.has_edges:
        name, read, given = "phases" if model.is_network else "phase", values.angle, phase
    else:
        name, read = "parameter", values.parameter
        given = activation.usual_parameter if parameter is None else parameter
    if not model.is_network:
        return {activation.parameter_name: checked(name, read, given)}
    entries = _for_each_unit(name, given, model.width)
    return {activation.parameter_name: checked(name, lambda each: tuple(map(read, each)), entries)}


class UserModel:
    """What `Neuron` and `Network` have in common."""

    model: Model
    point: Floats
    _complex_weights: bool  # whether the weights were given as complex numbers
    _paired_bias: bool  # whether a bias was given as (re, im)

    def _keep(self, model: Model, parts: dict[str, Any], weights: Any, biases: list[Any]) -> dict[str, Any]:
        """Store the model and its checked `parts`. Returns the parts again, read-only, for the public fields.

        `weights` and `biases` are the user's own arguments, which decide the shapes of those fields.
        """
        try:
            model.activation.check(parts.get("parameter", 0), is_learned=False)
        except ValueError as error:
            raise BadInput(f"the activation {values.shown(model.activation.text)} {error}") from None
        vars(self).update(
            model=model,
            point=model.points(parts),
            activation=model.activation.text,
            labels="complex" if model.label_parts == 2 else "real",
            _complex_weights=np.iscomplexobj(weights),
            _paired_bias=any(map(np.ndim, biases)),
        )
        given = self.as_given(self.point)
        return {name: _frozen(part) if np.ndim(part) else part for name, part in given.items()}

    def with_complex_labels(self) -> Self:
        """The same units, whose output keeps its imaginary part. Only `model` and `point` say so."""
        other, model = copy(self), replace(self.model, label_parts=2)
        vars(other).update(model=model, point=np.pad(self.point, ((0, 0), (0, 2 - self.model.label_parts))))
        return other

    def as_given(self, point: Floats) -> dict[str, Any]:
        """The parts of a point or a gradient, shaped so that they can be added to what the user gave."""
        parts: dict[str, Any] = self.model.parts(point)
        if self._complex_weights:
            real, imaginary = np.split(parts["weights"], 2, axis=-1)
            parts["weights"] = real + 1j * imaginary
        if self.model.is_network and self.model.label_parts == 2:
            parts["output_weights"] = parts["output_weights"] @ (1, 1j)
        if self.model.has_bias:
            pairs = replace(self.model, activation=ZRELU).parts(point)["bias"]
            number = pairs @ (1, 1j) if self.model.is_complex else pairs[..., 0]
            parts["bias"] = pairs if self._paired_bias else number
        return {name: part.copy() if part.ndim else part.item() for name, part in parts.items()}

    def __call__(self, x: ArrayLike) -> Numbers:
        """The outputs (n,) for real inputs (n, 2d) or complex ones (n, d). They are as `labels` says."""
        parts = outputs_on(self.model, self.point, self.inputs_in(x))
        return parts.view(np.complex128 if self.model.label_parts == 2 else np.float64)[:, 0]

    def inputs_in(self, x: ArrayLike) -> Floats:
        """Checked inputs for this model, as real numbers (n, 2d)."""
        inputs, wanted = checked_inputs(x, "x"), 2 * self.model.dim
        if inputs.shape[1] != wanted:
            holder = "each unit" if self.model.is_network else "the neuron"
            raise BadInput(f"x has {inputs.shape[1]} real coordinates and {holder} has {wanted} weights")
        return inputs


@dataclass(frozen=True, eq=False, init=False)
class Neuron(UserModel):
    """One unit σ(w·x + b). By default it is a zReLU if it has a phase in [0, π/2], and else a ReLU.

    `weights` are 2d real numbers, the real parts first, or d complex ones. `bias` is a number or (re, im).
    `activation` is a name or a formula, and `parameter` its p. The output is the real part, unless
    `labels="complex"`.
    """

    weights: Numbers
    phase: float | None
    bias: complex | tuple[float, float] | None
    activation: str
    parameter: float | None
    labels: str

    def __init__(
        self,
        weights: Any,
        phase: float | str | None = None,
        bias: Any = None,
        *,
        activation: str | None = None,
        parameter: float | None = None,
        labels: str | None = None,
    ) -> None:
        row = _weights([weights], "a vector")[0]
        label_parts = _label_parts(labels, has_complex_outputs=False)
        used = _activation(activation, phase, parameter, label_parts == 2 or np.iscomplexobj(weights))
        model = Model(len(row) // 2, activation=used, has_bias=bias is not None, label_parts=label_parts)
        parts: dict[str, Any] = {"weights": row}
        if model.has_bias:
            parts["bias"] = _bias(bias, used.is_complex)
        parts |= _phase_or_parameter(model, phase, parameter)
        own = self._keep(model, parts, weights, [bias])
        if self._paired_bias:
            own["bias"] = parts["bias"]
        vars(self).update(dict.fromkeys(["phase", "bias", "parameter"]) | own)


@dataclass(frozen=True, eq=False, init=False)
class Network(UserModel):
    """Σ o_j·f_j(x), over units like a `Neuron`: by default zReLUs with `phases`, or without them ReLUs.

    `weights` has a row for each unit. `output_weights`, `phases`, `bias` and `parameter` are each one number
    for all units, or have one entry for each. A complex unit's bias may be a complex number or a row
    (re, im). Complex output weights make the labels complex.
    """

    weights: Numbers
    output_weights: Numbers
    phases: Floats | None
    bias: Numbers | None  # (unit,), or (unit, 2) if it was given as rows
    activation: str
    parameter: Floats | None
    labels: str

    def __init__(
        self,
        weights: Any,
        output_weights: Any,
        phases: Any = None,
        bias: Any = None,
        *,
        activation: str | None = None,
        parameter: Any = None,
        labels: str | None = None,
    ) -> None:
        rows = _weights(weights, "a matrix with, for each unit, a row")
        width, inputs = rows.shape
        entries = _for_each_unit("output_weights", output_weights, width)
        outputs = checked("output_weights", values.output_weights, entries)
        label_parts = _label_parts(labels, np.iscomplexobj(output_weights) or np.iscomplexobj(outputs))
        used = _activation(activation, phases, parameter, label_parts == 2 or np.iscomplexobj(weights))
        model = Model(
            inputs // 2,
            width,
            is_network=True,
            activation=used,
            has_bias=bias is not None,
            label_parts=label_parts,
        )
        parts: dict[str, Any] = {"weights": rows}
        parts["output_weights"] = in_parts(outputs, 2) if label_parts == 2 else outputs
        parts |= _phase_or_parameter(model, phases, parameter)
        biases = _for_each_unit("bias", bias, width) if model.has_bias else []
        if biases:
            pairs = np.array([_bias(entry, used.is_complex) for entry in biases])
            parts["bias"] = pairs if used.is_complex else pairs[:, 0]
        own = self._keep(model, parts, weights, biases)
        vars(self).update({"phases": own.pop("phase", None), "bias": None, "parameter": None} | own)
