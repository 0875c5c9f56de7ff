"""Odd specs and wrong arguments give a sound result or one clear line, and never a warning."""

from pathlib import Path

import numpy as np
import pytest

import fastneuron as fn
from tests.support.odd_specs import check
from tests.support.toy_simulation import toy_sweep

pytestmark = pytest.mark.filterwarnings("error")

WRONG = [3, 2.5, b"a.h5", "a\0b", [1], np.zeros((9, 9)), object()]


@pytest.mark.slow
def test_odd_specs_run_from_end_to_end(tmp_path):
    ran = [check(seed, tmp_path, draw=seed < 3) for seed in range(100)]
    assert sum(ran) > 80


@pytest.fixture
def folder(toy, tmp_path):
    return toy_sweep(tmp_path / "sweep", {"seed": [0]}).folder


def test_wrong_arguments_get_one_line(folder):
    results = fn.load(folder)
    calls = [
        fn.load,
        fn.status,
        fn.fit_rate,
        fn.start_fates,
        fn.plot,
        lambda wrong: fn.fit_scaling(wrong, "floor", "data.dim"),
        lambda wrong: fn.fit_scaling(results, wrong, "data.dim"),
        lambda wrong: fn.fit_scaling(results, "floor", wrong),
        *(
            lambda wrong, key=key: fn.fit_scaling(results, "floor", "data.dim", **{key: wrong})
            for key in ("level", "loss", "quantile", "between")
        ),
        lambda wrong: list(fn.cells_of(wrong)),
        lambda wrong: fn.collect(wrong, "a.h5"),
        lambda wrong: fn.collect(folder, wrong),
        lambda wrong: fn.collect(folder, "a.h5", overwrite=wrong),
        lambda wrong: fn.plot(results, wrong),
        lambda wrong: fn.run({}, progress=wrong),
        *(lambda wrong, key=key: fn.fit_rate(results, **{key: wrong}) for key in ("loss", "window", "law")),
        *(
            lambda wrong, key=key: fn.submit({}, "jobs", dry_run=True, **{key: wrong})
            for key in ("device", "setup", "sbatch", "overwrite")
        ),
    ]
    for call in calls:
        for wrong in WRONG:
            with pytest.raises(fn.BadInput) as refusal:
                call(wrong)
            assert "\n" not in str(refusal.value)
    assert list(Path().iterdir()) == [Path("sweep")]


def test_every_path_may_begin_at_home(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.parent))
    assert fn.collect("~/sweep", "~/a.h5") == folder.parent / "a.h5"
    assert fn.status("~/a.h5").state == "done"
    fn.plot(fn.load("~/a.h5"), "~/a.svg")
    assert sorted(path.name for path in Path().iterdir()) == ["a.h5", "a.svg", "sweep"]
