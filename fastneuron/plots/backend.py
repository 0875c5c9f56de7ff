"""Importing this imports Matplotlib, whatever backend the environment names.

A job or a subprocess inherits MPLBACKEND from a notebook, and Matplotlib refuses to load where that backend
is not installed. Our figures need none. A valid one stays set, for the user's own figures.
"""

import os
import sys
from contextlib import suppress

if "matplotlib" not in sys.modules and (_backend := os.environ.pop("MPLBACKEND", None)):
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = _backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend
