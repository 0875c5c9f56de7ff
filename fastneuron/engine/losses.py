"""The losses that are worked out for recorded rows alone: on test samples, and over the whole population.

The work is cut into brief calls, or into calls that look at the pace, so that a stop need not wait for it.
`exact/choice.py` describes the evaluators of the population loss.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastneuron.activations import RELU
from fastneuron.activations.exact import Method
from fastneuron.arrays import Floats
from fastneuron.engine.draws import Purpose
from fastneuron.engine.exact.methods import gradients_of
from fastneuron.engine.exact.spans import Spans
from fastneuron.engine.line_loss import LineLoss
from fastneuron.engine.models import Model, teacher_model, teacher_point
from fastneuron.engine.pool import Pool
from fastneuron.engine.relu_sums import relu_sums
from fastneuron.engine.sampled import sums
from fastneuron.engine.sampled.samples import Samples
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.passes.blocked import add_squared_errors
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.spec import Spec
from fastneuron.spec.facts import input_scales

_CALL_PRODUCTS = 2**28  # multiplications in one call, which a stop must wait for
_CALL_VALUES = 2**15  # numbers in the points of one call, which then stay in the cache
_SPAN_SAMPLES = 2**17  # samples for a loss that no series gives
_SPAN_STRETCH = 2**13  # how many of those are held at a time
_SPAN_VALUES = 2**20  # numbers of the bases that are held at a time


def _piece(model: Model, cost: int) -> int:
    """How many points one call takes, if each costs so many multiplications."""
    return max(1, min(_CALL_PRODUCTS // cost, _CALL_VALUES // model.size))


def population_loss_of(spec: Spec, model: Model) -> Callable[[Floats, Pool], Floats]:
    """The function that gives the population loss of some points of this model, on a pool's threads."""
    if not spec.has_closed_form:
        return _line_loss_of(spec, model)
    exact = gradients_of(spec, model, teacher_point(spec), input_scales(spec))
    piece = max(_piece(model, exact.cost), LANES if exact.is_narrow else 1)
    is_series = spec.exact_method is Method.SERIES

    def population_loss(points: Floats, pool: Pool) -> Floats:
        losses = exact.losses(points, pool, piece)
        if is_series and (beyond := np.isnan(losses)).any():
            losses[beyond] = _loss_in_span(spec, model, points[beyond], pool)
        return losses

    return population_loss


def silent_population_loss(spec: Spec, pool: Pool) -> float:
    """The population loss of a student whose output is always 0."""
    unit = replace(Model.of(spec.student, spec.data), width=1)
    if spec.exact_method in (Method.SECTORS, None):
        unit = replace(unit, activation=RELU)  # Without weights, a ReLU is silent.
        return float(population_loss_of(spec, unit)(unit.blank(1), pool)[0])
    exact = gradients_of(spec, unit, teacher_point(spec), input_scales(spec))
    exact.prepare(pool)
    return exact.teacher_loss


def _scale_factors(spec: Spec, model: Model) -> Floats:
    """The factor on each number of a unit that turns it into the same unit for standard normal inputs."""
    return np.pad(input_scales(spec), (0, model.shape[1] - 2 * model.dim), constant_values=1)


def _loss_in_span(spec: Spec, model: Model, points: Floats, pool: Pool) -> Floats:
    """The population loss as a mean over samples without noise, for norms that no Hermite series reaches.

    The samples are drawn in the span of the units, so their cost does not grow with d.
    """
    factors = _scale_factors(spec, model)
    spans = Spans(model, teacher_point(spec) * factors, is_complex=False)
    teacher, piece = spans.placed_teacher(pool), max(1, _SPAN_VALUES // (model.dim * spans.dim))
    parts = np.split(points * factors, range(piece, len(points), piece))
    placed = np.concatenate([spans.placed(part, pool) for part in parts])
    recipe = replace(Samples.of(spec, Purpose.TESTING).recipe, samples=_SPAN_SAMPLES, noise=0.0)
    recipe = replace(recipe, dim=spans.dim, scales=np.ones(2 * spans.dim), teacher=teacher)
    samples, model = Samples(recipe, np.dtype(np.float64)), replace(model, dim=spans.dim)
    losses, tiles = np.zeros(len(points)), _SPAN_STRETCH // LANES
    for first in range(0, _SPAN_SAMPLES // LANES, tiles):
        stretch = samples.as_tiles(pool, first=first, end=first + tiles)
        losses += sample_loss(model, placed, stretch, _SPAN_SAMPLES, pool)
    return losses


def _line_loss_of(spec: Spec, model: Model) -> Callable[[Floats, Pool], Floats]:
    """`population_loss_of` for the loss along lines. With complex labels it adds the two parts' losses."""
    factors = _scale_factors(spec, model)
    teachers = [each[0] for each in relu_sums(teacher_model(spec), teacher_point(spec)[None] * factors)]
    widths = (each.shape[1] for each in relu_sums(model, model.blank(1)))
    piece = _piece(model, 16 * sum(lines.cost for lines in map(LineLoss, teachers, widths)))

    def population_loss(points: Floats, pool: Pool) -> Floats:
        losses = np.empty(len(points))

        def fill(part: slice) -> None:
            pairs = zip(teachers, relu_sums(model, points[part] * factors), strict=True)
            losses[part] = sum(LineLoss(teacher, own.shape[1])(own, pool.pace) for teacher, own in pairs)

        fill(slice(0))  # This compiles in the main thread, where a signal can stop it.
        pool.finish_long(fill, len(points), piece)
        return losses

    return population_loss


def sample_loss(model: Model, points: Floats, tiles: Array, samples: int, pool: Pool) -> Floats:
    """Each point's mean loss over so many `samples`, which the `tiles` hold.

    A job takes a piece of the points on a stretch of the tiles. The stretches depend on the model alone and
    are added in order, so a point's loss does not depend on the other points.
    """
    block, tile_cost = sums.block_tiles(model), LANES * sums.lines_of(model) * (2 * model.dim + 8)
    stretch = block * max(1, _CALL_PRODUCTS // (8 * block * tile_cost))
    stretches, points = -(-len(tiles) // stretch), np.ascontiguousarray(points)
    piece = min(_piece(model, min(len(tiles), stretch) * tile_cost), -(-len(points) // pool.size) or 1)
    errors = np.zeros((stretches, len(points)))

    def add_errors(job: slice) -> None:
        piece_number, place = divmod(job.start, stretches)
        part = slice(piece_number * piece, (piece_number + 1) * piece)
        forward, sectors = sums.make_forward(model, piece), np.empty((piece, model.width, SECTOR_SIZE))
        add_squared_errors(
            forward, points[part], sectors, tiles[place * stretch :][:stretch], errors[place, part]
        )

    pool.finish(add_errors, stretches * -(-len(points) // piece), piece=1)
    return np.cumsum(errors, axis=0)[-1] / (2 * samples)
