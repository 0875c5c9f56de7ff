"""The population loss of ReLUs and zReLUs with biases, which has no closed form. It gives no gradient.

A *line* here is a straight line through the space of inputs. The loss is a mean over parallel lines, along
each of which it has a closed integral. Begin with `line_losses` in `integration.py`, which calls the rest in
order: `span.py` finds coordinates for the units, and `geometry.py` the lines' direction.
"""
