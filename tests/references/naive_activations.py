"""A few activations with slopes worked out by hand, for real or complex labels.

Each gives σ(z) and, for the residual r, the loss's slopes ∂/∂Re z + i·∂/∂Im z and ∂/∂p.
"""

import numpy as np

from tests.references import naive


def leaky_relu(z, p, r, window):
    gain = np.where(z.real > 0, 1, p)
    return gain * z.real, gain * r.real, np.minimum(z.real, 0) * r.real


def tanh(z, p, r, window):
    return np.tanh(z.real), r.real / np.cosh(z.real) ** 2, 0 * r.real


def modrelu(z, p, r, window):
    size, turn = np.abs(z), np.exp(1j * np.angle(z))
    is_open, turned = (size + p > 0) & (size > 0), r / turn
    by_z = turn * (turned.real + 1j * turned.imag * (size + p) / np.where(is_open, size, 1))
    return is_open * (size + p) * turn, is_open * by_z, is_open * turned.real


def zrelu(z, phase, r, window):
    """With complex labels. The loss jumps by Re(conj(r)·z) where an edge passes a sample."""
    to_edge, h = phase - np.abs(np.angle(z)), np.minimum(np.minimum(window, phase), np.pi / 4)
    off = np.where((z == 0) | (np.cos(to_edge) <= 0), np.inf, np.abs(np.sin(to_edge)))
    with np.errstate(divide="ignore"):
        kernel = np.select([off < h / 2, off < h], [3 / (2 * h), -1 / (2 * h)])
    side, gate = np.sign(z.imag), (to_edge >= 0) & (z.real > 0)
    edge = kernel * (r.conj() * (np.cos(phase) + 1j * side * np.sin(phase))).real
    by_z = gate * r + edge * (np.sin(phase) - 1j * side * np.cos(phase))
    return gate * z, by_z, edge * np.abs(z) * np.cos(to_edge)


def pairs(numbers):
    return np.stack([numbers.real, numbers.imag], axis=-1)


def as_units(arrays, prefix=""):
    """As `naive.as_units`, with a parameter, and with output weights as pairs."""
    units = naive.as_units({name: value for name, value in arrays.items() if "output" not in name}, prefix)
    outputs = np.reshape(arrays.get(prefix + "output_weights", 1.0), (len(units["phase"]), -1))
    units["output_weights"] = np.pad(outputs, ((0, 0), (0, 2 - outputs.shape[1])))
    return units | {"parameter": 0 * units["phase"] + arrays.get(prefix + "parameter", 0)}


def output(name, units, x, complex_labels):
    total = _on_samples(name, units, x, np.zeros(1), 0)[0] @ (units["output_weights"] @ (1, 1j))
    return total if complex_labels else total.real


def _on_samples(name, units, x, r, windows):
    z = naive.fold(x) @ naive.fold(units["weights"]).conj().T + units["bias"] @ (1, -1j)
    return globals()[name](z, units["phase" if name == "zrelu" else "parameter"], r + 0j, windows)


def gradient(name, units, x, y, windows):
    """The loss and the slopes."""
    residual = output(name, units, x, np.iscomplexobj(y)) - y
    r = residual[:, None] * (units["output_weights"] @ (1, -1j))
    hidden, by_z, by_parameter = _on_samples(name, units, x, r, windows)
    by_weights = by_z.conj().T @ naive.fold(x) / len(y)
    return np.mean(np.abs(residual) ** 2) / 2, {
        "weights": np.hstack([by_weights.real, by_weights.imag]),
        "bias": pairs(by_z.conj().mean(axis=0)),
        "phase" if name == "zrelu" else "parameter": by_parameter.mean(axis=0),
        "output_weights": pairs(residual @ hidden.conj() / len(y)) * [1, np.iscomplexobj(y)],
    }
