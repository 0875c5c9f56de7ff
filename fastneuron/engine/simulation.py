"""One spec's starts, advanced in groups and turned into rows.

A `Simulation` picks the source of gradients that suits the spec, and yields the rows that the starts record.
It knows no file. The caller owns the state, and may save it whenever it has been given rows.
"""

import contextlib
import math
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastneuron.arrays import Flags, Floats, Integers, State
from fastneuron.engine.batches.layout import has_small_batches
from fastneuron.engine.batches.source import BatchSource
from fastneuron.engine.cuda import cuda_source
from fastneuron.engine.cuda.sharing import GpuShare
from fastneuron.engine.division import advance_apart, divides_samples, interrupted_together, own_tiles
from fastneuron.engine.draws import Purpose
from fastneuron.engine.exact.source import ExactSource
from fastneuron.engine.losses import population_loss_of, sample_loss, silent_population_loss
from fastneuron.engine.memory import Budget
from fastneuron.engine.models import Model, continued_points, start_points, teacher_point
from fastneuron.engine.pool import Interrupted, Pool, thread_count
from fastneuron.engine.ranks import ALONE, Ranks
from fastneuron.engine.reduced.placing import in_span, starts_in_span
from fastneuron.engine.reduced.source import ReducedSource
from fastneuron.engine.sampled.long_passes import ThreadPasses
from fastneuron.engine.sampled.remote import RemoteSource
from fastneuron.engine.sampled.samples import Samples, samples_of
from fastneuron.engine.sampled.source import SampledSource
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.engine.source import Order, Rows, Source
from fastneuron.engine.stepper import check_steps_taken
from fastneuron.exceptions import BadInput
from fastneuron.kernels.descent.starts import (
    AT_REST,
    BLOWN_UP,
    MOVING,
    NEW,
    ROW_LOSS,
    ROW_MEAN,
    ROW_POINT,
    Recorded,
    Shapes,
    trajectory_fields,
)
from fastneuron.kernels.screening.records import plan_fields
from fastneuron.spec import Spec

_BUFFER_VALUES = 2**21  # numbers recorded between two yields
_STARTS_PER_THREAD = 32  # enough to fill the SIMD lanes and to share passes
_TEACHER_COPIES = 12  # So many are in memory at once, most of them while the teacher is drawn.
_LARGEST_STATE = 10**9  # bytes, of a trajectory and of a source's fields: NumPy's records end at 2 GiB
_TEST_VALUES = 2**34  # multiplications for test losses between two yields, about a second's worth
# The places in a row of what the step records besides the losses.
_FURTHER_PLACES = {name: place for place, name in enumerate(Recorded._fields) if place > ROW_MEAN}


def _state_type(fields: Shapes) -> np.dtype[np.void]:
    return np.dtype([(name, "<f8", shape) for name, shape in fields.items()])


