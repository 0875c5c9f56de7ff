"""The loss between two arrays of units, by routes that share nothing with the integration along lines."""

import itertools
import math

import numpy as np

from tests.references.exact_reference import HALF_PI


def _signed(student, teacher):
    units = np.vstack([student, teacher])
    units[len(student) :, -1] *= -1
    return units


def closed_form_of_real_units(student, teacher):
    """The loss between ReLUs without biases, by the arc-cosine kernel, in float64."""
    units = _signed(student, teacher)
    norms = np.linalg.norm(units[:, :-4], axis=1)
    angles = np.arccos(np.clip(units[:, :-4] @ units[:, :-4].T / np.outer(norms, norms), -1, 1))
    gains = units[:, -1] * norms
    return gains @ (np.sin(angles) + (math.pi - angles) * np.cos(angles)) @ gains / (4 * math.pi)


def _residuals(units, inputs):
    dim = inputs.shape[1] // 2
    weights, folded = (array[:, :dim] + 1j * array[:, dim : 2 * dim] for array in (units, inputs))
    z = folded.conj() @ weights.T + units[:, -4] + 1j * units[:, -3]
    return np.where(np.abs(np.angle(z)) <= units[:, -2], z.real, 0) @ units[:, -1]


def monte_carlo(student, teacher, samples, rng):
    """The mean loss over random inputs, and its standard error."""
    units = _signed(student, teacher)
    draws = (rng.normal(size=(10_000, units.shape[1] - 4)) for _ in range(samples // 10_000))
    losses = np.concatenate([_residuals(units, inputs) ** 2 / 2 for inputs in draws])
    return losses.mean(), losses.std() / math.sqrt(len(losses))


def _gauss_between(cuts, reach=12):
    """Nodes and weights for a standard normal, by Gauss's rule between the cuts and the whole numbers."""
    cuts = np.unique(np.clip([*cuts, *range(-reach, reach + 1)], -reach, reach))
    nodes, weights = np.polynomial.legendre.leggauss(5)
    halves = np.diff(cuts)[:, None] / 2
    places = (cuts[:-1, None] + halves * (1 + nodes)).ravel()
    return places, (halves * weights).ravel() * np.exp(-(places**2) / 2) / math.sqrt(2 * math.pi)


def quadrature_in_the_plane(student, teacher):
    """For d = 1: Gauss rules in both coordinates, cut at every edge and wherever two edges cross."""
    units, edges = _signed(student, teacher), []
    for w_re, w_im, b_re, b_im, phase, _ in units:
        sine, cosine = math.sin(phase), math.sin(HALF_PI - phase)
        for side in {cosine, -cosine} if w_re or w_im else ():
            edges.append(sine * np.array([w_re, w_im, b_re]) + side * np.array([w_im, -w_re, b_im]))
    crossings = [np.cross(*pair) for pair in itertools.combinations(edges, 2)]
    corners = [x / scale for x, _, scale in crossings if scale]
    corners += [-(q * y + r) / p for p, q, r in edges if p for y in (-6, -3, -1, 1, 3, 6)]  # for steep edges
    loss = 0
    for x, weight in zip(*_gauss_between(corners), strict=True):
        ys, weights = _gauss_between([-(p * x + r) / q for p, q, r in edges if q])
        loss += weight * weights @ _residuals(units, np.column_stack([np.full_like(ys, x), ys])) ** 2 / 2
    return loss
