"""A neuron's descent on samples, with the long passes made by an NVIDIA GPU."""

import contextlib
import functools
import logging
from collections.abc import Iterator

from fastneuron.arrays import State
from fastneuron.engine.cuda.check import agrees_with_cpu
from fastneuron.engine.cuda.passes import GpuPasses
from fastneuron.engine.cuda.sharing import GpuShare
from fastneuron.engine.cuda.workspace import GpuWorkspace
from fastneuron.engine.memory import Budget
from fastneuron.engine.pool import Pool
from fastneuron.engine.ranks import Ranks
from fastneuron.engine.sampled.remote import RemoteSource
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.source import Order
from fastneuron.exceptions import BadInput, FastneuronError
from fastneuron.kernels.cuda import device
from fastneuron.spec import Spec


@functools.cache
def _announce() -> None:
    """Say once in each process why the run is slow to start."""
    logging.getLogger("fastneuron").info("compiling kernels for the GPU, and checking them against the CPU")


@contextlib.contextmanager
def _explained_failures() -> Iterator[None]:
    """Turn an error of the driver into a FastneuronError of one line, with a remedy."""
    try:
        yield
    except device.FAILURES as failure:
        reason = " ".join(str(failure).split())
        remedy = "give each process a GPU of its own, try another GPU, or use --device cpu"
        if "OUT_OF_MEMORY" in reason:
            remedy = "end other processes on it, or lower data.memory"
        raise FastneuronError(
            f"the GPU failed ({reason}); {remedy}; without --overwrite, the run then resumes"
        ) from failure


class GpuSource(RemoteSource):
    """A `RemoteSource` whose long passes a GPU makes. It checks the GPU against the CPU before it steps."""

    workspace: GpuWorkspace

    def __init__(
        self, spec: Spec, samples: Samples, threads: int, budget: Budget, ranks: Ranks, share: GpuShare | None
    ) -> None:
        with _explained_failures():
            if missing := device.what_is_missing(ranks.number_on_node or None):
                raise BadInput(f"--device cuda needs {missing}; or use --device cpu")
            gpu = device.current_device()
        share = share or GpuShare(gpu.free_bytes, 1)
        self.device_name = gpu.name
        workspace = GpuWorkspace.of(spec, samples, threads, budget, gpu, share, ranks.size)
        super().__init__(spec, samples, workspace, GpuPasses(spec, workspace), ranks)

    def prepare(self, pool: Pool) -> None:
        _announce()
        self._passes = GpuPasses(self._spec, self.workspace)  # This lets go of an earlier call's samples.
        with _explained_failures():
            if not agrees_with_cpu(self._spec, self.workspace):
                raise FastneuronError(
                    f"the {self.device_name} does not agree with the CPU on a trial step, so the run was "
                    "stopped; try another GPU or driver, or use --device cpu"
                )
            super().prepare(pool)

    def advance(self, state: State, order: Order, pool: Pool) -> None:
        with _explained_failures():
            super().advance(state, order, pool)
