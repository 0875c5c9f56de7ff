"""Going on from a result: `student.start_from`, and a result in the place of a spec."""

import logging
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import tomli_w
import xarray as xr
from click.testing import CliRunner

import fastneuron as fn
from fastneuron import BadInput
from fastneuron.cli import main
from fastneuron.spec import Spec
from fastneuron.sweep.folder import Sweep
from tests.support.paths import DATA

PARAMETERS = ("weights", "output_weights", "phase", "parameter", "bias")
FIRST = {
    "seed": 3,
    "repeats": 3,
    "teacher.kind": "complex",
    "data.dim": 2,
    "data.samples": 300,
    "descent.steps": 20,
    "descent.screening": False,
}
NETWORK = {"student.kind": "network", "student.width": 2}
CARDIOIDS = NETWORK | {"student.activation": "cardioid", "teacher.activation": "cardioid"}
ONWARD = {"student.start_from": "a.h5", "data.samples": 200, "descent.steps": 10}


def run(spec, out=None, **options):
    return fn.run(spec, out, progress=False, **options)


def ran(spec, out=None, **options):
    return fn.load(run(spec, out, **options))


def spec_of(results):
    return Spec.from_toml(results.attrs["spec"])


def assert_goes_on(old, new):
    for name in set(PARAMETERS) & set(old):
        np.testing.assert_array_equal(new[name].isel(step=0), old[name].isel(step=-1), err_msg=name)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        NETWORK | {"student.units": "complex", "student.bias": True, "teacher.bias": True},
        NETWORK | {"student.bias": True, "student.learn_outputs": False},
        CARDIOIDS | {"data.labels": "complex"},
        {"student.kind": "real", "student.activation": "leaky_relu", "student.learn_parameter": True},
    ],
)
def test_two_halves_make_the_whole_run(keys):
    """Plain descent has no other state than its parameters. The student and its teacher are not repeated."""
    keys = FIRST | keys | {"descent.step_size": 0.05}
    whole = ran(keys | {"descent.steps": 30}, "whole.h5")
    first = ran(keys, "a.h5")
    shared = {key: value for key, value in keys.items() if key.startswith("descent.")}
    second = ran(shared | ONWARD | {"data.samples": 300}, "b.h5")
    assert_goes_on(first, second)
    for name in {*PARAMETERS, "train_loss"} & set(whole):
        np.testing.assert_array_equal(second[name].isel(step=-1), whole[name].isel(step=-1), err_msg=name)


def test_the_default_step_is_that_of_the_same_start_given_by_hand():
    given = NETWORK | {"student.weights": [[30, 0, 0, 0, 0, 9, 0, 0]] * 3, "student.output_weights": 7}
    last = ran(FIRST | given | {"descent.step_size": 1e-9}, "a.h5").isel(step=-1)
    by_hand = {
        "student.weights": last.weights.values.reshape(3, -1),
        "student.output_weights": last.output_weights.values,
    }
    expected = spec_of(ran(FIRST | NETWORK | by_hand | {"data.samples": 200}, "c.h5")).descent.step_size
    assert spec_of(ran(ONWARD, "b.h5")).descent.step_size == expected < 0.1


@pytest.mark.parametrize("fate", ["gone", "extended", "overwritten"])
@pytest.mark.parametrize("out", ["b.h5", None])
def test_it_resumes_and_extends_whatever_becomes_of_the_origin(fate, out, caplog):
    run(FIRST, "a.h5")
    expected = ran(ONWARD | {"descent.steps": 15}, "expected.h5")
    path = run(ONWARD | {"repeats": 2}, out)
    if fate == "gone":
        Path("a.h5").unlink()
    else:
        other = {"descent.steps": 40} if fate == "extended" else NETWORK | {"data.dim": 1}
        run(FIRST | other, "a.h5", overwrite=fate == "overwritten")
    assert run(ONWARD | {"descent.steps": 15}, out) == path
    xr.testing.assert_identical(fn.load(path), expected)
    assert ("has changed since" in caplog.text) == (fate != "gone")
    xr.testing.assert_equal(ran(path, "again.h5"), expected)
    if fate != "gone":
        assert_goes_on(fn.load("a.h5"), ran(ONWARD, path, overwrite=True))


def test_two_origins_are_never_mixed():
    run(FIRST, "a.h5"), run(FIRST | {"descent.steps": 21}, "other.h5")
    stored = Path("stored.toml")
    stored.write_text(ran(ONWARD, "b.h5").attrs["spec"])
    with pytest.raises(BadInput, match=r"different run \(student.origin is"):
        run(ONWARD | {"student.start_from": "other.h5", "descent.steps": 12}, "b.h5")
    shutil.move("a.h5", "moved.h5")
    run(ONWARD | {"student.start_from": "moved.h5", "descent.steps": 12}, "b.h5")
    shutil.copy("other.h5", "a.h5")
    with pytest.raises(BadInput, match=r"a\.h5 has changed"):
        run(stored, "c.h5")


