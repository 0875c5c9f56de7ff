"""Schedules: what is known of them without running, and what the descent makes of them."""

import math
import random

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.engine.stepper import _schedule_of
from fastneuron.formulas.bounds import bounds_of
from fastneuron.kernels.descent.schedule import factor_at
from fastneuron.kernels.descent.starts import AT_REST, MOVING
from fastneuron.spec import facts, load_spec
from fastneuron.spec.schedule import StepSizes, schedule_program
from tests.references import naive
from tests.support.in_memory import assert_same_bits, simulate, simulate_with_stops

COSINE = "min(t/100, 1) * (1 + cos(pi*min(t/1000, 1)))/2"


def sizes_of(schedule, decay=None):
    return StepSizes(0.1, decay, 1.0, schedule)


def random_formula(draw, depth):
    if depth == 0:
        return draw.choice(["t", "t", "t/16", "(t - 32)/8", "0.5", "2", "(-3)"])
    x, y = random_formula(draw, depth - 1), random_formula(draw, draw.randrange(depth))
    forms = [f"({x} {sign} {y})" for sign in "+-*/"] + [f"min({x}, {y})", f"max({x}, {y})", f"({x})**2"]
    forms += [f"{name}({x})" for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "erf")]
    return draw.choice([*forms, f"abs({x})**({y})", f"floor(({x})*1.01 + 0.003)", f"log(1 + exp({x}))"])


def value_in_python(formula, t):
    try:
        return naive.factor(formula, float(t))
    except (ArithmeticError, ValueError):
        return math.nan


def test_bounds_hold_for_random_formulas():
    draw, proved = random.Random(0), 0
    for _ in range(400):
        formula = random_formula(draw, draw.randint(1, 3))
        try:
            program = schedule_program(formula)
        except ValueError:
            continue  # Its numbers alone have no value.
        values = np.array([value_in_python(formula, t) for t in range(1, 65)])
        firsts = np.array([draw.randint(1, 60) for _ in range(8)])
        lasts = np.minimum(firsts + np.array([0, 1, 1, 2, 3, 8, 20, 60]), 64)
        for first, last, *bounds in zip(firsts, lasts, *bounds_of(program, firsts, lasts), strict=True):
            (least, most, may_rise, may_fall), own = bounds, values[first - 1 : last]
            if np.isfinite(own).all() and not math.isnan(least):
                slack = 1e-9 * (1 + np.abs(own).max())
                assert least - slack <= own.min() and own.max() <= most + slack, (formula, first, last)
                assert may_rise or (np.diff(own) <= slack).all(), (formula, first, last)
                assert may_fall or (np.diff(own) >= -slack).all(), (formula, first, last)
                proved += may_rise != may_fall
    assert proved > 800


@pytest.mark.parametrize(
    ("schedule", "never_grows_from", "constant_from"),
    [
        (None, 1, 1),
        ("0.5", 1, 1),
        ("min(t/128, 1)", 128, 128),
        ("min(t/2**36, 1)", 2**36, 2**36),
        (COSINE, 100, 1000),
        ("1 - 0.9*min(max(t - 500, 0), 1)", 1, 501),
        ("min(t/64, sqrt(64/t))", 64, math.inf),
        ("1/(1 + t/10)", 1, math.inf),
        ("1 - t/100", math.inf, math.inf),
        ("t", math.inf, math.inf),
        ("(1 + cos(t/100))/2", 1e12 - 700, math.inf),
    ],
)
def test_it_is_known_when_the_step_stops_growing_or_changing(schedule, never_grows_from, constant_from):
    sizes = sizes_of(schedule)
    assert sizes.constant_from == constant_from and sizes_of(schedule, decay=5).constant_from == math.inf
    if 1e11 < never_grows_from < math.inf:  # A wave falls for good only at the end of the longest run.
        assert sizes.never_grows_from > never_grows_from
    else:
        assert sizes.never_grows_from == never_grows_from


def test_a_short_warm_up_leaves_the_step_constant():
    def is_constant(schedule, steps):
        return facts.has_constant_step(load_spec({"descent.schedule": schedule}), steps)

    assert is_constant("min(t/100, 1)", 2000) and not is_constant("min(t/100, 1)", 500)
    assert is_constant("0.1**floor(t/5000)", 4999) and not is_constant("0.1**floor(t/5000)", 5000)


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ("1 - t/1e11", "is negative at t = 100000000001, where it is -1e-11; write max(..., 0) around it"),
        ("abs(t - 777777777777) - 0.5", "is negative at t = 777777777777,"),
        ("0.999 + cos(t/1e4)", "is negative at t = 30969,"),
        ("-1", "is negative at t = 1,"),
        ("1/abs(t - 123456789012)", "has no value at t = 123456789012;"),
        ("min(1/(t - 1), 1)", "has no value at t = 1;"),
        ("min((t - 1)**-0.5, 1)", "has no value at t = 1;"),
        ("max(sqrt(1000 - t), 0)", "has no value at t = 1001;"),
        ("1/abs(1 - t/49)", "at t = 49"),
        ("exp(t/1e9)", "is above 1e+12 at t = 27631021116,"),
        ("1 - t/(t + 1)", "too intricate to rule out that it is negative"),
        ("1j*t", "must be real"),
        ("min(x/100, 1)", "is wrong at character 5"),
        ([1, 2], "must be a formula in t"),
    ],
)
def test_a_wrong_step_is_refused_wherever_it_lies(schedule, words):
    with pytest.raises(fn.BadInput, match=r"^descent\.schedule ") as refusal:
        load_spec({"descent.schedule": schedule, "descent.steps": 1e12})
    assert words in str(refusal.value)


