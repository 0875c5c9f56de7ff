"""One library's search for its fastest form. It lives in that library's process."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from bench.peers import update
from bench.peers.case import Case, Floats
from bench.peers.exact_activations import series_for
from bench.peers.library import Arrays, Constants, Form, Library, Problem, State, Step
from bench.runner import CREEPING_STEP, BenchFailure
from bench.timing import seconds_each

TOLERANCE = 1e-10
_TRIAL_SECONDS = 0.05
_TRIALS = 2


@cache
def _compiled(library: Library, form: Form, problem: Problem) -> Step:
    return library.compiled(partial(update.step, library, form, problem), form)


class Descent:
    """A case in one form, with its samples on the device."""

    def __init__(self, library: Library, case: Case, form: Form, batches: Callable[[int], Floats]) -> None:
        spec, put = case.spec, library.to_device
        self.form, self._library, self._case, self._batches = form, library, case, batches
        self._problem = problem = Problem.of(spec)
        self._advance = _compiled(library, form, problem)
        point = [self._arranged(self._grouped(part[0])) for part in case.trajectory]
        moments = tuple((put(0 * part), put(0 * part)) for part in point if problem.betas)
        self._start = State(tuple(map(put, point)), moments, put(np.zeros(())))
        weights, phase, outputs = case.teacher
        teacher = weights, np.hstack([phase, np.sin(phase), np.sin(math.pi / 2 - phase)]), outputs
        schedule = np.array(spec.descent.step_size), np.array(spec.descent.decay or math.inf)
        teacher, series = (put(self._arranged(a[None])) for a in teacher), tuple(map(put, series_for(case)))
        self._constants = Constants(*teacher, *map(put, schedule), series)
        self._creeping = self._constants._replace(step_size=put(np.array(CREEPING_STEP)))

        self._stored: Arrays = ()
        self._own: Callable[[], Arrays] = tuple
        if problem.mode == "population":
            return
        outline = self._laid_out(
            np.broadcast_to(0.0, (2 * spec.data.dim + 1 + spec.data.has_complex_labels, problem.count))
        )
        if problem.mode == "fresh":
            draw = library.normals(form, (form.stride, *outline[0].shape))
            self._own = lambda: (draw(),)
        elif problem.mini_batch:
            self._stored, indices = (put(batches(0).T),), self._as_fastneuron(0)
            self._own = lambda: indices
        elif case.checked:
            self._stored = tuple(library.placed(part, form) for part in self._laid_out(batches(0)))
        else:
            self._stored = tuple(library.normals(form, part.shape)() for part in outline)

    def _grouped(self, by_start: Floats) -> Floats:
        return by_start.reshape(-1, self.form.group, *by_start.shape[1:]) if self.form.group else by_start

    def _arranged(self, units: Floats) -> Floats:
        return units.swapaxes(-1, -3) if self._problem.mode == "population" else units

    def _laid_out(self, samples: Floats) -> tuple[Floats, Floats]:
        if self.form.chunk:
            samples = samples.reshape(len(samples), -1, self.form.chunk).transpose(1, 0, 2)
        x, y = np.split(samples, [2 * self._case.spec.data.dim], axis=-2)
        return x.mT if self.form.by_row else x, y

    def _as_fastneuron(self, first: int) -> Arrays:
        """The own samples of one call's steps."""
        steps = range(first, first + self.form.stride)
        if self._problem.mode == "fresh":
            batches = [self._laid_out(self._batches(step))[0] for step in steps]
            return (self._library.placed(np.stack(batches), self.form),)
        if self._problem.mini_batch:
            indices = [self._grouped(self._case.mini_batch(step)) for step in steps]
            return (self._library.to_device(np.stack(indices)),)
        return ()

    def check(self) -> None:
        """The code that is timed must follow fastneuron's trajectory, on fastneuron's samples."""
        state, library, steps = self._start, self._library, 2 * self.form.stride
        for first in (0, self.form.stride):
            state = self._advance(state, self._constants, self._stored, self._as_fastneuron(first))
        expected = (self._arranged(self._grouped(part[steps])) for part in self._case.trajectory)
        pairs = zip(map(library.to_host, state.point), expected, strict=True)
        error = np.max([np.abs(a - b).max() for a, b in pairs])
        if not error <= TOLERANCE:
            raise BenchFailure(
                f"{type(library).__name__} is {error:.1e} from fastneuron at step {steps}: {self.form}"
            )

    def run(self, calls: int) -> None:
        """With tiny steps, so that no start collapses into the slow subnormal numbers."""
        state = self._start
        for _ in range(calls):
            state = self._advance(state, self._creeping, self._stored, self._own())
        self._library.to_host(state.point[0])

    def seconds_a_step(self, at_least: float) -> float:
        return seconds_each(self.run, at_least) / self.form.stride


class Contender:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._best: Descent | None = None
        self._prepared: dict[Form, Descent] = {}

    def prepare(self, case: Case, most_forms: int | None) -> None:
        """For the next `tune`. It holds a copy of the samples for each form."""
        self._best, batches = None, cache(case.samples)
        self._prepared = {form: self._ready(case, form, batches) for form in self._forms(case)[:most_forms]}

    def tune(self, case: Case, most_forms: int | None) -> dict[str, float]:
        """Each form's seconds a step, fastest first. A form that does not fit on the device is left out."""
        prepared, self._prepared, self._best = self._prepared, {}, None
        times, batches = {}, cache(case.samples)

        def descent_in(form: Form) -> Descent:
            return prepared.get(form) or self._ready(case, form, batches)

        for form in self._forms(case)[:most_forms]:
            try:
                times[form] = _trial(descent_in(form), min(times.values(), default=math.inf))
            except Exception as error:
                if not self._library.is_out_of_memory(error):
                    raise
        if not times:
            raise BenchFailure(f"no form of {type(self._library).__name__} fits on the device")
        ranking = sorted(times, key=times.__getitem__)
        self._best = descent_in(ranking[0])
        return {form.describe(case.spec.data.mode): times[form] for form in ranking}

    def seconds_a_step(self, at_least: float) -> float:
        assert self._best, "tune comes first"
        return self._best.seconds_a_step(at_least)

    def _forms(self, case: Case) -> list[Form]:
        spec = case.spec
        fitted = (
            replace(
                form,
                chunk=form.chunk and update.piece_size(spec.data.samples, form.chunk),
                group=form.group and update.piece_size(spec.repeats, form.group),
            )
            for form in self._library.forms(spec)
        )
        return list(dict.fromkeys(fitted))

    def _ready(self, case: Case, form: Form, batches: Callable[[int], Floats]) -> Descent:
        descent = Descent(self._library, case, form, batches)
        if case.checked:
            descent.check()
        if not case.checked or case.spec.data.mode == "fresh":
            descent.run(2)  # compiles what the check has not
        return descent


def _trial(descent: Descent, to_beat: float) -> float:
    best = math.inf
    for _ in range(_TRIALS):
        best = min(best, descent.seconds_a_step(_TRIAL_SECONDS))
        if best > 2 * to_beat:
            break
    return best