def test_the_origin_is_never_overwritten():
    before = run(FIRST, "a.h5").read_bytes()
    run(ONWARD, "b.h5")
    Path("link.h5").symlink_to("a.h5")
    for spec, out, keys in [
        (ONWARD, "a.h5", {}),
        (ONWARD, "link.h5", {}),
        ("b.h5", "a.h5", {}),
        ("a.h5", None, ONWARD),
    ]:
        with pytest.raises(BadInput, match="never replaces an input"):
            run(spec, out, overrides=keys, overwrite=True)
    assert Path("a.h5").read_bytes() == before


def test_its_path_is_relative_to_the_spec_and_the_two_may_move():
    Path("study").mkdir()
    first = ran(FIRST, "study/a.h5")
    Path("study/b.toml").write_text(tomli_w.dumps(ONWARD))
    assert_goes_on(first, ran("study/b.toml", "study/b.h5"))
    Path("study/a.h5").unlink()
    Path("study").rename("moved")
    assert ran("moved/b.toml", "moved/b.h5", overrides=["descent.steps=12"]).step[-1] == 12


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"student.kind": "real"}, "but the student of .* has 'network'"),
        ({"student.width": 3}, "student.width is 3"),
        ({"student.activation": "tanh"}, "has 'relu'"),
        ({"data.dim": 3}, "data.dim is 3"),
        ({"student.bias": False}, "student.bias is false"),
        ({"student.bias": 0.3}, "takes no number"),
        ({"student.output_weights": 1}, "when student.start_from gives the start"),
        ({"repeats": 4}, "had 3 starts"),
        ({"data.mode": "population", "data.samples": None}, "student.bias does not apply.*follows from"),
        ({"student.start_from": "nothing.h5"}, "does not exist"),
        ({"student.start_from": "."}, "one run is needed"),
        ({"student.origin": "a.h5"}, "written by fastneuron"),
    ],
)
def test_keys_that_conflict_are_refused(keys, complaint):
    run(FIRST | NETWORK | {"student.bias": True}, "a.h5")
    with pytest.raises(BadInput, match=complaint):
        run(ONWARD | keys, "b.h5")
    assert not Path("b.h5").exists()


def test_the_teacher_the_samples_and_a_bias_may_be_new():
    first = ran(FIRST | {"repeats": 1}, "a.h5")
    second = ran(ONWARD | {"teacher.kind": "real", "student.bias": True, "repeats": 2}, "b.h5")
    assert "teacher_phase" not in second
    assert_goes_on(first.isel(repeat=[0, 0]), second)
    assert not second.bias.isel(step=0).any()
    x = np.random.default_rng(0).normal(size=(50, 4))
    np.savez("mine.npz", x=x, y=x[:, 0])
    assert_goes_on(
        second, ran({"student.start_from": "b.h5", "data.file": "mine.npz", "descent.steps": 2}, "c.h5")
    )
    with pytest.raises(BadInput, match=r"set data\.file, or a teacher"):
        run({"student.start_from": "c.h5"})


def test_fresh_samples_stay_fresh():
    fresh = {"data.mode": "fresh", "data.samples": 50, "descent.steps": 3, "descent.step_size": 1e-300}
    first = ran(fresh | {"student.weights": [1, 1], "student.phase": 1}, "a.h5")
    second = ran(fresh | {"student.start_from": "a.h5"}, "b.h5")
    third = ran(fresh | {"student.start_from": "b.h5"}, "c.h5")
    assert len(np.unique([first.train_loss, second.train_loss, third.train_loss])) == 12


def test_a_diverged_start_keeps_its_place_and_an_unfinished_one_is_refused():
    keys = FIRST | {"student.weights": [[1, 0, 0, 1], [1e200, 0, 0, 0], [0, 1, 1, 0]], "student.phase": 1}
    first = ran(keys, "a.h5")
    second = ran({"student.start_from": "a.h5", "data.mode": "population", "descent.steps": 10}, "b.h5")
    assert_goes_on(first, second)
    assert second.outcome.values.tolist() == [1, 2, 1]
    assert fn.start_fates(second)[1] == "diverged"
    with h5py.File("a.h5", "r+") as file:
        file["outcome"][2], file["rows_done"][2] = 0, 6
    with pytest.raises(BadInput, match="unfinished in 1 of its 3 starts"):
        run(ONWARD, "c.h5")
    part = fn.load("a.h5").sel(step=slice(0, 5), repeat=[2, 0])
    part.transpose().to_netcdf("part.nc", engine="h5netcdf")
    assert_goes_on(part, ran(ONWARD | {"student.start_from": "part.nc"}, "c.h5"))
    part.isel(step=-1, repeat=0).to_netcdf("one.nc", engine="h5netcdf")
    assert_goes_on(part.isel(repeat=[0]), ran(ONWARD | {"student.start_from": "one.nc"}, "d.h5"))


