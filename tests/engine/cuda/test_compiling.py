"""The GPU's kernels compile for sm_90, and keep their numbers in registers. No GPU is needed."""

import re
import subprocess
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from fastneuron.activations import activation_of
from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.sigmas import sigma_of
from fastneuron.kernels.maths.shuffle import range_for
from tests.support.cuda_tools import cuda_release, installed

pytestmark = pytest.mark.slow


@pytest.fixture
def local_bytes(monkeypatch, tmp_path):
    """A function from a kernel's variant to the local memory of a thread, as ptxas reports it."""
    wheel = installed("nvidia-cuda-nvcc-cu12" if cuda_release() == 12 else "nvidia-cuda-nvcc")
    (ptxas,) = (file.locate() for file in wheel.files if file.name == "ptxas")
    from numba.cuda import dispatcher
    from numba.cuda.codegen import CUDACodeLibrary

    # Numba asks the GPU for its architecture. After that, this is the path that a launch takes.
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    monkeypatch.setattr(CUDACodeLibrary, "_ensure_cc", lambda _, cc: cc or (9, 0))

    def measure(*variant):
        kernel, arguments = kernel_and_arguments(*variant)
        types = tuple(map(numba.typeof, arguments))
        ptx = dispatcher._Kernel(kernel.py_func, types, **kernel.targetoptions).inspect_asm((9, 0))
        assert not re.search(r"\b(atom|red)\.", ptx)  # whose order would vary
        command = [ptxas, "-v", "-arch=sm_90", "-o", tmp_path / "kernel.cubin", "-"]
        report = subprocess.run(command, input=ptx, capture_output=True, text=True, check=True).stderr
        return max(map(int, re.findall(r"(\d+) bytes (?:stack frame|spill stores)", report)))

    return measure


def kernel_and_arguments(name, dim, precision, activation="zrelu"):
    from fastneuron.kernels.cuda.anchor import sift_kernel
    from fastneuron.kernels.cuda.jobs import GpuStorage, job_type
    from fastneuron.kernels.cuda.making import GpuRecipe, make_kernel
    from fastneuron.kernels.cuda.seating import seating_of
    from fastneuron.kernels.cuda.sums import sum_kernel

    dtype, reals, whole = np.dtype(precision), np.zeros(1), np.zeros(1, np.int64)
    stream = stream_of(0, Purpose.TRAINING)
    recipe = GpuRecipe(
        stream, 1, False, False, 0.0, reals, reals[None], False, 0, stream, range_for(1), whole, 1, 1
    )
    kernel, *rest = {
        "make": (make_kernel, recipe, 0),
        "sum": (sum_kernel, reals),
        "sift": (sift_kernel, whole[None], 1, reals),
    }[name]
    arguments = GpuStorage(np.zeros(1, dtype), whole), np.zeros(1, job_type(dim)), *rest
    return kernel(
        seating_of(dim, dtype.itemsize), dtype, sigma_of(activation_of(activation, False), 1)
    ), arguments


@pytest.mark.parametrize(
    "variant",
    [
        ("sum", 1, "float64"),
        ("sum", 5, "float32"),
        ("sum", 37, "float64"),
        ("sum", 1280, "float64"),
        ("sum", 5, "float64", "gelu"),
        ("sum", 2, "float32", "modrelu"),
        ("sift", 5, "float32"),
        ("sift", 2, "float64", "leaky_relu"),
        ("sift", 512, "float64"),
    ],
    ids=str,
)
def test_a_pass_does_not_spill(local_bytes, variant):
    assert local_bytes(*variant) == 0


@pytest.mark.parametrize("name", ["make", "sum"])
def test_the_largest_dim_stays_within_the_local_memory_set_aside(local_bytes, name):
    from fastneuron.engine.cuda.workspace import LOCAL_BYTES_PER_HELD
    from fastneuron.kernels.cuda.seating import seating_of

    assert 0 < local_bytes(name, 100_000, "float64") <= LOCAL_BYTES_PER_HELD * seating_of(100_000, 8).held
