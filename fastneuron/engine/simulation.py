"""One spec's starts, advanced in batches and turned into rows."""

import contextlib
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastneuron.engine import choices
from fastneuron.engine.contracts import POINT, Floats, Integers
from fastneuron.engine.draws import Purpose, teacher_point
from fastneuron.engine.memory import Budget
from fastneuron.engine.neuron_student import neuron_parts
from fastneuron.engine.samples import Samples
from fastneuron.engine.team import Interrupted, Team, thread_count
from fastneuron.kernels.rule import AT_REST, DIVERGED, LAST_LOSS, MOVING, NEW, STATUS, STEP
from fastneuron.spec import Spec

_BUFFER_VALUES = 2**20  # numbers recorded between two yields
_STARTS_PER_THREAD = 32  # enough to fill the SIMD lanes and to share passes
_TEST_VALUES = 2**32  # test coordinates read between two yields, about a second's worth


class Rows(NamedTuple):
    repeat: Integers
    row: Integers
    values: dict[str, Floats]


class Simulation:
    """Making one checks that the run can be done. It compiles and allocates nothing."""

    def __init__(self, spec: Spec, threads: int | None = None, device: str = "cpu") -> None:
        self._spec = spec
        self.threads = thread_count(threads)
        self._student = choices.student_of(spec)
        self._teacher = teacher_point(spec)
        self.state_width = POINT + self._student.point_size + choices.memo_size(spec)

        budget = Budget.of(spec)
        # The store keeps two more copies while it commits.
        budget.spend(
            3 * 8 * spec.repeats * self.state_width, "the state of its starts", "lower repeats", varies=True
        )
        training, testing, self.data_digest = choices.rows_in_file(spec, budget)
        self._testing = Samples.of(spec, self._teacher, Purpose.TESTING, testing)
        budget.spend(self._testing.nbytes, "its test samples", "lower data.test_samples")
        samples = Samples.of(spec, self._teacher, Purpose.TRAINING, training)
        self._dynamics, self.device_name = choices.dynamics_of(spec, samples, self.threads, device, budget)

        losses = [self._dynamics.loss_name]
        losses += ["test_loss"] * bool(self._testing.count) + ["population_loss"] * spec.has_population_loss
        self.columns: dict[str, dict[str, int]] = self._student.columns | {name: {} for name in losses}

    @property
    def teacher(self) -> dict[str, Floats]:
        if (teacher := self._spec.teacher) is None:
            return {}
        parts = neuron_parts(
            self._teacher, is_complex=teacher.kind == "complex", has_bias=teacher.bias is not False
        )
        return {f"teacher_{name}": np.asarray(value) for name, value in parts.items()}

    def steps_done(self, state: Floats) -> Integers:
        return state[:, STEP].astype(np.int64)

    def diverged(self, state: Floats) -> NDArray[np.bool_]:
        return state[:, STATUS] == DIVERGED

    def _unfinished(self, state: Floats) -> NDArray[np.bool_]:
        return (state[:, STEP] <= self._spec.descent.steps) & ~self.diverged(state)

    def advance(self, state: Floats, stop: Callable[[], bool] = lambda: False) -> Generator[Rows, None, None]:
        """Advance `state` (repeats, state_width) in place. At each yield it is a checkpoint for all rows."""
        todo = np.flatnonzero(self._unfinished(state))
        if len(todo) == 0:
            return
        test_values = max(1, self._testing.count * self._student.point_size)
        most_rows = max(1, min(_BUFFER_VALUES // (self._student.point_size + 1), _TEST_VALUES // test_values))
        # Where it can, a batch finishes in one go: whole starts are one stretch of the file.
        whole = most_rows // self._spec.recording.rows
        size = min(self._dynamics.batch_size, most_rows, max(whole, _STARTS_PER_THREAD * self.threads))
        with Team(self.threads, stop) as team, contextlib.suppress(Interrupted):
            self._dynamics.prepare(team)
            self._test_tiles = self._testing.as_tiles(team)
            for repeats in np.array_split(todo, -(-len(todo) // size)):
                batch = state[repeats]
                if (new := batch[:, STATUS] == NEW).any():
                    batch[new, POINT : POINT + self._student.point_size] = self._student.starts(repeats[new])
                    batch[new, STATUS] = MOVING
                self._dynamics.begin(batch)
                while self._unfinished(batch).any():
                    if stop():
                        return
                    rows = self._advance_batch(repeats, batch, most_rows // len(batch), team)
                    state[repeats] = batch
                    yield rows

    def _advance_batch(self, repeats: Integers, batch: Floats, most_rows: int, team: Team) -> Rows:
        recording, size = self._spec.recording, self._student.point_size
        first = recording.rows_before(self.steps_done(batch))
        wanted = np.where(self._unfinished(batch), np.minimum(recording.rows - first, most_rows), 0)
        places = np.arange(wanted.max())
        row = first[:, None] + places
        due = recording.steps(row)
        buffer = np.empty((*due.shape, size + 1))
        self._dynamics.advance(batch, due, wanted, buffer, team)
        filled = recording.rows_before(self.steps_done(batch)) - first
        filled, repeated = _repeat_resting(batch, due, filled, wanted, buffer)
        taken = places < filled[:, None]
        rows = buffer.reshape(-1, size + 1)
        if not taken.all():  # the copy would keep all but one core waiting
            rows = rows.compress(taken.ravel(), axis=0)
        return Rows(repeats.repeat(filled), row[taken], self._columns_of(rows, repeated[taken], team))

    def _columns_of(self, rows: Floats, repeated: NDArray[np.bool_], team: Team) -> dict[str, Floats]:
        """The recorded variables. A `repeated` row has the point of the one before, and so its losses."""
        values = self._student.split(rows[:, :-1]) | {self._dynamics.loss_name: rows[:, -1]}
        points, source = rows.compress(~repeated, axis=0)[:, :-1], np.cumsum(~repeated) - 1
        if self._testing.count:
            losses = self._student.sample_loss(points, self._test_tiles, self._testing.count, team)
            values["test_loss"] = losses[source]
        if self._spec.has_population_loss:
            values["population_loss"] = self._student.population_loss(points, self._teacher, team)[source]
        return values


def _repeat_resting(
    batch: Floats, due: Integers, filled: Integers, wanted: Integers, buffer: Floats
) -> tuple[Integers, NDArray[np.bool_]]:
    """Give the starts at rest their remaining rows. Returns the new counts, and the rows that repeat one."""
    resting = (batch[:, STATUS] == AT_REST) & (filled < wanted)
    behind = np.arange(due.shape[1]) - np.where(resting, filled, due.shape[1])[:, None]
    last_state = np.column_stack([batch[:, POINT : POINT + buffer.shape[2] - 1], batch[:, LAST_LOSS]])
    buffer[behind >= 0] = last_state.repeat((behind >= 0).sum(axis=1), axis=0)
    batch[resting, STEP] = due[resting, wanted[resting] - 1] + 1
    return np.where(resting, wanted, filled), behind > 0
