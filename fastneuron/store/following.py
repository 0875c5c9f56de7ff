"""A spec with `student.start_from`, completed by the keys that follow from its origin.

The origin is the end of the result that the spec names (see `origin.py`). The student must be that result's.
The teacher, the seed and the number of starts are taken from it too, unless the spec sets its own.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fastneuron.arguments import check_not_an_input
from fastneuron.arrays import Floats
from fastneuron.exceptions import BadInput, BadKey
from fastneuron.spec import Spec
from fastneuron.spec.magnitudes import FactsOf
from fastneuron.spec.reduction import Span
from fastneuron.spec.tables import Tables
from fastneuron.spec.values import shown
from fastneuron.store.origin import Origin, named_origin

logger = logging.getLogger("fastneuron")

_INHERITED = ["seed", "student.learn_outputs", "student.learn_parameter"]  # unless the spec sets them
_STUDENT_WORDS = ["student.kind", "student.units", "student.activation"]  # These must be the origin's,
_SIZES = ["student.width", "data.dim"]  # and so must these.
_EXPLODED = 100  # times the median start's size: a larger one has no say in the default step


class Origins:
    """Where the specs of one command find their origins. Each is read once, so all cells get the same."""

    def __init__(self, continued: Sequence[Path] = (), keepers: Sequence[Path] = ()) -> None:
        """Both lists name files that may keep a copy of an origin.

        `continued` are outputs that go on: their copy outranks the result that it was taken from. The copies
        in `keepers` serve only a spec that names its origin by `student.origin`.
        """
        self._continued, self._keepers = continued, keepers
        self._found: dict[tuple[Path, str | None], Origin] = {}
        self._largest_start: Callable[[Origin], dict[str, Any]] = cache(_largest_start)

    @property
    def used(self) -> tuple[Origin, ...]:
        return tuple(self._found.values())

    def spec_of(self, keys: Mapping[str, Any], facts_of: FactsOf) -> Spec:
        """`Spec.from_keys`, for a spec that may have an origin."""
        if keys.get("student.start_from") is None:
            return Spec.from_keys(keys, facts_of)
        given = {key: value for key, value in keys.items() if value is not None}
        origin = self._origin(_read_key(given, "student.start_from"), _read_key(given, "student.origin"))
        offered = _keys_that_follow(origin, given)
        following = {key: value for key, value in offered.items() if key not in given}
        try:
            spec = Spec.from_keys({**keys, **following}, facts_of, self._largest_start(origin))
        except BadKey as error:
            if error.key not in following:
                raise
            # The user did not set that key, so the advice would not help.
            raise BadInput(f"{error.cause}, and it follows from {origin.path}") from None
        _check_fits(spec, origin)
        return spec

    @cached_property
    def _kept(self) -> list[Origin]:
        return Origin.kept_in(self._continued)

    def _origin(self, path: Path, name: str | None) -> Origin:
        """The origin for these values of `student.start_from` and `student.origin`."""
        if (path, name) not in self._found:
            try:
                kept = None if name else self._kept_from(path)
                self._found[path, name] = origin = kept or named_origin(path, name, self._keepers)
            except BadInput as error:
                raise BadInput(f"student.start_from: {error}") from None
            if lost := int(origin.diverged.sum()):
                logger.info("%d of the %d starts of %s diverged, and stay so", lost, origin.starts, path)
        return self._found[path, name]

    def _kept_from(self, path: Path) -> Origin | None:
        """The copy that an output took from this path, perhaps before both were moved."""
        copies = [each for each in self._kept if each.path == path]
        if not copies and not path.exists():
            copies = [each for each in self._kept if each.path.name == path.name]
        if len(copies) != 1:
            return None
        with suppress(BadInput):  # A result that is gone is no news.
            if Origin.at_end_of(path).name != copies[0].name:
                logger.warning(
                    "%s has changed since the output was begun from it. The output keeps its first starts; "
                    "to begin from the new ones, choose another output",
                    path,
                )
        return replace(copies[0], path=path)

    def check_spared(self, out: Path) -> None:
        """Refuse an output that is an origin, or a sweep's folder that has one as a cell."""
        for origin in self.used:
            # A result that was moved into its origin's place is not that origin, and may go on.
            # It keeps a copy with the same `name`, which is a digest of the origin's numbers.
            if all(each.name != origin.name for each in Origin.kept_in([out])):
                check_not_an_input(out, [origin.path], "the result in student.start_from")
            if origin.path.parent == (out / "cells").resolve():
                raise BadInput(
                    f"student.start_from, {origin.path}, is a cell of {out}; choose another output"
                )


