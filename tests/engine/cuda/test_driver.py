"""The host path that the simulator replaces, under the real numba-cuda and a stand-in for the driver."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.cuda_tools import cuda_release, python
from tests.support.mpi_jobs import ended, started

pytestmark = pytest.mark.slow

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

# Of three ranks, two share the first GPU. The first rank says what each plans to hold.
SHARING = """
from fastneuron import BadInput
from fastneuron.engine.cuda import workspace
from fastneuron.mpi.job import on_all_ranks
from fastneuron.spec import load_spec

def tell(simulate):
    spec = load_spec({}, {"data.samples": 1.5e9, "repeats": 1})
    print(simulate(spec, 1, "cuda")._source.workspace.device_bytes)
    try:
        simulate(load_spec({}, {"data.dim": 100_000, "repeats": 1}), 1, "cuda")
    except BadInput as refusal:
        print(refusal)

workspace.LOCAL_BYTES_PER_HELD = 200  # so that passes at the largest d need more than half of a GPU
on_all_ranks(tell)
"""


def build_driver(folder, version, capability):
    """Gives the environment with a driver for this CUDA version, and GPUs of this compute capability."""
    settings = f"-DVERSION={version}", f"-DCAPABILITY={capability}", "-Wl,-soname,libcuda.so.1"
    source = Path(__file__).with_name("stand_in_libcuda.c")
    subprocess.run(["cc", "-shared", "-fPIC", *settings, "-o", folder / "libcuda.so.1", source], check=True)
    (folder / "libcuda.so").symlink_to("libcuda.so.1")
    return {"LD_LIBRARY_PATH": str(folder), "NUMBA_ENABLE_CUDASIM": "0"}


@pytest.fixture
def with_driver(tmp_path):
    """A function that builds a driver and runs Python on it."""

    def run(version, capability, *arguments):
        done = python("-c", *arguments, **build_driver(tmp_path, version, capability))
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


def test_ranks_that_share_a_gpu_share_its_memory(tmp_path, monkeypatch):
    for name, value in build_driver(tmp_path, 1000 * cuda_release(), 80).items():
        monkeypatch.setenv(name, value)
    with started(3, "-c", SHARING) as job:
        status, said = ended(job)
    assert status == 0, said
    planned, refusal = said.splitlines()
    assert 4e9 < int(planned) <= 8e9  # a rank's samples would take 12 GB of the 16
    assert "8.0 GB free for each of the 2 ranks on it; start one rank for each GPU" in refusal
