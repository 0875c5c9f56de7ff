"""Specs drawn at random from all that docs/spec.md allows, and how well a descent on one ends."""

import numpy as np

from fastneuron.activations import NAMED, activation_of
from fastneuron.spec import load_spec
from fastneuron.spec.exactness import method_of
from tests.support.in_memory import simulate

STEPS, STARTS = 4000, 8
ACTIVATIONS = [*NAMED, "zrelu", "5*tanh(a)", "a**3", "1/(1 + exp(-a))"]


def random_keys(seed, folder):
    """A small problem without a step size. Each key is left alone more often than not."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    def sometimes(chance, key, *options):
        if rng.random() < chance:
            keys[key] = pick(*options)

    dim, mode = pick(1, 1, 2, 5, 16, 40), pick("fixed", "fixed", "batch", "fresh", "population")
    keys = {"seed": seed, "repeats": STARTS, "descent.steps": STEPS, "record.every": STEPS // 4}
    keys["student.kind"] = pick("real", "complex", "complex", "network")
    if keys["student.kind"] == "network":
        keys |= {"student.width": pick(2, 4, 8, 40), "student.units": pick("real", "real", "complex")}
        sometimes(0.3, "student.output_weights", 1, 1, 0.1, 3)
        sometimes(0.3, "student.learn_outputs", False)
    sometimes(0.15, "student.init_scale", 0.01, 1, 5)
    keys["descent.optimizer"] = pick("gd", "gd", "gd", "momentum", "nesterov", "adam")
    if keys["descent.optimizer"] in ("momentum", "nesterov"):
        sometimes(0.4, "descent.momentum", 0.5, 0.99)
    sometimes(0.1, "descent.weight_decay", 1e-4, 0.01)
    sometimes(0.05, "descent.decay", 20, 200)
    if "complex" in (keys["student.kind"], keys.get("student.units")):
        sometimes(0.25, "descent.phase_speed", 0, 0.3, 10)
        sometimes(0.1, "descent.phase_map", "power")

    if mode != "population":
        keys["data.samples"] = pick(1, 4, 32, 256) if mode == "fresh" else pick(30, 500, 500)
        sometimes(0.2, "student.bias", True)
        sometimes(0.1, "data.precision", "float32")
    if mode == "batch":
        keys |= {"data.samples": 2001, "data.batch": pick(1, 4, 32, 200)}
    if mode in ("fixed", "batch") and rng.random() < 0.35:
        return keys | {"data.file": _random_file(rng, folder / f"{seed}.npz", keys["data.samples"], dim)}

    keys |= {"data.dim": dim, "data.mode": "fixed" if mode == "batch" else mode}
    keys["teacher.kind"] = pick("real", "real", "complex", "network")
    if keys["teacher.kind"] == "network":
        keys |= {"teacher.width": pick(2, 3, 8, 30), "teacher.units": pick("real", "real", "complex")}
        sometimes(0.3, "teacher.output_weights", 0.1, 5, rng.normal(size=keys["teacher.width"]).tolist())
    sometimes(0.3, "teacher.norm", 0.1, 3, 10, 100)
    sometimes(0.3, "data.scales", 0.01, 0.3, 3, 100, np.geomspace(1, 5, dim).tolist())
    if mode != "population":
        keys["data.test_samples"] = 500
        sometimes(0.2, "data.noise", 0.01, 0.3)
        sometimes(0.15, "teacher.bias", True, 3)
        if "teacher.bias" in keys or "student.bias" in keys or rng.random() < 0.1:
            keys["data.inputs"] = "uniform"  # Gaussian inputs would add the slow exact loss with a bias.
    return keys


def _random_file(rng, path, samples, dim):
    """Write inputs of some scale and shape, with a ReLU's labels and 500 test samples. Returns the path."""
    shape = samples + 500, 2 * dim
    normal = rng.normal(size=shape)
    kinds = [normal, 50 + 10 * normal, rng.poisson(200, shape), 1e-3 * normal, np.exp(normal)]
    kinds += [rng.random(shape), normal + 3 * rng.normal(size=(shape[0], 1)), 30 * normal]
    x = kinds[rng.integers(len(kinds))].astype(float)
    weights = rng.normal(size=2 * dim)
    y = np.maximum(x @ weights * np.sign(x.mean(axis=0) @ weights), 0) / np.linalg.norm(weights)
    y *= [1, 1, 1 / np.sqrt(np.mean(y**2)), 20][rng.integers(4)]
    np.savez(path, x=x[:samples], y=y[:samples], x_test=x[samples:], y_test=y[samples:])
    return str(path)


