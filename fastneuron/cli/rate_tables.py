"""What `fastneuron rate` prints."""

import csv
import json
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import click

from fastneuron.analysis import Rate
from fastneuron.analysis.laws import FALLING, LAWS, PLATEAU, UNDETERMINED
from fastneuron.analysis.rate import curve_name
from fastneuron.sweep.folder import label_text

TableRow = dict[str, Any]
_NOT_SHOWN = ("prefactor_low", "prefactor_high", "log_prefactor")  # They are in --csv and --json.


def in_full(rate: Rate) -> str:
    low, high = rate.converged_interval
    lines = [("law", rate.law), *_numbers(rate)]
    for law, group in rate.groups.items():
        lines += [("group", law), *((f"  {name}", text) for name, text in _numbers(group))]
    lines += [
        *(("before", text) for text in rate.earlier_texts()),
        ("loss", rate.loss if curve_name(rate.loss).endswith(" loss") else curve_name(rate.loss)),
        ("laws", rate.laws_text() if len(rate.laws) > 1 else ""),
        ("fates", f"{rate.fates_text()}; share {rate.converged_share:.0%} (95%: {low:.0%} to {high:.0%})"),
        ("units", rate.units_text()),
        ("reason", rate.reason),
        *(("note", cause) for cause in rate.causes),
    ]
    return "\n".join(f"{name:{13 if rate.groups else 11}}{text}" for name, text in lines if text)


def _numbers(rate: Rate) -> list[tuple[str, str]]:
    if rate.window is None:
        return []
    over = "" if rate.is_held else f" (95%, over {rate.interval_over})"
    spread = rate.spread_text()
    return [
        ("exponent", rate.exponent_text() and rate.exponent_text() + over),
        ("starts", rate.basis_text() + (spread and f", by themselves from {spread}")),
        ("prefactor", rate.prefactor_text()),
        ("fit", rate.formula()),
        ("range", f"steps {rate.window_text()}" + " (medians)" * (rate.fitted > 1)),
        ("end", rate.end_text()),
        ("floor", rate.floor_text() if rate.law == PLATEAU else ""),
    ]


def by_cell(rates: list[tuple[TableRow, Rate]]) -> str:
    """A mixed cell has a further row for each of its laws."""
    held = any(group.is_held for _, rate in rates for group in (rate, *rate.groups.values()))
    titles = ["law", "prefactor" if held else "exponent (95%)", "spread", "over", "steps", "end", "floor"]
    networks = any(rate.units for _, rate in rates)
    rows = [[*rates[0][0], *titles, "loss", "fitted", "converged", *["dead units"] * networks, ""]]
    for cell, rate in rates:
        for one in (rate, *rate.groups.values()):
            numbers = [
                one.prefactor_text() if one.is_held else one.exponent_text(),
                one.spread_text(),
                one.interval_over,
                one.window_text(),
                one.end and f"{one.end:,}",
                one.floor_text(),
            ]
            rows.append(
                [
                    *(label_text(value) if one is rate else "" for value in cell.values()),
                    one.law if one is rate else f"  {one.law}",
                    *(text or "-" for text in numbers),
                    one.loss,
                    str(one.fitted),
                    f"{one.fates['converged']}/{one.starts}" if one is rate else "",
                    *[f"{one.dead_units}/{one.units}" if one is rate and one.units else ""] * networks,
                    one.reason if one.law == UNDETERMINED else "",
                ]
            )
    causes = Counter(cause for _, rate in rates for cause in rate.causes)
    notes = [f"note, for {count:,} cell{'s' * (count > 1)}: {cause}" for cause, count in causes.items()]
    return "\n".join([aligned(rows), *notes])


def flat_row(cell: TableRow, rate: Rate) -> TableRow:
    row = cell | {
        "law": rate.law,
        "fitted": rate.fitted,
        "loss": rate.loss,
        "interval_over": rate.interval_over,
    }
    row |= _with_ends("exponent", rate.exponent, rate.interval)
    row |= _with_ends("prefactor", rate.prefactor, rate.prefactor_interval)
    row |= zip(
        ("spread_low", "spread_high", "first", "last"),
        (*_ends(rate.spread), *_ends(rate.window)),
        strict=True,
    )
    row |= {"shift": rate.shift, "end": rate.end, "floor": rate.floor, "starts": rate.starts, **rate.fates}
    row |= {f"{law}_starts": rate.laws.get(law, 0) for law in (*LAWS, UNDETERMINED)}
    row |= {"units": rate.units, "dead_units": rate.dead_units}
    for law in FALLING:  # so that a mixed cell is one row too
        own = rate if rate.law == law else rate.groups.get(law)
        row |= _with_ends(f"{law}_exponent", *((own.exponent, own.interval) if own else (None, None)))
    return row | _with_ends("floor", rate.floor, rate.floor_interval)


def _ends(pair: tuple[float, float] | None) -> tuple[float | None, float | None]:
    return pair or (None, None)


def _with_ends(name: str, value: float | None, interval: tuple[float, float] | None) -> TableRow:
    return dict(zip((name, f"{name}_low", f"{name}_high"), (value, *_ends(interval)), strict=True))


def start_rows(runs: Iterable[tuple[TableRow, TableRow]], with_remarks: bool) -> Iterator[TableRow]:
    for cell, columns in runs:
        names = [name for name in columns if with_remarks or name != "remark"]
        for values in zip(*(columns[name].tolist() for name in names), strict=True):
            known = (None if isinstance(value, float) and math.isnan(value) else value for value in values)
            yield cell | dict(zip(names, known, strict=True))


def print_starts(rows: Iterable[TableRow]) -> None:
    def text(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.0f}" if value.is_integer() and abs(value) < 1e13 else f"{value:.5g}"
        return "-" if value is None else str(value)

    table: list[list[str]] = []
    for row in rows:
        shown = {name: value for name, value in row.items() if name not in _NOT_SHOWN}
        table += [list(shown)] * (not table) + [list(map(text, shown.values()))]
    click.echo(aligned(table) or "no start has a stage that the data resolve")


def print_csv(rows: Iterable[TableRow]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, row in enumerate(rows):
        writer.writerows([row.keys()] * (number == 0) + [row.values()])


def print_json(rows: Iterable[TableRow]) -> None:
    click.echo(f"[{', '.join(map(json.dumps, rows))}]")


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
