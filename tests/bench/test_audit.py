"""A seeded slice of `python -m bench audit`, and proof that its checks can fail."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import fastneuron as fn
from bench.audit import raw, specs, verdict
from bench.audit.specs import BLOCK, random_spec
from fastneuron.spec import KEYS


def test_random_specs_get_true_summaries(tmp_path, monkeypatch):
    """Few specs have a plain law. So the slice keeps to these optimizers, since one more would redraw it."""
    names = "gd", "momentum", "nesterov", "adam", "adamw"
    monkeypatch.setattr(specs, "OPTIMIZERS", {name: specs.OPTIMIZERS[name] for name in names})
    verdicts = [verdict.audited(number, tmp_path) for number in range(BLOCK + 1)]
    assert [(number, one.false) for number, one in enumerate(verdicts) if one.false] == []
    counts = sum((one.counts for one in verdicts), Counter())
    assert counts["plain laws"] >= 10
    assert counts["found laws"] + counts["found plateaus"] >= 0.97 * (
        counts["plain laws"] + counts["plain plateaus"]
    )


def test_every_key_is_drawn(tmp_path):
    drawn = {key for number in range(400) for key in random_spec(number, tmp_path)}
    assert drawn == KEYS.keys() - {"student.origin"}  # fastneuron writes that one


def test_the_checker_shares_no_code_with_the_fit():
    for name in ("activations", "models", "parameters", "raw", "statements", "notes"):
        tree = ast.parse(Path(raw.__file__).with_stem(name).read_text())
        imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
        assert not any("fastneuron" in ast.unparse(node) for node in imports)


def scaled(factor, *names):
    return lambda row: {name: row[name] * factor for name in names if row.get(name)}


@pytest.mark.parametrize(
    ("option", "lie", "complaint"),
    [
        ("--stages", scaled(1.5, "exponent", "low", "high"), "outside the interval"),
        ("--stages", scaled(-1, "high"), "includes growth"),
        ("--stages", lambda row: {"log_prefactor": 30}, "formula misses"),
        ("--stages", scaled(3, "floor", "floor_low", "floor_high"), "not at the floor"),
        ("--stages", lambda row: {"law": "plateau"}, "not level"),
        ("--stages", lambda row: {"law": "power", "shift": 0}, "plainly exponential"),
        ("--starts", lambda row: {"fate": "dead"}, "not dead"),
        ("--starts", lambda row: {"fate": "stalled"}, "not stalled"),
        ("--starts", lambda row: {"remark": "run longer"}, "cannot help"),
        ("--starts", lambda row: {"fate": "collapsed"}, "its output is the teacher's"),
        ("--starts", lambda row: {"dead_units": 1}, "called dead has an output"),
        (None, scaled(2, "exponent"), "outside those of the starts"),
        (None, lambda row: {"causes": ["in 2 starts descent.decay = 100 lowers the level"]}, "note:"),
    ],
)
def test_the_checker_catches_a_lie(tmp_path, monkeypatch, option, lie, complaint):
    keys = {"student.kind": "real", "data.mode": "population", "repeats": 2}
    keys |= {"descent.weight_decay": 0 if "plainly" in complaint else 1e-5}
    path, printed = fn.run(keys, tmp_path / "a.h5", progress=False), verdict._printed
    assert verdict.checked(path, keys).false == []

    def lying(path, asked=None):
        truth = printed(path, *[asked] * bool(asked))
        if asked != option:
            return truth
        return [row | lie(row) for row in truth] if asked else truth | lie(truth)

    monkeypatch.setattr(verdict, "_printed", lying)
    assert any(complaint in text for text in verdict.checked(path, keys).false)


@pytest.mark.parametrize(
    ("steps", "error", "complaint"), [(2000, 3.1, "has an error"), (1, 0, "no error is left")]
)
def test_the_checker_catches_a_wrong_error(tmp_path, monkeypatch, steps, error, complaint):
    keys = {"student.kind": "real", "data.mode": "population", "repeats": 1, "descent.steps": steps}
    path = fn.run(keys, tmp_path / "a.h5", progress=False)
    monkeypatch.setattr(verdict, "_last_errors", lambda path: {"angle": [error]})
    assert any(complaint in text for text in verdict.checked(path, keys).false)
