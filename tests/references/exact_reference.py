"""The exact loss by routes that share nothing with the kernels."""

import math
from itertools import combinations_with_replacement

import mpmath as mp
import numpy as np

HALF_PI = math.pi / 2
DIGITS = 60


def turned(weights, angle):
    """The weights times e^(i·angle)."""
    dim = len(weights) // 2
    result = (weights[:dim] + 1j * weights[dim:]) * np.exp(1j * angle)
    return np.concatenate([result.real, result.imag])


def _exact_phase(phase):
    """The float nearest to π/2 stands for π/2."""
    return mp.pi / 2 if phase in (None, HALF_PI) else mp.mpf(phase)


def _power(phase):
    """s(ψ), which is 2π·E[f²] for weights of length 1."""
    return 2 * phase + mp.sin(2 * phase)


def _planar_overlap(angle, phase, other):
    """E[f·y] for unit weights at d = 1: the integral of cos(t)·cos(t − angle)/π over both sectors."""
    low, high = max(-phase, angle - other), min(phase, angle + other)
    if low >= high:
        return mp.mpf(0)
    ends = [t * mp.cos(angle) / 2 + mp.sin(2 * t - angle) / 4 for t in (low, high)]
    return (ends[1] - ends[0]) / mp.pi


def _corner_overlap(correlation, angle, phase, other):
    """E[f·y] for unit weights whose product is correlation·e^(i·angle), as the corner sum in polar form.

    The kernels do not use that form.
    """
    result = 0
    for first in (1, -1):
        for second in (1, -1):
            alpha, beta = first * phase, second * other
            x = alpha - beta - angle
            u, p = correlation * mp.cos(x), correlation * mp.sin(x)
            q, a = mp.sqrt(1 - u * u), mp.acos(-u)
            g0 = u * (a * a - x * x) / 2 + q * a + p * x
            g1 = p * (x * x - a * a) / 2
            g2 = u * (x * x - a * a) / 2 + p * (x + p * a / q)
            sines, cosines = mp.sin(alpha) * mp.sin(beta), mp.cos(alpha) * mp.cos(beta)
            result += first * second * (sines * g0 + mp.sin(beta - alpha) * g1 - cosines * g2)
    return result / (4 * mp.pi**2)


def _loss(weights, phase, teacher, teacher_phase):
    """½·E[(f − y)²] between two neurons, from their weights and phases."""
    dim = len(weights) // 2
    w, v = ([mp.mpc(vector[k], vector[dim + k]) for k in range(dim)] for vector in (weights, teacher))
    norms = mp.norm(w) * mp.norm(v)
    own = (mp.norm(w) ** 2 * _power(phase) + mp.norm(v) ** 2 * _power(teacher_phase)) / (4 * mp.pi)
    if norms == 0:
        return own
    product = mp.fdot(w, v, conjugate=True) / norms
    if 1 - abs(product) < mp.mpf(10) ** (10 - DIGITS):
        return own - norms * _planar_overlap(abs(mp.arg(product)), phase, teacher_phase)
    return own - norms * _corner_overlap(abs(product), mp.arg(product), phase, teacher_phase)


@mp.workdps(DIGITS)
def exact_loss(student, teacher):
    phases = _exact_phase(student.phase), _exact_phase(teacher.phase)
    return float(_loss(student.weights, phases[0], teacher.weights, phases[1]))


@mp.workdps(DIGITS)
def exact_slopes(student, teacher):
    """A neuron's slopes by its weights and then its phase, from central differences at full precision."""
    point, step = [*map(mp.mpf, student.weights), _exact_phase(student.phase)], mp.mpf("1e-20")

    def moved(k, by):
        *weights, phase = (value + by * (j == k) for j, value in enumerate(point))
        return _loss(weights, phase, teacher.weights, _exact_phase(teacher.phase))

    return np.array([float((moved(k, step) - moved(k, -step)) / (2 * step)) for k in range(len(point))])


def _units(point):
    """Each unit of a point without biases, as its weights, phase and output weight."""
    return [[*map(mp.mpf, row[:-4]), _exact_phase(row[-2]), mp.mpf(row[-1])] for row in point]


def _product(first, second):
    """E[o·f·o'·f'] of two units."""
    (*w, phase, output), (*v, other, taught) = first, second
    own = (mp.fdot(w, w) * _power(phase) + mp.fdot(v, v) * _power(other)) / (4 * mp.pi)
    return output * taught * (own - _loss(w, phase, v, other))


def _signed_units(student, teacher):
    return _units(student) + [[*unit[:-1], -unit[-1]] for unit in _units(teacher)]


@mp.workdps(DIGITS)
def exact_network_loss(student, teacher):
    """The loss between two points without biases, as a sum over pairs of units."""
    units = _signed_units(student, teacher)
    pairs = combinations_with_replacement(units, 2)
    return float(mp.fsum(_product(a, b) / (2 if a is b else 1) for a, b in pairs))


@mp.workdps(DIGITS)
def exact_unit_slope(student, teacher, unit, direction):
    """The slope of that loss along a direction in one unit's weights, phase and output weight.

    At a kink it is the mean of the two sides.
    """
    others, step = _signed_units(student, teacher), mp.mpf("1e-18")
    own = others.pop(unit)

    def share(by):
        moved = [value + by * part for value, part in zip(own, direction, strict=True)]
        return _product(moved, moved) / 2 + mp.fsum(_product(moved, other) for other in others)

    return float((share(step) - share(-step)) / (2 * step))
