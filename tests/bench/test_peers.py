"""The benchmark's NumPy peer follows fastneuron, its check can fail, and its random specs are valid."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from bench.drawn import drawn_keys
from bench.peers import Case
from bench.peers.contender import Contender
from bench.peers.draws import AHEAD, box_muller, numpy_draws
from bench.peers.with_numpy import NumPy
from bench.runner import BenchFailure
from fastneuron.kernels.descent.optimizers import OPTIMIZERS
from fastneuron.spec import load_spec

NETWORK = {"student.kind": "network", "student.units": "complex", "student.width": 3}
SIZES = {"repeats": 4, "data.dim": 12, "data.samples": 64, "descent.screening": False}


@pytest.fixture(scope="module")
def case():
    keys = {"data.mode": "fresh", "data.noise": 0.1, "data.scales": 0.5, "descent.weight_decay": 0.01}
    return Case.of(load_spec({}, SIZES | NETWORK | keys | {"descent.decay": 1}))


def test_every_form_follows_fastneuron(case):
    Contender(NumPy("cpu"), all_forms=True).prepare(case, None)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_the_peer_has_every_optimizer(case, optimizer):
    keys = {"descent.optimizer": optimizer}
    if "epsilon" in OPTIMIZERS[optimizer].own_keys():
        keys["descent.epsilon"] = 0.01  # The default is too small to show a mistake in its scale.
    Contender(NumPy("cpu"), all_forms=False).prepare(Case.of(load_spec(case.spec, keys)), 1)


@pytest.mark.parametrize("key", ["data.noise", "data.scales", "descent.weight_decay", "descent.decay"])
def test_a_peer_with_another_value_is_caught(case, key):
    other = load_spec(case.spec, {key: 1.001 * np.ravel(case.spec.value(key))[0]})
    with pytest.raises(BenchFailure, match="from fastneuron"):
        Contender(NumPy("cpu"), all_forms=False).prepare(replace(case, spec=other), 1)


def test_the_peers_own_draws_have_the_right_law():
    normals = np.empty(100_001)
    box_muller(np.random.default_rng(0), normals)
    assert stats.kstest(normals, "norm").pvalue > 1e-3
    first, second = numpy_draws(AHEAD, (100, 100), uniform=True)(2)
    assert stats.kstest(np.ravel([first, second]), "uniform", (-(3**0.5), 2 * 3**0.5)).pvalue > 1e-3


def test_random_specs_are_valid_and_of_every_mode(tmp_path):
    specs = [load_spec({}, drawn_keys(seed, tmp_path, is_tiny=True)) for seed in range(20)]
    modes = {"batches" if spec.mini_batch else spec.data.mode for spec in specs}
    assert modes == {"fixed", "batches", "fresh", "population"}
