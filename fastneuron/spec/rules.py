"""How keys bear on each other: which apply, which must agree, and the defaults that follow from others."""

import math
from collections.abc import Collection
from typing import Any

from fastneuron.errors import BadInput
from fastneuron.spec.tables import KEYS, Tables

TEACHER_PHASE = 3 * math.pi / 8
NETWORK_WIDTH = 8
TEST_SAMPLES = (10_000, 100_000)
SAMPLE_KEYS = ["data.samples", "data.test_samples", "data.noise", "data.precision", "descent.edge_window"]


def keys_not_applying(spec: Tables) -> dict[str, str]:
    """The keys that mean nothing beside the others, each with the reason."""
    student, data = spec.student, spec.data
    teacher_keys = [key for key in KEYS if key.startswith("teacher.")]
    rules = [
        (
            spec.value("teacher.kind") == "real",
            ["teacher.phase"],
            'to a real teacher (teacher.kind = "complex" has one)',
        ),
        (
            student.kind != "complex",
            ["student.phase", "descent.edge_window", "descent.phase_map"],
            f"to a {student.kind} student, which has no phase",
        ),
        (
            student.kind != "network",
            ["student.width"],
            f'to a {student.kind} student (student.kind = "network" has one)',
        ),
        (student.weights is not None, ["student.init_scale"], "when student.weights gives the start"),
        (spec.record.every is not None, ["record.per_decade"], "when record.every is set"),
        (data.mode == "population", SAMPLE_KEYS, "in population mode, which has no samples"),
        (
            data.mode == "population",
            ["teacher.bias", "student.bias"],
            "in population mode, as no exact loss is known with a bias",
        ),
        (data.mode != "fixed", ["data.file"], f'in {data.mode} mode (data.mode = "fixed" takes a file)'),
        (
            data.mode == "fixed" and data.file is not None,
            [*teacher_keys, "data.noise"],
            "when data.file gives the labels",
        ),
    ]
    return {key: reason for holds, keys, reason in rules if holds for key in keys}


def check_all_apply(spec: Tables, given: Collection[str]) -> None:
    for key, reason in keys_not_applying(spec).items():
        # A default such as `bias = false` asks for nothing, but a number of samples always does.
        if key in given and (spec.value(key) != KEYS[key].default or key == "data.samples"):
            raise BadInput(f'{key} does not apply {reason}; remove it, or set it to "none"')


def has_population_loss(spec: Tables) -> bool:
    return not (spec.data.file or spec.value("teacher.bias") or spec.student.bias)


def dependent_defaults(spec: Tables) -> dict[str, Any]:
    student = spec.student
    defaults: dict[str, Any] = {}
    if spec.value("teacher.kind") == "complex":
        defaults["teacher.phase"] = TEACHER_PHASE
    if student.kind == "network":
        defaults["student.width"] = NETWORK_WIDTH
    if not has_population_loss(spec) and not spec.data.file:
        defaults["data.test_samples"] = min(max(spec.data.samples, TEST_SAMPLES[0]), TEST_SAMPLES[1])
    if listed := _listed_starts(spec):
        defaults["repeats"] = next(iter(listed.values()))
    elif student.weights and (student.kind == "real" or student.phase):
        defaults["repeats"] = 1
    return defaults


def _listed_starts(spec: Tables) -> dict[str, int]:
    starts = {key: spec.value(key) for key in ("student.weights", "student.phase", "student.bias")}
    return {key: len(value) for key, value in starts.items() if isinstance(value, tuple) and len(value) > 1}


def check_agreement(spec: Tables) -> None:
    student, teacher = spec.student, spec.teacher
    if teacher and teacher.weights:
        _check_length("teacher.weights", len(teacher.weights), spec)
    for start in student.weights or ():
        _check_length("student.weights", len(start), spec, student.width or 1)
    listed = _listed_starts(spec)
    for key, starts in listed.items():
        if starts != spec.repeats:
            others = (f"{other} lists {n}" for other, n in listed.items() if n == spec.repeats)
            raise BadInput(
                f"{key} lists {starts} starts, but {next(others, f'repeats is {spec.repeats}')}; "
                "give one start for all, or one for each repeat"
            )
    if teacher and teacher.kind == "real" and isinstance(teacher.bias, tuple) and teacher.bias[1]:
        raise BadInput("teacher.bias of a real teacher has no imaginary part; give one number")
    if student.kind != "complex" and isinstance(student.bias, tuple) and any(im for _, im in student.bias):
        raise BadInput(
            f"student.bias of a {student.kind} student has no imaginary part; "
            "give one number, or [[b1, 0], [b2, 0], ...] for one each start"
        )


def _check_length(key: str, length: int, spec: Tables, width: int = 1) -> None:
    dim = spec.data.dim
    if length == 2 * dim * width:
        return
    needed = f"2·dim = {2 * dim}" if width == 1 else f"width·2·dim = {width * 2 * dim}, in one flat list"
    fits_other_dim = length % (2 * width) == 0 and not spec.data.file
    fix = f"; change it, or set data.dim = {length // (2 * width)}" if fits_other_dim else ""
    raise BadInput(f"{key} has {length} numbers, but data.dim = {dim} needs {needed}{fix}")
