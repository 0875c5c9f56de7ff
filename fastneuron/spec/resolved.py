"""One run's spec, checked and with every default filled in.

The keys that a user gives go through four stages. Formulas of other keys are worked out. The keys are read,
with those that they imply, which gives a *draft*. The draft is *completed* with the defaults that depend on
other keys, and checked. Last, the step size and the start's scale are *chosen*, if they are unset.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Self

import tomli_w

from fastneuron.activations.exact import Method
from fastneuron.exceptions import BadInput
from fastneuron.recording import Recording
from fastneuron.sample_file import Sizes
from fastneuron.spec import activation_keys, exactness, reduction, rules, start_keys, unmarked, values
from fastneuron.spec.choices import CHOSEN_KEYS, INIT_SCALE, with_choices
from fastneuron.spec.key_formulas import Idle, worked_out
from fastneuron.spec.magnitudes import FactsOf, FileFacts
from fastneuron.spec.source import (
    Overrides,
    SpecSource,
    flatten,
    overridden,
    parse_toml,
    read_overrides,
    read_source,
)
from fastneuron.spec.tables import KEYS, TABLES, Kind, Tables, check_known, nested

# The first release named these in an identity even at their defaults. Never add to them.
_ALWAYS_NAMED = frozenset(
    {"seed", "teacher.kind", "teacher.bias", "student.kind", "student.bias", "record.per_decade"}
    | {"data.mode", "data.dim", "data.samples", "data.test_samples", "data.noise", "data.precision"}
    | {"descent.step_size", "descent.edge_window", "descent.phase_map"}
)
_MARK = "# Left to the defaults:"  # begins a stored spec, and is followed by its chosen keys
_recording = lru_cache(16)(Recording)  # The cells of a sweep share one, with its grid.


class Spec(Tables):
    """A whole, valid spec, from `load_spec` or `from_toml`. A key that does not apply keeps its default."""

    @classmethod
    def from_keys(
        cls, keys: Mapping[str, Any], facts_of: FactsOf = FileFacts, start: Mapping[str, Any] | None = None
    ) -> "Spec":
        """The spec of the dotted keys that a user gives. `facts_of` reads data.file.

        With student.start_from, `start` has keys such as student.weights that stand for the result which it
        names. The check of the activation and the chosen defaults look at those.
        """
        given, named = worked_out(_set_keys(keys), partial(cls._defaults, facts_of, start))
        spec = cls._completed(*_drafted(given, facts_of, rules.check_all_apply))
        spec.descent.step_sizes.check(spec.descent.steps)
        spec = spec._with_choices(given, facts_of, start)
        # Other values follow from a choice that a formula names, so a later choice must not replace it.
        return spec.changed({}, spec.chosen - named) if named else spec

    def _with_choices(
        self, given: Collection[str], facts_of: FactsOf, start: Mapping[str, Any] | None
    ) -> "Spec":
        """This spec with its activations checked, and with chosen values for the CHOSEN_KEYS not `given`."""
        chosen = CHOSEN_KEYS.difference(given, rules.keys_not_applying(self))
        begun = self.changed(start, chosen) if start else self
        activation_keys.check_formulas(begun)
        begun = with_choices(begun, chosen, facts_of)
        return self.changed({key: begun.value(key) for key in chosen}, chosen) if start else begun

    @classmethod
    def _defaults(
        cls,
        facts_of: FactsOf,
        start: Mapping[str, Any] | None,
        given: dict[str, Any],
        wanted: Collection[str],
    ) -> dict[str, Any]:
        """The defaults of the `wanted` keys, which formulas name. One that does not apply gets an `Idle`.

        The `given` keys are those worked out so far, so they may be incomplete and may disagree.
        """
        draft, given = _drafted(given, facts_of, lambda *_: None)
        spec, idle = cls.read(rules.dependent_defaults(draft) | given), rules.keys_not_applying(draft)
        if CHOSEN_KEYS.intersection(wanted):
            try:
                spec = cls._completed(draft, given)._with_choices(given, facts_of, start)
            except BadInput:  # Either better values of the others mend this, or the spec is refused for it.
                wanted = set(wanted) - CHOSEN_KEYS
        found = {key: spec.init_scale_used if key == INIT_SCALE else spec.value(key) for key in wanted}
        return found | {key: Idle(idle[key]) for key in wanted if key in idle}

    @classmethod
    def from_toml(cls, text: str) -> Self:
        """The inverse of `to_toml` of any release. It chooses no defaults, and does not open data.file."""
        given = _set_keys(flatten(parse_toml(text, "the stored spec"), Path()))
        draft = Tables.read(given)
        rules.check_all_apply(draft, given)
        spec = cls._completed(draft, given)
        if text.startswith(_MARK):
            return spec.changed({}, text.partition("\n")[0].removeprefix(_MARK).split())
        omitted = {key: value for key, value in unmarked.omitted_values(spec).items() if key not in given}
        return cls._completed(draft, given | omitted) if omitted else spec

    def with_stored_numbers(self, numbers: Mapping[str, float], beginning: str) -> Self | None:
        """What `from_toml` would give if this spec's text held these numbers, found without parsing it.

        `beginning` is how that text begins. It returns None if only `from_toml` can tell.
        """
        is_marked = beginning.startswith(_MARK)
        spec = self.changed(numbers, None if is_marked else ())
        if not is_marked:
            del vars(spec)["chosen"]  # The numbers tell, once it is asked for.
        if numbers.keys() == {"seed"}:
            return spec
        rules.check_agreement(spec)
        return spec if is_marked or not any(map(unmarked.omitted_values, (self, spec))) else None

    @classmethod
    def _completed(cls, draft: Tables, given: dict[str, Any]) -> Self:
        """The `given` keys, which `draft` holds as read, with their dependent defaults, and checked."""
        spec = cls.read(rules.dependent_defaults(draft) | given)
        if spec.data.file:
            spec = spec.model_copy(update={"teacher": None})
        rules.check_agreement(spec)
        return spec

    @cached_property
    def chosen(self) -> frozenset[str]:
        """The keys whose values fastneuron chose, as the user left them unset. Equality ignores this.

        `changed` sets it for most specs. It is worked out here only for a stored spec that does not say.
        """
        return unmarked.keys_left_unset(self) - rules.keys_not_applying(self).keys()

    def changed(self, keys: Mapping[str, Any], chosen: Iterable[str] | None = None) -> Self:
        """A copy with these values, which are not checked, and perhaps with other `chosen` keys."""
        update = {
            name: getattr(self, name).model_copy(update=value) if name in TABLES else value
            for name, value in nested(keys).items()
        }
        spec = self.model_copy(update=update)
        vars(spec).pop("recording", None)
        vars(spec)["chosen"] = self.chosen if chosen is None else frozenset(chosen)
        return spec

    def continuing(self, stored: "Spec") -> Self:
        """This spec with the identity of the `stored` one, whose result it is to go on with.

        The two are the same run, but may differ in their chosen values and by rounding.
        """
        kept = (key for key in stored.settings().keys() | stored.chosen if key != "data.file")
        identity = {key: stored.value(key) for key in kept if KEYS[key].kind is Kind.IDENTITY}
        return self.changed(identity, self.chosen | stored.chosen)

    def to_toml(self) -> str:
        """The text that a result stores. Its first line is a comment that names the `chosen` keys."""
        return f"{' '.join([_MARK, *sorted(self.chosen)])}\n{tomli_w.dumps(nested(self.settings()))}"

    def settings(self) -> dict[str, Any]:
        """The dotted keys that apply and are set, with values that TOML and JSON can hold."""
        idle = rules.keys_not_applying(self)
        applying = {key: self.value(key) for key in KEYS if key not in idle}
        return {key: _plain(value) for key, value in applying.items() if value is not None}

    def identity(self) -> dict[str, Any]:
        """The settings that make this run what it is: two specs with the same may share a result file.

        A key at its default is left out, so that adding one changes no identity, and no name made of it.
        """
        return {
            key: value
            for key, value in self.settings().items()
            if KEYS[key].kind is Kind.IDENTITY
            and (key in _ALWAYS_NAMED or self.value(key) != KEYS[key].default)
        }

    @cached_property
    def recording(self) -> Recording:
        return _recording(self.descent.steps, self.record.per_decade, self.record.every)

    @property
    def weights_dim(self) -> int:
        """The d of a result's weights: `data.dim`, or with `data.reduced` that of the units' span."""
        return reduction.weights_dim(self)

    @property
    def has_population_loss(self) -> bool:
        """Whether the loss over the population can be computed, be it exactly or by sums along lines."""
        return exactness.has_population_loss(self)

    @property
    def exact_method(self) -> Method | None:
        return exactness.method_of(self)

    @property
    def has_closed_form(self) -> bool:
        """Whether the loss over the population is exact, and has a gradient."""
        return self.exact_method is not None

    @property
    def learns_parameter(self) -> bool:
        """Whether the activation's parameter moves, be it a phase or a formula's p."""
        student = self.student
        return self.descent.phase_speed > 0 if student.activation_used.has_edges else student.learn_parameter

    @property
    def uses_all_samples(self) -> bool:
        """Whether every step sees the same, whole data set."""
        return self.data.mode == "fixed" and not self.mini_batch

    @property
    def mini_batch(self) -> int:
        return self.data.mini_batch


def load_spec(source: SpecSource | Spec, overrides: Overrides = ()) -> Spec:
    """The spec of one run, from a dict, a TOML file or a preset's name."""
    keys = keys_of(source, read_overrides(overrides))
    if any(key.startswith("sweep.") for key in keys):
        raise BadInput('this spec is a sweep, and one run is needed here; set sweep = "none"')
    return Spec.from_keys(keys)


