"""The gradient on a few samples a step, where a pass with one sample in each lane would leave most lanes
empty.

`queues.py` says where each step's samples lie. One of three *layouts* then fills the lanes: `along.py` with
one start's weights, `single.py` likewise for a batch of one, and `across.py` with a start each. All three add
in the same order, so the choice among them changes no bit. `engine/batches/` makes that choice.
"""
