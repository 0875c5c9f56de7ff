"""The exact loss between real units whose activations are formulas."""
