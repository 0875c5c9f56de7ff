"""All that we use of numba-cuda beyond its documented names.

These may move in any release, which is why `pyproject.toml` admits only one. To admit the next, mend this
file until `tests/engine/cuda/` passes; `test_driver.py` there uses each name under the real numba-cuda.
"""

from numba import cuda
from numba.cuda.core import config
from numba.cuda.cudadrv import driver, nvrtc, nvvm

SIMULATED = bool(config.ENABLE_CUDASIM)  # whether kernels run as Python threads, with no GPU
DriverError = driver.CudaAPIError


def has_compiler() -> bool:
    """Whether libnvvm can be loaded."""
    return bool(nvvm.is_available())


def cuda_releases() -> tuple[int, int]:
    """The major CUDA release of the installed libraries, and the newest that the driver supports."""
    return cuda.runtime.get_version()[0], driver.driver.get_version()[0]


def lowest_capability() -> tuple[int, int]:
    """The oldest compute capability that the installed compiler makes code for."""
    return nvrtc.get_lowest_supported_cc()


def free_unused() -> None:
    """Free the arrays that nothing refers to, such as an earlier run's samples. Numba would put that off."""
    if not SIMULATED:
        cuda.current_context().memory_manager.deallocations.clear()
