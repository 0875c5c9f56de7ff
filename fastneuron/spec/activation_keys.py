"""What a given activation means for the keys beside it: the kind of unit, and the parameter."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastneuron.activations import RELU, ZRELU
from fastneuron.exceptions import BadKey
from fastneuron.spec.tables import Student, Tables, Teacher
from fastneuron.spec.values import shown


def _with_activations(spec: Tables) -> dict[str, Student | Teacher]:
    """Those of the two tables that have their key `activation` set, by name."""
    tables = {"teacher": spec.teacher, "student": spec.student}
    return {name: table for name, table in tables.items() if table and table.activation}


def completed(draft: Tables, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given keys, with those that follow from an activation.

    "relu" and "zrelu" become the kind alone, so that naming the default makes no other run.
    """
    keys = dict(given)
    for name, table in _with_activations(draft).items():
        activation, kind_key = table.activation_used, f"{name}.{table.kind_key}"
        kind = "complex" if activation.is_complex else "real"
        key, setting = f"{name}.activation", f"= {shown(table.activation)}"
        if draft.data.file and name == "teacher":
            continue  # The key does not apply, and is refused as such.
        if kind_key in given and activation.is_complex != table.is_complex:
            complaint = f"{setting} is for {kind} units, and {kind_key} is not"
            raise BadKey.of(key, complaint, f'set {kind_key} = "{kind}"')
        keys[kind_key] = kind
        if activation in (RELU, ZRELU):
            del keys[key]
        has_origin = isinstance(table, Student) and table.start_from
        if activation.parameter_name == "parameter" and table.parameter is None and not has_origin:
            if activation.usual_parameter is None:
                raise BadKey.of(key, f"{setting} has the parameter p", f"give its value as {name}.parameter")
            keys[f"{name}.parameter"] = activation.usual_parameter
    return keys


def check_formulas(spec: Tables) -> None:
    """Refuse an activation that jumps or has no value somewhere, at the spec's own parameters."""
    for name, table in _with_activations(spec).items():
        parameters = np.hstack(
            table.parameter if isinstance(table.parameter, tuple) else [table.parameter or 0]
        )
        try:
            table.activation_used.check(parameters, isinstance(table, Student) and table.learn_parameter)
        except ValueError as error:
            raise BadKey.of(f"{name}.activation", f"= {shown(table.activation)} {error}") from None
