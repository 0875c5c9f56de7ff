"""The peers on one spec, timed in turns with fastneuron."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import xarray

from bench.effort import Effort
from bench.peers import Case, Peer, started_peers
from bench.report import Row, duration, times
from bench.runner import StepTimer, moving_starts, timed_run
from bench.timing import Timer, best_of
from fastneuron.spec import Spec

Seconds = dict[str, float]

_LONG_SECONDS = 5  # a longer run is timed once


@dataclass
class Race:
    peers: Mapping[str, Peer]
    effort: Effort

    def run(self, spec: Spec, others: Mapping[str, Timer]) -> tuple[Seconds, Seconds]:
        """The best times of `others`, and each peer's best seconds a step."""
        case, forms = Case.of(spec), self.effort.most_forms  # this also compiles fastneuron's kernels
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda peer: peer.prepare(case, forms), self.peers.values()))
        tuned = {name: peer.tune(case, forms) for name, peer in self.peers.items()}
        for name, trials in tuned.items():
            for form, seconds in trials.items():
                logging.getLogger("bench").info("  %s: %s, with %s", name, duration(seconds), form)
        theirs = {
            name: partial(peer.seconds_a_step, self.effort.seconds) for name, peer in self.peers.items()
        }
        best = best_of({**others, **theirs}, self.effort.rounds)
        return {name: best[name] for name in others}, {
            name: min(best[name], *trials.values()) for name, trials in tuned.items()
        }

    def a_step(self, spec: Spec, **limits: Timer) -> tuple[Row, Seconds]:
        """Also gives the seconds of fastneuron's step, and those of the machine's `limits`."""
        own = StepTimer(spec, self.effort.seconds)
        best, peers = self.run(spec, {"fastneuron": own, **limits})
        return self.row(own.seconds, peers), best | {"fastneuron": own.seconds}

    def whole_run(self, spec: Spec) -> Row:
        runs: list[tuple[float, xarray.Dataset]] = []

        def own() -> float:
            if not runs or runs[0][0] < _LONG_SECONDS:
                runs[:] = [timed_run(spec)]
            return runs[0][0]

        best, peers = self.run(spec, {"fastneuron": own})
        row = self.row(best["fastneuron"], {name: each * spec.descent.steps for name, each in peers.items()})
        moving, loss = moving_starts(runs[0][1]), runs[0][1]["population_loss"].isel(step=-1).median()
        return row | {
            "also": f"at the end {moving:,} of {spec.repeats:,} move; median loss {float(loss):.0e}"
        }

    def row(self, own: float, peers: Seconds | None = None) -> Row:
        return {
            "fastneuron": duration(own),
            **{name: duration(peers[name]) if peers else "" for name in self.peers},
            "over the fastest": times(min(peers.values()) / own) if peers else "",
        }


@contextmanager
def started_race(effort: Effort) -> Iterator[Race]:
    with started_peers(effort.peers) as peers:
        yield Race(peers, effort)
