"""One library's search for its fastest form. It lives in that library's process."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np
from numpy.typing import NDArray

from bench.peers import update
from bench.peers.activations import HALF_PI, Sectored
from bench.peers.case import TOLERANCE, Case, Floats, Units, distance
from bench.peers.exact_tables import scaled, tables_for
from bench.peers.library import Array, Arrays, Form, Library
from bench.peers.problem import Constants, Problem
from bench.runner import BenchFailure, creeping_step
from bench.timing import seconds_each
from fastneuron.spec.facts import input_scales

_TRIAL_SECONDS = 0.04
_TRIALS = 2

_MOST_CALLS = 1024  # whose mini-batches differ


@cache
def _compiled(library: Library, form: Form, problem: Problem) -> Callable[..., Arrays]:
    return library.compiled(partial(update.steps, library, form, problem), form)


def piece_size(count: int, most: int) -> int:
    """The largest divisor of `count` up to `most`."""
    return next(size for size in range(min(most, count), 0, -1) if count % size == 0)


class Task:
    """What all forms of a case share."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.problem, self.tables = tables_for(case, Problem.of(case))

    @cached_property
    def stored(self) -> Floats:
        return self.case.stored()

    def fitted(self, form: Form) -> Form:
        """With pieces that divide the samples or the starts, and as many cores as share them evenly."""
        problem = self.problem
        count = problem.batch if form.chunk else problem.starts
        cores = piece_size(count, form.cores)
        size = piece_size(count // cores, max(1, (form.chunk or form.group) * form.cores // cores))
        chunk, group = form.chunk and size, form.group and size
        if group == problem.starts or (problem.mode == "fresh" and problem.own_samples):
            group = 0
        by_row = form.by_row or problem.mode == "mini-batch"
        stride, cores = min(form.stride, problem.stride), cores if chunk or group else 1
        return replace(form, by_row=by_row, chunk=chunk, group=group, cores=cores, stride=stride)


class Descent:
    """A case in one form, with its samples on the device."""

    def __init__(self, library: Library, task: Task, form: Form) -> None:
        self.form, self._library, self._case, self._problem = form, library, task.case, task.problem
        self._advance = _compiled(library, replace(form, generator=""), task.problem)
        self._chunk_axis, self._group_axis = -4 if form.chunk else None, 0 if form.group else None
        self._constants, self._stored = self._constants_of(task), self._stored_samples(task)
        self._state = self._start()
        spec = task.case.spec
        tiny = spec.changed({"descent.step_size": creeping_step(spec)})
        self._creeping = self._placed(update.step_table(tiny, task.problem, 0, form.stride))
        self._indices = itertools.cycle(self._epoch_of_indices())
        self._draws = [
            library.draws(form, block.shape, uniform, self._chunk_axis)
            for block, uniform in zip(
                self._fresh(slice(form.stride)), (task.problem.is_uniform, False), strict=False
            )
        ]

    def check(self) -> None:
        """The code that is timed must follow fastneuron's steps, on fastneuron's samples."""
        case, library, state = self._case, self._library, self._start()
        for first in range(0, case.steps, self.form.stride):
            state = self._advance(state, self._constants, self._stored, self._as_fastneuron(first))
        error = distance(map(library.to_host, state[: len(case.end)]), self._arranged(case.end))
        if not error <= TOLERANCE:
            name, form = type(library).__name__, self.form.describe(self._problem)
            raise BenchFailure(f"{name} is {error:.1e} from fastneuron at step {case.steps}, with {form}")

    def run(self, calls: int) -> None:
        """With tiny steps, so that no start collapses into the slow subnormal numbers."""
        fresh = zip(*(draws(calls) for draws in self._draws), strict=True)
        state, constants, stored, table = self._state, self._constants, self._stored, self._creeping
        for own in fresh if self._draws else itertools.islice(self._indices, calls):
            state = self._advance(state, constants, stored, (table, *own))
            if self.form.chunk:  # Queued calls can deadlock where JAX's cores add up their chunks.
                self._library.wait(state[0])
        self._state = state
        self._library.wait(state[0])

    def seconds_a_step(self, at_least: float) -> float:
        return seconds_each(self.run, at_least) / self.form.stride

    def _placed(self, array: Floats, axis: int | None = None) -> Array:
        return self._library.placed(array, self.form, axis)

    def _grouped(self, by_start: Floats) -> Floats:
        return by_start.reshape(-1, self.form.group, *by_start.shape[1:]) if self.form.group else by_start

    def _arranged(self, units: Units) -> list[Floats]:
        units = units._replace(bias=units.bias[..., : self._problem.student.sigma.lines])
        return [part.swapaxes(-1, -3) if self._problem.exact else part for part in map(self._grouped, units)]

    def _start(self) -> Arrays:
        point, problem = self._arranged(self._case.start), self._problem
        moments = [0 * point[place] for place in problem.learned for _ in range(problem.optimizer.moments)]
        return tuple(self._placed(part, self._group_axis) for part in point + moments)

    def _constants_of(self, task: Task) -> Constants:
        teacher, scales, problem = task.case.teacher, input_scales(task.case.spec)[:, None], task.problem
        if problem.teacher and isinstance(problem.teacher.sigma, Sectored) and not problem.exact:
            teacher = teacher._replace(
                parameter=np.sin(np.dstack([teacher.parameter, HALF_PI - teacher.parameter]))
            )
        if problem.exact:
            teacher, scales = scaled(task.case, teacher), scales[..., None]
        return Constants(
            Units(*map(self._placed, teacher)), self._placed(scales), tuple(map(self._placed, task.tables))
        )

    def _laid_out(self, rows: Floats, are_inputs: bool) -> Floats:
        """From (..., start, ·, n) to this form's layout, whose chunks come before the starts."""
        if self.form.chunk:
            rows = np.moveaxis(rows.reshape(*rows.shape[:-1], -1, self.form.chunk), -2, -4)
        return rows.mT if are_inputs and self.form.by_row else rows

    def _stored_samples(self, task: Task) -> Arrays:
        problem, form, inputs = task.problem, self.form, 2 * task.problem.dim
        if problem.mode in ("population", "fresh"):
            return ()
        if task.case.end is None:
            shapes = (
                self._laid_out(np.broadcast_to(0.0, (1, n, problem.batch)), n > 1).shape for n in (inputs, 1)
            )
            return tuple(
                next(self._library.draws(form, shape, False, self._chunk_axis)(1)) for shape in shapes
            )
        # A matrix product would have to widen float32 samples at every step.
        is_fused = "matmul" not in (form.dots, form.sums) and form.sums != "in place"
        samples = task.stored if is_fused else task.stored.astype(np.float64, copy=False)
        x, y = samples[:inputs], samples[inputs:]
        if problem.mode == "mini-batch":
            return tuple(self._placed(table.T) for table in ([samples] if problem.is_narrow else [x, y]))
        return tuple(self._placed(self._laid_out(part[None], part is x), self._chunk_axis) for part in (x, y))

    def _fresh(self, steps: slice) -> list[Floats]:
        """fastneuron's inputs and any noise at these steps, with a copy for each start that has its own."""
        owners = self._problem.starts if self._problem.own_samples else 1
        blocks = [block[steps, None].repeat(owners, 1) for block in self._case.drawn]
        return [self._laid_out(block, block is blocks[0]) for block in blocks]

    def _placed_indices(self, indices: NDArray[np.int64]) -> Array:
        return self._placed(self._grouped(indices.swapaxes(0, 1)).swapaxes(-2, -3), self._group_axis)

    def _epoch_of_indices(self) -> list[Arrays]:
        """Those of enough calls to visit about all samples. One call's samples would stay in the cache."""
        if self._case.indices is None:
            return [()]
        first, count = self._case.indices[: self.form.stride], self._case.spec.data.samples
        shifts = np.random.default_rng(0).integers(count, size=min(2 * count // first.size + 1, _MOST_CALLS))
        return [(self._placed_indices((first + shift) % count),) for shift in shifts]

    def _as_fastneuron(self, first: int) -> Arrays:
        """The own arrays of the call that begins at this step."""
        case, stride = self._case, self.form.stride
        steps, table = (
            slice(first, first + stride),
            self._placed(update.step_table(case.spec, self._problem, first, stride)),
        )
        if case.indices is not None:
            return table, self._placed_indices(case.indices[steps])
        return table, *(self._placed(block, self._chunk_axis) for block in self._fresh(steps))


class Contender:
    def __init__(self, library: Library, all_forms: bool) -> None:
        self._library, self._all_forms = library, all_forms
        self._best: Descent | None = None
        self._prepared: tuple[Task, dict[Form, Descent]] | None = None

    def prepare(self, case: Case, most_forms: int | None) -> None:
        """For the next `tune`. It holds a copy of the samples for each form."""
        self._best = self._prepared = None
        task = Task(case)
        self._prepared = task, {form: self._ready(task, form) for form in self._forms(task)[:most_forms]}

    def tune(self, case: Case, most_forms: int | None) -> dict[str, float]:
        """Each form's seconds a step, fastest first. A form that does not fit on the device is left out."""
        (task, prepared), self._prepared, self._best = self._prepared or (Task(case), {}), None, None
        times = {}

        def descent_in(form: Form) -> Descent:
            return prepared.get(form) or self._ready(task, form)

        for form in self._forms(task)[:most_forms]:
            try:
                times[form] = _trial(descent_in(form), min(times.values(), default=math.inf))
            except Exception as error:
                if not self._library.is_out_of_memory(error):
                    raise
        if not times:
            raise BenchFailure(f"no form of {type(self._library).__name__} fits on the device")
        ranking = sorted(times, key=times.__getitem__)
        self._best = descent_in(ranking[0])
        usual = set(map(task.fitted, self._library.forms(task.problem)))
        return {
            form.describe(task.problem) + " (not usual)" * (form not in usual): times[form]
            for form in ranking
        }

    def seconds_a_step(self, at_least: float) -> float:
        assert self._best, "tune comes first"
        return self._best.seconds_a_step(at_least)

    def _forms(self, task: Task) -> list[Form]:
        library, problem = self._library, task.problem
        forms = [*library.forms(problem), *(library.other_forms(problem) if self._all_forms else ())]
        return list(dict.fromkeys(map(task.fitted, forms)))

    def _ready(self, task: Task, form: Form) -> Descent:
        descent = Descent(self._library, task, form)
        if task.case.end is not None:
            descent.check()
        descent.run(2)  # This compiles what the check has not.
        return descent


def _trial(descent: Descent, to_beat: float) -> float:
    best = math.inf
    for _ in range(_TRIALS):
        best = min(best, descent.seconds_a_step(_TRIAL_SECONDS))
        if best > 1.5 * to_beat:
            break
    return best
