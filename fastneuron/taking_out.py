"""Taking a run's samples, students and teacher out of its result, so that other programs can check it.

A result stores no samples, so those are made again from its spec, or read again from its data file.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastneuron.activations import activation_of
from fastneuron.activations.formula import Formula
from fastneuron.arguments import checked
from fastneuron.engine.reduced.placing import in_span
from fastneuron.engine.sampled.seen import Wanted, samples_seen
from fastneuron.exceptions import BadInput
from fastneuron.models import Network, Neuron, Numbers
from fastneuron.spec import Spec
from fastneuron.spec.tables import Student, Teacher
from fastneuron.spec.values import count as whole_number
from fastneuron.spec.values import switch
from fastneuron.store.one_run import OneRun, RunResults, one_run

_INDEX = whole_number(0, 10**12)


def _takes_one_run(caller: str) -> str:
    """The error message for a sweep given to the function `caller`."""
    return f"{caller} takes one run; select one cell of the sweep, or loop over fastneuron.cells_of(sweep)"


def samples(
    results: RunResults,
    test: bool = False,
    *,
    step: int | None = None,
    repeat: int | None = None,
    first: int = 0,
    count: int | None = None,
) -> tuple[Numbers, Numbers]:
    """The run's training samples `(x, y)` in its own precision, or with `test` the held-out ones.

    x has the shape (n, 2d), with the real parts first. y is complex if the labels are.
    With `data.reduced` there are only held-out ones, in the coordinates of the result's weights.

    step:         give the batch on which the `train_loss` of this step is taken, and the next update made.
                  Fresh mode needs it
    repeat:       the start whose mini-batch is meant, since each start has its own order
    first, count: give only so many samples from this one on; fewer where they end
    """
    with one_run(results, _takes_one_run("samples")) as run:
        spec, digest = run.spec, run.attrs.get("data_digest")
    data, test = spec.data, checked("test", switch, test)
    if data.mode == "population":
        raise BadInput("this run has no samples: population mode descends on the exact loss")
    if data.reduced and not test:
        raise BadInput(
            "with data.reduced, training samples are never drawn in full; a plain fresh run has some"
        )
    if test and not data.test_samples:
        raise BadInput("this run has no held-out samples; data.test_samples, or x_test in a file, gives some")
    if step is not None:
        step = checked("step", whole_number(0, spec.descent.steps), step)
    if repeat is not None:
        repeat = checked("repeat", whole_number(0, spec.repeats - 1), repeat)
    if not test and data.mode == "fresh" and step is None:
        raise BadInput("in fresh mode each step has its own samples; say which with step=")
    if not test and data.mini_batch and step is not None and repeat is None and spec.repeats > 1:
        raise BadInput("each start has its own mini-batches; say whose with repeat=")
    first = checked("first", _INDEX, first)
    end = None if count is None else first + checked("count", _INDEX, count)
    wanted = Wanted(test, None if test else step, repeat or 0, slice(first, end))
    return samples_seen(in_span(spec) if data.reduced else spec, wanted, digest)


def model_at(results: RunResults, repeat: int, step: int = -1) -> Neuron | Network:
    """The student of this start after so many steps, which must be among the recorded `results.step`.

    `step` counts steps, and not rows. −1 stands for the last one that the start has reached.
    With `data.reduced`, its inputs are the coordinates of the units' span, as are those of `teacher_of`.
    """
    with one_run(results, _takes_one_run("model_at")) as run:
        repeat, step = checked("repeat", _INDEX, repeat), checked("step", whole_number(-1, 10**12), step)
        if not len(places := np.flatnonzero(run.repeats == repeat)):
            known = f"{len(run.repeats)}, from {run.repeats.min()} to {run.repeats.max()}"
            raise BadInput(f"these results have no start {repeat}; they have {known}")
        place = int(places[0])
        parts = run.student_at(np.array([_row_of(run, place, step)]), slice(place, place + 1))
        return _model(run.spec.student, run.spec, {name: part[0] for name, part in parts.items()})


def _row_of(run: OneRun, place: int, step: int) -> int:
    """The row of a `step`, or for −1 the last row, of the start at this `place`. It must have that row."""
    last, start = int(run.last_rows[place]), f"start {run.repeats[place]}"
    ending = "diverged" if run.diverged[place] else "is unfinished"
    if last < 0:
        raise BadInput(f"{start} {ending}, and has no recorded step here")
    is_lost = run.diverged[place] and last < len(run.steps) - 1
    if step == -1 and not is_lost:
        return last
    row = int(np.searchsorted(run.steps, step))
    if step >= 0 and step not in run.steps:
        near = " and ".join(map(str, run.steps[max(row - 1, 0) : row + 1]))
        raise BadInput(f"step {step} is not among the recorded steps; the nearest: {near}")
    if step == -1 or row > last:
        raise BadInput(f"{start} {ending}; the last that it recorded is step={run.steps[last]}")
    return row


def teacher_of(results: RunResults) -> Neuron | Network:
    """The run's teacher. Its outputs are the labels, before any noise."""
    with one_run(results, _takes_one_run("teacher_of")) as run:
        parts = run.teacher()
    assert run.spec.teacher
    return _model(run.spec.teacher, run.spec, parts)


def _model(table: Student | Teacher, spec: Spec, parts: Mapping[str, Any]) -> Neuron | Network:
    """The `Neuron` or `Network` that a spec's `table` describes, with the parameters of a result."""
    used, has_complex_labels = table.activation_used, spec.data.has_complex_labels
    # A name that suits both kinds of unit might be read as the other kind, which its formula cannot.
    is_misread = activation_of(used.text, has_complex_labels) != used
    text = used.formula if is_misread and isinstance(used, Formula) else used.text
    weights, phase, bias = parts["weights"], parts.get("phase"), parts.get("bias")
    options: dict[str, Any] = {
        "activation": text,
        "parameter": parts.get("parameter"),
        "labels": spec.data.labels,
    }
    if table.kind != "network":
        if bias is not None and not used.is_complex:
            bias = bias[0]  # A result holds (re, im) for a real neuron too.
        return Neuron(weights, phase, bias, **options)
    outputs = parts["output_weights"]
    return Network(weights, outputs @ (1, 1j) if has_complex_labels else outputs, phase, bias, **options)
