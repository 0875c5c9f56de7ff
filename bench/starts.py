"""A start that converges. One that dies soon comes to rest, and its remaining steps would cost nothing."""

import numpy as np

import fastneuron
from bench.effort import Effort
from bench.runner import BenchFailure, Keys, timed_run
from fastneuron.spec import load_spec

_PILOT = {"repeats": 16, "descent.steps": 3000}
_MOST_PILOT_SAMPLES = {"fixed": 50_000, "fresh": 1000}


def from_converging_start(effort: Effort, keys: Keys) -> Keys:
    """A neuron's run from one start: the first of its seed's random ones that converges in a pilot run."""
    spec = effort.spec(keys)
    samples = min(spec.data.samples, _MOST_PILOT_SAMPLES[spec.data.mode])
    _, pilot = timed_run(load_spec(spec, _PILOT | {"data.samples": samples}))
    converged = np.flatnonzero(fastneuron.start_fates(pilot) == "converged")
    if not len(converged):
        raise BenchFailure(f"no start converged in the pilot of\n{spec.to_toml()}")
    start = pilot.isel(repeat=converged[0], step=0)
    return {**keys, **{f"student.{name}": start[name].values.tolist() for name in ("weights", "phase")}}
