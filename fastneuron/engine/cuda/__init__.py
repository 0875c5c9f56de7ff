"""A neuron's descent with its long passes on an NVIDIA GPU. The CPU still takes every step.

Begin with `source.py`. It has `workspace.py` choose the sizes, and gives the rounds of `sampled/remote.py`
the passes of `passes.py`. Nothing of CUDA is imported until a run that the GPU can serve asks for it.
"""

from importlib.util import find_spec

from fastneuron.engine.cuda.sharing import GpuShare
from fastneuron.engine.memory import Budget
from fastneuron.engine.ranks import Ranks
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.source import Source
from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec


def cuda_source(
    spec: Spec, samples: Samples, threads: int, budget: Budget, ranks: Ranks, share: GpuShare | None
) -> tuple[Source, str]:
    """The source for `--device cuda`, and its GPU's name. Without a `share`, it may use all that is free."""
    if spec.student.kind == "network":
        raise BadInput('student.kind = "network" runs on the CPU only; use --device cpu')
    if spec.data.mode == "population":
        raise BadInput('data.mode = "population" runs on the CPU only; use --device cpu')
    if spec.data.has_complex_labels:
        raise BadInput("complex labels run on the CPU only; use --device cpu")
    if not find_spec("numba_cuda"):  # Numba's own numba.cuda is deprecated, and cannot compile the kernels
        raise BadInput(
            "--device cuda needs numba-cuda, which is not installed; install fastneuron with its extra, "
            "as in pip install '.[cuda]' ('.[cuda12]' for a CUDA 12 driver or a V100), or use --device cpu"
        )
    from fastneuron.engine.cuda.source import GpuSource

    source = GpuSource(spec, samples, threads, budget, ranks, share)
    return source, source.device_name
