"""How keys bear on each other: which apply, which must agree, and the defaults that follow from others.

A key that does not apply is called *idle*. It keeps its default, and a stored spec leaves it out.
"""

import math
from collections.abc import Collection
from typing import Any

from fastneuron.exceptions import BadInput, BadKey
from fastneuron.kernels.descent.optimizers import OPTIMIZERS
from fastneuron.spec import exactness, reduction
from fastneuron.spec.start_keys import START_KEYS
from fastneuron.spec.tables import KEYS, OWN_KEYS, Student, Tables, Teacher
from fastneuron.spec.values import holds_complex, shown

TEACHER_PHASE = 3 * math.pi / 8
NETWORK_WIDTH, TEACHER_WIDTH = 8, 2
TEST_SAMPLES = (10_000, 100_000)  # the least and the most by default, where there is no exact loss
_SAMPLE_KEYS = ["data.samples", "data.test_samples", "data.noise", "data.precision", "descent.edge_window"]
# These keys say how the gradient is found and not what the problem is, so a change of mode may drop them.
IDLE_IN_MODE = {
    "fixed": ["data.reduced"],
    "fresh": ["data.batch"],
    "population": [*_SAMPLE_KEYS, "data.batch", "data.reduced"],
}
_TEACHER_KEYS = [key for key in KEYS if key.startswith("teacher.")]
IDLE_WITH_FILE = [*_TEACHER_KEYS, "data.noise", "data.inputs", "data.scales"]

_IdleIf = tuple[bool, list[str], str]  # a condition, the keys that it makes idle, and the reason in words


def _described(table: Student | Teacher, name: str) -> str:
    return f"a {name} of {table.units} units" if table.kind == "network" else f"a {table.kind} {name}"


def _idle_unit_keys(table: Student | Teacher, name: str, phase_keys: list[str]) -> list[_IdleIf]:
    """When keys are idle for lack of a phase, a parameter or a network. `phase_keys` need a phase as well."""
    network_keys = [
        f"{name}.{key}" for key in ("units", "width", "output_weights", "learn_outputs", "biases")
    ]
    activation, without = table.activation_used, f"to {_described(table, name)}, which has no"
    if table.activation:
        without = f"to {name}.activation = {shown(table.activation)}, which has no"
    remedy = f'{name}.activation = "zrelu"' if table.activation else f'{name}.{table.kind_key} = "complex"'
    instead = f" but its {name}.phase" if activation.has_edges else ""
    return [
        (not activation.has_edges, [f"{name}.phase", *phase_keys], f"{without} phase ({remedy} has one)"),
        (
            activation.parameter_name != "parameter",
            [key for key in (f"{name}.parameter", f"{name}.learn_parameter") if key in KEYS],
            f"{without} parameter p{instead}",
        ),
        (
            table.kind != "network",
            [key for key in network_keys if key in KEYS],
            f'to {_described(table, name)} ({name}.kind = "network" has it)',
        ),
    ]


def _are_smooth(spec: Tables) -> bool:
    return all(table and table.activation_used.is_smooth for table in (spec.student, spec.teacher))


def keys_not_applying(spec: Tables) -> dict[str, str]:
    """The keys that mean nothing beside the others. Each has a reason that follows "does not apply"."""
    student, data, optimizer = spec.student, spec.data, spec.descent.optimizer
    rules = [
        *(_idle_unit_keys(spec.teacher, "teacher", []) if spec.teacher else []),
        *_idle_unit_keys(
            student, "student", ["descent.edge_window", "descent.phase_map", "descent.phase_speed"]
        ),
        (spec.value("teacher.weights") is not None, ["teacher.norm"], "when teacher.weights is given"),
        (student.weights is not None, ["student.init_scale"], "when student.weights gives the start"),
        (student.start_from is None, ["student.origin"], "without student.start_from"),
        (student.start_from is not None, START_KEYS, "when student.start_from gives the start"),
        (spec.record.every is not None, ["record.per_decade"], "when record.every is set"),
        (spec.descent.decay is None, ["descent.decay_power"], "without descent.decay"),
        (
            True,
            [f"descent.{key}" for key in OWN_KEYS.keys() - OPTIMIZERS[optimizer].own_keys()],
            f'to descent.optimizer = "{optimizer}"',
        ),
        (
            data.mode == "fresh",
            IDLE_IN_MODE["fresh"],
            "in fresh mode, where data.samples is the batch's size",
        ),
        (data.mode == "population", IDLE_IN_MODE["population"], "in population mode, which has no samples"),
        (data.mode == "population", ["data.inputs"], "in population mode, which needs Gaussian inputs"),
        (
            data.mode == "population" and not _are_smooth(spec),
            ["teacher.bias", "teacher.biases", "student.bias", "student.biases"],
            "in population mode, where only smooth activations may have one",
        ),
        (data.mode != "fresh", ["data.reduced"], f'in {data.mode} mode (data.mode = "fresh" takes it)'),
        (data.reduced, ["data.inputs"], "with data.reduced, which needs Gaussian inputs"),
        (data.reduced, ["data.precision"], "with data.reduced, which stores no samples"),
        (data.mode != "fixed", ["data.file"], f'in {data.mode} mode (data.mode = "fixed" takes a file)'),
        (
            data.mode == "fixed" and data.file is not None,
            IDLE_WITH_FILE,
            "when data.file gives the samples",
        ),
    ]
    return {key: reason for holds, keys, reason in rules if holds for key in keys}


