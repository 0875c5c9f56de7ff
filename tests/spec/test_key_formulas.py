"""Keys that are formulas of other keys, in one run and in sweeps."""

import math
import random

import numpy as np
import pytest

import fastneuron as fn
from fastneuron.spec import KEYS, Spec, load_spec
from fastneuron.sweep.folder import Sweep
from fastneuron.sweep.grid import run_or_sweep
from tests.support.without_workers import cells_run_here  # noqa: F401

NETWORK = {"student.kind": "network"}


@pytest.mark.parametrize(
    ("keys", "numbers"),
    [
        ({"data.dim": 4, "data.samples": "32 * data.dim"}, {"data.samples": 128}),
        (
            {"data.dim": "2**3", "descent.step_size": "0.5/DATA.dim"},
            {"data.dim": 8, "descent.step_size": 1 / 16},
        ),
        ({"data.batch": "data.samples/1000"}, {"data.batch": 1000}),
        ({"data.dim": 10, "data.samples": "round(data.dim**1.5)"}, {"data.samples": 32}),
        (
            {"data.dim": 49, "repeats": "ceil(1/data.dim*data.dim) + floor(1/data.dim*data.dim)"},
            {"repeats": 2},
        ),
        ({"data.dim": 3, "repeats": "0.1*data.dim*10"}, {"repeats": 3}),
        ({"seed": 7, "repeats": "seed"}, {"repeats": 7}),
        ({"data.memory": "1e6*data.dim", "data.dim": 50}, {"data.memory": "50MB"}),
        ({"descent.edge_window": "1/sqrt(data.samples)"}, {"descent.edge_window": 1e-3}),
        ({"data.dim": 2, "data.scales": [1, "1/data.dim"]}, {"data.scales": [1, 0.5]}),
        ({"student.weights": [["teacher.norm", 0], [0, "-1/2"]]}, {"student.weights": [[1, 0], [0, -0.5]]}),
        ({"teacher.bias": -2, "student.bias": "teacher.bias**2"}, {"student.bias": 4}),
        ({"data.scales": 4, "teacher.norm": "1/data.scales"}, {"teacher.norm": 0.25}),
        # The defaults that depend on other keys, some of which are formulas themselves:
        (NETWORK | {"student.output_weights": "1/student.width"}, {"student.output_weights": 1 / 8}),
        ({"teacher.kind": "complex", "student.phase": "teacher.phase/3"}, {"student.phase": math.pi / 8}),
        ({"student.phase": [0.1, 0.2], "data.samples": "50*repeats"}, {"data.samples": 100}),
        (
            {"student.activation": "modrelu", "data.noise": "student.parameter**2"},
            {"data.noise": 0.25},
        ),
        (
            {"student.bias": True, "data.samples": "7000*data.dim", "data.dim": 3}
            | {"data.batch": "data.test_samples/7"},
            {"data.samples": 21_000, "data.batch": 3000},
        ),
        ({"data.dim": 2, "teacher.norm": "4*student.init_scale"}, {"teacher.norm": 2}),
        (
            {
                "data.scales": "10*data.dim",
                "descent.decay": "1000*descent.step_size",
                "descent.decay_power": 2,
            },
            {"data.scales": 10, "descent.decay": 1},
        ),
        (
            {"descent.steps": "500*data.dim", "data.dim": 4, "descent.schedule": "1 - T/descent.steps"},
            {"descent.steps": 2000, "descent.schedule": "1 - t/2000"},
        ),
    ],
)
def test_a_formula_is_the_same_as_its_value(keys, numbers):
    spec = load_spec(keys)
    assert spec == load_spec(keys | numbers) == Spec.from_toml(spec.to_toml())
    assert spec.identity() == load_spec(keys | numbers).identity()


def test_every_number_may_be_a_formula():
    def is_number(key, value):
        try:
            return not isinstance(KEYS[key].read(value), str)
        except ValueError:
            return False

    for key, declared in KEYS.items():
        tried = [value for value in (1, 0.5, [0.5, 0.5]) if is_number(key, value)]
        assert declared.holds_numbers == bool(tried), key
        for value in tried:
            text = [f"{each}*4/4" for each in value] if isinstance(value, list) else f"{value}*4/4"
            assert declared.read(text) == declared.read(value), key


def test_chains_in_any_order_agree_with_python():
    draw = random.Random(0)
    keys = ["data.noise", "teacher.norm", "descent.decay", "descent.step_size", "descent.weight_decay"]
    for _ in range(100):
        draw.shuffle(keys)
        values, given = {"data.dim": 3}, {"data.dim": 3}
        for key in keys:
            first, second = draw.choices(list(values), k=2)
            given[key], values[key] = f"{first}/(1 + {second})", values[first] / (1 + values[second])
        spec = load_spec(dict(draw.sample(list(given.items()), len(given))))
        assert {key: spec.value(key) for key in values} == values


def test_sizes_come_from_a_file(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones((70, 6)), y=np.ones(70))
    keys = NETWORK | {
        "data.file": tmp_path / "a.npz",
        "data.batch": "data.samples/7",
        "student.width": "data.dim",
    }
    spec = load_spec(keys | {"student.weights": [0.1] * 18, "descent.decay": "descent.step_size*8"})
    assert (spec.data.batch, spec.student.width, spec.descent.decay) == (10, 3, 8 * spec.descent.step_size)


