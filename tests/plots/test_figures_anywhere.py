"""Figures and rates in a notebook, and in an environment that another program has set up."""

import base64
import os
import subprocess
import sys
import tracemalloc

import pytest

import fastneuron as fn
from tests.support.notebook_kernel import outputs_of


@pytest.fixture
def path():
    return fn.run({"data.mode": "population"}, "a.h5", progress=False)


def test_a_fresh_kernel_shows_a_figure_and_a_rate(path):
    _, figure, rate, own, again = outputs_of(
        "import fastneuron as fn",
        "fn.plot('a.h5')",
        "fn.fit_rate('a.h5')",
        "import matplotlib.pyplot as plt; plt.plot([1, 2]);",
        "fn.plot('a.h5')",
    )
    for (output,) in (figure, own, again):
        assert base64.b64decode(output["data"]["image/png"]).startswith(b"\x89PNG")
    assert rate[0]["data"]["text/plain"].startswith(str(fn.fit_rate(path)))


@pytest.mark.parametrize("backend", ["no-such-backend", "module://no_such_module"])
def test_an_inherited_backend_or_latex_does_not_matter(path, tmp_path, backend):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\n")
    environment = os.environ | {"MPLBACKEND": backend, "PATH": ""}
    code = "import fastneuron.paper; from fastneuron.cli import main; main(['plot', 'a.h5'])"
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_wide_networks_are_compared_in_little_memory(tmp_path):
    keys = {
        "student.kind": "network",
        "teacher.kind": "network",
        "student.width": 3000,
        "teacher.width": 3000,
    }
    keys |= {
        "data.inputs": "uniform",
        "data.samples": 16,
        "data.test_samples": 0,
        "repeats": 1,
        "descent.steps": 6,
    }
    run = fn.load(fn.run(keys, tmp_path / "a.h5", progress=False))
    fn.plot(run.isel(unit=[0]))  # imports
    tracemalloc.start()
    fn.errors(run), fn.plot(run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 2, "less than one row's pairs of units"