def keys_of(source: SpecSource | Spec, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A source's dotted keys with the overrides applied, less those that a new mode or origin makes idle."""
    keys = source.settings() if isinstance(source, Spec) else overridden({}, read_source(source))
    if (mode := str(overrides.get("data.mode")).lower()) in rules.IDLE_IN_MODE:
        # A bias or a file is part of the problem, so it stays, and is refused.
        keys = _without_idle_keys(keys, overrides, rules.IDLE_IN_MODE[mode], f"{mode} mode")
    if overrides.keys() & {"student.start_from", "sweep.student.start_from"}:
        keys.pop("student.origin", None)
        replaced = start_keys.replaced_by(overrides, keys)
        keys = _without_idle_keys(keys, overrides, replaced, "student.start_from")
    return overridden(keys, overrides)


def _without_idle_keys(
    keys: Mapping[str, Any], overrides: Mapping[str, Any], unused: Collection[str], cause: str
) -> dict[str, Any]:
    """The keys less the `unused` ones, also in a sweep's lists and cases. It logs which, and the `cause`."""
    dropped = set()

    def kept(table: Mapping[str, Any]) -> dict[str, Any]:
        idle = {key for key in table if key.removeprefix("sweep.") in unused}
        dropped.update(idle)
        return {key: value for key, value in table.items() if key not in idle}

    keys = kept(keys)
    if isinstance(cases := keys.get("sweep.cases"), list):
        keys["sweep.cases"] = [kept(case) if isinstance(case, dict) else case for case in cases]
    if told := sorted(dropped - overrides.keys()):
        logging.getLogger("fastneuron").info("Leaving out what %s does not use: %s", cause, ", ".join(told))
    return keys


def _drafted(
    given: dict[str, Any], facts_of: FactsOf, check: Callable[[Tables, Collection[str]], None]
) -> tuple[Tables, dict[str, Any]]:
    """Add the keys that the given ones imply. Returns all of them twice: read into tables, and as written.

    `check` is called on the draft and its keys before data.file is opened.
    """
    draft = Tables.read(given)
    if (completed := activation_keys.completed(draft, given)) != given:
        given, draft = completed, Tables.read(completed)
    check(draft, given)
    if draft.data.file:
        sizes = facts_of(draft.data.file).sizes(draft.student.is_complex)
        given = given | _sizes_in_file(sizes, draft, given)
        draft = Tables.read(given)
    if implied := _unit_by_unit(draft, given) | start_keys.implied_by_biases(draft):
        given = given | implied
        draft = Tables.read(given)
    return draft, given


def _unit_by_unit(draft: Tables, given: Mapping[str, Any]) -> dict[str, Any]:
    """New values for the keys whose lists mean something else in a network than their readers assume.

    Complex weights are put in order unit by unit. A flat list of phases or parameters is one start, with a
    number for each unit. It also checks the length of each row of the teacher's weights.
    """
    student, dim, keys = draft.student, draft.data.dim, dict[str, Any]()
    if student.kind == "network" and values.holds_complex(given.get("student.weights")):
        keys["student.weights"] = [values.unit_by_unit(start, dim) for start in student.weights or ()]
    for key in ("student.phase", "student.parameter") if student.kind == "network" else ():
        if (starts := draft.value(key)) and all(isinstance(each, float) for each in starts):
            keys[key] = [list(starts)]
    taught = given.get("teacher.weights")
    if isinstance(taught, list) and isinstance(taught[0], list):
        for unit in values.weight_starts(taught):
            rules.check_length("a row of teacher.weights", len(unit), draft)
    elif isinstance(taught, list) and values.holds_complex(taught):
        keys["teacher.weights"] = values.unit_by_unit(draft.value("teacher.weights"), dim)
    return keys


def _set_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that are set, which None is not. An unknown key is refused either way."""
    for key, value in keys.items():
        check_known(key, value)
    return {key: value for key, value in keys.items() if value is not None}


def _sizes_in_file(held: Sizes, draft: Tables, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of [data] that follow from what data.file holds. A given one that differs is refused."""
    sizes = {f"data.{name}": size for name, size in held._asdict().items()}
    for key, size in sizes.items():
        if key in given and draft.value(key) != size:
            raise BadInput(
                f"{key} is {draft.value(key)}, but data.file makes it {size}; "
                f'remove {key}, or set it to "none"'
            )
    return sizes


def _plain(value: Any) -> Any:
    """A key's value in the types that TOML and JSON can hold."""
    if isinstance(value, tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, complex):
        return f"{value.real!r}{value.imag:+}j"
    return str(value) if isinstance(value, Path) else value
