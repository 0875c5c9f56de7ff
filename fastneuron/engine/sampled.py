"""A neuron's descent on fixed or fresh samples, on the CPU."""

import numpy as np

from fastneuron.engine.contracts import POINT, Floats, Integers
from fastneuron.engine.memory import Budget
from fastneuron.engine.rules import rule_of
from fastneuron.engine.samples import Samples
from fastneuron.engine.team import Team
from fastneuron.engine.workspace import Workspace
from fastneuron.kernels.crew import Crew, make_crew
from fastneuron.kernels.descent import descend
from fastneuron.kernels.ensemble import LEVELS, START, Source
from fastneuron.kernels.neuron import POINT_EXTRAS
from fastneuron.kernels.rule import MOVING, STATUS
from fastneuron.spec import Spec

_SAVED_FIELDS = START.fields["unused"][1] // 8  # type: ignore[index]


def screening_memo_size(spec: Spec) -> int:
    """The counters and anchors; with screening off too, since that may change on resuming."""
    return _SAVED_FIELDS - POINT + LEVELS * (2 * spec.data.dim + POINT_EXTRAS)


class SampledDynamics:
    loss_name = "train_loss"

    def __init__(self, spec: Spec, samples: Samples, threads: int, budget: Budget) -> None:
        self._rule, self._samples = rule_of(spec), samples
        self._workspace = Workspace.plan(spec, samples, threads, budget)
        self._point_size = 2 * spec.data.dim + POINT_EXTRAS
        self.batch_size = self._workspace.starts

    def prepare(self, team: Team) -> None:
        workspace, samples = self._workspace, self._samples
        tiles = samples.as_tiles(team) if workspace.stored else samples.empty_tiles(0)
        self._source = Source(tiles, samples.recipe, workspace.chunk_tiles, workspace.shared)
        self._ensemble = workspace.ensemble(self._rule)
        self._scratches = [workspace.scratch() for _ in range(team.size)]
        # With no starts this only compiles, here where a signal can interrupt it.
        descend(make_crew(1, team.pace)[0], self._source, self._ensemble, self._scratches[0])

    def _paired(self, state: Floats) -> list[tuple[Floats, Floats]]:
        """Each part of the state, beside the view of the kernel's arrays that holds it."""
        count, size = len(state), self._point_size
        fields = self._ensemble.starts[:count].view(np.float64).reshape(count, -1)
        points = self._ensemble.vectors[:count, : LEVELS + 1, :size]
        pairs = [(state[:, :POINT], fields[:, :POINT]), (state[:, POINT : POINT + size], points[:, 0])]
        if self._workspace.list_tiles[0]:
            counters, *anchors = np.split(
                state[:, POINT + size :], _SAVED_FIELDS - POINT + size * np.arange(LEVELS), axis=1
            )
            pairs += [(counters, fields[:, POINT:_SAVED_FIELDS])]
            pairs += [(anchor, points[:, level]) for level, anchor in enumerate(anchors, 1)]
        return pairs

    def begin(self, state: Floats) -> None:
        starts, slots = self._ensemble.starts, self._ensemble.slots
        starts[:], slots[:] = 0, 0
        slots["samples"][:, 0], slots["chunks"][:, 0] = self._samples.count, self._workspace.chunks
        if not self._workspace.list_tiles[0]:
            state[:, POINT + self._point_size :] = 0  # anchors left by a screened run would go stale
        for saved, working in self._paired(state):
            working[:] = saved
        starts["density"][starts["density"] == 0] = 1

    def advance(self, state: Floats, due: Integers, wanted: Integers, rows: Floats, team: Team) -> None:
        ensemble = self._ensemble._replace(due=due, rows=rows)
        ensemble.slots["wanted"][: len(state)] = wanted
        ensemble.slots["filled"], ensemble.slots["waiting"] = 0, 0
        roster = np.flatnonzero((state[:, STATUS] == MOVING) & (wanted > 0))
        team.run(
            lambda job: descend(job[0], self._source, ensemble, job[1]),
            [
                (crew, scratch._replace(roster=starts.copy()))
                for (crew, starts), scratch in zip(self._crews(roster, team), self._scratches, strict=False)
            ],
        )
        for saved, working in self._paired(state):
            saved[roster] = working[roster]

    def _crews(self, roster: Integers, team: Team) -> list[tuple[Crew, Integers]]:
        """One crew for all starts; or, where a shared pass is too short to divide, a thread for each few."""
        chunks = self._workspace.chunks
        if self._workspace.shared and chunks < min(team.size, len(roster)):
            shares = np.array_split(roster, min(team.size, len(roster)))
            return [(make_crew(1, team.pace)[0], share) for share in shares]
        return [(crew, roster) for crew in make_crew(min(team.size, chunks * len(roster)), team.pace)]
