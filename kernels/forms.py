"""Forms: the samples left off a list, summed up so that a step need not visit them.

While a sample keeps its gate, its residual is linear in v = (w − w₀, b_re − b₀, 1). So for any fixed weights,
Σ weight·residual·(x, 1) is a symmetric matrix, the form, times v. Three sets of weights give the whole
gradient. The corner of the OPEN form is the sum of squared residuals at the anchor.
"""

from fastneuron.kernels.compiling import inlined, subroutine
from fastneuron.kernels.neuron import BIAS_IM, BIAS_RE, PHASE, Sector, add_coordinate
from fastneuron.kernels.primitives import fma
from fastneuron.kernels.tiles import Array

# The weights: the gate; K's level, 3 or −1; and that times sign(c).
OPEN, BAND, SIGNED_BAND = range(3)
FORMS = 3


@inlined
def evaluate_form(form: Array, anchor: Array, point: Array, slopes: Array) -> float:
    """Write the form times v to `slopes`, and return v times that."""
    last = len(form) - 1
    for i in range(last):
        slopes[i] = form[last, i]
    for j in range(last):
        offset, row = point[j] - anchor[j], form[j]
        for i in range(last):
            slopes[i] = fma(row[i], offset, slopes[i])
    result = form[last, last]
    for i in range(last):
        result = fma(point[i] - anchor[i], slopes[i] + form[last, i], result)
    return result


@subroutine
def nest_form(outer: Array, outer_anchor: Array, anchor: Array, parts: Array, kind: int, form: Array) -> None:
    """Write the outer level's form about a new anchor, plus the lower triangles `parts[:, kind]`."""
    last = len(form) - 1
    form[last, last] = evaluate_form(outer, outer_anchor, anchor, form[last])
    for i in range(last):
        for j in range(i + 1):
            form[i, j] = outer[i, j]
    for part in range(len(parts)):
        for i in range(last + 1):
            for j in range(i + 1):
                form[i, j] += parts[part, kind, i, j]
    for i in range(last + 1):
        for j in range(i):
            form[j, i] = form[i, j]


@inlined
def add_band_terms(point: Array, sector: Sector, band: Array, signed_band: Array, gradient: Array) -> None:
    """The edge terms of `sample_terms`, summed over the bands: they are linear in the two forms' slopes."""
    dim = (len(point) - 1) // 2 - 1
    inputs, along, across = 2 * dim, sector.edge_unit * sector.sine, -sector.edge_unit * sector.cosine
    a, c = point[inputs + BIAS_RE] * band[inputs], point[inputs + BIAS_IM] * signed_band[inputs]
    for k in range(dim):
        gradient[k] += along * band[k] - across * signed_band[dim + k]
        gradient[dim + k] += along * band[dim + k] + across * signed_band[k]
        a = add_coordinate(a, 0.0, point[k], point[dim + k], band[k], band[dim + k])[0]
        c = add_coordinate(0.0, c, point[k], point[dim + k], signed_band[k], signed_band[dim + k])[1]
    gradient[inputs + BIAS_RE] += along * band[inputs]
    gradient[inputs + BIAS_IM] += across * signed_band[inputs]
    gradient[inputs + PHASE] += sector.edge_unit * (a * sector.cosine + c * sector.sine)
