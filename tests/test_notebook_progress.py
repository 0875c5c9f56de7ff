"""Progress bars in a real Jupyter kernel."""

import re

import fastneuron as fn
from tests.support.notebook_kernel import outputs_of

# The long runs have no end. Each is interrupted, as with the notebook's button, once it has shown a bar.
SET_UP = r"""
import signal, sys
from unittest.mock import patch
import fastneuron as fn
from fastneuron.engine import pool

def run(spec, out):
    write, signals = sys.stderr.write, [signal.SIGINT]

    def write_and_interrupt(text):
        write(text)
        if "%|" in text and signals:
            signal.raise_signal(signals.pop())

    with patch.object(sys.stderr, "write", write_and_interrupt):
        try:
            fn.run(spec, out)
        except fn.Stopped as stopped:
            print(stopped)

pool.SLICE_SECONDS = 0.05
ENDLESS = {"data.mode": "population", "teacher.kind": "complex", "descent.steps": 10**12}
print(fn.__file__)
"""


def text_of(outputs, stream):
    return "".join(output.text for output in outputs if output.name == stream)


def test_a_run_and_a_sweep_show_a_bar_and_a_finished_run_shows_nothing():
    fn.run({"data.mode": "population", "descent.steps": 10}, "done.h5")
    set_up, run, sweep, done = outputs_of(
        SET_UP,
        "run(ENDLESS, 'long.h5')",
        "run(ENDLESS | {'sweep.seed': [0, 1]}, 'grid')",
        "run({'data.mode': 'population', 'descent.steps': 10}, 'done.h5')",
    )
    assert text_of(set_up, "stdout").strip() == fn.__file__
    assert re.search(r"\rlong.h5: +\d+%\|.*/8.00T .*step/s", text_of(run, "stderr")), run
    assert "stopped by SIGINT; long.h5 is saved" in text_of(run, "stdout")
    assert re.search(r"\rgrid: +\d+%\|.*\| \d\.\d\d/2.00 ", text_of(sweep, "stderr")), sweep
    assert "0 of 2 cells are done" in text_of(sweep, "stdout")
    assert done == []
