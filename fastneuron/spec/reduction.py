"""What `data.reduced` needs of a spec, and the size of the span that it leaves of the inputs' space."""

from typing import NamedTuple, Self

from fastneuron.exceptions import BadInput, BadKey
from fastneuron.kernels.descent.optimizers import OPTIMIZERS
from fastneuron.spec.tables import Tables

LARGEST_PLAIN_DIM = 100_000
_WIDEST = 512  # A step's rotation costs the cube of the width, and a stop has to wait for it.


class Span(NamedTuple):
    """The span of a teacher's and a student's units. Sizes count coordinates, which have one or two parts."""

    parts: int  # 2 if either has complex units, and otherwise 1
    taught: int  # the teacher's width
    width: int  # the student's
    space: int  # the size of the inputs' whole space
    moments: int  # how many of the optimizer's it leaves room for; at least 1

    @classmethod
    def of(cls, spec: Tables) -> Self:
        assert spec.teacher
        parts = 2 if spec.student.is_complex or spec.teacher.is_complex else 1
        moments = max(OPTIMIZERS[spec.descent.optimizer].moments, 1)
        widths = spec.teacher.width or 1, spec.student.width or 1
        return cls(parts, *widths, 2 * spec.data.dim // parts, moments)

    @property
    def is_whole(self) -> bool:
        """Whether the space is too small to reduce, which needs room for weights, moments and slopes."""
        return self.space <= self.taught + (2 + self.moments) * self.width

    @property
    def size(self) -> int:
        """How many coordinates a result's weights have."""
        return self.space if self.is_whole else self.taught + self.width

    def dim_for(self, size: int) -> int:
        """The d whose 2d numbers hold so many coordinates."""
        return -(-size * self.parts // 2)


def weights_dim(spec: Tables) -> int:
    """The d of the weights that a result holds."""
    if not spec.data.reduced:
        return spec.data.dim
    span = Span.of(spec)
    return span.dim_for(span.size)


def check(spec: Tables) -> None:
    """Refuse a dimension that needs `data.reduced` if that is off, and what a rotation changes if on."""
    data, remedy = spec.data, "or set data.reduced = false"
    if not data.reduced:
        if data.dim > LARGEST_PLAIN_DIM:
            raise BadKey.of(
                "data.dim",
                f"is {data.dim:,}, but it goes only to {LARGEST_PLAIN_DIM:,} without data.reduced",
                'lower it, or set data.reduced = true and data.mode = "fresh"',
            )
        return
    if not spec.descent.optimizer_used.is_linear:
        names = ", ".join(f'"{name}"' for name, kind in OPTIMIZERS.items() if kind.is_linear)
        raise BadInput(
            f'descent.optimizer = "{spec.descent.optimizer}" is not invariant under rotations, '
            f"as data.reduced needs; choose one of {names}, {remedy}"
        )
    if len(set(data.scales or ())) > 1:
        raise BadInput(
            "data.scales that differ are not invariant under rotations, as data.reduced needs; "
            f"give one scale for all, {remedy}"
        )
    for key in ("teacher.width", "student.width"):
        if (spec.value(key) or 1) > _WIDEST:
            raise BadKey.of(key, f"may be at most {_WIDEST} with data.reduced", f"lower it, {remedy}")