def check_all_apply(spec: Tables, given: Collection[str]) -> None:
    """Refuse a `given` key that does not apply, unless it only repeats its default."""
    for key, reason in keys_not_applying(spec).items():
        # A default such as `bias = false` asks for nothing, but a number of samples always does.
        if key in given and (spec.value(key) != KEYS[key].default or key == "data.samples"):
            raise BadKey.of(key, f"does not apply {reason}", 'remove it, or set it to "none"')
    if spec.student.start_from and isinstance(spec.student.bias, tuple):
        complaint = "takes no number when student.start_from gives the start"
        raise BadKey.of("student.bias", complaint, "set it to true")


def _network_defaults(spec: Tables) -> dict[str, Any]:
    """The widths of networks, and a teacher's output weights. A teacher's weights imply its width."""
    student, teacher = spec.student, spec.teacher
    defaults: dict[str, Any] = {}
    if teacher and teacher.kind == "network":
        given = max(1, len(teacher.weights) // (2 * spec.data.dim)) if teacher.weights else None
        defaults |= {"teacher.width": teacher.width or given or TEACHER_WIDTH, "teacher.output_weights": 1}
    if student.kind == "network":
        defaults["student.width"] = student.width or NETWORK_WIDTH
    return defaults


def dependent_defaults(spec: Tables) -> dict[str, Any]:
    """The defaults that follow from other keys. The caller lets the given keys override them."""
    student, defaults = spec.student, _network_defaults(spec)
    if spec.teacher and spec.teacher.activation_used.has_edges:
        defaults["teacher.phase"] = TEACHER_PHASE
    if not exactness.method_of(spec) and not spec.data.file:
        defaults["data.test_samples"] = min(max(spec.data.samples, TEST_SAMPLES[0]), TEST_SAMPLES[1])
    is_given = student.weights and (student.phase or not student.activation_used.has_edges)
    if listed := _listed_starts(spec):
        defaults["repeats"] = next(iter(listed.values()))
    elif is_given and (student.output_weights or student.kind != "network") and not spec.data.batch:
        defaults["repeats"] = 1  # All starts would be the same.
    return defaults


def _listed_starts(spec: Tables) -> dict[str, int]:
    """The keys that list several starts, each with the number that it lists."""
    names = ("weights", "phase", "parameter", "bias", "biases", "output_weights")
    keys = (f"student.{name}" for name in names)
    return {
        key: len(starts) for key in keys if isinstance(starts := spec.value(key), tuple) and len(starts) > 1
    }


def check_agreement(spec: Tables) -> None:
    """Refuse keys whose values contradict each other. The dependent defaults must be filled in."""
    student, teacher = spec.student, spec.teacher
    reduction.check(spec)
    if teacher and teacher.weights:
        check_length("teacher.weights", len(teacher.weights), spec, teacher.width or 1)
    for start in student.weights or ():
        check_length("student.weights", len(start), spec, student.width or 1)
    for name in ("phase", "parameter", "output_weights", "biases"):
        _check_each_unit(f"teacher.{name}", spec.value(f"teacher.{name}"), spec.value("teacher.width"))
        for start in spec.value(f"student.{name}") or ():
            _check_each_unit(f"student.{name}", start, student.width)
    if spec.data.scales and len(spec.data.scales) not in (1, spec.data.dim):
        raise BadKey.of(
            "data.scales",
            f"has {len(spec.data.scales)} numbers, but data.dim is {spec.data.dim}",
            "give one for each complex coordinate",
        )
    if spec.data.mode == "population" and not exactness.method_of(spec):
        raise BadInput(f'{exactness.why_not_exact(spec)}; use data.mode = "fresh"')
    for key in ("teacher.output_weights", "student.output_weights"):
        if holds_complex(spec.value(key)) and not spec.data.has_complex_labels:
            remedy = "" if spec.data.file else ', or set data.labels = "complex"'
            raise BadKey.of(key, "holds a complex number, but the labels are real", f"give real ones{remedy}")
    listed = _listed_starts(spec)
    for key, starts in listed.items():
        if starts != spec.repeats:
            others = (f"{other} lists {n}" for other, n in listed.items() if n == spec.repeats)
            raise BadKey.of(
                key,
                f"lists {starts} starts, but {next(others, f'repeats is {spec.repeats}')}",
                "give one start for all, or one for each repeat",
            )
    if teacher and not teacher.is_complex and isinstance(teacher.bias, tuple) and teacher.bias[1]:
        raise BadKey.of(
            "teacher.bias", f"of {_described(teacher, 'teacher')} has no imaginary part", "give one number"
        )
    if not student.is_complex and isinstance(student.bias, tuple) and any(im for _, im in student.bias):
        raise BadKey.of(
            "student.bias",
            f"of {_described(student, 'student')} has no imaginary part",
            "give one number, or [[b1, 0], [b2, 0], ...] for one each start",
        )


def _check_each_unit(key: str, value: Any, width: int | None) -> None:
    """Refuse a list that has neither one number nor one for each unit. A neuron has no `width`."""
    if isinstance(value, tuple) and len(value) not in (1, width):
        wanted = f"or one for each of the {width} units" if width else "as only a network has units"
        raise BadKey.of(key, f"has {len(value)} numbers for one model", f"give one number, {wanted}")


def check_length(key: str, length: int, spec: Tables, width: int = 1) -> None:
    """Refuse a list of weights whose `length` does not suit data.dim and so many units."""
    dim = spec.data.dim
    if length == 2 * dim * width:
        return
    needed = f"2·dim = {2 * dim}" if width == 1 else f"width·2·dim = {width * 2 * dim}, in one flat list"
    fits_other_dim = length % (2 * width) == 0 and not spec.data.file
    fix = f"change it, or set data.dim = {length // (2 * width)}" if fits_other_dim else ""
    raise BadKey.of(key, f"has {length} numbers, but data.dim = {dim} needs {needed}", fix)
