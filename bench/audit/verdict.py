"""One spec through the commands, and what the checks make of their output."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from click.testing import CliRunner

import fastneuron as fn
from bench.audit import notes, parameters, statements
from bench.audit.raw import Raw
from bench.audit.specs import Keys, random_spec
from fastneuron.cli import main


@dataclass
class Verdict:
    false: list[str] = field(default_factory=list)  # the statements that the raw curves contradict
    missed: list[str] = field(default_factory=list)  # the plain laws that were not found
    counts: Counter[str] = field(default_factory=Counter)


def _printed(path: Path, *options: str) -> Any:
    done = CliRunner().invoke(main, ["rate", str(path), "--json", *options], catch_exceptions=False)
    return json.loads(done.stdout)


def audited(number: int, folder: Path) -> Verdict:
    """Run the random spec with this number, unless its result is in the folder already, and check it."""
    keys = random_spec(number, folder)
    return checked(fn.run(keys, folder / f"{number}.h5", threads=1, progress=False), keys)


def checked(path: Path, keys: Keys) -> Verdict:
    raw, verdict = Raw(path), Verdict()
    rate, starts, stages = _printed(path), _printed(path, "--starts"), _printed(path, "--stages")
    verdict.false += statements.of_summary(rate, starts, raw)
    verdict.counts.update(statements=1 + len(starts) + len(stages) + len(rate["causes"]))
    for start in starts:
        _check_start(verdict, raw, start, [stage for stage in stages if stage["repeat"] == start["repeat"]])
    verdict.false += _false_of_parameters(path, raw, starts)

    def rerun(changes: Keys) -> Raw:
        again = path.with_suffix(".again.h5")
        return Raw(fn.run(keys | changes, again, threads=1, progress=False, overwrite=True))

    verdict.false += [f"note: {note}" for note in rate["causes"] if not notes.is_true(note, raw, rerun)]
    return verdict


def _false_of_parameters(path: Path, raw: Raw, starts: list[statements.Row]) -> Iterator[str]:
    errors = _last_errors(path)
    for start in (start for start in starts if start["fate"] != "diverged"):
        number = start["repeat"]
        false = list(parameters.of_dead_units(number, start["dead_units"], raw))
        false += parameters.of_fate(number, start["fate"], raw)
        if errors:
            false += parameters.of_errors(number, {name: own[number] for name, own in errors.items()}, raw)
        yield from (f"start {number}: {text}" for text in false)


def _last_errors(path: Path) -> dict[str, Any]:
    """By start. There are none without a teacher, or where the units cannot be told apart."""
    try:
        errors = fn.errors(fn.load(path)).isel(step=-1)
    except fn.BadInput:
        return {}
    return {name: error.values for name, error in errors.items() if error.dims == ("repeat",)}


def _check_start(verdict: Verdict, raw: Raw, start: statements.Row, stages: list[statements.Row]) -> None:
    curve = statements.curve_of(raw, start["repeat"])
    plain = curve.plain_law() if start["fate"] != "diverged" else None
    false = list(statements.of_start(start, curve, raw))
    for stage in stages:
        check = statements.of_plateau if stage["law"] == "plateau" else statements.of_falling_stage
        false += check(stage, curve)
        false += statements.of_law(stage, plain, curve, raw) if stage["is_law"] else []
    verdict.false += [f"start {start['repeat']}: {text}" for text in false]
    if plain:
        kind = "plateaus" if plain.law == "plateau" else "laws"
        is_found = any(statements.is_found(plain, row) for row in (start, *stages) if row.get("is_law", True))
        verdict.counts.update({f"plain {kind}": 1, f"found {kind}": is_found})
        verdict.missed += [f"start {start['repeat']}: {plain.law} {plain.exponent:.3g}"] * (not is_found)
