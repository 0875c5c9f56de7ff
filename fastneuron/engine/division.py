"""Whether ranks divide a run's samples or its starts. The result has the same bits either way."""

from fastneuron.engine.draws import Purpose
from fastneuron.engine.memory import Budget
from fastneuron.engine.ranks import Ranks
from fastneuron.engine.sampled.samples import Samples
from fastneuron.engine.sampled.workspace import Workspace
from fastneuron.spec import Spec

_LEAST_PRODUCTS = 2**20  # of a pass that outweighs its messages
_SMALL_BYTES = 2**28  # of a data set that every rank may as well hold


def divides_samples(spec: Spec, ranks: Ranks, budget: Budget) -> bool:
    """Starts need no messages, and their short lists are stepped only once. So they go first, if they can."""
    if ranks.size == 1 or spec.data.mode == "population" or spec.mini_batch:
        return False
    whole = Workspace.bare(spec, Samples.of(spec, Purpose.TRAINING))
    if whole.chunks == 1 or whole.count * whole.model.size < _LEAST_PRODUCTS:
        return False
    is_small = spec.data.mode == "fresh" or whole.samples.nbytes <= min(_SMALL_BYTES, budget.left // 4)
    return spec.repeats < ranks.size or not is_small


def own_tiles(spec: Spec, ranks: Ranks) -> range:
    """Of the training samples, where these ranks divide them."""
    whole = Workspace.bare(spec, Samples.of(spec, Purpose.TRAINING))
    return whole.samples.tiles_of(ranks.share(whole.chunks), whole.chunks)
