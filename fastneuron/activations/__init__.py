"""What each activation is. The engine, the spec and the analysis ask here, and test for no name."""

from fastneuron.activations.activation import RELU, ZRELU, Activation

__all__ = ["RELU", "ZRELU", "Activation"]
