"""The operations of a program, on NumPy arrays. `kernels/maths/operations.py` has the compiled ones."""

import numpy as np

from fastneuron.arrays import Floats
from fastneuron.kernels.program import SHORT_OF_WHOLE, Operations


def _erf(x: Floats, _decay: Floats) -> Floats:
    from scipy.special import erf  # It is slow to import, and few formulas need it.

    return erf(x)


OPERATIONS: Operations = {
    "add": np.add,
    "multiply": np.multiply,
    "negate": np.negative,
    "abs": np.abs,
    "pick": lambda left, right, if_above, if_not: np.where(left > right, if_above, if_not),
    # Both give 0 at 0, so that z/abs(z) and the slope of abs(a)**1.5 are 0 there.
    "reciprocal": lambda x: np.where(x == 0, 0.0, np.divide(1.0, x)),
    "power": lambda base, exponent: np.where(base == 0, 0.0, np.exp(exponent * np.log(base))),
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "softplus": lambda x: np.logaddexp(x, 0.0),
    "floor": lambda x: np.floor(x * np.where(x < 0, 1 - SHORT_OF_WHOLE, 1 + SHORT_OF_WHOLE)),
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": _erf,  # It also takes expm1(−x²), which the compiled one shares with its slope.
}
CHEAP = frozenset({"add", "multiply", "negate", "abs", "pick"})  # Each takes one or two instructions.
PARTIAL = frozenset({"reciprocal", "power", "sqrt", "log"})  # These are singular where their argument is 0.
