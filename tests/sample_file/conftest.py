"""Fixtures of the sample files' tests. test_reading.py has its own of both."""

import pytest

from fastneuron.sample_file import reading


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Five rows of four columns, so that even a tiny file is read in several pieces."""
    monkeypatch.setattr(reading, "_PIECE_VALUES", 20)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "samples"
