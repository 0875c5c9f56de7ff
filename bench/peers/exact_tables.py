"""What the peers' exact losses can work out before the first step, in NumPy.

A series gets the fewest terms and nodes whose error in the gradient cannot add up to the check's tolerance.
"""

import math
from dataclasses import replace

import numpy as np

from bench.peers import exact_activations
from bench.peers.case import TOLERANCE, Case, Floats, Units, distance
from bench.peers.exact_activations import ramp_factors, series_terms, values_and_slopes
from bench.peers.library import Form
from bench.peers.problem import Constants, Problem
from bench.peers.with_numpy import NumPy
from bench.runner import BenchFailure
from fastneuron.activations.exact import NO_PARITY, ODD, Method, erf_factors
from fastneuron.spec.facts import input_scales

_MOST_ORDERS = 2048
_LAST_NODES = (7.5, 9.0, 12.0)
_JUDGED_STARTS = 4  # Those with the longest weights need the most terms.


def scaled(case: Case, units: Units) -> Units:
    """In the exact loss's layout, with the weights times the inputs' scales."""
    return Units(*(part.T for part in units._replace(weights=units.weights * input_scales(case.spec))))


def tables_for(case: Case, problem: Problem) -> tuple[Problem, tuple[Floats, ...]]:
    """The problem with the length of its series, and what `Constants.exact` holds."""
    if not problem.exact:
        return problem, ()
    teacher = scaled(case, case.teacher)
    norms = np.linalg.norm(teacher.weights, axis=0, keepdims=True)
    match problem.exact.method:
        case Method.SECTORS:
            return problem, (
                teacher.parameter,
                np.sin(teacher.parameter),
                np.sin(math.pi / 2 - teacher.parameter),
            )
        case Method.RAMPS:
            (factors,) = ramp_factors(NumPy("cpu"), problem.teacher, teacher.parameter)
            is_other = 1 - np.eye(problem.width, problem.width + norms.size)[None, :, :, None]
            return problem, (
                teacher.weights / norms,
                *(-teacher.outputs * norms * f for f in factors),
                is_other,
            )
        case Method.ARCSINES:
            (outer, inner), (own_outer, own_inner) = (
                erf_factors(case.spec.teacher.activation_used),
                problem.exact.erf_factors,
            )
            factors = -teacher.outputs * outer / own_outer * np.sign(inner * own_inner)
            return problem, (teacher.weights / np.sqrt(0.5 / inner**2 + norms**2), factors)
    tables = _shortest_series(case, problem, teacher, norms)
    return replace(problem, terms=len(tables[-1])), tables


def _quadrature(parity: int, orders: int, last_node: float) -> tuple[Floats, ...]:
    """The trapezoid rule for the orders under this one: its nodes, two tables and two factors for each order.

    The tables turn σ' into q_k, up to two orders further, and any function into its c_k. The factors turn
    the q two orders on and one order on into the slopes of c_k in the norm and in the bias.
    """
    spacing = 2 * math.pi / (2 * math.sqrt(orders) + 4)
    nodes = np.arange(spacing / 2, last_node, spacing)
    nodes = nodes if parity else np.concatenate([-nodes, nodes])
    rows = [0 * nodes, (1 + abs(parity)) * spacing * np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi)]
    for k in range(orders + 1):
        rows.append((nodes * rows[-1] - math.sqrt(k) * rows[-2]) / math.sqrt(k + 1))
    table, used, further = np.array(rows[1:]), _orders(parity, orders), _orders(parity, orders + 2)
    further, k = further[further > 0], used[:, None, None]
    of_slopes = table[further - 1] / np.sqrt(further)[:, None]
    return nodes[:, None, None], of_slopes, table[used], np.sqrt((k + 1.0) * (k + 2)), np.sqrt(k + 1.0)


def _orders(parity: int, end: int) -> np.ndarray:
    return np.arange(int(parity == ODD), end, 2 if parity else 1)


def _shortest_series(case: Case, problem: Problem, teacher: Units, norms: Floats) -> tuple[Floats, ...]:
    library, parity = NumPy("cpu"), problem.exact.parity
    fine = _quadrature(NO_PARITY, _MOST_ORDERS, _LAST_NODES[-1])
    places = fine[0] * norms + teacher.bias[:1]
    taught = values_and_slopes(library, problem.teacher, teacher.parameter, places)
    teacher_terms = -teacher.outputs * norms * series_terms(library, NO_PARITY, fine, norms, *taught)
    judged, descent = _judged(case, max(norms.max(), case.longest)), case.spec.descent
    # Adam divides by the slope's size, which may be small.
    reach = case.steps * descent.step_size * (descent.gain if problem.optimizer.follows_slope else 100)
    allowed = 0.4 * TOLERANCE / max(reach, 2)

    def series(orders: int, last_node: float) -> tuple[Floats, ...]:
        return (
            *_quadrature(parity, orders, last_node),
            teacher.weights / norms,
            teacher_terms[_orders(parity, orders)],
        )

    def slopes(tables: tuple[Floats, ...]) -> list[Floats]:
        return exact_activations.slopes(
            library, Form(sums="unrolled"), problem, Constants(None, None, tables), judged
        )

    orders, exact = 4, slopes(series(_MOST_ORDERS, _LAST_NODES[-1]))
    while orders < 0.8 * _MOST_ORDERS:
        for last_node in _LAST_NODES:
            if distance(slopes(tables := series(orders, last_node)), exact) < allowed:
                return tables
        orders += 4 * (1 + orders // 48)
    raise BenchFailure(f"the peers' series is not accurate enough with {orders:,} terms")


def _judged(case: Case, longest_norm: float) -> Units:
    """Some starts before and after the check, and at the longest norm to which a descent comes."""
    ends = zip(scaled(case, case.start), scaled(case, case.end), strict=True)
    units = Units(*(np.concatenate(parts, 2) for parts in ends))
    norms = np.linalg.norm(units.weights, axis=0, keepdims=True)
    longest = np.argsort(norms.max((0, 1)))[-2 * _JUDGED_STARTS :]
    grown = units._replace(weights=units.weights * longest_norm / norms)
    return Units(
        *(np.concatenate([a[..., longest], b[..., longest]], 2) for a, b in zip(units, grown, strict=True))
    )
