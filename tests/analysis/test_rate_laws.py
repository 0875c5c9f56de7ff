"""Which law, range and floor `fit_rate` reports, on curves made for the purpose."""

import json
import subprocess
import sys

import numpy as np
import pytest
import xarray
from scipy.stats import binomtest

import fastneuron as fn
from fastneuron.analysis.intervals import share_interval
from fastneuron.spec import load_spec
from tests.support.synthetic_curves import STEPS, T, pooled_rate, result_of, scatter

pytestmark = pytest.mark.filterwarnings("error")

POWER = 7 * (T + 40) ** -1.6


def rate_of(losses, spec=None, **options):
    result = result_of(losses)
    if spec is not None:
        result.attrs["spec"] = load_spec(spec).to_toml()
    return fn.fit_rate(result, **options)


@pytest.mark.parametrize("exponent", [-0.3, -1, -1.7, -3, -4.5])
def test_a_power_law_is_recovered(exponent):
    rate = rate_of(5 * (T + 300) ** exponent)
    assert (rate.law, rate.interval_over, rate.floor, rate.loss) == ("power", "steps", None, "population")
    assert (rate.exponent, rate.prefactor, rate.shift) == pytest.approx((exponent, 5, 300), rel=0.01)
    assert rate.predict([5000]) == pytest.approx(5 * 5300**exponent, rel=0.01)


def test_an_exponential_is_fitted_above_rounding_which_is_no_floor():
    rate = rate_of(0.2 * np.exp(-T / 50) + 1e-16 * scatter(np.random.default_rng(0), 1))
    assert (rate.law, rate.floor) == ("exponential", None)
    assert (rate.exponent, rate.prefactor) == pytest.approx((-0.02, 0.2), rel=1e-2)
    assert 0.2 * np.exp(-rate.window[1] / 50) > 1e-14


def test_the_range_lies_between_the_transient_and_the_floor():
    rate = rate_of(POWER + np.exp(-T / 30) + 1e-7)
    assert rate.law == "power"
    assert (rate.exponent, rate.floor) == pytest.approx((-1.6, 1e-7), rel=0.05)
    assert 200 < rate.window[0] < rate.window[1] < 1e5  # where the floor takes over


def test_the_last_stage_gives_the_law():
    rate = rate_of(np.exp(-T / 20) + np.minimum(1e-6, 1e-2 / (T + 1)))
    assert (rate.law, rate.exponent) == ("power", pytest.approx(-1, abs=0.02))
    rate = rate_of(POWER * np.exp(-T / 3e4))
    assert (rate.law, rate.exponent) == ("exponential", pytest.approx(-1 / 3e4, rel=0.25))


@pytest.mark.parametrize("noise", [0, 0.3])
def test_a_short_fall_to_a_level_is_a_plateau(noise):
    rate = rate_of((np.exp(-T / 50) + 0.01) * scatter(np.random.default_rng(1), noise))
    assert (rate.law, rate.exponent, rate.floor) == ("plateau", None, pytest.approx(0.01, rel=0.2))


def test_the_floor_of_too_few_samples_may_hide_a_stage_after_an_exponential():
    curve = np.exp(-T / 50) + 1e-7
    assert rate_of(curve, {"data": {"noise": 0.1}}).law == "exponential"
    rate = rate_of(curve, {})
    assert (rate.law, rate.earlier["exponential"].exponent) == ("plateau", pytest.approx(-1 / 50, rel=0.01))


def test_a_law_that_ends_is_reported_with_its_end():
    rate = rate_of(np.where(T < 2e5, POWER, POWER / 10))
    assert (rate.law, rate.exponent, rate.sequel) == ("power", pytest.approx(-1.6, abs=0.005), "faster")
    assert 1.5e5 < rate.end < 2.5e5
    assert f"ends near step {rate.end:,}" in str(rate)
    outlasted = rate_of(np.where(T < 2e5, POWER, 1e-6 * POWER))
    assert (outlasted.law, outlasted.earlier["power"].end) == ("undetermined", rate.end)


@pytest.mark.parametrize("last", [1e4, 1e6])
def test_a_drifting_exponent_widens_the_interval_and_a_slow_law_is_no_plateau(last):
    t = T[(T >= 2) & (last >= T)]
    drifting = fn.fit_rate(xarray.DataArray(np.log(t) / t, {"step": t}))
    assert drifting.interval[0] < -1 < drifting.exponent, "it holds the limit"
    slow = fn.fit_rate(xarray.DataArray(t**-0.08, {"step": t}))
    assert (slow.law, slow.floor, slow.exponent) == ("power", None, pytest.approx(-0.08, rel=1e-3))


