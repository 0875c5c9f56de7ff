"""Whole descents against those that PyTorch took by automatic differentiation."""

import json

import numpy as np
import pytest

from tests.support.in_memory import simulate
from tests.support.paths import DATA

PATHS = json.loads((DATA / "autograd_paths.json").read_text())


@pytest.mark.parametrize("case", PATHS["cases"], ids=lambda case: case["student"]["activation"][:30])
def test_a_descent_ends_where_autograd_does(case, tmp_path):
    y = np.array(PATHS["y"]) @ ((1, 1j) if case["labels"] == "complex" else (1, 0))
    np.savez(tmp_path / "own.npz", x=PATHS["x"], y=y)
    keys = {f"{table}.{key}": value for table in ("student", "descent") for key, value in case[table].items()}
    run = simulate(keys | {"data.file": str(tmp_path / "own.npz")})
    for name, expected in case["last"].items():
        found, expected = run[name][0, -1], np.array(expected)
        if found.size < expected.size:  # A real bias or output weight is stored without an imaginary part.
            expected = expected[:, 0]
        assert not np.array_equal(found, run[name][0, 0])
        np.testing.assert_allclose(found.ravel(), expected.ravel(), rtol=0, atol=1e-9, err_msg=name)
