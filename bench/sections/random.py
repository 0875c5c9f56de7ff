"""A step of specs drawn at random, beside the peers: the gaps that chosen rows would miss."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from bench.drawn import drawn_keys
from bench.effort import Effort
from bench.race import RATIO, Race, started_race
from bench.report import Row, Table, times
from bench.runner import BenchFailure, Keys, StepTimer, scratch_folder
from bench.works import described
from fastneuron.exceptions import Stopped
from fastneuron.spec import Spec, load_spec

_TOGETHER = 10  # So many specs are compiled at once, and then timed.
_SHOWN = (
    *("teacher.bias", "student.learn_parameter", "data.inputs", "data.scales", "data.precision"),
    *(
        "descent.schedule",
        "descent.weight_decay",
        "descent.phase_speed",
        "descent.phase_map",
        "descent.edge_window",
    ),
)


def _work(seed: int, keys: Keys) -> str:
    """Its usual name, and the other keys that cost time."""
    others = [
        key.removeprefix("data.").removeprefix("descent.").removeprefix("student.")
        + (f" = {keys[key]}" if key.endswith(("inputs", "precision", "speed", "map", "window")) else "")
        for key in _SHOWN
        if key in keys
    ]
    plain = {key: value for key, value in keys.items() if key != "descent.steps"}
    return ", ".join([f"spec {seed}: {described(plain)}", *others]).replace("*", r"\*")


def _said(error: Exception) -> str:
    text = str(error) if isinstance(error, BenchFailure) else f"{type(error).__name__}: {error}"
    return text.partition("\n")[0].replace("|", "/")[:300]


def _timed(race: Race, spec: Spec) -> Row:
    failures: dict[str, Exception] = {}
    own = StepTimer(spec, race.effort.seconds, may_rest=True)
    _, peers = race.run(spec, {"fastneuron": own}, failures)
    notes = [f"**{name} failed:** {_said(error)}" for name, error in failures.items()]
    notes += [f"scaled up from the {own.moving} starts that move"] * (own.moving < spec.repeats)
    return race.row(own.seconds, peers) | {"also": "; ".join(notes)}


def _rows(effort: Effort, folder: Path, rows: dict[int, Row], specs: dict[int, Spec]) -> Iterator[Row]:
    """Each row and its spec are also kept, by their seed. A failure gets a row too."""
    with started_race(effort) as race:

        def failed(work: str, error: Exception) -> Row:
            if isinstance(error, Stopped):  # A signal is meant for the whole benchmark.
                raise error
            return {"work": work} | race.row(None) | {"also": f"**failed:** {_said(error)}"}

        for first in range(0, len(effort.draws), _TOGETHER):
            works = {}
            for seed in effort.draws[first : first + _TOGETHER]:
                try:
                    keys = drawn_keys(seed, folder, effort.quick)
                    if effort.wants(work := _work(seed, keys)):
                        specs[seed], works[seed] = load_spec({}, keys), work
                except Exception as error:
                    yield rows.setdefault(seed, failed(f"spec {seed}", error))
            race.warm(specs[seed] for seed in works)
            for seed, work in works.items():
                try:
                    rows[seed] = {"work": work} | _timed(race, specs[seed])
                except Exception as error:
                    rows[seed] = failed(work, error)
                yield rows[seed]


def _summary(rows: dict[int, Row], failed: list[int]) -> Row:
    ratios = {seed: row[RATIO].value for seed, row in rows.items() if row[RATIO]}
    worst = min(ratios, key=ratios.__getitem__, default=None)

    def listed(seeds: list[int]) -> str:
        return f"{len(seeds)}: spec {', '.join(map(str, seeds))}" if seeds else "0"

    return {
        "specs": str(len(rows)),
        "the worst": f"{times(ratios[worst])}, spec {worst}" if ratios else "",
        "the median": times(median(ratios.values())) if ratios else "",
        "under 1×": listed([seed for seed, ratio in ratios.items() if ratio < 1]),
        "with no peer's time": listed([seed for seed in rows if seed not in ratios]),
        "with a failure": listed(failed),
    }


def tables(effort: Effort) -> Iterator[Table]:
    rows: dict[int, Row] = {}
    specs: dict[int, Spec] = {}
    with scratch_folder() as folder:
        yield Table(
            "A step of random specs",
            _rows(replace(effort, timing=0.1), folder, rows, specs),
            "Screening is off. `--spec SEED` times one again, and prints its keys.",
        )
    failed = [seed for seed, row in rows.items() if "failed:**" in row["also"]]
    yield Table("The random specs in all", [_summary(rows, failed)] if rows else [])
    for seed, spec in specs.items() if effort.shows_keys else ():
        yield Table(f"Spec {seed}", [{"work": rows[seed]["work"]}], f"```toml\n{spec.to_toml()}```")
    if failed:
        raise BenchFailure(f"{len(failed)} of the specs had a failure; their rows say which")
