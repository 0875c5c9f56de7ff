"""A neuron's descent on fixed or fresh samples, on an NVIDIA GPU."""

import contextlib
import functools
import logging
from collections.abc import Iterator

from fastneuron.engine.contracts import POINT, Floats, Integers
from fastneuron.engine.cuda_check import StartupCheck
from fastneuron.engine.cuda_descent import DeviceDescent
from fastneuron.engine.cuda_plan import Plan
from fastneuron.engine.memory import Budget
from fastneuron.engine.rules import rule_of
from fastneuron.engine.samples import Samples
from fastneuron.engine.team import Team
from fastneuron.errors import BadInput, FastneuronError
from fastneuron.kernels.cuda import device
from fastneuron.kernels.neuron import POINT_EXTRAS
from fastneuron.spec import Spec


@functools.cache
def _announce() -> None:
    logging.getLogger("fastneuron").info("compiling kernels for the GPU, and checking them against the CPU")


@contextlib.contextmanager
def _explained_failures() -> Iterator[None]:
    try:
        yield
    except device.FAILURES as failure:
        reason = " ".join(str(failure).split())
        raise FastneuronError(f"the GPU failed ({reason}); run the same command again to go on") from failure


class CudaDynamics:
    loss_name = "train_loss"

    def __init__(self, spec: Spec, samples: Samples, budget: Budget) -> None:
        with _explained_failures():
            if missing := device.what_is_missing():
                raise BadInput(f"--device cuda needs {missing}; or use --device cpu")
            gpu = device.current_device()
        self._rule, self._plan = rule_of(spec), Plan.of(spec, samples, gpu)
        self._check = StartupCheck(spec, self._plan, budget)
        self.batch_size, self.device_name = self._plan.batch_size, gpu.name

    def prepare(self, team: Team) -> None:
        _announce()
        self._descent: DeviceDescent | None = None  # an earlier call's samples must make room
        with _explained_failures():
            self._check.run(self.device_name)
            self._descent = DeviceDescent(self._rule, self._plan, team)

    def begin(self, state: Floats) -> None:
        memo = POINT + 2 * self._plan.layout.dim + POINT_EXTRAS
        state[:, memo:] = 0  # anchors left by a screened run would go stale

    def advance(self, state: Floats, due: Integers, wanted: Integers, rows: Floats, team: Team) -> None:
        assert self._descent is not None
        with _explained_failures():
            self._descent.advance(state, due, wanted, rows, team)
