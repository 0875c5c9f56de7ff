"""What each activation is, and how a spec and the Python API take one."""

import math

import numpy as np
import pytest
from scipy import special

import fastneuron as fn
from fastneuron.activations import NAMED, activation_of
from fastneuron.activations.exact import has_short_series
from fastneuron.engine import Simulation
from fastneuron.formulas.programs import evaluated
from fastneuron.spec import Spec, load_spec

# A new name needs its line here, in terms that share nothing with its formula.
REFERENCES = {
    "relu": lambda a, p: a * (a > 0),
    "leaky_relu": lambda a, p: np.where(a > 0, a, p * a),
    "erf": lambda a, p: 2 * special.ndtr(a) - 1,
    "tanh": lambda a, p: 2 * special.expit(2 * a) - 1,
    "softplus": lambda a, p: -special.log_expit(-a),
    "gelu": lambda a, p: a * special.ndtr(a),
    "square": lambda a, p: a * a,
    "linear": lambda a, p: a,
    "crelu": lambda z, p: z.real * (z.real > 0) + 1j * z.imag * (z.imag > 0),
    "modrelu": lambda z, p: np.where(np.abs(z) > -p, (np.abs(z) + p) * np.exp(1j * np.angle(z)), 0),
    "cardioid": lambda z, p: np.cos(np.angle(z) / 2) ** 2 * z,
    "intensity": lambda z, p: z * z.conj(),
}


def outputs_and_slopes(activation, z, p):
    programs = activation.programs(complex_labels=True)
    inner = evaluated(programs.inner, z.real, -z.imag, p)
    re, im = evaluated(programs.output, *inner)
    return re + 1j * im, evaluated(programs.slopes, *inner, 1.0, 0.5)


@pytest.mark.parametrize("name", NAMED)
def test_a_name_means_what_the_field_means_and_stays_finite(name):
    activation, rng = activation_of(name, False), np.random.default_rng(0)
    sizes = np.repeat([0, 1e-100, 0.3, 1, 5, 40, 720, 1e4, 1e100], 20)
    z = sizes * (rng.normal(size=len(sizes)) + 1j * activation.is_complex * rng.normal(size=len(sizes)))
    p = NAMED[name].parameter or 0
    activation.check([p], is_learned=True)
    outputs, slopes = outputs_and_slopes(activation, z, p)
    expected = REFERENCES[name](z if activation.is_complex else z.real, p)
    assert np.all(np.abs(outputs - expected) <= 1e-14 * (1 + np.abs(expected) + np.abs(z)))
    assert np.isfinite(slopes).all()
    np.testing.assert_array_equal(activation(z, p), outputs)


@pytest.mark.parametrize(
    ("text", "far_values", "far_slopes"),
    [
        ("1/(1 + exp(-a))", [0, 1], [0, 0]),
        ("a/(1 + exp(-a))", [0, 1e4], [0, 1]),
        ("log(exp(a) + exp(-a))", [1e4, 1e4], [-1, 1]),
        ("max(a, 0) + min(exp(a) - 1, 0)", [-1, 1e4], [0, 1]),
    ],
)
def test_the_usual_ways_to_write_an_exponential_survive_its_overflow(text, far_values, far_slopes):
    outputs, slopes = outputs_and_slopes(activation_of(text, False), np.array([-1e4, 1e4]), 0)
    assert (outputs.tolist(), slopes[0].tolist()) == (far_values, far_slopes)


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("relu", "gated lines stuck"),
        ("max(0, 2*a)", "gated lines stuck"),
        ("leaky_relu", "gated lines"),
        ("max(a, p*a)", "gated lines"),
        ("crelu", "gated lines stuck"),
        ("linear", "gated lines smooth"),
        ("max(a, 0) + 1", "lines"),
        ("max(a - p, 0)", "lines"),
        ("max(a, 0)**2", "stuck"),
        ("max(re(z), im(z))", ""),
        ("tanh", "smooth"),
        ("softplus", "smooth"),
        ("abs(a)**2", "smooth stuck"),
        ("a/sqrt(1 + a*a)", "smooth"),
        ("sqrt(a*a)", "stuck"),
        ("modrelu", "stuck"),
        ("cardioid", ""),
    ],
)
def test_what_an_activation_is_follows_from_its_formula(text, facts):
    activation = activation_of(text, False)
    found = {
        "gated": activation.is_gated,
        "lines": activation.has_line_loss(False),
        "smooth": activation.is_smooth,
        "stuck": activation.is_stuck_at_zero(False),
    }
    assert [name for name, holds in found.items() if holds] == facts.split()


@pytest.mark.parametrize(
    ("text", "flaw"),
    [
        ("a/abs(a)", "jumps near a = 0,"),
        ("a/sqrt(a**2)", "jumps near a = 0,"),
        ("max(a, 0)/max(a, 0)", "jumps near a = 0,"),
        ("a + 0.001*(a - 50)/abs(a - 50)", "jumps near a = 50,"),
        ("sin(a)/abs(sin(a))", "jumps"),
        ("z*re(z)/abs(re(z))", "jumps near z"),
        ("z*(abs(z) - 0.1)/abs(abs(z) - 0.1)", "jumps near z"),
        ("z*max(abs(z) - 2, 0)/(abs(z) - 2)", "jumps near z"),
        ("1/(a - 1)", "has a pole near a = 1;"),
        ("1/a**2", "has a pole near a = 0;"),
        ("sqrt(a)", "has no finite value"),
        ("log(a + 20)", "has no finite value near a = -20"),
        ("log(abs(z))", "has no finite value"),
    ],
)
def test_a_formula_whose_gradient_would_be_wrong_is_refused(text, flaw):
    for table in ("teacher", "student"):
        with pytest.raises(fn.BadInput, match=f"{table}.activation = .* {flaw}"):
            load_spec({f"{table}.activation": text})
    with pytest.raises(fn.BadInput, match=flaw):
        fn.Neuron([1, 0], activation=text)


