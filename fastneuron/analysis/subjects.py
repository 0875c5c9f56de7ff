"""What a law is fitted to: a run's loss, one of its errors, or a user's own curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from fastneuron.analysis.curves import Flags, Floats
from fastneuron.analysis.fates import Words, fates_of
from fastneuron.analysis.history import MEAN_LOSS, ROUNDING, History, plain_arrays
from fastneuron.analysis.quantities import error_of
from fastneuron.exceptions import BadInput
from fastneuron.store import Result

if TYPE_CHECKING:
    import xarray

Pair = tuple[Floats, Floats]


@dataclass(frozen=True)
class Subject:
    name: str  # a loss's is "population", "test" or "train"
    run: History
    values: Callable[[slice], Floats]  # of these starts; an error is computed for a few at a time
    lowest: float  # a smaller value is rounding
    fates: Words
    wanted: Flags  # the starts to fit
    pair: Pair | None  # a loss and the training loss, whose difference shows the samples' error
    means: Floats | None = None  # between rows; they stand in where the curve jitters

    @classmethod
    def of_run(cls, run: History, loss: str | None, of: str | None, any_range: bool) -> Self:
        """With `any_range`, the user has chosen the steps, and need not wait for starts to converge."""
        name, fates = run.loss_name(loss), fates_of(run)
        hopeful = ["converged", *["undecided"] * any_range, "stalled"]
        wanted = fates == next((fate for fate in hopeful if fate in fates), "converged")
        pair = sampling_pair(run, name)
        if of is not None:
            error_of(run, of, slice(0))
            lowest = ROUNDING * (run.teacher_norm or 1 if of in ("norm", "bias") else 1)
            return cls(of, run, lambda starts: error_of(run, of, starts), lowest, fates, wanted, pair)
        means = run[MEAN_LOSS] if name == "population" and MEAN_LOSS in run else None
        return cls(name, run, run.loss(name).__getitem__, run.rounding(name), fates, wanted, pair, means)

    @classmethod
    def of_array(cls, array: "xarray.DataArray") -> Self:
        """It is judged as a loss without a teacher, unless it has the coordinates that `errors` gives."""
        if "step" not in array.coords or not set(array.dims) <= {"repeat", "step"}:
            raise BadInput(
                f"a curve needs the coordinate `step`, and may have `repeat`; this has {array.dims}"
            )
        if array.dtype.kind not in "fiu" or (array < 0).any():
            raise BadInput("a curve must hold real numbers that are not negative")
        arrays = plain_arrays(array.astype(float).to_dataset(name="curve"))
        values = arrays["curve"]
        known = {name: arrays[name] for name in ("step", "repeat") if name in arrays}
        run = History(Result({}, known | {"train_loss": values}))
        fates = np.atleast_1d(arrays["fate"]).astype(str) if "fate" in arrays else fates_of(run)
        wanted = np.isin(fates, ["converged"] if "fate" in arrays else ["converged", "undecided"])
        pair = (arrays["loss"], arrays["sampled_loss"]) if {"loss", "sampled_loss"} <= set(arrays) else None
        lowest = ROUNDING * np.fmin.reduce(np.fmax.reduce(values, axis=1))
        name = str(array.name or "curve").removesuffix("_loss")
        return cls(
            name, run, values.__getitem__, lowest, fates, wanted if wanted.any() else fates == "stalled", pair
        )

    @property
    def averaged(self) -> Flags:
        """The starts whose means are used."""
        return self.wanted & (self.means is not None) & self.run.jittering

    @property
    def middles(self) -> Floats:
        """The steps to which the means belong."""
        steps = self.run.steps
        return np.append(steps[0], (steps[:-1] + 1 + steps[1:]) / 2)


def sampling_pair(run: History, name: str) -> Pair | None:
    """The batches' errors average out over the steps, so there only a test set's own error is left."""
    other = run.loss_name() if name == "train" else name
    if other == "train" or "train" not in run.losses:
        return None
    if run.spec and run.has_batches and (name != "test" or run.spec.data.noise):
        return None
    return run.loss(other), run.loss("train")
