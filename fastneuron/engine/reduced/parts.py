"""One thread's kernels for a reduced descent, each bound to its scratch."""

import math
from dataclasses import replace

import numpy as np

from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.reduced.layout import ReducedLayout
from fastneuron.engine.reduced.placing import in_span
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.sums import make_terms
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.reduced.draws import Bartlett, OwnSamples, draw_outside, draw_samples
from fastneuron.kernels.reduced.rotation import Rotation, rotate
from fastneuron.kernels.reduced.source import (
    Chunks,
    Many,
    Reduced,
    StepDraws,
    evaluate_few,
    evaluate_many,
    serve_many,
    sum_chunks,
)
from fastneuron.kernels.reduced.sums import Sums
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Constant, Part, Records
from fastneuron.kernels.simd.threads import Thread
from fastneuron.spec import Spec
from fastneuron.spec.start_keys import steps_before

_BLOCK_TILES = 8  # that are drawn and summed at a time
_FEW_VECTORS = 4  # More are rotated quicker with one in each lane, which changes no bit.


def _zeros(lanes: int, *shape: int) -> Array:
    """An array of this shape, with a last axis of `lanes` unless that is 0."""
    return aligned_zeros((*shape, lanes) if lanes else shape)


def _split(numbers: Array, *shapes: tuple[int, int]) -> list[Array]:
    """View `numbers` as two arrays of these shapes, one after the other. Any lanes stay the last axis."""
    parts = np.split(numbers, [math.prod(shapes[0])])
    return [part.reshape(*shape, *numbers.shape[1:]) for part, shape in zip(parts, shapes, strict=True)]


class ReducedPartsMaker:
    """Holds what the threads share, the random streams and the starts' records, and builds each one's
    kernels.
    """

    def __init__(self, spec: Spec, layout: ReducedLayout, starts: Records, work: Records) -> None:
        self._layout, self._records = layout, (starts, work)
        self._samples = Samples.of(in_span(spec), Purpose.TRAINING)
        inside, self._outside = (
            stream_of(spec.seed, purpose, steps_before(spec))
            for purpose in (Purpose.SAMPLES_IN_SPAN, Purpose.SAMPLES_OUTSIDE)
        )
        self._recipe = replace(self._samples.recipe, stream=inside)

    def parts(self, thread: Thread) -> tuple[Part, Part, Part]:
        """The loop's `evaluate`, `serve` and `moved` for one thread."""
        layout, no_starts = self._layout, np.zeros(0, np.int64)
        tiles = layout.columns.added if layout.has_many else layout.columns.batch  # L needs that room too.
        sums = self._sums(tiles, layout.lanes, _zeros(layout.lanes, *layout.gram_shape))
        has_edges = Constant(layout.model.activation.has_edges)
        source = Reduced(layout.stepper.rule, has_edges, *self._records, self._draws(), sums)
        moved = Part.absent(index=0) if layout.span.is_whole else Part(rotate, self._rotation(), index=0)
        if not layout.has_many:
            evaluate = Part(evaluate_few, source, index=0, served=False, idle=False)
            return evaluate, Part.absent(waiting=no_starts, thread=thread), moved
        chunks = self._chunks(thread.pace)
        many = Many(source, Part(sum_chunks, chunks, index=0, low=0, high=0), chunks.used)
        evaluate = Part(evaluate_many, many, index=0, served=False, idle=False)
        return evaluate, Part(serve_many, many, waiting=no_starts, thread=thread), moved

    def _sums(self, tiles: int, lanes: int, gram: Array) -> Sums:
        """Scratch for summing so many tiles at a time."""
        model, stepper, columns = self._layout.model, self._layout.stepper, self._layout.columns
        terms = make_terms(model, 1, tiles, (lanes,) if lanes else (), applies_outputs=True)
        return Sums(replace(terms, shape=stepper.shape), columns, 1 / columns.batch, gram)

    def _draws(self) -> StepDraws:
        """Room for a step's random numbers, with the kernels that draw them."""
        layout, span = self._layout, self._layout.span
        added, hidden = layout.columns.added, int(layout.columns.hidden)
        samples = 0 if layout.has_many else layout.columns.batch
        shapes = (samples, self._samples.rows), (added, span.parts * (hidden + added))
        drawn = _zeros(LANES, sum(map(math.prod, shapes)))
        at = _zeros(LANES, 2) - 1  # No start has this number, so the first step draws.
        own = drawn if layout.lanes else _zeros(0, len(drawn))
        tiles, matrix = _split(drawn, *shapes)
        outside, scale = span.space - span.size - hidden, float(self._recipe.scales[0])
        bartlett = Bartlett(self._outside, at, span.parts, hidden, outside, scale, matrix)
        drawers = (
            Part(draw_samples, OwnSamples(self._recipe, at, across_lanes=0), first=0, tiles=tiles),
            Part(draw_outside, bartlett),
        )
        return StepDraws(Constant(not layout.lanes), at, *drawers, tiles, drawn, own, *_split(own, *shapes))

    def _chunks(self, pace: Array) -> Chunks:
        """Scratch for summing chunks of many samples, with the places of the sums that they add to."""
        layout, model, (units, numbers) = self._layout, self._layout.model, self._layout.gram_shape
        summed, at = _zeros(LANES, model.size + units * numbers), _zeros(LANES, 2)
        gradient, gram = _split(summed, model.shape, layout.gram_shape)
        in_gradient = np.arange(model.size).reshape(model.shape)[:, layout.summed]
        is_lower = np.arange(numbers) // model.sigma.lines <= np.arange(units)[:, None]
        used = np.r_[in_gradient.ravel(), model.size + np.flatnonzero(is_lower)]
        block = self._samples.empty_tiles(min(_BLOCK_TILES, tiles_for(layout.columns.batch)))
        drawer = Part(draw_samples, OwnSamples(self._recipe, at, across_lanes=1), first=0, tiles=block)
        sums = self._sums(len(block), LANES, gram)
        return Chunks(*self._records, at, drawer, block, sums, gradient, summed, used, pace)

    def _rotation(self) -> Rotation:
        columns, lanes, size_type = self._layout.columns, self._layout.lanes, self._layout.size_type
        count = columns.width + columns.hidden
        length = columns.parts * (count + columns.added)
        together = 1 if lanes or count <= _FEW_VECTORS else LANES
        grouped = _zeros(lanes if together == 1 else LANES, 2 * length * -(-count // together))
        sizes = size_type(count), size_type(length), Constant(together)
        return Rotation(columns, *self._records, *sizes, grouped, grouped if lanes else grouped.ravel())
