"""The default step converges where a plain choice does. All is judged by raw losses."""

import re
import tomllib

import numpy as np
import pytest

from fastneuron.activations import activation_of
from fastneuron.sample_file import SampleFile
from fastneuron.spec import load_spec
from fastneuron.spec.magnitudes import FileFacts
from fastneuron.spec.response import Unit
from fastneuron.sweep.grid import run_or_sweep
from tests.support.paths import ROOT
from tests.support.random_specs import ACTIVATIONS, last_losses, random_activation_keys, random_keys

FEW_ROWS = {"descent.steps": 10_000, "record.every": 10_000}
COMPLEX = {"teacher.kind": "complex", "data.samples": 1000, "repeats": 16}
HELD = {"student.kind": "network", "student.width": 1, "student.learn_outputs": False}
# A third of a complex student's starts die at d = 1, so there are enough to leave some with any seed.
MANY_EXACT = {"data.mode": "population", "repeats": 32}
BY_BATCH = {"student.kind": "real", "data.dim": 16, "data.test_samples": 500}


def step_of(keys):
    return load_spec({}, keys).descent.step_size


def starts_below(level, keys, step=None):
    """How many starts end below this share of the silent student's loss."""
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
        (MANY_EXACT | {"descent.optimizer": "adam", "data.scales": 100}, 0.01),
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
        (MANY_EXACT | {"data.scales": 0.01}, 1000),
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


@pytest.mark.slow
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


def learning_itself(activation):
    return {"student.activation": activation, "teacher.activation": activation}


@pytest.mark.parametrize("size", [2.0**-15, 1, 2.0**30])
def test_a_unit_s_response_has_its_closed_form(size):
    def response(name, complex_labels=False, p=0.0):
        return Unit(activation_of(name, True), frozenset([p]), complex_labels).response(size)

    assert response("relu") == response("crelu") == response("zrelu", p=np.pi / 2) == (1, 1, 1, 1, 0)
    assert response("linear", complex_labels=True) == pytest.approx((4, 0, 4, 2, 0))
    assert response("leaky_relu", p=-1) == (2, 2, 2, 1, 1)
    assert response("square")[:3] == pytest.approx((6 * size**2, np.pi / 3, 24 * size**2), rel=0.01)


@pytest.mark.parametrize("labels", ["real", "complex"])
@pytest.mark.parametrize(("norm", "scale"), [(1, 1), (0.3, 1), (3, 1), (100, 0.01), (0.01, 100)])
@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "zrelu"])
def test_the_step_suits_the_curvature_at_the_teacher(name, norm, scale, labels):
    """The curvature comes from differences of the activation on samples. It is stable below 2."""
    keys = {"teacher.norm": norm, "data.scales": scale, "data.labels": labels, "data.dim": 2}
    spec = load_spec(learning_itself(name) | keys)
    x = scale * np.random.default_rng(0).normal(size=(3000, 2, 2)) @ [1, 1j]
    moves = 1e-6 * norm * np.array([[1, 0], [1j, 0], [0, 1], [0, 1j]])
    activation, p = spec.teacher.activation_used, spec.teacher.parameter or 0
    over, under = (activation(x @ ([norm, 0] + sign * moves).T, p) for sign in (1, -1))
    slopes = (over - under if labels == "complex" else (over - under).real) / (2e-6 * norm)
    curvature = np.linalg.eigvalsh((slopes.conj().T @ slopes).real / len(x))[-1]
    assert 0.01 < spec.descent.step_size * curvature < 1


def test_a_start_is_neither_dead_nor_saturated():
    def size_of_start(activation, scale):
        spec = load_spec(learning_itself(activation) | {"data.scales": scale, "teacher.norm": 1 / scale})
        return (spec.student.init_scale or 0.5**0.5) * 2**0.5 * scale

    assert size_of_start("modrelu", 0.01) > 0.25  # It is dead where |z| < 0.5.
    assert size_of_start("tanh", 100) < 10
    assert size_of_start("tanh", 1) == size_of_start("modrelu", 1) == pytest.approx(1)


