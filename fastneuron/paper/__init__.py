"""The claims of Wu, Zhang, Jiang and Zhou (NeurIPS 2023), measured on the public API alone.

`report.py` runs each section's presets, and the section turns the results into claims and a figure.
"""

import fastneuron.plots  # noqa: F401 (It loads Matplotlib under any backend, so it comes first.)
from fastneuron.paper.report import write_report

__all__ = ["write_report"]
