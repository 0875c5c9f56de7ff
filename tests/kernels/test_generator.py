"""The generator and what is drawn from it: inputs, noise, labels and random starts."""

import numpy as np
import pytest
from scipy import stats

from fastneuron.engine.draws import Purpose, normals
from fastneuron.engine.models import teacher_point
from fastneuron.kernels.maths.elementary import log, phase_sin_cos
from fastneuron.kernels.maths.generator import philox
from fastneuron.spec import load_spec
from tests.references import naive
from tests.support.in_memory import samples_of, simulate


@pytest.mark.parametrize(
    ("counter_and_key", "expected"),
    [  # the known-answer vectors of Random123
        ("0 0 0 0 0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
        ("243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
    ],
)
def test_philox_gives_the_published_answers(counter_and_key, expected):
    words = philox(*(np.uint64(int(word, 16)) for word in counter_and_key.split()))
    assert " ".join(f"{word:08x}" for word in words) == expected


def test_elementary_functions_are_good_to_rounding():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.random(10_000), 2.0 ** -rng.uniform(0, 53, 10_000), [1 - 2**-53]])
    np.testing.assert_allclose(log(x), np.log(x), rtol=1e-15)
    phase = rng.uniform(0, np.pi / 2, 10_000)
    np.testing.assert_allclose(phase_sin_cos(phase), [np.sin(phase), np.cos(phase)], rtol=0, atol=3e-16)
    assert phase_sin_cos(np.pi / 2) == (1, 0)
    assert phase_sin_cos(0.0) == (0, 1)


def test_inputs_and_noise_are_independent_standard_normals():
    keys = {"data.dim": 2, "data.samples": 200_000}
    x, clean = samples_of(keys)
    noise = (samples_of(keys | {"data.noise": 0.3})[1] - clean) / 0.3
    others = [samples_of(keys | {"data.mode": "fresh"}, batch=1), samples_of(keys | {"seed": 1})]
    others += [samples_of(keys | {"data.test_samples": 200_000}, purpose=Purpose.TESTING)]
    columns = np.column_stack([x, noise, np.roll(x[:, 0], 1), *(other[0][:, 0] for other in others)])
    for column in columns.T:
        assert stats.kstest(column, "norm").pvalue > 1e-4
    for power in (1, 2):
        assert np.abs(np.corrcoef(columns.T**power) - np.eye(columns.shape[1])).max() < 5 / np.sqrt(len(x))


@pytest.mark.parametrize(
    ("inputs", "law"), [("gaussian", stats.norm), ("uniform", stats.uniform(-(3**0.5), 12**0.5))]
)
def test_inputs_have_their_law_and_scales(inputs, law):
    x, _ = samples_of({"data": {"dim": 2, "samples": 50_000, "inputs": inputs, "scales": [2, 0.5]}})
    for column in (x / [2, 0.5, 2, 0.5]).T:
        assert stats.kstest(column, law.cdf).pvalue > 1e-4
    for power in (1, 2):
        assert np.abs(np.corrcoef(x.T**power) - np.eye(4)).max() < 5 / np.sqrt(len(x))


def test_the_compiled_generator_is_the_formula():
    x, _ = samples_of({"seed": 2**80, "data.dim": 3, "data.samples": 101, "data.mode": "fresh"}, batch=2**33)
    np.testing.assert_allclose(
        x, normals(2**80, Purpose.TRAINING, np.arange(101), 3, 2**33), rtol=0, atol=1e-14
    )


def test_indices_past_32_bits_do_not_wrap():
    low, high = normals(0, Purpose.TRAINING, np.array([5, 5 + 2**32]), 2)
    assert not np.isin(high, low).any()


@pytest.mark.parametrize(("precision", "error"), [("float64", 1e-14), ("float32", 5e-7)])
def test_labels_are_the_teachers_outputs(precision, error):
    keys = {"teacher.kind": "complex", "teacher.bias": True, "data.dim": 3, "data.samples": 5000}
    x, y = samples_of(keys | {"data.precision": precision})
    (teacher,) = teacher_point(load_spec({}, keys))
    assert np.linalg.norm(teacher[:6]) == pytest.approx(1)
    np.testing.assert_allclose(y, naive.output(teacher[:6], teacher[8], teacher[6:8], x), rtol=0, atol=error)


def test_a_larger_data_set_contains_a_smaller_one_whatever_the_student():
    keys = {"data.dim": 2, "data.noise": 0.1}
    small = samples_of(keys | {"data.samples": 37, "student.kind": "real"})
    for few, many in zip(small, samples_of(keys | {"data.samples": 1000}), strict=True):
        np.testing.assert_array_equal(few, many[:37])


def test_random_starts_are_paired_nested_and_as_stated():
    keys = {"data.dim": 8, "data.samples": 10, "descent.steps": 1}
    many = simulate(keys | {"repeats": 2000})
    few = simulate(keys | {"repeats": 3, "student.kind": "real"})
    np.testing.assert_array_equal(few["weights"][:, 0], many["weights"][:3, 0])
    assert stats.kstest(many["weights"][:, 0].ravel(), stats.norm(0, 1 / 4).cdf).pvalue > 1e-4
    assert stats.kstest(many["phase"][:, 0], stats.uniform(0, np.pi / 2).cdf).pvalue > 1e-4
