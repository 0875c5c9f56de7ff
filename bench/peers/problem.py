"""A spec as the peers' code sees it: what is compiled in, and the arrays that stay the same at every step."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from bench.peers.activations import Programmed, Sectored, sigma_of
from bench.peers.case import Case, Units, longest_stride
from bench.peers.library import MOST_UNROLLED, Array, Arrays
from fastneuron.activations.exact import NO_PARITY, Method, erf_factors, parity_of
from fastneuron.kernels.descent.optimizers import Optimizer, Plain
from fastneuron.spec import Spec

WEIGHTS, BIAS, PARAMETER, OUTPUTS = range(4)  # the places in `Units`


class Constants(NamedTuple):
    teacher: Units  # each (1, unit, ·), with a zReLU's sector for its phase; on the exact loss, as the state
    scales: Array  # (2d, 1), or (2d, 1, 1) on the exact loss
    exact: Arrays = ()  # what an exact loss can work out before the first step


@dataclass(frozen=True)
class Model:
    sigma: Sectored | Programmed
    is_network: bool
    has_bias: bool


@dataclass(frozen=True)
class Exact:
    """Which exact loss it is."""

    method: Method
    parity: int  # of the student's units, which then need only every other term of a series
    erf_factors: tuple[float, float] | None


@dataclass(frozen=True)
class Problem:
    """All that the compiled code depends on, but for its form."""

    mode: str  # "fixed", "mini-batch", "fresh" or "population"
    starts: int
    width: int
    dim: int
    batch: int  # the samples of one step; 1 on the exact loss
    stride: int  # the most steps in one call
    own_samples: bool  # whether each start has its own
    student: Model
    teacher: Model | None  # Stored labels hide it.
    learned: tuple[int, ...]  # places in `Units`
    is_gated: bool  # whether each unit is real, and its value is w·x times its slope
    has_scales: bool
    is_uniform: bool
    noise: float
    is_float32: bool
    optimizer: Optimizer
    weight_decay: float
    edge_window: float | str
    phase_speed: float
    power_map: bool
    exact: Exact | None
    terms: int = 0  # of the exact loss's series

    @classmethod
    def of(cls, case: Case) -> Self:
        spec, data, descent, student = case.spec, case.spec.data, case.spec.descent, case.spec.student
        activation, parts, is_exact = (
            student.activation_used,
            1 + data.has_complex_labels,
            data.mode == "population",
        )
        has_window = activation.has_edges and not is_exact and descent.edge_window != 0
        learns_parameter = spec.learns_parameter and (has_window or is_exact or not activation.has_edges)
        sigma = sigma_of(activation, parts, learns_parameter, has_window)
        model, teacher = Model(sigma, student.kind == "network", student.bias is not False), None
        if spec.teacher and data.mode != "fixed":
            taught = sigma_of(spec.teacher.activation_used, parts)
            teacher = Model(taught, spec.teacher.kind == "network", spec.teacher.bias is not False)
        learns = True, model.has_bias, learns_parameter, model.is_network and student.learn_outputs
        parity = NO_PARITY if model.has_bias else parity_of(activation)
        return cls(
            mode="mini-batch" if spec.mini_batch else data.mode,
            starts=spec.repeats,
            width=student.width or 1,
            dim=data.dim,
            batch=1 if is_exact else spec.mini_batch or data.samples,
            stride=longest_stride(spec, case.own_samples),
            own_samples=case.own_samples or bool(spec.mini_batch),
            student=model,
            teacher=teacher,
            learned=tuple(place for place in range(len(learns)) if learns[place]),
            is_gated=activation.is_gated and sigma.lines == parts == 1 and not model.has_bias,
            has_scales=data.scales is not None,
            is_uniform=data.inputs == "uniform",
            noise=data.noise,
            is_float32=data.precision == "float32",
            optimizer=descent.optimizer_used,
            weight_decay=descent.weight_decay,
            edge_window=descent.edge_window,
            phase_speed=descent.phase_speed,
            power_map=descent.phase_map == "power",
            exact=Exact(spec.exact_method, parity, erf_factors(activation)) if is_exact else None,
        )

    @property
    def is_narrow(self) -> bool:
        return self.dim <= MOST_UNROLLED

    @property
    def is_small(self) -> bool:
        """Whether a step is so short that the cost of each operation's call matters."""
        return self.starts * self.width * self.batch < 20_000

    @property
    def is_online(self) -> bool:
        """Whether a step has so few samples that it takes them all at once."""
        few = (self.is_small and self.batch * self.dim < 2**18) or self.batch <= 512
        return self.mode == "mini-batch" or few

    @property
    def has_few_samples(self) -> bool:
        """Whether a unit has fewer samples than weights, so that a factor is cheaper on the samples' side."""
        return self.batch <= 2 * self.dim

    @property
    def can_step_in_place(self) -> bool:
        return isinstance(self.optimizer, Plain) and self.has_few_samples

    def cached_chunk(self, numbers: int) -> int:
        """So many samples that they and their pre-activations are about that many numbers."""
        return max(250, numbers // (self.starts * self.width * self.student.sigma.lines + self.dim // 2))

    def cached_group(self, numbers: int) -> int:
        """So many starts that their weights, own samples and pre-activations are about that many numbers."""
        lines = self.width * self.student.sigma.lines
        each = 2 * self.dim * (self.width + self.batch * self.own_samples) + 4 * lines * self.batch
        return max(1, numbers // each)


def rows_of(spec: Spec) -> int:
    """Of the matrix product that gives every unit's pre-activation."""
    return spec.repeats * (spec.student.width or 1) * (1 + spec.student.is_complex)
