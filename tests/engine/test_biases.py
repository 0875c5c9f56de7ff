"""A bias for each unit of a network."""

import numpy as np
import pytest

from fastneuron import BadInput
from fastneuron.spec import Spec, load_spec
from tests.references import naive
from tests.support.in_memory import samples_of, simulate

COMPLEX = {
    "teacher": {"kind": "network", "units": "complex", "weights": [[1, 0], [0, 1]], "phase": 1},
    "student": {"kind": "network", "units": "complex", "width": 2},
    "data": {"samples": 200},
    "descent": {"steps": 3},
}


def test_each_unit_of_each_start_has_its_own():
    keys = COMPLEX | {"student.biases": [[0.5, "0.1 - 0.2j"], [1j, -2], [0, 0]]}
    run = simulate(keys)
    assert run["bias"][:, 0].tolist() == [[[0.5, 0], [0.1, -0.2]], [[0, 1], [-2, 0]], [[0, 0], [0, 0]]]
    assert (run["bias"][2, -1] != 0).any()
    assert Spec.from_toml(load_spec(keys).to_toml()) == load_spec(keys)


def test_the_labels_come_from_the_teachers():
    x, y = samples_of(COMPLEX | {"teacher.biases": ["0.3 + 0.4j", -0.5]})
    expected = naive.output([1, 0], 1, (0.3, 0.4), x) + naive.output([0, 1], 1, (-0.5, 0), x)
    np.testing.assert_allclose(y, expected, atol=1e-14)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"teacher.biases": [1, 2, 3]}, "3 numbers for one model"),
        ({"teacher.biases": [[1, 0], [2, 0]]}, "a complex one written as"),
        ({"student.biases": [1, 2], "student.bias": 0.5}, "remove one"),
        ({"student.biases": [1, "2j"], "student.units": "real"}, "the units are real"),
        ({"student.biases": [[1, 2], [3, 4]], "repeats": 3}, "lists 2 starts"),
        ({"student": None, "student.biases": [1]}, "does not apply to a complex student"),
    ],
)
def test_wrong_ones_are_refused(keys, complaint):
    with pytest.raises(BadInput, match=complaint):
        load_spec(COMPLEX, keys)
