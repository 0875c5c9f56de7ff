"""Reading a formula's text, by recursive descent. Its operators bind as Python's do.

The parser builds the formula's value as it goes, with no tree in between. Each error points at a place.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple, NoReturn

from fastneuron.formulas import pairs
from fastneuron.formulas.pairs import BINARY_FUNCTIONS, FUNCTIONS, ComplexTerm

LONGEST, DEEPEST = 500, 30  # characters; and brackets, signs and powers within each other

Advice = Callable[[str], str]  # what to write in place of an unknown name

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?[jJ]?)"
    r"|(?P<name>[A-Za-z_][A-Za-z0-9_]*(?:\.[A-Za-z_][A-Za-z0-9_]*)?|π)"
    r"|(?P<sign>\*\*|\S)"
)
_CONSTANTS = {"pi": ComplexTerm(math.pi), "π": ComplexTerm(math.pi)}
_SUMS = {"+": pairs.add, "-": pairs.subtract}
_PRODUCTS = {"*": pairs.multiply, "/": pairs.divide}
_HINTS = {
    "^": "write a power with **",
    ",": "a comma only parts the two arguments of min or max; write a fraction as 0.5",
    ")": "this bracket was not opened",
    **dict.fromkeys("<>=!", "a formula has no comparisons; min and max may do"),
    **dict.fromkeys("[]{}", "only round brackets are allowed"),
    **dict.fromkeys("−–—", "this only looks like a minus; type a plain -"),
    **dict.fromkeys("×·", "write a product with *"),
    "|": "write abs(...)",
}
_CONTEXT = 25  # characters that an error shows on each side of its place


def _printable(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else "?"


class FormulaError(ValueError):
    """A mistake at one place of a formula. The message ends a sentence that begins with the spec's key."""

    def __init__(self, text: str, place: int, reason: str) -> None:
        first, end = max(place - _CONTEXT, 0), place + _CONTEXT
        before, after = "…" if first > 0 else "", "…" if end < len(text) else ""
        shown = "".join(map(_printable, f"{before}{text[first:place]}»{text[place:end]}{after}"))
        super().__init__(f'is wrong at character {place + 1}, "{shown}": {reason}')


class _Token(NamedTuple):
    kind: str  # "number", "name", "sign" or "end"
    text: str  # in small letters
    place: int


def _with_multiples_of_pi(tokens: list[_Token]) -> Iterator[_Token]:
    """The tokens, with a * put between a number and pi, since angles are often written as 3pi/8.

    None is put where the meaning would be unclear, as in 1/2pi.
    """
    for place, token in enumerate(tokens):
        is_multiple = place > 0 and token.text in _CONSTANTS and tokens[place - 1].kind == "number"
        if is_multiple and (place == 1 or tokens[place - 2].text not in ("/", "**")):
            yield _Token("sign", "*", token.place)
        yield token


