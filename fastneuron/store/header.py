"""A run's header: its spec and how far each start has come. It is quick to read, as it needs no rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastneuron.arrays import Integers
from fastneuron.exceptions import UnusableFile
from fastneuron.spec import Spec
from fastneuron.store.layout import DIVERGED, OUTCOMES, RUN_FORMAT, RUNNING
from fastneuron.store.reading import opened, read_array
from fastneuron.store.stored_spec import stored_spec


@dataclass(frozen=True)
class Header:
    """What a run's file says of itself. `outcome` and `rows_done` have one entry for each start."""

    spec_text: str
    spec: Spec
    data_digest: str | None
    outcome: NDArray[np.int8]
    rows_done: Integers

    @cached_property
    def outcomes(self) -> dict[str, int]:
        return count_outcomes(self.outcome)

    def share_done(self, wanted: Spec) -> float:
        """The share of the steps of `wanted` that the file holds: exactly 1 when it holds all of them.

        `wanted` is this run with any number of steps and starts. A start that diverged counts as done.
        """
        outcome, rows_done = self.outcome[: wanted.repeats], self.rows_done[: wanted.repeats]
        has_all_rows = np.count_nonzero(rows_done == self.spec.recording.rows) == wanted.repeats
        if has_all_rows and wanted.descent.steps <= self.spec.descent.steps and not self.outcomes["running"]:
            return 1.0
        reached = np.where(rows_done > 0, self.spec.recording.steps(rows_done - 1) + 1, 0)
        # A last row counts only once its outcome is written too.
        reached = np.minimum(reached, self.spec.descent.steps + (outcome != RUNNING))
        shares = np.minimum(reached / (wanted.descent.steps + 1), 1)
        return float(np.where(outcome == DIVERGED, 1, shares).sum() / wanted.repeats)


def count_outcomes(outcome: NDArray[np.int8]) -> dict[str, int]:
    return {name: int(np.count_nonzero(outcome == code)) for code, name in enumerate(OUTCOMES)}


def read_header(path: Path) -> Header:
    with opened(path) as file:
        return header_of(path, file.attrs, read_array(file, "outcome"), read_array(file, "rows_done"))


def header_of(path: Path, attrs: Mapping[str, Any], outcome: NDArray[np.int8], rows_done: Integers) -> Header:
    """The header from what was read of the file at `path`, which must hold one run."""
    if attrs["format"] != RUN_FORMAT:
        raise UnusableFile(f"{path} is a collected sweep, not one run")
    text = attrs["spec"]
    return Header(text, stored_spec(text), attrs.get("data_digest"), outcome, rows_done)
