"""The default step size: the usual one for inputs of this size, or less where a curvature demands it.

Gradient descent is stable below about 2 over the loss's curvature, and does not overshoot below 1 over it.
The factors here were fitted to runs of the specs of tests/random_specs.py.
"""

import math

from fastneuron.spec.magnitudes import Magnitudes
from fastneuron.spec.tables import Tables

_USUAL = 0.1  # on inputs of variance 1
_SLOWEST = 0.01  # With this step on such inputs, the weights still arrive well within the default steps.
_WEAKEST = 0.005  # With this one, a single input is just learned within them.
_SCALE_FREE_SHARE = 0.01  # of the weights' size, or of a radian
_FEW_INPUTS = 32  # Up to so many, that share need not shrink.
_BATCH_NOISE = 2  # Batches of one then get a fourth of the step at which they would diverge.
_PHASE_NOISE = 40  # On batches of one, a phase bears a fortieth of what it does on the full batch.
_RANGE = 1e-300, 1e300


def default_step_size(spec: Tables, sizes: Magnitudes) -> float:
    """It has one digit, so that it reads well and does not depend on how a CPU rounds."""
    if not 0 < sizes.typical < math.inf or sizes.labels == math.inf:
        return _USUAL  # No step helps on inputs that are all zero, or whose loss overflows.
    if not spec.descent.optimizer_used.follows_slope:
        step = _scale_free_step(spec, sizes)
        if not spec.descent.optimizer_used.decay_is_penalty:  # The decay alone must not overshoot 0.
            step /= max(step * spec.descent.weight_decay, 1)
    else:
        curvature = max(_weight_curvature(spec, sizes), _phase_curvature(spec, sizes), _RANGE[0])
        step = min(_wanted_step(spec, sizes), 1 / curvature)
    return float(f"{min(max(step, _RANGE[0]), _RANGE[1]):.1g}")


def _wanted_step(spec: Tables, sizes: Magnitudes) -> float:
    """The usual step, scaled if the inputs are mostly large or all small.

    It is raised if the weakest input would hardly be learned, also through small output weights.
    A bias counts as an input of size 1.
    """
    weakest = sizes.weakest if spec.student.bias is False else min(sizes.weakest, 1)
    usual = min(max(_USUAL, _USUAL / sizes.strongest), _USUAL / sizes.typical)
    return max(usual, _WEAKEST / weakest / min(_stiffness(spec, sizes), 1))


def _weight_curvature(spec: Tables, sizes: Magnitudes) -> float:
    """That of the mean loss, plus what a batch adds: one sample's loss has the curvature |x|²."""
    data, gain, bias = spec.data, spec.descent.gain, spec.student.bias is not False
    # One layer bears most of momentum's gain. Two learned layers can diverge unless all of it is taken off.
    curvature = max(sizes.strongest, bias) * (gain if _learns_outputs(spec) else math.sqrt(gain))
    if batch := data.random_batch:
        curvature += _BATCH_NOISE * gain * (sizes.length + bias) / batch
    elif data.mode == "fixed" and not data.file:  # A small set has a strong direction by chance.
        curvature += _BATCH_NOISE * sizes.length / data.samples
    return _stiffness(spec, sizes) * curvature + spec.descent.weight_decay


def _phase_curvature(spec: Tables, sizes: Magnitudes) -> float:
    """It grows as the labels' square. Too large a step throws the phase to 0 or π/2, where it stays."""
    gain, teacher = spec.descent.gain, spec.teacher
    curvature = _phase_speed(spec) * sizes.labels
    if not teacher or teacher.is_complex:  # The phase may have to stop short of π/2, so it must not swing.
        curvature *= gain**2 + _PHASE_NOISE * gain / (spec.data.random_batch or math.inf)
    if teacher and teacher.kind == "complex":
        return curvature
    # Only a complex neuron has one right phase. For any other teacher it is not worth stalling the weights.
    return min(curvature, _stiffness(spec, sizes) * sizes.strongest * gain / _SLOWEST)


def _stiffness(spec: Tables, sizes: Magnitudes) -> float:
    """How many times a neuron's curvature the student has. For held output weights that is Σo²."""
    student, width = spec.student, spec.student.width or 1
    starts = student.output_weights or ()
    held = max((sum(abs(o) ** 2 for o in outputs) * width / len(outputs) for outputs in starts), default=1)
    if not _learns_outputs(spec):
        return held or 1
    # Learned outputs balance the weights, so Σo² ends near the size needed. Their own curvature is the last.
    return max(held, _size_needed(sizes), 0.1 * width * _start_size(spec) ** 2) or 1


def _scale_free_step(spec: Tables, sizes: Magnitudes) -> float:
    """Such an optimizer moves each parameter by about one step size, so that follows the weights' size.

    Weights that must shrink far get a step between the two sizes, in order to arrive and then to stay close.
    """
    student, start, needed = spec.student, _start_size(spec), _size_needed(sizes)
    if _learns_outputs(spec):
        needed = math.sqrt(needed)  # The output weights take the other half.
    step = _SCALE_FREE_SHARE * math.sqrt(max(needed, 1e-3 * start) * max(needed, start) or 1)
    # Every weight goes on moving about the minimum, the more so on small batches, and their errors add up.
    inputs = 2 * spec.data.dim
    step /= math.sqrt(max(inputs / _FEW_INPUTS, 1 + inputs / (spec.data.random_batch or math.inf)))
    if student.bias is not False and sizes.labels:  # A bias must stay about as small as the labels.
        step = min(step, _USUAL * math.sqrt(sizes.labels))
    if (speed := _phase_speed(spec)) and spec.teacher and spec.teacher.is_complex:
        return min(step, _SCALE_FREE_SHARE / speed)
    return step


def _size_needed(sizes: Magnitudes) -> float:
    """The length of the weights with which one unit is as large as the labels."""
    return math.sqrt(sizes.labels / sizes.typical)


def _start_size(spec: Tables) -> float:
    """The length of one unit's first weights."""
    student = spec.student
    if student.weights:
        longest = max(math.hypot(*start) for start in student.weights)
        return min(longest / math.sqrt(student.width or 1), 1e100)  # A longer start counts as diverged.
    return student.init_scale * math.sqrt(2 * spec.data.dim) if student.init_scale else 1


def _learns_outputs(spec: Tables) -> bool:
    return spec.student.kind == "network" and spec.student.learn_outputs


def _phase_speed(spec: Tables) -> float:
    return spec.descent.phase_speed if spec.student.activation_used.has_edges else 0
