"""A spec's descent as the kernels take it. Every source builds its step and moves its starts with these.

A source copies a group's state into records of its own (`working_fields`, `put_starts`), runs the loop on
them with the step that a `Stepper` makes (`run_workers`), and copies them back (`take_starts`).
"""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fastneuron.arrays import Floats, Integers, State
from fastneuron.engine.pool import Pool
from fastneuron.engine.source import Order
from fastneuron.exceptions import FastneuronError
from fastneuron.kernels.descent.loop import Worker, descend
from fastneuron.kernels.descent.optimizers import Optimizer
from fastneuron.kernels.descent.recording import Recorder
from fastneuron.kernels.descent.rule import AUTOMATIC, NO_SCHEDULE, Rule
from fastneuron.kernels.descent.schedule import Schedule, factor_at
from fastneuron.kernels.descent.starts import BLOWN_UP, Shape, trajectory_fields
from fastneuron.kernels.descent.step import Stepping, take_step
from fastneuron.kernels.descent.update import ByNumber, ByRun, Update
from fastneuron.kernels.maths.unit import OUTPUT, PARAMETER
from fastneuron.kernels.passes.tiles import tiles_for
from fastneuron.kernels.simd.lanes import LANES
from fastneuron.kernels.simd.memory import aligned_zeros
from fastneuron.kernels.simd.structs import Code, Constant, Part, Records, as_struct
from fastneuron.spec import Spec
from fastneuron.spec.schedule import schedule_program

UNLIMITED = 2**62  # more steps than any run takes
_TRAJECTORY = tuple(trajectory_fields(width=1, dim=1, moments=0))  # the names alone


def _schedule_of(text: str) -> Schedule:
    """A schedule's formula for the kernel, with its constants as arguments and not compiled in.

    That works because a program numbers its constants right after its inputs.
    """
    program = schedule_program(text)
    return Schedule(Code(dataclasses.replace(program, constants=())), program.constants)


def check_steps_taken(spec: Spec, state: State) -> None:
    """Raise if a start blew up for want of a valid step. The spec's check should have prevented that."""
    if spec.descent.schedule:
        schedule = _schedule_of(spec.descent.schedule)
        for t in np.unique(state["step"][state["status"] == BLOWN_UP]):
            if t > 0 and math.isnan(factor_at(schedule, t)):
                raise FastneuronError(
                    f"descent.schedule is negative, infinite or undefined at t = {t:.0f}",
                    "change it, and choose another output",
                )


def rule_of(spec: Spec) -> Rule:
    """A spec's descent as the plain numbers that the kernels take."""
    descent, data, activation = spec.descent, spec.data, spec.student.activation_used
    window = descent.edge_window if activation.has_edges and data.mode != "population" else 0
    return Rule(
        step_size=float(descent.step_size),
        decay=float(descent.decay or math.inf),
        decay_power=float(descent.decay_power),
        has_schedule=descent.schedule is not None,
        schedule=Part(factor_at, _schedule_of(descent.schedule), t=0.0) if descent.schedule else NO_SCHEDULE,
        never_grows_from=descent.step_sizes.never_grows_from,
        constant_from=descent.step_sizes.constant_from,
        phase_speed=float(descent.phase_speed),
        power_map=descent.phase_map == "power",
        edge_window=AUTOMATIC if window == "auto" else float(window),
        complex_labels=data.has_complex_labels,
        per_sample=1 / data.samples if data.mode == "fixed" else 0.0,
        per_batch=descent.gain / data.random_batch if data.random_batch else 0.0,
        lowest=activation.parameter_range[0],
        highest=activation.parameter_range[1],
        shut_parameter=math.nan if data.file else activation.shut_parameter,  # A file may hold real inputs.
        is_stuck_at_zero=activation.is_stuck_at_zero(data.has_complex_labels),
    )


