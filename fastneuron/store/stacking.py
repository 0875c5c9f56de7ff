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

from fastneuron.arrays import Integers
from fastneuron.store.layout import FORMAT_VERSION, OUTCOMES, SWEEP_FORMAT, outcome_flags
from fastneuron.store.padded import CellRegion, Target, write_region
from fastneuron.store.reading import Result

ABSENT = -1  # the outcome and the fate of a start that a cell does not have
PADDED = ("repeat", "step")
NOT_OF_A_RUN = ("recorded", "fate")  # stacked like a run's arrays, but only a sweep has them
_FILLERS = {"rows_done": 0, "outcome": ABSENT, "fate": ABSENT, "recorded": False}
PROVENANCE = ("host", "device", "data_digest", "fastneuron_version", "numba_version", "numpy_version")


class _Variant(NamedTuple):
    """One of a run's arrays, in one of the shapes that the cells give it."""

    name: str
    padded: tuple[str, ...]  # those of `repeat` and `step` that it has; they are its first axes
    own_axes: tuple[tuple[str, int], ...]  # the others, each with its size
    dtype: str


@lru_cache(1024)
def _variant_of(name: str, axes: tuple[str, ...], shape: tuple[int, ...], dtype: np.dtype[Any]) -> _Variant:
    padded = tuple(axis for axis in axes if axis in PADDED)
    return _Variant(name, padded, tuple(zip(axes, shape, strict=True))[len(padded) :], dtype.str)


_ALWAYS = [  # A sweep has these even if no cell has a result.
    _Variant("rows_done", ("repeat",), own_axes=(), dtype="<i8"),
    _Variant("outcome", ("repeat",), own_axes=(), dtype="|i1"),
    _Variant("fate", ("repeat",), own_axes=(), dtype="|i1"),
    _Variant("recorded", ("step",), own_axes=(), dtype="|b1"),
]


class Outline(NamedTuple):
    """A run without its numbers: all that is needed to plan its place in the sweep."""

    steps: bytes  # int64, as bytes so that they can be a dict's key
    repeats: int
    variants: list[_Variant]
    provenance: dict[str, str]

    @classmethod
    def of(cls, run: Result) -> Self:
        variants = [
            _variant_of(name, axes, run.arrays[name].shape, run.arrays[name].dtype)
            for name, axes in run.dimensions.items()
            if axes != (name,)
        ]
        provenance = {key: str(run.attrs.get(key, "")) for key in PROVENANCE}
        return cls(run["step"].astype(np.int64).tobytes(), len(run["repeat"]), variants, provenance)


@dataclass(frozen=True)
class Stacked:
    """One array of the sweep, yet to be filled."""

    variant: _Variant
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    regions: dict[int, CellRegion]  # by the number of the cell

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.variant.dtype)

    @property
    def filler(self) -> Any:
        return _FILLERS.get(self.variant.name, np.nan)

    @property
    def own_shape(self) -> tuple[int, ...]:
        return tuple(size for _, size in self.variant.own_axes)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def filled_bytes(self) -> int:
        """The size of the cells' own numbers, without the padding."""
        rows = sum((p.repeats or 1) * (1 if p.rows is None else len(p.rows)) for p in self.regions.values())
        return rows * math.prod(self.own_shape) * self.dtype.itemsize

    def blank(self) -> NDArray[Any]:
        return np.full(self.shape, self.filler, self.dtype)


