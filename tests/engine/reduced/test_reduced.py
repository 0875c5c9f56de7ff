"""data.reduced has the law of the whole simulation, keeps its bits, and works with all that reads results."""

import tomllib

import numpy as np
import pytest
from scipy import stats

import fastneuron as fn
from fastneuron.engine import Simulation
from fastneuron.engine.draws import Purpose, stream_of
from fastneuron.engine.reduced import parts
from fastneuron.kernels.reduced.draws import length_attempt
from fastneuron.spec import load_spec
from tests.references.naive import fold
from tests.support.in_memory import assert_same_bits, simulate, simulate_with_stops
from tests.support.without_workers import cells_run_here  # noqa: F401

REDUCED = {"data.mode": "fresh", "data.reduced": True, "data.samples": 1, "data.dim": 1000}
NETWORKS = REDUCED | {"teacher.kind": "network", "student.kind": "network", "student.width": 2}
COMPLEX = {"student.units": "complex", "student.phase": 1.0, "descent.edge_window": 0.3}
MOMENTUM = {"descent.optimizer": "momentum", "descent.momentum": 0.7}
STARTS, STEPS, UNLIKELY = 3000, 6, 1e-4  # A right law fails one of the 150 comparisons in 1.5% of seeds.


def plain_descent(spec, teacher, random):
    """The last weights and phases of independent starts in all dimensions, with output weights of 1."""
    data, descent, width = spec.data, spec.descent, spec.student.width
    scale, window = (data.scales or [1])[0], descent.edge_window if spec.student.is_complex else 0
    weights = fold(spec.student.init_scale * random.normal(size=(STARTS, width, 2 * data.dim)))
    phase, velocity, spin = np.full((STARTS, 1, width), 1.0 if window else np.pi / 2), 0, 0
    keeps = descent.momentum * (descent.optimizer == "momentum")
    for _ in range(STEPS):
        x = fold(scale * random.normal(size=(STARTS, data.samples, 2 * data.dim)))
        y = (x.conj() @ teacher.T).real.clip(0).sum(axis=2) + data.noise * random.normal(size=x.shape[:2])
        z = x.conj() @ weights.mT
        to_edge = phase - np.abs(np.angle(z))
        gate, h, edge = (
            (to_edge >= 0) & (z.real > 0),
            np.minimum(window, np.minimum(phase, np.pi / 2 - phase)),
            0,
        )
        residual = ((z.real * gate).sum(axis=2) - y)[..., None] / data.samples
        if window:
            off = np.where(np.cos(to_edge) > 0, np.abs(np.sin(to_edge)), np.inf)
            edge = residual * np.select([off < h / 2, off < h], [3, -1]) / (2 * h + 1e-300) * np.cos(phase)
        slopes = residual * gate + edge * (np.sin(phase) - 1j * np.sign(z.imag) * np.cos(phase))
        velocity = keeps * velocity + slopes.mT @ x + descent.weight_decay * weights
        spin = keeps * spin + (edge * np.abs(z) * np.cos(to_edge)).sum(axis=1, keepdims=True)
        weights, phase = (
            weights - descent.step_size * velocity,
            (phase - descent.step_size * spin).clip(0, np.pi / 2),
        )
    return weights, phase[:, 0]


def invariants(weights, teacher, phase, is_complex):
    """What no rotation changes. The last is the volume that all units span, which weighs the finest part."""
    units = np.concatenate([weights, np.broadcast_to(teacher, (len(weights), *teacher.shape))], axis=1)
    gram = units @ units.conj().mT
    rows, columns = np.triu_indices(weights.shape[1], m=units.shape[1])
    found = [gram[:, rows, columns].real, np.linalg.det(gram if is_complex else gram.real).real[:, None]]
    return np.hstack(found + [gram[:, rows, columns].imag[:, rows < columns], phase] * is_complex)


