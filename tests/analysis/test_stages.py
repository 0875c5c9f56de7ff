"""Curves with several stages, and runs whose summary is easy to get wrong."""

import csv
import math

import numpy as np
import pytest
import xarray
from click.testing import CliRunner
from scipy.stats import binomtest

import fastneuron as fn
from fastneuron.analysis.history import History
from fastneuron.cli import main
from tests.support.synthetic_curves import T, pooled_rate, result_of

SAFRAN_SHAMIR = 2 * math.log(1 - 0.1 * (1 / 4 - 1 / (2 * math.pi)))


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


def test_each_stage_of_a_curve_is_found_in_order():
    saddle = np.exp(-T / 5) + 1e-5 / (1 + np.exp(np.minimum((T - 2e4) / 1000, 700)))
    stages = fn.fit_stages(result_of([saddle, np.full_like(T, 0.3)]))
    assert list(stages.index) == [(0, 0), (0, 1), (0, 2), (1, 0)]
    assert list(stages.law) == ["exponential", "plateau", "exponential", "plateau"]
    assert list(stages.is_law) == [False, False, True, True]
    np.testing.assert_allclose(stages.exponent.dropna(), [-1 / 5, -1 / 1000], rtol=0.05)
    level = stages.loc[0, 1]
    assert level.floor == pytest.approx(1e-5, rel=0.05)
    assert level["first"] < 200 and 1e4 < level["last"] < 2e4
    assert list(fn.fit_rate(result_of(saddle)).earlier) == ["exponential", "plateau"]


def test_a_late_exponential_is_drawn_though_its_prefactor_is_too_large_for_a_float():
    steps = np.arange(0, 20_000, 10)
    rate = fn.fit_rate(result_of(1 / (1 + np.exp(np.minimum((steps - 19_000) / 20, 700))), steps))
    assert (rate.law, rate.prefactor, rate.log_prefactor) == (
        "exponential",
        None,
        pytest.approx(950, rel=1e-3),
    )
    assert rate.predict(19_400) == pytest.approx(math.exp(-20), rel=0.01)
    assert rate.formula().startswith("exp(9")


