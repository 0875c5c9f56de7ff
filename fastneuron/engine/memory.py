"""The memory that a run may plan with."""

from dataclasses import dataclass

from fastneuron.exceptions import BadInput
from fastneuron.resources import PYTHON_BYTES, available_memory, size_text
from fastneuron.spec import Spec


@dataclass
class Budget:
    total: int
    left: int
    _steady: int  # what would be left, but for spending that varies with threads and repeats

    @classmethod
    def of(cls, spec: Spec, memory: int | None = None) -> "Budget":
        total = spec.data.memory or memory or available_memory()
        usable = total - min(PYTHON_BYTES, total // 2)
        return cls(total, usable, usable)

    @property
    def for_samples(self) -> int:
        """Bytes for samples and lists. They can touch the rounding, so what `varies` has an eighth."""
        return min(self._steady * 7 // 8, self.left)

    def spend(self, size: int, purpose: str, remedy: str, *, varies: bool = False) -> None:
        if size > self.left:
            raise BadInput(
                f"this run needs {size_text(size)} of memory for {purpose}, and {size_text(self.left)} of "
                f"the job's {size_text(self.total)} is left; {remedy}, or give it more (data.memory)"
            )
        self.left -= size
        self._steady -= 0 if varies else size
