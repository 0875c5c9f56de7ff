"""The migration from format 1, whose checkpoint had one row of numbers without names for each start.

A row is the step, the status and the last loss; the point; then what its kind of run kept besides.
"""

import math

import h5py
import numpy as np

from fastneuron.arrays import Floats
from fastneuron.spec import Spec

_AT_REST = 2

# The fields of today's state that a row may lack, and for which zeros are right. Format 1 had only plain
# descent, whose `moments` are empty. A run on samples records no mean loss, so its sums may begin anew.
# A network moved outside any span, and the engine places a start in its span if its `basis` is zero.
LACKING_FIELDS = ("moments", "since", "total", "moves", "basis", "span_point")


def named_fields(rows: Floats, spec: Spec, file: h5py.File) -> dict[str, Floats]:
    """The fields of today's state that these rows hold, for the run of `spec` in `file`."""
    inputs, width = 2 * spec.data.dim, spec.student.width
    is_exact = spec.data.mode == "population"
    step, status, loss = rows[:, :3].T
    fields = {"step": step, "status": status, "loss": loss}
    if width:
        # A network's unit was its weights, a real bias and its output weight, so it gains an imaginary bias
        # and ReLU's phase. After the units came the mean loss's first step and its sum.
        units = rows[:, 3:-2].reshape(len(rows), width, inputs + 2)
        fields["point"] = np.insert(units, [inputs + 1] * 2, (0.0, math.pi / 2), axis=2)
        since, total = rows[:, -2:].T
        moves = np.where(status == _AT_REST, 0.0, step - since)
        return fields | ({"since": since, "total": total, "moves": moves} if is_exact else {})
    # A neuron was its weights, a complex bias and its phase, so it gains the output weight 1. The rest is
    # its place in the span or, on samples, screening's plan, which is dropped.
    point, rest = np.split(rows[:, 3:], [inputs + 3], axis=1)
    fields["point"] = np.column_stack([point, np.ones(len(rows))])[:, None]
    return fields | (_in_span(rest, file["teacher_weights"][()]) if is_exact else {})


def _in_span(rest: Floats, teacher: Floats) -> dict[str, Floats]:
    """The fields of a neuron on the exact loss, from the `rest` of its row.

    Once `placed`, its weights were (along + i·across)·v/|v| + length·u, where v is the teacher's. The unit
    vector u ends the row.
    """
    placed, along, across, length, phase, since, total, moves = rest[:, :8].T
    zero = np.zeros(len(rest))
    direction = placed[:, None] * teacher / math.hypot(*teacher)
    if len(teacher) == 2:
        weights, basis = [along, across], [direction]
    else:
        weights, basis = [along, length, across, zero], [direction, rest[:, 8:]]
    point = np.column_stack([*weights, zero, zero, phase, zero + 1])[:, None]
    return {
        "basis": np.stack(basis, axis=1),
        "span_point": point,
        "since": since,
        "total": total,
        "moves": moves,
    }
