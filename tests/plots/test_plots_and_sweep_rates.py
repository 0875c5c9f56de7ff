"""Figures, and the rates of a sweep."""

import errno
import itertools
import json
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

import fastneuron as fn
from fastneuron.analysis import curves, fitting, sources
from fastneuron.cli import main
from fastneuron.plots import sweep_figure
from fastneuron.plots.lines import LAW_LINES, MedianCurve
from tests.support.synthetic_curves import T, result_of
from tests.support.toy_simulation import toy_sweep

ODD_NAME = r"_$\oops$"
SWEEP = {
    "student.kind": "real",
    "data.samples": 2000,
    "repeats": 2,
    "sweep": {
        "descent.step_size": [0.1, 0.2],
        "seed": [0, 1, 2],
        "cases": [
            {"name": "plain", "descent.steps": 300},
            {"name": ODD_NAME, "descent.steps": 500, "data.dim": 2, "teacher.kind": "complex"},
        ],
    },
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    return fn.run(SWEEP, tmp_path_factory.mktemp("rates") / "sweep", threads=1, progress=False)


def test_a_sweep_is_pooled_over_seeds(sweep):
    results = fn.load(sweep)
    table = fn.fit_rate(results)
    assert table.index.names == ["descent.step_size", "case"]
    assert list(table.law) == ["exponential", "plateau"] * 2
    row = table.loc[0.2, "plain"]
    cells = fn.cells_of(results.sel({"descent.step_size": 0.2, "case": "plain"}))
    seeds = [fn.fit_rate(run).exponent for _, run in cells]
    assert min(seeds) < row.exponent < max(seeds)
    assert (row.interval_over, row.fates["converged"], row.fitted) == ("seeds", 6, 6)
    assert list(fn.fit_starts(sweep).loc[0.2, :, "plain"].law) == ["exponential"] * 6
    assert row.interval[0] < 2 * np.log(0.9) < row.interval[1]
    assert fn.fit_rate(results.sel(seed=0, case="plain")).interval_over.eq("starts").all()


def test_a_sweeps_fates_errors_and_hitting_times_are_those_of_its_cells(sweep, tmp_path):
    loaded = fn.load(sweep)
    for results in (sweep, fn.collect(sweep, tmp_path / "all.h5"), loaded.sel(seed=1).isel(case=[1, 0])):
        fates, errors, times = fn.start_fates(results), fn.errors(results), fn.hitting_times(results, 1e-3)
        for at, run in fn.cells_of(results):
            at = {key: label for key, label in at.items() if key in times.dims}
            np.testing.assert_array_equal(fates.sel(at), fn.start_fates(run))
            np.testing.assert_array_equal(times.sel(at), fn.hitting_times(run, 1e-3))
            np.testing.assert_array_equal(errors.angle.sel(at).dropna("step"), fn.errors(run).angle)
    assert fn.start_fates(sweep).dims == loaded.outcome.dims
    assert loaded.train_loss.where(fn.start_fates(sweep) == "converged").shape == loaded.train_loss.shape


def test_starts_and_cells_that_a_sweep_lacks_are_absent(toy, tmp_path):
    folder = toy_sweep(tmp_path / "a", {"repeats": [1, 2, 3]}, run=[0, 1]).folder
    assert (fn.start_fates(folder) == "absent").values.tolist() == [[0, 1], [0, 0], [1, 1]]


def test_a_cell_that_lacks_the_loss_is_named(sweep):
    with pytest.raises(fn.BadInput, match=r"step_size=0\.1, case=plain: this result has no 'test' loss"):
        fn.fit_rate(fn.load(sweep), loss="test")


def test_the_commands_take_a_folder_or_a_collected_file(sweep, tmp_path):
    fn.collect(sweep, tmp_path / "all.h5")
    one, other = (
        CliRunner().invoke(main, ["rate", str(path), "--json"]) for path in (sweep, tmp_path / "all.h5")
    )
    assert one.stdout == other.stdout
    assert [row["case"] for row in json.loads(one.stdout)] == ["plain", ODD_NAME] * 2
    assert len(CliRunner().invoke(main, ["rate", str(sweep)]).stdout.splitlines()) == 5
    assert CliRunner().invoke(main, ["plot", str(tmp_path / "all.h5")]).exit_code == 0
    assert (tmp_path / "all.png").read_bytes().startswith(b"\x89PNG")


def test_a_figure_shows_the_loss_the_fit_and_the_errors(tmp_path):
    keys = {"data.samples": 1e5, "teacher.weights": [0, 2], "student.weights": [0.5, 1], "student.phase": 1}
    run = fn.load(fn.run(keys, tmp_path / "a.h5"))
    losses, errors = fn.plot(run, tmp_path / "new" / "a.pdf").axes
    assert (tmp_path / "new" / "a.pdf").read_bytes().startswith(b"%PDF")
    loss, law = losses.lines[:2]
    np.testing.assert_array_equal(loss.get_ydata(), run.population_loss[0, 1:])
    assert law.get_xdata()[[0, -1]] == pytest.approx(fn.fit_rate(run).window)
    first = run.isel(repeat=0, step=1)
    expected = [
        np.pi / 2 - first.phase.item(),
        np.arctan2(*first.weights.values),
        2 - np.hypot(*first.weights.values),
    ]
    assert [line.get_ydata()[0] for line in errors.lines] == pytest.approx(expected)
    assert len({line.get_linestyle() for line in errors.lines}) > 1, "they must differ in grey"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("losses", [0 * T, np.nan * T, np.where(T < 300, np.exp(np.minimum(T, 300)), np.nan)])
def test_a_run_without_a_law_is_still_drawn(losses, tmp_path):
    fn.plot(result_of(losses), tmp_path / "a.svg")
    assert "law undetermined" in (tmp_path / "a.svg").read_text()


def test_another_format_is_refused_and_nothing_is_overwritten(tmp_path):
    (tmp_path / "a.h5").write_text("kept")
    with pytest.raises(fn.BadInput, match=r"\.png, \.pdf or \.svg"):
        fn.plot(result_of(1 / (T + 1)), tmp_path / "a.h5")
    assert (tmp_path / "a.h5").read_text() == "kept"


def test_a_figure_never_replaces_results(sweep, tmp_path):
    path = tmp_path / "results.png"
    path.write_bytes(kept := next(sweep.rglob("*.h5")).read_bytes())
    failure = CliRunner().invoke(main, ["plot", str(path), "-o", str(path)])
    assert (failure.exit_code, path.read_bytes()) == (2, kept)


def test_a_plot_that_fails_halfway_leaves_the_earlier_figure(tmp_path, monkeypatch):
    def fill_the_disk(figure, path, **options):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "a.png").write_text("earlier")
    monkeypatch.setattr(Figure, "savefig", fill_the_disk)
    with pytest.raises(fn.FastneuronError, match="No space"):
        fn.plot(result_of(1 / (T + 1)), tmp_path / "a.png")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def texts_in(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible()]


