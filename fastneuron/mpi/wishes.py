"""What each rank asks to have run. Only the first one's spec is run, so the others must not differ."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from fastneuron.exceptions import BadInput
from fastneuron.spec import Overrides, Spec, SpecSource
from fastneuron.spec.source import LARGEST_FILE, flatten, read_overrides


class Wish(NamedTuple):
    """The spec and overrides that one rank passed, reduced to texts that can be sent and compared."""

    name: str  # of the spec's file or preset, if it is one
    digest: str  # of that file, if this rank can read it
    keys: dict[str, str]  # of a dict, and of the overrides

    @classmethod
    def of(cls, spec: SpecSource | Spec, overrides: Overrides) -> Self:
        """The wish for these arguments of `run`.

        Bad ones do not raise, since the other ranks would wait forever. A pipe is left for the run to read.
        """
        name = digest = ""
        if isinstance(spec, str | os.PathLike):
            name = os.fspath(spec)
            with suppress(OSError, ValueError):
                # A larger file is a result, which may take very long to read.
                if Path(name).is_file() and Path(name).stat().st_size <= LARGEST_FILE:
                    with Path(name).open("rb") as file:
                        digest = hashlib.file_digest(file, "sha256").hexdigest()
        if isinstance(spec, Spec):
            spec = spec.settings()
        try:
            given = spec if isinstance(spec, Mapping) else {}
            keys = flatten(given, Path()) | read_overrides(overrides)
        except BadInput as error:
            keys = {"what is refused": str(error)}
        return cls(name, digest, {key: repr(value) for key, value in keys.items()})

    def difference(self, other: "Wish") -> str | None:
        """A key in which two wishes differ, or "the spec's file"; None if they agree.

        Files are compared by their contents, or by their names if a rank cannot read its own.
        """
        are_read = self.digest and other.digest
        is_same_file = self.digest == other.digest if are_read else self.name == other.name
        if not is_same_file:
            return "the spec's file"
        keys = self.keys.keys() | other.keys.keys()
        return min((key for key in keys if self.keys.get(key) != other.keys.get(key)), default=None)


def check_alike(wishes: Sequence[Wish | None]) -> None:
    """Refuse the job if a rank's wish is not the first rank's. One that passed no spec has no wish."""
    for rank, wish in enumerate(wishes):
        if wish and wishes[0] and (difference := wish.difference(wishes[0])):
            raise BadInput(
                f"ranks 0 and {rank} differ in {difference}, but with MPI all ranks make one run together; "
                "give them one spec, with a [sweep] for several runs, or leave out --mpi (mpi=True) and give "
                "each its own output"
            )
