"""The default step size: the usual one for inputs of this size, or less where a curvature demands it.

Gradient descent is stable below about 2 over the loss's curvature, and does not overshoot below 1 over it.
The factors here were fitted to ReLUs, on the specs of tests/support/random_specs.py. Any other activation
enters through its `Response`, which multiplies them.
"""

import math

from fastneuron.spec.journey import Journey
from fastneuron.spec.magnitudes import Magnitudes
from fastneuron.spec.tables import Tables

_USUAL = 0.1  # on inputs of variance 1
_SLOWEST = 0.01  # With this step on such inputs, the weights still arrive well within the default steps.
_WEAKEST = 0.005  # With this one, a single input is just learned within them.
_SCALE_FREE_SHARE = 0.01  # of the weights' size, or of a radian
_FEW_INPUTS = 32  # Up to so many, that share need not shrink.
_BATCH_NOISE = 2  # Batches of one then get a fourth of the step at which they would diverge.
_PARAMETER_NOISE = 8  # The slope in p may lie in a few of the samples.
_PHASE_NOISE = 40  # On batches of one, a phase bears a fortieth of what it does on the full batch.
_RANGE = 1e-300, 1e300


def default_step_size(spec: Tables, sizes: Magnitudes) -> float:
    """The step size for a spec that sets none. It has one digit, so that no CPU's rounding changes it."""
    if not sizes.are_usable:
        return _USUAL
    journey = Journey.of(spec, sizes)
    if not spec.descent.optimizer_used.follows_slope:
        step = _scale_free_step(spec, sizes, journey)
        if not spec.descent.optimizer_used.decay_is_penalty:  # The decay alone must not overshoot 0.
            step /= max(step * spec.descent.weight_decay, 1)
    else:
        curvature = max(_curvature(spec, sizes, journey), _phase_curvature(spec, sizes, journey), _RANGE[0])
        step = min(_wanted_step(spec, sizes, journey), 1 / curvature)
    return float(f"{min(max(step, _RANGE[0]), _RANGE[1]):.1g}")


def _wanted_step(spec: Tables, sizes: Magnitudes, journey: Journey) -> float:
    """The usual step, scaled if the inputs are mostly large or all small.

    It is raised if the weakest input would hardly be learned, also through small output weights, and for a
    unit that is shallow around its last size. A bias counts as an input of size 1.
    """
    weakest = sizes.weakest if spec.student.bias is False else min(sizes.weakest, 1)
    usual = min(max(_USUAL, _USUAL / sizes.strongest), _USUAL / sizes.typical)
    steepness = journey.unit.response(journey.last_size, 2 * journey.last_size).far_slope
    return max(usual, _WEAKEST / weakest / min(_stiffness(spec, journey), 1)) / min(steepness or 1, 1)


def _curvature(spec: Tables, sizes: Magnitudes, journey: Journey) -> float:
    """The curvature that limits the weights' step: that of the mean loss, plus what a small batch adds.

    A batch adds some since one sample's loss has the curvature |x|².
    """
    data, gain, bias = spec.data, spec.descent.gain, spec.student.bias is not False
    # One layer bears most of momentum's gain. Two learned layers can diverge unless all of it is taken off.
    mean, noise = max(sizes.strongest, bias) * (gain if journey.learns_outputs else math.sqrt(gain)), 0.0
    if batch := data.random_batch:
        noise = _BATCH_NOISE * gain * (sizes.length + bias) / batch
    elif data.mode == "fixed" and not data.file:  # A small set has a strong direction by chance.
        noise = _BATCH_NOISE * sizes.length / data.samples
    response = journey.response
    of_weights = journey.most_outputs * (mean * response.slope + noise * response.far_slope)
    of_outputs = _output_stiffness(spec, journey) * (mean + noise)
    curvature = max(of_weights, of_outputs) or mean + noise
    curvature += _outlier_curvature(spec, sizes, journey) + _shared_curvature(spec, journey)
    return curvature + spec.descent.weight_decay


