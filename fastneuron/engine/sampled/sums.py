"""Which kernel sums a model's gradient over a block of samples, and one thread's room for it."""

import math
from dataclasses import replace

from fastneuron.engine.models import Model
from fastneuron.engine.sampled.samples import MOST_BLOCK_TILES
from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.passes.blocked import BlockedSums, Forward
from fastneuron.kernels.passes.fused import FusedSums
from fastneuron.kernels.passes.short import LONGEST_SHORT, ShortSums
from fastneuron.kernels.passes.terms import Terms
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.matrix import FULL_ROWS
from fastneuron.kernels.simd.memory import aligned_zeros
from fastneuron.kernels.simd.structs import Constant, Records

LARGEST_FUSED_DIM = 11  # above it, matrix products are as quick for one start, and far quicker for several
_FIRST_CACHE_ROWS, _SECOND_CACHE_ROWS = 2**12 // LANES, 2**17 // LANES
# A block must outweigh adding up its sums. With few lines, a longer one still stays near the core.
_LEAST_BLOCK_TILES, _LEAST_TILES_OF_FEW, _FEW_LINES = 8, 128 // LANES, 16


def is_fused(model: Model) -> bool:
    """Whether `FusedSums` serves the model. That decides the rounding, so it depends on the model alone."""
    return not model.is_network and model.dim <= LARGEST_FUSED_DIM


def is_short(model: Model) -> bool:
    """Whether `ShortSums` serves the model. Models that are neither fused nor short take `BlockedSums`."""
    return model.is_network and model.dim <= LONGEST_SHORT


def compiled_size(model: Model, size: int) -> int:
    """A size as the step and screening take it: compiled in for the paper's neuron, and else a variable.

    That neuron, with d = 1 and no bias, so gets kernels with no loop left over units or coordinates.
    """
    return Constant(size) if model.width == model.dim == 1 and not model.has_bias else int(size)


def shape_of(model: Model) -> Shape:
    """The model's shape as the step and screening take it."""
    return Shape(
        compiled_size(model, model.width), compiled_size(model, model.dim), Constant(model.label_parts)
    )


def _summed_sizes(model: Model) -> tuple[Shape, int]:
    """The model's shape and whether it has a bias, as the fused and the short sums take them.

    With few coordinates, the loop over them would cost as much as its body, so the dimension and the bias are
    compiled in. Neurons with a bias are the exception: they share one kernel for all dimensions.
    """
    is_unrolled = model.dim <= LONGEST_SHORT and (model.is_network or not model.has_bias)
    size = Constant if is_unrolled else int
    return Shape(model.width, size(model.dim), Constant(model.label_parts)), size(model.has_bias)


def lines_of(model: Model) -> int:
    """The model's rows in a matrix product: one for each unit's a, and one for its c if it reads that."""
    return model.width * model.sigma.lines


def _extras_of(model: Model) -> int:
    """How many numbers a unit has after its weights."""
    return model.shape[1] - 2 * model.dim


def block_tiles(model: Model) -> int:
    """How many tiles a pass takes at a time, so that they and their slopes stay in the cache."""
    if is_fused(model):
        return MOST_BLOCK_TILES
    least = _LEAST_TILES_OF_FEW if lines_of(model) <= _FEW_LINES else _LEAST_BLOCK_TILES
    wanted = max(least, _FIRST_CACHE_ROWS // (lines_of(model) + 2 * model.dim))
    return max(1, min(MOST_BLOCK_TILES, wanted, _SECOND_CACHE_ROWS // (2 * model.dim)))


def together(model: Model) -> int:
    """How many starts fill the registers of a matrix product."""
    return FULL_ROWS // math.gcd(FULL_ROWS, lines_of(model)) if lines_of(model) < 2 * FULL_ROWS else 1


def member_bytes(model: Model) -> int:
    """The bytes that one thread needs for each start that shares a pass."""
    if is_fused(model) or is_short(model):
        return 8 * LANES * model.size
    return 8 * (2 * lines_of(model) * model.shape[1] + _extras_of(model) * LANES * model.width)


def thread_bytes(model: Model) -> int:
    """The bytes that one thread needs for a pass of one start."""
    rows = (
        together(model) * lines_of(model)
        + 2 * (model.dim + model.label_parts)
        + model.width * model.sigma.costly
    )
    return member_bytes(model) + 8 * LANES * block_tiles(model) * rows


def make_terms(
    model: Model, members: int, tiles: int, lanes: tuple[int, ...], applies_outputs: bool
) -> Terms:
    """One thread's room for so many starts on so many tiles. `lanes` is (LANES,), or () for no such axis."""
    # With an odd number of lines, the tiles of one line fall into different sets of the cache.
    lines = members * lines_of(model)
    if tiles > 1:
        lines |= 1
    return Terms(
        sigma=model.sigma,
        shape=Shape(model.width, model.dim, Constant(model.label_parts)),
        applies_outputs=Constant(applies_outputs),
        staged=aligned_zeros((tiles, lines, *lanes)),
        outputs=aligned_zeros((tiles, model.label_parts, *lanes)),
        costly=aligned_zeros((model.width, tiles, model.sigma.costly, *lanes)),
    )


def make_forward(model: Model, members: int) -> Forward:
    """One thread's room for the forward pass of so many starts, by matrix products."""
    return Forward(
        make_terms(model, min(members, together(model)), block_tiles(model), (LANES,), applies_outputs=False),
        together(model),
        weights=aligned_zeros((members * lines_of(model), 2 * model.dim + 1)),
    )


def make_sums(
    model: Model, members: int, starts: Records, work: Records
) -> FusedSums | ShortSums | BlockedSums:
    """One thread's summing kernel, with room for so many starts that share a pass."""
    shape, has_bias = _summed_sizes(model)
    if is_fused(model):
        return FusedSums(
            model.sigma, shape, has_bias, starts, work, aligned_zeros((members, model.size, LANES))
        )
    if is_short(model):
        terms = make_terms(model, 1, block_tiles(model), (LANES,), applies_outputs=False)
        return ShortSums(
            replace(terms, shape=shape),
            has_bias,
            starts,
            work,
            sums=aligned_zeros((members, *model.shape, LANES)),
            squares=aligned_zeros((members, LANES)),
        )
    return BlockedSums(
        make_forward(model, members),
        starts,
        work,
        products=aligned_zeros((members * lines_of(model), 2 * model.dim)),
        extras=aligned_zeros((members, model.width, _extras_of(model), LANES)),
        squares=aligned_zeros((members, LANES)),
    )
