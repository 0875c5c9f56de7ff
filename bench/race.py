"""The peers on one spec, timed in turns with fastneuron."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import xarray

from bench.effort import Effort
from bench.peers import Case, Peer, started_peers
from bench.report import Row, duration, times
from bench.runner import StepTimer, moving_starts, timed_run
from bench.timing import Timer, best_of
from fastneuron.spec import Spec, load_spec

Seconds = dict[str, float]

RATIO = "over the fastest"  # the column

_RUNS_IN_A_ROW = 3
_LONG_SECONDS = 5  # a longer run is timed once


def _case_of(spec: Spec) -> Case:
    """The peers have no reduced form, so they make the full simulation."""
    if spec.data.reduced:
        return Case.of(load_spec(spec, {"data.reduced": False}), own_samples=True)
    return Case.of(spec)


@dataclass
class Race:
    peers: Mapping[str, Peer]
    effort: Effort
    _cases: dict[Spec, Case] = field(default_factory=dict)

    def warm(self, specs: Iterable[Spec]) -> None:
        """Compile for all of these at once: the peers for one spec, while fastneuron goes on to the next."""
        begun = []
        for spec in specs if self.peers else ():
            with suppress(Exception):  # It comes again, and is reported, when this spec is timed.
                case = self._cases[spec] = _case_of(spec)
                begun += [peer.prepare(case, self.effort.most_forms) for peer in self.peers.values()]
        wait(begun)

    def run(
        self, spec: Spec, others: Mapping[str, Timer], failures: dict[str, Exception] | None = None
    ) -> tuple[Seconds, Seconds]:
        """The best times of `others`, and each peer's best seconds a step.

        With `failures`, a peer that fails is put there, and the others go on.
        """
        tuned = self._tuned(self._cases.pop(spec, None) or _case_of(spec), failures)
        theirs = {name: partial(self.peers[name].seconds_a_step, self.effort.seconds) for name in tuned}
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
            """Several runs in a row, since the first finds the memory cold, and the peers are timed warm."""
            for _ in range(_RUNS_IN_A_ROW):
                if not runs or runs[0][0] < _LONG_SECONDS:
                    runs[:] = [min([*runs, timed_run(spec)], key=lambda run: run[0])]
            return runs[0][0]

        best, peers = self.run(spec, {"fastneuron": own})  # The peers' case also compiles the kernels.
        row = self.row(best["fastneuron"], {name: each * spec.descent.steps for name, each in peers.items()})
        moving, loss = moving_starts(runs[0][1]), runs[0][1]["population_loss"].isel(step=-1).median()
        return row | {
            "also": f"at the end {moving:,} of {spec.repeats:,} move; median loss {float(loss):.0e}"
        }

    def row(self, own: float | None, peers: Seconds | None = None) -> Row:
        return {
            "fastneuron": duration(own) if own else "",
            **{name: duration(peers[name]) if peers and name in peers else "" for name in self.peers},
            RATIO: times(min(peers.values()) / own) if own and peers else "",
        }

    def _tuned(self, case: Case, failures: dict[str, Exception] | None) -> dict[str, Seconds]:
        forms, tuned = self.effort.most_forms, {}
        prepared = {name: peer.prepare(case, forms) for name, peer in self.peers.items()}
        wait(prepared.values())
        for name, peer in self.peers.items():
            try:
                prepared[name].result()
                tuned[name] = peer.tune(case, forms)
            except Exception as error:
                if failures is None:
                    raise
                failures[name] = error
            for form, seconds in tuned.get(name, {}).items():
                logging.getLogger("bench").info("  %s: %s, with %s", name, duration(seconds), form)
        return tuned


@contextmanager
def started_race(effort: Effort) -> Iterator[Race]:
    with started_peers(effort.peers, all_forms=effort.all_forms) as peers:
        yield Race(peers, effort)
