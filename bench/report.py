"""Figures as Markdown."""

import platform
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import distributions

import llvmlite.binding
import psutil

from fastneuron.resources import available_threads

Row = dict[str, str]  # by column name

_PACKAGES = ("fastneuron", "numba", "numpy", "jax", "torch")


@dataclass(frozen=True)
class Table:
    title: str
    rows: Iterable[Row]  # they may be measured as they are asked for
    note: str = ""

    def lines(self) -> Iterator[str]:
        """None if it has no rows."""
        names: list[str] = []
        for row in self.rows:
            if not names:
                names = list(row)
                yield f"### {self.title}\n\n| {' | '.join(names)} |\n{'| --- ' * len(names)}|"
            yield f"| {' | '.join(row[name] for name in names)} |"
        if names:
            yield f"\n{self.note}\n" if self.note else ""

    def __str__(self) -> str:
        return "\n".join(self.lines())


def machine() -> str:
    installed = {package.name: package.version for package in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _PACKAGES if name in installed)
    return (
        f"{available_threads()} cores ({platform.machine()}, {llvmlite.binding.get_host_cpu_name()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}; "
        f"Python {platform.python_version()}, {versions}."
    )


def figure(value: float) -> str:
    """Three digits, or all of a larger whole part."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    units = (("h", 3600.0), ("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
    unit, scale = next((each for each in units if seconds >= each[1]), units[-1])
    return f"{figure(seconds / scale)} {unit}"


def count(value: float) -> str:
    """As a spec would have it: 7,000 but 4e6."""
    mantissa, exponent = f"{value:e}".split("e")
    return f"{value:,.0f}" if value < 1e5 else f"{float(mantissa):g}e{int(exponent)}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


class Ratio(str):
    """A ratio as a table shows it, which keeps its value for a summary."""

    value: float


def times(ratio: float) -> Ratio:
    text = Ratio(f"{figure(ratio)}×")
    text.value = ratio
    return text
