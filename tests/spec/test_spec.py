"""Reading, checking and storing a spec: its defaults, its values, its refusals and its overrides."""

import math
import pickle
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastneuron.exceptions import BadInput
from fastneuron.presets import preset_path, preset_paths, summary
from fastneuron.spec import KEYS, Kind, Spec, load_spec
from fastneuron.sweep.grid import run_or_sweep

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def test_defaults():
    assert tomllib.loads(load_spec({}).to_toml()) == {
        "seed": 0,
        "repeats": 8,
        "teacher": {"kind": "real", "norm": 1, "bias": False},
        "student": {"kind": "complex", "bias": False},
        "data": {
            "mode": "fixed",
            "dim": 1,
            "samples": 1_000_000,
            "test_samples": 0,
            "inputs": "gaussian",
            "labels": "real",
            "noise": 0,
            "precision": "float64",
        },
        "descent": {
            "steps": 10_000,
            "step_size": 0.1,
            "optimizer": "gd",
            "weight_decay": 0,
            "phase_speed": 1,
            "edge_window": "auto",
            "phase_map": "identity",
            "screening": True,
        },
        "record": {"per_decade": 50},
    }


def test_the_template_shows_every_key_and_the_defaults():
    assert load_spec("template") == load_spec({})
    text = preset_path("template").read_text()
    assert all(f"{key.rpartition('.')[2]} = " in text for key in KEYS)


@pytest.mark.parametrize("name", preset_paths())
def test_presets_are_valid_and_described(name, tmp_path):
    run_or_sweep(name, (), tmp_path)
    assert preset_path(name).read_text().startswith(f"# {summary(preset_path(name))}")


def test_kinds():
    kinds = {key: declared.kind for key, declared in KEYS.items() if declared.kind is not Kind.IDENTITY}
    assert kinds == {
        "repeats": Kind.HORIZON,
        "descent.steps": Kind.HORIZON,
        "descent.screening": Kind.EXECUTION,
        "student.start_from": Kind.EXECUTION,
        "data.memory": Kind.EXECUTION,
    }
    same = load_spec({}, ["repeats=3", "descent.steps=5", "descent.screening=false", "data.memory=1GB"])
    assert same.identity() == load_spec({}).identity() != load_spec({"seed": 1}).identity()


