"""Every GPU kernel compiles for sm_80 and sm_90, and keeps its numbers in registers. No GPU is needed."""

import re
import subprocess
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from cuda_tools import installed
from fastneuron.engine.rules import rule_of
from fastneuron.kernels.tiles import Recipe

from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.spec import load_spec

ARCHITECTURES = (80, 90)
DOUBLE, SINGLE = np.dtype("float64"), np.dtype("float32")
RAGGED_DIM = 7  # two threads share a sample, and one has a coordinate fewer


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """A function from a kernel's variant to its PTX and ptxas's report, for each architecture."""
    installed("numba-cuda")
    wheel = installed("nvidia-cuda-nvcc")
    (ptxas,) = (file.locate() for file in wheel.files if file.name == "ptxas")
    from numba.cuda import dispatcher
    from numba.cuda.codegen import CUDACodeLibrary

    # Numba asks the GPU for its architecture. After that, this is the path that a launch takes.
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(8, 0)))
    monkeypatch.setattr(CUDACodeLibrary, "_ensure_cc", lambda _, cc: cc or (8, 0))

    def compile_variant(*variant):
        kernel, arguments = kernel_and_arguments(*variant)
        built = dispatcher._Kernel(
            kernel.py_func, tuple(map(numba.typeof, arguments)), **kernel.targetoptions
        )
        for architecture in ARCHITECTURES:
            ptx = built.inspect_asm(divmod(architecture, 10))
            assert f".target sm_{architecture}" in ptx
            command = [ptxas, "-v", f"-arch=sm_{architecture}", "-o", tmp_path / "kernel.cubin", "-"]
            yield ptx, subprocess.run(command, input=ptx, capture_output=True, text=True, check=True).stderr

    return lambda *variant: list(compile_variant(*variant))


def kernel_and_arguments(name, dim, precision, stored):
    from fastneuron.kernels.cuda.descent import Source, descent_kernels
    from fastneuron.kernels.cuda.layout import layout_of
    from fastneuron.kernels.cuda.stepping import Ensemble
    from fastneuron.kernels.cuda.tiles import fill_kernel

    layout, tiles, table = layout_of(dim, precision.itemsize), np.zeros(1, precision), np.zeros((1, 1))
    rule, recipe = rule_of(load_spec({})), Recipe(stream_of(0, Purpose.TRAINING), np.zeros(1), 0.0, 1)
    if name == "fill":
        return fill_kernel(layout, precision), (recipe, 0, 0, tiles)
    ensemble = Ensemble(table, table, table[None], table.astype(np.int64), table[None])
    arguments = (
        (rule, ensemble) if name == "finish_step" else (rule, Source(tiles, recipe, 1, 1), ensemble, 0)
    )
    return getattr(descent_kernels(layout, precision, stored), name), arguments


def assert_in_registers(results):
    for ptx, report in results:
        sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", report)
        assert sizes and set(sizes) == {"0"}, report
        assert not re.search(r"\b(atom|red)\.", ptx)


@pytest.mark.parametrize("precision", [DOUBLE, SINGLE], ids=str)
@pytest.mark.parametrize(
    ("name", "stored"),
    [("fill", True), ("sum_slab", True), ("sum_slab", False), ("run_alone", True), ("run_alone", False)],
)
def test_each_variant_compiles_without_spills(compiled, name, stored, precision):
    assert_in_registers(compiled(name, RAGGED_DIM, precision, stored))


def test_the_update_compiles_without_spills(compiled):
    assert_in_registers(compiled("finish_step", RAGGED_DIM, DOUBLE, True))


@pytest.mark.parametrize("dim", [1, 5, 32])
@pytest.mark.parametrize(("precision", "stored"), [(DOUBLE, True), (SINGLE, True), (DOUBLE, False)])
def test_a_full_pass_does_not_spill(compiled, dim, precision, stored):
    assert_in_registers(compiled("sum_slab", dim, precision, stored))


def test_the_largest_dim_stays_within_the_local_memory_set_aside(compiled):
    from fastneuron.engine.cuda_plan import LOCAL_BYTES_PER_HELD

    from fastneuron.kernels.cuda.layout import layout_of

    for _, report in compiled("run_alone", 100_000, DOUBLE, False):
        frame = max(map(int, re.findall(r"(\d+) bytes stack frame", report)))
        assert 0 < frame <= LOCAL_BYTES_PER_HELD * layout_of(100_000, 8).held
