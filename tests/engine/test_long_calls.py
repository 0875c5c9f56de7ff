"""For a wide model, one call of a kernel can take minutes. A stop must not wait for it."""

import itertools
import threading

import numpy as np
import pytest

from fastneuron.activations import activation_of
from fastneuron.activations.exact import Method
from fastneuron.engine.exact import spans
from fastneuron.engine.exact.gradients import ExactGradients
from fastneuron.engine.exact.real import RealGradients, Side
from fastneuron.engine.exact.sectors import SectorGradients
from fastneuron.engine.line_loss import LineLoss
from fastneuron.kernels.descent.starts import ROW_POINT
from fastneuron.kernels.exact.networks import BRIEF_INPUTS
from fastneuron.kernels.exact.span import leave_spans, place_in_spans
from fastneuron.kernels.lines.integration import line_losses
from fastneuron.kernels.lines.span import GAP
from fastneuron.kernels.maths.unit import EXTRAS, OUTPUT
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.threads import ABORT, PAUSE
from tests.support.in_memory import assert_same_bits, simulate
from tests.support.slurm_cluster import wait_until

WIDE = {"student.kind": "network", "student.width": 9, "data.dim": 16, "descent.steps": 5, "repeats": 2}
EXACT = WIDE | {"data.mode": "population"}
SAMPLED = WIDE | {"data.samples": 100}


def pace_in(array, *place):
    """A pace that turns to a stop when the kernel writes a positive number to this place."""
    return array[place[:-1]][place[-1] :][:1].view(np.int64)


def test_no_further_unit_enters_the_span_after_a_stop():
    units = np.random.default_rng(0).uniform(0.1, 1, (2, 6, 20 + EXTRAS))
    bases, placed = np.zeros((2, 12, 20)), np.zeros((2, 6, 12 + EXTRAS))
    place_in_spans(units, bases, np.zeros((1, 20)), placed, True, pace_in(placed, 0, 2, 12 + OUTPUT))
    assert placed.any(axis=2).sum(axis=1).tolist() == [3, 0]


def test_no_further_unit_leaves_the_span_after_a_stop():
    rows = np.zeros((1, 1, ROW_POINT + 6 * (LANES + EXTRAS)))
    units = rows[0, 0, ROW_POINT:].reshape(6, -1)
    rows[0, 0, ROW_POINT:][: 6 * (2 + EXTRAS)] = 1
    leave_spans(np.ones((1, 2, LANES)), np.array([1]), rows, 6, np.zeros(LANES), pace_in(units, 3, 1))
    assert (units[:, 0] == 2).tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("width", [2, 9], ids=["a start in each lane", "a unit in each lane"])
@pytest.mark.parametrize("is_erf", [False, True], ids=["zReLU", "erf"])
def test_no_pair_of_units_is_summed_after_a_stop(width, is_erf):
    teacher, *students = np.random.default_rng(0).uniform(0.1, 1, (3, width, 2 * BRIEF_INPUTS + EXTRAS))
    exact = SectorGradients(teacher, width, False)
    if is_erf:
        erf = activation_of("erf", False)
        exact = RealGradients(Method.ARCSINES, teacher, erf, Side(erf), width, None, LANES)
    assert [exact(np.array(students), np.array([pace]))[1].any() for pace in (PAUSE, ABORT)] == [True, False]


def test_the_loss_with_a_bias_stops_in_each_of_its_stages():
    teacher, student = np.random.default_rng(0).uniform(0.1, 1, (2, 3, 20 + EXTRAS))

    def work_done(pace_of):
        """How many units were compared, how many coordinates were found, and the sum over the lines."""
        span, plan, bundle = LineLoss(teacher, 3)._scratch()
        line_losses(student[None], teacher, 0.005, span, plan, bundle, np.zeros(1), pace_of(span, bundle))
        summed = bundle.fresh.sum() + bundle.sums[0].sum()
        return np.count_nonzero(span.units[:, GAP]), span.parts[:, 1:].any(axis=0).sum(), summed

    assert work_done(lambda span, _: pace_in(span.units, 1, GAP)) == (2, 0, 0)
    assert work_done(lambda span, _: pace_in(span.parts, 0, 1)) == (6, 1, 0)
    whole = work_done(lambda *_: np.array([PAUSE]))[2]  # of at least 2,048 lines
    assert 0 < work_done(lambda _, bundle: pace_in(bundle.fresh, 0, 0))[2] < whole / 32


@pytest.mark.parametrize(
    ("keys", "home", "name", "number"),
    [
        pytest.param(EXACT, spans, "place_in_spans", 0, id="the teacher enters the span"),
        pytest.param(EXACT, spans, "place_in_spans", 1, id="a start enters the span"),
        pytest.param(EXACT, spans, "leave_spans", 0, id="rows leave the span"),
        pytest.param(EXACT, ExactGradients, "__call__", 0, id="the teacher's own pairs"),
        pytest.param(SAMPLED, ExactGradients, "__call__", 1, id="the population loss of rows"),
        pytest.param(SAMPLED | {"student.bias": True}, LineLoss, "__call__", 0, id="the loss with a bias"),
    ],
)
def test_a_stop_reaches_a_long_call_and_changes_no_bit(keys, home, name, number, monkeypatch):
    """The stop comes during the call of this `number`, among those that have work to do."""
    unbroken, function = simulate(keys, 1), getattr(home, name)
    calls, stop = itertools.count(), threading.Event()

    def stopped_within(*arguments):
        work, *_, pace = (each for each in arguments if isinstance(each, np.ndarray))
        if len(work) and next(calls) == number:
            assert threading.current_thread() is not threading.main_thread(), "no signal could be handled"
            stop.set()
            wait_until(lambda: pace[0] >= ABORT)
        return function(*arguments)

    monkeypatch.setattr(home, name, stopped_within)
    stopped = simulate(keys, 1, stop=stop.is_set)
    assert stop.is_set() and not stopped.state["step"].any()
    assert_same_bits(simulate(keys, 1, stopped), unbroken)
