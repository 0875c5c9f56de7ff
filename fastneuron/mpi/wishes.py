"""What each rank asks to have run. Only the first one's spec is run, so the others must not differ."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from fastneuron.exceptions import BadInput
from fastneuron.spec import Overrides, Source, Spec
from fastneuron.spec.source import LARGEST_FILE, flatten, read_overrides


class Wish(NamedTuple):
    name: str  # of the spec's file or preset, if it is one
    digest: str  # of that file, if this rank can read it
    keys: dict[str, str]  # of a dict, and of the overrides

    @classmethod
    def of(cls, spec: Source | Spec, overrides: Overrides) -> Self:
        """It never raises, since the other ranks would wait forever. A pipe is left unread."""
        name = digest = ""
        if isinstance(spec, str | os.PathLike):
            name = os.fspath(spec)
            with suppress(OSError, ValueError):
                # A larger file is a result, which may take very long to read.
                if Path(name).is_file() and Path(name).stat().st_size <= LARGEST_FILE:
                    with Path(name).open("rb") as file:
                        digest = hashlib.file_digest(file, "sha256").hexdigest()
        try:
            given = spec.settings() if isinstance(spec, Spec) else spec if isinstance(spec, Mapping) else {}
            keys = flatten(given, Path()) | read_overrides(overrides)
        except BadInput as error:
            keys = {"what is refused": str(error)}
        return cls(name, digest, {key: repr(value) for key, value in keys.items()})

    def difference(self, other: "Wish") -> str | None:
        """In what the two differ. Files count by their contents, or by their names if one is out of sight."""
        if self.digest != other.digest if self.digest and other.digest else self.name != other.name:
            return "the spec's file"
        keys = self.keys.keys() | other.keys.keys()
        return min((key for key in keys if self.keys.get(key) != other.keys.get(key)), default=None)


def check_alike(wishes: Sequence[Wish | None]) -> None:
    """A rank that passed None for the spec has no wish, and follows the first."""
    for rank, wish in enumerate(wishes):
        if wish and wishes[0] and (difference := wish.difference(wishes[0])):
            raise BadInput(
                f"ranks 0 and {rank} differ in {difference}, but with MPI all ranks make one run together; "
                "give them one spec, with a [sweep] for several runs, or leave out --mpi (mpi=True) and give "
                "each its own output"
            )
