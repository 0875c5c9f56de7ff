"""Fates, errors and figures of real runs of networks, and of the other optimizers."""

import csv
import math

import numpy as np
import pytest

import fastneuron as fn

EXACT = {"data.mode": "population", "record.per_decade": 20}
COMPLEX_UNITS = EXACT | {"student.kind": "network", "student.units": "complex"}
ADAM = EXACT | {"student": {"kind": "network", "width": 3}, "data.dim": 3, "descent.optimizer": "adam"}
ADAM |= {"repeats": 400}
HELD = {"student.output_weights": 1, "student.learn_outputs": False}


def test_the_wide_presets_print_their_results(printed, tmp_path):
    summary = printed("run", "wide-complex-learns-complex", "-o", tmp_path / "a.h5")
    run, rate = fn.load(tmp_path / "a.h5"), fn.fit_rate(tmp_path / "a.h5")
    np.testing.assert_array_equal(fn.start_fates(run) == "converged", run.population_loss[:, -1] < 2e-3)
    assert rate.converged_interval[0] > 0.95
    assert f"Chance:  {rate.converged_share:.1%} (95%: " in summary
    assert f"Units:   {fn.fit_starts(run).dead_units.sum():.0f} of 800 units are dead" in summary

    summary = printed("run", "wide-real-learns-real", "-o", tmp_path / "b.h5")
    rate = fn.fit_rate(tmp_path / "b.h5")
    assert f"power law, exponent {rate.exponent_text()} (95%), from 16 of 16" in summary
    assert -3.05 < rate.interval[0] < -3 < rate.interval[1] < -2.95


def test_a_sweep_over_width_is_collected_fitted_and_drawn_and_one_unit_fares_as_a_neuron(
    printed, results, tmp_path
):
    keys = EXACT | {"teacher.kind": "complex", "repeats": 48, "descent.decay": 100}
    sweep = fn.run(keys | COMPLEX_UNITS | HELD | {"sweep.student.width": [1, 3]}, tmp_path / "w", threads=1)
    path = fn.collect(sweep, tmp_path / "w.h5")
    fates, starts = fn.start_fates(results(keys)), fn.fit_starts(path)
    assert {"converged", "dead", "collapsed"} == set(fates)
    np.testing.assert_array_equal(starts.loc[1].fate, fates)
    np.testing.assert_array_equal(starts.loc[1].dead_units, fates != "converged")
    rows = list(csv.DictReader(printed("rate", path, "--csv").splitlines()))
    assert [(row["units"], int(row["dead_units"])) for row in rows] == [
        (str(48 * width), starts.loc[width].dead_units.sum()) for width in (1, 3)
    ]
    assert [text.get_text() for text in fn.plot(path).axes[0].get_legend().texts[:2]] == ["1", "3"]


def test_a_start_that_is_still_leaving_a_saddle_is_not_stalled(results):
    keys = {"teacher.kind": "network", "teacher.units": "complex", "student.width": 3, "data.dim": 2}
    run = results(COMPLEX_UNITS | keys | {"repeats": 64, "descent.decay": 300, "descent.steps": 1e5})
    early, loss = fn.start_fates(run.sel(step=slice(1e4))), run.mean_population_loss
    escapes = ((loss.sel(step=1e4) > 3e-3) & (loss[:, -1] < 1e-4)).values
    assert set(early[escapes]) == {"undecided"}
    assert "stalled" in early
    assert loss[early == "converged", -1].max() < 1e-3, "none of them lacks a unit of the teacher"


def test_small_inputs_do_not_make_a_start_converge(results):
    keys = COMPLEX_UNITS | {"student.width": 2, "data.scales": 1e-3, "descent.steps": 100}
    keys["descent.step_size"] = 0.1
    assert set(fn.start_fates(results(keys))) == {"undecided"}


