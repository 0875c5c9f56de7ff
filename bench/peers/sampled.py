"""The gradient from samples, for any array library.

Inputs are (..., 2d, n) and labels (..., 1, n), so that a term for each start and sample is (..., starts, n).
"""

import math

from bench.peers.library import Array, Arrays, Form, Library

HALF_PI = math.pi / 2


def sin_cos(library: Library, phase: Array) -> Arrays:
    return library.xp.sin(phase), library.xp.where(phase == HALF_PI, 0.0, library.xp.cos(phase))


def times_i(library: Library, vectors: Array) -> Array:
    dim = vectors.shape[-1] // 2
    return library.xp.concatenate([-vectors[..., dim:], vectors[..., :dim]], -1)


def sector_of(library: Library, phase: Array, window: Array) -> Array:
    """(starts, 4): sin ψ, cos ψ, h² and cos ψ/(2h). One array, or torch computes them for each sample."""
    sine, cosine = sin_cos(library, phase)
    unit = cosine / (2 * library.xp.where(window > 0, window, 1.0))
    return library.xp.concatenate([sine, cosine, window * window, unit], -1)


def labels(library: Library, form: Form, weights: Array, sector: Array, x: Array) -> Array:
    a, c = _preactivation(library, form, weights, x)
    return library.masked(a * sector[:, :1] > library.xp.abs(c) * sector[:, 1:2], a)


def gradient_sums(library: Library, form: Form, weights: Array, sector: Array, x: Array, y: Array) -> Array:
    """(..., starts, 2d + 1): the gradient of the weights and the phase, times n."""
    xp = library.xp
    sine, cosine, window_squared, unit = (sector[:, k : k + 1] for k in range(4))
    a, c = _preactivation(library, form, weights, x)
    height = xp.abs(c)
    margin = a * sine - height * cosine
    gate = margin > 0  # one comparison: fastneuron's two differ from it only exactly on an edge
    residual = library.masked(gate, a) - y
    depth, reach = margin * margin, window_squared * (a * a + c * c)
    edge = residual * (library.masked(4 * depth < reach, 4 * unit) - library.masked(depth < reach, unit))
    along = library.masked(gate, residual) + edge * sine
    across = xp.copysign(cosine, -c) * edge
    return _sums(library, form, along, across, edge * (a * cosine + height * sine), x)


def _preactivation(library: Library, form: Form, weights: Array, x: Array) -> Arrays:
    turned = -times_i(library, weights)
    if form.dots == "matmul":
        both = library.xp.concatenate([weights, turned], 0) @ x
        return both[..., : len(weights), :], both[..., len(weights) :, :]
    if form.dots == "broadcast":
        return tuple((w[:, :, None] * x[..., None, :, :]).sum(-2) for w in (weights, turned))
    a, c = weights[:, :1] * x[..., :1, :], turned[:, :1] * x[..., :1, :]
    for k in range(1, x.shape[-2]):
        row = x[..., k : k + 1, :]
        a, c = a + weights[:, k : k + 1] * row, c + turned[:, k : k + 1] * row
    return a, c


def _sums(library: Library, form: Form, along: Array, across: Array, turn: Array, x: Array) -> Array:
    xp, starts, dim = library.xp, along.shape[-2], x.shape[-2] // 2
    if form.sums == "matmul":
        both = xp.concatenate([along, across], -2) @ x.mT
        of_along, of_across = both[..., :starts, :], both[..., starts:, :]
    elif form.sums == "broadcast":
        of_along, of_across = ((t[..., None, :] * x[..., None, :, :]).sum(-1) for t in (along, across))
    else:
        rows = [x[..., k : k + 1, :] for k in range(2 * dim)]
        terms = [along * rows[k] - across * rows[dim + k] for k in range(dim)]
        terms += [along * rows[dim + k] + across * rows[k] for k in range(dim)] + [turn]
        if form.sums == "stacked":
            return xp.stack(terms, -2).sum(-1)
        return xp.stack(library.joint_sums(terms) if form.sums == "joint" else [t.sum(-1) for t in terms], -1)
    return xp.concatenate([of_along + times_i(library, of_across), turn.sum(-1)[..., None]], -1)