@pytest.mark.parametrize(
    "text",
    [
        "z/abs(z)",
        "sin(a)/a",
        "(exp(a) - 1)/a",
        "a*a/abs(a)",
        "max(a, 0)**1.5",
        "tanh(z)",
        "a/(1e-3 + abs(a))",
    ],
)
def test_a_continuous_formula_may_divide(text):
    assert load_spec({"student.activation": text}).student.activation == text


def test_a_jump_is_looked_for_at_the_parameters_that_can_occur():
    keys = {"student.activation": "max(abs(a) + p, 0)*a/abs(a)", "student.parameter": -0.5}
    assert load_spec(keys).student.parameter == (-0.5,)
    for more in ({"student.parameter": [-0.5, 0.5]}, {"student.learn_parameter": True}):
        with pytest.raises(fn.BadInput, match="jumps near a = 0"):
            load_spec(keys | more)
    with pytest.raises(fn.BadInput, match=r"divides by 0 .*with p = 0"):
        load_spec({"student.activation": "tanh(a)/p", "student.parameter": 0})


def test_the_activation_decides_the_kind_of_unit():
    spec = load_spec(
        {"student.activation": "Tanh", "teacher.kind": "network", "teacher.activation": "modrelu"}
    )
    assert (spec.student.kind, spec.teacher.units, spec.teacher.parameter) == ("real", "complex", -0.5)
    for kind in ("real", "complex"):
        student = load_spec({"student.activation": "linear", "student.kind": kind}).student
        assert student.activation_used.is_complex == (kind == "complex")


def test_naming_a_default_makes_no_other_run_and_a_formula_does():
    named = load_spec({"teacher.activation": "relu", "student.activation": "zrelu", "data.labels": "real"})
    assert named.identity() == load_spec({}).identity()
    assert load_spec({"student.activation": "relu"}) == load_spec({"student.kind": "real"})
    one, same, other = (load_spec({"student.activation": text}) for text in ("a + 1", " A  + 1", "a + 2"))
    assert one.identity() == same.identity() != other.identity()


def test_complex_output_weights_survive_the_stored_spec():
    outputs = [1 / 3 - 1e-20j, "0.1 + pi*1j", 2]
    spec = load_spec(
        {"data.labels": "complex", "teacher": {"kind": "network", "width": 3, "output_weights": outputs}}
    )
    assert spec.teacher.output_weights == (1 / 3 - 1e-20j, complex(0.1, math.pi), 2)
    assert Spec.from_toml(spec.to_toml()) == load_spec(spec) == spec


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("student.activation=leaky-relu", 'did you mean "leaky_relu"'),
        ("student.activation=sigmoid", "write a formula"),
        ("student.activation=3", "must be text"),
        ("student.activation=2*p", "must depend on a"),
        ("student.activation=tanh student.kind=complex", 'set student.kind = "real"'),
        (
            "teacher.activation=modrelu teacher.kind=network teacher.units=real",
            'set teacher.units = "complex"',
        ),
        ("student.activation=p*a", "give its value as student.parameter"),
        ("student.activation=tanh student.parameter=1", "has no parameter"),
        ("student.learn_parameter=true", "but its student.phase"),
        ("student.activation=modrelu student.phase=1", "has no phase"),
        ("student.activation=modrelu descent.edge_window=0.1", "has no phase"),
        ("teacher.activation=modrelu teacher.parameter=[1,2]", "only a network has units"),
        ("student.activation=modrelu student.parameter=1j", "must be a number"),
        ("teacher.kind=network teacher.output_weights=1j", 'set data.labels = "complex"'),
        ("student.activation=modrelu data.mode=population", 'data.mode = "fresh"'),
    ],
)
def test_a_refusal_names_the_key_and_the_fix(overrides, message):
    with pytest.raises(fn.BadInput, match=r"^(student|teacher|descent|data|no exact)") as refusal:
        load_spec({}, overrides.split())
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"activation": "zrelu"}, "needs a phase"),
        ({"activation": "tanh", "phase": 1}, "has no phase"),
        ({"activation": "tanh", "parameter": 1}, "has no parameter"),
        ({"activation": "p*a"}, "give its value"),
        ({"activation": "tanh", "bias": 1j}, "no imaginary part"),
        ({"activation": "a^2"}, "activation is wrong at character 2"),
        ({"labels": "imaginary"}, "labels must be"),
    ],
)
def test_a_neuron_names_its_bad_arguments(arguments, message):
    with pytest.raises(fn.BadInput, match=message):
        fn.Neuron([1, 0], **arguments)


def test_a_teacher_whose_outputs_overflow_is_refused():
    keys = {"teacher.activation": "exp(a)/(1 + exp(a))", "teacher.norm": 1e4, "data.inputs": "uniform"}
    with pytest.raises(fn.BadInput, match="the teacher's outputs overflow float64"):
        _ = Simulation(load_spec(keys)).constants


def test_complex_labels_are_refused_on_a_gpu():
    with pytest.raises(fn.BadInput, match="complex labels run on the CPU only"):
        Simulation(load_spec({"data.labels": "complex"}), device="cuda")


@pytest.mark.filterwarnings("error")
def test_a_formula_that_overflows_has_no_series_and_gives_no_warning():
    assert not has_short_series(activation_of("exp(a*a)", False), norm=3.0, bias=0.0, parameter=0.0)
