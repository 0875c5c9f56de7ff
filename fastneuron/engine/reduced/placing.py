"""The teacher and the starts of a reduced run, as coordinates in their span.

Unit i, counted from the teacher's first, has coordinates in the first i + 1 columns alone. A random one is
drawn there directly: normals along the earlier units, and the length of all its other normals.
"""

from functools import lru_cache

import numpy as np

from fastneuron.arrays import Floats, Integers
from fastneuron.engine.draws import Purpose, normals, stream_of
from fastneuron.engine.models import start_points, teacher_point, with_norm
from fastneuron.engine.pool import NEVER_STOPS
from fastneuron.kernels.exact.span import place_in_spans
from fastneuron.kernels.maths.unit import EXTRAS
from fastneuron.kernels.reduced.draws import length_attempt
from fastneuron.spec import Spec
from fastneuron.spec.reduction import Span


@lru_cache(1)  # a run asks several times
def in_span(spec: Spec) -> Spec:
    """The plain spec whose inputs are the span's coordinates. Its losses are those of this reduced one.

    Its own starts have the right biases, parameters and output weights, but not the right weights.
    """
    span, keys = Span.of(spec), {"data.reduced": False}
    if span.is_whole:
        return spec.changed(keys)
    assert spec.teacher
    if spec.teacher.weights:
        weights = _placed(span, np.reshape(spec.teacher.weights, (span.taught, -1)))
    else:
        units = np.arange(span.taught)
        drawn = _drawn(spec, (Purpose.TEACHER_WEIGHTS, Purpose.TEACHER_LENGTHS), units, 0 * units, units)
        weights = with_norm(drawn, spec.teacher.norm)
    return spec.changed(
        keys
        | {"data.dim": spec.weights_dim, "data.scales": spec.data.scales and spec.data.scales[:1]}
        | {"teacher.weights": tuple(weights.ravel().tolist()), "student.weights": None}
    )


def starts_in_span(spec: Spec, repeats: Integers) -> Floats:
    """The first points of these starts, with their weights as coordinates in the span."""
    span, points = Span.of(spec), start_points(in_span(spec), repeats)
    if span.is_whole:
        return points
    weights = points[..., : 2 * spec.weights_dim]
    if spec.student.weights:
        # A random teacher's draws in the whole space serve only to turn its columns at random.
        teacher = teacher_point(spec)[:, : 2 * spec.data.dim]
        chosen, places = np.unique(repeats % len(spec.student.weights), return_inverse=True)
        starts = (np.vstack([teacher, np.reshape(spec.student.weights[k], (span.width, -1))]) for k in chosen)
        weights[:] = np.array([_placed(span, units)[span.taught :] for units in starts])[places]
    else:
        repeat, unit = np.repeat(repeats, span.width), np.tile(np.arange(span.width), len(repeats))
        drawn = _drawn(spec, (Purpose.START_WEIGHTS, Purpose.START_LENGTHS), repeat, unit, span.taught + unit)
        weights[:] = spec.init_scale_used * drawn.reshape(weights.shape)
    return points


def _drawn(
    spec: Spec, purposes: tuple[Purpose, Purpose], indices: Integers, units: Integers, ranks: Integers
) -> Floats:
    """Draw vectors that are standard normal in the whole space, as coordinates in the span.

    A vector's *rank* is the number of units before it: it gets that many normals, and then a length.
    `purposes` name the streams of the normals and of the lengths, and `indices` and `units` the place in
    them.
    """
    span, stream, lengths = Span.of(spec), stream_of(spec.seed, purposes[1]), np.zeros(len(indices))
    degrees, attempt = span.parts * (span.space - ranks), 0
    while len(wanted := np.flatnonzero(lengths == 0)):
        place = indices[wanted].astype(np.uint64), units[wanted]
        lengths[wanted] = length_attempt(stream, attempt, *place, degrees[wanted])
        attempt += 1
    # Real coordinates take only the first of each pair, so that they do not depend on the span's size.
    pairs = normals(spec.seed, purposes[0], indices, span.size, units[:, None]).reshape(-1, 2, span.size)
    coordinates = pairs[:, : span.parts] * (np.arange(span.size) < ranks[:, None, None])
    coordinates[np.arange(len(ranks)), 0, ranks] = lengths
    return np.pad(coordinates.reshape(len(ranks), -1), ((0, 0), (0, span.parts * span.size % 2)))


def _placed(span: Span, weights: Floats) -> Floats:
    """The coordinates in their span of units with these weights. The teacher's units come first."""
    inputs, numbers = weights.shape[1], 2 * span.dim_for(span.size)
    units = np.pad(weights, ((0, 0), (0, EXTRAS)))[None]
    placed = np.zeros((1, len(weights), numbers + EXTRAS))
    bases, scratch = np.zeros((1, numbers, inputs)), np.zeros((1, inputs))
    place_in_spans(units, bases, scratch, placed, span.parts == 2, NEVER_STOPS)
    return placed[0, :, :numbers]
