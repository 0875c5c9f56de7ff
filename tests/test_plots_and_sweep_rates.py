"""Figures, and the rates of a sweep."""

import errno
import json
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from synthetic_curves import T, result_of

import fastneuron as fn
from fastneuron.analysis import curves, fitting, sources
from fastneuron.cli import main
from fastneuron.plots import sweep_figure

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


def test_a_sweeps_legend_names_cells_and_counts_their_starts(sweep, monkeypatch):
    assert fn.plot(sweep).axes[0].get_legend().texts[0].get_text() == "0.1, plain (6/6 converged)"
    monkeypatch.setattr(sweep_figure, "MOST_IN_LEGEND", 2)
    assert fn.plot(sweep).axes[0].get_legend().texts[0].get_text().startswith("0.1, plain")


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
