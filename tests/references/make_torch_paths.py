"""Writes `data/torch_paths.json`: the steps that `torch.optim` takes on the naive reference's gradients.

Only this script needs PyTorch. Run it as `python -m tests.references.make_torch_paths`.
"""

import json

import numpy as np
import torch

from tests.references import naive
from tests.support.paths import DATA

STEPS, WINDOW = 200, 0.2
NEURON = {"weights": [0.6, -0.3, 0.2, 0.5], "phase": 0.8, "bias": [0.1, -0.1]}
NETWORK = {
    "weights": [0.6, -0.3, 0.2, 0.5, 0.1, 0.4, -0.5, 0.2],
    "phase": [0.8, 1.1],
    "bias": [0.1, -0.1],
    "output_weights": [0.9, 0.4],
}
DESCENTS = [
    {"optimizer": "gd", "step_size": 0.1, "weight_decay": 0.02, "phase_speed": 3},
    {"optimizer": "momentum", "step_size": 0.02},
    {"optimizer": "momentum", "step_size": 0.05, "momentum": 0.6, "decay": 0.3, "decay_power": 0.5},
    {"optimizer": "nesterov", "step_size": 0.02, "weight_decay": 0.02, "phase_speed": 0.3},
    {"optimizer": "adam", "step_size": 0.01},
    {"optimizer": "adam", "step_size": 0.02, "betas": [0.7, 0.95], "decay": 0.5, "weight_decay": 0.02},
    {"optimizer": "adam", "step_size": 0.02, "epsilon": 0.01},
    {"optimizer": "adamw", "step_size": 0.01, "weight_decay": 0.1},
    {"optimizer": "adamw", "step_size": 0.02, "betas": [0.7, 0.95], "epsilon": 1e-3, "weight_decay": 2},
]


def optimizer_for(descent, tensors):
    decay = descent.get("weight_decay", 0)
    groups = [
        {"params": [tensor], "weight_decay": decay * ("weights" in name)} for name, tensor in tensors.items()
    ]
    if adam := {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(descent["optimizer"]):
        names = {"betas": "betas", "epsilon": "eps"}
        return adam(groups, **{names[key]: descent[key] for key in descent.keys() & names})
    momentum = 0 if descent["optimizer"] == "gd" else descent.get("momentum", 0.9)
    return torch.optim.SGD(groups, momentum=momentum, nesterov=descent["optimizer"] == "nesterov")


def path_of(start, descent, x, y):
    weights = np.reshape(start["weights"], (-1, x.shape[1]))
    units = naive.as_units(start | {"weights": weights, "bias": [start["bias"]] * len(weights)})
    tensors = {name: torch.from_numpy(units[name]) for name in start}  # they share their numbers
    optimizer, rows = optimizer_for(descent, tensors), []
    for t in range(1, STEPS + 1):
        slopes = naive.network_gradient(units, x, y, WINDOW)[1]
        size = min(descent["step_size"], descent.get("decay", np.inf) / t ** descent.get("decay_power", 1))
        for (name, tensor), group in zip(tensors.items(), optimizer.param_groups, strict=True):
            tensor.grad = torch.from_numpy(slopes[name])
            group["lr"] = size * (descent.get("phase_speed", 1) if name == "phase" else 1)
        optimizer.step()
        tensors["phase"].clamp_(0, np.pi / 2)
        if t % (STEPS // 2) == 0:
            rows.append({name: units[name].ravel().tolist() for name in start})
    return rows


if __name__ == "__main__":
    x = np.random.default_rng(0).normal(size=(150, 4)).round(3)
    y = naive.output([0.7, 0.1, -0.2, 0.6], 1.0, (0, 0), x).round(3)
    shared = {"steps": STEPS, "edge_window": WINDOW}
    cases = [
        {"student": kind | start, "descent": descent | shared, "rows": path_of(start, descent, x, y)}
        for kind, start in [({}, NEURON), ({"kind": "network", "units": "complex", "width": 2}, NETWORK)]
        for descent in DESCENTS
    ]
    paths = {"torch": torch.__version__, "x": x.tolist(), "y": y.tolist(), "cases": cases}
    (DATA / "torch_paths.json").write_text(json.dumps(paths) + "\n")
