"""A result keeps the defaults that it was made with, whatever a later release would choose."""

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.spec import Spec
from fastneuron.sweep.folder import Sweep
from fastneuron.sweep.grid import run_or_sweep
from fastneuron.sweep.update import fitted_to_folder, install
from tests.support.without_workers import cells_run_here  # noqa: F401

TINY = {"repeats": 1, "data.samples": 50, "descent.steps": 3}


@pytest.fixture
def later_release(monkeypatch):
    """Calling it makes the default step 0.03 over the dimension."""
    return lambda: monkeypatch.setattr(
        "fastneuron.spec.choices.default_step_size", lambda spec, *_: 0.03 / spec.data.dim
    )


def step_of(path):
    return Spec.from_toml(fn.load(path).spec).descent.step_size


def steps_laid(folder, lists, **keys):
    """Make the folder a sweep's, without running it. Gives each cell's step size."""
    install(fitted_to_folder(run_or_sweep(TINY | keys | {"sweep": lists}, (), folder), False), False)
    return [cell.spec.descent.step_size for cell in Sweep.read(folder).cells]


def test_a_dict_s_run_is_found_and_extended_with_its_step(later_release, caplog):
    caplog.set_level("INFO", "fastneuron")
    path = fn.run(TINY)
    later_release()
    fn.run(TINY | {"descent.steps": 5, "descent.step_size": 0.1}, path)  # Naming the value changes nothing.
    assert fn.run(TINY | {"descent.steps": 9}) == path
    assert step_of(path) == 0.1 and fn.load(path).step[-1] == 9
    assert "keeps the default descent.step_size = 0.1" in caplog.text
    assert fn.run(TINY, overwrite=True) == path and step_of(path) == 0.03


@pytest.mark.parametrize("key", ["descent.step_size", "student.init_scale", "data.noise"])
def test_a_key_that_was_set_and_is_now_removed_makes_another_run(key):
    path = fn.run(TINY | {key: 0.5})
    with pytest.raises(fn.BadInput, match=f"{key} is 0.5 there"):
        fn.run(TINY, path)
    assert fn.run(TINY) != path
    fn.run(TINY | {key: 0.5, "sweep.seed": [0]}, "sweep", threads=1)
    with pytest.raises(fn.BadInput, match=f"{key} is 0.5 there"):
        fn.run(TINY | {"sweep.seed": [0]}, "sweep")


def test_a_step_set_to_the_old_default_is_not_taken_for_the_default(later_release):
    later_release()
    by_hand = fn.run(TINY | {"descent.step_size": 0.1})
    assert (step_of(by_hand), step_of(fn.run(TINY))) == (0.1, 0.03)


def test_new_cells_take_the_step_of_those_like_them(later_release, tmp_path):
    assert steps_laid(tmp_path, {"seed": [0]}) == [0.1]
    later_release()
    assert steps_laid(tmp_path, {"seed": [1], "data.noise": [0, 1], "data.dim": [1, 3]}) == [0.1, 0.01] * 2


def test_new_seeds_keep_the_step_also_when_the_samples_have_moved(later_release, tmp_path):
    np.savez(tmp_path / "first.npz", x=np.ones((50, 2)), y=np.ones(50))
    (before,) = steps_laid(tmp_path / "out", {"seed": [0]}, **{"data.file": tmp_path / "first.npz"})
    later_release()
    moved = (tmp_path / "first.npz").rename(tmp_path / "moved.npz")
    assert (
        steps_laid(tmp_path / "out", {"seed": [0, 1]}, **{"data.file": moved}) == [before] * 2 != [0.03] * 2
    )


def test_an_old_default_does_not_make_two_cells_one(later_release, tmp_path):
    steps_laid(tmp_path, {"seed": [0]})
    later_release()
    for _ in range(2):
        assert steps_laid(tmp_path, {"descent.step_size": ["none", 0.1]}) == [0.03, 0.1]


def test_submit_and_run_find_cells_that_the_lists_had_left_out(later_release, tmp_path):
    keys = TINY | {"sweep": {"data.dim": [1, 2], "cases": [{"name": "a"}, {"name": "b", "repeats": 2}]}}
    files = set(fn.run(keys, tmp_path, threads=1).glob("cells/*"))
    later_release()
    fn.run(keys, tmp_path, overrides=["data.dim=1"])
    assert fn.submit(keys, tmp_path, dry_run=True).cells == 0
    fn.run(keys, tmp_path, overrides=["descent.steps=5"], threads=1)
    assert set(tmp_path.glob("cells/*")) == files and {*map(step_of, files)} == {0.1}
    assert fn.status(tmp_path).state == "done"
