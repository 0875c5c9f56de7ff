"""Scaling laws across cells: on made-up sweeps whose answers are known, and on a real one."""

import csv
import json
import math

import numpy as np
import pytest
import xarray
from click.testing import CliRunner
from scipy import optimize, stats

import fastneuron as fn
from fastneuron.analysis.scaling.measures import crossings
from fastneuron.analysis.scaling.resampling import Estimate, Resamples
from fastneuron.cli import main
from fastneuron.spec import load_spec
from tests.support.toy_simulation import toy_sweep

pytestmark = pytest.mark.filterwarnings("error")

STEPS = np.unique(np.rint(np.append(0, np.geomspace(1, 1e5, 51)))).astype(int)
DIMS = np.array([1, 2, 4, 8])
LEVEL = 0.5 / math.e
EXACT = {"data.mode": "population"}


def sweep_of(times, keys=EXACT, labels=DIMS, key="data.dim", floors=0):
    """A sweep whose losses fall exponentially, and reach LEVEL at `times[cell, seed, start]`."""
    times = np.asarray(times, float)
    losses = 0.5 * np.exp(-STEPS / times[..., None]) + np.asarray(floors)[..., None]
    axes = (key, "seed", "repeat")
    arrays = {
        "population_loss": ((*axes, "step"), losses),
        "outcome": (axes, np.ones(times.shape, np.int8)),
        "spec": (axes[:2], np.full(times.shape[:2], load_spec(keys).to_toml(), object)),
    }
    places = {key: labels, "seed": range(times.shape[1]), "repeat": range(times.shape[2]), "step": STEPS}
    return xarray.Dataset(arrays, places, {"swept": json.dumps(axes[:2])})


def random_times(seeds=1, starts=21, power=1.5, noise=0.1):
    return (
        50 * DIMS[:, None, None] ** power * np.random.default_rng(0).lognormal(0, noise, (4, seeds, starts))
    )


def time_law(sweep, against="data.dim", **options):
    return fn.fit_scaling(sweep, "hitting_time", against, LEVEL, **options)


def slope_of(values, x=DIMS):
    return stats.linregress(np.log(x), np.log(values)).slope


@pytest.mark.parametrize("quantile", [0.5, 0.3])
def test_the_exponent_is_the_slope_of_the_quantiles_with_starts_that_never_arrive_as_the_last(quantile):
    times = random_times()
    times[3, 0, :3], times[2, 0, :1] = np.inf, 1e6
    law = time_law(sweep_of(times), quantile=quantile)
    expected = np.quantile(times, quantile, axis=(1, 2), method="inverted_cdf")
    np.testing.assert_allclose(law.table["value"], expected)
    assert law.exponent == pytest.approx(slope_of(expected))
    assert law.predict(DIMS) == pytest.approx(expected, rel=law.misfit - 1 + 1e-3)
    assert law.interval[0] < 1.5 < law.interval[1] < law.interval[0] + 0.2
    assert (law.interval_over, law.draws, law.bends) == ("starts", 21, False)
    assert law.table["censored"].tolist() == [0, 0, 1, 3]
    assert "4 of 84 starts have not reached the level" in str(law)


def test_a_median_among_the_censored_gives_no_exponent_and_the_advice_works():
    times = random_times(starts=40)
    times[3, 0, :22] = 1e7
    sweep = sweep_of(times)
    law = time_law(sweep)
    assert (law.exponent, law.interval, law.table["fitted"].any()) == (None, None, False)
    assert "data.dim = 8, as 22 of 40 starts never reach the level" in law.reason
    assert law.reason.endswith("choose the quantile 0.25")
    for other in (time_law(sweep, quantile=0.25), time_law(sweep, between=(None, 4))):
        assert 1.3 < other.interval[0] < other.interval[1] < 1.7


def test_censored_starts_near_the_median_open_the_interval_on_their_side():
    times = random_times()
    times[3, 0, :9] = np.inf
    law = time_law(sweep_of(times))
    assert 1.3 < law.interval[0] < law.exponent < law.interval[1] == math.inf
    assert json.loads(json.dumps(law.to_dict(), allow_nan=False))["interval"][1] is None


