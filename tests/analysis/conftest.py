"""Fixtures with which the tests of the analysis make real runs."""

import pytest
from click.testing import CliRunner

import fastneuron as fn
from fastneuron.cli import main


@pytest.fixture
def results(tmp_path):
    """A function that runs a spec, with any `key=value` settings on top, and loads the result."""

    def run(keys, settings=""):
        path = fn.run(keys, tmp_path / "run.h5", overrides=settings.split(), progress=False, overwrite=True)
        return fn.load(path)

    return run


@pytest.fixture
def printed():
    """A function that returns what a command prints. The command must succeed."""

    def invoke(*words):
        done = CliRunner().invoke(main, list(map(str, words)))
        assert done.exit_code == 0, done.stderr
        return done.stdout

    return invoke
