"""Overwriting only once, in a user's own job script that has --overwrite.

Slurm runs the whole script again when it requeues the job, which would discard the first attempt's work. So a
job that overwrites leaves a mark, and a later attempt that finds the mark resumes.
"""

import hashlib
import logging
import os
from collections.abc import Iterable
from pathlib import Path

from fastneuron.resources import slurm_restarts

logger = logging.getLogger("fastneuron")


class OverwriteMark:
    """A file which says that this job has already overwritten an output with these specs."""

    def __init__(self, path: Path, spec_texts: Iterable[str]) -> None:
        self._path = path
        self._job = os.environ.get("SLURM_JOB_ID")
        self._text = f"{self._job} {hashlib.sha256(''.join(spec_texts).encode()).hexdigest()}\n".encode()

    def spares(self, output: Path) -> bool:
        """Whether this is a requeued attempt that finds its own mark, and so must not overwrite."""
        spared = bool(slurm_restarts()) and self._path.exists() and self._path.read_bytes() == self._text
        if spared:
            logger.info("Job %s overwrote %s before it was requeued, so it now resumes", self._job, output)
        return spared

    def leave(self) -> None:
        """Write the mark, if this is a Slurm job. Call it only once the old results are gone."""
        if self._job:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(self._text)
