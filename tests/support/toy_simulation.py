"""A quick stand-in for the engine, so that the store's tests decide exactly when rows arrive."""

import hashlib
from types import SimpleNamespace

import numpy as np
import pytest

import fastneuron.engine
from fastneuron import single_run
from fastneuron.sample_file import digest_of
from fastneuron.spec import load_spec
from fastneuron.store import read_result
from fastneuron.sweep.grid import run_or_sweep


class ToySimulation:
    """Each start iterates a chaotic map, so that any slip in its state shows. Start 2 diverges at step 7."""

    state_type = np.dtype([("step", "f8"), ("diverged", "f8"), ("iterate", "f8")])
    threads = 1
    ranks = SimpleNamespace(size=1)
    device_name = "toy"
    steps_per_batch = 5

    def __init__(self, spec, threads=None, device="cpu"):
        self.spec = spec
        self.data_digest = spec.data.file and digest_of(spec.data.file)
        inputs = {"input": 2 * spec.data.dim}
        self.constants = {"teacher_weights": (("input",), np.arange(2.0 * spec.data.dim) + spec.seed % 7)}
        self.columns = {"weights": inputs, "train_loss": {}}
        if spec.student.kind == "complex":
            self.columns["phase"] = {}
            self.constants["teacher_phase"] = (), np.array(0.5)
        if spec.student.kind == "network":
            self.columns["weights"] = {"unit": spec.student.width, **inputs}

    @staticmethod
    def before_batch(number):
        """A place for a test to act in the middle of a run."""

    def steps_done(self, state):
        return state["step"].astype(np.int64)

    def completed(self, values):
        return values

    def diverged(self, state):
        return state["diverged"] > 0

    def advance(self, state, stop):
        recording = self.spec.recording
        row_of = {step: row for row, step in enumerate(recording.steps(np.arange(recording.rows)))}
        number = 0
        while len(live := np.flatnonzero((state["step"] <= recording.last_step) & ~self.diverged(state))):
            if stop():
                return
            self.before_batch(number)
            number += 1
            found = [row for repeat in live for row in self._step(repeat, state[repeat], row_of)]
            repeat, row, value = np.reshape(found, (-1, 3)).T
            values = {
                name: np.multiply.outer(value, np.arange(np.prod(shape)).reshape(shape) + len(name))
                for name, axes in self.columns.items()
                for shape in [tuple(axes.values())]
            }
            moved, places, length = np.unique(repeat.astype(np.int64), return_index=True, return_counts=True)
            yield SimpleNamespace(
                repeat=moved, first=row[places].astype(np.int64), length=length, values=values
            )

    def _step(self, repeat, start, row_of):
        """Advance one start through a batch, and yield its number, row and value at each recorded step."""
        first = int(start["step"])
        for step in range(first, min(first + self.steps_per_batch + repeat % 2, self.spec.descent.steps + 1)):
            if (repeat, step) == (2, 7):
                start["diverged"] = 1
                return
            start["iterate"] = (
                3.9 * start["iterate"] * (1 - start["iterate"])
                if step
                else 1 / (3 + repeat + self.spec.seed % 97)
            )
            start["step"] = step + 1
            if step in row_of:
                yield repeat, row_of[step], start["iterate"]


@pytest.fixture
def toy(monkeypatch):
    """Runs use a fresh subclass of ToySimulation, and commit after every batch."""
    simulation = type("Toy", (ToySimulation,), {})
    monkeypatch.setattr(fastneuron.engine, "Simulation", simulation)
    for name in ("FIRST_COMMIT_SECONDS", "COMMIT_SECONDS", "SLOWEST_COMMIT_SECONDS", "SHOW_SECONDS"):
        monkeypatch.setattr(single_run, name, 0)
    return simulation


def toy_spec(steps=13, repeats=3, **keys):
    """A spec with these keys, in which `__` stands for a dot.

    By default its last step lies between the evenly recorded ones, so that extending has to drop that row.
    """
    base = {"descent.steps": steps, "repeats": repeats, "record.every": 2}
    return load_spec({}, base | {key.replace("__", "."): value for key, value in keys.items()})


def at_batch(wanted, action):
    """A `before_batch` that calls `action` before the batch of rows with this number."""
    return staticmethod(lambda number: action() if number == wanted else None)


def assert_same_run(path, other):
    one, two = read_result(path), read_result(other)
    assert (one.dimensions, one.attrs["spec"]) == (two.dimensions, two.attrs["spec"])
    for name in one.arrays:
        np.testing.assert_array_equal(one[name], two[name], err_msg=name, strict=True)


def contents(folder):
    """A digest of every file below a folder, hidden ones too."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def toy_sweep(folder, lists, run=None, **keys):
    """A sweep's folder in which the cells numbered in `run`, by default all, are done."""
    source = {"repeats": 3, "descent": {"steps": 13}, "record": {"every": 2}, "sweep": lists}
    sweep = run_or_sweep(source, {key.replace("__", "."): value for key, value in keys.items()}, folder)
    sweep.write()
    for number in range(len(sweep.cells)) if run is None else run:
        single_run.run_single(sweep.cells[number].spec, sweep.cells[number].file)
    return sweep
