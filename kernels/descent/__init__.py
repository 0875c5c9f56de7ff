"""The descent that every kind of run shares: its rule, its optimizers, its step, and the loop around them.

Begin with `starts.py`, the record that all of them work on. Then read `step.py`, and then `loop.py`, which
joins the step to a source of gradients.
"""
