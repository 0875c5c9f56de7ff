"""A run goes on only from a checkpoint whose fields are those of today's state, but for screening's plan."""

import io
import json
import shutil
import tomllib
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

import fastneuron as fn
from fastneuron.engine.simulation import Simulation
from fastneuron.single_run import run_single
from fastneuron.spec import load_spec
from fastneuron.store import checkpoint, format_1
from tests.support.paths import DATA
from tests.support.toy_simulation import ToySimulation, assert_same_run, contents, toy_spec

TOY_FIELDS = ToySimulation.state_type.descr
ADDED = ("added", "f8", (2,))


@pytest.mark.parametrize(
    ("written", "wanted", "complaint"),
    [
        ([], [ADDED], "lacks the field `added`"),
        ([], [("plan_of_attack", "f8")], "lacks the field `plan_of_attack`"),
        ([ADDED], [], "has the unknown field `added`"),
        ([ADDED], [("added", "f8", (3,))], r"has `added` with the shape \(3, 2\), not \(3, 3\)"),
        ([("added", "f8", (1,))], [ADDED], r"has `added` with the shape \(3, 1\), not \(3, 2\)"),
        ([ADDED], [("renamed", "f8", (2,))], "lacks the field `renamed` and has the unknown field `added`"),
    ],
)
def test_other_fields_are_refused_with_advice_that_works(toy, tmp_path, written, wanted, complaint):
    toy.state_type = old_type = np.dtype(TOY_FIELDS + written)
    path = run_single(toy_spec(), "run.h5").path
    before, release = contents(tmp_path), fn.load(path).fastneuron_version
    toy.state_type = np.dtype(TOY_FIELDS + wanted)
    with pytest.raises(fn.BadInput, match=rf"its checkpoint {complaint}; .* wrote it \({release}\)"):
        run_single(toy_spec(30, 4), path)
    assert contents(tmp_path) == before
    assert run_single(toy_spec(), path).action == "nothing"
    run_single(toy_spec(30, 4), "another.h5")
    toy.state_type = old_type
    run_single(toy_spec(30, 4), path)
    assert_same_run(path, "another.h5")


def restored(fields, state_type):
    """What a state of this type gets from a checkpoint of one start, whose fields hold only ones."""
    size = sum(int(np.prod(shape)) for shape in fields.values())
    words = np.concatenate([np.array([1], "<u8"), np.ones(size).view("<u8")])
    state = np.zeros(1, state_type)
    with h5py.File(io.BytesIO(), "w") as file:
        file.attrs["fastneuron_version"] = "0.2.0"
        file[checkpoint.SLOTS] = np.insert(words, 0, zlib.crc32(words.data))[None]
        file[checkpoint.SLOTS].attrs["fields"] = json.dumps(fields)
        assert checkpoint.restore(file, Path("a.h5"), toy_spec(repeats=1), state) == 1
    return state


def test_a_field_that_is_declared_as_added_begins_at_zero_unless_it_was_saved(monkeypatch):
    monkeypatch.setattr(checkpoint, "ADDED_FIELDS", ("added", "of_other_runs"))
    state_type = [("step", "f8"), ADDED]
    assert restored({"step": []}, state_type).view("f8").tolist() == [1, 0, 0]
    assert restored({"step": [], "added": [2]}, state_type).view("f8").tolist() == [1, 1, 1]


def test_a_plan_is_kept_only_under_its_own_name():
    state_type = [("step", "f8"), (own := "plan_1.0.dev3+local_0123abcd", "f8")]
    for plans, expected in [({}, 0), ({"plan_0.2.0_0123abcd": [5]}, 0), ({own: []}, 1)]:
        assert restored({"step": []} | plans, state_type).tolist() == [(1, expected)]
        assert restored({"step": []} | plans, state_type[:1]).tolist() == [(1,)]


NUMBERS = dict.fromkeys(["step", "status", "loss", "since", "moves", "total"], ())
EXACT, NETWORK = {"data.mode": "population"}, {"student.kind": "network", "student.width": 3}
# Specs, each with the fields that a release wrote for it besides NUMBERS. Never change these; add others.
RELEASED = {
    "0.2.0, screened": (
        {"data.samples": 100_000},
        {"point": (1, 6), "moments": (0, 1, 6), "plan_0.2.0_b8a9fda9": (168,)},
    ),
    "0.2.0, fresh": (
        {"data.mode": "fresh", "data.samples": 16, "descent.optimizer": "nesterov"},
        {"point": (1, 6), "moments": (1, 1, 6)},
    ),
    "0.2.0, exact": (EXACT | {"descent.optimizer": "adam"}, {"point": (1, 6), "moments": (2, 1, 6)}),
    "0.2.0, a neuron in its span": (
        EXACT | {"data.dim": 3, "descent.optimizer": "momentum"},
        {"point": (1, 10), "moments": (1, 1, 10), "basis": (2, 6), "span_point": (1, 8)},
    ),
    "0.2.0, a network in its span": (
        EXACT | NETWORK | {"data.dim": 6},
        {"point": (3, 16), "moments": (0, 3, 16), "basis": (4, 12), "span_point": (3, 8)},
    ),
    "0.3.0, reduced": (
        {"data.mode": "fresh", "data.reduced": True, "data.dim": 1000, "data.samples": 2}
        | {"student.kind": "real", "descent.optimizer": "momentum"},
        {"point": (1, 6), "moments": (1, 1, 6), "hidden_moments": (1, 1, 1)},
    ),
}


@pytest.mark.parametrize("name", RELEASED)
def test_the_fields_that_releases_wrote_serve_today_s_state(name):
    keys, fields = RELEASED[name]
    state = restored(NUMBERS | fields, Simulation(load_spec(keys), 1).state_type)
    assert all(state[field].all() for field in NUMBERS | fields if not field.startswith("plan_"))


@pytest.mark.parametrize(
    ("name", "lacking"), [("fresh", "since"), ("population", "moments"), ("exact-network", "basis")]
)
def test_format_1_goes_on_only_through_its_migration(name, lacking, monkeypatch):
    """With the migration, test_released_files.py compares the numbers with those of that release."""
    monkeypatch.setattr(format_1, "LACKING_FIELDS", ())
    path = shutil.copy(DATA / "format-1" / f"{name}.h5", "old.h5")
    with pytest.raises(fn.BadInput, match=rf"lacks the field `{lacking}`.*\(0\.1\.0\)"):
        fn.run(tomllib.loads(fn.load(path).spec), path, overrides={"repeats": 9})