def _outlier_curvature(spec: Tables, sizes: Magnitudes, journey: Journey) -> float:
    """The curvature that a file's longest sample adds, if the unit is steeper there than on the others."""
    # On that sample a may lie two deviations out, and `far_slope` looks at four.
    farther = math.sqrt(sizes.longest / sizes.typical / (2 * spec.data.dim)) / 2
    if farther <= 1:
        return 0
    size = max(journey.first_size, journey.last_size)
    usual, there = (journey.unit.response(size, end).far_slope for end in (size, size * farther))
    share = spec.descent.gain / (spec.data.random_batch or spec.data.samples)
    return journey.most_outputs * (there - usual) * sizes.longest * share


def _shared_curvature(spec: Tables, journey: Journey) -> float:
    """The curvature in a learned p, plus that in learned output weights which all multiply the same σ(0)."""
    student, gain, batch = spec.student, spec.descent.gain, spec.data.random_batch or math.inf
    curvature = 0.0
    if journey.learns_outputs:
        curvature += (student.width or 1) * journey.unit.offset**2 * (1 + _BATCH_NOISE / batch)
    if student.learn_parameter:
        size = max(journey.first_size, journey.last_size)
        slope = journey.unit.response(size).parameter_slope * size * size
        curvature += journey.most_outputs * slope * (1 + _PARAMETER_NOISE / batch)
    return gain * curvature


def _phase_curvature(spec: Tables, sizes: Magnitudes, journey: Journey) -> float:
    """The curvature that limits the step for a learned phase's sake, or 0. It grows as the labels' square.

    Too large a step throws the phase to 0 or π/2, where it stays.
    """
    gain, teacher = spec.descent.gain, spec.teacher
    curvature = _phase_speed(spec) * sizes.labels
    if not teacher or _teacher_has_phase(spec) or spec.data.has_complex_labels:
        # The phase may have to stop short of π/2, or will not stay there. So it must not swing.
        curvature *= gain**2 + _PHASE_NOISE * gain / (spec.data.random_batch or math.inf)
    if teacher and teacher.kind != "network" and _teacher_has_phase(spec):
        return curvature
    # Only a zReLU neuron has one right phase. For any other teacher it is not worth stalling the weights.
    return min(curvature, _stiffness(spec, journey) * sizes.strongest * gain / _SLOWEST)


def _stiffness(spec: Tables, journey: Journey) -> float:
    """How many times a neuron's curvature the student has. For held output weights that is Σo²."""
    return max(journey.most_outputs, _output_stiffness(spec, journey)) or 1


def _output_stiffness(spec: Tables, journey: Journey) -> float:
    """The stiffness in learned output weights: of all units at the start, or of one large unit at the end."""
    if not journey.learns_outputs:
        return 0
    # The larger of the random units weigh most in their sum.
    first = journey.unit.response(journey.first_size, journey.first_size * math.sqrt(journey.spread))
    last = journey.unit.response(journey.last_size)
    together = 0.1 * (spec.student.width or 1) * journey.first_length**2
    # Units without a mean are alike through their linear parts, if these have few directions to take.
    likeness = max(first.likeness, 1, (1 - first.likeness) * math.pi / spec.data.dim)
    return max(together * first.power * likeness, journey.needed_product * last.power)


def _scale_free_step(spec: Tables, sizes: Magnitudes, journey: Journey) -> float:
    """The step of an optimizer such as Adam, which moves a parameter by about one step size at any slope.

    It is a small share of the weights' last length. For weights that must shrink far, that length is taken
    halfway to the first one, so that they arrive and then stay close.
    """
    student, start, needed = spec.student, journey.first_length, journey.last_length
    step = _SCALE_FREE_SHARE * math.sqrt(max(needed, 1e-3 * start) * max(needed, start) or 1)
    # Every weight goes on moving about the minimum, the more so on small batches, and their errors add up.
    inputs = 2 * spec.data.dim
    step /= math.sqrt(max(inputs / _FEW_INPUTS, 1 + inputs / (spec.data.random_batch or math.inf)))
    if student.bias is not False and sizes.labels:  # A bias must stay about as small as the labels.
        step = min(step, _USUAL * math.sqrt(sizes.labels))
    if (speed := _phase_speed(spec)) and _teacher_has_phase(spec):
        return min(step, _SCALE_FREE_SHARE / speed)
    return step


def _teacher_has_phase(spec: Tables) -> bool:
    return spec.teacher is not None and spec.teacher.activation_used.has_edges


def _phase_speed(spec: Tables) -> float:
    return spec.descent.phase_speed if spec.student.activation_used.has_edges else 0
