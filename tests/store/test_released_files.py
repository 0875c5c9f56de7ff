"""Files that released versions wrote must open whole, and resume. Never write them anew; add others."""

import runpy
import shutil
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastneuron as fn
from fastneuron.kernels.descent.starts import Recorded
from fastneuron.spec import KEYS, Spec, load_spec
from fastneuron.spec.tables import Key, Kind
from fastneuron.sweep.grid import run_or_sweep
from tests.support.paths import DATA
from tests.support.toy_simulation import contents
from tests.support.without_workers import cells_run_here  # noqa: F401

FOLDER = DATA / "format-1"
RUNS = ["fixed", "fresh", "population", "network"]  # stopped partway; `fixed` with screening lists in use
FINISHED = ["planar", "exact-network", "resting", "dead", "diverged", "biased-network"]  # see carry_on.py
FINISHED += ["resting-network"]
FOLDER_2 = FOLDER.with_name("format-2")
MADE_2 = runpy.run_path(str(FOLDER_2 / "carry_on.py"))


@pytest.mark.parametrize("name", [*RUNS, *FINISHED, "wide", "collected"])
def test_every_array_loads_as_it_was_written(name):
    loaded = fn.load(FOLDER / f"{name}.h5")
    with h5py.File(FOLDER / f"{name}.h5") as file:
        assert file.attrs["format_version"] == 1
        numbers = {key: item[()] for key, item in file.items() if getattr(item, "dtype", None) == np.float64}
    assert "weights" in numbers
    for key, values in numbers.items():
        np.testing.assert_array_equal(loaded[key], values, err_msg=key)


@pytest.mark.parametrize("name", RUNS)
def test_an_interrupted_run_resumes_to_what_a_new_one_gives(name, tmp_path):
    path = shutil.copy(FOLDER / f"{name}.h5", tmp_path)
    before = fn.load(path)
    assert fn.status(path).state == "interrupted"
    spec = Spec.from_toml(before.attrs["spec"])
    resumed, new = fn.load(fn.run(spec, path)), fn.load(fn.run(spec, tmp_path / "new.h5"))
    assert fn.status(path).state == "done"
    for key in new.data_vars.keys() - set(Recorded._fields):  # An old row lacks what only its step knew.
        np.testing.assert_allclose(resumed[key], new[key], rtol=0, atol=1e-10, err_msg=key)
    kept = before.weights.notnull().values
    np.testing.assert_array_equal(resumed.weights.values[kept], before.weights.values[kept])


@pytest.mark.parametrize("name", [*RUNS, *FINISHED])
def test_a_run_goes_on_to_the_numbers_that_its_own_release_gives(name, tmp_path):
    path = shutil.copy(FOLDER / f"{name}.h5", tmp_path)
    more = {"repeats": 3, "descent.steps": 2500} if name in FINISHED else {}
    run = fn.load(fn.run(tomllib.loads(fn.load(path).spec), path, overrides=more))
    with np.load(FOLDER / "continued.npz") as continued:
        expected = {key.partition("/")[2]: continued[key] for key in continued if key.startswith(f"{name}/")}
    assert "weights" in expected and run.format_version == 2
    for key, values in expected.items():
        np.testing.assert_allclose(run[key], values, rtol=1e-10, atol=1e-10, err_msg=key)
    new = fn.load(fn.run(tomllib.loads(run.spec), tmp_path / "new.h5"))
    np.testing.assert_allclose(run.population_loss, new.population_loss, rtol=1e-9, atol=1e-10)  # filled in


def test_a_collected_file_gives_its_cells_one_at_a_time(monkeypatch):
    monkeypatch.setattr("fastneuron.store.reading.SMALL_ARRAY", 0)
    cells = list(fn.cells_of(FOLDER / "collected.h5"))
    assert cells
    for (at, run), (where, loaded) in zip(cells, fn.cells_of(fn.load(FOLDER / "collected.h5")), strict=True):
        assert at == where and run.identical(loaded)


SWEEP = FOLDER / "sweep.toml"  # made the folder `sweep`, and with ONE_WIDE the file `wide.h5`
ONE_WIDE = ["sweep=none", "student.width=40"]
OLD_SCALE = f"student.init_scale={2**-0.5}"


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({}, "seed=1-6a216af3e40ccb84"),
        (
            {"teacher": {"kind": "complex", "bias": True}, "student.bias": True, "data.mode": "fresh"},
            "seed=1-56a12d0f527b5a83",
        ),
        ({"student.kind": "real", "record.every": 5, "descent.decay": 20}, "seed=1-877288f556df94c8"),
        (
            {"student": {"kind": "network", "width": 64, "init_scale": 0.5}, "data.dim": 2},
            "seed=1-8b02af303a1f85b9",
        ),
    ],
)
def test_cells_have_their_released_names_also_when_a_key_is_added(keys, name, monkeypatch):
    monkeypatch.setitem(KEYS, "descent.added", Key(Kind.IDENTITY, "plain", str, False))
    monkeypatch.setattr(type(load_spec({}).descent), "added", "plain", raising=False)
    assert load_spec(keys).settings()["descent.added"] == "plain"
    assert run_or_sweep(keys | {"sweep.seed": [1]}, (), Path()).cells[0].name == name


