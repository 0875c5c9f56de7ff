"""Which student and which source of gradients a spec asks for."""

import numpy as np

from fastneuron.engine.contracts import Dynamics, Floats, Student
from fastneuron.engine.cuda import cuda_dynamics
from fastneuron.engine.memory import Budget
from fastneuron.engine.network_dynamics import NETWORK_MEMO_SIZE, NetworkDynamics
from fastneuron.engine.network_student import NetworkStudent
from fastneuron.engine.neuron_student import NeuronStudent
from fastneuron.engine.population import PopulationDynamics, population_memo_size
from fastneuron.engine.sampled import SampledDynamics, screening_memo_size
from fastneuron.engine.samples import Samples
from fastneuron.errors import BadInput
from fastneuron.sample_file import check_fits_float32, read_samples
from fastneuron.spec import Spec

Arrays = tuple[Floats, Floats] | None


def student_of(spec: Spec) -> Student:
    return NetworkStudent(spec) if spec.student.kind == "network" else NeuronStudent(spec)


def memo_size(spec: Spec) -> int:
    """It depends on identity keys alone, so that a run may resume on another device."""
    if spec.student.kind == "network":
        return NETWORK_MEMO_SIZE
    if spec.data.mode == "population":
        return population_memo_size(spec)
    return screening_memo_size(spec) if spec.data.mode == "fixed" else 0


def dynamics_of(
    spec: Spec, samples: Samples, threads: int, device: str, budget: Budget
) -> tuple[Dynamics, str]:
    """The dynamics and the name of their device."""
    if device == "cuda":
        return cuda_dynamics(spec, samples, budget)
    if device != "cpu":
        raise BadInput(f'device must be "cpu" or "cuda", not {device!r}')
    if spec.student.kind == "network":
        return NetworkDynamics(spec, samples, threads, budget), "cpu"
    if spec.data.mode == "population":
        return PopulationDynamics(spec), "cpu"
    return SampledDynamics(spec, samples, threads, budget), "cpu"


def rows_in_file(spec: Spec, budget: Budget) -> tuple[Arrays, Arrays, str | None]:
    """The training and test samples of data.file, and their digest."""
    data = spec.data
    if data.file is None:
        return None, None, None
    training_bytes = (8 + np.dtype(data.precision).itemsize) * data.samples  # as read, and again in tiles
    size = (2 * data.dim + 1) * (training_bytes + 8 * data.test_samples)
    budget.spend(size, "the samples of data.file", "use fewer")
    if data.precision == "float32":
        check_fits_float32(data.file)
    file = read_samples(data.file)
    testing = None if file.x_test is None or file.y_test is None else (file.x_test, file.y_test)
    return (file.x, file.y), testing, file.digest