@pytest.mark.parametrize(
    "schedule",
    [
        COSINE,
        "1 - t/1e12",
        "(1 + cos(t))/2",
        "max(1 - t/(t + 1), 0)",
        "1/(1 + exp((t - 1000)/10))",
        "0.5**floor(t/1000)",
        "t*exp(-t/100)",
        0.5,
    ],
)
def test_a_right_one_passes_for_any_length(schedule):
    assert load_spec({"descent.schedule": schedule, "descent.steps": 1e12}).descent.schedule == str(schedule)


@pytest.mark.parametrize("schedule", ["t", "0.5", "floor(t/49) + ceil(t/49) + round(t/4)"])
def test_the_kernel_gives_the_formula(schedule):
    exact = schedule.replace("round(t/4)", "floor(t/4 + 0.5)")
    for t in (*range(1, 100), 10**12):
        assert factor_at(_schedule_of(schedule), float(t)) == naive.factor(exact, t)
        assert sizes_of(schedule).scheduled(np.array(t)) == naive.factor(exact, t)


def test_other_numbers_compile_nothing():
    kinds = {_schedule_of(f"min(t/{length}, 1)")._numba_type_ for length in range(2, 50)}
    assert len(kinds) == 1


MODES = {
    "lanes": {"data.mode": "population", "repeats": 19},
    "exact network": {"data.mode": "population", "student.kind": "network", "student.width": 3, "repeats": 3},
    "screened": {"data.samples": 30_000, "teacher.kind": "complex", "repeats": 2},
    "mini-batches": {"data.samples": 1000, "data.batch": 64, "repeats": 2},
    "fresh": {"data.mode": "fresh", "data.samples": 32, "repeats": 2},
}


@pytest.mark.parametrize("mode", ["lanes", "exact network", "screened"])
@pytest.mark.parametrize("wait", ["0", "1e-300"])
def test_a_start_that_waits_for_its_step_is_not_at_rest(mode, wait):
    keys = MODES[mode] | {"record.every": 1, "descent.steps": 100}
    plain = simulate(keys)
    late = simulate(keys | {"descent.schedule": f"min(max(t - 40, {wait}), 1)", "descent.steps": 140})
    np.testing.assert_allclose(late["weights"][:, 40:], plain["weights"], rtol=0, atol=1e-10)


def test_the_mean_loss_counts_steps_that_wait():
    keys = MODES["lanes"] | {"descent.schedule": "min(max(t - 30, 0), 1)", "descent.steps": 100}
    each = simulate(keys | {"record.every": 1})["population_loss"]
    means = simulate(keys | {"record.every": 50})["mean_population_loss"]
    np.testing.assert_allclose(means[:, 1:], each[:, 1:].reshape(-1, 2, 50).mean(axis=2), rtol=1e-12)


@pytest.mark.parametrize("mode", ["lanes", "screened"])
def test_a_start_rests_once_the_step_cannot_grow(mode):
    ended = simulate(MODES[mode] | {"descent.schedule": "min(max(40 - t, 0), 1)", "descent.steps": 1e12})
    assert (ended.state["status"] == AT_REST).all()
    waiting = simulate(MODES[mode] | {"descent.schedule": "min(max(t - 1e6, 0), 1)", "descent.steps": 100})
    assert (waiting.state["status"] == MOVING).all()


@pytest.mark.parametrize("mode", MODES)
def test_stops_threads_and_extending_change_no_bit(mode, monkeypatch):
    keys = MODES[mode] | {"descent.schedule": "min(max(t - 4, 0)/7, 1)", "descent.steps": 200}
    whole = simulate(keys | {"record.every": 10}, threads=1)
    keys |= {"record.every": 10}
    assert_same_bits(whole, simulate(keys, earlier=simulate(keys | {"descent.steps": 10})))
    assert_same_bits(whole, simulate_with_stops(keys, monkeypatch, 100))


def test_screening_stays_exact_while_the_step_swings():
    keys = MODES["screened"] | {"descent.schedule": "(1 + cos(pi*t/10))/2", "descent.steps": 400}
    keys |= {"descent.step_size": 0.5}
    screened, full = simulate(keys), simulate(keys | {"descent.screening": False})
    np.testing.assert_allclose(screened["phase"], full["phase"], rtol=0, atol=1e-9)
    assert (screened["train_loss"] != full["train_loss"]).any()  # Lists were used, and round otherwise.


@pytest.mark.parametrize("mode", ["lanes", "screened"])
def test_a_schedule_may_end_with_the_run_but_not_be_outrun(mode, tmp_path):
    keys, path = MODES[mode] | {"descent.schedule": "1 - t/49", "descent.steps": 49}, tmp_path / "a.h5"
    results, before = fn.load(fn.run(keys, path, progress=False)), path.read_bytes()
    assert np.isfinite(results.weights).all() and "diverged" not in fn.start_fates(results)
    with pytest.raises(fn.BadInput, match="is negative at t = 50,"):
        fn.run(keys, path, overrides=["descent.steps=100"])
    assert path.read_bytes() == before


@pytest.mark.parametrize("mode", ["lanes", "screened"])
@pytest.mark.parametrize(("schedule", "t"), [("1 - t/49", 50), ("1/abs(t - 7)", 7)])
def test_the_kernel_takes_no_wrong_step_silently(mode, schedule, t, monkeypatch):
    monkeypatch.setattr(StepSizes, "check", lambda *_: None)
    with pytest.raises(fn.FastneuronError, match=f"negative, infinite or undefined at t = {t};"):
        simulate(MODES[mode] | {"descent.schedule": schedule, "descent.steps": 50})


def test_an_activation_may_not_round():
    with pytest.raises(fn.BadInput, match="must be continuous"):
        load_spec({"student.activation": "a + round(a)"})
