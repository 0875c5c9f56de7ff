"""The losses that are worked out for recorded rows alone: on test samples, and over the whole population."""

from collections.abc import Callable

import numpy as np

from fastneuron.engine.exact.gradients import ExactGradients
from fastneuron.engine.line_loss import LineLoss
from fastneuron.engine.models import Model, teacher_model, teacher_point
from fastneuron.engine.pool import Pool
from fastneuron.engine.relu_sums import relu_sums
from fastneuron.engine.sampled import sums
from fastneuron.engine.source import Floats
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.passes.blocked import add_squared_errors
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array
from fastneuron.spec import Spec
from fastneuron.spec.facts import input_scales

_CALL_PRODUCTS = 2**28  # multiplications in one call, which a stop must wait for
_CALL_VALUES = 2**15  # and its points' numbers, which then stay in the cache


def _piece(model: Model, cost: int) -> int:
    return max(1, min(_CALL_PRODUCTS // cost, _CALL_VALUES // model.size))


def population_loss_of(spec: Spec, model: Model) -> Callable[[Floats, Pool], Floats]:
    teacher, scales = teacher_point(spec), input_scales(spec)
    if spec.has_closed_form:
        exact = ExactGradients(teacher, model.width, not model.is_complex, scales)
        piece = max(_piece(model, exact.cost), LANES * exact.is_narrow)
        return lambda points, pool: exact.losses(points, pool, piece)
    return _line_loss_of(spec, model)


def _line_loss_of(spec: Spec, model: Model) -> Callable[[Floats, Pool], Floats]:
    """With complex labels it is the sum of the two parts' losses."""
    factors = np.pad(input_scales(spec), (0, model.shape[1] - 2 * model.dim), constant_values=1)
    teachers = [each[0] for each in relu_sums(teacher_model(spec), teacher_point(spec)[None] * factors)]
    widths = (each.shape[1] for each in relu_sums(model, model.blank(1)))
    piece = _piece(model, 16 * sum(lines.cost for lines in map(LineLoss, teachers, widths)))

    def population_loss(points: Floats, pool: Pool) -> Floats:
        losses = np.empty(len(points))

        def fill(part: slice) -> None:
            pairs = zip(teachers, relu_sums(model, points[part] * factors), strict=True)
            losses[part] = sum(LineLoss(teacher, own.shape[1])(own, pool.pace) for teacher, own in pairs)

        fill(slice(0))  # compiles, where a signal can stop it
        pool.finish_long(fill, len(points), piece)
        return losses

    return population_loss


def sample_loss(model: Model, points: Floats, tiles: Array, samples: int, pool: Pool) -> Floats:
    """The samples are cut by the model alone, so a point's loss does not depend on the other points."""
    block, tile_cost = sums.block_tiles(model), LANES * sums.lines_of(model) * (2 * model.dim + 8)
    stretch = block * max(1, _CALL_PRODUCTS // (8 * block * tile_cost))
    stretches, points = -(-len(tiles) // stretch), np.ascontiguousarray(points)
    piece = min(_piece(model, min(len(tiles), stretch) * tile_cost), -(-len(points) // pool.size) or 1)
    errors = np.zeros((stretches, len(points)))

    def add_errors(job: slice) -> None:
        first, place = divmod(job.start, stretches)
        part = slice(first * piece, (first + 1) * piece)
        forward, sectors = sums.make_forward(model, piece), np.empty((piece, model.width, SECTOR_SIZE))
        add_squared_errors(
            forward, points[part], sectors, tiles[place * stretch :][:stretch], errors[place, part]
        )

    pool.finish(add_errors, stretches * -(-len(points) // piece), 1)
    return np.cumsum(errors, axis=0)[-1] / (2 * samples)
