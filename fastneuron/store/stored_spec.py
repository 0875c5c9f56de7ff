"""Reading the specs of many results quickly.

The specs of a sweep's cells mostly differ in a few numbers alone. Texts that do are a *family*. The first
text of a family is parsed, and of a later one only the numbers that differ are read and checked.
"""

import json
import re
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from fastneuron.spec import KEYS, Spec
from fastneuron.spec.source import flatten, parse_toml

_NUMBER = re.compile(r" = (-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?)(?=\n)")
_LONGEST = 2**14  # characters; a longer text lists many weights, and is too large to remember
_REMEMBERED = 512  # texts, and families


def stored_spec(text: str) -> Spec:
    """What `Spec.from_toml` gives for the spec in a result."""
    return _remembered(text) if len(text) <= _LONGEST else Spec.from_toml(text)


@lru_cache(_REMEMBERED)
def _remembered(text: str) -> Spec:
    pieces = _NUMBER.split(text)
    return _family(tuple(pieces[::2])).read(text, pieces[1::2])


class _Family:
    """The texts that have these `pieces` between the numbers of their keys."""

    def __init__(self, pieces: tuple[str, ...]) -> None:
        self._pieces = pieces
        self._last: tuple[Spec, list[str]] | None = None  # the spec read last, and its numbers as text

    def read(self, text: str, numbers: list[str]) -> Spec:
        """The spec of a text of this family, which has these numbers between its pieces."""
        spec = None
        with suppress(ValueError, KeyError):  # Then the whole text is parsed, which says what is wrong.
            spec = self._last and self._changed(*self._last, numbers)
        spec = spec or Spec.from_toml(text)
        self._last = spec, numbers
        return spec

    def _changed(self, known: Spec, known_numbers: list[str], numbers: list[str]) -> Spec | None:
        """The `known` spec with the `numbers` that differ from its own; None if the text must be parsed."""
        keys = {self._keys[n]: number for n, number in enumerate(numbers) if number != known_numbers[n]}
        values = {key: KEYS[key].read(json.loads(number)) for key, number in keys.items()}
        return known.with_stored_numbers(values, self._pieces[0])

    @cached_property
    def _keys(self) -> dict[int, str]:
        """The keys that apply, by the places of their numbers. A text with those places as values tells."""
        assert self._last
        *before, end = self._pieces
        numbered = "".join(f'{piece} = "#{place}"' for place, piece in enumerate(before)) + end
        marks = flatten(parse_toml(numbered, "the stored spec"), Path())
        settings = self._last[0].settings()
        return {int(marks[key][1:]): key for key in settings if re.fullmatch(r"#\d+", str(marks.get(key)))}


_family = lru_cache(_REMEMBERED)(_Family)