def random_activation_keys(seed, folder, activations=ACTIVATIONS, labels=("real", "real", "complex")):
    """The problem of `random_keys` with other activations. The student mostly has that of the labels."""
    keys, rng = random_keys(seed, folder), np.random.default_rng([1, seed])
    keys["data.labels"] = str(rng.choice(labels))
    student, other = (activation_of(str(rng.choice(activations)), rng.random() < 0.5) for _ in range(2))
    teacher = student if rng.random() < 0.7 else other
    _set_activation(keys, "student", student, rng)
    if student.parameter_name == "parameter":
        keys["student.learn_parameter"] = bool(rng.random() < 0.5)
    if not student.has_edges:
        keys = {key: value for key, value in keys.items() if not key.startswith("descent.phase")}
    if keys["descent.optimizer"] == "adam" and rng.random() < 0.3:
        keys["descent.optimizer"] = "adamw"
    if "data.file" in keys:
        _relabel(keys["data.file"], teacher, keys["data.labels"], rng)
    else:
        _set_activation(keys, "teacher", teacher, rng)
    if keys.get("data.mode") == "population":
        sampled = keys | {"data.mode": "fixed", "data.samples": 500, "data.test_samples": 500}
        return keys if method_of(load_spec({}, sampled)) else sampled  # Not all have an exact loss.
    return keys


def _set_activation(keys, table, activation, rng):
    kind_key = f"{table}.units" if keys[f"{table}.kind"] == "network" else f"{table}.kind"
    keys[kind_key] = "complex" if activation.is_complex else "real"
    keys[f"{table}.activation"] = activation.text
    if activation.parameter_name == "parameter" and rng.random() < 0.4:
        keys[f"{table}.parameter"] = float(
            rng.choice([-1, -0.2, 0, 3] if activation.is_complex else [-1, 0.2, 3])
        )


def _relabel(path, activation, labels, rng):
    """Replace a file's labels by those of one unit, whose z has the inputs' size or the size 1."""
    with np.load(path) as file:
        x, samples = np.vstack([file["x"], file["x_test"]]), len(file["x"])
    inputs = x[:, : x.shape[1] // 2] + 1j * x[:, x.shape[1] // 2 :]
    weights = rng.normal(size=(inputs.shape[1], 2)) @ [1, 1j]
    z = inputs @ weights / np.linalg.norm(weights)
    z *= np.sign(z.real.mean()) / rng.choice([1, np.sqrt(np.mean(z.real**2))])
    y = activation(z, 1.2 if activation.has_edges else activation.usual_parameter or 0)
    y = (y if labels == "complex" else y.real) * rng.choice([1, 1, 1, 20])
    np.savez(path, x=x[:samples], y=y[:samples], x_test=x[samples:], y_test=y[samples:])


def last_losses(keys):
    """Each start's last loss, as a share of the silent student's. It is infinite after a divergence."""
    data = {key: value for key, value in keys.items() if key.startswith(("seed", "data.", "teacher."))}
    silent = data | {"student.kind": "real", "student.init_scale": 1e-100, "repeats": 1, "descent.steps": 1}
    if keys.get("data.mode") == "population" and "student.activation" in keys:  # A ReLU may lack that loss.
        silent |= {"student.kind": "network", "student.width": 1, "student.output_weights": 0}
        silent["student.activation"] = keys["student.activation"]
    is_random = "data.batch" in keys or keys.get("data.mode") == "fresh"
    run, reference = simulate(keys, 1), simulate(silent | {"descent.step_size": 1e-100}, 1)
    name = "test_loss" if is_random else "train_loss" if "train_loss" in run else "population_loss"
    return np.nan_to_num(run[name][:, -1] / reference[name][0, 0], nan=np.inf)
