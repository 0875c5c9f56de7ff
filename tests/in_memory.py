"""Runs of the engine without a result file."""

import numpy as np

from fastneuron.engine import Simulation
from fastneuron.engine.draws import Purpose
from fastneuron.engine.pool import Pool
from fastneuron.engine.sampled.samples import Samples
from fastneuron.spec import load_spec


def simulate(keys, threads=2, restart=False):
    """Each variable as (repeat, row, ...), and the final `state`. `restart` starts anew after every yield."""
    spec = load_spec({}, keys)
    simulation = Simulation(spec, threads)
    state = np.zeros(spec.repeats, simulation.state_type)
    shape = (spec.repeats, spec.recording.rows)
    result = {name: np.full((*shape, *dims.values()), np.nan) for name, dims in simulation.columns.items()}
    more, restarts = True, -1
    while more:
        more, restarts = False, restarts + 1
        for rows in Simulation(spec, threads).advance(state):
            for name, values in rows.values.items():
                result[name][rows.repeat, rows.row] = values
            if more := restart:
                break
    return result | {"state": state, "restarts": restarts, "diverged": simulation.diverged(state)}


def recorded(result):
    return {name: result[name] for name in result if name not in ("state", "restarts", "diverged")}


def samples_of(keys, batch=0, purpose=Purpose.TRAINING):
    """The x and y that these keys stand for."""
    spec = load_spec({}, keys)
    samples = Samples.of(spec, purpose)
    with Pool(1) as pool:
        tiles = samples.as_tiles(pool, step=batch)
    rows = tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[: samples.count].astype(float)
    return rows[:, :-1], rows[:, -1]
