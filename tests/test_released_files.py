"""Files that released versions wrote must open whole, and resume. Never write them anew; add others."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastneuron as fn
from fastneuron.spec import Spec

FOLDER = Path(__file__).parent / "data" / "format-1"
RUNS = [
    "fixed",
    "fresh",
    "population",
    "network",
]  # each stopped partway; `fixed` with screening lists in use


@pytest.mark.parametrize("name", [*RUNS, "collected"])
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
    for key in new.data_vars:
        np.testing.assert_allclose(resumed[key], new[key], rtol=0, atol=1e-10, err_msg=key)
    kept = before.weights.notnull().values
    np.testing.assert_array_equal(resumed.weights.values[kept], before.weights.values[kept])
