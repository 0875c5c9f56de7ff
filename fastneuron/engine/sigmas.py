"""An activation in the form that the kernels take: a `Sigma`, whose programs are compiled in."""

from functools import cache

from fastneuron.activations import Activation, Formula
from fastneuron.kernels.maths.activations import COSTLY, Programmed, Sectored, Sigma
from fastneuron.kernels.simd.structs import Code, Constant


@cache
def sigma_of(activation: Activation, parts: int) -> Sigma:
    """The `Sigma` of an activation, for real labels (1 part) or complex ones (2 parts).

    Formulas that come to the same programs share their compiled code.
    """
    if not isinstance(activation, Formula):
        return Sectored.for_labels(parts)
    programs = activation.programs(complex_labels=parts == 2)
    return Programmed(
        lines=Constant(2 if programs.reads_c else 1),
        parts=Constant(parts),
        costly=Constant(len(programs.inner.outputs) - COSTLY),
        has_rare_terms=Constant(False),
        inner_code=Code(programs.inner),
        output_code=Code(programs.output),
        slopes_code=Code(programs.slopes),
    )
