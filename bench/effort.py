"""What the sections measure, and how hard: in earnest, or just enough to see that they run."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.runner import Keys
from bench.works import cells, described
from fastneuron.spec import Spec, load_spec

_QUICK_LIMITS = {
    "repeats": 4,
    "student.width": 4,
    "data.dim": 12,
    "data.samples": 2048,
    "descent.steps": 300,
}


@dataclass(frozen=True)
class Effort:
    quick: bool
    only: tuple[str, ...] = ()
    peers: tuple[str, ...] = ()
    all_forms: bool = False
    draws: Sequence[int] = ()  # the seeds of the random specs
    shows_keys: bool = False  # of those specs
    timing: float = 0.25  # seconds

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 2

    @property
    def seconds(self) -> float:
        """The least that a repeated step is timed for."""
        return 0.005 if self.quick else self.timing

    @property
    def most_forms(self) -> int | None:
        return 1 if self.quick and not self.all_forms else None

    def wants(self, work: str) -> bool:
        return not self.only or any(text.lower() in work.lower() for text in self.only)

    def chosen(self, kind: str, works: Sequence[Keys]) -> dict[str, Keys]:
        """The works to measure, by their names in a table."""
        named = [(f"{kind}{': ' * bool(kind)}{described(keys)}", keys) for keys in works]
        return dict(
            [work for work in named if self.wants(work[0])][: 1 if self.quick and not self.only else None]
        )

    def keys(self, keys: Keys) -> Keys:
        if not self.quick:
            return keys
        limited = {key: min(keys[key], most) for key, most in _QUICK_LIMITS.items() if key in keys}
        return {**keys, **limited, **(cells(4) if "sweep.seed" in keys else {})}

    def spec(self, keys: Keys) -> Spec:
        return load_spec({}, self.keys(keys))