def _read_key(given: dict[str, Any], key: str) -> Any:
    """One key's value, checked and converted as a spec's is; None if it is not given."""
    return Tables.read({key: given[key]}).value(key) if key in given else None


def _keys_that_follow(origin: Origin, given: dict[str, Any]) -> dict[str, Any]:
    """The keys that a spec takes from its origin unless it sets them. Another kind of student is refused."""
    old, settings = origin.spec, origin.spec.settings()
    words = settings | {"student.activation": old.student.activation_used.text}
    for key in _STUDENT_WORDS:
        if key in given and key in words and (asked := _read_key(given, key)) != words[key]:
            raise _another_student(origin, key, words[key], asked)
    keys = {key: settings[key] for key in (*_INHERITED, *_STUDENT_WORDS, *_SIZES) if key in settings}
    keys |= {"repeats": origin.starts, "student.origin": origin.name}
    if "bias" in origin.parts:
        keys["student.bias"] = True
    if "data.file" in given:  # The file gives the dimension and the labels.
        del keys["data.dim"]
        return keys
    keys["data.labels"] = old.data.labels
    if old.data.reduced:
        keys |= {"data.mode": "fresh", "data.reduced": True}
    if not any(key.startswith("teacher.") for key in given):
        if old.teacher is None:
            raise BadInput(
                f"{origin.path} learned from the samples in {old.data.file}; set data.file, or a teacher"
            )
        keys |= {key: value for key, value in settings.items() if key.startswith("teacher.")}
    return keys


def _another_student(origin: Origin, key: str, there: Any, here: Any) -> BadInput:
    return BadInput(
        f"{key} is {shown(here)}, but the student of {origin.path} has {shown(there)}; "
        f'remove {key}, or set it to "none", and it follows from student.start_from'
    )


def _check_fits(spec: Spec, origin: Origin) -> None:
    """Refuse a spec whose student cannot begin at the origin's parameters."""
    old = origin.spec
    _check_same_span(spec, origin)
    if spec.data.file and spec.data.dim != old.data.dim:
        raise BadInput(
            f"the samples in data.file have the dimension {spec.data.dim}, but the student of {origin.path} "
            f"has {old.data.dim}"
        )
    for key in _SIZES:
        if spec.value(key) != old.value(key):
            raise _another_student(origin, key, old.value(key), spec.value(key))
    if "bias" in origin.parts and spec.student.bias is False:
        raise _another_student(origin, "student.bias", there=True, here=False)
    if old.data.has_complex_labels and not spec.data.has_complex_labels and "output_weights" in origin.parts:
        raise BadInput(f"the labels are real, but the network of {origin.path} has complex output weights")
    origin.check_serves(spec.repeats)


def _check_same_span(spec: Spec, origin: Origin) -> None:
    """Refuse a change of `data.reduced`, and with that key a change of the teacher.

    A reduced run's weights are coordinates, which mean something only beside its own teacher's.
    """
    old = origin.spec
    if spec.data.reduced != old.data.reduced:
        raise _another_student(origin, "data.reduced", old.data.reduced, spec.data.reduced)
    if not spec.data.reduced:
        return
    is_drawn = old.value("teacher.weights") is None
    keys = ["teacher.weights", "seed"] if is_drawn else ["teacher.weights"]
    if Span.of(spec) != Span.of(old) or any(spec.value(key) != old.value(key) for key in keys):
        raise BadInput(
            f"{origin.path} has data.reduced, so its weights hold only beside its own teacher's; "
            "remove seed and the keys of [teacher], and they follow from student.start_from"
        )


def _largest_start(origin: Origin) -> dict[str, Any]:
    """The keys of one start that stands for all, where a default or a check looks at the start.

    Each parameter comes from the start in which it is largest, apart from starts that have exploded.
    """

    def largest(values: Floats) -> Any:
        starts = values.reshape(origin.starts, -1)
        sizes = np.linalg.norm(starts, axis=1)
        return starts[np.argmax(np.where(sizes <= _EXPLODED * np.nanmedian(sizes), sizes, -1))]

    parts: dict[str, Any] = dict(origin.parts)
    if "output_weights" in parts and origin.spec.data.has_complex_labels:
        parts["output_weights"] = parts["output_weights"] @ (1, 1j)
    return {f"student.{name}": (tuple(largest(parts[name]).tolist()),) for name in parts if name != "bias"}
