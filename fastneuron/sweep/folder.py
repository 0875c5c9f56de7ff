"""A sweep and its cells, and the folder that holds them:

sweep.json        the manifest: the dimensions, and each cell's name, coordinates and spec
cells/NAME.h5     a cell's result, once it has begun
logs/NAME.log     only while a cell stands failed; the first line is the reason
origins/NAME.h5   with student.start_from: a copy of the parameters that cells start from
slurm/            the submissions, which `slurm/submission.py` describes
"""

import json
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec
from fastneuron.store.origin import Origin

MANIFEST = "sweep.json"
FORMAT_VERSION = 1

AxisLabel = bool | int | float | str  # one value along a dimension of a sweep


@dataclass(frozen=True)
class Cell:
    """One run of a sweep. Its `coordinates` give its label in each of the sweep's dimensions."""

    folder: Path
    name: str
    coordinates: dict[str, AxisLabel]
    spec_text: str  # resolved TOML

    @cached_property
    def spec(self) -> Spec:
        return Spec.from_toml(self.spec_text)

    @cached_property
    def file(self) -> Path:
        return self.folder / f"cells/{self.name}.h5"

    @property
    def log(self) -> Path:
        return self.folder / f"logs/{self.name}.log"

    @property
    def keepers(self) -> tuple[Path, ...]:
        """The file in which the folder keeps this cell's origin, if it has one."""
        name = self.spec.student.origin
        return (origin_file(self.folder, name),) if name else ()

    def failure(self) -> str | None:
        """Why the last attempt at this cell failed, if it did."""
        try:
            return self.log.read_text(encoding="utf-8", errors="replace").partition("\n")[0]
        except FileNotFoundError:
            return None

    def record_failure(self, reason: str, details: str = "") -> None:
        """Write the cell's log, with the reason on its first line."""
        write_whole(self.log, f"{' '.join(reason.split())}\n\n{details}")


@dataclass(frozen=True)
class Sweep:
    """A grid of runs. The cells are the product of the dimensions, with the last varying fastest.

    The labels of one dimension are distinct and of one type; its integers fit int64. The part of a sweep that
    one Slurm task runs has cells but no dimensions.
    """

    folder: Path
    dimensions: dict[str, list[AxisLabel]]
    cells: list[Cell]
    origins: tuple[Origin, ...] = field(default=(), compare=False)  # to be copied into the folder
    derived: frozenset[str] = field(default=frozenset(), compare=False)  # keys given as formulas of others

    @classmethod
    def read(cls, folder: Path | str, manifest: Path | None = None) -> Self:
        """The sweep in a folder, from its own manifest or from another, such as a Slurm task's."""
        folder = Path(folder)
        manifest = manifest or folder / MANIFEST
        try:
            stored = json.loads(manifest.read_bytes())
            if stored["format_version"] <= FORMAT_VERSION:
                cells = [Cell(folder, cell["name"], cell["at"], cell["spec"]) for cell in stored["cells"]]
                return cls(folder, stored["dimensions"], cells)
        except (FileNotFoundError, NotADirectoryError):
            raise BadInput(f"{folder} is not a sweep's folder: it has no {MANIFEST}") from None
        except (ValueError, KeyError, TypeError):
            raise BadInput(
                f"{manifest} is damaged or not fastneuron's; move it away and run the sweep again, "
                "which keeps the cells' results"
            ) from None
        raise BadInput(f"{folder} was written by a newer fastneuron; upgrade to read it")

    def sample_files(self) -> set[tuple[Path, str]]:
        """Each data.file, with each precision that it is read in."""
        tables = (cell.spec.data for cell in self.cells if "file" in cell.spec_text)  # parsing is slow
        return {(data.file, data.precision) for data in tables if data.file}

    def write(self, manifest: Path | None = None) -> None:
        """Write the folder's manifest, or another one."""
        cells = [{"name": cell.name, "at": cell.coordinates, "spec": cell.spec_text} for cell in self.cells]
        stored = {"format_version": FORMAT_VERSION, "dimensions": self.dimensions, "cells": cells}
        write_whole(manifest or self.folder / MANIFEST, json.dumps(stored, indent=1))


def cell_files(folder: Path) -> list[Path]:
    """The results in the folder, also those of cells that the manifest does not list."""
    return sorted(folder.glob("cells/[!.]*.h5"))


def origin_file(folder: Path, name: str) -> Path:
    return folder / "origins" / f"{name.replace(' ', '-')}.h5"


def origin_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("origins/[!.]*.h5"))


def coordinates_text(coordinates: dict[str, AxisLabel]) -> str:
    """A cell's coordinates as messages give them, such as "seed=0, case=wide"."""
    return ", ".join(f"{key}={label_text(label)}" for key, label in coordinates.items())


def label_text(label: AxisLabel) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)


def write_whole(path: Path, text: str | bytes) -> None:
    """Replace a file in one move, so that readers see the old text or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(text.encode(errors="backslashreplace") if isinstance(text, str) else text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
