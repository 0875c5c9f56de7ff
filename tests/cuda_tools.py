"""Whether the CUDA tests can run here."""

import os
from importlib.metadata import PackageNotFoundError, distribution

import pytest


def installed(package):
    """The package; or else the test is skipped, or failed if FASTNEURON_REQUIRE_CUDA_TOOLS=1."""
    try:
        return distribution(package)
    except PackageNotFoundError:
        give_up = pytest.fail if os.environ.get("FASTNEURON_REQUIRE_CUDA_TOOLS") == "1" else pytest.skip
    give_up(f"{package} is not installed; pip install '.[cuda-test]'")
