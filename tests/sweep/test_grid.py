"""A [sweep] table gives its cells, their labels and their names, or a clear refusal."""

import math
from pathlib import Path

import numpy as np
import pytest

from fastneuron.exceptions import BadInput
from fastneuron.spec import load_spec
from fastneuron.sweep.folder import Sweep
from fastneuron.sweep.grid import run_or_sweep

CASES = [{"name": "wide", "student": {"kind": "network", "width": 64}}, {"name": "none"}]


def expand(sweep, overrides=(), **base):
    return run_or_sweep(base | {"sweep": sweep}, overrides, Path("out"))


def names(sweep):
    return [cell.name for cell in sweep.cells]


def test_lists_and_cases_are_crossed():
    sweep = expand({"data": {"samples": [1e2, 1e3]}, "seed": range(3), "cases": CASES}, seed=9, repeats=2)
    assert sweep.dimensions == {"data.samples": [100, 1000], "seed": [0, 1, 2], "case": ["wide", "none"]}
    assert len(set(names(sweep))) == 12
    assert sweep.cells[8].coordinates == {"data.samples": 1000, "seed": 1, "case": "wide"}
    assert sweep.cells[8].spec == load_spec(
        {"repeats": 2, "seed": 1, "data": {"samples": 1000}, "student": CASES[0]["student"]}
    )


@pytest.mark.parametrize(
    ("key", "values", "labels"),
    [
        ("data.noise", np.array([0, 1]), [0.0, 1.0]),
        ("student.phase", ["pi/4", 1], [math.pi / 4, 1.0]),
        ("student.bias", [False, True], [False, True]),
        ("student.bias", [False, 0, [1, 2]], ["false", "0", "[1, 2]"]),
        ("descent.decay", ["none", 20], ["none", "20"]),
        ("seed", [1, 2**64], ["1", str(2**64)]),
        ("teacher.weights", [[1, 0], [0.5, 1]], ["[1, 0]", "[0.5, 1]"]),
    ],
)
def test_labels_are_of_one_type(key, values, labels):
    assert repr(expand({key: values}).dimensions[key]) == repr(labels)


def test_names_follow_identity_and_the_swept_keys():
    first = names(expand({"seed": [0, 1], "data.dim": [2]}))
    assert first[0].startswith("data.dim=2,seed=0-")
    assert names(expand({"data.dim": [2.0], "seed": [0, 1, 2]}))[:2] == first
    longer = ["descent.steps=1e6", "repeats=99", "descent.screening=false"]
    assert names(expand({"seed": [0, 1], "data.dim": [2]}, longer)) == first
    assert not set(first) & set(names(expand({"seed": [0, 1], "data.dim": [2]}, ["data.noise=1"])))
    assert len(set(names(expand({"descent.steps": [1, 2], "descent.screening": [True, False]})))) == 4


def test_names_are_safe_file_names():
    sweep = expand({"cases": [{"name": name} for name in ("../a b", "..$a'b", "é\u00a0" * 300)]})
    assert all(cell.file.parent == Path("out/cells") and len(cell.name) < 150 for cell in sweep.cells)
    assert len(set(names(sweep))) == 3


def test_overrides_hold_in_every_cell():
    sweep = {"seed": [0, 1], "cases": [{"name": "a", "repeats": 5}, {"name": "b"}]}
    cells = expand(sweep, ["seed=7", "repeats=2"]).cells
    assert [(cell.spec.seed, cell.spec.repeats) for cell in cells] == [(7, 2), (7, 2)]
    assert expand(sweep, ["sweep.student.kind=[real,complex]"]).dimensions["student.kind"] == [
        "real",
        "complex",
    ]
    assert list(expand(sweep, ["sweep.seed=none"]).dimensions) == ["case"]
    assert expand(sweep, ["sweep=none"]) == load_spec({})


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        ({"data.sample": [1]}, "did you mean data.samples?"),
        ({"seed": 3}, "sweep.seed must be a list"),
        ({"seed": []}, "sweep.seed must be a list"),
        ({"seed": [0, -1]}, "seed must be"),
        ({"data.samples": [1000, 1e3]}, "lists 1000 twice"),
        ({"seed": [0, "none"]}, "are the same run"),
        ({"seed": range(1000), "data.dim": range(1, 1001)}, "1,000,000 cells"),
        ({"student.kind": ["complex", "real"], "student.phase": [1]}, "in the cell student.kind=real"),
        ({"cases": [{"seed": 1}]}, "needs a name"),
        ({"cases": [{"name": "a"}, {"name": "a"}]}, "two cases are named"),
        ({"cases": [{"name": "a", "sed": 1}]}, "case=a: unknown key 'sed'"),
        ({"seed": [1], "cases": [{"name": "a", "seed": 1}]}, "both a list"),
    ],
)
def test_refusals(sweep, words):
    with pytest.raises(BadInput) as refusal:
        expand(sweep)
    assert words in str(refusal.value)


def test_the_manifest_keeps_the_sweep(tmp_path):
    sweep = run_or_sweep({"sweep": {"student.bias": [False, True], "cases": CASES}}, (), tmp_path)
    with pytest.raises(BadInput, match="not a sweep's folder"):
        Sweep.read(tmp_path)
    sweep.write()
    assert Sweep.read(tmp_path) == sweep
    for text, words in (('{"format_version": 2}', "newer"), ('{"format_v', "damaged"), ("[]", "damaged")):
        (tmp_path / "sweep.json").write_text(text)
        with pytest.raises(BadInput, match=words):
            Sweep.read(tmp_path)