def test_a_key_that_a_stored_spec_lacks_means_what_it_meant():
    """Only the keys of spec/choices.py may get another default in new runs."""
    meant = {"seed": 0, "repeats": 8, "teacher.kind": "real", "student.kind": "complex", "data.dim": 1}
    meant |= {"data.mode": "fixed", "descent.step_size": 0.1, "descent.edge_window": "auto"}
    meant |= dict.fromkeys(["teacher.weights", "student.init_scale", "descent.decay", "record.every"])
    assert {key: Spec.from_toml("").value(key) for key in meant} == meant
    assert Spec.from_toml(fn.load(FOLDER / "wide.h5").spec).student.init_scale == 2**-0.5


def test_a_wide_network_gains_starts_and_steps_with_its_old_scale():
    path = Path(shutil.copy(FOLDER / "wide.h5", "wide.h5"))
    source, more = tomllib.loads(SWEEP.read_text()), [*ONE_WIDE, "repeats=3", "descent.steps=9"]
    assert fn.run(source, path, overrides=ONE_WIDE) == path
    assert path.read_bytes() == (FOLDER / "wide.h5").read_bytes()
    for _ in range(2):  # the second time, its spec names the scale
        extended = fn.load(fn.run(SWEEP, path, overrides=more))
    old = fn.load(fn.run(SWEEP, "old.h5", overrides=[*more, OLD_SCALE]))
    np.testing.assert_allclose(extended.weights, old.weights, rtol=0, atol=1e-10)
    assert Spec.from_toml(extended.spec) == Spec.from_toml(old.spec)
    with pytest.raises(fn.BadInput, match=r"\(student.init_scale is 0.707\d+ there and 0.1 here\)"):
        fn.run(SWEEP, path, overrides=[*more, "student.init_scale=0.1"])
    anew = fn.load(fn.run(SWEEP, path, overrides=more, overwrite=True))
    np.testing.assert_allclose(anew.weights[:, 0], old.weights[:, 0] * (32 / 40) ** 0.5, rtol=1e-15)


def test_a_sweep_opens_extends_and_gains_cells(tmp_path):
    folder = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    names, before = set(folder.glob("cells/*")), list(fn.cells_of(fn.load(folder)))
    assert len(before) == 2 and fn.status(folder).state == "done"
    fn.run(SWEEP, folder, overrides=["sweep.seed=[0,1]", "descent.steps=9", "repeats=2"], threads=1)
    assert names < set(folder.glob("cells/*")) and len(list(folder.glob("cells/*"))) == 4
    after = fn.load(folder)
    for at, old in before:
        ((_, run),) = fn.cells_of(after.sel(at))
        assert run.weights.shape[:2] == (2, 10) and not run.weights.isnull().any()
        np.testing.assert_array_equal(run.weights[:1, :3], old.weights)
    gained = Spec.from_toml(after["spec"].sel({"student.width": 40, "seed": 1}).item())
    assert gained.student.init_scale == 2**-0.5
    for _ in range(2):  # with the manifest that this release wrote, and then with none
        assert fn.submit(SWEEP, folder, overrides=["sweep.seed=[0,1]"], dry_run=True).cells == 0
        (folder / "sweep.json").unlink(missing_ok=True)


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("cells/*")}


def test_a_cell_is_found_again_after_the_sweep_was_narrowed(tmp_path):
    folder = shutil.copytree(FOLDER / "sweep", tmp_path / "sweep")
    for more in ([], ["descent.steps=4"]):  # Extending rewrites each cell's stored spec.
        fn.run(SWEEP, folder, overrides=more, threads=1)
        before = stamps(folder)
        for overrides in (["student.width=2"], [], ["student.width=40", OLD_SCALE], []):
            fn.run(SWEEP, folder, overrides=overrides, threads=1)
            assert stamps(folder) == before and fn.status(folder).state == "done"
    assert before.keys() == stamps(FOLDER / "sweep").keys()


RESULTS_2 = {"momentum": "run-55272cfe.h5", "batches": "run-10e36bfa.h5", "adam": "run-692e6a07.h5"}
RESULTS_2 |= {"wide": "run-8a045eec.h5", "sweep": "sweep-d99a9308"}


@pytest.mark.parametrize("name", MADE_2["SPECS"])
def test_a_named_result_of_format_2_goes_on_to_that_release_s_numbers(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER_2, tmp_path / "results"))
    before = set(Path().rglob("*.h5"))
    keys, out = MADE_2["SHORT"] | MADE_2["SPECS"][name], RESULTS_2[name]
    fn.run(keys, out, overrides={"descent.steps": 30}, threads=1)  # From here on its spec is marked.
    run = fn.load(fn.run(keys | MADE_2["MORE"], out, threads=1))
    assert set(Path().rglob("*.h5")) == before
    with np.load("continued.npz") as continued:
        expected = {key.partition("/")[2]: continued[key] for key in continued if key.startswith(f"{name}/")}
    assert "weights" in expected
    for key, values in expected.items():
        np.testing.assert_allclose(run[key], values, rtol=1e-10, atol=1e-10, err_msg=key)


@pytest.mark.parametrize("name", ["momentum", "sweep"])
def test_a_dict_without_an_output_leaves_its_result_of_format_2_alone(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER_2, tmp_path / "results"))
    before = contents(Path())
    new = fn.run(MADE_2["SHORT"] | MADE_2["SPECS"][name], overwrite=True, threads=1)
    assert new != Path(RESULTS_2[name]) and before.items() < contents(Path()).items()


def test_a_collected_file_of_format_2_holds_what_its_folder_does():
    (folder,) = FOLDER_2.glob("sweep-*")
    collected = fn.load(FOLDER_2 / "collected.h5")
    assert collected.drop_vars("fate").equals(fn.load(folder).drop_vars("fate")) and "fate" in collected
