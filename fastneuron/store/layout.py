"""The HDF5 structure of a file, worked out in memory.

Every array of a run is contiguous and has its place from the start. HDF5 itself never touches the disk, so
no kill or full disk can leave its structures half updated.
"""

import io
import json
import math
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5d, h5p, h5s, h5t

FORMAT_VERSION = 2
RUN_FORMAT = "fastneuron run"
SWEEP_FORMAT = "fastneuron sweep"

OUTCOMES = ("running", "finished", "diverged")  # the meanings of a start's `outcome`
RUNNING, FINISHED, DIVERGED = range(len(OUTCOMES))


@dataclass(frozen=True)
class Variable:
    """The declaration of an array in a file. One named after its only dimension is that dimension's scale."""

    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str = "<f8"
    attrs: Mapping[str, Any] | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def outcome_flags(meanings: tuple[str, ...] = OUTCOMES, first: int = RUNNING) -> dict[str, Any]:
    """The attributes that explain `outcome` or `fate`, by the CF conventions."""
    values = np.arange(first, first + len(meanings), dtype=np.int8)
    return {"flag_values": values, "flag_meanings": " ".join(meanings)}


def new_file(stream: io.RawIOBase) -> h5py.File:
    """An empty HDF5 file on a stream. It is aligned, so that a write torn between blocks splits no number."""
    return h5py.File(stream, "w", libver=("earliest", "v108"), alignment_interval=8)


class Skeleton(NamedTuple):
    """A file without its numbers."""

    size: int
    extents: list[tuple[int, bytes]]  # what HDF5 wrote, and where
    offsets: Mapping[str, int]  # of the gaps that it left for the arrays


def skeleton_of(
    variables: Mapping[str, Variable], attrs: Mapping[str, Any], old: h5py.File | None
) -> Skeleton:
    """The skeleton of a run's file. It also holds what a user added to the `old` file, if there is one.

    HDF5 takes a quarter of a tiny run's time, and a sweep's cells differ only in their spec. So a skeleton is
    cached with a placeholder of the spec's length, which HDF5 stores as it is and without a checksum.
    """
    if old:
        return _InMemory(variables, attrs, old).skeleton()
    text = attrs["spec"].encode()
    placeholder = "?" * len(text)
    kept = _kept_skeleton(pickle.dumps((variables, {**attrs, "spec": placeholder})))
    return kept._replace(
        extents=[(at, data.replace(placeholder.encode(), text)) for at, data in kept.extents]
    )


@lru_cache(16)
def _kept_skeleton(arguments: bytes) -> Skeleton:
    """The skeleton for (variables, attrs). The pair is pickled, since its dicts and arrays have no hash."""
    variables, attrs = pickle.loads(arguments)
    return _InMemory(variables, attrs, None).skeleton()


class _InMemory(io.RawIOBase):
    """A stream that keeps only the pieces written to it. Making one has HDF5 write a skeleton there."""

    def __init__(
        self, variables: Mapping[str, Variable], attrs: Mapping[str, Any], old: h5py.File | None
    ) -> None:
        self._pieces: list[tuple[int, bytes]] = []
        self.size = self._position = 0
        with new_file(self) as file:
            datasets = {name: _create(file, name, variable) for name, variable in variables.items()}
            in_root = {name: variable.dimensions for name, variable in variables.items() if "/" not in name}
            describe(file, attrs, in_root, datasets)
            if old:
                _keep_additions(old, file)
            self.offsets: dict[str, int] = {name: made.get_offset() for name, made in datasets.items()}

    def skeleton(self) -> Skeleton:
        return Skeleton(self.size, list(self._extents()), self.offsets)

    def _extents(self) -> Iterator[tuple[int, bytes]]:
        """What was written, as offsets and bytes. Near pieces are joined, so a small file takes one write."""
        spans: list[list[int]] = []
        for start, end in sorted((offset, offset + len(data)) for offset, data in self._pieces):
            if spans and start <= spans[-1][1] + io.DEFAULT_BUFFER_SIZE:
                spans[-1][1] = max(spans[-1][1], end)
            else:
                spans.append([start, end])
        for start, end in spans:
            self.seek(start)
            yield start, self.read(end - start)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size

    def write(self, data: Any) -> int:
        self._pieces.append((self._position, bytes(data)))
        self._position += len(data)
        self.size = max(self.size, self._position)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, end = self._position, self._position + len(buffer)
        found = bytearray(len(buffer))
        for offset, data in self._pieces:
            low, high = max(start, offset), min(end, offset + len(data))
            if low < high:
                found[low - start : high - start] = data[low - offset : high - offset]
        memoryview(buffer).cast("B")[:] = found
        self._position = end
        return len(found)


def _create(file: h5py.File, name: str, variable: Variable) -> h5d.DatasetID:
    """Create a contiguous data set that has its place in the file at once, and is not filled.

    h5py's low-level calls take a third of the time, which counts in a sweep of tiny cells.
    """
    creation, links = h5p.create(h5p.DATASET_CREATE), h5p.create(h5p.LINK_CREATE)
    creation.set_alloc_time(h5d.ALLOC_TIME_EARLY)
    creation.set_fill_time(h5d.FILL_TIME_NEVER)
    creation.set_obj_track_times(False)
    links.set_create_intermediate_group(True)
    kind, space = h5t.py_create(np.dtype(variable.dtype)), h5s.create_simple(variable.shape)
    dataset = h5d.create(file.id, name.encode(), kind, space, dcpl=creation, lcpl=links)
    if variable.attrs:
        h5py.Dataset(dataset).attrs.update(variable.attrs)
    return dataset


def _keep_additions(old: h5py.File, file: h5py.File) -> None:
    """Carry over the notes and arrays that a user added to the file which this one replaces."""
    file.attrs.update({key: old.attrs[key] for key in old.attrs if key not in file.attrs})
    for name in old:
        if name not in file:
            old.copy(name, file)


def describe(
    file: h5py.File,
    attrs: Mapping[str, Any],
    dimensions: Mapping[str, tuple[str, ...]],
    datasets: Mapping[str, h5d.DatasetID],
) -> None:
    """Write the attributes, and name each array's dimensions, both in JSON and by scales."""
    file.attrs.update({**attrs, "format_version": FORMAT_VERSION, "dimensions": json.dumps(dimensions)})
    scales = {name for name, axes in dimensions.items() if axes == (name,)}
    for name in sorted(scales):
        h5py.h5ds.set_scale(datasets[name], name.encode())
    for name, axes in dimensions.items():
        if name not in scales:
            for axis, dimension in enumerate(axes):
                h5py.h5ds.attach_scale(datasets[name], datasets[dimension], axis)
