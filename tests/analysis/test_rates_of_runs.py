"""The real engine, at reduced size, shows the predicted laws; without the edge term it does not."""

import csv
import json
import math

import numpy as np
import pytest
from click.testing import CliRunner

import fastneuron as fn
from fastneuron.cli import main
from tests.support.paths import ROOT

EXACT = {"data.mode": "population"}
COMPLEX_TEACHER = {"teacher.kind": "complex"}


@pytest.mark.parametrize("seed", range(3))
def test_the_edge_term_gives_the_cubic_law(results, seed):
    keys = {"seed": seed, "data.samples": 1e6, "descent.steps": 1e4}
    rate = fn.fit_rate(results(keys))
    assert (rate.law, rate.exponent) == ("power", pytest.approx(-3, abs=0.15))
    assert rate.predict(5000) == pytest.approx(math.pi**2 / 3 / 500**3, rel=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_without_the_edge_term_each_start_rests_at_the_least_loss_of_its_first_phase(results, seed):
    run = results({"seed": seed, "data.samples": 1e5, "descent.steps": 1e4, "descent.edge_window": 0})
    assert (run.phase == run.phase[:, 0]).all()
    rate, starts = fn.fit_rate(run), fn.fit_starts(run).query("law == 'plateau'")
    assert (rate.law, rate.laws) == ("plateau", {"plateau": len(starts)})
    phase = run.phase.values[starts.index, 0]
    passed = (2 * phase + np.sin(2 * phase)) / math.pi  # the share of the labels' mean square in the sector
    np.testing.assert_allclose(starts.floor, (1 - passed) / 4, rtol=0.01)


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
    run = results(EXACT | {"descent.phase_map": "power", "descent.steps": 2000})
    starts = fn.fit_starts(run).query("fate == 'converged'")
    assert fn.fit_rate(run).laws == {"exponential": len(starts)}
    expected = np.where(starts.reached_half_pi, 2 * math.log(0.95), -0.4 / (3 * math.pi))
    np.testing.assert_allclose(starts.exponent, expected, rtol=0.05)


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
    np.testing.assert_allclose(fn.fit_starts(run, loss="train").floor, 0.01**2 / 2, rtol=0.05)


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


def covers(rate, truth):
    return rate.interval[0] <= truth <= rate.interval[1]


def test_network_starts_with_different_laws_are_mixed(printed, tmp_path):
    keys = ["student.kind=network", "data.mode=population", "data.dim=5", "descent.steps=1e5"]
    path = fn.run({}, tmp_path / "a.h5", overrides=keys, progress=False)
    rate = fn.fit_rate(path)
    assert (rate.law, rate.exponent, rate.laws) == ("mixed", None, {"power": 3, "exponential": 5})
    assert covers(rate.groups["power"], -3)
    assert rate.groups["exponential"].spread == pytest.approx((-0.0101, -0.00228), rel=0.02)
    assert "3 of 8 converged starts" in printed("rate", path)
    (row,) = csv.DictReader(printed("rate", path, "--csv").splitlines())
    assert (row["law"], float(row["power_exponent"])) == ("mixed", rate.groups["power"].exponent)
    assert not any(" " in cell for cell in row.values())
    labels = [text.get_text() for text in fn.plot(path).axes[0].get_legend().texts]
    assert {"3 power starts", "5 exponential starts"} <= {label.split(":")[0] for label in labels}


def test_starts_thrown_to_half_pi_are_told_from_those_with_the_cubic_law(results):
    run = results(EXACT | {"teacher.weights": [20, 0], "descent.step_size": 0.1})
    rate, starts = fn.fit_rate(run), fn.fit_starts(run)
    assert (rate.law, rate.groups["power"].fitted) == ("mixed", 2)
    assert covers(rate.groups["power"], -3)
    np.testing.assert_array_equal(starts.reached_half_pi, run.phase[:, -1] == math.pi / 2)
    assert set(starts.law[starts.reached_half_pi]) == {"exponential"}
    assert f"in {starts.reached_half_pi.sum()} starts a phase reached π/2" in rate.causes[0]


def test_the_readme_shows_what_its_run_prints_and_that_rests_on_every_converged_start(printed, tmp_path):
    lines = printed("run", "complex-learns-real", "-o", tmp_path / "a.h5").splitlines()
    shown = "\n".join(lines[:3]).partition(", steps")[0]  # rounding may move a range by a bin
    assert shown in (ROOT / "README.md").read_text()
    run = fn.load(tmp_path / "a.h5")
    rate = fn.fit_rate(run)
    assert rate.fitted == rate.fates["converged"] == (run.population_loss[:, -1] < 1e-9).sum()
    assert covers(rate, -3)
    low, high = fn.fit_rate(run, exponent=-3).prefactor_interval
    assert 2900 < low < math.pi**2 / 3 / 0.1**3 < high < 3700

    phase = fn.fit_rate(fn.errors(run).phase, exponent=-1)
    assert phase.prefactor_interval[0] < math.pi / 0.1 < phase.prefactor_interval[1]
    free = json.loads(printed("rate", tmp_path / "a.h5", "--of", "phase", "--json"))
    assert free["interval"] == pytest.approx(fn.fit_rate(fn.errors(run).phase).interval)
    assert free["interval"][0] < -1 < free["interval"][1]
    rows = list(csv.DictReader(printed("rate", tmp_path / "a.h5", "--starts", "--csv").splitlines()))
    assert [row["fate"] for row in rows] == list(fn.start_fates(run))


def test_an_interval_covers_the_error_that_the_starts_share(results):
    run = results({"teacher.weights": [3, 0], "seed": 4})
    rate = fn.fit_rate(run)
    assert rate.spread[1] < -3, "every start errs to one side"
    assert covers(rate, -3)
    assert "cannot cover" in fn.fit_rate(run.drop_vars("train_loss")).causes[0]


def test_a_law_that_the_edge_window_ends_is_reported_with_its_end(results):
    starts = {
        "student.weights": [[0.7, 0.2], [0.8, -0.3], [0.6, 0.1], [1.2, 0.3]],
        "student.phase": [0.8, 0.7, 1, 0.9],
    }
    descent = {"edge_window": 5e-5, "step_size": 0.5, "decay": 20, "steps": 1e4}
    keys = {"teacher.weights": [1, 0], "data.samples": 4e6, "record.per_decade": 200, "descent": descent}
    rate = fn.fit_rate(results(COMPLEX_TEACHER | starts | keys))
    assert (rate.law, rate.sequel) == ("power", "faster")
    assert rate.fitted + rate.laws.get("undetermined", 0) == 4, "no start takes the end for its law"
    assert covers(rate, -1)
    assert rate.window[1] <= rate.end < 1e4


def test_diverged_starts_are_not_called_finished(printed, tmp_path):
    keys = ["student.kind=real", "data.mode=population", "descent.step_size=6", "descent.steps=40"]
    summary = printed("run", "template", "-o", tmp_path / "a.h5", *(f"--set={key}" for key in keys))
    run = fn.load(tmp_path / "a.h5")
    assert (run.outcome == 1).all(), "the engine stopped none of them"
    assert summary.startswith("Outcome: 8 diverged (")


def test_errors_are_those_of_the_parameters(results):
    run = results(EXACT | {"teacher.weights": [0, 2], "descent.steps": 20})
    errors, weights = fn.errors(run), run.weights.values @ [1, 1j]
    np.testing.assert_allclose(errors.angle, np.abs(np.angle(weights / 2j)), rtol=1e-10)
    np.testing.assert_allclose(errors.norm, np.abs(np.abs(weights) - 2), rtol=1e-10)
    np.testing.assert_array_equal(errors.phase, math.pi / 2 - run.phase)


def biased(results, bias, **keys):
    return results({"teacher.bias": bias, "student.bias": True} | keys)


def test_no_fit_uses_a_test_loss_that_its_samples_do_not_resolve(results):
    run = biased(results, 0.3, **{"data.test_samples": 1e5, "descent.steps": 1e5, "repeats": 2})
    rate = fn.fit_rate(run)
    assert (rate.loss, covers(rate, -3)) == ("population", True)
    tested = fn.fit_starts(run.drop_vars("population_loss"))
    ratios = run.test_loss / run.population_loss
    assert ratios.min() < 0.1, "in the end the test samples miss the loss"
    assert (set(tested.law) - {"undetermined"}, tested.floor.isna().all()) == ({"power"}, True)
    for start, row in tested.dropna(subset="first").iterrows():
        assert ratios[start].sel(step=slice(row["first"], row["last"])).min() > 0.1


def test_the_slow_stage_of_a_large_bias_is_no_floor(results):
    run = biased(results, 3)
    starts, loss = fn.fit_starts(run), run.population_loss
    falling = starts[(loss[:, -1] < 0.98 * loss.sel(step=1000)).values]
    assert len(falling) >= 5 and set(starts.fate) == {"converged"}
    assert set(falling.law) <= {"power", "undetermined"} and falling.floor.isna().all()
    assert "later stage" in fn.fit_rate(run).reason


def test_starts_that_fit_perfectly_have_converged_whatever_their_phase(results):
    run = biased(results, 5, **{"descent.steps": 1000})
    rate = fn.fit_rate(run)
    assert (run.phase[:, -1] < math.pi / 2 - 0.2).any()
    assert rate.fates["converged"] == 8
    assert "the training loss is rounding" in rate.causes[-1]
