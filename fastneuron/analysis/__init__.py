"""What a result says: the fate of each start, and the law by which the loss falls.

Begin at `results.fit_rate`. It takes each run (`sources`, `history`) and the curve to fit (`subjects`), sees
how that ends (`endings`, `fates`), bins it (`curves`), cuts it into stages (`search`, `laws`, `stages`),
picks each start's law (`starts`), and pools the starts into a `Rate` (`pooling`). docs/rates.md states the
method.
"""

from fastneuron.analysis.by_start import errors, hitting_times, start_fates
from fastneuron.analysis.fates import FATES
from fastneuron.analysis.products import overlaps
from fastneuron.analysis.rate import Rate
from fastneuron.analysis.results import fit_rate, fit_stages, fit_starts
from fastneuron.analysis.scaling import Scaling, fit_scaling

__all__ = [
    "FATES",
    "Rate",
    "Scaling",
    "errors",
    "fit_rate",
    "fit_scaling",
    "fit_stages",
    "fit_starts",
    "hitting_times",
    "overlaps",
    "start_fates",
]
