"""From a dict, a TOML file or a preset's name, and any overrides, to one flat dict of dotted keys."""

import ast
import logging
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastneuron.exceptions import BadInput
from fastneuron.presets import preset_path
from fastneuron.spec.tables import TABLES
from fastneuron.spec.values import is_one_line, shown

SpecSource = Mapping[str, Any] | str | os.PathLike[str]
Overrides = Mapping[str, Any] | Iterable[str]

LARGEST_FILE = 100_000_000  # characters
DEEPEST = 8  # lists and tables within each other; a valid spec needs 6


def read_source(source: SpecSource) -> dict[str, Any]:
    """The dotted keys of a dict, a file or a preset, not yet checked. A key that is "none" holds None."""
    if isinstance(source, Mapping):
        return flatten(source, Path())
    if not isinstance(source, str | os.PathLike):
        raise BadInput(f"a spec is a dict, a TOML file's path or a preset's name, not {shown(source)}")
    try:
        path = file_of(source)
        # Comments in an older encoding do no harm.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise BadInput(f"cannot read the spec {str(source)!r}: {error.strerror}") from None
    if "\0" in text:
        raise BadInput(f"{str(path)!r} is not UTF-8 text; a spec is a TOML file saved as UTF-8")
    if len(text) > LARGEST_FILE:
        raise BadInput(f"{str(path)!r} is too large for a spec: the limit is {LARGEST_FILE:,} characters")
    keys = flatten(parse_toml(text, repr(str(path))), path.parent)
    if not keys:
        logging.getLogger("fastneuron").info("%s sets no keys, so the defaults hold", path)
    return keys


def file_of(source: str | os.PathLike[str]) -> Path:
    """The file at this path, or else that of the preset with this name."""
    path = Path(source)
    # A folder does not count, since a sweep's may be named after its preset.
    return path if path.exists() and not path.is_dir() else preset_path(str(source), "spec file or preset")


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """Parse TOML, or refuse it with a hint at the usual mistakes. The message calls the text `name`."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        hint = 'write key = value, with words in "straight quotes" and numbers as 0.5 or 1e6, each key once'
        if re.search(r"[=\[,] *(True|False|None|TRUE|FALSE)\b", line):
            hint = 'TOML writes true and false in small letters, and "none" in quotes'
        if space := re.search(r"[^\S \t]|\u200b", line):  # It comes with text pasted from a page.
            hint = f"the line holds {space[0]!r}, which only looks like a space; type a plain one"
        raise BadInput(f"{name} is not valid TOML: {error}: {line[:60]!r}; {hint}") from None


def read_overrides(overrides: Overrides) -> dict[str, Any]:
    """The dotted keys of a dict, or of `KEY=VALUE` texts, of which the last for a key counts."""
    if isinstance(overrides, Mapping):
        return flatten(overrides, Path())
    if not isinstance(overrides, Iterable):
        raise BadInput(f"overrides are a dict or a list of KEY=VALUE texts, not {shown(overrides)}")
    keys: dict[str, Any] = {}
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, _, text = (part.strip() for part in str(override).partition("="))
        if not key or not text:
            raise BadInput(f"--set takes KEY=VALUE, such as data.samples=1e6, not {shown(override)}")
        for name, value in flatten({key.replace('"', ""): _typed_value(text)}, Path()).items():
            keys.pop(name, None)  # It moves to the end, since the order counts where a table is unset.
            keys[name] = value
    return keys


def _typed_value(text: str) -> Any:
    """A value as TOML or Python writes it. Anything else is a word."""
    with suppress(ValueError, RecursionError):
        (value,) = tomllib.loads(f"value = {text}").values()
        return value
    if "," not in text or re.fullmatch(r"[([{].*[])}]", text):  # Python would read 0,5 as two numbers.
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return ast.literal_eval(text)
    # A shell takes the quotes out of ["real","complex"].
    if words := re.fullmatch(r"\[([^][]+)\]", text):
        return [_typed_value(word.strip()) for word in _entries(words[1])]
    return text


def _entries(text: str) -> list[str]:
    """The text cut at its commas, but for those within round brackets, as in min(t, 1)."""
    entries, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and depth <= 0:
            entries.append("")
        else:
            entries[-1] += character
    return entries


def overridden(keys: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The keys with the overrides applied. None, which stands for "none", unsets a key or a whole table."""
    merged = dict(keys)
    for name, value in overrides.items():
        if value is None and name in (*TABLES, "sweep"):
            merged = {key: old for key, old in merged.items() if key.partition(".")[0] != name}
        else:
            merged[name] = value
    return merged


def flatten(table: Mapping[Any, Any], folder: Path, prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """Dotted keys with plain values, and each file's path made absolute from `folder`."""
    keys: dict[str, Any] = {}
    for name, value in table.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and depth < DEEPEST and (value or key in (*TABLES, "sweep")):
            inner = flatten(value, folder, f"{key}.", depth + 1)
        else:
            inner = {key: _plain(value, key, folder, depth)}
        if twice := keys.keys() & inner.keys():
            raise BadInput(f"{min(twice)!r} is given twice; remove one")
        keys |= inner
    return keys


def _plain(value: Any, key: str, folder: Path, depth: int) -> Any:
    """A value in the types that TOML gives: lists for arrays and ranges, text for paths. "none" is None.

    A key that names a file gets an absolute path, which starts from `folder` if it was relative.
    """
    if depth >= DEEPEST:
        raise BadInput(f"{key[:80]!r} is nested too deeply; give it a value or a list")
    if hasattr(value, "tolist") and not isinstance(value, type):  # NumPy's arrays and numbers
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, range):
        value = list(value[: LARGEST_FILE // 10])  # already past every limit, and still quick to refuse
    if isinstance(value, list | tuple):
        return [_plain(entry, key, folder, depth + 1) for entry in value]
    if isinstance(value, Mapping):
        return flatten(value, folder, depth=depth + 1)
    if isinstance(value, str) and value.lower() == "none":
        return None
    if key.endswith(("data.file", "student.start_from")) and is_one_line(value):
        return os.path.realpath(folder / os.path.expanduser(value))  # noqa: PTH111 (Path's raises on ~typo)
    return value
