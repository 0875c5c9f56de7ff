"""The exact loss and gradient for Gaussian inputs, and descent on them. This sets up `kernels/exact/`.

Begin with `choice.py`, which lists the evaluators and chooses among them. `gradients.py` is their common
interface, `methods.py` makes one, and `source.py` descends with it.
"""
