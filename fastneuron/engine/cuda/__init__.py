"""The way to the GPU. Nothing of CUDA is imported until a run that it can serve asks for it."""

from importlib.util import find_spec

from fastneuron.engine.memory import Budget
from fastneuron.engine.ranks import ALONE, Ranks
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.source import Source
from fastneuron.errors import BadInput
from fastneuron.spec import Spec


def cuda_source(
    spec: Spec, samples: Samples, threads: int, budget: Budget, ranks: Ranks = ALONE
) -> tuple[Source, str]:
    """The dynamics and the name of their GPU."""
    if spec.student.kind == "network":
        raise BadInput('student.kind = "network" runs on the CPU only; use --device cpu')
    if spec.data.mode == "population":
        raise BadInput('data.mode = "population" runs on the CPU only; use --device cpu')
    if (
        find_spec("numba_cuda") is None
    ):  # Numba's own numba.cuda is deprecated, and cannot compile the kernels
        raise BadInput(
            "--device cuda needs numba-cuda, which is not installed; install fastneuron with its extra, "
            "as in pip install '.[cuda]', or use --device cpu"
        )
    from fastneuron.engine.cuda_dynamics import CudaDynamics

    dynamics = CudaDynamics(spec, samples, budget)
    return dynamics, dynamics.device_name
