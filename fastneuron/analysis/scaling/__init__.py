"""How a quantity grows or falls with a swept key. docs/scaling.md states the method.

`measures` bounds the quantity for each start, `arranging` sorts the runs by setting and by the key's value,
`resampling` gives the intervals, and `fitting` makes a `Scaling` of them.
"""

from fastneuron.analysis.scaling.fitting import fit_scaling
from fastneuron.analysis.scaling.law import Scaling

__all__ = ["Scaling", "fit_scaling"]
