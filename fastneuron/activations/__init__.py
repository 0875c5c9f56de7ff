"""What each activation is. The engine, the spec and the analysis ask here, and test for no name.

Begin with `activation.py` for the questions, `formula.py` for how a formula answers them, and `names.py` for
the activations that have a name.
"""

from fastneuron.activations.activation import Activation
from fastneuron.activations.formula import Formula
from fastneuron.activations.names import NAMED, RELU, ZRELU, activation_of, checked_text

__all__ = ["NAMED", "RELU", "ZRELU", "Activation", "Formula", "activation_of", "checked_text"]
