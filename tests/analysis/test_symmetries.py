"""Errors, dead units and fates respect what an activation is, with real and with complex labels.

Most results here are written by hand, so that little is compiled. Outputs come from the audit's own formulas.
"""

import numpy as np
import pytest

import fastneuron as fn
from bench.audit.activations import ACTIVATIONS
from fastneuron.activations import activation_of
from fastneuron.activations.sizes import sizes_of
from fastneuron.activations.symmetries import ANY_TURN, symmetries_of
from fastneuron.analysis.history import History
from fastneuron.spec import facts, load_spec
from tests.support.synthetic_curves import T, result_of

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(100_000, 2)) + 1j * RANDOM.normal(size=(100_000, 2))
V = np.array([[0.6 + 0.3j, -0.5 + 0.4j], [-0.2 + 0.9j, 0.7 + 0.8j]])  # the weights of two units
TURN = np.exp(0.9j)


def output(name, labels, w, o=1, p=0, b=0, samples=50):
    known, z = ACTIVATIONS[name], X[:samples] @ np.atleast_2d(w).conj().T + np.conj(b)
    values = np.sum(o * known.values(z if "complex" in known.kinds else z.real, p), axis=1)
    return values if labels == "complex" else values.real


def run_at(name, labels, student, teacher, keys=(), loss=0.0, taught=None):
    """One start that stays at `student`, while its loss falls to `loss`. A matrix `w` makes a network."""
    keys = {"data.labels": labels, "data.dim": 2, "descent.step_size": 0.1} | dict(keys)
    result = result_of((np.exp(-T / 50) + loss)[None])
    for table, text, model in (("student", name, student), ("teacher", taught or name, teacher)):
        w, kind = model["w"], ACTIVATIONS[text].kinds[-1]
        each = np.ones(w.shape[:-1])
        arrays = {"weights": np.concatenate([w.real, w.imag], axis=-1)}
        keys |= {f"{table}.activation": text, f"{table}.kind": kind}
        if w.ndim == 2:
            keys |= {f"{table}.kind": "network", f"{table}.units": kind, f"{table}.width": len(w)}
            o = model.get("o", 1) * each
            arrays["output_weights"] = np.stack([o.real, o.imag], axis=-1) if labels == "complex" else o
        if "p" in model:
            key = "phase" if text == "zrelu" else "parameter"
            arrays[key], keys[f"{table}.{key}"] = model["p"] * each, np.asarray(model["p"]).tolist()
        if "b" in model:
            b = model["b"] * each
            arrays["bias"], keys[f"{table}.bias"] = np.stack([b.real, b.imag], axis=-1), True
        for key, values in arrays.items():
            axes = tuple(f"{table}_{key}_{axis}" for axis in range(values.ndim))
            if table == "teacher":
                result.add(f"teacher_{key}", axes, values)
            else:
                result.add(
                    key, ("repeat", "step", *axes), np.broadcast_to(values, (1, len(T), *values.shape))
                )
    result.attrs["spec"] = load_spec(keys).to_toml()
    return result


def last_errors(run):
    return {name: error.item() for name, error in fn.errors(run).isel(step=-1).items() if "unit" not in name}


@pytest.mark.parametrize(
    ("text", "with_real_labels", "with_complex_labels", "scaling"),
    [
        ("relu", (1, 0), (1, 0), (1, 0)),
        ("erf", (2, 1), (2, 1), None),
        ("softplus", (1, 0), (1, 0), None),
        ("square", (2, 0), (2, 0), (2, 0)),
        ("linear", (2, 1), (ANY_TURN, 1), (1, 0)),
        ("modrelu", (2, 1), (ANY_TURN, 1), (1, 1)),
        ("intensity", (ANY_TURN, 0), (ANY_TURN, 0), (2, 0)),
        ("cardioid", (1, 0), (1, 0), (1, 0)),
        ("a/(1 + exp(-p*a))", (1, 0), (1, 0), (1, -1)),
        ("min(max(a, 0), 60)", (1, 0), (1, 0), None),
        ("tanh(a) + 1e-6", (1, 0), (1, 0), None),
        ("conj(z)**3", (6, 3), (ANY_TURN, -3), (3, 0)),
        ("tanh(re(z)) + 1j*tanh(im(z))", (2, 1), (4, 1), None),
        ("exp(z)", (1, 0), (1, 0), None),
    ],
)
def test_symmetries_follow_from_the_formula(text, with_real_labels, with_complex_labels, scaling):
    for complex_labels, turns in ((False, with_real_labels), (True, with_complex_labels)):
        assert symmetries_of(activation_of(text, True), None, complex_labels)[:2] == (turns, scaling)


