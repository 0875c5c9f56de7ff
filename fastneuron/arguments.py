"""Checks of the arguments that several functions of the API share."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from fastneuron.exceptions import BadInput
from fastneuron.spec.values import shown

Value = TypeVar("Value")


def checked(name: str, read: Callable[[Any], Value], value: Any) -> Value:
    """The argument `name`, converted by one of the readers of a spec's values, or else BadInput.

    NumPy's numbers and arrays count as Python's.
    """
    try:
        return read([*map(_plain, value)] if isinstance(value, list | tuple) else _plain(value))
    except ValueError as error:
        raise BadInput(f"{name} {error}") from None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def checked_path(name: str, path: str | os.PathLike[str]) -> Path:
    """The argument `name` as a path. `~` is expanded, so that what one function writes, another finds."""
    if not isinstance(path, str | os.PathLike) or not str(path) or "\0" in str(path):
        raise BadInput(f"{name} must be a path, not {shown(path)}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on ~typo)


def check_not_an_input(out: Path, inputs: Iterable[Path], what: str) -> None:
    """Refuse an output that is one of the `inputs` under any name. `what` describes them to the user."""
    if out.is_file() and any(path.exists() and out.samefile(path) for path in inputs):
        raise BadInput(f"{out} is {what}, and an output never replaces an input; choose another output")
