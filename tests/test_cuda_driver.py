"""The host path that the simulator replaces, under the real numba-cuda and a stand-in for the driver."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from cuda_tools import cuda_release, python

RUNS = """
import sys
import pytest
import fastneuron
from fastneuron.engine.cuda import source

def run(name, keys):
    keys = {"repeats": 3, "data.dim": 7, "descent.steps": 2} | keys
    return fastneuron.load(fastneuron.run(keys, f"{sys.argv[1]}/{name}.h5", device="cuda", progress=False))

with pytest.raises(fastneuron.FastneuronError, match="the Stand-in 0 does not agree with the CPU"):
    run("checked", {"data.samples": 5000})

source.agrees_with_cpu = lambda *_: True
for name, keys in {
    "stored": {"data.samples": 1e6, "data.test_samples": 0},
    "file": {"data.file": f"{sys.argv[1]}/samples.npz", "data.batch": 100},
}.items():
    result = run(name, keys)
    assert result.attrs["device"] == "Stand-in 0" and (result.train_loss == 0).all()  # memory begins as zeros
"""
MISSING = "from fastneuron.kernels.cuda import device; print(device.what_is_missing(3))"


@pytest.fixture
def with_driver(tmp_path):
    """A function that runs Python on a driver for this CUDA version, with GPUs of this compute capability."""

    def run(version, capability, *arguments):
        settings = f"-DVERSION={version}", f"-DCAPABILITY={capability}", "-Wl,-soname,libcuda.so.1"
        source = Path(__file__).with_name("stand_in_libcuda.c")
        subprocess.run(
            ["cc", "-shared", "-fPIC", *settings, "-o", tmp_path / "libcuda.so.1", source], check=True
        )
        (tmp_path / "libcuda.so").symlink_to("libcuda.so.1")
        done = python("-c", *arguments, LD_LIBRARY_PATH=str(tmp_path), NUMBA_ENABLE_CUDASIM="0")
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_every_kernel_compiles_links_and_launches_on_the_oldest_gpu(with_driver, tmp_path):
    np.savez(tmp_path / "samples.npz", x=np.ones((999, 14)), y=np.ones(999))
    with_driver(*{12: (12020, 70), 13: (13000, 75)}[cuda_release()], RUNS, tmp_path)


def test_an_old_driver_is_told_of_cuda12_if_that_helps(with_driver):
    release = cuda_release()
    missing = with_driver(1000 * release - 980, 80, MISSING)
    assert f"driver for CUDA {release}, and this one ends at CUDA {release - 1}" in missing
    assert ("fastneuron[cuda12]" in missing) == (release == 13)


def test_a_rank_takes_its_own_gpu_and_an_old_one_is_told_of_cuda12_if_that_helps(with_driver):
    release = cuda_release()
    missing = with_driver(1000 * release, {12: 61, 13: 70}[release], MISSING)
    assert "which the Stand-in 1 lacks" in missing
    assert ("fastneuron[cuda12]" in missing) == (release == 13)
