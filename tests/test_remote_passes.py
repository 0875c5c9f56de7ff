"""The round loop for passes made outside the kernel, in one process, against the loop that makes its own."""

import numpy as np
import pytest
from in_memory import simulate

from fastneuron.engine import simulation
from fastneuron.engine.sampled import remote

RUNS = {
    "screened": {"data.samples": 3_000_000, "descent.steps": 400, "repeats": 3},
    "fresh": {"data.mode": "fresh", "data.samples": 20_000, "descent.steps": 40, "repeats": 3},
}


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("threads", [1, 2])
def test_rounds_give_the_same_bits(name, threads, monkeypatch):
    keys, made = RUNS[name] | {"data.test_samples": 16}, []

    class Counted(remote.ThreadPasses):
        def make(self, waiting, pool):
            made.append(len(waiting))
            return super().make(waiting, pool)

    expected = simulate(keys)
    monkeypatch.setattr(simulation, "SampledSource", lambda *given: remote.RemoteSource(*given, Counted()))
    found = simulate(keys, threads)
    assert made
    for variable in ("weights", "phase", "train_loss"):
        np.testing.assert_array_equal(found[variable], expected[variable])
