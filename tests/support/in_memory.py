"""Runs of the engine without a result file."""

from itertools import islice

import numpy as np
from numpy.lib.recfunctions import require_fields

from fastneuron.engine import Simulation
from fastneuron.engine.draws import Purpose
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled.samples import Samples
from fastneuron.spec import load_spec


class Run(dict):
    """Each variable as (repeat, row, …), NaN where no row came. It has `state`, `diverged` and `finished`."""


def simulate(keys, threads=2, earlier=None, stop=lambda: False, yields=None, device="cpu"):
    """Run, or carry on from an `earlier` run, until the end, a stop, or so many yields."""
    spec = load_spec({}, keys)
    simulation, shape = Simulation(spec, threads, device), (spec.repeats, spec.recording.rows)
    run = Run({name: np.full((*shape, *dims.values()), np.nan) for name, dims in simulation.columns.items()})
    run.state = np.zeros(spec.repeats, simulation.state_type)
    if earlier is not None:
        run.state[: len(earlier.state)] = require_fields(earlier.state, simulation.state_type)
        for name, values in earlier.items():
            run[name][: values.shape[0], : values.shape[1]] = values
    for rows in islice(simulation.advance(run.state, stop), yields):
        row = np.concatenate([first + np.arange(n) for first, n in zip(rows.first, rows.length, strict=True)])
        for name, values in rows.values.items():
            run[name][rows.repeat.repeat(rows.length), row] = values
    run.diverged = simulation.diverged(run.state)
    run.finished = (run.diverged | (simulation.steps_done(run.state) > spec.descent.steps)).all()
    return run


def simulate_with_stops(keys, monkeypatch, buffer_values):
    """The same run, begun anew again and again: between rows, and within kernels as the clock falls."""
    monkeypatch.setattr("fastneuron.engine.simulation._BUFFER_VALUES", buffer_values)
    monkeypatch.setattr("fastneuron.engine.pool.SLICE_SECONDS", 0.02)
    monkeypatch.setattr("fastneuron.engine.pool._POLL_SECONDS", 0.0005)
    run = None
    for stops in range(1000):
        answers = iter([False] * (1 + stops))
        run = simulate(keys, 2, run, lambda a=answers: next(a, True), yields=1 + stops // 4)
        if run.finished:
            assert stops > 1
            return run
    raise AssertionError("the run made no progress")


def assert_same_bits(first, second):
    """Two runs have the same variables, with equal and finite values."""
    assert first.keys() == second.keys()
    for name in first:
        assert np.isfinite(first[name]).all()
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def samples_of(keys, batch=0, purpose=Purpose.TRAINING):
    """The x and y that these keys stand for."""
    spec = load_spec({}, keys)
    samples = Samples.of(spec, purpose)
    with Pool(1) as pool:
        tiles = samples.as_tiles(pool, step=batch)
    rows = tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[: samples.count].astype(float)
    x, y = np.split(rows, [2 * spec.data.dim], axis=1)
    return x, y[:, 0] + 1j * y[:, 1] if spec.data.has_complex_labels else y[:, 0]


def orders_of(folder, samples, epochs, repeats, seed=0):
    """The (start, epoch, place) orders, read off a dead neuron's loss on batches of one numbered sample."""
    np.savez(folder / "numbered.npz", x=np.ones((samples, 2)), y=np.arange(samples))
    keys = {"data.file": str(folder / "numbered.npz"), "data.batch": 1, "student.weights": [0, 0]}
    keys |= {"seed": seed, "repeats": repeats, "descent.steps": samples * epochs - 1, "record.every": 1}
    return np.sqrt(2 * simulate(keys)["train_loss"]).astype(int).reshape(repeats, epochs, samples)