@pytest.mark.parametrize("labels", ["real", "complex"])
@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("is_network", [False, True])
def test_errors_vanish_exactly_where_the_output_is_the_teachers(name, labels, is_network):
    """Each student is the teacher turned or scaled, and may make up for that in its other parameters."""
    known = ACTIVATIONS[name]
    teacher = {"w": V, "o": np.array([1.5, -0.7])} if is_network else {"w": V[0]}
    teacher["b"] = 0.2 + 0.1j * ("complex" in known.kinds)
    if known.parameters or name == "zrelu":
        teacher["p"] = 1.1 if name == "zrelu" else sum(known.parameters) / 2
    keys = {"student.learn_parameter": True} if known.parameters else {}
    if is_network and name in ("linear", "square", "intensity"):
        with pytest.raises(fn.BadInput, match="networks of linear or quadratic units"):
            fn.errors(run_at(name, labels, teacher, teacher, keys))
        return
    changes = [(1, 1, 1), (-1, 1, 1), (2, 1, 1)] + [(TURN, 1, 1)] * ("complex" in known.kinds)
    if is_network:
        changes += [(-1, -1, 1), (2, 0.5, 1), (1, 2, 1)] + [(TURN, TURN, 1)] * (
            labels == known.kinds[0] == "complex"
        )
    if known.parameters:
        changes += [(1, 1, 2)] + [(2, 0.5, 2), (2, 0.5, 0.5)] * is_network
    for of_weights, of_outputs, of_parameter in changes:
        factors = {"w": of_weights, "b": of_weights, "o": of_outputs, "p": of_parameter}
        student = {key: factors[key] * value for key, value in teacher.items()}
        is_same = np.allclose(output(name, labels, **student), output(name, labels, **teacher))
        largest = max(last_errors(run_at(name, labels, student, teacher, keys)).values())
        assert largest < 1e-14 if is_same else largest > 0.1, factors


def test_the_angle_is_the_least_that_a_symmetry_allows():
    w, turns = V[0] + 0.2 * V[1], np.exp(2j * np.pi * np.linspace(0, 1, 10_000))
    least = np.arccos((np.vdot(V[0], w) * turns).real.max() / np.linalg.norm(w) / np.linalg.norm(V[0]))
    for name, taught in (("intensity", "intensity"), ("relu", "intensity"), ("intensity", "tanh")):
        errors = last_errors(run_at(name, "real", {"w": TURN * w}, {"w": V[0]}, taught=taught))
        assert errors["angle"] == pytest.approx(least, rel=1e-5)


def test_units_without_a_scale_to_trade_have_a_length_and_share_an_output_weight():
    student = {"w": np.array([1.2 * V[0], -1.2 * V[0], V[1]]), "o": np.array([0.5, -0.25, 1])}
    errors = fn.errors(run_at("tanh", "real", student, {"w": V})).isel(repeat=0, step=-1)
    np.testing.assert_allclose(errors.unit_norm, np.linalg.norm(V[0]) * np.array([0.2, 0.2, 0]), atol=1e-15)
    assert errors.output == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("name", "taught", "labels", "target"),
    [
        ("leaky_relu", "relu", "real", 0),
        ("leaky_relu", "abs(a)", "real", -1),
        ("modrelu", "linear", "complex", 0),
        ("zrelu", "crelu", "real", np.pi / 2),
        ("zrelu", "relu", "complex", None),
        ("leaky_relu", "tanh", "real", None),
    ],
)
def test_a_parameter_is_compared_with_the_one_that_gives_the_teachers_activation(
    name, taught, labels, target
):
    keys = {"student.learn_parameter": name != "zrelu"}
    errors = last_errors(run_at(name, labels, {"w": V[0], "p": 0.3}, {"w": V[0]}, keys, taught=taught))
    assert errors.get("phase", errors.get("parameter")) == (None if target is None else abs(0.3 - target))