def test_a_crossing_lies_within_its_bounds_which_are_narrower_than_the_grid():
    steps, generator = np.append(0, np.rint(np.geomspace(10, 1e5, 41))), np.random.default_rng(1)
    for _ in range(30):
        scale, power = 10 ** generator.uniform(1.5, 3), generator.uniform(1, 3)
        for curve in (lambda t: (1 + t / scale) ** -power, lambda t: np.exp(-((t / scale) ** power))):  # noqa: B023
            truth = optimize.brentq(lambda t: curve(t) - 0.05, 0, 1e5)  # noqa: B023
            low, value, high = crossings(steps, curve(steps)[None], 0.05)[:, 0]
            assert low <= min(truth, value) and max(truth, value) <= high < 1.1 * low
    losses = np.array([[0.01, 0.01, 0.01, 0.01], [1, 0.9, 0, 0], [1, 0.9, np.nan, np.nan], [1, 2, 0.01, 3]])
    low, _, high = crossings(np.array([0.0, 10, 20, 30]), losses, 0.05)
    assert (low.tolist(), high.tolist()) == ([0, 10, 10, 10], [0, 20, math.inf, 20])


def test_a_resamples_quantile_is_that_of_its_repeated_values():
    generator, resamples = np.random.default_rng(2), Resamples(5)
    values, draws = np.append(generator.normal(size=17), [np.inf] * 3), np.arange(20) % 5
    for share in (0.5, 0.25, 0.1):
        found = resamples.quantiles(values, draws, share)
        for counts, quantile in zip(resamples.counts[:40].astype(int), found, strict=False):
            taken = np.repeat(np.minimum(values, 1e300), counts[draws])
            expected = np.quantile(taken, share, method="averaged_inverted_cdf")
            assert quantile == (math.inf if expected > 1e299 else pytest.approx(expected))


@pytest.mark.parametrize("draws", [2, 4, 12])
def test_the_interval_covers_without_being_idle_where_draws_have_slopes_of_their_own(draws):
    generator, resamples, x = np.random.default_rng(draws), Resamples(draws), np.array([-1.0, 0, 1])
    slopes, intervals = [], []
    for _ in range(150):
        values = np.outer(x, generator.normal(size=draws)) + generator.normal(size=(3, draws))
        medians = [resamples.quantiles(own, np.arange(draws), 0.5) for own in values]
        slope = Estimate.of_sum(x / 2, [Estimate(own[0], own, own) for own in medians])
        slopes.append(slope.value)
        intervals.append(slope.interval(resamples))
    assert np.mean([low < 0 < high for low, high in intervals]) > 0.9
    assert np.median(np.diff(intervals)) / 2 < 1.5 * stats.t.ppf(0.975, draws - 1) * np.std(slopes)


def test_a_draw_is_resampled_in_all_cells_at_once():
    times = 50 * DIMS[:, None, None] * np.random.default_rng(3).lognormal(0, 0.5, (1, 1, 15))
    law = time_law(sweep_of(times))
    assert law.interval == pytest.approx((1, 1), abs=1e-6)
    unpaired = time_law(sweep_of(np.random.default_rng(3).permuted(times, axis=2)))
    assert unpaired.exponent == pytest.approx(1) and np.diff(unpaired.interval) > 0.1


@pytest.mark.parametrize(
    ("keys", "seeds", "expected"),
    [
        ({}, 1, (None, 0)),
        ({"data.mode": "fresh"}, 1, (None, 0)),
        ({}, 3, ("seeds", 3)),
        (EXACT, 3, ("starts", 15)),
        (EXACT | {"teacher.kind": "network"}, 3, ("seeds", 3)),
        (EXACT | {"teacher.kind": "network"}, 1, ("starts", 5)),
        (
            EXACT | {"teacher.activation": "erf", "student.activation": "erf", "teacher.bias": True},
            3,
            ("seeds", 3),
        ),
    ],
)
def test_starts_that_share_samples_or_a_random_teacher_are_one_draw(keys, seeds, expected):
    law = time_law(sweep_of(random_times(seeds, 5), keys))
    assert (law.interval_over, law.draws) == expected
    assert law.exponent == pytest.approx(1.5, abs=0.1)
    assert (law.interval is None) == ("sweep over `seed`" in law.reason) == (expected[0] is None)