def test_a_choice_that_is_named_counts_as_given():
    assert "descent.step_size" in load_spec({"descent.decay": "10*data.dim"}).chosen
    assert "descent.step_size" not in load_spec({"descent.decay": "10*descent.step_size"}).chosen


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("data.dim=data.dim+1", "a cycle, data.dim → data.dim;"),
        (
            "repeats=data.dim data.dim=data.samples data.samples=data.batch data.batch=2*data.dim",
            "a cycle, data.dim → data.samples → data.batch → data.dim;",
        ),
        ("data.scales=1000*descent.step_size", "data.scales names descent.step_size, whose default depends"),
        ("data.samples=10*data.batch", "data.samples names data.batch, which is not set"),
        ("data.samples=10*student.width", "student.width, which does not apply to a complex student"),
        ("data.mode=population descent.decay=data.samples", "does not apply in population mode"),
        ("data.samples=2*data.mode", "names data.mode, which is not a number"),
        ("data.noise=descent.edge_window", "which is 'auto' and not one number"),
        ("teacher.weights=[1,2] data.noise=teacher.weights", "and not one number"),
        ("data.noise=student.bias", "which is false and not one number"),
        ("data.dim=10 data.samples=data.dim**1.5", "which is 31.62277660168; write round(...) around it"),
        ("data.dim=0 data.samples=data.dim", "data.dim must be a whole number from 1"),
        ("descent.decay=1/data.noise", "descent.decay = '1/data.noise' is wrong at character 2"),
        ("data.noise=-data.dim", "data.noise = '-data.dim' must be a number from 0"),
        ("data.samples=32*d", 'character 4, "32*»d": this name is unknown; did you mean data.dim?'),
        ("data.samples=data.dims", "did you mean data.dim?"),
        ("data.samples=32data.dim", "an operator is missing"),
        ("descent.step_size=1/t", "only descent.schedule depends on t"),
        ("descent.schedule=1/step", "write a formula in the step t"),
        ("student.activation=a*data.dim", "student.activation is wrong at character 3"),
    ],
)
def test_refusals(overrides, words):
    with pytest.raises(fn.BadInput) as refusal:
        load_spec({}, overrides.split())
    assert words in str(refusal.value)


def test_lists_cases_and_overrides_take_formulas(tmp_path):
    cases = [
        {"name": "slow", "descent.step_size": "0.1/data.dim"},
        {"name": "quick", "descent.step_size": 0.5},
    ]
    spec = {"sweep": {"data.dim": [2, "2**2"], "cases": cases}}
    overrides = ["sweep.data.samples=[max(4*data.dim,1),data.dim**2]", "repeats=data.samples/2"]
    sweep = run_or_sweep(spec, overrides, tmp_path)
    assert sweep.dimensions["data.dim"] == [2, 4]
    assert sweep.dimensions["data.samples"] == ["max(4*data.dim,1)", "data.dim**2"]
    assert [cell.spec.repeats for cell in sweep.cells[::2]] == [4, 2, 8, 8]
    assert [cell.spec.descent.step_size for cell in sweep.cells[2:6]] == [0.05, 0.5, 0.025, 0.5]


SWEEP = {"data.samples": "8*data.dim", "repeats": 1, "descent.steps": 5, "sweep.data.dim": [1]}


def test_a_sweep_of_formulas_can_be_changed_and_extended(tmp_path):
    def run(**changes):
        folder = fn.run(SWEEP | changes, tmp_path / "sweep", threads=1, progress=False)
        return [cell.file for cell in Sweep.read(folder).cells]

    (first,) = run()
    written = first.stat().st_mtime_ns
    assert first not in run(**{"sweep.data.dim": [2]})
    assert first in run(**{"sweep.data.dim": [1, 2]})
    assert first in run(**{"sweep.data.samples": ["8*data.dim", 8]})
    assert first in run(**{"sweep.data.samples": [8, "8*data.dim"]})
    assert run(**{"sweep.data.samples": ["8*data.dim"]}) == [first] and first.stat().st_mtime_ns == written
    assert run(**{"descent.steps": "10*data.dim"}) == [first] and fn.load(first).step[-1] == 10
    with pytest.raises(fn.BadInput, match=r"data\.samples is 8 there and 9 here"):
        run(**{"data.samples": "9*data.dim"})


@pytest.mark.parametrize("sweep", [{}, {"sweep.seed": [0]}])
def test_a_schedule_that_names_the_steps_keeps_their_number(sweep, tmp_path):
    formula = "min(max(t - 4, 0)/7, 1) * min(max(descent.steps - t, 0), 1)"
    keys, out = sweep | {"data.mode": "population", "descent.steps": 20}, tmp_path / "out"
    fn.run(keys | {"descent.schedule": formula}, out, progress=False)
    with pytest.raises(fn.BadInput, match=r"descent.schedule is .*\(20 - t.* there and .*\(30 - t"):
        fn.run(keys | {"descent.schedule": formula, "descent.steps": 30}, out, progress=False)
    stored = formula.replace("descent.steps", "20")
    fn.run(keys | {"descent.schedule": stored, "descent.steps": 30}, out, progress=False)
    assert fn.load(out).step[-1] == 30
