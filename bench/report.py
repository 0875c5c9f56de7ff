"""Figures as Markdown."""

import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions

import llvmlite.binding
import psutil

from fastneuron.resources import available_threads

_PACKAGES = ("fastneuron", "numba", "numpy", "jax", "torch")


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[dict[str, str]]  # by column name
    note: str = ""

    def __str__(self) -> str:
        names = list(self.rows[0])
        lines = [names, ["---"] * len(names), *([row[name] for name in names] for row in self.rows)]
        table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join(part for part in (f"### {self.title}", table, self.note) if part) + "\n"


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


def times(ratio: float) -> str:
    return f"{figure(ratio)}×"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def settings_text(settings: Iterable[tuple[str, object]]) -> str:
    return (
        ", ".join(f"{key} = {count(value) if type(value) is int else value}" for key, value in settings)
        or "none"
    )