@pytest.mark.parametrize(
    ("keys", "key", "expected"),
    [
        ({"data.samples": 4e6}, "data.samples", 4_000_000),
        ({"data.samples": np.float32(1e3)}, "data.samples", 1000),
        ({"seed": 2**200 + 1}, "seed", 2**200 + 1),
        ({"seed": 1e23}, "seed", 10**23),
        ({"teacher.kind": "complex"}, "teacher.phase", 3 * math.pi / 8),
        ({"student.phase": "3*pi/8"}, "student.phase", (3 * math.pi / 8,)),
        ({"student.phase": "3 pi / 8"}, "student.phase", (3 * math.pi / 8,)),
        ({"student.phase": "3/8*π"}, "student.phase", (3 * math.pi / 8,)),
        ({"student.phase": ["11*pi/22", "0.5*pi", 0]}, "student.phase", (math.pi / 2, math.pi / 2, 0)),
        ({"student.weights": np.eye(2)[::-1]}, "student.weights", ((0, 1), (1, 0))),
        ({"student.kind": "Real"}, "student.kind", "real"),
        ({"descent.edge_window": "Auto"}, "descent.edge_window", "auto"),
        ({"teacher.weights": 1 + 2j}, "teacher.weights", (1, 2)),
        ({"data.dim": 2, "teacher.weights": [1 + 2j, 3]}, "teacher.weights", (1, 3, 2, 0)),
        ({"student.weights": [[2j], [1]]}, "student.weights", ((0, 2), (1, 0))),
        ({"student.weights": np.array([[2j], [1]], "c8")}, "student.weights", ((0, 2), (1, 0))),
        (
            {
                "student": {"kind": "network", "width": 2, "weights": [1 + 3j, 2 + 4j, 5 + 7j, 6 + 8j]},
                "data.dim": 2,
            },
            "student.weights",
            ((1, 2, 3, 4, 5, 6, 7, 8),),
        ),
        ({"student.bias": [1j, 2]}, "student.bias", ((0, 1), (2, 0))),
        ({"student": {"kind": "network", "width": 32}}, "student.init_scale", None),
        ({"student": {"kind": "network", "width": 128}, "data.dim": 2}, "student.init_scale", 0.25),
        ({"student.bias": 0}, "student.bias", ((0, 0),)),
        ({"teacher.kind": "complex", "teacher.bias": 1 + 2j}, "teacher.bias", (1, 2)),
        ({"student.kind": "network"}, "student.width", 8),
        ({"data.memory": "2GB"}, "data.memory", 2_000_000_000),
        ({"data.memory": "1.5 GiB"}, "data.memory", 3 * 2**29),
        ({"descent.decay": "none"}, "descent.decay", None),
        ({"student.weights": [1, 0]}, "repeats", 8),
        ({"student.weights": [1, 0], "student.phase": 1}, "repeats", 1),
        ({"student.weights": [1, 0], "student.kind": "real"}, "repeats", 1),
        ({"student.weights": [1, 0], "student.kind": "network", "student.width": 1}, "repeats", 8),
        ({"student.phase": [0.1, 0.2, 0.3]}, "repeats", 3),
        ({"student.bias": True, "data.samples": 10}, "data.test_samples", 10_000),
        ({"student.bias": True, "data.samples": 20_000}, "data.test_samples", 20_000),
        ({"teacher.bias": 0}, "data.test_samples", 100_000),
    ],
)
def test_values(keys, key, expected):
    value = load_spec(keys).value(key)
    assert value == expected and type(value) is type(expected)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("data.sample=1", "did you mean data.samples?"),
        ("samples=1", "did you mean data.samples?"),
        ("data.seed=1", "did you mean seed?"),
        ("studnet.kind=real", "did you mean student.kind?"),
        ("descent.lr=1", "did you mean descent.step_size?"),
        ("descent.dampening=1", "[descent] takes steps, step_size"),
        ("threads=2", "--threads"),
        ("student.init_scale=1e308", "at most 1e100"),
        ("data=3", "data is a table"),
        ("seed", "KEY=VALUE"),
        ("student.kind=Compelx", 'did you mean "complex"?'),
        ("seed=2**53+1", "seed is too large for a formula"),
        ("student.colour=red", "[student] takes kind, units"),
        ("descent.gamma=1", "[descent] takes"),
        ("student.knid=real", "did you mean student.kind?"),
        ("descent.learningrate=1", "did you mean descent.step_size?"),
        ("data.samples=0", "data.samples must be a whole number from 1"),
        ("data.samples=1.5", "data.samples must be a whole number"),
        ("data.samples=true", "data.samples must be a whole number"),
        ("data.samples=1,000", "data.samples must be a whole number"),
        ("data.samples=1e13", "to 1,000,000,000,000"),
        ("data.dim=100001", "to 100,000"),
        ("seed=-1", "seed must be"),
        ("descent.step_size=nan", "descent.step_size must be a finite"),
        ("descent.step_size=inf", "descent.step_size must be a finite"),
        ("descent.screening=1", "true or false"),
        ("data.memory=2,5GB", "data.memory must be a size"),
        ("student.phase=45", "in radians"),
        ("student.phase=pi/0", "student.phase is wrong at character 3"),
        ("teacher.weights=[0,0]", "teacher.weights must have a length"),
        ("teacher.weights=[1,0,0,0]", "set data.dim = 2"),
        ("student.kind=network student.weights=[1,0]", "width·2·dim = 16"),
        ("teacher.bias=[1,1]", "no imaginary part"),
        ("student.kind=real student.bias=[1,2]", "no imaginary part"),
        ("student.phase=[1,1] repeats=3", "student.phase lists 2 starts, but repeats is 3"),
        ("student.phase=[1,1,1] student.weights=[[1,0],[0,1]]", "student.weights lists 2"),
        ("teacher.phase=1", "teacher.phase does not apply"),
        ("student.kind=real student.phase=1", "student.phase does not apply"),
        ("student.kind=real descent.phase_map=power", "descent.phase_map does not apply"),
        ("student.width=8", "student.width does not apply"),
        ("student.weights=[1,0] student.init_scale=1", "student.init_scale does not apply"),
        ("data.mode=population student.bias=true", "student.bias does not apply"),
        ("data.mode=population teacher.bias=0", "teacher.bias does not apply"),
        ("data.mode=population data.samples=1e6", "data.samples does not apply"),
        ("data.mode=fresh data.file=a.h5", "data.file does not apply"),
        ("data.file=a.h5 data.noise=1", "data.noise does not apply"),
        ("record.every=1 record.per_decade=5", "record.per_decade does not apply"),
        ("sweep.seed=[1,2]", "is a sweep"),
    ],
)
def test_refusals_name_the_key_and_the_fix(overrides, words):
    with pytest.raises(BadInput) as refusal:
        load_spec({}, overrides.split())
    assert words in str(refusal.value)


def test_overrides_go_in_order_and_can_unset():
    base = {"teacher": {"kind": "complex", "phase": 1}, "descent": {"decay": 20}}
    changes = ["seed=1", "seed = 2", "descent.decay=none", "teacher=none", 'student={kind="real"}']
    assert load_spec(base, changes) == load_spec({"seed": 2, "student": {"kind": "real"}})
    assert load_spec({}, ["descent.step_size=.5"]).descent.step_size == 0.5
    assert load_spec({}, {"data": {"dim": 3}}).data.dim == 3


