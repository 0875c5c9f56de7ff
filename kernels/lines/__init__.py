"""The population loss with biases, by integration along lines."""
