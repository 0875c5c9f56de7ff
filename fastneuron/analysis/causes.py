"""The notes under a rate: what was measured in a run, with advice where a test shows that it works.

To add one, write its sentence here, and yield it from `_causes` with the starts that it concerns.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fastneuron.activations.exact import Method
from fastneuron.analysis.history import HALF_PI
from fastneuron.analysis.rate import starts_text
from fastneuron.analysis.subjects import Subject
from fastneuron.arrays import Flags
from fastneuron.spec import Spec, facts
from fastneuron.store import RUNNING

Causes = Counter[str]  # each sentence with the number of starts that it concerns, which add up over seeds

# In each sentence, {} stands for "so many starts". A % field is filled in before the sentence is counted.
_UNFINISHED = "the run is not finished for {}"
_DIVERGED = "{} diverged; a smaller descent.step_size prevents that"
_OUT_OF_REACH = (
    "{} diverged or outgrew the exact loss's series; a smaller descent.step_size prevents the first, "
    'and data.mode = "fresh" the second'
)
_THROWN = "in {} a phase reached π/2, which makes a unit a ReLU for good"
_THROWN_OFF = f"{_THROWN}, and the start stalled; a smaller descent.phase_speed throws fewer"
_NOT_THROWN = "{} converged without that; `rate --starts` tells the two kinds apart"
_RESTLESS = (
    "in {} the loss jitters about its level under a constant step; descent.decay = %.2g lowers the level"
)
_FADED = (
    "descent.schedule ends at under 1% of its largest value, which alone may level the loss of {}; "
    "more steps of that size do little"
)
_FITTED = "in {} the training loss is rounding and the %s loss is not; more samples lower it"
_SPIKES = "in {} the loss fell to rounding, and has spikes above it after that"
_MERGED = "{} merged with another, since all see the same batches; a sweep over seed gives independent ones"
_ONE_LOSS = (
    "without a loss on all the samples and one beside it, the interval cannot cover the error of the data set"
)


def causes_of(subject: Subject) -> Causes:
    """The notes that apply to a run, each with the number of its starts that it concerns."""
    return Counter(
        {text: count for text, starts in _causes(subject) if (count := int(np.count_nonzero(starts)))}
    )


def texts_of(causes: Causes, has_interval: bool) -> tuple[str, ...]:
    """The notes as sentences. The one about the interval is left out unless an exponent has one."""
    return tuple(
        text.format(starts_text(count)) for text, count in causes.items() if has_interval or text != _ONE_LOSS
    )


def _causes(subject: Subject) -> Iterator[tuple[str, Flags]]:
    """Each note that may apply, with flags for the starts that it concerns."""
    run, fates = subject.run, subject.fates
    if "outcome" in run:
        yield _UNFINISHED, run["outcome"] == RUNNING
    uses_series = run.spec and run.spec.data.mode == "population" and run.spec.exact_method is Method.SERIES
    yield _OUT_OF_REACH if uses_series else _DIVERGED, fates == "diverged"
    # With complex labels a phase can leave π/2 again, so it means nothing that it got there.
    if not run.has_complex_labels and run.reached_half_pi.any():
        yield from _causes_in_the_phase(subject)
    if run.spec is not None:
        yield from _causes_in_the_loss(subject, run.spec)


def _causes_in_the_phase(subject: Subject) -> Iterator[tuple[str, Flags]]:
    """The notes on *thrown* starts: those in which the descent carried a phase to π/2."""
    run, fates, teacher = subject.run, subject.fates, subject.run.teacher
    began_there = run.by_blocks(lambda some: run["phase"][some][:, 0] == HALF_PI)
    thrown = run.reached_half_pi & ~began_there.reshape(len(fates), -1).any(axis=1)
    needs_phase = teacher is not None and teacher.activation.has_edges and teacher.read_imaginary_part
    thrown_off = thrown & (fates == "stalled") & needs_phase
    yield _THROWN_OFF, thrown_off
    yield _THROWN, thrown & ~thrown_off
    if run.is_neuron and np.any(thrown & (fates == "converged")):
        yield _NOT_THROWN, ~run.reached_half_pi & (fates == "converged")


def _causes_in_the_loss(subject: Subject, spec: Spec) -> Iterator[tuple[str, Flags]]:
    """The notes on how the loss ends, and on what its interval covers."""
    run, ends, name = subject.run, subject.run.endings, subject.run.loss_name()
    # A training loss on batches jitters with the batch, whatever the step.
    if facts.has_constant_step(spec, float(run.steps[-1])) and not (name == "train" and run.has_batches):
        # Under this decay the last step is a tenth of the first.
        decay = spec.descent.step_size * float(run.steps[-1]) / 10
        yield _RESTLESS % decay, subject.wanted & ends.level & ends.restless
    if spec.descent.schedule:
        factors = spec.descent.step_sizes.scheduled(np.maximum(run.steps, 1))
        could_move = ~ends.vanished & ~np.isin(subject.fates, ["diverged", "dead", "collapsed"])
        yield _FADED, could_move & (factors[-1] <= 0.01 * factors.max())
    if spec.uses_all_samples and name != "train" and "train" in run.losses and ends.level.any():
        train = run.by_blocks(lambda some: run.at_last_row("train_loss", some))
        yield _FITTED % name, ends.level & (train < run.rounding("train"))
    yield _SPIKES, ends.spikes
    yield _MERGED, subject.merged
    if spec.data.mode == "fixed" and subject.pair is None:
        yield _ONE_LOSS, subject.wanted