def least_p_value(keys):
    keys = (
        NETWORKS
        | {"student.output_weights": 1, "student.learn_outputs": False, "student.init_scale": 0.2}
        | keys
    )
    keys |= {"repeats": STARTS, "descent.steps": STEPS, "record.every": STEPS}
    spec = load_spec({}, keys)
    simulation = Simulation(spec)
    simulation.columns.pop("population_loss")
    state, inputs = np.zeros(STARTS, simulation.state_type), 2 * spec.weights_dim
    rows = [each.values for each in simulation.advance(state)]
    weights = fold(np.concatenate([each["weights"] for each in rows])[1::2])
    phase = np.concatenate([each.get("phase", each["weights"][..., 0]) for each in rows])[1::2]
    placed, is_complex = simulation.constants["teacher_weights"][1], spec.student.is_complex
    halves = placed.reshape(len(placed), 1 + is_complex, -1)
    whole = np.pad(halves, ((0, 0), (0, 0), (0, (2 * spec.data.dim - inputs) // (1 + is_complex))))
    teacher = fold(whole.reshape(len(placed), -1))
    plain, plain_phase = plain_descent(spec, teacher, np.random.default_rng(0))
    ours, theirs = (
        invariants(weights, fold(placed), phase, is_complex),
        invariants(plain, teacher, plain_phase, is_complex),
    )
    return stats.ks_2samp(ours, theirs, method="asymp").pvalue.min()


LAWS = {
    "one sample": {"data.dim": 5, "descent.step_size": 0.1},
    "fewer samples than units": {"data.dim": 7, "data.samples": 2, "student.width": 3, "data.noise": 1}
    | MOMENTUM,
    "more samples than units": {
        "data.dim": 5,
        "data.samples": 3,
        "data.scales": 1.5,
        "descent.weight_decay": 1,
    },
    "many samples": {"data.dim": 5, "data.samples": 19, "data.noise": 2, "descent.step_size": 0.3} | MOMENTUM,
    "a whole space": {"data.dim": 3, "data.samples": 2},
    "complex, one sample": {"data.dim": 9, "descent.step_size": 0.02} | COMPLEX | MOMENTUM,
    "complex, more samples than units": {"data.dim": 9, "data.samples": 5} | COMPLEX,
}


@pytest.mark.parametrize("name", LAWS)
def test_inner_products_have_the_law_of_plain_descent(name):
    assert least_p_value({"descent.step_size": 0.08} | LAWS[name]) > UNLIKELY


def test_the_comparison_fails_if_the_steps_outside_the_span_are_a_tenth_short(monkeypatch):
    right = parts.Bartlett
    monkeypatch.setattr(parts, "Bartlett", lambda *fields: right(*fields[:-2], 0.9 * fields[-2], fields[-1]))
    assert least_p_value(LAWS["many samples"]) < UNLIKELY**2


@pytest.mark.parametrize("degrees", [2, 3, 40, 2e9])
def test_lengths_have_the_chi_law(degrees):
    lengths = length_attempt(
        stream_of(0, Purpose.START_LENGTHS), 0, np.arange(10**5, dtype=np.uint64), 0, degrees
    )
    assert stats.kstest(lengths[lengths > 0] ** 2, stats.chi2(degrees).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    "few",
    [
        {"repeats": 2, "data.samples": 2},
        {"repeats": 2, "data.samples": 4, "student.width": 3} | MOMENTUM,
        {"repeats": 5, "student.units": "complex"},
    ],
    ids=str,
)
def test_bits_depend_on_no_other_start_thread_or_recorded_step(few):
    keys = NETWORKS | {"data.dim": 30, "descent.steps": 200, "descent.schedule": "min(t/100, 1)"} | few
    some = simulate(keys | {"record.every": 50}, 1)
    many = simulate(keys | {"repeats": 37, "record.every": 25})
    assert_same_bits(some, {name: values[: few["repeats"], ::2] for name, values in many.items()})


def test_a_start_at_rest_keeps_its_bits_in_any_rows():
    keys = NETWORKS | {"student.units": "complex", "descent.phase_speed": 50, "descent.step_size": 0.02}
    keys |= {"data.dim": 40, "descent.steps": 3000, "repeats": 20}
    sparse, dense = (simulate(keys | {"record.every": every}) for every in (1000, 100))
    assert (sparse["phase"][:, 1] == 0).all(axis=1).any()
    assert_same_bits(sparse, {name: values[:, ::10] for name, values in dense.items()})


@pytest.mark.parametrize(("samples", "repeats", "steps"), [(2, 20, 3000), (3000, 1, 60)])
def test_stops_and_threads_change_no_bit(samples, repeats, steps, monkeypatch):
    keys = (
        NETWORKS
        | MOMENTUM
        | {"data.samples": samples, "repeats": repeats, "descent.steps": steps, "record.per_decade": 5}
    )
    assert_same_bits(simulate(keys, 1), simulate_with_stops(keys, monkeypatch, 100))


@pytest.mark.parametrize("samples", [2, 5, 40])
def test_given_units_keep_their_products_and_equal_or_dead_ones_stay_so(samples):
    random = np.random.default_rng(0)
    teacher, (first, second) = random.normal(size=(2, 40)) / 6, random.normal(size=(2, 40)) / 6
    start = np.array([first, 0 * first, second, first])
    keys = {
        "teacher.weights": teacher.tolist(),
        "student.weights": start.ravel().tolist(),
        "student.width": 4,
    }
    keys |= {"student.output_weights": 1, "data.dim": 20, "data.samples": samples, "descent.steps": 300}
    weights = simulate(NETWORKS | MOMENTUM | keys)["weights"][0]
    placed = Simulation(load_spec({}, NETWORKS | keys)).constants["teacher_weights"][1]
    units, given = np.vstack([placed, weights[0]]), np.vstack([teacher, start])
    np.testing.assert_allclose(units @ units.T, given @ given.T, atol=1e-14)
    assert (weights[:, 0] == weights[:, 3]).all() and not weights[:, 1].any()
    assert np.abs(weights[-1, 0] - weights[0, 0]).max() > 0.05


def test_a_run_in_a_billion_dimensions_is_read_and_goes_on(tmp_path):
    keys = NETWORKS | {"data.dim": 1e9, "repeats": 200, "descent.steps": 10, "data.test_samples": 50}
    first = fn.load(fn.run(keys, tmp_path / "first.h5", progress=False))
    overlaps = fn.overlaps(first).isel(step=0)
    np.testing.assert_allclose(overlaps.Q, np.broadcast_to(np.eye(2), (200, 2, 2)), atol=2e-4)
    assert float(overlaps.R.std()) == pytest.approx(2e9**-0.5, rel=0.1)
    (x, y), student = fn.samples(first, test=True), fn.model_at(first, 3)
    np.testing.assert_allclose(fn.teacher_of(first)(x), y, atol=1e-14)
    assert np.mean((student(x) - y) ** 2) / 2 == pytest.approx(float(first.test_loss[3, -1]))
    with pytest.raises(fn.BadInput, match="never drawn in full"):
        fn.samples(first, step=1)

    going_on = {"student.start_from": str(tmp_path / "first.h5"), "data.samples": 1, "descent.steps": 10}
    second = fn.load(fn.run(going_on, tmp_path / "second.h5", progress=False))
    assert (second.population_loss[:, 0] == first.population_loss[:, -1]).all()
    assert np.corrcoef(first.train_loss[:, 0], second.train_loss[:, 0])[0, 1] < 0.5  # on new samples
    for other, complaint in (
        ({"seed": 1}, "own teacher"),
        ({"data.reduced": False, "data.dim": 9}, "data.reduced"),
    ):
        with pytest.raises(fn.BadInput, match=complaint):
            fn.run(going_on | other, tmp_path / "third.h5", progress=False)


def test_the_preset_finds_a_relu_linear_in_d_from_independent_starts(tmp_path):
    preset = tomllib.loads(fn.preset_path("online-time-to-learn").read_text())
    preset["sweep"] = {"data.dim": [10, 100, 1000], "cases": preset["sweep"]["cases"][:1]}
    folder = fn.run(preset, tmp_path / "dims", threads=1, progress=False)
    low, high = fn.fit_scaling(folder, "hitting_time", against="data.dim", level=0.01).interval
    assert 0.95 < low < 1 < high < 1.05
    cell = fn.fit_rate(list(fn.cells_of(fn.load(folder)))[-1][1])
    assert cell.distinct == cell.fitted > 0


def test_curvatures_are_those_of_the_whole_space(tmp_path):
    keys = REDUCED | {"student.kind": "real", "data.dim": 10, "repeats": 1, "descent.steps": 5000}
    keys["data.samples"] = 2
    found = fn.curvatures(fn.run(keys, tmp_path / "run.h5", progress=False))
    np.testing.assert_allclose(found, np.full((1, 20), 0.5), atol=1e-5)  # those of a ReLU at its teacher


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"descent.optimizer": "adam"}, "not invariant"),
        ({"descent.optimizer": "adamw"}, "not invariant"),
        ({"data.dim": 2, "data.scales": [1, 2]}, "not invariant"),
        ({"data.inputs": "uniform"}, "needs Gaussian inputs"),
        ({"data.precision": "float32"}, "stores no samples"),
        ({"data.mode": "fixed"}, "data.reduced does not apply in fixed mode"),
        ({"data.file": "x.npz"}, "data.file does not apply"),
        ({"student.width": 513}, "at most 512"),
        ({"data.dim": 1e9 + 1}, "to 1,000,000,000"),
        ({"data.dim": 1e6, "data.reduced": False}, "without data.reduced"),
    ],
)
def test_refusals(keys, complaint):
    with pytest.raises(fn.BadInput, match=complaint):
        load_spec(NETWORKS | keys)


def test_a_gpu_is_refused():
    with pytest.raises(fn.BadInput, match="CPU only"):
        Simulation(load_spec(REDUCED), device="cuda")