def test_a_sweep_has_a_panel_for_each_setting_and_a_style_for_each_law(sweep):
    figure, table = fn.plot(sweep), fn.fit_rate(sweep)
    plain, odd, converged, exponents, floors = figure.axes
    assert [panel.get_title("left") for panel in (plain, odd)] == ["plain", ODD_NAME.replace("$", r"\$")]
    assert {"0.1", "0.2", "fit: exponential", "fit: plateau"} <= set(texts_in(figure))
    styles = [
        {line.get_linestyle() for line in panel.lines if line.get_color() == "black"}
        for panel in (plain, odd)
    ]
    assert len(styles[0]) == len(styles[1]) == 1 and styles[0] != styles[1]
    assert len({str(line["linestyle"]) for line in LAW_LINES.values()}) == 3
    for panel, name in ((exponents, "interval"), (floors, "floor_interval")):
        bars = [bar[:, 0] for each in panel.collections for bar in each.get_segments()]
        np.testing.assert_allclose(bars, table[name].dropna().tolist())
    assert [line.get_xdata().tolist() for line in converged.lines] == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("labels", "panels"),
    [
        ({"case": list("abcdefghijkl")}, [6, 6]),
        ({"data.dim": [1, 2, 4, 8], "data.noise": [0, 0.1, 0.2]}, [4, 4, 4]),
        ({"data.dim": list(range(1, 61))}, [60]),
    ],
)
def test_many_cells_are_spread_over_panels_unless_they_have_an_order(labels, panels):
    rate, spread = fn.fit_rate(result_of(1 / (T + 1))), MedianCurve(T[1:], np.ones((3, len(T) - 1)), 0, False)
    settings = [dict(zip(labels, own, strict=True)) for own in itertools.product(*labels.values())]
    cells = [sweep_figure.CellSketch(setting, rate, spread) for setting in settings]
    assert [len(rows) for _, rows in sweep_figure.Arrangement.of(cells).panels()] == panels


