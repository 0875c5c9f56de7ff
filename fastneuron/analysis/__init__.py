"""What a result says: the fate of each start, and the law by which the loss falls. See docs/rates.md."""

from fastneuron.analysis.fates import FATES
from fastneuron.analysis.rate import Rate
from fastneuron.analysis.results import errors, fit_rate, fit_stages, fit_starts, hitting_times, start_fates

__all__ = ["FATES", "Rate", "errors", "fit_rate", "fit_stages", "fit_starts", "hitting_times", "start_fates"]
