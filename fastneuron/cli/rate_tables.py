"""What `fastneuron rate` prints: one rate in full, or a table of cells, starts or stages."""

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
from fastneuron.cli.summary import amount
from fastneuron.sweep.folder import label_text

TableRow = dict[str, Any]
_NOT_SHOWN = ("prefactor_low", "prefactor_high", "log_prefactor")  # They are in --csv and --json.


def in_full(rate: Rate) -> str:
    """One run's rate, with a labelled line for each thing that it has."""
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
    """The label and the text of each of a law's numbers. A text is empty if the law lacks that number."""
    if rate.window is None:
        return []
    over = "" if rate.is_held else f" (95%, over {rate.interval_over})"
    spread = rate.spread_text()
    return [
        ("exponent", rate.exponent_text() and rate.exponent_text() + over),
        ("starts", rate.basis_text() + (spread and f", by themselves from {spread}")),
        ("prefactor", rate.prefactor_text()),
        ("fit", rate.formula()),
        ("range", f"steps {rate.window_text()}" + (" (medians)" if rate.fitted > 1 else "")),
        ("end", rate.end_text()),
        ("floor", rate.floor_text() if rate.law == PLATEAU else ""),
    ]


def by_cell(rates: list[tuple[TableRow, Rate]]) -> str:
    """A sweep's table, with a row for each cell, a further row for each law of a mixed one, and the notes."""
    held = any(group.is_held for _, rate in rates for group in (rate, *rate.groups.values()))
    titles = ["law", "prefactor" if held else "exponent (95%)", "spread", "over", "steps", "end", "floor"]
    has_networks = any(rate.units for _, rate in rates)
    titles += ["loss", "fitted", "converged", *(["dead units"] if has_networks else [])]
    rows = [[*rates[0][0], *titles, ""]]
    for cell, rate in rates:
        labels = [label_text(value) for value in cell.values()]
        counts = [f"{rate.fates['converged']}/{rate.starts}"]
        if has_networks:
            counts.append(f"{rate.dead_units}/{rate.units}" if rate.units else "")
        reason = rate.reason if rate.law == UNDETERMINED else ""
        rows.append([*labels, rate.law, *_law_columns(rate), *counts, reason])
        for group in rate.groups.values():
            row = [*[""] * len(labels), f"  {group.law}", *_law_columns(group)]
            rows.append(row + [""] * (len(rows[0]) - len(row)))
    causes = Counter(cause for _, rate in rates for cause in rate.causes)
    notes = [f"note, for {amount(count, 'cell')}: {cause}" for cause, count in causes.items()]
    return "\n".join([aligned(rows), *notes])


def _law_columns(rate: Rate) -> list[str]:
    """The columns of `by_cell` from the exponent to the number of fitted starts."""
    numbers = [
        rate.prefactor_text() if rate.is_held else rate.exponent_text(),
        rate.spread_text(),
        rate.interval_over,
        rate.window_text(),
        f"{rate.end:,}" if rate.end else "",
        rate.floor_text(),
    ]
    return [*(text or "-" for text in numbers), rate.loss, str(rate.fitted)]


def flat_row(cell: TableRow, rate: Rate) -> TableRow:
    """A cell's row for --csv, with one number or word in each column."""
    row = cell | {
        "law": rate.law,
        "fitted": rate.fitted,
        "loss": rate.loss,
        "interval_over": rate.interval_over,
    }
    row |= _with_ends("exponent", rate.exponent, rate.interval)
    row |= _with_ends("prefactor", rate.prefactor, rate.prefactor_interval)
    row["spread_low"], row["spread_high"] = _ends(rate.spread)
    row["first"], row["last"] = _ends(rate.window)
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
    """Turn each run's columns of starts or stages into rows, with its labels first and None for NaN."""
    for cell, columns in runs:
        names = [name for name in columns if with_remarks or name != "remark"]
        for values in zip(*(columns[name].tolist() for name in names), strict=True):
            known = (None if isinstance(value, float) and math.isnan(value) else value for value in values)
            yield cell | dict(zip(names, known, strict=True))


def print_starts(rows: Iterable[TableRow]) -> None:
    """Print rows of starts or stages as an aligned table."""

    def text(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.0f}" if value.is_integer() and abs(value) < 1e13 else f"{value:.5g}"
        return "-" if value is None else str(value)

    table: list[list[str]] = []
    for row in rows:
        shown = {name: value for name, value in row.items() if name not in _NOT_SHOWN}
        if not table:
            table.append(list(shown))
        table.append([text(value) for value in shown.values()])
    click.echo(aligned(table) or "no start has a stage that the data resolve")


def print_csv(rows: Iterable[TableRow]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(row.keys())
        writer.writerow(row.values())


def print_json(rows: Iterable[TableRow]) -> None:
    click.echo(f"[{', '.join(map(json.dumps, rows))}]")


def aligned(rows: list[list[str]]) -> str:
    """Rows of texts as lines, with each column as wide as its longest text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
