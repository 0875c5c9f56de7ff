"""The model in plain NumPy, with complex numbers and angles, sharing no code with the kernels."""

import numpy as np


def fold(vectors):
    real, imaginary = np.split(np.asarray(vectors, float), 2, axis=-1)
    return real + 1j * imaginary


def output(weights, phase, bias, x):
    z = fold(x).conj() @ fold(weights) + complex(*bias)
    return np.where((np.abs(np.angle(z)) <= phase) & (z.real > 0), z.real, 0)


def gradient(weights, phase, bias, x, y, window):
    """The loss and its derivatives by the weights, the phase and the bias."""
    z = fold(x).conj() @ fold(weights) + complex(*bias)
    out = output(weights, phase, bias, x)
    residual = out - y
    h = min(window, phase, np.pi / 2 - phase)
    to_edge = phase - np.abs(np.angle(z))
    off = np.where((z == 0) | (np.cos(to_edge) <= 0), np.inf, np.abs(np.sin(to_edge)))
    kernel = np.select([off < h / 2, off < h], [3 / (2 * h), -1 / (2 * h)]) if h else 0
    edge = residual * kernel * np.cos(phase)
    by_z = residual * (out > 0) + edge * (np.sin(phase) - 1j * np.sign(z.imag) * np.cos(phase))
    by_weights, by_bias = by_z @ fold(x) / len(y), by_z.mean()
    return (
        np.mean(residual**2) / 2,
        np.concatenate([by_weights.real, by_weights.imag]),
        np.mean(edge * np.abs(z) * np.cos(to_edge)),
        np.array([by_bias.real, by_bias.imag]),
    )


def descend(weights, phase, bias, batch_at, steps, step_size, decay=np.inf, fresh=False, power_map=False):
    """Yields (weights, phase, bias, loss) at each step. A bias of None is not learned."""
    weights, learns_bias = np.array(weights, float), bias is not None
    bias = np.array(bias if learns_bias else (0.0, 0.0))
    for t in range(1, steps + 2):
        x, y = batch_at(t - 1)
        eta = min(step_size, decay / t)
        n = len(y) / eta if fresh else len(y)
        window = max(12 / np.sqrt(n), eta * np.cos(phase) ** 2 * max(1, weights @ weights))
        loss, by_weights, by_phase, by_bias = gradient(weights, phase, bias, x, y, window)
        yield weights, phase, bias, loss
        weights, bias = weights - eta * by_weights, bias - eta * by_bias * learns_bias
        if not power_map:
            phase = np.clip(phase - eta * by_phase, 0, np.pi / 2)
        elif (u := (np.pi / 2 - phase) ** 1.5) > 0:
            u = np.clip(u + eta * 2 / 3 * u ** (-1 / 3) * by_phase, 0, (np.pi / 2) ** 1.5)
            phase = max(np.pi / 2 - u ** (2 / 3), 0)
