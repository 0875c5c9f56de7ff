"""A spec's descent as the kernels take it."""

import math

from fastneuron.kernels.rule import AUTOMATIC, Rule
from fastneuron.spec import Spec


def rule_of(spec: Spec) -> Rule:
    descent = spec.descent
    return Rule(
        step_size=float(descent.step_size),
        decay=float(descent.decay or math.inf),
        edge_window=AUTOMATIC if descent.edge_window == "auto" else float(descent.edge_window),
        samples=spec.data.samples,
        fresh=spec.data.mode == "fresh",
        learns_bias=spec.student.bias is not False,
        power_map=descent.phase_map == "power",
    )
