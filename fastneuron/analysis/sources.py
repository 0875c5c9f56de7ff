"""The runs in whatever a user passes: a path, a loaded run or sweep, or a curve of their own."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastneuron.analysis.history import History
from fastneuron.analysis.judging import judge_together
from fastneuron.analysis.request import Request
from fastneuron.analysis.subjects import Subject
from fastneuron.arguments import checked_path
from fastneuron.exceptions import BadInput
from fastneuron.store import Result, read_result
from fastneuron.store.reading import in_batches, is_collected, lazy_arrays, opened, read_array
from fastneuron.store.stacking import PADDED
from fastneuron.store.unstacking import as_dataset, is_sweep, runs_of
from fastneuron.sweep.folder import Sweep, coordinates_text
from fastneuron.sweep.reading import runs_in_file, runs_in_folder

if TYPE_CHECKING:
    import xarray

LoadedRun: TypeAlias = "Result | xarray.Dataset"
Results: TypeAlias = "Result | xarray.Dataset | xarray.DataArray | str | os.PathLike[str]"
Coordinates: TypeAlias = dict[str, Any]  # a cell's label for each swept key; empty for a single run
Returned = TypeVar("Returned")

_LARGEST_READ_WHOLE = 2**25  # bytes; a larger file is read a few starts at a time


def holds_sweep(results: Any) -> bool:
    """Whether a path or a loaded result is a sweep, and not one run or a curve."""
    if not isinstance(results, str | os.PathLike):
        return is_sweep(results)
    if (path := checked_path("the result", results)).is_dir():
        return True
    with opened(path, copies=True) as file:
        return "swept" in file.attrs


def subjects_of(results: Any, request: Request) -> Iterator[tuple[Coordinates, Subject]]:
    """The subject of a run or curve, or of each cell. Each is valid until the next is asked for."""
    if hasattr(results, "to_dataset"):
        if request.loss or request.of:
            raise BadInput("a curve of your own has no loss or error to choose")
        yield {}, Subject.of_array(results)
        return
    yield from of_each_run(results, lambda run: Subject.of_run(run, request))


def of_each_run(
    results: Any, measure: Callable[[History], Returned]
) -> Iterator[tuple[Coordinates, Returned]]:
    """What `measure` finds in a run, or in each cell that has a result. A refusal names its cell."""
    is_empty = True
    for batch in _batches(results):
        runs = [(coordinates, _in_cell(coordinates, History, run)) for coordinates, run in batch]
        judge_together([run for _, run in runs])
        for coordinates, run in runs:
            is_empty = False
            yield coordinates, _in_cell(coordinates, measure, run)
    if is_empty:
        raise BadInput("no cell of this sweep has a result yet; `fastneuron status` shows why")


def _in_cell(coordinates: Coordinates, call: Callable[[Any], Returned], run: Any) -> Returned:
    """Return `call(run)`. If that refuses, say in which cell."""
    try:
        return call(run)
    except BadInput as error:
        if not coordinates:
            raise
        cell = coordinates_text(without_seed(coordinates) or coordinates)
        raise BadInput(f"in the cell {cell}: {error}") from None


def check_one_loss(names: Iterable[str | None]) -> None:
    """Refuse to compare cells whose default losses differ, since only some would hold the label noise."""
    if len(distinct := sorted({name for name in names if name})) > 1:
        raise BadInput(
            f"these cells have different losses, {' and '.join(distinct)}; name one that all have, such as "
            "train, or run them with data.test_samples and name test"
        )


def swept_labels(sweep: Any) -> dict[str, NDArray[Any]]:
    """The labels of each swept key, with or without results. After `.sel`, a key's label has no axis."""
    if not isinstance(sweep, str | os.PathLike):
        dataset = sweep.to_xarray() if isinstance(sweep, Result) else sweep
        return {key: dataset[key].values for key in json.loads(dataset.attrs["swept"]) if key in dataset}
    if (path := checked_path("the result", sweep)).is_dir():
        return {key: np.array(labels) for key, labels in Sweep.read(path).dimensions.items()}
    if not is_collected(path):
        return swept_labels(read_result(path))
    with opened(path) as file:
        return {key: read_array(file, key) for key in json.loads(file.attrs["swept"])}


def without_seed(coordinates: Coordinates) -> Coordinates:
    return {key: value for key, value in coordinates.items() if key != "seed"}


def _batches(results: Any) -> Iterator[Sequence[tuple[Coordinates, LoadedRun]]]:
    """The runs in `results` with their coordinates, in batches that are small enough to hold at once."""
    if isinstance(results, str | os.PathLike):
        path = checked_path("the result", results)
        if path.is_dir():
            yield from runs_in_folder(Sweep.read(path))
        elif is_collected(path):
            yield from in_batches(runs_in_file(path))
        elif _can_stay_on_disk(path):
            with lazy_arrays(path) as (attrs, arrays):
                run = Result(attrs, {name: _loaded_unless_recorded(*entry) for name, entry in arrays.items()})
                yield [({}, run)]
        else:
            yield from _batches(read_result(path))
    elif is_sweep(results):
        runs = runs_of(results.to_xarray() if isinstance(results, Result) else results)
        yield from in_batches((at, run if _has_usual_axes(run) else as_dataset(run)) for at, run in runs)
    else:
        yield [({}, results)]


def _has_usual_axes(run: Result) -> bool:
    """Whether a cell's arrays are as in a file. After a selection, xarray may have to put them in order."""
    return all(
        axes[:2] == PADDED or ("step" not in axes and "repeat" not in axes[1:] and not name.endswith("_loss"))
        for name, axes in run.dimensions.items()
        if name != "step"
    ) and all(run.dimensions[axis] == (axis,) for axis in PADDED)


def _can_stay_on_disk(path: Path) -> bool:
    """Whether this is a large run in its own file, with no rows that a reader must blank."""
    if path.stat().st_size <= _LARGEST_READ_WHOLE:
        return False
    with opened(path, copies=True) as file:
        return "checkpoint" in file and bool(file["outcome"][()].all())


def _loaded_unless_recorded(axes: tuple[str, ...], array: Any) -> Any:
    """Read a file's array into memory, but leave one by start and step on disk."""
    return array if axes[:2] == ("repeat", "step") else array[()]
