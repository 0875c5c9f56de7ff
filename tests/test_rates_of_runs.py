"""The real engine, at reduced size, shows the predicted laws; without the edge term it does not."""

import json
import math

import numpy as np
import pytest
from click.testing import CliRunner

import fastneuron as fn
from fastneuron.cli import main

EXACT = {"data.mode": "population"}
COMPLEX_TEACHER = {"teacher.kind": "complex"}


@pytest.fixture
def results(tmp_path):
    return lambda keys: fn.load(fn.run(keys, tmp_path / "run.h5", progress=False, overwrite=True))


@pytest.mark.parametrize("seed", range(3))
def test_the_cubic_law_needs_the_edge_term(results, seed):
    keys = {"seed": seed, "data.samples": 1e6, "descent.steps": 1e4}
    rate = fn.fit_rate(results(keys))
    assert (rate.law, rate.exponent) == ("power", pytest.approx(-3, abs=0.15))
    assert rate.predict(5000) == pytest.approx(math.pi**2 / 3 / 500**3, rel=0.3)
    assert fn.fit_rate(results(keys | {"data.samples": 1e5, "descent.edge_window": 0})).law != "power"


@pytest.mark.parametrize(
    "data", [EXACT, {"data.samples": 1e5}, {"data.samples": 1e5, "data.precision": "float32"}]
)
def test_a_real_student_converges_linearly(results, data):
    rate = fn.fit_rate(results(data | {"student.kind": "real", "descent.steps": 2000}))
    assert (rate.law, rate.floor) == ("exponential", None)
    assert rate.exponent == pytest.approx(2 * math.log(0.95), rel=0.02)


@pytest.mark.parametrize("dim", [1, 5])
def test_the_exact_cubic_law_lies_in_its_interval(results, dim):
    rate = fn.fit_rate(results(EXACT | {"data.dim": dim, "descent.steps": 1e5}))
    assert -3.03 < rate.interval[0] <= -3 <= rate.interval[1] < -2.97


def test_a_complex_teacher_needs_a_vanishing_step(results):
    keys = EXACT | COMPLEX_TEACHER | {"descent.steps": 1e5}
    rate = fn.fit_rate(results(keys | {"descent.decay": 20}))
    assert (rate.law, rate.exponent) == ("power", pytest.approx(-1, abs=0.05))
    assert fn.fit_rate(results(keys)).law == "plateau"


def test_the_power_phase_map_converges_linearly(results):
    rate = fn.fit_rate(results(EXACT | {"descent.phase_map": "power", "descent.steps": 2000}))
    assert (rate.law, rate.exponent) == ("exponential", pytest.approx(-0.4 / (3 * math.pi), rel=0.05))


@pytest.mark.parametrize("student", ["real", "network"])
def test_real_students_have_a_plateau_on_a_complex_teacher(results, student):
    rate = fn.fit_rate(results(EXACT | COMPLEX_TEACHER | {"student.kind": student}))
    share = 3 / 4 + math.sin(3 * math.pi / 4) / math.pi
    assert rate.law == "plateau"
    assert share * (1 - share) / 8 * (1 - 1e-9) <= rate.floor < 0.01


@pytest.mark.parametrize("data", [EXACT, {"data.samples": 1e4}])
@pytest.mark.parametrize("phase", [0.8, 1.5])
def test_a_slow_stage_is_neither_a_plateau_nor_a_floor(results, data, phase):
    """The phase's gradient grows as |teacher|², so here the weights settle long before t⁻³ begins."""
    start = {"teacher.weights": [0.01, 0], "student.weights": [0.02, 0.01], "student.phase": phase}
    rate = fn.fit_rate(results(data | start))
    assert (rate.law, rate.floor, rate.fates["stalled"]) == ("undetermined", None, 0)
    assert "run longer" in rate.reason


def test_label_noise_sets_a_floor(results):
    run = results({"student.kind": "real", "data.samples": 1e5, "data.noise": 0.01, "descent.steps": 2000})
    rate = fn.fit_rate(run)
    assert (rate.law, rate.floor) == (
        "exponential",
        pytest.approx(run.population_loss[0, -1].item(), rel=0.01),
    )
    assert fn.fit_rate(run, loss="train").floor == pytest.approx(0.01**2 / 2, rel=0.05)


def test_fates_match_where_the_starts_ended(results):
    run = results(EXACT | {"repeats": 300, "student.init_scale": 1.0, "descent.steps": 2e4})
    fates, end = fn.start_fates(run), run.isel(step=-1)
    assert {"converged", "dead", "collapsed"} <= set(fates)
    np.testing.assert_array_equal(fates == "converged", end.population_loss < 1e-6)
    assert np.all(end.phase[fates == "dead"] <= 0.01)
    assert np.all(np.linalg.norm(end.weights[fates == "collapsed"], axis=1) <= 0.01)


def test_the_command_prints_a_run(tmp_path):
    path = str(fn.run({"student.kind": "real", "data.samples": 1e3, "descent.steps": 400}, tmp_path / "a.h5"))
    printed = json.loads(CliRunner().invoke(main, ["rate", path, "--json", "--from", "1e2"]).stdout)
    assert printed == json.loads(json.dumps(fn.fit_rate(fn.load(path), window=(100, None)).to_dict()))
    assert (printed["law"], printed["window"]) == ("exponential", [100, 400])
    assert "8 of 8 starts converged" in CliRunner().invoke(main, ["rate", path]).stdout
    for wrong in ([path, "--loss", "test"], [path, "--from", "9", "--to", "3"], [path + "x"]):
        failure = CliRunner().invoke(main, ["rate", *wrong])
        assert (failure.exit_code, len(failure.stderr.splitlines())) == (2, 1)
