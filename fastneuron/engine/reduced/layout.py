"""The sizes of a reduced step, and one thread's kernels with their room."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.models import Model
from fastneuron.engine.reduced.placing import in_span
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.source import Integers
from fastneuron.engine.stepper import Stepper
from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.generator import Stream
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.passes.making import Recipe
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.reduced.columns import Columns
from fastneuron.kernels.reduced.draws import Bartlett, OwnSamples, draw_outside, draw_samples
from fastneuron.kernels.reduced.rotation import Rotation, rotate
from fastneuron.kernels.reduced.source import (
    Chunks,
    Draws,
    Many,
    Reduced,
    evaluate_few,
    evaluate_many,
    serve_many,
    sum_chunks,
)
from fastneuron.kernels.reduced.sums import FIRST_COSTLY, Sums
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import Array, aligned_zeros
from fastneuron.kernels.simd.structs import Constant, Declared, Part, Records
from fastneuron.kernels.simd.threads import Thread
from fastneuron.spec import Spec
from fastneuron.spec.reduction import Span
from fastneuron.spec.start_keys import steps_before

_MANY = 16  # So many samples lie across the lanes. It decides the rounding, so it does not follow LANES.
_BLOCK_TILES = 8
_CHUNK_SAMPLES, _MOST_CHUNKS, _TOTALS_VALUES = 1024, 256, 2**21

# None of these changes a bit.
_FEW_STARTS = 2  # for each thread. More are quicker with one in each lane,
_LARGEST_IN_LANES = 2**12  # unless their points have more numbers than this.
_FEW_VECTORS = 4  # More are rotated quicker with one in each lane.
_LONG_RUN = 10**7  # steps, which pay for compiling a version for the model's own sizes,
_LARGEST_UNROLLED = 64  # if its point has at most so many numbers


def _zeros(lanes: int, *shape: int) -> Array:
    return aligned_zeros((*shape, lanes) if lanes else shape)


def _split(numbers: Array, *shapes: tuple[int, int]) -> list[Array]:
    """Views of two arrays that lie one after the other. Any lanes stay the last axis."""
    parts = np.split(numbers, [math.prod(shapes[0])])
    return [part.reshape(*shape, *numbers.shape[1:]) for part, shape in zip(parts, shapes, strict=True)]


class Layout:
    """For a thread with so many starts. Making one allocates nothing."""

    def __init__(self, spec: Spec, starts: int) -> None:
        span, batch, shown = Span.of(spec), spec.data.samples, Model.of(spec.student, in_span(spec).data)
        self._spec, self._span = spec, span
        self.moments, self._has_many = spec.descent.optimizer_used.moments, batch >= _MANY
        has_gram = not span.is_whole and (self._has_many or batch > span.width)
        hidden = 0 if span.is_whole else self.moments * span.width
        added = 0 if span.is_whole else span.width if has_gram else batch
        size = span.size + hidden + added
        self.model = model = replace(shown, dim=span.dim_for(size))

        has_lanes = not self._has_many and starts > _FEW_STARTS and model.size <= _LARGEST_IN_LANES
        is_long = not (self._has_many or has_lanes) and starts * spec.descent.steps >= _LONG_RUN
        self.lanes, self._known = (
            LANES * has_lanes,
            Constant if is_long and model.size <= _LARGEST_UNROLLED else int,
        )
        sizes = span.parts, span.width, model.dim, shown.dim, span.taught, span.size, hidden, added, batch
        self._columns = columns = Columns(*map(self._known, (*sizes, has_gram)))
        shape = Shape(columns.width, columns.dim, Constant(model.label_parts))
        self.stepper = Stepper(spec, shape, span.parts * size)

        # The places in a unit of the numbers that a result shows, here and there; and of a moment's others.
        self.shown, self.in_result = (
            np.r_[self._places(each, range(span.size)), 2 * each.dim : each.shape[1]]
            for each in (model, shown)
        )
        self.hidden = self._places(model, range(span.size, span.size + hidden))

        self._gram_shape, self._sample_rows = (
            (span.width * has_gram, span.parts * span.width),
            2 * shown.dim + model.label_parts,
        )
        self._totals = span.width * len(self.shown) + math.comb(span.width + 1, 2) * span.parts * has_gram + 1
        self.chunks = max(1, min(batch // _CHUNK_SAMPLES, _MOST_CHUNKS, _TOTALS_VALUES // self._totals))

    def _places(self, model: Model, columns: range) -> Integers:
        """Where these columns lie in a unit of this model."""
        return np.add.outer(model.dim * np.arange(self._span.parts), np.array(columns, np.int64)).ravel()

    @property
    def work_fields(self) -> Declared:
        """What a start needs beside its own record. `evaluated` is the step of its gradient."""
        shapes = {"repeat": (), "aimed": (), "evaluated": (), "sectors": (self.model.width, SECTOR_SIZE)}
        shapes["totals"] = (self.chunks, self._totals * self._has_many)
        return {name: ("f8", shape) for name, shape in shapes.items()}

    @property
    def start_bytes(self) -> int:
        """Of its records, and of the copy that fills them."""
        work = sum(math.prod(shape) for _, shape in self.work_fields.values())
        return 8 * (work + (3 + 2 * self.moments) * self.model.size + 64)

    @property
    def thread_bytes(self) -> int:
        """About the most that one thread's room takes."""
        return 8 * LANES * (3 * self.model.width + 2 * _MANY) * self.model.shape[1]

    def parts(self, starts: Records, work: Records, thread: Thread) -> tuple[Part, Part, Part]:
        """The loop's `evaluate`, `serve` and `moved`."""
        stepper, has_edges, none = (
            self.stepper,
            Constant(self.model.activation.has_edges),
            np.zeros(0, np.int64),
        )
        sums = self._sums(self.lanes, _zeros(self.lanes, *self._gram_shape))
        source = Reduced(stepper.rule, stepper.shape, has_edges, starts, work, self._draws(), sums)
        moved = Part(rotate, None if self._span.is_whole else self._rotation(starts, work), 0)
        if not self._has_many:
            return Part(evaluate_few, source, 0, False, False), Part(None, None, none, thread), moved
        chunks = self._chunks(starts, work, thread.pace)
        many = Many(source, Part(sum_chunks, chunks, 0, 0, 0), chunks.used)
        return Part(evaluate_many, many, 0, False, False), Part(serve_many, many, none, thread), moved

    def _sums(self, lanes: int, gram: Array) -> Sums:
        columns, sigma = self._columns, self.model.sigma
        kept = _zeros(lanes, columns.width, FIRST_COSTLY + sigma.costly)
        deltas = _zeros(lanes, max(columns.added, 1) if self._has_many else columns.batch, gram.shape[1])
        return Sums(sigma, columns, 1 / columns.batch, kept, deltas, gram)

    def _stream(self, purpose: Purpose) -> Stream:
        return stream_of(self._spec.seed, purpose, steps_before(self._spec))

    @cached_property
    def _recipe(self) -> Recipe:
        plain = Samples.of(in_span(self._spec), Purpose.TRAINING).recipe
        return replace(plain, stream=self._stream(Purpose.SAMPLES_IN_SPAN))

    def _draws(self) -> Draws:
        span, added, hidden = self._span, self._columns.added, int(self._columns.hidden)
        samples = 0 if self._has_many else self._columns.batch
        shapes = (samples, self._sample_rows), (added, span.parts * (hidden + added))
        drawn, at = _zeros(LANES, sum(map(math.prod, shapes))), _zeros(LANES, 2) - 1
        own, (tiles, matrix) = drawn if self.lanes else _zeros(0, len(drawn)), _split(drawn, *shapes)
        stream, outside = self._stream(Purpose.SAMPLES_OUTSIDE), span.space - span.size - hidden
        bartlett = Bartlett(stream, at, span.parts, hidden, outside, float(self._recipe.scales[0]), matrix)
        drawers = Part(draw_samples, OwnSamples(self._recipe, at, 0), 0, tiles), Part(draw_outside, bartlett)
        return Draws(Constant(not self.lanes), at, *drawers, tiles, drawn, own, *_split(own, *shapes))

    def _chunks(self, starts: Records, work: Records, pace: Array) -> Chunks:
        model, (units, numbers) = self.model, self._gram_shape
        summed, at = _zeros(LANES, model.size + units * numbers), _zeros(LANES, 2)
        gradient, gram = _split(summed, model.shape, self._gram_shape)
        in_gradient = np.arange(model.size).reshape(model.shape)[:, self.shown]
        is_lower = np.arange(numbers) // self._span.parts <= np.arange(units)[:, None]
        used = np.r_[in_gradient.ravel(), model.size + np.flatnonzero(is_lower)]
        block = _zeros(LANES, min(_BLOCK_TILES, tiles_for(self._columns.batch)), self._sample_rows)
        drawer = Part(draw_samples, OwnSamples(self._recipe, at, 1), 0, block)
        return Chunks(starts, work, at, drawer, block, self._sums(LANES, gram), gradient, summed, used, pace)

    def _rotation(self, starts: Records, work: Records) -> Rotation:
        columns = self._columns
        count = columns.width + columns.hidden
        length = columns.parts * (count + columns.added)
        together = 1 if self.lanes or count <= _FEW_VECTORS else LANES
        grouped = _zeros(self.lanes if together == 1 else LANES, 2 * length * -(-count // together))
        sizes = self._known(count), self._known(length), Constant(together)
        return Rotation(
            columns, starts, work, *sizes, grouped, grouped if self.lanes else grouped.reshape(-1)
        )
