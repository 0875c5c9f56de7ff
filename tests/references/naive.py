"""The model in plain NumPy, with complex numbers and angles, sharing no code with the kernels."""

import math

import numpy as np


def fold(vectors):
    """Complex numbers from their real parts followed by their imaginary parts."""
    real, imaginary = np.split(np.asarray(vectors, float), 2, axis=-1)
    return real + 1j * imaginary


def output(weights, phase, bias, x):
    z = (fold(x).conj() * fold(weights)).sum(axis=1) + complex(*bias)
    return np.where((np.abs(np.angle(z)) <= phase) & (z.real > 0), z.real, 0)


def gradient(weights, phase, bias, x, y, window):
    """The loss and its derivatives by the weights, the phase and the bias."""
    z = (fold(x).conj() * fold(weights)).sum(axis=1) + complex(*bias)
    out = output(weights, phase, bias, x)
    residual = out - y
    h = min(window, phase, np.pi / 2 - phase)
    to_edge = phase - np.abs(np.angle(z))
    off = np.where((z == 0) | (np.cos(to_edge) <= 0), np.inf, np.abs(np.sin(to_edge)))
    kernel = np.select([off < h / 2, off < h], [3 / (2 * h), -1 / (2 * h)]) if h else 0
    edge = residual * kernel * np.cos(phase)
    by_z = residual * (out > 0) + edge * (np.sin(phase) - 1j * np.sign(z.imag) * np.cos(phase))
    by_weights, by_bias = (by_z[:, None] * fold(x)).mean(axis=0), by_z.mean()
    return (
        np.mean(residual**2) / 2,
        np.concatenate([by_weights.real, by_weights.imag]),
        np.mean(edge * np.abs(z) * np.cos(to_edge)),
        np.array([by_bias.real, by_bias.imag]),
    )


def as_units(arrays, prefix=""):
    """A neuron's or a network's named arrays, as all four with a first axis over units."""
    weights = np.atleast_2d(arrays[prefix + "weights"])
    width = len(weights)
    bias = np.reshape(arrays.get(prefix + "bias", np.zeros(width)), (width, -1))
    return {
        "weights": weights,
        "phase": np.zeros(width) + arrays.get(prefix + "phase", np.pi / 2),
        "bias": np.pad(bias, ((0, 0), (0, 2 - bias.shape[1]))),
        "output_weights": np.zeros(width) + arrays.get(prefix + "output_weights", 1),
    }


def unit_outputs(units, x):
    each = zip(units["weights"], units["phase"], units["bias"], strict=True)
    return np.array([output(*unit, x) for unit in each])


def network_output(units, x):
    return units["output_weights"] @ unit_outputs(units, x)


def network_gradient(units, x, y, windows):
    """The loss and the slopes. Each unit is a neuron whose labels leave it the residual o·res."""
    hidden, outputs = unit_outputs(units, x), units["output_weights"]
    residual = outputs @ hidden - y
    each = [
        gradient(units["weights"][j], units["phase"][j], units["bias"][j], x, hidden[j] - o * residual, h)[1:]
        for j, (o, h) in enumerate(zip(outputs, np.broadcast_to(windows, len(outputs)), strict=True))
    ]
    slopes = dict(zip(("weights", "phase", "bias"), map(np.array, zip(*each, strict=True)), strict=True))
    return np.mean(residual**2) / 2, slopes | {"output_weights": hidden @ residual / len(y)}


def factor(schedule, t):
    """A schedule's value at t. The tests write their schedules so that Python can evaluate them."""
    return eval(schedule or "1", vars(math) | {"t": t})


def step_size(descent, t):
    decayed = (descent.decay or np.inf) / t**descent.decay_power
    return min(descent.step_size, decayed) * factor(descent.schedule, t)


def windows(spec, units, t):
    """The units' edge windows for update t, before they are narrowed to fit the sector."""
    data, descent, eta = spec.data, spec.descent, step_size(spec.descent, t)
    if descent.edge_window != "auto":
        return descent.edge_window
    gain = 1 / (1 - descent.momentum) if descent.optimizer in ("momentum", "nesterov") else 1
    per_sample = eta * gain / data.samples if data.mode == "fresh" else 1 / data.samples
    if spec.mini_batch:
        per_sample = max(per_sample, eta * gain / data.batch)
    strength = np.sum((units["output_weights"][:, None] * units["weights"]) ** 2)
    stiffness = np.maximum(units["output_weights"] ** 2, max(1, descent.phase_speed * strength))
    return np.maximum(12 * np.sqrt(per_sample), eta * np.cos(units["phase"]) ** 2 * stiffness)


def direction(descent, t, slope, kept):
    """What update t subtracts from one array, in step sizes. `kept` holds its moments from step to step."""
    match descent.optimizer:
        case "gd":
            return slope
        case "momentum" | "nesterov":
            velocity = kept["velocity"] = descent.momentum * kept.get("velocity", 0) + slope
            return velocity if descent.optimizer == "momentum" else slope + descent.momentum * velocity
        case "adam" | "adamw":
            first, second = descent.betas
            mean = kept["mean"] = first * kept.get("mean", 0) + (1 - first) * slope
            square = kept["square"] = second * kept.get("square", 0) + (1 - second) * slope**2
            return mean / (1 - first**t) / (np.sqrt(square / (1 - second**t)) + descent.epsilon)
    raise NotImplementedError(f"{descent.optimizer} needs a case here, and its gain in `windows` if not 1")


def descend(spec, units, gradient_at):
    """Yields the units and the loss at each step. `gradient_at(units, t)` serves update t."""
    student, descent, units = spec.student, spec.descent, dict(units)
    kept = {name: {} for name in units}
    learned = {"weights": True, "phase": student.activation_used.has_edges, "bias": student.bias is not False}
    learned["output_weights"] = student.kind == "network" and student.learn_outputs
    learned["parameter"] = student.learn_parameter
    for t in range(1, descent.steps + 2):
        loss, slopes = gradient_at(units, t)
        yield dict(units), loss
        for name in filter(learned.get, learned):
            old, slope, eta = units[name], slopes[name], step_size(descent, t)
            if name != "phase":
                pull = descent.weight_decay * old * ("weights" in name)
                old, slope = (
                    (old - eta * pull, slope) if descent.optimizer == "adamw" else (old, slope + pull)
                )
                units[name] = old - eta * direction(descent, t, slope, kept[name])
            elif descent.phase_map == "power":
                u = (np.pi / 2 - old) ** 1.5
                slope = np.divide(-2 / 3 * slope, np.cbrt(u), np.zeros_like(u), where=u > 0)
                u = u - eta * descent.phase_speed * direction(descent, t, slope, kept[name])
                units[name] = np.maximum(np.pi / 2 - np.maximum(u, 0) ** (2 / 3), 0)
            else:
                moved = old - eta * descent.phase_speed * direction(descent, t, slope, kept[name])
                units[name] = np.clip(moved, 0, np.pi / 2)
