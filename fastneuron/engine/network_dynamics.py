"""A network's descent on fixed or fresh samples or on the exact loss, on the CPU."""

from typing import Any

import numpy as np

from fastneuron.engine.contracts import POINT, Floats, Integers
from fastneuron.engine.memory import Budget
from fastneuron.engine.network_student import NetworkStudent
from fastneuron.engine.population import off_grid_step
from fastneuron.engine.rules import rule_of
from fastneuron.engine.samples import Samples
from fastneuron.engine.team import Team
from fastneuron.kernels.crew import make_crew
from fastneuron.kernels.network_descent import (
    FILLED,
    SIGNALS,
    Networks,
    SampleScratch,
    descend_networks,
)
from fastneuron.kernels.rule import MOVING, STATUS
from fastneuron.kernels.tiles import tiles_for
from fastneuron.spec import Spec

NETWORK_MEMO_SIZE = FILLED - POINT

_CHUNK_PRODUCTS = 2**16  # the least work that is worth a chunk: a few microseconds
_CHUNK_SAMPLES = 512  # and enough to outweigh merging its sums
_MOST_CHUNKS = 256
_PULLS_BYTES = 2**24
_BATCH_BYTES = 2**24


class NetworkDynamics:
    def __init__(self, spec: Spec, samples: Samples, threads: int, budget: Budget) -> None:
        self._student, self._samples = NetworkStudent(spec), samples
        self._rule, self._off_grid = rule_of(spec), off_grid_step(spec)
        self._exact = spec.data.mode == "population"
        self.loss_name = "mean_population_loss" if self._exact else "train_loss"

        size, width = self._student.point_size, self._student.width
        self.batch_size = max(threads, _BATCH_BYTES // (8 * size))
        # The chunks decide the rounding, so they depend on identity keys alone.
        work = samples.count * size // _CHUNK_PRODUCTS
        most = min(work, samples.count // _CHUNK_SAMPLES, _MOST_CHUNKS, _PULLS_BYTES // (8 * size))
        self._chunks = 1 if self._exact else 2 ** (max(1, most).bit_length() - 1)
        self._most_sharing = self._chunks
        if self._exact:
            self._most_sharing = max(1, min(tiles_for(width), width * size // _CHUNK_PRODUCTS))

        # A start's sums, its copy and its row; a thread's block, its gates and the scratch for pairs.
        start_bytes = 8 * size * (self._chunks + 3)
        thread_bytes = (self._student.block_tiles + 12) * (samples.tile_bytes + 2 * width)
        needed = min(threads, spec.repeats) * start_bytes + threads * thread_bytes
        budget.spend(needed, "its sums", "lower student.width or --threads")
        self.stored = samples.rows is not None or (
            spec.data.mode == "fixed" and samples.nbytes <= budget.left
        )

    def prepare(self, team: Team) -> None:
        self._tiles = self._samples.as_tiles(team) if self.stored else self._samples.empty_tiles(0)
        self._scratches = [self._scratch() for _ in range(team.size)]
        # With no starts this only compiles, here where a signal can interrupt it.
        none = np.zeros((0, 1), np.int64)
        state = np.zeros((0, POINT + self._student.point_size + NETWORK_MEMO_SIZE))
        networks = self._networks(state, none, none[:, 0], np.zeros((0, 1, 1)))
        descend_networks(*self._jobs(networks, np.zeros(0, np.int64), team)[0])

    def _scratch(self) -> tuple[Any, Any]:
        student, samples = self._student, self._samples
        if self._exact:
            return None, student.pair_scratch()
        block = samples.empty_tiles(student.block_tiles)
        return SampleScratch(self._tiles, samples.recipe, block, *student.gates_and_residuals()), None

    def begin(self, state: Floats) -> None:
        """The state holds everything."""

    def _networks(self, state: Floats, due: Integers, wanted: Integers, rows: Floats) -> Networks:
        head, points, memo = np.split(state, [POINT, -NETWORK_MEMO_SIZE], axis=1)
        progress = np.column_stack([head, memo, np.zeros(len(state)), wanted])
        units, teacher = self._student.units(points.copy()), self._samples.recipe.teacher
        return Networks(self._rule, teacher, units, progress, due, rows, self._off_grid)

    def _jobs(self, networks: Networks, roster: Integers, team: Team) -> list[tuple[Any, ...]]:
        """Each thread's arguments. A long pass takes one crew; otherwise each share of starts has its own."""
        crews = 1 if self._most_sharing >= 4 * team.size else max(1, min(team.size, len(roster)))
        jobs: list[tuple[Any, ...]] = []
        for starts in np.array_split(roster, crews):
            shared = np.zeros((self._chunks, *self._student.shape)), np.zeros(SIGNALS, np.int64)
            for crew in make_crew(min(team.size // crews, self._most_sharing), team.pace):
                jobs.append((crew, networks, starts, *self._scratches[len(jobs)], *shared))
        return jobs

    def advance(self, state: Floats, due: Integers, wanted: Integers, rows: Floats, team: Team) -> None:
        networks = self._networks(state, due, wanted, rows)
        roster = np.flatnonzero((state[:, STATUS] == MOVING) & (wanted > 0))
        team.run(lambda job: descend_networks(*job), self._jobs(networks, roster, team))
        head, memo, _ = np.split(networks.progress, [POINT, FILLED], axis=1)
        state[:] = np.hstack([head, networks.units.reshape(len(state), -1), memo])
