"""The sizes of a reduced step, and how a thread lays its starts out.

A start works with more columns than a result shows (`kernels/reduced/columns.py`), so the layout also maps
the places of a working unit to those of a result's.
"""

import math
from dataclasses import replace

import numpy as np

from fastneuron.arrays import Integers
from fastneuron.engine.models import Model
from fastneuron.engine.stepper import Stepper
from fastneuron.kernels.descent.starts import Shape
from fastneuron.kernels.maths.sector import SECTOR_SIZE
from fastneuron.kernels.reduced.columns import Columns
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.structs import Constant, Declared
from fastneuron.spec import Spec
from fastneuron.spec.reduction import Span

# These decide the rounding, so neither threads nor other starts have a say in them.
_MANY = 16  # From so many samples on, a batch has one in each lane.
_CHUNK_SAMPLES, _MOST_CHUNKS, _TOTALS_VALUES = 1024, 256, 2**21

# None of these changes a bit.
_FEW_STARTS = 4  # A thread with more puts one in each lane,
_LARGEST_IN_LANES = 2**12  # unless their points have more numbers than this.
_LONG_RUN = 10**7  # So many steps pay for compiling a version for the model's own sizes,
_LARGEST_UNROLLED = 64  # if its point has at most so many numbers.


class ReducedLayout:
    """The layout for a thread with so many starts. Making one allocates nothing."""

    def __init__(self, spec: Spec, starts: int) -> None:
        self.span = span = Span.of(spec)
        self.moments, batch = spec.descent.optimizer_used.moments, spec.data.samples
        self.has_many = batch >= _MANY
        has_gram = not span.is_whole and (self.has_many or batch > span.width)
        hidden = 0 if span.is_whole else self.moments * span.width
        added = 0 if span.is_whole else span.width if has_gram else batch
        size = span.size + hidden + added
        result = replace(Model.of(spec.student, spec.data), dim=spec.weights_dim)
        self.model = model = replace(result, dim=span.dim_for(size))

        fills_lanes = not self.has_many and starts > _FEW_STARTS and model.size <= _LARGEST_IN_LANES
        self.lanes = LANES if fills_lanes else 0
        is_long = not self.has_many and -(-starts // (self.lanes or 1)) * spec.descent.steps >= _LONG_RUN
        # A size of the type `Constant` is compiled in.
        self.size_type = Constant if is_long and model.size <= _LARGEST_UNROLLED else int
        sizes = span.parts, span.width, model.dim, result.dim, span.taught, span.size, hidden, added
        of_batch = Constant if batch == 1 and not self.lanes else self.size_type  # One sample needs no loop.
        self.columns = Columns(*map(self.size_type, sizes), *map(of_batch, (batch, has_gram)))
        shape = Shape(self.columns.width, self.columns.dim, Constant(model.label_parts))
        self.stepper = Stepper(spec, shape, span.parts * size)

        # `shown` are the places in a working unit that a result shows, at its places `in_result`. Only the
        # moments use the `hidden` places. The slopes at the `summed` ones are sums over the samples.
        seen, extras = self._places(model, 0, span.size), np.arange(2 * model.dim, model.shape[1])
        self.shown = np.r_[seen, extras]
        self.in_result = np.r_[self._places(result, 0, span.size), 2 * result.dim : result.shape[1]]
        self.hidden = self._places(model, span.size, span.size + hidden)
        self.summed = np.r_[seen, extras[self.stepper.learned_extras]]

        self.gram_shape = span.width * has_gram, model.sigma.lines * span.width
        in_gram = math.comb(span.width + 1, 2) * model.sigma.lines * has_gram
        self._totals = span.width * len(self.summed) + in_gram + 1
        self.chunks = max(1, min(batch // _CHUNK_SAMPLES, _MOST_CHUNKS, _TOTALS_VALUES // self._totals))

    def _places(self, model: Model, first: int, end: int) -> Integers:
        """Where the columns from `first` to `end` lie in a unit of this model."""
        return np.add.outer(model.dim * np.arange(self.span.parts), np.arange(first, end)).ravel()

    @property
    def work_fields(self) -> Declared:
        """What a start needs beside its own record. `evaluated` is the step of its gradient."""
        shapes = {"repeat": (), "aimed": (), "evaluated": (), "sectors": (self.model.width, SECTOR_SIZE)}
        shapes["totals"] = (self.chunks, self._totals * self.has_many)
        return {name: ("f8", shape) for name, shape in shapes.items()}

    @property
    def start_bytes(self) -> int:
        """The memory that one start takes: its records, and the copy that fills them."""
        work = sum(math.prod(shape) for _, shape in self.work_fields.values())
        return 8 * (work + (3 + 2 * self.moments) * self.model.size + 64)

    @property
    def thread_bytes(self) -> int:
        """About the most memory that one thread's scratch takes."""
        model = self.model
        terms = _MANY * model.width * (model.sigma.lines + model.sigma.costly)
        return 8 * LANES * ((3 * model.width + 2 * _MANY) * model.shape[1] + terms)