def test_a_networks_errors_and_figure_are_of_each_unit_from_its_nearest_teacher(results):
    teacher = {"kind": "network", "units": "complex", "weights": [[2, 0], [0, 1]], "phase": [1, 0.5]}
    turns, lengths, phases = np.array([0.3, 1.4, -0.2]), np.array([1, 3, 2]), np.array([0.8, 0.9, 0])
    weights = lengths[:, None] * np.column_stack([np.cos(turns), np.sin(turns)])
    student = {"student.width": 3, "student.weights": weights.ravel(), "student.phase": phases}
    run = results(COMPLEX_UNITS | HELD | student | {"teacher": teacher, "descent.steps": 20})
    errors = fn.errors(run)
    first, angles = errors.isel(repeat=0, step=0), [0.3, math.pi / 2 - 1.4, 0.2]
    np.testing.assert_allclose(first.unit_angle, angles)
    np.testing.assert_allclose(first.unit_phase, [0.2, 0.4, 1])

    x = np.random.default_rng(0).standard_normal((200_000, 2))
    sizes, wanted = (
        np.array([np.sqrt(2 * np.mean(fn.Neuron(*unit)(x) ** 2)) for unit in zip(*units, strict=True)])
        for units in ((weights, phases), (teacher["weights"], teacher["phase"]))
    )
    assert first.angle == pytest.approx(np.average(angles, weights=sizes), rel=0.01)
    assert first.norm == pytest.approx(np.abs(sizes[:2] - wanted).sum(), rel=0.02)
    assert list(fn.fit_starts(run).dead_units) == [1]

    phase_panel, angle_panel = fn.plot(run).axes[2:4]
    for panel, values in ((phase_panel, run.phase), (angle_panel, errors.unit_angle)):
        assert {tuple(line.get_ydata()) for line in panel.lines} >= set(map(tuple, values.values[0, 1:].T))
    assert "1 dead" in [text.get_text() for text in phase_panel.get_legend().texts]


@pytest.mark.parametrize("units", ["real", "complex"])
@pytest.mark.parametrize("teacher", ["real", "network"])
def test_a_units_bias_is_compared_as_a_share_of_its_weights_and_can_silence_it(results, units, teacher):
    keys = {"student.kind": "network", "student.units": units, "student.width": 2, "student.bias": -1}
    keys |= {"student.weights": [2, 0, 0.1, 0], "data.inputs": "uniform", "data.samples": 100}
    keys |= {"teacher": {"kind": teacher, "weights": [4, 0], "bias": 1}, "descent.steps": 1, "repeats": 1}
    run = results(keys | ({"student.phase": 1} if units == "complex" else {}))
    np.testing.assert_allclose(fn.errors(run).unit_bias[0, 0], [1 / 2 + 1 / 4, 10 + 1 / 4])
    assert list(fn.fit_starts(run).dead_units) == [1]


@pytest.fixture(scope="module")
def adam_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("adam") / "run.h5"
    return fn.load(fn.run(ADAM | {"descent.steps": 2e4}, path, progress=False))


def test_adam_under_a_constant_step_ends_at_the_mean_of_its_spikes(adam_run):
    """The spikes are chaotic, so rounding decides which starts show their level. About 84% do.

    Among 400 that share has a deviation of 2%, and 4% ± 1% are given a falling law, where 10% would be mixed.
    """
    rate, starts = fn.fit_rate(adam_run), fn.fit_starts(adam_run)
    assert (rate.law, rate.fates["converged"]) == ("plateau", 400)
    is_level = starts.law == "plateau"
    assert rate.fitted == is_level.sum() > 300
    is_late = adam_run.step.values[1:] > 1e4
    means, lengths = adam_run.mean_population_loss.values[:, 1:], np.diff(adam_run.step)
    late = np.average(means[:, is_late], axis=1, weights=lengths[is_late])[is_level]
    # The fit weights the rows by ln t, not by their steps, which makes a difference of about 3%.
    assert np.median(np.abs(starts.floor[is_level] / late - 1)) < 0.1
    assert rate.floor == pytest.approx(np.exp(np.log(late).mean()), rel=0.1)


def test_a_short_last_row_between_adams_spikes_hides_no_level(results, adam_run):
    assert adam_run.step[-1] - adam_run.step[-2] == 47
    without_that_row = results(ADAM | {"descent.steps": 19_953})
    assert fn.fit_rate(adam_run).laws["plateau"] > 0.9 * fn.fit_rate(without_that_row).laws["plateau"]


def test_adams_swings_on_the_way_down_are_no_level(results):
    keys = {"student.kind": "real", "descent.optimizer": "adam", "repeats": 64, "descent.steps": 300}
    rate = fn.fit_rate(results(EXACT | keys | {"record.per_decade": 200}))
    assert set(rate.laws) == {"exponential", "undetermined"}
    assert rate.fates["converged"] + rate.fates["undecided"] == 64


def test_thrown_starts_are_not_silently_averaged_with_the_others(results):
    run = results(EXACT | {"descent.optimizer": "adam", "repeats": 16})
    kept = (fn.start_fates(run) == "converged") & (run.phase[:, -1] < math.pi / 2).values
    assert fn.fit_rate(run).causes[1].startswith(f"{kept.sum()} starts converged without that")


def test_one_starts_transient_is_not_the_law_of_the_run(results):
    run = results({"student": {"kind": "network", "width": 256}, "data.samples": 1e4, "descent.steps": 500})
    rate = fn.fit_rate(run)
    assert (rate.law, rate.exponent) == ("undetermined", None)
