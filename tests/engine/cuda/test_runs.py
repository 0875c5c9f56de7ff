"""Runs on the GPU, or in the simulator where there is none; and what `--device cuda` refuses."""

import sys
from pathlib import Path

import pytest

import fastneuron
from fastneuron.exceptions import BadInput
from tests.support.cuda_tools import installed, python

pytestmark = pytest.mark.slow

TINY = {"repeats": 1, "data": {"samples": 10}, "descent": {"steps": 1}}


def test_the_cases_hold_on_a_gpu_or_in_the_simulator(tmp_path):
    installed("numba-cuda")
    from fastneuron.kernels.cuda.device import what_is_missing

    # The simulator is chosen when numba.cuda is imported, hence another process.
    simulator = {"NUMBA_ENABLE_CUDASIM": "1"} if what_is_missing() else {}
    cases = Path(__file__).with_name("cases.py")
    done = python(
        "-m",
        "pytest",
        cases,
        "-q",
        "-n0",
        "-pno:cacheprovider",
        f"--basetemp={tmp_path / 'cases'}",
        **simulator,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_without_a_gpu_one_line_says_so_and_nothing_is_written(tmp_path):
    installed("numba-cuda")
    command = ["run", "complex-learns-real", "-o", tmp_path / "a.h5", "--device", "cuda"]
    done = python("-m", "fastneuron", *command, CUDA_VISIBLE_DEVICES="", NUMBA_ENABLE_CUDASIM="0")
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert "needs an NVIDIA GPU" in line
    assert not list(tmp_path.iterdir())


def test_without_the_extra_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(BadInput, match=r"needs numba-cuda.*\[cuda\].*\[cuda12\]"):
        fastneuron.run(TINY, tmp_path / "a.h5", device="cuda")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("spec", [{"student": {"kind": "network"}}, {"data": {"mode": "population"}}])
def test_networks_and_exact_dynamics_stay_on_the_cpu(tmp_path, spec):
    with pytest.raises(BadInput, match="runs on the CPU only"):
        fastneuron.run(spec, tmp_path / "a.h5", device="cuda")


def test_a_cpu_run_imports_nothing_of_cuda(tmp_path):
    script = f"import sys, fastneuron; fastneuron.run({TINY}, sys.argv[1]); print(*sys.modules)"
    modules = python("-c", script, tmp_path / "a.h5").stdout.split()
    assert "fastneuron.engine.sampled" in modules
    assert not {"numba.cuda", "cuda.core", "fastneuron.kernels.cuda"} & set(modules)
