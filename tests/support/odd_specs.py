"""Seeded specs that are valid but odd. `python -m tests.support.odd_specs FIRST LAST` tries more."""

import math
import random
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np

import fastneuron as fn

HALF_PI = math.pi / 2
PHASES = [0, HALF_PI, 1e-300, 1e-9, HALF_PI - 1e-15, 0.7]


def odd_spec(seed, folder):
    """The keys of the spec with this seed. Any sample file is written into the folder."""
    draw = random.Random(seed)
    pick = draw.choice

    def sometimes(key, *options):
        if draw.random() < 0.45:
            spec[key] = pick(options)

    def vector(size, *lengths):
        direction = pick([np.ones(size), -np.eye(size)[0], np.random.default_rng(seed).normal(size=size)])
        return (direction / np.linalg.norm(direction) * pick(lengths)).tolist()

    kind, dim = pick(["real", "complex", "complex", "network"]), pick([1, 1, 2, 7])
    source = pick(["fixed", "fixed", "fresh", "population", "file"])
    spec = {"seed": pick([seed, 10**40 + seed]), "repeats": pick([1, 2, 5, 70]), "student.kind": kind}
    spec["descent.steps"] = pick([1, 2, 3, 10, 300])
    samples = pick([1, 2, 9, 100, 2500])
    if source == "file":
        x = np.random.default_rng(seed).normal(size=(samples, 2 * dim)) * pick([1, 1, 0, 1e-200, 1e30, 1e200])
        y = pick([np.maximum(x[:, 0], 0), np.zeros(samples), -np.ones(samples), np.full(samples, 1e39)])
        np.savez(folder / "données.npz", x=x, y=y, **pick([{}, {"x_test": x[:1], "y_test": y[:1]}]))
        spec["data.file"] = str(folder / "données.npz")
    else:
        spec |= {"data.mode": source, "data.dim": dim, "teacher.kind": pick(["real", "complex", "network"])}
        if spec["teacher.kind"] == "network":
            spec |= {"teacher.width": pick([1, 3]), "teacher.units": pick(["real", "complex"])}
            sometimes("teacher.output_weights", 0, -1, 1e-300, 1e12)
        weights = vector(2 * dim * spec.get("teacher.width", 1), 2e-12, 1, 1, 30, 9e11)
        sometimes(*pick([("teacher.weights", weights), ("teacher.norm", 1e-12, 3, 1e12)]))
        sometimes("data.scales", 1e-12, 1e12, np.geomspace(1, 0.01, dim).tolist())
        if "complex" in (spec["teacher.kind"], spec.get("teacher.units")):
            sometimes("teacher.phase", *PHASES)
    if source in ("fixed", "fresh"):
        spec |= {"data.samples": samples, "data.test_samples": pick([0, 1, 50])}
        sometimes("data.inputs", "uniform")
        sometimes("data.noise", 1e-300, 0.1, 1e12)
        sometimes("teacher.bias", False, True, 0, -1e12, 5)
    if source != "population":
        sometimes("student.bias", False, True, -3, 1e12)
        sometimes("data.precision", "float32")
        sometimes("data.memory", "1GB", "10MB", "500kB")
        sometimes("descent.screening", False)
    if source in ("fixed", "file"):
        sometimes("data.batch", 1, 7, 10**12)
    width = 1
    if kind == "network":
        width = spec["student.width"] = pick([1, 2, 9])
        spec["student.units"] = pick(["real", "complex"])
        sometimes("student.output_weights", 0, 1, -1e12, np.linspace(-1, 1, width).tolist())
        sometimes("student.learn_outputs", False)
    if "complex" in (kind, spec.get("student.units")):
        sometimes("descent.phase_speed", 0, 1e-300, 5, 1e12)
        sometimes("student.phase", *PHASES)
        sometimes("descent.phase_map", "power")
        if source != "population":
            sometimes("descent.edge_window", 0, 1e-300, 0.01, HALF_PI)
    if draw.random() < 0.5:
        sometimes("student.weights", vector(2 * dim * width, 0, 1e-300, 1e-139, 1, 1e30, 1e99, 1e300))
    else:
        sometimes("student.init_scale", 1e-320, 1e-100, 100, 1e99, 1e100)
    sometimes("descent.step_size", 5e-324, 1e-9, 1, 2, 4.1, 1e9, 1e308)
    sometimes("descent.decay", 1e-300, 0.01, 5, 1e300)
    if "descent.decay" in spec:
        sometimes("descent.decay_power", 1e-300, 0.5, 10)
    sometimes("descent.weight_decay", 1e-300, 0.1, 1e12)
    sometimes("descent.optimizer", "momentum", "nesterov", "adam")
    if spec.get("descent.optimizer") == "adam":
        sometimes("descent.betas", [0, 0], [1 - 1e-16, 1e-300], [0.5, 1 - 1e-16])
    elif "descent.optimizer" in spec:
        sometimes("descent.momentum", 0, 1 - 1e-16)
    sometimes(*pick([("record.every", 1, 7, 10**12), ("record.per_decade", 1, 10_000)]))
    return spec


def check(seed, folder, *, draw=True):
    """Run the seed's spec through to its figure, and check it. False if it was rightly refused."""
    spec, path = odd_spec(seed, folder), folder / f"résultat {seed}.h5"
    try:
        results = fn.load(fn.run(spec, path))
    except fn.BadInput as error:
        assert "\n" not in str(error) and not path.exists()
        assert "memory" in str(error) or "float32" in str(error), error
        return False
    assert fn.status(path).state == "done"
    finished = results.sel(repeat=results.outcome == 1)
    assert np.all(finished.rows_done == results.sizes["step"])
    for name, values in finished.data_vars.items():
        assert not np.isnan(values).any(), name
        assert not name.endswith("loss") or np.all(values >= 0), name
        assert name != "phase" or np.all((values >= 0) & (values <= HALF_PI))
    rate = fn.fit_rate(results)
    assert rate.starts == spec["repeats"] and rate.fates["diverged"] >= np.sum(results.outcome == 2)
    assert (rate.exponent is None or rate.exponent < 0) and str(rate)
    assert np.isfinite([*(rate.interval or ()), rate.floor or 0, rate.prefactor or 0]).all()
    if draw:
        fn.plot(results, folder / "figure.svg")
    return True


if __name__ == "__main__":
    warnings.simplefilter("error")
    for seed in range(*map(int, sys.argv[1:3])):
        with tempfile.TemporaryDirectory() as name:
            try:
                check(seed, Path(name))
            except Exception as error:
                print(seed, odd_spec(seed, Path(name)), *traceback.format_exception(error)[-2:], flush=True)
