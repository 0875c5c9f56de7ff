"""The memory that a run may plan with. Its parts book what they need before anything is allocated."""

from dataclasses import dataclass

from fastneuron.exceptions import BadInput
from fastneuron.resources import PYTHON_BYTES, available_memory, size_text
from fastneuron.spec import Spec


@dataclass
class Budget:
    """Bytes of memory: the job's, and those that are not yet booked."""

    total: int
    left: int
    _steady: int  # what would be left without the spending that varies with threads and repeats

    @classmethod
    def of(cls, spec: Spec, memory: int | None = None) -> "Budget":
        """The budget of data.memory, or else of `memory`, or else of what is free, less Python's share."""
        total = spec.data.memory or memory or available_memory()
        usable = total - min(PYTHON_BYTES, total // 2)
        return cls(total, usable, usable)

    @property
    def for_samples(self) -> int:
        """Bytes for samples and lists.

        The lists' room affects the rounding, so this should not depend on the threads or the repeats. An
        eighth is set aside for the spending that does.
        """
        return min(self._steady * 7 // 8, self.left)

    def spend(self, size: int, purpose: str, remedy: str, *, varies: bool = False) -> None:
        """Book so many bytes, or refuse the run. `varies` says that they depend on threads or repeats."""
        if size > self.left:
            raise BadInput(
                f"this run needs {size_text(size)} of memory for {purpose}, and {size_text(self.left)} of "
                f"the job's {size_text(self.total)} is left; {remedy}, or give it more (data.memory)"
            )
        self.left -= size
        if not varies:
            self._steady -= size