@pytest.mark.parametrize(
    ("curve", "why"),
    [
        (np.exp(-np.sqrt(T) / 40), "no law holds for long enough"),
        (np.exp(-T / 3e5), "no law holds for long enough"),
        (np.log(T + 3) ** -3, "the exponent changes along the curve"),
        (np.exp(-T / 2e4) + 1e-5 / (1 + T / 1e6) ** 2, "has entered a later stage"),
        (np.exp(-T / 1e9), "too few starts have converged"),
        (np.zeros_like(T), "fewer than six recorded steps"),
        (np.full_like(T, np.nan), "too few starts have converged"),
    ],
    ids=["stretched", "too short", "logarithmic", "a new stage", "hardly begun", "at the teacher", "no rows"],
)
def test_curves_that_cannot_tell_are_undetermined(curve, why):
    rate = rate_of(curve)
    assert (rate.law, rate.exponent, rate.interval) == ("undetermined", None, None)
    assert why in rate.reason and rate.reason in str(rate)


@pytest.mark.parametrize("rows", range(1, 10))
def test_a_law_needs_six_rows_after_the_first(rows):
    rate = fn.fit_rate(result_of(10.0 ** -np.arange(rows) * [[1], [2]], np.arange(rows)))
    assert rate.exponent == (pytest.approx(-np.log(10)) if rows >= 7 else None)


def test_an_oscillating_loss_is_fitted_through_its_means():
    steps = STEPS[STEPS <= 1e5]
    every = np.arange(steps[-1] + 1)
    loss = np.exp(-every / 500) + (1.001 + np.sin(every)) ** 3 / (every + 10)
    means = np.diff(np.cumsum(loss)[steps], prepend=0) / np.diff(steps, prepend=-1)
    rate = fn.fit_rate(result_of(loss[steps], steps, mean_population_loss=means[None]))
    assert (rate.law, rate.exponent) == ("power", pytest.approx(-1, abs=0.03))


def test_seeds_narrow_the_interval():
    rng = np.random.default_rng(0)
    seeds = [result_of(POWER * scatter(rng, 0.3)) for _ in range(16)]
    rate = pooled_rate(seeds)
    assert (rate.law, rate.interval_over, rate.fitted) == ("power", "seeds", 16)
    assert rate.interval[0] < -1.6 < rate.interval[1]
    assert np.ptp(rate.interval) < np.median([np.ptp(fn.fit_rate(seed).interval) for seed in seeds]) / 2


def test_the_first_start_to_converge_does_not_speak_for_all():
    assert rate_of([np.exp(-T / 5e4), np.exp(-T / 1e6), np.exp(-T / 2e6)]).law == "undetermined"


def test_each_start_has_its_own_range_and_failed_ones_have_none():
    late = 7 * (np.maximum(T - 3000, 0) + 40) ** -1.6
    result = result_of([POWER, 2 * POWER, POWER / 2, np.full_like(T, 0.25), late])
    rate, starts = fn.fit_rate(result), fn.fit_starts(result)
    assert rate.exponent == pytest.approx(-1.6, abs=0.005)
    assert (rate.interval_over, rate.fitted, rate.laws, rate.fates["stalled"]) == (
        "starts",
        4,
        {"power": 4},
        1,
    )
    assert list(starts.law) == ["power"] * 3 + ["undetermined", "power"]
    assert starts["first"][0] < 100 < 3000 < starts["first"][4]


def test_no_start_is_left_out_for_its_exponent():
    rate = rate_of([np.exp(-T / time) for time in (20, 100, 100, 2500)])
    assert (rate.law, rate.fitted, rate.spread) == ("exponential", 4, pytest.approx((-0.05, -0.0004)))
    assert rate.exponent == pytest.approx(-((0.05 * 0.01 * 0.01 * 0.0004) ** 0.25), rel=1e-3)


@pytest.mark.parametrize(("powers", "law"), [(8, "mixed"), (9, "power")])
def test_more_than_a_tenth_with_another_law_is_mixed(powers, law):
    rate = rate_of([POWER] * powers + [np.exp(-T / 50)])
    assert (rate.law, rate.laws) == (law, {"power": powers, "exponential": 1})
    assert rate.fitted == 9
    exponents = {name: group.exponent for name, group in rate.groups.items()}
    assert exponents == (
        pytest.approx({"power": -1.6, "exponential": -0.02}, rel=1e-3) if powers == 8 else {}
    )


