"""The keys that give the starts, and what they mean for the keys beside them."""

from collections.abc import Mapping
from typing import Any

from fastneuron.exceptions import BadKey
from fastneuron.spec.tables import Tables
from fastneuron.spec.values import holds_complex

START_KEYS = [
    f"student.{name}" for name in ("weights", "init_scale", "phase", "parameter", "output_weights", "biases")
]


def replaced_by(overrides: Mapping[str, Any], keys: Mapping[str, Any]) -> list[str]:
    """The keys that give a spec's own starts, if the overrides replace those by a result's; else none."""
    if not overrides.get("student.start_from") and not overrides.get("sweep.student.start_from"):
        return []
    is_switch = isinstance(keys.get("student.bias"), bool)  # Then it gives no start, and stays.
    return [*START_KEYS] if is_switch else [*START_KEYS, "student.bias"]


def implied_by_biases(draft: Tables) -> dict[str, Any]:
    """`bias = true` for each table that has `biases`, so that `bias` alone says whether there is one."""
    implied = {}
    for name, table in (("teacher", draft.teacher), ("student", draft.student)):
        if table and table.biases:
            if isinstance(table.bias, tuple):
                raise BadKey.of(
                    f"{name}.bias", f"and {name}.biases both give the units' biases", "remove one"
                )
            if holds_complex(table.biases) and not table.is_complex:
                raise BadKey.of(
                    f"{name}.biases", "holds a complex number, but the units are real", "give real ones"
                )
            implied[f"{name}.bias"] = True
    return implied


def origin_name(digest: str, steps: int) -> str:
    """The value of `student.origin`, for parameters with this digest that took so many steps in all."""
    return f"{digest[:16]} after {steps} steps"


def steps_before(spec: Tables) -> int:
    """The steps of all the runs that this one goes on from."""
    return int(spec.student.origin.split()[2]) if spec.student.origin else 0