@pytest.mark.parametrize(
    "name", ["format-1/biased-network.h5", "format-1/population.h5", "format-2/run-10e36bfa.h5"]
)
def test_released_files_go_on_in_both_ways(name):
    shutil.copy(DATA / name, "a.h5")
    steps = spec_of(old := fn.load("a.h5")).descent.steps
    if old.outcome.all():
        assert_goes_on(old, ran(ONWARD, "b.h5"))
    extended = ran("a.h5", overrides={"descent.steps": steps + 3})
    assert extended.step[-1] == steps + 3
    np.testing.assert_array_equal(extended.weights[:, :5], old.weights[:, :5])


def test_all_cells_of_a_sweep_have_one_origin():
    first = ran(FIRST, "a.h5")
    sweep = ONWARD | {"sweep.descent.step_size": [0.1]}
    assert fn.submit(sweep, "folder", dry_run=True).cells == 1
    assert not Path("folder").exists()
    run(sweep, "folder")
    Path("a.h5").unlink()
    run(sweep | {"sweep.descent.step_size": [0.1, 0.2]}, "folder", threads=1)
    assert fn.submit("folder", "folder", overrides=["descent.steps=12"], dry_run=True).cells == 2
    run("folder", overrides=["descent.steps=12"], threads=1)
    cells = [cell for _, cell in fn.cells_of("folder")]
    assert [int(cell.step[-1]) for cell in cells] == [12, 12]
    for cell in cells:
        assert_goes_on(first, cell)
    for keys, complaint in [({"repeats": 4}, "had 3 starts"), ({"seed": 1}, "to change seed, run its spec")]:
        with pytest.raises(BadInput, match=complaint):
            run("folder", overrides=keys)
    with pytest.raises(BadInput, match="is a cell of folder"):
        run(sweep | {"student.start_from": Sweep.read("folder").cells[0].file}, "folder", overwrite=True)
    with pytest.raises(BadInput, match="collected sweep"):
        run(fn.collect("folder", "collected.h5"))


def test_the_command_takes_a_result(caplog):
    caplog.set_level(logging.INFO, "fastneuron")
    keys = FIRST | {"student.init_scale": 0.3}
    run(keys, "a.h5")

    def command(*words):
        return CliRunner().invoke(main, ["run", *words])

    assert command("a.h5", "--set", "descent.steps=25").exit_code == 0
    xr.testing.assert_identical(fn.load("a.h5"), ran(keys | {"descent.steps": 25}, "whole.h5"))
    assert "holds a different run" in command("a.h5", "--set", "descent.step_size=0.3").output
    onward = "--set", "student.start_from=a.h5", "--set", "descent.optimizer=adam"
    assert command("a.h5", "-o", "b.h5", *onward).exit_code == 0
    assert_goes_on(fn.load("a.h5"), second := fn.load("b.h5"))
    assert spec_of(second).descent.step_size < 0.1 == spec_of(fn.load("a.h5")).descent.step_size
    fn.load("a.h5").to_netcdf("copy.nc", engine="h5netcdf")
    assert "is a copy" in command("copy.nc", "--overwrite").output


def test_a_truncated_input_gets_no_advice_to_overwrite():
    Path("a.h5").write_bytes((DATA / "format-1/fixed.h5").read_bytes()[:3000])
    for spec in ("a.h5", ONWARD):
        with pytest.raises(BadInput, match=r"is truncated.* make it anew from its spec's file$"):
            run(spec)


def test_a_result_goes_on_with_a_file_in_the_place_of_its_teacher():
    first = ran(FIRST | {"data.noise": 0.1}, "a.h5")
    x = np.random.default_rng(0).normal(size=(50, 4))
    np.savez("mine.npz", x=x, y=x[:, 0])
    onward = "--set", "student.start_from=a.h5", "--set", "data.file=mine.npz"
    assert CliRunner().invoke(main, ["run", "a.h5", "-o", "b.h5", *onward]).exit_code == 0
    assert_goes_on(first, fn.load("b.h5"))
    np.testing.assert_array_equal(fn.samples("b.h5")[1], x[:, 0])
