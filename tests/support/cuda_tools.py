"""Whether the CUDA tests can run here, and the processes that they need."""

import os
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, distribution

import pytest


def installed(package):
    """The package; or else the test is skipped, or failed if FASTNEURON_REQUIRE_CUDA_TOOLS=1."""
    try:
        return distribution(package)
    except PackageNotFoundError:
        give_up = pytest.fail if os.environ.get("FASTNEURON_REQUIRE_CUDA_TOOLS") == "1" else pytest.skip
    give_up(f"{package} is not installed; pip install '.[cuda-test]'")


def cuda_release():
    """12 or 13, by the extra that is installed."""
    installed("numba-cuda")
    return int(installed("cuda-bindings").version.split(".")[0])


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
