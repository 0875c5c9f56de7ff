"""Many runs as one data set with the swept keys as dimensions.

Runs are padded with NaN to the union of their steps and the most repeats. An array whose other axes
differ between cells is stacked once for each shape, as `weights_input10`, over just the cells that have it.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastneuron.store.layout import FORMAT_VERSION, OUTCOMES, SWEEP_FORMAT, outcome_flags
from fastneuron.store.padded import CellRegion, Target, write_region
from fastneuron.store.reading import Result

ABSENT = -1  # the outcome and the fate of a start that a cell does not have
PADDED = ("repeat", "step")
NOT_OF_A_RUN = ("recorded", "fate")  # stacked like a run's arrays, but only a sweep has them
_FILLERS = {"rows_done": 0, "outcome": ABSENT, "fate": ABSENT, "recorded": False}
PROVENANCE = ("host", "device", "data_digest", "fastneuron_version", "numba_version", "numpy_version")


class _ArrayKind(NamedTuple):
    """An array as some cells have it."""

    name: str
    padded: tuple[str, ...]
    own_axes: tuple[tuple[str, int], ...]
    dtype: str


@lru_cache(1024)
def _kind_of(name: str, axes: tuple[str, ...], shape: tuple[int, ...], dtype: np.dtype[Any]) -> _ArrayKind:
    padded = tuple(axis for axis in axes if axis in PADDED)
    return _ArrayKind(name, padded, tuple(zip(axes, shape, strict=True))[len(padded) :], dtype.str)


_ALWAYS = [
    _ArrayKind("rows_done", ("repeat",), (), "<i8"),
    _ArrayKind("outcome", ("repeat",), (), "|i1"),
    _ArrayKind("fate", ("repeat",), (), "|i1"),
    _ArrayKind("recorded", ("step",), (), "|b1"),
]


class Outline(NamedTuple):
    """A run without its numbers."""

    steps: bytes  # so that cells with the same steps can be told at once
    repeats: int
    kinds: list[_ArrayKind]
    provenance: dict[str, str]

    @classmethod
    def of(cls, run: Result) -> Self:
        kinds = [
            _kind_of(name, axes, run.arrays[name].shape, run.arrays[name].dtype)
            for name, axes in run.dimensions.items()
            if axes != (name,)
        ]
        provenance = {key: str(run.attrs.get(key, "")) for key in PROVENANCE}
        return cls(run["step"].astype(np.int64).tobytes(), len(run["repeat"]), kinds, provenance)


@dataclass(frozen=True)
class Stacked:
    """One array of the sweep, yet to be filled."""

    kind: _ArrayKind
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    regions: dict[int, CellRegion]  # by the number of the cell

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.kind.dtype)

    @property
    def filler(self) -> Any:
        return _FILLERS.get(self.kind.name, np.nan)

    @property
    def own_shape(self) -> tuple[int, ...]:
        return tuple(size for _, size in self.kind.own_axes)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def filled_bytes(self) -> int:
        rows = sum((p.repeats or 1) * (1 if p.rows is None else len(p.rows)) for p in self.regions.values())
        return rows * math.prod(self.own_shape) * self.dtype.itemsize

    def blank(self) -> NDArray[Any]:
        return np.full(self.shape, self.filler, self.dtype)


class Stack:
    """Where each cell's numbers go. `frame` holds the rest: the axes, and the facts of each cell."""

    def __init__(
        self,
        labels: Mapping[str, Sequence[Any]],
        outlines: Sequence[Outline | None],
        facts: Mapping[str, Sequence[Any]],
        fates: tuple[str, ...],
    ) -> None:
        """`outlines` and each of `facts` (`cell`, the names, among them) go in C order over `labels`."""
        swept, grid = tuple(labels), tuple(map(len, labels.values()))
        present = {number: outline for number, outline in enumerate(outlines) if outline}
        own_steps = {outline.steps: np.frombuffer(outline.steps, np.int64) for outline in present.values()}
        steps = np.unique(np.concatenate([np.empty(0, np.int64), *own_steps.values()]))
        rows = {key: np.searchsorted(steps, own) for key, own in own_steps.items()}
        sizes = {"repeat": max((o.repeats for o in present.values()), default=0), "step": len(steps)}

        attrs = {"format": SWEEP_FORMAT, "format_version": FORMAT_VERSION, "swept": json.dumps(swept)}
        explained = {"outcome": OUTCOMES, "fate": fates}
        self.frame = frame = Result(
            attrs,
            array_attrs={
                name: outcome_flags(("absent", *words), ABSENT) for name, words in explained.items()
            },
        )
        for key, values in labels.items():
            frame.add(key, (key,), _array_of(values))
        frame.add("repeat", ("repeat",), np.arange(sizes["repeat"]))
        frame.add("step", ("step",), steps)

        self.arrays: dict[str, Stacked] = {}
        held: list[list[str]] = [[] for _ in outlines]
        places, kinds = list(np.ndindex(grid)), _cells_by_kind(present)
        whole = _stacked_whole(kinds)
        for kind, cells in kinds.items():
            own = {axis if kind in whole else f"{axis}{size}": size for axis, size in kind.own_axes}
            if kind in whole:
                name, leading = kind.name, dict(zip(swept, grid, strict=True))
            else:
                name = "_".join([kind.name, *own])
                leading = {f"{name}_cell": len(cells)}
                frame.add(f"{name}_cell", (*leading,), _array_of([facts["cell"][n] for n in cells]))
            for axis, size in own.items():
                frame.add(axis, (axis,), np.arange(size))
            regions = {
                number: CellRegion(
                    places[number] if kind in whole else (slot,),
                    present[number].repeats if "repeat" in kind.padded else None,
                    rows[present[number].steps] if "step" in kind.padded else None,
                )
                for slot, number in enumerate(cells)
            }
            axes = leading | {axis: sizes[axis] for axis in kind.padded} | own
            self.arrays[name] = Stacked(kind, tuple(axes), tuple(axes.values()), regions)
            for number in cells if name not in NOT_OF_A_RUN else ():
                held[number].append(name)

        provenance = {key: [o.provenance[key] if o else "" for o in outlines] for key in PROVENANCE}
        for name, values in {**facts, "arrays": [" ".join(names) for names in held], **provenance}.items():
            frame.add(name, swept, _array_of(values).reshape(grid))

    def put(self, targets: Mapping[str, Target], number: int, run: Result) -> None:
        """Write one cell into arrays that began blank. Cells come in their order."""
        for name, stacked in self.arrays.items():
            if number in stacked.regions:
                write_region(targets[name], stacked.regions[number], run[stacked.kind.name])

    def in_memory(self, runs: Iterable[tuple[int, Result]]) -> Result:
        targets = {name: stacked.blank() for name, stacked in self.arrays.items()}
        for number, run in runs:
            self.put(targets, number, run)
        for name, stacked in self.arrays.items():
            self.frame.add(name, stacked.dimensions, targets[name])
        return self.frame


def _cells_by_kind(outlines: Mapping[int, Outline]) -> dict[_ArrayKind, list[int]]:
    kinds = defaultdict[_ArrayKind, list[int]](list, {kind: [] for kind in _ALWAYS})
    for number, outline in outlines.items():
        for kind in outline.kinds:
            kinds[kind].append(number)
    return kinds


def _stacked_whole(kinds: Iterable[_ArrayKind]) -> set[_ArrayKind]:
    """Those with one shape in all cells, unless two of them give an axis different sizes."""
    shapes = Counter(kind.name for kind in kinds)
    alike = [kind for kind in kinds if shapes[kind.name] == 1]
    sizes = Counter(axis for axis, _ in {pair for kind in alike for pair in kind.own_axes})
    return {kind for kind in alike if all(sizes[axis] == 1 for axis, _ in kind.own_axes)}


def _array_of(values: Sequence[Any]) -> NDArray[Any]:
    return np.array(values, object if isinstance(values[0], str) else None)
