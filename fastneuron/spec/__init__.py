"""What a run is to compute: read from TOML or a dict, checked, and completed with its defaults.

Begin with `tables.py`, which declares the keys, and then `resolved.py`, which takes them through the rest:
`source.py` reads them, `rules.py` checks them against each other, and `choices.py` picks the open defaults.
"""

from fastneuron.spec.resolved import Spec, load_spec
from fastneuron.spec.source import Overrides, SpecSource
from fastneuron.spec.tables import KEYS, Kind

__all__ = ["KEYS", "Kind", "Overrides", "Spec", "SpecSource", "load_spec"]
