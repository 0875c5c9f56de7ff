"""Which of a student's parameters can be compared with its teacher's, and up to which symmetries.

Parameters that give the same output must have the same errors. A unit may keep its output under a *turn*,
which multiplies its weights by a number of size 1, or by trading its length for its output weight.
"""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from fastneuron.activations.symmetries import ANY_TURN, Turns, matching_parameters, symmetries_of
from fastneuron.arrays import Floats
from fastneuron.spec import facts

if TYPE_CHECKING:
    from fastneuron.analysis.history import History

_NO_WEIGHTS = "errors need the weights of a student and of its teacher"
_NOT_IDENTIFIABLE = (
    "errors mean nothing for this {}: many networks of linear or quadratic units give the same output"
)


class Comparison(NamedTuple):
    """How one run's errors are to be measured. `units` and `quantities` do the measuring."""

    names: list[str]  # of the errors that mean something
    refusal: str = ""  # why there are none
    turns: Turns = Turns()  # by which a unit may be turned towards its teacher
    trades_scale: bool = False  # whether a unit's length can pass into its output weight
    parameter_degree: int = 0  # the power of that length with which its parameter then changes
    targets: Floats = np.empty(0)  # for each unit of the teacher, the parameter that gives its activation
    bias_parts: int = 1  # The imaginary part counts only if it bears on the teacher's output.

    @classmethod
    def of(cls, run: "History") -> Self:
        """Work out which errors a run has, from the symmetries of its student and its teacher."""
        if "weights" not in run or (teacher := run.teacher) is None or not run.teacher_norm:
            return cls(names=[], refusal=_NO_WEIGHTS)
        held = facts.held_parameters(run.spec) if run.spec else None
        own = symmetries_of(run.activation, held, run.has_complex_labels)
        theirs = symmetries_of(teacher.activation, teacher.parameter, run.has_complex_labels)
        if own.is_quadratic and run.is_network and run["weights"].shape[2] > 1:
            return cls(names=[], refusal=_NOT_IDENTIFIABLE.format("student"))
        if theirs.is_quadratic and len(teacher.weights) > 1:
            return cls(names=[], refusal=_NOT_IDENTIFIABLE.format("teacher"))

        # Two neurons have no output weight that could make up for a turn or a scale.
        turns = [each.turns.keeping_output if run.has_two_neurons else each.turns for each in (own, theirs)]
        scaling = None if run.has_two_neurons else own.scaling or theirs.scaling
        parameter_degree = own.scaling.parameter_degree if scaling and own.scaling else 0
        targets = matching_parameters(
            run.activation, teacher.activation, teacher.parameter, run.has_complex_labels
        )
        has_targets = bool(np.isfinite(targets).all())
        is_known = {
            "phase": "phase" in run and has_targets,
            # A held parameter has an error that moves only if it is measured against the unit's length.
            "parameter": "parameter" in run and has_targets and (held is None or parameter_degree != 0),
            "angle": True,
            "norm": True,
            "output": not (run.has_two_neurons or scaling),
            "bias": "bias" in run,
        }
        return cls(
            names=[name for name, holds in is_known.items() if holds],
            turns=max(turns, key=lambda each: np.inf if each.order == ANY_TURN else each.order),
            trades_scale=scaling is not None,
            parameter_degree=parameter_degree,
            targets=targets,
            bias_parts=2 if "bias" in run and teacher.read_imaginary_part else 1,
        )
