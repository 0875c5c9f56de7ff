"""The default step size."""

from fastneuron.spec.tables import KEYS, Tables

ADAM_STEP = 0.01  # at 0.1 Adam throws the phase to π/2, where it stays


def default_step_size(spec: Tables) -> float:
    """A step past some 4 over the loss's curvature is unstable."""
    curvatures = [1 / KEYS["descent.step_size"].default]
    if width := spec.value("teacher.width"):
        outputs = spec.value("teacher.output_weights")
        curvatures.append(sum(map(abs, outputs)) * width / len(outputs) / 2)
    for outputs in spec.student.output_weights or ():
        curvatures.append(sum(o * o for o in outputs) * spec.value("student.width") / len(outputs))
    step = 1 / (max(curvatures) * max((1, *(spec.data.scales or ()))) ** 2)
    return min(step, ADAM_STEP) if spec.descent.optimizer == "adam" else step
