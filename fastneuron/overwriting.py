"""--overwrite in a user's own job script, which runs again whole when Slurm requeues it."""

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
        spared = bool(slurm_restarts()) and self._path.exists() and self._path.read_bytes() == self._text
        if spared:
            logger.info("Job %s overwrote %s before it was requeued, so it now resumes", self._job, output)
        return spared

    def leave(self) -> None:
        """Once the old results are gone."""
        if self._job:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.write_bytes(self._text)
