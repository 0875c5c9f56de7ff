"""A result that xarray saved again, whole or in part, loads, fits and plots as that selection does."""

import shutil

import pytest
import xarray as xr
from click.testing import CliRunner

import fastneuron as fn
from fastneuron.cli import main

EXACT = {"data.mode": "population", "student.kind": "real", "descent.steps": 300, "repeats": 3}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    lists = {"sweep": {"seed": [0, 1], "descent.step_size": [0.1, 0.2], "data.dim": [1, 2]}}
    return fn.run(EXACT | lists, tmp_path_factory.mktemp("saved") / "sweep", threads=1, progress=False)


@pytest.fixture(scope="module")
def run(sweep):
    return min(sweep.glob("cells/*.h5"))


def saved(selection, folder):
    selection.to_netcdf(folder / "copy.nc", engine="h5netcdf")
    return folder / "copy.nc"


@pytest.mark.parametrize(
    "select",
    [
        lambda run: run,
        lambda run: run.isel(repeat=1),
        lambda run: run.isel(repeat=[2, 0], step=slice(5, None)).transpose(),
        lambda run: run[["population_loss"]],
        lambda run: run.population_loss.to_dataset(),
    ],
    ids=["whole", "one start", "a part", "one variable", "one array"],
)
def test_a_run(run, select, tmp_path):
    selection = select(fn.load(run))
    loaded = fn.load(saved(selection, tmp_path))
    xr.testing.assert_identical(loaded, selection)
    assert fn.fit_rate(loaded).exponent == fn.fit_rate(selection).exponent < 0


@pytest.mark.parametrize(
    ("select", "cells"),
    [
        (lambda sweep: sweep, 8),
        (lambda sweep: sweep.sel({"seed": 1, "data.dim": [2]}), 2),
        (lambda sweep: sweep.isel({"seed": 1, "data.dim": 0, "descent.step_size": 0}), 1),
        (lambda sweep: sweep[["population_loss"]].sel(seed=0), 4),
    ],
    ids=["whole", "some cells", "one cell", "one variable"],
)
def test_a_sweep(sweep, select, cells, tmp_path):
    whole = fn.load(sweep)
    copy = saved(select(whole), tmp_path)
    xr.testing.assert_equal(fn.load(copy), select(whole))
    found = list(fn.cells_of(copy))
    assert len(found) == cells
    for at, run in found:
        ((_, own),) = fn.cells_of(whole.sel(at))
        xr.testing.assert_equal(run, own[list(run.data_vars)])
    assert (fn.fit_rate(fn.load(copy)).exponent < 0).all()


def test_the_commands_take_a_copy(run, tmp_path):
    with xr.open_dataset(run, engine="h5netcdf") as lazy:  # which keeps our list of dimensions, now stale
        copy = saved(lazy.isel(repeat=0).drop_vars("weights").transpose(), tmp_path)
    for command in (["rate"], ["plot", "-o", str(tmp_path / "a.png")]):
        ended = CliRunner().invoke(main, [*command, str(copy)])
        assert ended.exit_code == 0, ended.output
    for act in (fn.status, lambda path: fn.run(EXACT, path)):
        with pytest.raises(fn.BadInput, match="is a copy that another program saved"):
            act(copy)


def test_a_run_to_which_xarray_added_an_array_is_still_the_original(run, tmp_path):
    path = shutil.copy(run, tmp_path)
    xr.Dataset({"mine": ("k", [1.0, 2.0])}).to_netcdf(path, mode="a", engine="h5netcdf")
    assert fn.status(path).state == "done"