@pytest.mark.parametrize("labels", ["real", "complex"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_size_is_the_length_of_the_relu_with_the_same_mean_square(name, labels):
    lengths, parameter = np.array([0.53, 1.7]), 0.7 if name != "modrelu" else -0.33
    w = lengths[:, None] * V[0] / np.linalg.norm(V[0])
    wanted = [
        np.sqrt(2 * np.mean(np.abs(output(name, labels, one, p=parameter, samples=None)) ** 2)) for one in w
    ]
    sizes = sizes_of(activation_of(name, True), lengths, np.full(2, parameter), labels == "complex")
    np.testing.assert_allclose(sizes, wanted, rtol=0.02)


@pytest.mark.parametrize(
    ("name", "unit", "is_dead"),
    [
        ("relu", {"w": 0 * V[0]}, True),
        ("tanh", {"w": 0 * V[0]}, False),
        ("softplus", {"w": 0 * V[0]}, False),
        ("softplus", {"w": V[0], "b": -12}, True),
        ("abs(a)", {"w": V[0], "b": -12}, False),
        ("square", {"w": 0.03 * V[0]}, True),
        ("modrelu", {"w": 0.1 * V[0], "p": -0.5}, True),
        ("modrelu", {"w": V[0], "p": -0.5}, False),
        ("modrelu", {"w": 0.1 * V[0], "p": -0.5, "b": 2j}, False),
    ],
)
def test_a_unit_is_dead_if_it_is_silent_and_has_no_slope(name, unit, is_dead):
    teacher = {"w": V[0]} | {key: unit[key] for key in unit if key == "p"}
    assert list(fn.start_fates(run_at(name, "real", unit, teacher, loss=5))) == [
        "collapsed" if is_dead else "stalled"
    ]
    network = unit | {"w": np.array([unit["w"], 20 * V[1]])}
    assert fn.fit_rate(run_at(name, "real", network, teacher, loss=5)).dead_units == is_dead


@pytest.mark.parametrize(
    ("name", "length"), [("tanh", 1e4), ("square", 1e-3), ("intensity", 1e3), ("softplus", 1e-6)]
)
def test_rounding_follows_the_size_of_the_labels(name, length):
    model = {"w": length * V[0]}
    mean_square = np.mean(output(name, "real", **model, samples=None) ** 2)
    rounding = History(run_at(name, "real", model, model)).rounding("train")
    assert rounding / mean_square == pytest.approx(2 * facts.ROUNDING, rel=0.05, abs=0)


def held(outputs, **more):
    return {
        "kind": "network",
        "width": len(outputs),
        "output_weights": outputs,
        "learn_outputs": False,
    } | more


def network(*outputs):
    return {"kind": "network", "width": len(outputs), "output_weights": list(outputs)}


@pytest.mark.parametrize(
    ("name", "student", "taught", "teacher", "labels", "expected"),
    [
        ("tanh", {}, "tanh(a)", {}, "real", True),
        ("tanh", {}, "erf", {}, "real", False),
        ("tanh", held([1, 1, 1]), "tanh", network(1, -1), "real", True),
        ("tanh", held([1, 1]), "tanh", network(1, 0.7), "real", False),
        ("softplus", held([1, 1]), "softplus", network(1, 1), "real", True),
        ("softplus", held([1, 1, 1]), "softplus", network(1, 1), "real", False),
        ("square", held([1, 1]), "square", network(1, 0.7), "real", True),
        ("square", held([1, 1]), "square", network(1, -1), "real", False),
        ("leaky_relu", {}, "relu", {}, "real", False),
        ("leaky_relu", {"learn_parameter": True}, "relu", {}, "real", True),
        ("leaky_relu", {"parameter": 0.2}, "leaky_relu", {}, "real", False),
        ("crelu", {}, "relu", {}, "real", True),
        ("crelu", {}, "relu", {}, "complex", False),
        ("zrelu", {}, "relu", {}, "complex", False),
        ("relu", {}, "zrelu", {"phase": 1.57}, "real", False),
        ("modrelu", held([1, 1]), "modrelu", network(1, "1j"), "complex", True),
        ("cardioid", held([1, 1]), "cardioid", network(1, "1j"), "complex", False),
        ("cardioid", held(["2j", 3]), "cardioid", network(1, "1j"), "complex", True),
        ("cardioid", {"kind": "network", "width": 1}, "cardioid", network(1, "1j"), "complex", False),
    ],
)
def test_whether_a_student_can_represent_its_teacher(name, student, taught, teacher, labels, expected):
    tables = {"student": student | {"activation": name}, "teacher": teacher | {"activation": taught}}
    assert facts.can_represent(load_spec(tables | {"data.labels": labels})) is expected


def test_label_noise_counts_in_both_parts():
    model = {"w": V[0]}
    run = run_at("cardioid", "complex", model, model, {"data.noise": 0.5}, loss=0.25)
    run.arrays["test_loss"] = run.arrays.pop("population_loss")
    assert list(fn.start_fates(run)) == ["converged"]


@pytest.mark.parametrize(("errors", "fate"), [(2.5, "converged"), (5, "stalled")])
def test_the_noise_in_the_test_samples_may_exceed_its_mean(errors, fate):
    model, keys = {"w": V[0]}, {"data.noise": 1, "data.test_samples": 5000}
    run = run_at("tanh", "real", model, model, keys, loss=0.5 * (1 + errors * np.sqrt(2 / 5000)))
    run.arrays["test_loss"] = run.arrays.pop("population_loss")
    assert list(fn.start_fates(run)) == [fate]


def test_a_phase_at_half_pi_gets_no_note_with_complex_labels():
    for labels, notes in (("real", 1), ("complex", 0)):
        run = run_at("zrelu", labels, {"w": V[0], "p": 1.0}, {"w": V[0], "p": np.pi / 2})
        run.arrays["phase"] = np.where(T > 10, np.pi / 2, 1.0)[None]
        assert sum("π/2" in note for note in fn.fit_rate(run).causes) == notes


def test_a_figure_names_the_activations_and_shows_only_what_means_something():
    model = {"w": V, "p": -0.5}
    figure = fn.plot(run_at("modrelu", "complex", model, model, {"student.learn_parameter": True}))
    title = " ".join(figure.get_suptitle().split())
    assert title.startswith("Network of 2 modrelu units, network teacher of modrelu units, complex labels")
    assert [axes.get_ylabel().split()[0] for axes in figure.axes[1:]] == [
        "error",
        "parameter",
        "angle",
        "size",
    ]
    figure = fn.plot(run_at("linear", "real", {"w": V}, {"w": V}))
    assert [axes.get_ylabel() for axes in figure.axes[1:]] == ["size"]


def test_a_sweep_may_mix_activations_and_labels(tmp_path):
    keys = {"student.kind": "network", "student.width": 2, "descent.steps": 20}
    modrelu = {"student.activation": "modrelu", "teacher.activation": "modrelu", "teacher.kind": "network"}
    cases = [
        {"name": "linear", "student.activation": "linear", "data.mode": "population"},
        {"name": "modrelu", "data.labels": "complex", "data.samples": 100} | modrelu,
    ]
    folder = fn.run(keys | {"sweep.cases": cases}, tmp_path / "mixed", threads=1, progress=False)
    sweep = fn.load(fn.collect(folder, tmp_path / "mixed.h5"))
    with_real, with_complex = (run for _, run in fn.cells_of(sweep))
    assert (with_real.output_weights.dims[-1], with_complex.output_weights.dims[-1]) == ("unit", "part")
    angles = fn.errors(sweep).angle
    np.testing.assert_array_equal(angles.sel(case="modrelu"), fn.errors(with_complex).angle)
    assert angles.sel(case="linear").isnull().all()
    with pytest.raises(fn.BadInput, match="case=linear: errors mean nothing"):
        fn.fit_rate(sweep, of="angle")
