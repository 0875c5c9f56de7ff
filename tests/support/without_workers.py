"""A fixture that runs a sweep's cells in the test's own process, since starting a worker takes a second."""

import pytest

from fastneuron.engine import Simulation
from fastneuron.sweep.running import run_cells


@pytest.fixture(autouse=True)
def cells_run_here(monkeypatch):
    monkeypatch.setattr(
        "fastneuron.api.run_cells",
        lambda sweep, **options: run_cells(sweep, **options | {"simulate": Simulation}),
    )
