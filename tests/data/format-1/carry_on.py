"""Run with release 0.1.0: writes any of these files that is missing, then `continued.npz`.

That holds the rows which 0.1.0 itself gives when it carries each file on, with one more start.
"""

import shutil
import tempfile
import tomllib
from pathlib import Path

import numpy as np

import fastneuron as fn

FOLDER = Path(__file__).parent
EXACT, NETWORK = {"data.mode": "population"}, {"student.kind": "network", "student.width": 3}
FINISHED = {
    "planar": EXACT | {"teacher.kind": "complex", "descent.decay": 5},
    "exact-network": EXACT | NETWORK | {"teacher.kind": "complex", "data.dim": 6},
    "resting": EXACT | {"student.kind": "real", "data.dim": 3, "descent.step_size": 1.9, "seed": 1},
    "resting-network": EXACT | NETWORK | {"student.weights": [0] * 6},
    "dead": {"data.samples": 300, "teacher.weights": [1, 0], "student.weights": [-1, 0], "student.phase": 0},
    "diverged": NETWORK | {"data.samples": 50, "student.init_scale": 30},
    "biased-network": NETWORK | {"data.mode": "fresh", "data.samples": 9, "student.bias": True},
}
INTERRUPTED = ["fixed", "fresh", "population", "network"]

rows = {}
for name in [*FINISHED, *INTERRUPTED]:
    path = FOLDER / f"{name}.h5"
    if not path.exists():
        fn.run(FINISHED[name] | {"repeats": 2, "descent.steps": 57, "record.per_decade": 3}, path)
    spec = tomllib.loads(fn.load(path).spec)
    more = {"repeats": 3, "descent.steps": 2500} if name in FINISHED else {}
    with tempfile.TemporaryDirectory() as scratch:
        run = fn.load(fn.run(spec, shutil.copy(path, scratch), overrides=more))
    rows |= {f"{name}/{key}": run[key].values for key in run.data_vars if "repeat" in run[key].dims}
np.savez_compressed(FOLDER / "continued.npz", **rows)
