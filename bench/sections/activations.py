"""Networks of other activations on stored samples, beside the peers; and compiling a new formula."""

import random
from collections.abc import Iterator

from bench.effort import Effort
from bench.race import started_race
from bench.report import Row, Table, duration
from bench.runner import Keys, compiled, timed_run
from bench.works import fixed, network, steps


def _learning(name: str, width: int) -> Keys:
    both = {"student.activation": name, "teacher.activation": name}
    return network(width) | both | ({"data.labels": "complex"} if name == "modrelu" else {})


_SIZES = [(fixed(2, 2000), 4), (fixed(5, 400_000), 16), (fixed(64, 64_000), 128)]
STEPS = [size | _learning(name, width) for name in ("tanh", "erf", "modrelu") for size, width in _SIZES]


def _step_rows(effort: Effort) -> Iterator[Row]:
    if works := effort.chosen("a step", STEPS):
        with started_race(effort) as race:
            for work, keys in works.items():
                yield {"work": work} | race.a_step(effort.spec(keys))[0]


def _compiling_rows(effort: Effort) -> Iterator[Row]:
    """A random factor makes a formula new to the compile cache, which holds all else already."""
    size = fixed(2, 10_000) | network(4) | steps(100)
    for formula in ("a/(1 + exp(-{}*a))", "tanh({}*abs(z))*z/abs(z)")[: 1 if effort.quick else None]:
        if effort.wants(work := f"a first run, as teacher and student: {formula.format('k')}"):
            compiled(effort.spec(size | _learning("tanh", 4)))
            spec = effort.spec(size | _learning(formula.format(random.uniform(1, 2)), 4))
            yield {"work": work} | {
                "first": duration(timed_run(spec)[0]),
                "again": duration(timed_run(spec)[0]),
            }


def tables(effort: Effort) -> Iterator[Table]:
    yield Table("Activations on samples", _step_rows(effort), "Output weights are learned, and p is held.")
    yield Table(
        "A new formula", _compiling_rows(effort), "Each is a whole run, in a process that has run another."
    )