class Stepper:
    """Makes a spec's step for points of this shape. With `weights`, only a unit's first so many move."""

    def __init__(self, spec: Spec, shape: Shape, weights: int | None = None) -> None:
        student, descent = spec.student, spec.descent
        self.rule, self.optimizer, self.shape = rule_of(spec), descent.optimizer_used, shape
        self._off_grid = -1 if spec.recording.ends_on_grid else descent.steps
        self._learns_parameter, self._weight_decay = spec.learns_parameter, float(descent.weight_decay)
        # How many of a unit's weights are learned, of its bias's parts and of its output weight's parts.
        bias_parts = 2 if student.is_complex else 1
        self._learned = (
            weights or 2 * shape.dim,
            0 if student.bias is False else bias_parts,
            shape.parts if student.kind == "network" and student.learn_outputs else 0,
        )

    @property
    def learned_extras(self) -> list[int]:
        """The places after a unit's weights whose numbers are learned."""
        _, biases, outputs = self._learned
        parameter = [PARAMETER] if self._learns_parameter else []
        return [*range(biases), *parameter, *range(OUTPUT, OUTPUT + outputs)]

    @property
    def needs_a_slope(self) -> bool:
        """Whether a weight without a slope stays as it is."""
        return self.optimizer.is_linear and not self.optimizer.moments and not self._weight_decay

    def _update_fields(self) -> tuple[Rule, Optimizer, int, Shape, bool, int, int, int]:
        """The fields of `Update`, with which every kind of it begins."""
        optimizer, moments = as_struct(self.optimizer), Constant(self.optimizer.moments)
        count = type(self.shape.dim)  # The counts are compiled in if the dimension is.
        weights, biases, outputs = map(count, self._learned)
        return self.rule, optimizer, moments, self.shape, self._learns_parameter, weights, biases, outputs

    def by_number(self, kind: Callable[..., ByNumber] = ByNumber, *more: object) -> ByNumber:
        """A `ByNumber` update, or one of a `kind` that derives from it and has `more` fields."""
        return kind(*self._update_fields(), self._weight_decay, *more)

    def _update_for(self, starts: Records) -> Update:
        """The quicker of the two updates that read the gradient from these records."""
        if isinstance(self.shape.dim, Constant) or _has_lanes(starts):
            return self.by_number()
        (weights, biases, outputs), length = self._learned, starts.array["point"].shape[-1]
        decays = np.full(length, np.nan)
        extras = decays[2 * self.shape.dim :]
        decays[:weights] = extras[OUTPUT : OUTPUT + outputs] = self._weight_decay
        extras[:biases] = 0.0
        repeated = aligned_zeros((length + LANES,))
        repeated[:] = np.resize(decays, len(repeated))
        return ByRun(*self._update_fields(), repeated, LANES % length)

    def part(
        self, starts: Records, count: int, bundle: int, order: Order, update: Update | None = None
    ) -> Part:
        """The step for the loop to call: on `count` records, `bundle` at a time, to fill `order`."""
        update = update or self._update_for(starts)
        due, rows = order.due.reshape(-1), order.rows.reshape(-1, order.rows.shape[2])
        stepping = Stepping(
            rule=self.rule,
            update=update,
            can_rest=self.optimizer.can_rest,
            shape=self.shape,
            starts=starts,
            count=count,
            bundle=bundle,
            recorder=Recorder(self.rule, update, self.shape, due, rows),
            off_grid=self._off_grid,
        )
        return Part(take_step, stepping, index=0)


def working_fields(state: State, order: Order) -> dict[str, Floats]:
    """What the starts' records need to fill the order: views of the state's trajectory, and where rows go."""
    first = np.arange(len(state), dtype=np.float64) * order.due.shape[1]
    due = np.where(order.wanted > 0, order.due[:, 0], -1.0)
    return {name: state[name] for name in _TRAJECTORY} | {
        "due": due,
        "length_bound": np.full(len(state), np.inf),
        "row": first,
        "end": first + order.wanted,
    }


def _place_of(starts: Records, name: str, values: Floats) -> Floats:
    """A view of a field in the shape of `values`. The field may have more starts, and spare numbers."""
    return starts.array[name][tuple(map(slice, values.shape))]


def _has_lanes(starts: Records) -> bool:
    return starts.array["step"].ndim > 1


def put_starts(starts: Records, fields: Mapping[str, Floats]) -> None:
    """Copy these fields into the first records, or into the first lanes if the records have lanes."""
    if _has_lanes(starts):
        put_lanes(starts, fields, np.arange(len(fields["point"])))
        return
    for name, values in fields.items():
        _place_of(starts, name, values)[...] = values


def take_starts(starts: Records, fields: Mapping[str, Floats]) -> None:
    """The reverse of `put_starts`: copy the records back into these fields, in place."""
    has_lanes = _has_lanes(starts)
    for name, values in fields.items():
        values[...] = from_lanes(starts, name, len(values)) if has_lanes else _place_of(starts, name, values)


def put_lanes(starts: Records, fields: Mapping[str, Floats], chosen: Integers) -> None:
    """Put the chosen starts' `fields` into the first lanes. Spare lanes repeat the last, but want no step."""
    lanes = chosen.take(np.arange(tiles_for(len(chosen)) * LANES), mode="clip").reshape(-1, LANES)
    for name, values in fields.items():
        starts.array[name] = np.moveaxis(values[lanes], 1, -1)
    starts.array["due"][-1, len(chosen) % LANES or LANES :] = -1


def take_lanes(starts: Records, fields: Mapping[str, Floats], chosen: Integers) -> None:
    """The reverse of `put_lanes`: copy the first lanes into the chosen starts' `fields`."""
    for name, values in fields.items():
        values[chosen] = from_lanes(starts, name, len(chosen))


def from_lanes(starts: Records, name: str, count: int) -> Floats:
    """One field of the first `count` lanes, with the starts along the first axis."""
    values = np.moveaxis(starts.array[name], -1, 1)
    return values.reshape(len(values) * LANES, *values.shape[2:])[:count]


def run_workers(jobs: Sequence[tuple[Worker, Integers]], pool: Pool) -> None:
    """Run the loop with each worker on its starts. Use a worker once: a pause may leave `asked` wrong."""
    pool.run(lambda job: descend(job[0], job[1].copy()), jobs)


def no_order() -> Order:
    """An order for no starts. Running the loop on it only compiles the kernels."""
    return Order(np.zeros((0, 1), np.int64), np.zeros(0, np.int64), np.zeros((0, 1, 1)))
