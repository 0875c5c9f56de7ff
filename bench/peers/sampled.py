"""The gradient from samples, for any array library.

Inputs are (..., start, 2d, n) and labels (..., start, 1, n), where one entry may serve all starts. A term for
each unit and sample is (..., start, unit, n).
"""

import math

from bench.peers.library import Array, Arrays, Constants, Form, Library, Problem

HALF_PI = math.pi / 2


def sin_cos(library: Library, phase: Array) -> Arrays:
    return library.xp.sin(phase), library.xp.where(phase == HALF_PI, 0.0, library.xp.cos(phase))


def sector_of(library: Library, phase: Array, window: Array) -> Array:
    """sin ψ, cos ψ, h² and cos ψ/(2h). One array, or torch computes them for each sample."""
    sine, cosine = sin_cos(library, phase)
    unit = cosine / (2 * library.xp.where(window > 0, window, 1.0))
    return library.xp.concatenate([sine, cosine, window * window, unit], -1)


def labels(library: Library, form: Form, problem: Problem, constants: Constants, x: Array) -> Array:
    sector = constants.teacher_edge[..., 1:]
    *_, values = _forward(library, form, problem.teacher_is_complex, constants.teacher_weights, sector, x)
    return over_units(constants.teacher_outputs * values)


def gradient_sums(
    library: Library,
    form: Form,
    problem: Problem,
    weights: Array,
    sector: Array,
    outputs: Array,
    x: Array,
    y: Array,
) -> Array:
    """(..., start, unit, number): n times the gradient, before the output weights multiply it.

    It is by the weights; then, for complex units, by the phase and by any learned output weights.
    """
    *forward, values = _forward(library, form, problem.is_complex, weights, sector, x)
    residual = (over_units(outputs * values) if problem.is_network else values) - y
    return sums_over_samples(
        library, form, *_backward(library, problem, sector, residual, *forward, values), x
    )


def over_units(terms: Array) -> Array:
    return terms if terms.shape[-2] == 1 else terms.sum(-2)[..., None, :]


def times_i(library: Library, vectors: Array) -> Array:
    dim = vectors.shape[-1] // 2
    return library.xp.concatenate([-vectors[..., dim:], vectors[..., :dim]], -1)


def _forward(
    library: Library, form: Form, is_complex: bool, weights: Array, sector: Array, x: Array
) -> Arrays:
    """a, c, the margin, the gate and the units' values."""
    if not is_complex:
        (a,) = dots(library, form, [weights], x)
        gate = a > 0
        return a, None, None, gate, library.masked(gate, a)
    a, c = dots(library, form, [weights, -times_i(library, weights)], x)
    margin = a * sector[..., :1] - library.xp.abs(c) * sector[..., 1:2]
    gate = margin > 0  # one comparison: fastneuron's two differ from it only exactly on an edge
    return a, c, margin, gate, library.masked(gate, a)


def _backward(
    library: Library, problem: Problem, sector: Array, residual: Array, *forward: Array
) -> tuple[list[Array], list[Array]]:
    """The terms that multiply x and i·x, and those that are summed as they are."""
    xp, (a, c, margin, gate, values) = library.xp, forward
    inside = library.masked(gate, residual)
    if not problem.is_complex:
        return [inside], []
    sine, cosine, window_squared, unit = (sector[..., k : k + 1] for k in range(4))
    facing, depth, reach = a * cosine + xp.abs(c) * sine, margin * margin, window_squared * (a * a + c * c)
    level = library.masked(4 * depth < reach, 4 * unit) - library.masked(depth < reach, unit)
    edge = library.masked(facing > 0, residual * level)
    plain = [edge * facing, residual * values] if problem.learns_outputs else [edge * facing]
    return [inside + edge * sine, xp.copysign(cosine, -c) * edge], plain


def _products(library: Library, lefts: list[Array], right: Array) -> list[Array]:
    """Each left @ right, all in one matrix product; one for each start only if it has its own samples."""
    left, width = library.xp.concatenate(lefts, -2) if len(lefts) > 1 else lefts[0], lefts[0].shape[-2]
    if right.shape[-3] > 1:
        product = left @ right
    else:
        product = left.reshape(*left.shape[:-3], -1, left.shape[-1]) @ right[..., 0, :, :]
        product = product.reshape(*product.shape[:-2], *left.shape[-3:-1], -1)
    return [product[..., k * width : (k + 1) * width, :] for k in range(len(lefts))]


def dots(library: Library, form: Form, vectors: list[Array], x: Array) -> list[Array]:
    if form.dots == "matmul":
        return _products(library, vectors, x)
    if form.dots == "broadcast":
        return [(w[..., None] * x[..., None, :, :]).sum(-2) for w in vectors]
    totals = [w[..., :1] * x[..., :1, :] for w in vectors]
    for k in range(1, x.shape[-2]):
        totals = [t + w[..., k : k + 1] * x[..., k : k + 1, :] for t, w in zip(totals, vectors, strict=True)]
    return totals


def sums_over_samples(
    library: Library, form: Form, lines: list[Array], plain: list[Array], x: Array
) -> Array:
    xp, dim = library.xp, x.shape[-2] // 2
    if form.sums in ("matmul", "broadcast"):
        if form.sums == "matmul":
            sums = _products(library, lines, x.mT)
        else:
            sums = [(line[..., None, :] * x[..., None, :, :]).sum(-1) for line in lines]
        of_weights = sums[0] + times_i(library, sums[1]) if len(sums) > 1 else sums[0]
        return xp.concatenate([of_weights, *(term.sum(-1)[..., None] for term in plain)], -1)
    rows, along, across = [x[..., k : k + 1, :] for k in range(2 * dim)], lines[0], lines[-1]
    if len(lines) == 1:
        terms = [along * row for row in rows] + plain
    else:
        terms = [along * rows[k] - across * rows[dim + k] for k in range(dim)]
        terms += [along * rows[dim + k] + across * rows[k] for k in range(dim)] + plain
    if form.sums == "stacked":
        return xp.stack(terms, -2).sum(-1)
    return xp.stack(library.joint_sums(terms) if form.sums == "joint" else [t.sum(-1) for t in terms], -1)
