"""The README's preset as a user runs it, with its random starts, over many seeds."""

import logging
from collections.abc import Iterator
from statistics import median

from bench.effort import Effort
from bench.race import started_race
from bench.report import Row, Table, duration, times
from bench.runner import timed_run
from fastneuron.spec import load_spec

PRESET, SEEDS = "complex-learns-real", 40


def _rows(effort: Effort) -> Iterator[Row]:
    spec, seconds = effort.spec(load_spec(PRESET).settings()), {}
    with started_race(effort) as race:
        _, a_step = race.run(spec, {})
    for seed in range(2 if effort.quick else SEEDS):
        seconds[seed] = timed_run(load_spec(spec, {"seed": seed}))[0]
        logging.getLogger("bench").info("  seed %d: %s", seed, duration(seconds[seed]))
    peers = {name: each * spec.descent.steps for name, each in a_step.items()}
    middle, worst = median(seconds.values()), max(seconds, key=seconds.__getitem__)
    for work, own in {
        f"the median of {len(seconds)}": middle,
        f"the worst, seed {worst}": seconds[worst],
    }.items():
        yield {"seeds": work} | race.row(own, peers) | {"over the median": times(own / middle)}


def tables(effort: Effort) -> Iterator[Table]:
    if effort.wants(f"headline: {PRESET}"):
        yield Table(
            f"The preset `{PRESET}`",
            _rows(effort),
            "Each seed is timed once. A peer's time is extrapolated from its time a step on all the starts.",
        )
