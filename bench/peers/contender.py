"""One library's search for its fastest form. It lives in that library's process."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from bench.peers import update
from bench.peers.case import Case, Floats
from bench.peers.library import Arrays, Constants, Form, Library, State
from bench.runner import BenchFailure
from bench.timing import seconds_each

TOLERANCE = 1e-10
_TRIAL_SECONDS = 0.05
_TRIALS = 3


class Descent:
    """A case in one form, with its samples on the device."""

    def __init__(self, library: Library, case: Case, form: Form, batches: Callable[[int], Floats]) -> None:
        spec, put = case.spec, library.to_device
        self.form, self._library, self._case, self._batches = form, library, case, batches
        mode, count = spec.data.mode, spec.data.samples
        self._advance = library.compiled(
            partial(update.step, library, form, mode, count), form, mode == "fresh"
        )
        start, teacher = case.trajectory[0], case.teacher[None]
        self._start = State(
            *map(put, (self._arranged(start[:, :-1]), self._arranged(start[:, -1:]), np.zeros(())))
        )
        schedule = (np.array(spec.descent.step_size), np.array(spec.descent.decay or math.inf))
        phase = case.teacher[-1]
        edge = np.array([[phase, math.sin(phase), math.sin(math.pi / 2 - phase)]])
        self._constants = Constants(*map(put, (teacher[:, :-1], edge, *schedule)))

        self._samples: Callable[[], Arrays] = tuple
        if mode != "population":
            outline = self._laid_out(np.broadcast_to(0.0, (2 * spec.data.dim + 1, count)))
        if mode == "fresh":
            draw = library.normals(form, (form.stride, *outline[0].shape))
            self._samples = lambda: (draw(),)
        elif mode == "fixed":
            if case.checked:
                stored = tuple(library.placed(part, form) for part in self._laid_out(batches(0)))
            else:
                stored = tuple(library.normals(form, part.shape)() for part in outline)
            self._samples = lambda: stored

    def _arranged(self, by_start: Floats) -> Floats:
        if self.form.group:
            by_start = by_start.reshape(-1, self.form.group, by_start.shape[-1])
        return by_start.mT if self._case.spec.data.mode == "population" else by_start

    def _laid_out(self, samples: Floats) -> tuple[Floats, Floats]:
        if self.form.chunk:
            samples = samples.reshape(len(samples), -1, self.form.chunk).transpose(1, 0, 2)
        x, y = samples[..., :-1, :], samples[..., -1:, :]
        return x.mT if self.form.by_row else x, y

    def check(self) -> None:
        """The code that is timed must follow fastneuron's trajectory, on fastneuron's samples."""
        state, stride, library = self._start, self.form.stride, self._library
        steps = 2 * stride
        for first in range(0, steps, stride):
            if self._case.spec.data.mode == "fresh":
                batches = [self._laid_out(self._batches(first + index))[0] for index in range(stride)]
                samples = (library.placed(np.stack(batches), self.form),)
            else:
                samples = self._samples()
            state = self._advance(state, self._constants, samples)
        expected = map(self._arranged, np.hsplit(self._case.trajectory[steps], [-1]))
        error = np.max(
            [np.abs(library.to_host(a) - b).max() for a, b in zip(state[:2], expected, strict=True)]
        )
        if not error <= TOLERANCE:
            raise BenchFailure(
                f"{type(library).__name__} is {error:.1e} from fastneuron at step {steps}: {self.form}"
            )

    def run(self, calls: int) -> None:
        state = self._start
        for _ in range(calls):
            state = self._advance(state, self._constants, self._samples())
        self._library.to_host(state.phase)

    def seconds_a_step(self, at_least: float) -> float:
        return seconds_each(self.run, at_least) / self.form.stride


class Contender:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._best: Descent | None = None
        self._winners: dict[object, Form] = {}

    def tune(self, case: Case, most_forms: int | None) -> dict[str, float]:
        """Each form's seconds a step, fastest first. A form that does not fit on the device is left out."""
        self._best, times, batches = None, {}, lru_cache(None)(case.samples)
        data = case.spec.data
        shape = (data.mode, data.dim, data.samples, case.spec.repeats)  # all that a form's speed depends on
        for form in [self._winners[shape]] if shape in self._winners else self._forms(case)[:most_forms]:
            try:
                times[form] = self._trial(case, form, batches, min(times.values(), default=math.inf))
            except Exception as error:
                if not self._library.is_out_of_memory(error):
                    raise
        if not times:
            raise BenchFailure(f"no form of {type(self._library).__name__} fits on the device")
        ranking = sorted(times, key=times.__getitem__)
        self._winners[shape] = ranking[0]
        self._best = Descent(self._library, case, ranking[0], batches)  # one copy of the samples at a time
        self._best.run(2)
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

    def _trial(self, case: Case, form: Form, batches: Callable[[int], Floats], to_beat: float) -> float:
        descent = Descent(self._library, case, form, batches)
        if case.checked:
            descent.check()
        if not case.checked or case.spec.data.mode == "fresh":
            descent.run(2)  # compiles what the check has not
        best = math.inf
        for _ in range(_TRIALS):
            best = min(best, descent.seconds_a_step(_TRIAL_SECONDS))
            if best > 2 * to_beat:
                break
        return best