class Simulation:
    """The engine for one run. Making one checks that the run fits, reads data.file, and allocates no more.

    `state_type` is the dtype of one start's state. `columns` has the variables of a row, each with its axes.
    """

    def __init__(
        self,
        spec: Spec,
        threads: int | None = None,
        device: str = "cpu",
        ranks: Ranks = ALONE,
        memory: int | None = None,
        gpu: GpuShare | None = None,
    ) -> None:
        # All but the source and the starts see a reduced run as a plain one in the span of its units.
        self._reduced = spec if spec.data.reduced else None
        spec = in_span(spec) if self._reduced else spec
        self._spec, self._model = spec, Model.of(spec.student, spec.data)
        self.threads, self.device_name = thread_count(threads), "cpu"
        model, budget = self._model, Budget.of(spec, memory)
        self.ranks = ranks
        unspent = replace(budget)

        def spend_on_state(fields: Shapes) -> None:
            size = 8 * sum(map(math.prod, fields.values()))
            if size > _LARGEST_STATE:
                raise BadInput("one start needs over 1 GB of memory; lower student.width or data.dim")
            size *= 3 * spec.repeats  # The store keeps two copies as it commits.
            budget.spend(size, "the state of its starts", "lower repeats", varies=True)

        moments = spec.descent.optimizer_used.moments
        trajectory = trajectory_fields(model.width, model.dim, moments, model.label_parts)
        spend_on_state(trajectory)
        if teacher_width := spec.value("teacher.width"):
            size = _TEACHER_COPIES * 8 * teacher_width * model.shape[1]
            budget.spend(size, "its teacher", "lower teacher.width or data.dim")
        training = Samples.of(spec, Purpose.TRAINING)
        # The peers are the ranks that step each start together with this one.
        together = not self._reduced and divides_samples(spec, training, ranks, unspent)
        self._peers = ranks if together else ranks.alone()
        own = own_tiles(spec, training, self._peers)
        as_rows = device == "cpu" and (bool(spec.mini_batch) or has_small_batches(spec))
        training, self._testing, self.data_digest = samples_of(spec, training, budget, own, as_rows)
        if spec.data.mode == "fixed" and Workspace.bare(spec, training).screened:
            spend_on_state(plan_fields(model.width, model.dim))  # before the lists take what is left
        self._training = training
        self._source = self._source_for(training, device, budget, gpu)
        if spec.data.mode == "population" or self._reduced:
            spend_on_state(self._source.fields)
        self.state_type = _state_type(trajectory | self._source.fields)

        numbers = [*self._from_step(), *self._from_points()]
        self.columns: dict[str, dict[str, int]] = model.dimensions() | {name: {} for name in numbers}

    def _from_step(self) -> dict[str, int]:
        """The variables that the step records, each with its place in a row."""
        if self._spec.data.mode == "population":
            return {"mean_population_loss": ROW_MEAN, "population_loss": ROW_LOSS} | _FURTHER_PLACES
        return {"train_loss": ROW_LOSS} | _FURTHER_PLACES

    def _from_points(self) -> dict[str, Callable[[Floats, Pool], Floats]]:
        """The variables that follow from a row's point alone, unless the step has recorded them.

        Each function takes points (row, unit, ·) in the result's coordinates, and gives a number for each.
        """
        functions: dict[str, Callable[[Floats, Pool], Floats]] = {}
        if self._testing.count:
            functions["test_loss"] = self._test_loss
        if self._spec.has_population_loss:
            functions["population_loss"] = self._population_loss
        return functions

    def _test_loss(self, points: Floats, pool: Pool) -> Floats:
        return sample_loss(self._model, points, self._test_tiles, self._testing.count, pool)

    def _population_loss(self, points: Floats, pool: Pool) -> Floats:
        return self._population_evaluator(points, pool)

    @cached_property
    def _population_evaluator(self) -> Callable[[Floats, Pool], Floats]:
        return population_loss_of(self._spec, self._model)

    def _source_for(self, samples: Samples, device: str, budget: Budget, gpu: GpuShare | None) -> Source:
        """The source that suits the spec and the device. It books memory, and a GPU sets `device_name`."""
        if device == "cuda" and self._reduced:
            raise BadInput("data.reduced runs on the CPU only; use --device cpu")
        if device == "cuda":
            source, self.device_name = cuda_source(
                self._spec, samples, self.threads, budget, self._peers, gpu
            )
            return source
        if device != "cpu":
            raise BadInput(f'device must be "cpu" or "cuda", not {device!r}')
        if self._spec.data.mode == "population":
            return ExactSource(self._spec, self.threads, budget)
        if self._reduced:
            return ReducedSource(self._reduced, self.threads, self.ranks.size, budget)
        if has_small_batches(self._spec):
            return BatchSource(self._spec, samples, self.threads, budget)
        workspace = Workspace.fitted(self._spec, samples, self.threads, budget, self._peers.size)
        if self._peers.size > 1:
            return RemoteSource(self._spec, samples, workspace, ThreadPasses(), self._peers)
        return SampledSource(self._spec, samples, workspace)

    @property
    def common_choices(self) -> object:
        """The choices that must be equal on all ranks, to compare them. Unequal memory can change them."""
        source, peers = self._source, self._peers.size
        if peers > 1 and isinstance(source, RemoteSource):
            return self.state_type, peers, (source.group_size, source.workspace.rooms)
        return self.state_type, peers, ()

    @cached_property
    def constants(self) -> dict[str, tuple[tuple[str, ...], Floats]]:
        """The arrays that all starts share, with their axes: the teacher's, and the loss of no output."""
        with Pool(self.threads) as pool:
            if self._spec.has_population_loss:
                silent = silent_population_loss(self._spec, pool)
            else:
                silent = (self._testing if self._testing.count else self._training).silent_loss(pool)
        if not math.isfinite(silent) and self._spec.teacher:
            precision = self._spec.data.precision
            raise BadInput(f"the teacher's outputs overflow {precision}; make its weights or inputs smaller")
        constants: dict[str, tuple[tuple[str, ...], Floats]] = {"loss_of_silence": ((), np.array(silent))}
        if self._spec.teacher is None:
            return constants
        model = Model.of(self._spec.teacher, self._spec.data)
        dimensions, parts = model.dimensions("teacher_unit"), model.parts(teacher_point(self._spec))
        of_teacher = {f"teacher_{name}": (tuple(dimensions[name]), np.array(parts[name])) for name in parts}
        return of_teacher | constants

    def start_from(self, state: State, parts: Mapping[str, Floats]) -> None:
        """Put the starts that have not begun at these parameters: one for each, or one for all.

        A start whose parameters are NaN has diverged.
        """
        new = np.flatnonzero(state["status"] == NEW)
        points = continued_points(self._model, parts, new)
        is_lost = np.isnan(points).any(axis=(1, 2))
        state["point"][new], state["status"][new] = points, np.where(is_lost, BLOWN_UP, MOVING)

    def steps_done(self, state: State) -> Integers:
        """How many steps each start has evaluated. With step 0, a finished one has descent.steps + 1."""
        return state["step"].astype(np.int64)

    def diverged(self, state: State) -> Flags:
        return state["status"] == BLOWN_UP

    def _unfinished(self, state: State) -> Flags:
        return (state["step"] <= self._spec.descent.steps) & ~self.diverged(state)

    def advance(self, state: State, stop: Callable[[], bool] = lambda: False) -> Generator[Rows, None, None]:
        """Advance the starts in place and yield their rows, until all have ended or `stop` says so.

        `state` has a `state_type` for each start, all zeros for a new one. At each yield it is a checkpoint.
        """
        todo = np.flatnonzero(self._unfinished(state))
        with Pool(self.threads, stop) as pool:
            if self._peers.size == self.ranks.size:
                yield from self._advance_starts(state, todo, pool)
            else:
                yield from advance_apart(self._advance_starts, state, todo, pool, self.ranks)

    def _advance_starts(self, state: State, todo: Integers, pool: Pool) -> Iterator[Rows]:
        """Do the work of `advance` for the starts `todo`, one group after the other."""
        if len(todo) == 0:
            return
        most_rows, group_size = self._rows_and_starts_at_once()
        with contextlib.suppress(Interrupted):
            with interrupted_together(self._peers):
                self._source.prepare(pool)
                self._test_tiles = self._testing.as_tiles(pool)
            for repeats in np.array_split(todo, -(-len(todo) // group_size)):
                group = state[repeats]
                self._begin(repeats, group)
                while self._unfinished(group).any():
                    if self._peers.largest(pool.stop()):
                        return
                    rows = self._advance_group(repeats, group, most_rows // len(group), pool)
                    state[repeats] = group
                    yield rows

    def _rows_and_starts_at_once(self) -> tuple[int, int]:
        """The most rows between two yields, and the most starts in a group."""
        size = self._model.size
        stored, tested = (
            _BUFFER_VALUES // (ROW_POINT + size),
            _TEST_VALUES // max(1, self._testing.count * size),
        )
        rows = max(1, min(stored, tested))
        # Where it can, a group finishes in one go, since whole starts are one stretch of the file.
        whole_starts = rows // self._spec.recording.rows
        return rows, min(self._source.group_size, rows, max(whole_starts, _STARTS_PER_THREAD * self.threads))

    def _begin(self, repeats: Integers, group: State) -> None:
        """Give the new starts of a group their first points, and hand the group to the source."""
        if (new := group["status"] == NEW).any():
            group["point"][new], group["status"][new] = self._start_points(repeats[new]), MOVING
        if _FURTHER_PLACES and self._spec.uses_all_samples:
            # A further quantity may need the gradient, which a checkpoint lacks and a start at rest does not
            # evaluate. So such a start is woken. It comes to rest again in one step, with the same bits.
            group["status"][group["status"] == AT_REST] = MOVING
        self._source.begin(repeats, group)

    def _start_points(self, repeats: Integers) -> Floats:
        return starts_in_span(self._reduced, repeats) if self._reduced else start_points(self._spec, repeats)

    def _advance_group(self, repeats: Integers, group: State, most_rows: int, pool: Pool) -> Rows:
        """Advance a group in place until the pool pauses, by at most `most_rows` for each start."""
        recording = self._spec.recording
        first = recording.rows_before(self.steps_done(group))
        wanted = np.where(self._unfinished(group), np.minimum(recording.rows - first, most_rows), 0)
        places = np.arange(wanted.max())
        are_in_step = (first == first[0]).all()
        due = recording.steps((first[:1] if are_in_step else first)[:, None] + places)
        order = Order(due, wanted, np.empty((len(group), len(places), ROW_POINT + self._model.size)))
        self._source.advance(group, order, pool)
        check_steps_taken(self._spec, group)
        filled = recording.rows_before(self.steps_done(group)) - first
        rows = order.rows.reshape(-1, order.rows.shape[2])
        if filled.sum() < len(rows):  # A needless copy would keep all but one core waiting.
            rows = rows.compress((places < filled[:, None]).ravel(), axis=0)
        points = rows[:, ROW_POINT:].reshape(len(rows), *self._model.shape)
        values = self._model.parts(points) | {name: rows[:, at] for name, at in self._from_step().items()}
        return Rows(repeats, first, filled, values | self._computed(points, values, pool, self._peers))

    def _computed(
        self, points: Floats, known: Collection[str], pool: Pool, ranks: Ranks
    ) -> dict[str, Floats]:
        """The variables that follow from these rows' points, but for the `known` ones.

        The ranks divide the rows. A start at rest repeats its point, which is evaluated only once.
        """
        missing = self.columns.keys() - known
        functions = {name: function for name, function in self._from_points().items() if name in missing}
        if not functions:
            return {}
        is_new = np.ones(len(points), bool)
        is_new[1:] = (points[1:] != points[:-1]).any(axis=(1, 2))
        distinct, place_of_row = points[is_new], np.cumsum(is_new) - 1
        found = {name: np.empty(len(distinct)) for name in functions}
        share = ranks.share(len(distinct))
        own = slice(share.start, share.stop)
        with interrupted_together(ranks):
            for name, function in functions.items():
                found[name][own] = function(distinct[own], pool)
        if len(distinct):
            ranks.complete(list(found.values()))
        return {name: values[place_of_row] for name, values in found.items()}

    def completed(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """Rows of an older file, with the variables that it lacks.

        Those that follow from the points are computed. Those that only the step knew are NaN.
        """
        if self.columns.keys() == values.keys():
            return dict(values)
        count = len(values["weights"])
        with Pool(self.threads) as pool:
            computed = self._computed(self._model.points(values, count), values, pool, ALONE)
        return {name: np.full(count, np.nan) for name in self._from_step()} | computed | dict(values)
