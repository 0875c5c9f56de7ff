"""How much work the sections do: enough to measure, or just enough to see that they run."""

from dataclasses import dataclass

from fastneuron.spec import Spec, load_spec


@dataclass(frozen=True)
class Effort:
    quick: bool

    @property
    def rounds(self) -> int:
        return 1 if self.quick else 3

    @property
    def seconds(self) -> float:
        """The least that a repeated step is timed for."""
        return 0.02 if self.quick else 0.3

    @property
    def most_forms(self) -> int | None:
        return 1 if self.quick else None

    def sized(self, spec: Spec) -> Spec:
        if not self.quick:
            return spec
        sizes = {"repeats": min(spec.repeats, 20), "descent.steps": min(spec.descent.steps, 3000)}
        if spec.data.mode != "population":
            most = 20_000 if spec.data.mode == "fixed" else 2000
            sizes["data.samples"] = min(spec.data.samples, most)
        return load_spec(spec, sizes)
