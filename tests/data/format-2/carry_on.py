"""Run with release 0.2.0: writes each result that is missing, under its default name, then `continued.npz`.

That holds the rows which 0.2.0 itself gives when it carries each result on. Every step size is its default.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np

import fastneuron as fn

FOLDER = Path(__file__).parent
SHORT = {"repeats": 2, "descent.steps": 20, "record.per_decade": 3}
MORE = {"repeats": 3, "descent.steps": 60}
MOMENTUM = {"teacher.kind": "complex", "descent.optimizer": "momentum", "data.samples": 200}
SPECS = {
    "momentum": MOMENTUM,
    "batches": {"student.kind": "real", "data.dim": 16, "data.samples": 200, "data.batch": 2},
    "adam": {"descent.optimizer": "adam", "data.scales": 100, "data.samples": 200},
    "wide": {"student.kind": "network", "student.width": 40, "teacher.kind": "network", "teacher.width": 30}
    | {"data.mode": "population"},
    "sweep": MOMENTUM | {"sweep": {"data.noise": [0.1, 0.1 + 0.2]}},
}

if __name__ == "__main__":
    rows = {}
    for name, keys in SPECS.items():
        with contextlib.chdir(FOLDER):
            path = fn.run(SHORT | keys).resolve()
        if path.is_dir() and not (FOLDER / "collected.h5").exists():
            fn.collect(path, FOLDER / "collected.h5")
        with tempfile.TemporaryDirectory() as scratch:
            copy = (shutil.copytree if path.is_dir() else shutil.copy)(path, Path(scratch) / path.name)
            run = fn.load(fn.run(SHORT | keys | MORE, copy))
        rows |= {
            f"{name}/{key}": run[key].values
            for key in run.data_vars
            if {"repeat", "step"} <= {*run[key].dims}
        }
    np.savez_compressed(FOLDER / "continued.npz", **rows)
