"""The peers on one spec, timed in turns with fastneuron."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from bench.effort import Effort
from bench.peers import Case, Peer
from bench.report import Table
from bench.timing import Timer, best_of
from fastneuron.spec import Spec


@dataclass
class Race:
    peers: Mapping[str, Peer]
    effort: Effort
    _forms: list[dict[str, str]] = field(default_factory=list)

    def run(
        self, work: str, spec: Spec, own: Mapping[str, Timer]
    ) -> tuple[dict[str, float], dict[str, float]]:
        """The best times of `own`, and each peer's best seconds a step."""
        case = Case.of(spec)  # this also compiles fastneuron's kernels
        tuned = {name: peer.tune(case, self.effort.most_forms) for name, peer in self.peers.items()}
        self._forms.append({"work": work} | {name: next(iter(forms)) for name, forms in tuned.items()})
        theirs = {
            name: partial(peer.seconds_a_step, self.effort.seconds) for name, peer in self.peers.items()
        }
        best = best_of({**own, **theirs}, self.effort.rounds)
        return {name: best[name] for name in own}, {
            name: min(best[name], *forms.values()) for name, forms in tuned.items()
        }

    def forms_table(self) -> Table:
        return Table("Each peer's fastest form", self._forms)
