"""The keys that give the starts, and what they mean for the keys beside them."""

from typing import Any

from fastneuron.exceptions import BadInput
from fastneuron.spec.tables import Tables
from fastneuron.spec.values import holds_complex


def implied_by_biases(draft: Tables) -> dict[str, Any]:
    """A network with `biases` has `bias = true`, so that `bias` alone says whether there is one."""
    implied = {}
    for name, table in (("teacher", draft.teacher), ("student", draft.student)):
        if table and table.biases:
            if isinstance(table.bias, tuple):
                raise BadInput(f"{name}.bias and {name}.biases both give the units' biases; remove one")
            if holds_complex(table.biases) and not table.is_complex:
                raise BadInput(
                    f"{name}.biases holds a complex number, but the units are real; give real ones"
                )
            implied[f"{name}.bias"] = True
    return implied