class _Parser:
    """Reads one formula. The method of each rule of the grammar takes its tokens, and gives their value."""

    def __init__(self, text: str, variables: Mapping[str, ComplexTerm], advice: Advice | None) -> None:
        self._text, self._variables, self._advice = text, variables, advice
        self._depth = 0
        found = (_Token(str(each.lastgroup), each[0].lower(), each.start()) for each in _TOKEN.finditer(text))
        # The tokens are kept in reverse, so that the next one is popped from the end.
        self._tokens = [*_with_multiples_of_pi([*found]), _Token("end", "", len(text))][::-1]

    def whole(self) -> ComplexTerm:
        value = self._sum()
        self._close("", "an operator such as + or * must come here")
        return value

    def _fail(self, token: _Token, reason: str) -> NoReturn:
        raise FormulaError(self._text, token.place, reason)

    def _take(self, *signs: str) -> _Token | None:
        """Take the next token if it is one of these signs, and else give None."""
        return self._tokens.pop() if self._tokens[-1].text in signs else None

    def _close(self, sign: str, reason: str) -> None:
        """Take the sign that must follow a value ("" at the end), or fail with a hint or the `reason`."""
        if not self._take(sign):
            token = self._tokens[-1]
            if token.kind in ("number", "name") or token.text == "(":
                self._fail(token, "an operator is missing here; write a product with *, as in 3*pi")
            self._fail(token, reason if sign and token.text in ",)" else _HINTS.get(token.text, reason))

    def _result(
        self, token: _Token, operation: Callable[..., ComplexTerm], *values: ComplexTerm
    ) -> ComplexTerm:
        """Apply an operation, and fail at `token` if it cannot be done or has no finite value."""
        try:
            value = operation(*values)
        except ArithmeticError as error:
            self._fail(token, str(error))
        if not all(math.isfinite(part) for part in value if isinstance(part, float)):
            self._fail(token, "this has no finite value")
        return value

    def _chain(
        self, operations: Mapping[str, Callable[..., ComplexTerm]], operand: Callable[[], ComplexTerm]
    ) -> ComplexTerm:
        """Read operands that are joined by operators of one precedence, from left to right."""
        value = operand()
        while token := self._take(*operations):
            value = self._result(token, operations[token.text], value, operand())
        return value

    def _sum(self) -> ComplexTerm:
        return self._chain(_SUMS, lambda: self._chain(_PRODUCTS, self._signed_power))

    def _signed_power(self) -> ComplexTerm:
        """Read an atom with any signs before it and any power after it. All nesting passes through here."""
        if self._depth > DEEPEST:
            self._fail(self._tokens[-1], f"a formula may be nested {DEEPEST} deep")
        self._depth += 1
        if sign := self._take(*_SUMS):
            value = _SUMS[sign.text](ComplexTerm(0.0), self._signed_power())
        else:
            value = self._atom()
            if token := self._take("**"):
                value = self._result(token, pairs.power, value, self._signed_power())
        self._depth -= 1
        return value

    def _atom(self) -> ComplexTerm:
        """Read a number, a name, a function's call or a formula in brackets."""
        token = self._tokens.pop()
        if token.kind == "number":
            number = complex(token.text)
            return self._result(token, lambda: ComplexTerm(number.real, number.imag))
        if token.kind == "name":
            return self._call(token) if token.text in FUNCTIONS else self._variable(token)
        if token.text != "(":
            wanted = "a number, a name or a bracket must come here"
            self._fail(token, wanted if token.text in ",)" else _HINTS.get(token.text, wanted))
        value = self._sum()
        self._close(")", "a closing bracket must come here")
        return value

    def _call(self, name: _Token) -> ComplexTerm:
        is_binary = name.text in BINARY_FUNCTIONS
        usage = f"write {name.text}({'x, y' if is_binary else 'x'})"
        if not self._take("("):
            self._fail(self._tokens[-1], usage)
        arguments = [self._sum()]
        if is_binary:
            self._close(",", usage)
            arguments.append(self._sum())
        self._close(")", f"a closing bracket must come here; {usage}")
        return self._result(name, FUNCTIONS[name.text], *arguments)

    def _variable(self, name: _Token) -> ComplexTerm:
        """The value of a constant or a variable. An unknown name fails with the best advice there is."""
        if name.text in _CONSTANTS:
            return _CONSTANTS[name.text]
        if name.text in self._variables:
            return self._variables[name.text]
        is_call = self._tokens[-1].text == "("
        known = list(FUNCTIONS) if is_call else [*self._variables, "pi"]
        # People write np.tanh for tanh.
        if near := get_close_matches(name.text.rpartition(".")[2] if is_call else name.text, known, 1, 0.7):
            self._fail(name, f"this name is unknown; did you mean {near[0]}?")
        if self._advice and not is_call:
            self._fail(name, f"this name is unknown; {self._advice(name.text)}")
        self._fail(
            name, f"this name is unknown; the {'functions' if is_call else 'names'} are {', '.join(known)}"
        )


def read_formula(
    text: str, variables: Mapping[str, ComplexTerm], advice: Advice | None = None
) -> ComplexTerm:
    """The value of a formula in these variables. Only those that it names are looked up."""
    if len(text) > LONGEST:
        raise FormulaError(text, LONGEST, f"a formula may have {LONGEST} characters")
    return _Parser(text, variables, advice).whole()


@lru_cache(1024)
def read_number(text: str) -> complex:
    """The value of a formula without variables, such as "3*pi/8"."""
    return complex(read_formula(text, {}))


def names_in(text: str) -> set[str]:
    """The names in a formula, in small letters. The formula need not be valid."""
    return {each[0].lower() for each in _TOKEN.finditer(text[:LONGEST]) if each.lastgroup == "name"}


def variables_in(text: str) -> set[str]:
    """The names in a formula that are not the language's own functions and constants."""
    return names_in(text) - FUNCTIONS.keys() - _CONSTANTS.keys()


def with_numbers(text: str, numbers: Mapping[str, complex]) -> str:
    """The formula with these numbers written in place of their names."""

    def written(token: re.Match[str]) -> str:
        if (number := numbers.get(token[0].lower())) is None:
            return token[0]
        digits = repr(number).removesuffix(".0")
        return f"({digits})" if digits.startswith("-") else digits

    return _TOKEN.sub(written, text)
