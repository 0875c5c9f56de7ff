"""A step that reads every sample, beside the peers and the machine's read bandwidth."""

import math
from collections.abc import Iterator

import numpy as np

from bench.bandwidth import read_timer
from bench.effort import Effort
from bench.peers import started_peers
from bench.race import Race
from bench.report import Table, count, duration, figure, times, verdict
from bench.runner import BenchFailure, timed_run
from bench.starts import from_converging_start
from fastneuron.spec import Spec, load_spec

# d, n, and enough steps for the passes to take far longer than making the samples
SIZES = [(1, 4e6, 1000), (1, 1.6e7, 250), (5, 2e6, 500), (32, 1e6, 200), (1, 7000, 200_000)]
LEAST_RATIO = 3
BANDWIDTH_AIM = 0.8
_HORIZON = 100  # the most for step size × steps, so that the start is still moving at the end


def tables(effort: Effort) -> Iterator[Table]:
    with started_peers() as peers:
        race = Race(peers, effort)
        rows = [_row(race, effort.sized(_spec(*size))) for size in SIZES]
    yield Table(
        "Full passes: time a step",
        rows,
        "The read bandwidth is the best of several all-core kernels that only sum as many bytes as the "
        "samples hold. Where those fit in a cache it is that cache's, and the aim is not meant for it.",
    )
    yield race.forms_table()


def _spec(dim: int, samples: float, steps: int) -> Spec:
    descent = {"steps": steps, "step_size": min(0.1, _HORIZON / steps), "screening": False}
    return load_spec({"data": {"dim": dim, "samples": samples}, "descent": descent})


def _row(race: Race, spec: Spec) -> dict[str, str]:
    spec, data = from_converging_start(spec), spec.data
    work, size = f"d = {data.dim}, n = {count(data.samples)}", 8 * (2 * data.dim + 1) * data.samples
    one_step = load_spec(spec, {"descent.steps": 1})
    timers = {
        "all steps": lambda: _seconds_while_moving(spec),
        "one step": lambda: timed_run(one_step)[0],
        "read": read_timer(size, race.effort.seconds / 4),
    }
    own, peers = race.run(work, spec, timers)
    step = own["all steps"] - own["one step"]
    step = step / (spec.descent.steps - 1) if step > 0 else math.nan
    ratio, share = min(peers.values()) / step, own["read"] / step
    return {
        "work": work,
        "fastneuron": duration(step),
        **{name: duration(seconds) for name, seconds in peers.items()},
        "over the fastest peer": times(ratio),
        "target": verdict(f"{LEAST_RATIO}×", ratio >= LEAST_RATIO),
        "GB/s": figure(size / step / 1e9),
        "read bandwidth, GB/s": figure(size / own["read"] / 1e9),
        "share": f"{share:.0%}",
        "aim": verdict(f"{BANDWIDTH_AIM:.0%}", share >= BANDWIDTH_AIM),
    }


def _seconds_while_moving(spec: Spec) -> float:
    seconds, result = timed_run(spec)
    before, last = result["weights"].isel(repeat=0, step=[-2, -1]).transpose("step", ...).values
    if np.array_equal(before, last) or not np.isfinite(last).all():
        raise BenchFailure("the start stopped before its last step, so some passes were never made")
    return seconds