def test_a_held_exponent_gives_the_prefactor_and_says_if_it_is_wrong():
    curve = POWER * scatter(np.random.default_rng(0), 0.1)
    free, held = rate_of(curve), rate_of(curve, exponent=-1.6)
    assert (held.exponent, held.interval) == (-1.6, (-1.6, -1.6))
    assert held.prefactor_interval[0] < 7 < held.prefactor_interval[1]
    assert np.ptp(held.prefactor_interval) < np.ptp(free.prefactor_interval) / 2
    assert held.reason == free.reason == "each start was fitted on its own range"
    assert "outside" in rate_of(curve, exponent=-2).reason
    assert rate_of(3 * np.exp(-T / 50), exponent=-0.02).prefactor == pytest.approx(3)


def test_starts_are_fitted_alike_alone_and_among_thousands():
    rng = np.random.default_rng(0)
    losses = (1 + T / rng.uniform(10, 100, (2500, 1))) ** -rng.uniform(0.5, 2, (2500, 1))
    together, alone = fn.fit_starts(result_of(losses)), fn.fit_starts(result_of(losses[[0, 1500, 2499]]))
    np.testing.assert_allclose(together.exponent[[0, 1500, 2499]], alone.exponent, rtol=1e-9)


def test_hitting_times_are_the_first_steps_at_the_level():
    times = fn.hitting_times(result_of([[9, 2, 1, 3], [9, 9, 9, 9], [1, 0, 0, 0]], np.array([0, 1, 5, 9])), 1)
    np.testing.assert_array_equal(times, [5, np.nan, 0])
    with pytest.raises(fn.BadInput, match="positive number"):
        fn.hitting_times(result_of(POWER), -1)


def test_the_density_of_rows_does_not_matter():
    every = np.arange(200_001)
    dense = fn.fit_rate(result_of(7 * (every + 40.0) ** -1.6 + np.exp(-every / 30), every))
    assert dense.exponent == pytest.approx(-1.6, abs=0.005)


def test_the_user_can_set_the_range_the_loss_and_the_law():
    result = result_of(np.exp(-T / 20) + 1e-9 / (T + 1) ** 0.5, test_loss=POWER[None])
    early = fn.fit_rate(result, window=(None, 200))
    assert (early.law, early.window, early.exponent) == (
        "exponential",
        (1, 200),
        pytest.approx(-0.05, rel=1e-3),
    )
    assert fn.fit_rate(result, loss="test").exponent == pytest.approx(-1.6, abs=0.005)
    assert fn.fit_rate(result, window=(100, 1e4)).law == "undetermined"
    assert fn.fit_rate(result, window=(100, 1e4), law="power").law == "power"
    assert "no recorded step" in fn.fit_rate(result, window=(2e6, None)).reason
    assert rate_of(POWER + 1e-4, window=(1e5, None)).law == "plateau"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "test"}, "choose population"),
        ({"window": (100, 10)}, "end after its start"),
        ({"window": (np.nan, 10)}, "end after its start"),
        ({"window": 100}, "first step, last step"),
        ({"window": "ab"}, "first step, last step"),
        ({"law": "power"}, "needs the range"),
        ({"law": "cubic", "window": (1, 100)}, "law must be"),
        ({"exponent": 3}, "negative number"),
        ({"of": "phase"}, "weights of a student"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fn.BadInput, match=message):
        rate_of(POWER, **options)


@pytest.mark.parametrize(
    "results",
    [
        "a.h5",
        None,
        xarray.Dataset(),
        xarray.DataArray([1.0]),
        xarray.DataArray(-POWER, {"step": T}),
        result_of(POWER, STEPS[::-1]),
    ],
)
def test_what_is_no_result_is_refused(results):
    with pytest.raises(fn.BadInput):
        fn.fit_rate(results)


def test_a_dataset_may_be_transposed_or_cut():
    result = result_of([POWER, 2 * POWER])
    dataset = result.to_xarray()
    assert fn.fit_rate(dataset.transpose()) == fn.fit_rate(result)
    assert fn.fit_rate(dataset.isel(repeat=0)) == rate_of(POWER)
    assert fn.fit_rate(dataset.sel(step=slice(1e4))).window[1] == 1e4
    assert fn.fit_rate(dataset.population_loss).interval == pytest.approx(fn.fit_rate(result).interval)


def test_a_rate_is_strict_json():
    for curve in (POWER, POWER + 0.001, 0 * T):
        rate = rate_of(curve)
        assert json.loads(json.dumps(rate.to_dict(), allow_nan=False))["law"] == rate.law


@pytest.mark.parametrize(("count", "total"), [(0, 8), (5, 8), (8, 8), (6100, 10_000)])
def test_the_share_has_the_exact_binomial_interval(count, total):
    assert share_interval(count, total) == pytest.approx(binomtest(count, total).proportion_ci(), abs=1e-9)


def test_fitting_imports_nothing_heavy():
    code = "import sys, fastneuron; fastneuron.fit_rate; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "xarray", "pandas", "scipy.stats", "matplotlib"} & set(modules.split())