def test_a_relation_that_is_no_power_law_is_said_to_bend_and_two_values_cannot_tell():
    sweep = sweep_of(random_times(power=0, noise=0.02) * (1 + DIMS[:, None, None] ** 2 / 8))
    law = time_law(sweep)
    assert law.bends and "no power law" in law.law_text()
    assert law.table["local_exponent"].tolist()[1:] == pytest.approx(np.diff(np.log2(8 + DIMS**2)), abs=0.03)
    pair = time_law(sweep, between=(4, 8))
    assert pair.bends is None and "two values" in pair.notes[0]


def test_values_of_the_key_that_are_no_positive_numbers_are_named_and_left_out():
    times = random_times()
    law = time_law(sweep_of(times, labels=["8", "none", "2", "0"], key="descent.decay"), "descent.decay")
    assert law.exponent == pytest.approx(slope_of(np.median(times[[0, 2], 0], axis=1), [8, 2]))
    assert "no positive number: descent.decay = none, 0" in str(law)
    with pytest.raises(fn.BadInput, match="two positive values"):
        time_law(sweep_of(times, labels=[0, -1, -2, 3]))


def test_floors_and_last_losses_count_diverged_starts_as_the_highest():
    floors = 1e-3 / DIMS[:, None, None] * np.linspace(1, 1.4, 9)
    sweep = sweep_of(np.full(floors.shape, 30), floors=floors)
    sweep["population_loss"][3, 0, :2, 5:], sweep["outcome"][3, 0, :2] = np.nan, 2
    floors[3, 0, :2] = np.inf
    for of in ("floor", "last_loss"):
        law = fn.fit_scaling(sweep, of, "data.dim")
        np.testing.assert_allclose(law.table["value"], np.median(floors, axis=(1, 2)), rtol=1e-3)
        assert law.table["failed"].tolist() == [0, 0, 0, 2]
        assert fn.fit_scaling(sweep_of(np.full(floors.shape, 30)), of, "data.dim").exponent is None


def test_values_of_ones_own_are_matched_by_label_and_count_once():
    sweep = sweep_of(times := random_times(4, 3), {})
    own = xarray.DataArray(times, sweep["outcome"].coords, sweep["outcome"].dims)
    law = fn.fit_scaling(sweep, own.isel({"data.dim": [2, 0, 3, 1]}).T, "data.dim")
    named = time_law(sweep)
    assert (law.exponent, *law.interval) == pytest.approx((named.exponent, *named.interval))
    assert fn.fit_scaling(sweep, own.max("repeat"), "data.dim").draws == 4
    for reduced in (own.mean("seed"), own.sel(seed=2), own.mean(["seed", "repeat"])):
        law = fn.fit_scaling(sweep, reduced, "data.dim")
        medians = np.median(reduced.values.reshape(4, -1), axis=1)
        assert (law.exponent, law.interval) == (pytest.approx(slope_of(medians)), None)
    assert "fillna" in fn.fit_scaling(sweep, own.where(own < 500), "data.dim").reason
    for wrong in (sweep["population_loss"], -own, own.mean("data.dim"), own.assign_coords(seed=[1, 2, 3, 9])):
        with pytest.raises(fn.BadInput, match="the values"):
            fn.fit_scaling(sweep, wrong, "data.dim")


def test_unfinished_runs_are_counted_and_a_cell_waits_for_them():
    sweep = sweep_of(times := random_times(6, 1), {})
    sweep["population_loss"][3, :, :, 10:], sweep["outcome"][3] = np.nan, 0
    law = time_law(sweep)
    assert law.exponent == pytest.approx(
        slope_of(np.exp(np.median(np.log(times[:3]), axis=(1, 2))), DIMS[:3])
    )
    assert law.table["unfinished_runs"].tolist() == [0, 0, 0, 6]
    assert "left out until more is done: data.dim = 8" in law.notes


