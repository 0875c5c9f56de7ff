"""Descent on a few samples a step, where a pass with one sample in each lane would leave most lanes empty."""
