"""Fixtures that several test files use."""

import gc
import os

import pytest

from tests.support.slurm_cluster import CLIENTS
from tests.support.toy_simulation import toy  # noqa: F401


def pytest_configure():
    """The tests start hundreds of processes. Spare each the parsing of the source, and idle BLAS threads."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(100_000)  # Numba makes so many objects that collecting took a tenth of its time.


@pytest.fixture(autouse=True, scope="session")
def no_outside_slurm(tmp_path_factory):
    """Outside the test cluster, Slurm's commands would look for a controller on other hosts."""
    folder = tmp_path_factory.mktemp("refusals")
    for name in {*CLIENTS, "sbatch", "squeue", "scontrol", "srun"}:
        (folder / name).write_text(
            "#!/bin/sh\necho 'Slurm was called outside the test cluster' >&2\nexit 1\n"
        )
        (folder / name).chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, and sees errors as a user does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FASTNEURON_TRACEBACK", raising=False)