def test_a_cell_without_a_result_has_its_row(toy, tmp_path):
    folder = toy_sweep(tmp_path / "a", {"data.dim": [1, 2, 3], "seed": [0, 1]}, run=[0, 1, 2]).folder
    for results in (folder, fn.load(folder), fn.collect(folder, tmp_path / "a.h5")):
        table = fn.fit_scaling(results, "last_loss", "data.dim").table
        assert (table["starts"].tolist(), table["unfinished_runs"].tolist()) == ([6, 3, 0], [0, 1, 2])
    by_case = toy_sweep(tmp_path / "b", {"data.noise": [0, 1], "data.dim": [1, 2]}, run=[0, 1]).folder
    found = fn.fit_scaling(by_case, "last_loss", "data.dim")
    assert found.groups[1].exponent is None and found.groups[1].notes[0].startswith("2 runs are not done")
    assert fn.plot(found).axes[0].get_legend().texts[1].get_text() == "1.0: undetermined"


@pytest.fixture(scope="module")
def steps_sweep(tmp_path_factory):
    """For small steps, the time to a level is inversely proportional to the step."""
    cases = [{"name": f"{step}", "descent.step_size": step} for step in (0.005, 0.01, 0.02)]
    lists = {"student.kind": ["real", "complex"], "cases": cases}
    spec = EXACT | {"repeats": 64, "descent.steps": 1e4, "sweep": lists}
    return fn.run(spec, tmp_path_factory.mktemp("scaling") / "steps", threads=1, progress=False)


def test_one_command_gives_each_setting_its_exponent_and_one_figure(steps_sweep, tmp_path):
    def printed(*options, path=steps_sweep):
        asked = ["--of", "hitting_time", "--level", "1e-3", "--against", "descent.step_size", *options]
        done = CliRunner().invoke(main, ["scaling", str(path), *asked])
        assert done.exit_code == 0, done.stderr
        return done.stdout

    found = fn.fit_scaling(fn.load(steps_sweep), "hitting_time", "descent.step_size", 1e-3)
    assert (found.exponent, list(found.groups)) == (None, ["real", "complex"])
    for law in found.groups.values():
        assert law.interval == pytest.approx((-1, -1), abs=0.01)
    assert printed("-o", str(tmp_path / "a.svg")).startswith(str(found))
    assert (tmp_path / "a.svg").read_text().count("$p$ = −1.00") == 2
    assert json.loads(printed("--json", path=fn.collect(steps_sweep, tmp_path / "a.h5"))) == found.to_dict()
    rows = list(csv.DictReader(printed("--csv").splitlines()))
    assert [float(row["value"]) for row in rows] == found.table["value"].tolist()
    assert float(rows[-1]["exponent_high"]) == found.groups["complex"].interval[1]
    real = fn.load(steps_sweep).sel({"student.kind": "real"})
    assert fn.fit_scaling(real, "hitting_time", "descent.step_size", 1e-3).interval == found.laws[0].interval


def test_cases_that_differ_in_more_than_the_key_are_never_pooled(toy, tmp_path):
    cases = [
        {"name": f"{kind} {dim}", "student.kind": kind, "data.dim": dim}
        for kind, dim in (("real", 1), ("real", 2), ("complex", 2))
    ]
    sweep = fn.load(toy_sweep(tmp_path / "a", {"cases": cases}).folder)
    with pytest.raises(fn.BadInput, match="never pooled"):
        fn.fit_scaling(sweep, "last_loss", "data.dim")
    values = xarray.DataArray([1, 4], {"case": ["real 1", "complex 2"]})
    law = fn.fit_scaling(sweep, values, "data.dim")
    assert law.exponent == pytest.approx(2) and "student.kind" in law.varying


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--of hitting_time --against descent.step_size", "needs a level"),
        ("--of floor --level 1 --against descent.step_size", "only a hitting time"),
        ("--of speed --against descent.step_size", "choose last_loss"),
        ("--of last_loss --against data.dim", "is the same in all cells"),
        ("--of last_loss --against step", "cannot be fitted against"),
        ("--of last_loss --against student.kind", "two positive values"),
        ("--of last_loss --against descent.step_size --from 5", "no value of"),
        ("--of last_loss --against descent.step_size --quantile 1", "between 0 and 1"),
        ("--of last_loss --against descent.step_size -o a.h5", ".png"),
    ],
)
def test_bad_input_gets_one_line(steps_sweep, options, words):
    done = CliRunner().invoke(main, ["scaling", str(steps_sweep), *options.split()])
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr
