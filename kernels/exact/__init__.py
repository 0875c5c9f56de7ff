"""Kernels for the exact loss and its gradient on Gaussian inputs. docs/exact.md has the maths.

This folder has ReLU and zReLU, and `real/` the other activations. Begin with `overlap.py`, on which two
neurons (`neuron_loss.py`) and two networks (`pairs.py`) build. `neuron_sources.py` and `networks.py` offer
those to the descent's loop, and `engine/exact/choice.py` says which of them a run gets.
"""
