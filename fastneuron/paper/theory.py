"""What is predicted, for a teacher whose weights have length 1. The fits never see any of it."""

import math

from fastneuron.paper.claims import Claim, around, exponent_of
from fastneuron.paper.experiment import Experiment

CUBIC_CONSTANT = math.pi**2 / 3  # the limit of loss·(step_size·t)³ for a complex student of a real teacher
ROUNDING = 1e-13  # A smaller loss may be rounding.
TOLERANCE = 0.05  # of an exponent or a constant, as a share
OSCILLATING_TOLERANCE = 0.1

PAIRS = {
    "real-real": "real student, real teacher",
    "complex-real": "complex student, real teacher",
    "complex-complex": "complex student, complex teacher",
    "real-complex": "real student, complex teacher",
}


def rate_claim(pair: str, cell: Experiment, subject: str, source: str) -> Claim:
    """The claim that a cell follows the law predicted for its pair, which is one of the first three PAIRS."""
    law, exponent, predicted, tolerance = {
        "real-real": (
            "exponential",
            2 * math.log(1 - cell.setting("descent.step_size") / 2),
            "a linear rate; ours: 2·ln(1 − η/2) a step",
            TOLERANCE,
        ),
        "complex-real": ("power", -3, "t⁻³", TOLERANCE),
        "complex-complex": ("power", -1, "t⁻¹ under the vanishing step", OSCILLATING_TOLERANCE),
    }[pair]
    return Claim(subject, source, predicted, exponent_of(cell.rate, law), around(exponent, tolerance))


def network_bound(teacher_phase: float) -> float:
    """A lower bound on the loss of any ReLU network without biases, on a zReLU teacher of this phase.

    It holds since such a network's odd part is linear.
    """
    share = (2 * teacher_phase + math.sin(2 * teacher_phase)) / math.pi
    return share * (1 - share) / 8
