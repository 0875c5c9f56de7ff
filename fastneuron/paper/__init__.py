"""The claims of Wu, Zhang, Jiang and Zhou (NeurIPS 2023), measured. See docs/paper.md."""

from fastneuron.paper.report import write_report

__all__ = ["write_report"]