@pytest.mark.parametrize(("seed", "repeats", "width"), [(0, 32, 8), (1, 8, 10)])
def test_an_exponential_after_a_long_saddle_is_the_law(results, seed, repeats, width):
    keys = {"seed": seed, "repeats": repeats, "data": {"mode": "population", "dim": width // 2}}
    keys["student"] = {"kind": "network", "width": width, "output_weights": 1, "learn_outputs": False}
    rate = fn.fit_rate(results(keys | {"teacher": {"kind": "network", "weights": np.eye(width)}}))
    assert (rate.law, covers(rate.interval, SAFRAN_SHAMIR)) == ("exponential", True)
    assert (rate.fitted, rate.exponent) == (rate.fates["converged"], pytest.approx(SAFRAN_SHAMIR, rel=1e-3))


def test_the_preset_has_the_published_shares_and_rate(tmp_path):
    folder = fn.run(
        "spurious-minima", tmp_path / "k", overrides={"repeats": 32, "descent.steps": 1e4}, threads=1
    )
    published = [0.003, 0.126, 0.346, 0.585, 0.851]
    for share, (_, run) in zip(published, fn.cells_of(folder), strict=True):
        rate, last = fn.fit_rate(run), run.population_loss.values[:, -1]
        assert binomtest(rate.fates["stalled"], 32, share).pvalue > 0.01
        assert (rate.law, covers(rate.interval, SAFRAN_SHAMIR)) == ("exponential", True)
        assert last[fn.start_fates(run) == "converged"].max() < 1e-6
        if run.sizes["unit"] == 8:
            assert last[fn.start_fates(run) == "stalled"].min() == pytest.approx(0.021508, abs=1e-6)


def test_every_clean_exponential_of_a_network_counts(results, tmp_path):
    run = results(
        {},
        "student.kind=network teacher.kind=network teacher.width=3 student.width=3 data.dim=4 "
        "data.mode=population descent.steps=1e5 descent.step_size=0.1",
    )
    exponents = fn.fit_starts(run).query("law == 'exponential'").exponent
    np.testing.assert_allclose(sorted(exponents), [-0.017, -0.0142, -0.012, -0.011], atol=6e-4)
    printed = CliRunner().invoke(main, ["rate", str(tmp_path / "run.h5"), "--stages", "--csv"]).stdout
    rows = list(csv.DictReader(printed.splitlines()))
    assert [row["law"] for row in rows] == list(fn.fit_stages(run).law)
    assert "stalled" in {row["fate"] for row in rows}


def test_early_transients_are_not_the_law_of_starts_that_end_at_one_level(results):
    run = results(
        {}, "student.kind=network data.dim=4 data.mode=population descent.weight_decay=1e-3 descent.steps=1e5"
    )
    rate = fn.fit_rate(run)
    assert (rate.law, rate.fitted, rate.floor) == ("plateau", 8, pytest.approx(1e-6, rel=0.01))


def test_starts_that_share_their_batches_count_as_one(results):
    run = results(
        {},
        "student.kind=real data.dim=16 data.mode=fresh data.samples=8 data.noise=0.1 "
        "descent.decay=8 descent.steps=1e5",
    )
    rate = fn.fit_rate(run)
    assert rate.law == "power" and covers(rate.interval, -1)
    assert rate.window[1] > 300 * rate.window[0]
    assert (rate.distinct, rate.interval_over) == (1, "steps")
    assert "8 of 8 converged starts, merged into 1" in str(rate)


def test_a_late_spike_at_rounding_is_no_plateau(results):
    run = results(
        {}, "student.kind=real data.dim=8 data.samples=1e4 descent.optimizer=adam descent.steps=2000"
    )
    assert run.population_loss.sel(step=slice(1000, None)).max() > 1e-10
    rate = fn.fit_rate(run)
    assert (rate.laws, rate.floor) == ({"exponential": 8}, None)
    assert any("has spikes" in note for note in rate.causes)


def test_a_floor_of_noisy_labels_is_not_blamed_on_the_step(results):
    rate = fn.fit_rate(
        results({}, "student.kind=real data.dim=16 data.samples=2000 data.noise=0.3 data.batch=500")
    )
    assert (rate.law, rate.fates["converged"], rate.causes) == ("plateau", 8, ())


def test_a_start_that_is_no_better_than_silence_has_not_converged(results, tmp_path):
    run = results(
        {}, "student.kind=real teacher.kind=network teacher.output_weights=-1 data.mode=population data.dim=4"
    )
    assert set(fn.start_fates(run)) == {"stalled"}
    random = np.random.default_rng(0)
    for size in (0.01, 1):
        np.savez(tmp_path / "noise.npz", x=random.normal(size=(2000, 4)), y=size * random.normal(size=2000))
        run = results({"student.kind": "real", "data.file": str(tmp_path / "noise.npz")})
        assert fn.fit_rate(run).fates["converged"] == 0


def test_starts_at_the_optimum_of_weight_decay_have_converged(results):
    rate = fn.fit_rate(
        results({}, "student.kind=real data.dim=8 data.mode=population descent.weight_decay=0.1")
    )
    assert (rate.law, rate.fates["converged"], rate.floor) == ("plateau", 8, pytest.approx(1 / 4 / 6**2))


def test_a_batch_of_all_the_samples_is_the_full_batch(results):
    assert fn.fit_rate(results({}, "data.samples=2e4 repeats=4")) == fn.fit_rate(
        results({}, "data.samples=2e4 repeats=4 data.batch=2e4")
    )


def test_the_floors_of_all_seeds_make_one_estimate():
    rate = pooled_rate([result_of(np.exp(-T / 50) + floor) for floor in (1.27e-4, 6.98e-5)])
    assert (rate.floor, rate.floor_starts) == (pytest.approx(math.sqrt(1.27e-4 * 6.98e-5), rel=1e-3), 2)
    assert rate.floor_interval[0] < 6.98e-5 < 1.27e-4 < rate.floor_interval[1]
    assert "(95%: " in rate.end_text()


def test_a_floor_is_fitted_before_it_is_reached():
    t = T[(T > 0) & (T <= 1e5)]
    rate = fn.fit_rate(xarray.DataArray(5 * t**-0.5 + 0.05, {"step": t}))
    assert (rate.law, rate.sequel) == ("power", "nears")
    assert (rate.exponent, rate.floor) == pytest.approx((-0.5, 0.05), rel=1e-3)
    assert "not yet reached" in str(rate)


def test_rates_that_differ_by_factors_are_pooled_as_such():
    rates = np.array([-0.045, -0.1, -0.2, -0.85])
    rate = fn.fit_rate(result_of(np.exp(rates[:, None] * T)))
    assert (rate.fitted, rate.spread) == (4, pytest.approx((-0.85, -0.045)))
    assert rate.exponent == pytest.approx(-np.exp(np.log(-rates).mean()), rel=1e-3)
    assert rate.interval[0] / rate.exponent == pytest.approx(rate.exponent / rate.interval[1])
    assert rate.exponent_text() == "{:.3g}, within {:.3g} to {:.3g}".format(rate.exponent, *rate.interval)
    assert "(-0.85 to -0.045)" in str(rate)


THREE_OF_THREE = "student.kind=network teacher.kind=network teacher.width=3 student.width=3 data.dim=4 "


@pytest.mark.parametrize(
    "settings",
    [
        "data.samples=2e4 data.noise=0.3",
        "data.mode=fresh data.samples=64 data.noise=0.3",
        "data.mode=population descent.weight_decay=0.02",
        "data.samples=800",
    ],
)
def test_noise_weight_decay_and_few_samples_excuse_no_spurious_minimum(results, settings):
    run = results({}, THREE_OF_THREE + settings)
    is_stuck = run.population_loss.values[:, -1] > 0.015
    assert 0 < is_stuck.sum() < 8
    np.testing.assert_array_equal(fn.start_fates(run) != "converged", is_stuck)


def test_the_mean_law_lies_among_starts_that_reach_it_at_different_steps(results):
    run = results({}, THREE_OF_THREE + "data.mode=population descent.steps=2e4")
    rate, starts = fn.fit_rate(run), fn.fit_starts(run)
    rows = run.population_loss[(starts.law == "exponential").values].sel(step=slice(*rate.window))
    losses, law = np.sort(rows.values, axis=0), rate.predict(rows.step)
    assert np.all((losses[1] / 10 < law) & (law < 10 * losses[-2]))


@pytest.mark.parametrize(
    "teacher", ["teacher.bias=-2", "teacher.kind=complex teacher.phase=0.1", "teacher.kind=network"]
)
def test_the_silent_loss_is_estimated_for_a_result_that_lacks_it(results, teacher):
    run = results({}, f"{teacher} data.dim=50 data.samples=100 descent.steps=1")
    estimate = History(run.drop_vars("loss_of_silence")).silent_loss
    assert estimate == pytest.approx(run.loss_of_silence.item(), rel=0.1)
    assert fn.fit_rate(xarray.concat([run, run], "repeat", data_vars="minimal")).starts == 16


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("law", ["power", "exponential"])
def test_no_law_is_imposed_on_a_level_and_no_exponent_is_dropped_silently(law):
    level = result_of(np.exp(-T / 5) + 0.1)
    rate = fn.fit_rate(level, window=(1000, None), law=law)
    assert (rate.law, "does not fall" in rate.reason) == ("undetermined", True)
    assert "not held" in fn.fit_rate(level, law=law, exponent=-1).reason


def test_a_stretched_exponential_is_no_steep_power_law():
    assert fn.fit_rate(result_of(np.exp(-np.sqrt(T[T <= 1e5]) / 10), T[T <= 1e5])).law == "undetermined"


def test_a_start_at_the_floor_of_a_law_does_not_count_for_another_plateau():
    fall = np.exp(-T / 50)
    rate = fn.fit_rate(result_of([fall + 1e-5, fall + 1e-5, (T == 0) + 1e-5, (T == 0) + 3e-5]))
    assert (rate.groups["exponential"].floor_starts, rate.groups["plateau"].floor) == (3, pytest.approx(3e-5))
