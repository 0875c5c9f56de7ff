"""A student or a teacher as arrays with an entry for each unit. A neuron counts as a network of one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from fastneuron.activations import RELU, Activation
from fastneuron.activations.sizes import sizes_of, sizes_with_bias
from fastneuron.activations.symmetries import matching_parameters, reads_imaginary_part
from fastneuron.arrays import Complexes, Flags, Floats
from fastneuron.spec.magnitudes import mean_square_of_sum

_REAL_PART = np.array([1.0, 0.0])


class UnitArrays(NamedTuple):
    """A model's parameters. Each array has the axes (..., unit), and `weights` and `bias` one more."""

    activation: Activation
    complex_labels: bool
    weights: Floats  # on inputs of variance 1
    outputs: NDArray[Any]  # complex, if the labels are
    parameter: Floats  # a phase or a formula's p, and 0 where there is neither
    bias: Floats  # the real and the imaginary part

    @classmethod
    def of(
        cls,
        activation: Activation,
        complex_labels: bool,
        parts: Mapping[str, Floats],
        input_scales: Floats,
        unit_axis: int,
    ) -> Self:
        """Build them from a result's arrays, in which the units have this axis. A neuron's arrays lack it."""
        if parts["weights"].ndim == unit_axis + 1:
            parts = {name: part[(*[slice(None)] * unit_axis, None)] for name, part in parts.items()}
        shape = parts["weights"].shape[:-1]
        bias, outputs = parts.get("bias", np.zeros(shape)), parts.get("output_weights", np.ones(shape))
        parameter = parts.get(activation.parameter_name or "", np.zeros(shape))
        if bias.shape == shape:  # Real units store no imaginary part.
            bias = bias[..., None] * _REAL_PART
        return cls(
            activation,
            complex_labels,
            weights=parts["weights"] * input_scales,
            outputs=as_complex(outputs)[..., 0] if outputs.ndim > len(shape) else _with_shape(outputs, shape),
            parameter=_with_shape(parameter, shape),
            bias=bias,
        )

    @property
    def lengths(self) -> Floats:
        return np.sqrt(np.vecdot(self.weights, self.weights))

    @property
    def sizes(self) -> NDArray[Any]:
        """For each unit, the length of the ReLU whose output is as large, times the output weight."""
        return self.outputs * sizes_of(self.activation, self.lengths, self.parameter, self.complex_labels)

    def sizes_with_bias(self, lengths: Floats) -> Floats:
        """The sizes, without a sign, if the weights had these lengths. Here the bias counts too."""
        bias = as_complex(self.bias)[..., 0].conj()
        sizes = sizes_with_bias(self.activation, lengths, self.parameter, bias, self.complex_labels)
        return np.abs(self.outputs) * sizes

    @property
    def are_rectifiers(self) -> bool:
        """Whether they pass only the z in a sector about the positive axis, as ReLU and zReLU do."""
        if self.activation.has_edges or self.activation.parameter_name:
            return self.activation.has_edges
        return bool(np.isfinite(matching_parameters(self.activation, RELU, 0.0, self.complex_labels)))

    def mean_square_of_rectifiers(self) -> float:
        """Estimate the mean square of a teacher's output, as if its units were ReLUs at right angles."""
        lengths, bias = np.maximum(self.lengths, 1e-300), self.bias[:, 0]
        edge = bias / lengths
        density = np.exp(-(edge**2) / 2) / np.sqrt(2 * np.pi)
        squares = (lengths**2 + bias**2) * ndtr(edge) + bias * lengths * density  # of a ReLU's output
        return mean_square_of_sum(self.sizes.real / lengths * np.sqrt(np.abs(squares)))

    @property
    def read_imaginary_part(self) -> bool:
        """Whether the imaginary part of z bears on the output of any of them."""
        parameters = tuple(np.unique(self.parameter))
        return reads_imaginary_part(self.activation, parameters, self.complex_labels)

    def is_shut(self, within: float) -> Flags:
        """For each unit, whether its parameter is this near to the value that silences it."""
        return np.abs(self.parameter - self.activation.shut_parameter) <= within


def _with_shape(array: Floats, shape: tuple[int, ...]) -> Floats:
    return array if array.shape == shape else np.broadcast_to(array, shape)  # Broadcasting is slow.


def as_complex(vectors: Floats) -> Complexes:
    """Vectors that hold the real parts and then the imaginary ones, as half as many complex numbers."""
    real, imaginary = np.split(vectors, 2, axis=-1)
    return real + 1j * imaginary


def turned(vectors: Floats, turns: Complexes) -> Floats:
    """Multiply each vector, laid out as for `as_complex`, by its complex number."""
    products = as_complex(vectors) * turns[..., None]
    return np.concatenate([products.real, products.imag], axis=-1)
