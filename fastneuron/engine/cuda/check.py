"""One small step on the GPU beside the CPU's, before a run trusts the GPU."""

import numpy as np

from fastneuron.engine.contracts import POINT, Floats
from fastneuron.engine.cuda_descent import DeviceDescent
from fastneuron.engine.cuda_plan import Plan
from fastneuron.engine.draws import Purpose, normals
from fastneuron.engine.memory import Budget
from fastneuron.engine.rules import rule_of
from fastneuron.engine.sampled import SampledDynamics
from fastneuron.engine.team import Team
from fastneuron.errors import FastneuronError
from fastneuron.kernels.elementary import HALF_PI
from fastneuron.kernels.rule import DIVERGED, LAST_LOSS, MOVING, STATUS
from fastneuron.spec import Spec

_TOLERANCE = 1e-9
_STEP = 1  # not 0, so that fresh samples come from a later batch


class StartupCheck:
    """It takes the run's own kernels and first samples, and a start and step size that hide no term."""

    def __init__(self, spec: Spec, plan: Plan, budget: Budget) -> None:
        self._plan = plan.miniature()
        data = spec.data.model_copy(update={"samples": self._plan.samples.count})
        descent = spec.descent.model_copy(update={"step_size": 0.1, "decay": None, "screening": False})
        self._spec = spec.model_copy(update={"repeats": 1, "data": data, "descent": descent})
        self._cpu = SampledDynamics(self._spec, self._plan.samples, 1, budget)

    def run(self, device_name: str) -> None:
        with Team(1) as team:
            self._cpu.prepare(team)
            self._cpu.begin(self._start())
            expected = self._step(self._cpu, team)
            found = self._step(DeviceDescent(rule_of(self._spec), self._plan, team), team)
        if not _agree(found, expected):
            raise FastneuronError(
                f"the {device_name} does not agree with the CPU on a trial step, so the run was stopped; "
                "try another GPU or driver, or use --device cpu"
            )

    def _start(self) -> Floats:
        spec = self._spec
        weights = normals(spec.seed, Purpose.START_WEIGHTS, np.zeros(1, np.int64), spec.data.dim)[0]
        bias = 0.0 if spec.student.bias is False else 0.3
        extras = (bias, -bias, 0.9) if spec.student.kind == "complex" else (bias, 0.0, HALF_PI)
        return np.concatenate([(_STEP, MOVING, 0.0), weights / np.sqrt(len(weights)), extras])[None]

    def _step(self, dynamics: SampledDynamics | DeviceDescent, team: Team) -> Floats:
        state = self._start()
        rows = np.empty((1, 1, state.shape[1] - POINT + 1))
        dynamics.advance(state, np.array([[_STEP]]), np.array([1]), rows, team)
        return state[0]


def _agree(found: Floats, expected: Floats) -> bool:
    if (found[:LAST_LOSS] != expected[:LAST_LOSS]).any():
        return False
    if expected[STATUS] == DIVERGED:  # on a file's huge numbers
        return True
    errors = np.abs(found - expected)
    loss_agrees = errors[LAST_LOSS] <= _TOLERANCE * expected[LAST_LOSS]
    return bool(loss_agrees and errors[POINT:].max() <= _TOLERANCE * np.abs(expected[POINT:]).max())