def test_no_legend_covers_a_panel_or_leaves_the_figure(sweep, tmp_path):
    keys = {"student.kind": "network", "student.units": "complex", "teacher.kind": "complex"}
    run = fn.run(keys | {"data.mode": "population", "descent.steps": 300}, tmp_path / "a.h5")
    for figure in (fn.plot(run), fn.plot(sweep), fn.plot(fn.load(sweep).sel(case="plain"))):
        figure.draw_without_rendering()
        boxes = [legend.get_window_extent() for legend in figure.findobj(Legend)]
        assert boxes
        for box in boxes:
            assert not any(box.overlaps(panel.bbox) for panel in figure.axes)
            assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)


def test_a_runs_floor_has_its_interval_as_a_bar():
    run = result_of(np.array([[1e-4], [2e-4], [1.5e-4]]) + np.exp(-T / 20))
    (bars,) = fn.plot(run).axes[0].containers
    assert bars.lines[2][0].get_segments()[0][:, 1] == pytest.approx(fn.fit_rate(run).floor_interval)


def test_a_large_run_is_fitted_from_the_disk_in_a_fraction_of_its_size(tmp_path, monkeypatch):
    keys = {"data.mode": "population", "data.dim": 20, "repeats": 400, "descent.steps": 2000}
    path = fn.run(keys, tmp_path / "a.h5", progress=False)
    whole = fn.fit_rate(fn.load(path), of="angle")
    monkeypatch.setattr(sources, "_LARGEST_READ_WHOLE", 0)
    monkeypatch.setattr(curves, "_VALUES_AT_ONCE", 2000)
    monkeypatch.setattr(fitting, "_STARTS_AT_ONCE", 16)
    tracemalloc.start()
    in_parts = fn.fit_rate(path, of="angle")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (in_parts.laws, in_parts.fates) == (whole.laws, whole.fates)
    assert in_parts.interval == pytest.approx(whole.interval)
    assert peak < path.stat().st_size / 3


@pytest.mark.parametrize("counts", [(4, 4), (1, 8, 3), (90, 9)])
def test_the_line_of_several_seeds_is_the_median_of_all_their_starts(counts):
    steps, rng = np.arange(1.0, 6), np.random.default_rng(0)
    seeds = [rng.uniform(seed, seed + 1.5, (count, len(steps))) for seed, count in enumerate(counts)]
    pooled = MedianCurve.of_seeds(
        [MedianCurve.of(steps, own.__getitem__, np.ones(len(own), bool), 0) for own in seeds]
    )
    shares_under = np.mean(np.vstack(seeds) < pooled.quantiles[1], axis=0)
    assert shares_under == pytest.approx(0.5, abs=0 if max(counts) <= 9 else 0.06)


def test_cells_of_different_losses_are_compared_only_by_one_that_all_have(tmp_path):
    keys = {"student.kind": "real", "data.samples": 200, "descent.steps": 20}
    cases = [{"name": "exact"}, {"name": "sampled", "data.inputs": "uniform"}]
    folder = fn.run(keys | {"sweep": {"cases": cases}}, tmp_path / "sweep", threads=1, progress=False)
    with pytest.raises(fn.BadInput, match="different losses, population and"):
        fn.hitting_times(folder, 1.0)
    assert not fn.hitting_times(folder, 10.0, loss="train").isnull().any()
