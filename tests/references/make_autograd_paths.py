"""Writes `data/autograd_paths.json`: descents by `torch.autograd`, for named activations and random formulas.

Only this script needs PyTorch. Run it as `python -m tests.references.make_autograd_paths`.
It uses nothing of fastneuron.
"""

import json

import numpy as np
import torch
from torch.nn import functional

from tests.support.paths import DATA
from tests.support.random_formulas import random_formula

STEPS, DIM, SAMPLES = 100, 2, 70
NAMED = {
    "relu": lambda z, p: functional.relu(z.real),
    "leaky_relu": lambda z, p: functional.prelu(z.real, p),
    "erf": lambda z, p: torch.erf(z.real / 2**0.5),
    "tanh": lambda z, p: torch.tanh(z.real),
    "softplus": lambda z, p: functional.softplus(z.real),
    "gelu": lambda z, p: functional.gelu(z.real),
    "square": lambda z, p: torch.square(z.real),
    "linear": lambda z, p: z,
    "crelu": lambda z, p: torch.complex(functional.relu(z.real), functional.relu(z.imag)),
    "modrelu": lambda z, p: functional.relu(z.abs() + p) * torch.sgn(z),
    "cardioid": lambda z, p: (1 + torch.cos(torch.angle(z))) * z / 2,
    "intensity": lambda z, p: z.abs().square(),
}
# Each case is an activation, whether its units are complex, a width (0 for a neuron) and the labels.
CASES = [
    ("relu", False, 3, "complex"),
    ("leaky_relu", False, 3, "real"),
    ("erf", False, 2, "real"),
    ("tanh", False, 3, "real"),
    ("softplus", False, 0, "real"),
    ("gelu", False, 2, "real"),
    ("square", False, 0, "real"),
    ("linear", True, 0, "complex"),
    ("crelu", True, 2, "complex"),
    ("modrelu", True, 3, "complex"),
    ("cardioid", True, 2, "real"),
    ("intensity", True, 0, "real"),
    (random_formula(0, False), False, 0, "real"),
    (random_formula(1, False), False, 2, "real"),
    (random_formula(2, True), True, 0, "complex"),
    (random_formula(3, True), True, 2, "complex"),
]


def from_text(text):
    def on_tensors(function):
        return lambda *values: function(*(torch.as_tensor(value) for value in values))

    names = {
        name: getattr(torch, name)
        for name in ["sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "conj", "abs"]
    }
    names |= {"max": torch.maximum, "min": torch.minimum, "re": torch.real, "im": lambda v: (v + 0j).imag}
    names = {name: on_tensors(function) for name, function in names.items()}
    return lambda z, p: eval(text, {"__builtins__": {}} | names, {"a": z.real, "z": z, "p": p})


def case_of(number, text, is_complex, width, labels, x, y):
    rng, units, sigma = np.random.default_rng(number), width or 1, NAMED.get(text) or from_text(text)
    has_parameter, parts = text not in NAMED or text in ("leaky_relu", "modrelu"), 1 + (labels == "complex")
    first = {
        "weights": rng.normal(size=(units, 2 * DIM)) / 2,
        "bias": np.tile([0.2, -0.1 * is_complex], (units, 1)),
        "parameter": rng.uniform(-0.6, 0.3, units),
        "output_weights": rng.normal(size=(units, 2)) * [0.5, 0.5 * (parts - 1)] if width else [[1.0, 0.0]],
    }
    tensors = {name: torch.tensor(np.round(value, 3), requires_grad=True) for name, value in first.items()}
    learned = ["weights", "bias", *["parameter"] * has_parameter, *["output_weights"] * bool(width)]
    student = {
        "activation": text,
        "weights": tensors["weights"].ravel().tolist(),
        "bias": first["bias"][0].tolist(),
    }
    if has_parameter:
        student |= {"parameter": tensors["parameter"].tolist(), "learn_parameter": True}
    if width:
        outputs = [f"{re} + {im}j" for re, im in tensors["output_weights"].tolist()]
        student |= {"kind": "network", "width": width, "output_weights": outputs}

    def loss():
        w, b, o = (tensors[name] for name in ("weights", "bias", "output_weights"))
        z = x @ torch.complex(w[:, :DIM], -w[:, DIM:]).T + torch.complex(b[:, 0], -b[:, 1] * is_complex)
        outputs = (sigma(z, tensors["parameter"]) + 0j) @ torch.complex(o[:, 0], o[:, 1] * (parts - 1))
        return torch.view_as_real(outputs - y)[:, :parts].square().sum() / (2 * SAMPLES)

    descent = {"steps": STEPS, "optimizer": "adam" if number % 2 else "gd", "step_size": 0.02}
    optimizer = (torch.optim.Adam if number % 2 else torch.optim.SGD)(
        [tensors[name] for name in learned], 0.02
    )
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    last = {name: tensors[name].tolist() for name in learned} | {"train_loss": loss().item()}
    return {"student": student, "labels": labels, "descent": descent, "last": last}


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    x = np.random.default_rng(100).normal(size=(SAMPLES, 2 * DIM)).round(3)
    y = np.column_stack([np.tanh(x[:, 0] + x[:, 1] * x[:, 2]), np.abs(x[:, 3]) - x[:, 0] / 2]).round(3)
    folded = torch.tensor(x[:, :DIM] + 1j * x[:, DIM:]), torch.tensor(y @ (1, 1j))
    cases = [case_of(number, *case, *folded) for number, case in enumerate(CASES)]
    paths = {"torch": torch.__version__, "x": x.tolist(), "y": y.tolist(), "cases": cases}
    (DATA / "autograd_paths.json").write_text(json.dumps(paths) + "\n")
