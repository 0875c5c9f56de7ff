"""One run's spec, checked and with every default filled in."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import tomli_w

from fastneuron.errors import BadInput
from fastneuron.recording import Recording
from fastneuron.sample_file import check_fits_float32, read_sizes
from fastneuron.spec import rules
from fastneuron.spec.source import (
    Overrides,
    Source,
    flatten,
    overridden,
    parse_toml,
    read_overrides,
    read_source,
)
from fastneuron.spec.tables import KEYS, Kind, Tables, check_known, nested


class Spec(Tables):
    """Make one with `load_spec` or `Spec.from_toml`. A key that does not apply keeps its default."""

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any], *, open_file: bool = True) -> Self:
        """From dotted keys. Without `open_file`, the sizes of data.file are taken from the keys."""
        given = _set_keys(keys)
        draft = Tables.read(given)
        rules.check_all_apply(draft, given)
        if draft.data.file and open_file:
            given |= _sizes_in_file(draft.data.file, draft, given)
            if draft.data.precision == "float32":
                check_fits_float32(draft.data.file)
        spec = cls.read(rules.dependent_defaults(draft) | given)
        if spec.data.file:
            spec = spec.model_copy(update={"teacher": None})
        rules.check_agreement(spec)
        return spec

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """The inverse of `to_toml`. It does not open data.file."""
        return cls.from_keys(flatten(parse_toml(text, "the stored spec"), Path()), open_file=False)

    def to_toml(self) -> str:
        return tomli_w.dumps(nested(self.settings()))

    def settings(self) -> dict[str, Any]:
        """The dotted keys that apply and are set, with values that TOML and JSON can hold."""
        idle = rules.keys_not_applying(self)
        values = {key: self.value(key) for key in KEYS if key not in idle}
        return {key: _plain(value) for key, value in values.items() if value is not None}

    def identity(self) -> dict[str, Any]:
        """The settings that make this run what it is: two specs with the same may share a result file."""
        return {key: value for key, value in self.settings().items() if KEYS[key].kind is Kind.IDENTITY}

    @cached_property
    def recording(self) -> Recording:
        return Recording(self.descent.steps, self.record.per_decade, self.record.every)

    @property
    def has_population_loss(self) -> bool:
        return rules.has_population_loss(self)


def load_spec(source: Source | Spec, overrides: Overrides = ()) -> Spec:
    """The spec of one run, from a dict, a TOML file or a preset's name."""
    keys = overridden(keys_of(source), read_overrides(overrides))
    if any(key.startswith("sweep.") for key in keys):
        raise BadInput('this spec is a sweep, and one run is needed here; set sweep = "none"')
    return Spec.from_keys(keys)


def keys_of(source: Source | Spec) -> dict[str, Any]:
    return source.settings() if isinstance(source, Spec) else overridden({}, read_source(source))


def _set_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in keys.items():
        check_known(key, value)
    return {key: value for key, value in keys.items() if value is not None}


def _sizes_in_file(path: Path, draft: Tables, given: Mapping[str, Any]) -> dict[str, int]:
    sizes = {f"data.{name}": size for name, size in read_sizes(path)._asdict().items()}
    for key, size in sizes.items():
        if key in given and draft.value(key) != size:
            raise BadInput(
                f"{key} is {draft.value(key)}, but data.file makes it {size}; "
                f'remove {key}, or set it to "none"'
            )
    return sizes


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(entry) for entry in value]
    return str(value) if isinstance(value, Path) else value
