"""A model of piecewise linear units, written as networks of ReLUs for the loss along lines."""

import numpy as np

from fastneuron.activations import RELU, Formula
from fastneuron.activations.hinges import hinges_of
from fastneuron.activations.inputs import A, C
from fastneuron.arrays import Floats
from fastneuron.engine.models import Model
from fastneuron.formulas.graph import Term, inputs_of
from fastneuron.kernels.maths.unit import BIAS_IM, BIAS_RE, OUTPUT, PARAMETER


def relu_sums(model: Model, points: Floats) -> list[Floats]:
    """For each part of a label, networks of ReLUs whose real outputs are that part of these points' outputs.

    With real labels, ReLUs and zReLUs stay as they are, since the loss along lines takes both.
    """
    if not isinstance(model.activation, Formula) or (model.activation == RELU and model.label_parts == 1):
        return [points]
    inputs, parts = 2 * model.dim, model.activation.value[: model.label_parts]
    sums = [_part_as_relus(model, points, part) for part in parts]
    outputs = points[..., inputs + OUTPUT :] @ (1, 1j)[: model.label_parts]

    def weighted(relus: Floats, factors: Floats) -> Floats:
        """Each point as one network of all its hinges, with each unit's hinges times its factor."""
        relus = relus.copy()
        relus[..., inputs + OUTPUT] *= factors[..., None]
        return relus.reshape(len(points), relus.shape[1] * relus.shape[2], relus.shape[3])

    # The unit's two parts enter the output as o·(re + i·im).
    return [
        np.concatenate([weighted(relus, take(outputs * 1j**k)) for k, relus in enumerate(sums)], axis=1)
        for take in (np.real, np.imag)[: model.label_parts]
    ]


def _part_as_relus(model: Model, points: Floats, part: Term) -> Floats:
    """One part of each unit's activation, as ReLU units with the axes (point, unit, hinge, ·)."""
    inputs, units = 2 * model.dim, points.reshape(-1, points.shape[-1])
    reads_c = "c" in inputs_of(part)  # A part depends on a = re(z) alone, or on c = im(z) alone.
    hinges = hinges_of(part, C if reads_c else A, units[:, inputs + PARAMETER])
    weights, bias = units[:, :inputs], units[:, inputs + (BIAS_IM if reads_c else BIAS_RE)]
    if reads_c:  # c = Im(w·conj(x)) is the a of the weights −i·w.
        weights = np.hstack([weights[:, model.dim :], -weights[:, : model.dim]])
    relus = Model(model.dim, hinges.gain.shape[1]).blank(len(units))
    relus[..., :inputs] = hinges.sign[..., None] * weights[:, None]
    relus[..., inputs + BIAS_RE] = hinges.sign * bias[:, None] + hinges.offset
    relus[..., inputs + OUTPUT] = hinges.gain
    return relus.reshape(*points.shape[:2], *relus.shape[1:])
