"""The memory that a run may plan with."""

from dataclasses import dataclass

from fastneuron.errors import BadInput
from fastneuron.resources import available_memory
from fastneuron.spec import Spec

_FOR_PYTHON = 500_000_000  # the interpreter, the compiler and the row buffers; at most half of a small job


def size_text(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size / 1e3:,.0f} kB"


@dataclass
class Budget:
    total: int
    left: int

    @classmethod
    def of(cls, spec: Spec) -> "Budget":
        total = spec.data.memory or available_memory()
        return cls(total, total - min(_FOR_PYTHON, total // 2))

    def spend(self, size: int, purpose: str, remedy: str) -> None:
        if size > self.left:
            raise BadInput(
                f"this run needs {size_text(size)} of memory for {purpose}, and {size_text(self.left)} of "
                f"the job's {size_text(self.total)} is left; {remedy}, or give it more (data.memory)"
            )
        self.left -= size
