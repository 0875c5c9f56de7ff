"""The default step converges where a plain choice does. All is judged by raw losses."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from random_specs import last_losses, random_keys

from fastneuron.sample_file import SampleFile
from fastneuron.spec import load_spec
from fastneuron.spec.magnitudes import FileFacts
from fastneuron.sweep.grid import plan

FEW_ROWS = {"descent.steps": 10_000, "record.every": 10_000}
COMPLEX = {"teacher.kind": "complex", "data.samples": 1000, "repeats": 16}
HELD = {"student.kind": "network", "student.width": 1, "student.learn_outputs": False}
BY_BATCH = {"student.kind": "real", "data.dim": 16, "data.test_samples": 500}


def step_of(keys):
    return load_spec({}, keys).descent.step_size


def starts_below(level, keys, step=None):
    return (last_losses(FEW_ROWS | keys | {"descent.step_size": step}) < level).sum()


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"teacher.kind": "complex"},
        {"teacher.kind": "complex", "data.batch": 32},
        {"teacher.bias": True, "student.bias": True, "data.noise": 0.3},
        {"teacher.kind": "network", "student.kind": "network", "student.width": 64},
        {"student.kind": "real", "teacher.norm": 100},
        {"student.kind": "real", "data.batch": 1},
        {"student.kind": "network", "student.output_weights": 1},
        {"descent.optimizer": "momentum"},
        {"data.dim": 1000},
        {"data.dim": 100, "data.batch": 100},
        {"data.dim": 3, "data.scales": [1, 0.5, 0.25]},
    ],
    ids=str,
)
def test_ordinary_specs_keep_the_usual_step(keys):
    assert step_of(keys) == 0.1


@pytest.mark.parametrize(
    ("keys", "plain"),
    [
        (BY_BATCH | {"data.samples": 10_000, "data.batch": 1}, 0.01),
        (BY_BATCH | {"data.samples": 1, "data.mode": "fresh"}, 0.01),
        (BY_BATCH | {"data.samples": 4, "data.mode": "fresh", "descent.optimizer": "momentum"}, 0.001),
        ({"descent.optimizer": "adam", "data.scales": 100, "data.mode": "population"}, 0.01),
        ({"descent.optimizer": "adam", "teacher.norm": 300, "data.mode": "population"}, 1),
        (
            {
                "descent.optimizer": "adam",
                "student.kind": "real",
                "data.dim": 1000,
                "data.mode": "population",
            },
            0.001,
        ),
        (HELD | {"student.output_weights": 0.01, "data.mode": "population"}, 100),
        (
            {
                "student.kind": "network",
                "descent": {"optimizer": "nesterov", "momentum": 0.99},
                "data.mode": "population",
            },
            0.01,
        ),
        ({"data.scales": 0.01, "data.mode": "population"}, 1000),
        ({"student.kind": "real", "data.dim": 2, "data.scales": [1, 20], "data.mode": "population"}, 0.003),
        ({"student.kind": "network", "teacher.norm": 100, "data.mode": "population"}, 0.001),
        (COMPLEX | {"descent.optimizer": "momentum"}, 0.01),
        (COMPLEX | {"teacher.norm": 10}, 0.005),
        (COMPLEX | {"teacher.weights": [0, 20]}, 0.002),
    ],
    ids=str,
)
def test_specs_that_need_another_step_get_it(keys, plain):
    assert starts_below(1e-4, keys) >= starts_below(1e-4, keys, plain) >= 4


@pytest.mark.parametrize("kind", ["counts", "shifted", "tiny"])
def test_a_file_s_scale_and_mean_set_the_step(kind, tmp_path):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(300, 4))
    x = {"counts": rng.poisson(200, normal.shape), "shifted": 50 + 10 * normal, "tiny": 1e-4 * normal}[kind]
    np.savez(tmp_path / "own.npz", x=x, y=np.maximum(x @ [0.7, 0.1, 0.5, -0.3], 0))
    keys = {"data.file": tmp_path / "own.npz", "student.kind": "real", "repeats": 16}
    loss = last_losses(FEW_ROWS | keys)
    alive = last_losses(FEW_ROWS | keys | {"descent.step_size": 1e-3 / np.mean(x**2)}) < 0.99
    assert alive.sum() >= 4 and loss[alive].max() < 1e-10


def test_a_wide_teacher_does_not_throw_the_phase():
    keys = {"teacher.kind": "network", "teacher.width": 30}
    assert step_of(keys) * 30 <= 1 and step_of(keys | {"student.kind": "real"}) == 0.1


def test_on_random_specs_the_default_does_nearly_as_well_as_the_best_plain_step(tmp_path):
    """A start counts if it closes 98% of the gap from the silent student to the best start of any step."""
    default = best = 0
    for seed in range(30):
        keys = random_keys(seed, tmp_path) | {"descent.steps": 2000, "repeats": 4}
        if keys.get("student.width", 1) * keys.get("teacher.width", 1) > 16 or "data.file" in keys:
            keys["repeats"] = 1  # to save time
        own, *plain = (
            last_losses(keys | {"descent.step_size": each}) for each in (None, 0.1, 0.01, 1e-3, 1e-5)
        )
        assert np.isfinite(own).all(), keys
        if (floor := min(own.min(), np.min(plain))) < 0.9:
            level = floor + 0.02 * (1 - floor)
            default += (own < level).sum()
            best += max((each < level).sum() for each in plain)
    assert default >= 0.9 * best > 0


@pytest.mark.parametrize("columns", [2, 16, 400])
def test_a_file_s_strongest_direction_is_found(columns, tmp_path):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(2000, columns)) + rng.normal(size=(2000, 1)) * rng.choice([-2, 2], columns)
    np.savez(tmp_path / "own.npz", x=x, y=x[:, 0], x_test=1e6 * x[:5], y_test=x[:5, 0])
    found = FileFacts(tmp_path / "own.npz").magnitudes
    assert found.strongest == pytest.approx(np.linalg.norm(x, 2) ** 2 / len(x), rel=0.1)
    assert found.weakest == pytest.approx(x.var(axis=0).min())


@pytest.mark.parametrize("optimizer", ["gd", "adam"])
@pytest.mark.parametrize("labels", [0, 1e-200, 1, 1e200])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e-161, 1e-100, 1e100, 1e153, 1e200])
def test_any_finite_samples_get_a_step_that_can_be_stored(scale, labels, optimizer, tmp_path):
    np.savez(tmp_path / "own.npz", x=scale * np.arange(6.0).reshape(3, 2), y=np.full(3, labels))
    spec = load_spec({"data.file": tmp_path / "own.npz", "descent.optimizer": optimizer})
    assert load_spec(tomllib.loads(spec.to_toml())) == spec


def test_a_sweep_reads_its_file_once_for_all_steps_and_not_at_all_for_a_given_one(tmp_path, monkeypatch):
    np.savez(tmp_path / "own.npz", x=np.eye(3, 2), y=[1, 0, 0])
    readings, pieces = [], SampleFile.pieces
    monkeypatch.setattr(SampleFile, "pieces", lambda file: readings.append(file) or pieces(file))
    keys = {
        "data.file": tmp_path / "own.npz",
        "sweep": {"seed": range(5), "student.kind": ["real", "complex"]},
    }
    plan(keys, ["descent.step_size=0.1"], tmp_path)
    assert not readings
    plan(keys, (), tmp_path)
    assert len(readings) == 1


def test_the_manual_s_examples_hold():
    manual = (Path(__file__).parents[1] / "docs" / "spec.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\| `(\S+=[^`]+)` \| ([\d.e-]+) \|$", manual, re.MULTILINE)
    assert examples and [step_of(keys.split()) for keys, _ in examples] == [
        float(step) for _, step in examples
    ]