@pytest.mark.parametrize(
    "keys", [{"teacher.norm": 100}, {"data.scales": 0.01}, {"data.scales": 100}], ids=str
)
def test_a_steepening_unit_converges(keys):
    assert starts_below(1e-4, learning_itself("square") | {"data.samples": 1000} | keys) == 8


def test_on_batches_of_one_a_steepening_unit_stays_finite_and_mostly_arrives():
    """About one start in 250 is still on its way after these steps."""
    data = {"dim": 8, "samples": 1000, "batch": 1, "test_samples": 500}
    keys = {f"data.{name}": value for name, value in data.items()} | {"repeats": 64}
    losses = last_losses(FEW_ROWS | learning_itself("square") | keys)
    assert np.isfinite(losses).all() and (losses < 1e-4).sum() >= 61


def test_on_random_specs_a_steepening_unit_does_not_diverge(tmp_path):
    drawn = [random_activation_keys(seed, tmp_path, ["square"], ["real"]) for seed in range(200)]
    # Other students, optimizers and sources would each be compiled anew.
    chosen = [keys for keys in drawn if (keys["student.kind"], keys["descent.optimizer"]) == ("real", "gd")]
    chosen = [keys for keys in chosen if keys.get("data.mode") != "population"]
    assert len(chosen) > 30
    for keys in chosen:
        assert np.isfinite(last_losses(keys | {"data.precision": None, "descent.steps": 500})).all(), keys


@pytest.mark.parametrize("columns", [2, 16, 400])
def test_a_file_s_strongest_direction_is_found(columns, tmp_path):
    rng = np.random.default_rng(columns)
    x = rng.normal(size=(2000, columns)) + rng.normal(size=(2000, 1)) * rng.choice([-2, 2], columns)
    np.savez(tmp_path / "own.npz", x=x, y=x[:, 0], x_test=1e6 * x[:5], y_test=x[:5, 0])
    found = FileFacts(tmp_path / "own.npz").magnitudes
    assert found.strongest == pytest.approx(np.linalg.norm(x, 2) ** 2 / len(x), rel=0.1)
    assert found.weakest == pytest.approx(x.var(axis=0).min())


@pytest.mark.parametrize("activation", ["zrelu", "a**3", "exp(-a*a)"])
@pytest.mark.parametrize("optimizer", ["gd", "adam"])
@pytest.mark.parametrize("labels", [0, 1e-200, 1, 1e200])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e-161, 1e-100, 1e100, 1e153, 1e200])
def test_any_finite_samples_get_a_step_that_can_be_stored(scale, labels, optimizer, activation, tmp_path):
    np.savez(tmp_path / "own.npz", x=scale * np.arange(6.0).reshape(3, 2), y=np.full(3, labels))
    keys = {"descent.optimizer": optimizer, "student.activation": activation}
    spec = load_spec(keys | {"data.file": tmp_path / "own.npz"})
    assert load_spec(tomllib.loads(spec.to_toml())) == spec


def test_a_sweep_reads_its_file_once_for_all_steps_and_not_at_all_for_a_given_one(tmp_path, monkeypatch):
    np.savez(tmp_path / "own.npz", x=np.eye(3, 2), y=[1, 0, 0])
    readings, pieces = [], SampleFile.pieces
    monkeypatch.setattr(SampleFile, "pieces", lambda file: readings.append(file) or pieces(file))
    keys = {
        "data.file": tmp_path / "own.npz",
        "sweep": {"seed": range(5), "student.kind": ["real", "complex"]},
    }
    run_or_sweep(keys, ["descent.step_size=0.1"], tmp_path)
    assert not readings
    run_or_sweep(keys, (), tmp_path)
    assert len(readings) == 1


def test_the_manual_s_examples_hold():
    manual = (ROOT / "docs" / "spec.md").read_text(encoding="utf-8")
    examples = re.findall(r"^\| `(\S+=[^`]+)` \| ([\d.e-]+) \|$", manual, re.MULTILINE)
    assert examples and [step_of(keys.split()) for keys, _ in examples] == [
        float(step) for _, step in examples
    ]
