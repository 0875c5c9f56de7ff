"""Keys that are formulas of other keys, such as data.samples = "32 * data.dim".

Each key's name in a formula is replaced by its value. What is left is a formula of numbers, which any key
that takes a number can read, or a schedule in t alone. So a checked spec holds no reference to a key.

A formula may name a key that is left to its default, and that default may depend on other formulas. So the
defaults are guessed, the formulas worked out and the defaults found anew, until nothing changes.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from fastneuron.exceptions import BadInput
from fastneuron.formulas import FormulaError, read_formula
from fastneuron.formulas.graph import Node
from fastneuron.formulas.pairs import ComplexTerm
from fastneuron.formulas.reading import variables_in, with_numbers
from fastneuron.spec.tables import KEYS, suggestion_for
from fastneuron.spec.values import looks_like_formula, shown

Keys = dict[str, Any]  # a spec's values, by their dotted keys

_SCHEDULE = "descent.schedule"  # It is the one key that is text and yet may name others.


class Idle(NamedTuple):
    """Stands in for the default of a key that does not apply."""

    reason: str


# For the keys that are worked out so far, the defaults of some others.
DefaultsOf = Callable[[Keys, Collection[str]], Keys]


def keys_named(key: str, value: Any) -> set[str]:
    """The keys that this value of a key names. A formula that cannot be read is refused."""
    if not (KEYS[key].holds_numbers or key == _SCHEDULE):
        return set()
    return {name for text in _texts_in(value) for name in _keys_in(key, text)}


def worked_out(given: Keys, defaults_of: DefaultsOf) -> tuple[Keys, set[str]]:
    """The keys with numbers in place of the names in their formulas; and the unset keys that were named."""
    named = {key: names for key, value in given.items() if (names := keys_named(key, value))}
    if not named:
        return given, set()
    unset = set().union(*named.values()) - given.keys()
    defaults = {key: 1 if KEYS[key].default is None else KEYS[key].default for key in unset}
    for _ in range(len(unset) + 2):
        attempt, guessed = _Attempt(given, named, defaults), defaults
        if not unset or (defaults := guessed | defaults_of(attempt.keys, unset)) == guessed:
            if attempt.failures:
                raise attempt.failures[0]
            return attempt.keys, unset
    default = min(key for key in unset if defaults[key] != guessed[key])
    user = min(key for key in named if default in named[key])
    raise BadInput(
        f"{user} names {default}, whose default depends in turn on the formulas, so they form a cycle; "
        f"set {default}"
    )


class _Attempt:
    """All formulas, worked out with these defaults. The keys of those that fail are left out."""

    def __init__(self, given: Keys, named: Mapping[str, set[str]], defaults: Keys) -> None:
        """`named` has the keys that each formula names."""
        self._given, self._named, self._defaults = given, named, defaults
        self.keys = {key: value for key, value in given.items() if key not in named}
        self.failures: list[BadInput] = []
        for key in named:
            try:
                self._work_out((key,))
            except BadInput as failure:
                self.failures.append(failure)

    def _work_out(self, chain: tuple[str, ...]) -> None:
        """Work out the last key of the chain, in which each names the next."""
        if (key := chain[-1]) in chain[:-1]:
            cycle = " → ".join(chain[chain.index(key) :])
            raise BadInput(f"the formulas form a cycle, {cycle}; give one of these keys a number")
        if key not in self.keys:
            numbers = {name: self._number((*chain, name)) for name in sorted(self._named[key])}
            value = _with_numbers(self._given[key], numbers)
            _read(key, value, f"{key} = {shown(self._given[key])}")
            self.keys[key] = value

    def _number(self, chain: tuple[str, ...]) -> complex:
        """The value of the chain's last key, for the formula of the one before it."""
        user, key = chain[-2:]
        if not KEYS[key].holds_numbers:
            raise BadInput(f"{user} names {key}, which is not a number")
        if key in self._given:
            self._work_out(chain)
            value = _read(key, self.keys[key], key)
        else:
            value = self._defaults[key]
        if isinstance(value, Idle):
            raise BadInput(f"{user} names {key}, which does not apply {value.reason}; write a number there")
        if value is None:
            raise BadInput(f"{user} names {key}, which is not set; set it, or write a number there")
        if isinstance(value := _alone(key, value), bool | str | tuple):
            raise BadInput(f"{user} names {key}, which is {shown(value)} and not one number")
        return value


def _alone(key: str, value: Any) -> Any:
    """The value, but a list of one is its entry, and a bias without an imaginary part is a number."""
    while isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    return value[0] if key.endswith(".bias") and isinstance(value, tuple) and value[1] == 0 else value


def _read(key: str, value: Any, subject: str) -> Any:
    """The value as the key's reader gives it. A refusal begins with `subject`."""
    try:
        return KEYS[key].read(value)
    except ValueError as error:
        raise BadInput(f"{subject} {error}") from None


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for entry in value:
            if not isinstance(entry, float):  # A list may hold a million weights.
                yield from _texts_in(entry)


def _with_numbers(value: Any, numbers: Mapping[str, complex]) -> Any:
    if isinstance(value, list):
        return [_with_numbers(entry, numbers) for entry in value]
    return with_numbers(value, numbers) if isinstance(value, str) else value


@lru_cache(1024)
def _keys_in(key: str, text: str) -> frozenset[str]:
    """The keys that one text in the value of `key` names. A formula with any other name is refused."""
    own = {"t"} if key == _SCHEDULE else set()
    names = variables_in(text) - own
    keys = frozenset(names & KEYS.keys())
    # A word such as "auto" or "2GB" is left to the key's own reader.
    if keys or (names and (own or looks_like_formula(text))):
        try:
            read_formula(text, {name: ComplexTerm(Node(name)) for name in own | keys}, partial(_advice, key))
        except FormulaError as error:
            raise BadInput(f"{key} {error}") from None
    return keys


def _advice(key: str, name: str) -> str:
    """What to write in place of a name that is no key, in the formula of `key`."""
    if key == _SCHEDULE and "." not in name:
        return 'write a formula in the step t and in keys named in full, such as "min(t/descent.steps, 1)"'
    return f"only {_SCHEDULE} depends on t" if name == "t" else suggestion_for(name[:80])
