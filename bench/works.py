"""The runs that the sections time, as a spec's dotted keys, and their names in the tables."""

from typing import Any

from bench.report import count
from bench.runner import Keys
from fastneuron.spec import load_spec

REAL = {"student.kind": "real"}
COMPLEX_TEACHER = {"teacher.kind": "complex", "descent.decay": 20}
HELD = {"student.output_weights": 1, "student.learn_outputs": False}
BIAS = {"teacher.bias": True, "student.bias": True}
ADAM = {"descent.optimizer": "adam", "descent.step_size": 0.01}


def fixed(dim: int, samples: float, starts: int = 1) -> dict[str, Any]:
    return {"repeats": starts, "data.dim": dim, "data.samples": samples}


def fresh(dim: int, samples: float, starts: int = 1) -> dict[str, Any]:
    return fixed(dim, samples, starts) | {"data.mode": "fresh"}


def batches(dim: int, batch: int, starts: int = 1, samples: int = 8192) -> dict[str, Any]:
    return fixed(dim, samples, starts) | {"data.batch": batch}


def exact(dim: int, starts: int) -> dict[str, Any]:
    return {"repeats": starts, "data.dim": dim, "data.mode": "population"}


def steps(number: float) -> dict[str, Any]:
    return {"descent.steps": number}


def cells(number: int) -> dict[str, Any]:
    return {"sweep.seed": list(range(number))}


def network(width: int, units: str = "real") -> dict[str, Any]:
    return {"student.kind": "network", "student.width": width} | (
        {"student.units": units} if units != "real" else {}
    )


def network_teacher(width: int, units: str = "real") -> dict[str, Any]:
    return {key.replace("student", "teacher"): value for key, value in network(width, units).items()}


TINY_RUNS = [keys | steps(100) for keys in (fixed(1, 1e5), exact(1, 1), fixed(2, 1e5) | network(4))]
BILLION = fixed(1, 1e9) | steps(1e5) | {"data.memory": "2GB"}


def described(keys: Keys) -> str:
    spec = load_spec({}, keys)
    data, descent = spec.data, spec.descent
    student, teacher = (
        f"{table.width} {table.activation or table.units} units"
        if table.kind == "network"
        else table.activation or table.kind
        for table in (spec.student, spec.teacher or spec.student)
    )
    if len(student) > 40:  # A long formula is written only once.
        teacher = teacher.replace(spec.student.activation, "such")
    parts = [
        f"{student} ← {teacher if spec.teacher else 'a file'}",
        data.has_complex_labels and "complex labels",
        not spec.student.learn_outputs and "held outputs",
        spec.student.bias and "bias",
        f"d = {count(data.dim)}",
        {"population": "exact", "fresh": f"{count(data.samples)} fresh"}.get(data.mode)
        or f"n = {count(data.samples)}",
        keys.get("data.reduced") and "reduced",
        data.batch and f"batch {count(data.batch)}",
        data.noise and f"noise {data.noise:g}",
        descent.optimizer != "gd" and descent.optimizer,
        descent.decay and f"decay {descent.decay:g}",
        "descent.step_size" in keys and f"step {descent.step_size:g}",
        spec.repeats > 1 and f"{count(spec.repeats)} starts",
        "descent.steps" in keys and f"{count(descent.steps)} steps",
    ]
    return ", ".join(str(part) for part in parts if part)