def test_overriding_the_mode_leaves_out_the_keys_of_samples(tmp_path):
    exact = ["data.mode=population"]
    base = {"seed": 3, "data": {"samples": 10, "noise": 1}, "descent": {"edge_window": 0.1}}
    assert load_spec(base, exact) == load_spec(load_spec(base), exact) == load_spec({"seed": 3}, exact)
    sweep = {"data.samples": [1, 2], "seed": [0, 1], "cases": [{"name": "a", "data.noise": 1}]}
    assert run_or_sweep({"sweep": sweep}, exact, tmp_path).dimensions == {"seed": [0, 1], "case": ["a"]}
    assert load_spec("complex-learns-real", exact).data.mode == "population"
    for source, more in [(base, ["data.samples=10"]), ({"teacher.bias": 1}, []), ({"data.file": "a.h5"}, [])]:
        with pytest.raises(BadInput, match="does not apply in population mode"):
            load_spec(source, exact + more)


TEXT = '# Jérôme\nseed = 3\n\n[data]\nsamples = 1e3\n[student]\nphase = "pi/4"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(encoding, newline, tmp_path):
    path = tmp_path / "mon modèle.toml"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert load_spec(path) == load_spec({"seed": 3, "data.samples": 1000, "student.phase": math.pi / 4})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (TEXT.encode("utf-16"), "saved as UTF-8"),
        (b"[student]\nkind = real\n", "line 2.*kind = real"),
        (b'"data.dim" = 1\n[data]\ndim = 2\n', "given twice"),
        ("seed =\u00a03\n".encode(), "only looks like a space"),
        (b"[studnet]\n", "did you mean student?"),
        (b"seed = " + b"[" * 5000, "not valid TOML"),
        (b"seed = " + b"9" * 5000, "not valid TOML"),
    ],
    ids=range(7),
)
def test_unreadable_files_name_the_cause(content, words, tmp_path):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(BadInput, match=words):
        load_spec(tmp_path / "a.toml")


def test_a_missing_source_suggests_a_preset():
    with pytest.raises(BadInput, match="did you mean the preset real-learns-real"):
        load_spec("real-learn-real")


WORDS = ["real", "complex", "network", "fresh", "population", "float32", "power", "none", "pi/3", "2GB"]
WORDS += ["momentum", "adam", "uniform"]
plausible = st.sampled_from([*WORDS, True, False, 0, 1, 2, 0.5, 1e3, [1, 0], [0.5, 1], [[1, 0], [2, 0]]])
anything = st.recursive(
    plausible | st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.just(10**2000),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["name", *KEYS]), inner, max_size=2)
    ),
    max_leaves=6,
)
any_key = (
    st.sampled_from([*KEYS, "data", "sweep", "sweep.cases", *(f"sweep.{key}" for key in KEYS)]) | st.text()
)


def check_one_line(error):
    assert len(str(error).splitlines()) == 1 and len(str(error)) < 600


@seeded
@given(st.dictionaries(any_key, anything, max_size=3))
def test_any_keys_give_a_plan_or_one_line(keys):
    try:
        run_or_sweep(keys, (), None)
    except BadInput as error:
        check_one_line(error)


@seeded
@given(any_key, st.text() | st.text('[]{}",=.1e-pi* \n'))
def test_any_override_gives_a_plan_or_one_line(key, text):
    try:
        run_or_sweep({}, [f"{key}={text}"], None)
    except BadInput as error:
        check_one_line(error)


def test_a_stored_spec_is_the_same_spec():
    generator = np.random.default_rng(0)
    values = [*WORDS, True, False, 0, 1, 2, 0.3, 1e3, 2**70, [1, 0], [0.5, 1], [[1, 0], [2, 0]]]
    values += [[0.5, 0.9], "modrelu", "leaky_relu", "Max(a,  p*a)", "relu", "0.5 - 2j"]
    keys, seen = {}, set()
    # The other two keys need a result.
    walked = [key for key in KEYS if key not in ("student.start_from", "student.origin")]
    for _ in range(15_000):  # a random walk that keeps each change that leaves the spec valid
        key = walked[generator.integers(len(walked))]
        changed = keys | {
            key: "none" if generator.random() < 0.2 else values[generator.integers(len(values))]
        }
        try:
            spec = load_spec(changed)
        except BadInput:
            continue
        keys = changed
        seen |= spec.settings().keys()
        assert Spec.from_toml(spec.to_toml()) == load_spec(spec) == pickle.loads(pickle.dumps(spec)) == spec
    assert len(seen) >= len(walked) - 3