class Stack:
    """The layout of a sweep's data set: `arrays` says where each cell's numbers go.

    `frame` holds all the rest: the attributes, the axes, and the facts of each cell.
    """

    def __init__(
        self,
        labels: Mapping[str, Sequence[Any]],
        outlines: Sequence[Outline | None],
        facts: Mapping[str, Sequence[Any]],
        fates: tuple[str, ...],
    ) -> None:
        """`labels` has each swept key's values, and the cells go through them in C order.

        Each cell has an outline, or None if it has no result, and an entry in each of the `facts`, of which
        `cell` is its name. `fates` are the words that the codes in the array `fate` stand for.
        """
        swept, grid = tuple(labels), tuple(map(len, labels.values()))
        present = {number: outline for number, outline in enumerate(outlines) if outline}
        own_steps = {outline.steps: np.frombuffer(outline.steps, np.int64) for outline in present.values()}
        steps = np.unique(np.concatenate([np.empty(0, np.int64), *own_steps.values()]))
        rows = {key: np.searchsorted(steps, own) for key, own in own_steps.items()}
        sizes = {"repeat": max((o.repeats for o in present.values()), default=0), "step": len(steps)}
        self.frame = frame = _frame_with_axes(labels, sizes["repeat"], steps, fates)

        self.arrays: dict[str, Stacked] = {}
        held: list[list[str]] = [[] for _ in outlines]  # the names of the arrays with each cell's numbers
        places = list(np.ndindex(grid))
        variants = _cells_by_variant(present)
        on_grid = _on_the_grid(variants)
        for variant, cells in variants.items():
            if variant in on_grid:
                name, own = variant.name, dict(variant.own_axes)
                leading = dict(zip(swept, grid, strict=True))
                indices = [places[number] for number in cells]
            else:
                own = {f"{axis}{size}": size for axis, size in variant.own_axes}
                name = "_".join([variant.name, *own])
                leading = {f"{name}_cell": len(cells)}
                indices = [(slot,) for slot in range(len(cells))]
                frame.add(f"{name}_cell", (*leading,), _array_of([facts["cell"][n] for n in cells]))
            for axis, size in own.items():
                frame.add(axis, (axis,), np.arange(size))
            regions = {
                number: CellRegion(
                    index,
                    present[number].repeats if "repeat" in variant.padded else None,
                    rows[present[number].steps] if "step" in variant.padded else None,
                )
                for number, index in zip(cells, indices, strict=True)
            }
            axes = leading | {axis: sizes[axis] for axis in variant.padded} | own
            self.arrays[name] = Stacked(variant, tuple(axes), tuple(axes.values()), regions)
            if name not in NOT_OF_A_RUN:
                for number in cells:
                    held[number].append(name)

        provenance = {key: [o.provenance[key] if o else "" for o in outlines] for key in PROVENANCE}
        for name, values in {**facts, "arrays": [" ".join(names) for names in held], **provenance}.items():
            frame.add(name, swept, _array_of(values).reshape(grid))

    def put(self, targets: Mapping[str, Target], number: int, run: Result) -> None:
        """Write one cell into arrays that began blank. Cells come in their order."""
        for name, stacked in self.arrays.items():
            if number in stacked.regions:
                write_region(targets[name], stacked.regions[number], run[stacked.variant.name])

    def in_memory(self, runs: Iterable[tuple[int, Result]]) -> Result:
        """Fill the frame with these runs, each with the number of its cell, and return it."""
        targets = {name: stacked.blank() for name, stacked in self.arrays.items()}
        for number, run in runs:
            self.put(targets, number, run)
        for name, stacked in self.arrays.items():
            self.frame.add(name, stacked.dimensions, targets[name])
        return self.frame


def _frame_with_axes(
    labels: Mapping[str, Sequence[Any]], repeats: int, steps: Integers, fates: tuple[str, ...]
) -> Result:
    """A sweep's data set with only its attributes, its swept keys, `repeat` and `step`."""
    attrs = {"format": SWEEP_FORMAT, "format_version": FORMAT_VERSION, "swept": json.dumps(list(labels))}
    explained = {"outcome": OUTCOMES, "fate": fates}
    flags = {name: outcome_flags(("absent", *words), ABSENT) for name, words in explained.items()}
    frame = Result(attrs, array_attrs=flags)
    for key, values in labels.items():
        frame.add(key, (key,), _array_of(values))
    frame.add("repeat", ("repeat",), np.arange(repeats))
    frame.add("step", ("step",), steps)
    return frame


def _cells_by_variant(outlines: Mapping[int, Outline]) -> dict[_Variant, list[int]]:
    """Each variant, with the numbers of the cells that have it."""
    variants = defaultdict[_Variant, list[int]](list, {variant: [] for variant in _ALWAYS})
    for number, outline in outlines.items():
        for variant in outline.variants:
            variants[variant].append(number)
    return variants


def _on_the_grid(variants: Iterable[_Variant]) -> set[_Variant]:
    """The variants that keep their names, and get the swept keys as their first axes.

    Those are the arrays with one shape in all cells, unless two of them give an axis different sizes.
    """
    shapes = Counter(variant.name for variant in variants)
    alike = [variant for variant in variants if shapes[variant.name] == 1]
    sizes = Counter(axis for axis, _ in {pair for variant in alike for pair in variant.own_axes})
    return {variant for variant in alike if all(sizes[axis] == 1 for axis, _ in variant.own_axes)}


def _array_of(values: Sequence[Any]) -> NDArray[Any]:
    return np.array(values, object if isinstance(values[0], str) else None)
