"""Where the settings decide the answer, a sentence that says so."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fastneuron.analysis.curves import Flags
from fastneuron.analysis.fates import Words
from fastneuron.analysis.history import HALF_PI, History
from fastneuron.store import RUNNING

Causes = Counter[str]  # each sentence with the number of starts that it concerns, which add up over seeds

_UNFINISHED = "the run is not finished for {}"
_ABSORBED = "in {} a phase reached π/2, which makes a neuron a ReLU for good"
_THROWN = {
    "real": ": it then converges as a ReLU does, without the slow stage of the phase",
    "complex": ", unlike the teacher; a smaller descent.phase_speed throws fewer",
}
_NOT_THROWN = (
    "{} converged without a throw, at a rate of their own; `rate --starts` tells the two kinds apart"
)
_DIVERGED = "{} diverged, which a smaller descent.step_size may prevent"
_HIDDEN = (
    "the edge window rounds the loss's kink once the error is inside it, and hides the law of the exact "
    'dynamics from there on; a narrower descent.edge_window or data.mode = "population" shows more of it'
)
_RESTLESS = (
    "a constant step keeps {} jittering about a level, and never at rest; descent.decay would lower it"
)
_ADAM = (
    "Adam under a constant step never rests: in {} the loss jitters about a level, which is its mean over "
    "the second half of the steps; descent.decay would lower it"
)
_FITTED = "the samples are fitted to rounding in {}, which stops the descent; more samples would let it go on"
_ONE_LOSS = (
    "without a loss on all the samples and one beside it, the interval cannot cover the error of the data set"
)


def causes_of(run: History, fates: Words) -> Causes:
    return Counter({text: count for text, starts in _causes(run, fates) if (count := int(np.sum(starts)))})


def texts_of(causes: Causes) -> tuple[str, ...]:
    return tuple(text.format(f"{count:,} start{'s' * (count != 1)}") for text, count in causes.items())


def _causes(run: History, fates: Words) -> Iterator[tuple[str, Flags]]:
    if "outcome" in run:
        yield _UNFINISHED, run["outcome"] == RUNNING
    thrown = np.zeros(len(fates), bool)
    if run.optimizer not in (None, "gd") and "phase" in run:
        began_there = run.by_blocks(lambda some: run["phase"][some][:, 0] == HALF_PI)
        thrown = run.reached_half_pi & ~began_there.reshape(len(fates), -1).any(axis=1)
        sequel = _THROWN["complex" if run.teacher_is_complex else "real"] if run.teacher_norm else ""
        name = {"adam": "Adam", "nesterov": "Nesterov's momentum"}.get(str(run.optimizer), run.optimizer)
        yield f"in {{}} {name} threw a phase to π/2, which makes a unit a ReLU for good{sequel}", thrown
        if run.is_neuron and np.any(thrown & (fates == "converged")):
            yield _NOT_THROWN, ~thrown & (fates == "converged")
    yield _ABSORBED, run.reached_half_pi & ~thrown
    yield _DIVERGED, fates == "diverged"
    if run.spec is None:
        return
    descent, norm, converged = run.spec.descent, run.teacher_norm or 0, fates == "converged"
    # The phase's gradient grows as |teacher|², and the weights' curvature does not.
    if run.student_is_complex and descent.step_size * norm**2 > 1:
        too_large = (
            f"descent.step_size = {descent.step_size:g} is too large for a teacher of norm {norm:.3g}, "
            f"and throws the phase about; keep it under 1/norm² = {norm**-2:.2g}"
        )
        yield too_large, run.reached_half_pi | (fates == "stalled")
    if run.student_is_complex and run.teacher_is_complex and run.mode != "population" and descent.edge_window:
        yield _HIDDEN, converged
    if descent.decay is None:
        yield _ADAM if run.optimizer == "adam" else _RESTLESS, converged & run.endings.level & run.jittering
    if run.mode == "fixed" and "train" in run.losses and not run.has_batches:
        lowest, train = (
            run.rounding("train"),
            run.by_blocks(lambda some: run.loss("train")[some][:, -1].copy()),
        )
        yield _FITTED, run.endings.level & (train < lowest) & (run.endings.mean > lowest)
    if run.mode == "fixed" and (len(run.losses) == 1 or run.has_batches):
        yield _ONE_LOSS, converged
