"""Fixtures that several test files use."""

from toy_simulation import toy  # noqa: F401
