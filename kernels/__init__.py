"""All compiled code. Arrays and numbers go in and out; nothing here imports the rest of fastneuron.

Begin with `descent/step.py` and `descent/loop.py`, which every run goes through. They are written in the
lanes and structs of `simd/` and the formulas of `maths/`. Most other packages give a loss and its gradient.
"""
