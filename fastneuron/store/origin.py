"""The origin of a run with `student.start_from`: the last parameters of the result that it goes on from.

That result may change or vanish, so the new one keeps a copy in its group `origin`, and its spec names the
origin by a digest.
"""

import hashlib
import io
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import h5py
import numpy as np

from fastneuron.arrays import Flags, Floats
from fastneuron.exceptions import BadInput
from fastneuron.spec import Spec
from fastneuron.spec.start_keys import origin_name, steps_before
from fastneuron.store.layout import Variable
from fastneuron.store.one_run import one_run

GROUP = "origin"


@dataclass(frozen=True, eq=False)
class Origin:
    """The last parameters of a finished result, and what is known of that result."""

    path: Path  # where it was read
    spec_text: str
    steps: int  # those taken so far, also by any runs that it went on from itself
    parts: dict[str, Floats]  # the parameters by start, which are NaN for one that diverged

    @classmethod
    def at_end_of(cls, path: Path, name: str | None = None) -> Self:
        """The last row of the result at this path. If a `name` is given, any other origin is refused."""
        if_sweep = (
            f"{path} is a sweep or a folder, and one run is needed; name a file in a sweep's cells/, "
            'or list several as "student.start_from" in [sweep]'
        )
        with one_run(path, if_sweep) as run:
            last = len(run.steps) - 1
            has_ended = run.last_rows == last
            if (running := ~has_ended & ~run.diverged).any():
                is_original = run.rows_done is not None
                fix = f"`fastneuron run {shlex.quote(str(path))}` finishes it"
                raise BadInput(
                    f"{path} is unfinished in {running.sum()} of its {len(running)} starts; "
                    f"{fix if is_original else 'save only the steps that all of them have reached'}"
                )
            if not has_ended.any():
                raise BadInput(f"every start of {path} diverged, so there is nothing to go on from")
            parts = run.student_at(np.where(has_ended, last, -1))
            origin = cls(path, run.attrs["spec"], steps_before(run.spec) + int(run.steps[last]), parts)
        if name and origin.name != name:
            raise BadInput(
                f'{path} has changed: it ends at "{origin.name}", and student.origin is "{name}"; '
                'to start from it as it is now, set student.origin = "none" and choose another output'
            )
        return origin

    @classmethod
    def kept_in(cls, files: Iterable[Path]) -> list[Self]:
        """The copies of origins that these files keep. A damaged file is skipped; running it reports it."""
        found = []
        for path in filter(Path.is_file, files):
            with (
                suppress(OSError, KeyError, ValueError, RuntimeError),
                path.open("rb") as stream,
                h5py.File(stream, "r") as file,
            ):
                parts = {name: dataset[()] for name, dataset in file[GROUP].items()}
                attrs = file[GROUP]["weights"].attrs
                found.append(cls(Path(attrs["path"]), attrs["spec"], int(attrs["steps"]), parts))
        return found

    @cached_property
    def spec(self) -> Spec:
        return Spec.from_toml(self.spec_text)

    @property
    def starts(self) -> int:
        return len(self.parts["weights"])

    @property
    def diverged(self) -> Flags:
        return np.isnan(self.parts["weights"].reshape(self.starts, -1)[:, 0])

    @cached_property
    def name(self) -> str:
        """What `student.origin` holds. It depends on the numbers, and not on where they are kept."""
        digest = hashlib.sha256()
        for name, values in sorted(self.parts.items()):
            digest.update(repr((name, values.shape)).encode())
            digest.update(np.ascontiguousarray(values, "<f8").data)
        return origin_name(digest.hexdigest(), self.steps)

    def check_serves(self, repeats: int) -> None:
        """Refuse more starts than the origin has, unless it has a single one, from which all can begin."""
        if 1 < self.starts < repeats:
            raise BadInput(
                f"repeats is {repeats}, but the result in student.start_from had {self.starts} starts; "
                "ask for at most so many, or go on from a result with more"
            )

    @property
    def arrays(self) -> dict[str, Floats]:
        """The parameters, by their names in a file."""
        return {f"{GROUP}/{name}": values for name, values in self.parts.items()}

    @property
    def variables(self) -> dict[str, Variable]:
        """How a file lays out `arrays`. The weights' attributes hold the rest of the origin."""
        facts = {"path": str(self.path), "spec": self.spec_text, "steps": self.steps}
        return {
            name: Variable((), values.shape, attrs=facts if name == f"{GROUP}/weights" else None)
            for name, values in self.arrays.items()
        }

    def as_file(self) -> bytes:
        """An HDF5 file that holds this origin alone."""
        stream = io.BytesIO()
        with h5py.File(stream, "w") as file:
            for name, variable in self.variables.items():
                file.create_dataset(name, data=self.arrays[name]).attrs.update(variable.attrs or {})
        return stream.getvalue()


def named_origin(path: Path, name: str | None, keepers: Iterable[Path]) -> Origin:
    """The origin with this `name`: a copy that one of the files `keepers` holds, or else the end of `path`.

    Without a name it is always the end of the result at `path`.
    """
    copies = (each for keeper in keepers for each in Origin.kept_in([keeper]) if each.name == name)
    copy = next(copies, None) if name else None
    return replace(copy, path=path) if copy else Origin.at_end_of(path, name)
