"""A sweep of many tiny cells, and one of ten times as many, through the command line."""

from collections.abc import Iterator

import tomli_w

from bench.commands import Finished, command
from bench.effort import Effort
from bench.report import Table, duration, megabytes, times, verdict
from bench.runner import scratch_folder
from fastneuron.resources import available_threads

TINY = {"repeats": 1, "data": {"samples": 100}, "descent": {"steps": 10}}
MOST_SECONDS_A_CELL = 0.02
GROWTH = 10


def tables(effort: Effort) -> Iterator[Table]:
    _commands(1)  # compiles
    few = 2 if effort.quick else 200
    many = GROWTH * few
    rounds = [(_commands(few), _commands(many)) for _ in range(min(effort.rounds, 2))]
    small, large = (
        {name: min(each[name] for each in side) for name in side[0]} for side in zip(*rounds, strict=True)
    )

    rows = []
    for name in small:
        slower, larger = (
            large[name].seconds / small[name].seconds,
            large[name].peak_bytes / small[name].peak_bytes,
        )
        sizes = {
            f"{cells:,} cells": f"{duration(side[name].seconds)}, {megabytes(side[name].peak_bytes)}"
            for cells, side in ((few, small), (many, large))
        }
        target = verdict(f"at most {GROWTH}×", max(slower, larger) <= GROWTH)
        rows.append(
            {"command": name, **sizes, "growth": f"{times(slower)}, {times(larger)}", "target": target}
        )
    yield Table("Tiny cells: time and peak memory", rows, "The memory is that of the largest process.")

    each = large["run"].seconds / many
    row = {
        "cells": f"{many:,}",
        "time a cell": duration(each),
        "target": verdict(f"under {duration(MOST_SECONDS_A_CELL)}", each < MOST_SECONDS_A_CELL),
        "times the cores": duration(each * available_threads()),
    }
    yield Table("Overhead a cell", [row], "All of the command's time counts as overhead, start-up included.")


def _commands(cells: int) -> dict[str, Finished]:
    with scratch_folder() as folder:
        spec, out = folder / "sweep.toml", folder / "sweep"
        spec.write_text(tomli_w.dumps(TINY | {"sweep": {"seed": list(range(cells))}}))
        return {
            "run": command("run", spec, "-o", out),
            "run, with nothing to do": command("run", spec, "-o", out),
            "status": command("status", out),
            "collect": command("collect", out, "-o", folder / "collected.h5"),
        }
