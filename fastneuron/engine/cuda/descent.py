"""A neuron's descent on the GPU: the launches that advance a batch of starts."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from fastneuron.engine.contracts import POINT, Floats, Integers
from fastneuron.engine.cuda_plan import Plan
from fastneuron.engine.cuda_samples import source_of
from fastneuron.engine.team import SLICE_SECONDS, Team
from fastneuron.kernels.cuda import device
from fastneuron.kernels.cuda.descent import descent_kernels
from fastneuron.kernels.cuda.stepping import FILLED, MARKS, WANTED, Ensemble
from fastneuron.kernels.neuron import POINT_EXTRAS
from fastneuron.kernels.rule import MOVING, STATUS, STEP, Rule

_BURST_SECONDS = 0.05  # of steps queued at once; a stop waits for no more
_BURST_GROWTH = 4


class DeviceDescent:
    """Making one compiles, and puts the samples on the GPU."""

    def __init__(self, rule: Rule, plan: Plan, team: Team) -> None:
        self._rule, self._plan = rule, plan
        self._source = source_of(plan, team)
        self._kernels = descent_kernels(plan.layout, plan.samples.dtype, plan.stored)

    def advance(self, state: Floats, due: Integers, wanted: Integers, rows: Floats, team: Team) -> None:
        """As `Dynamics.advance`. The host queues steps in bursts, and between them only watches progress."""
        points = state[:, POINT : POINT + 2 * self._plan.layout.dim + POINT_EXTRAS]
        marks = np.zeros((len(state), MARKS))
        marks[:, :POINT], marks[:, WANTED] = state[:, :POINT], wanted
        ensemble = Ensemble(
            marks=device.upload(marks),
            points=device.upload(points.copy(order="C")),
            partials=device.empty((len(state), points.shape[1] + 1, self._plan.chunks)),
            due=device.upload(due.copy(order="C")),
            rows=device.empty(rows.shape),
        )
        queue = self._queuer(ensemble, team)
        last_due = due[np.arange(len(due)), wanted - 1]
        burst, pause_at = 1, time.monotonic() + SLICE_SECONDS
        while (active := (marks[:, STATUS] == MOVING) & (marks[:, FILLED] < marks[:, WANTED])).any():
            began = time.monotonic()
            queue(min(burst, int((last_due + 1 - marks[:, STEP])[active].max())))
            marks = ensemble.marks.copy_to_host()
            now = time.monotonic()
            if team.stop() or now > pause_at:
                break
            burst = max(1, int(burst * min(_BURST_GROWTH, _BURST_SECONDS / (now - began))))
        state[:, :POINT], points[:] = marks[:, :POINT], ensemble.points.copy_to_host()
        rows[:] = ensemble.rows.copy_to_host()

    def _queuer(self, ensemble: Ensemble, team: Team) -> Callable[[int], None]:
        """A function that queues so many steps. After a stop it may drop a pass, which changes no start."""
        rule, plan, kernels = self._rule, self._plan, self._kernels
        starts, threads, arguments = len(ensemble.marks), plan.layout.threads, (rule, self._source, ensemble)
        if plan.is_one_chunk:
            return partial(device.launcher(kernels.run_alone, starts, threads, *arguments, 0), *arguments)
        sum_slab = device.launcher(kernels.sum_slab, (starts, plan.chunks), threads, *arguments, 0)
        finish_step = device.launcher(kernels.finish_step, starts, threads, rule, ensemble)

        def queue(steps: int) -> None:
            for _ in range(steps):
                for slab in range(plan.slabs):
                    if slab:
                        device.wait()
                        if team.stop():
                            return
                    sum_slab(*arguments, slab)
                finish_step(rule, ensemble)

        return queue
