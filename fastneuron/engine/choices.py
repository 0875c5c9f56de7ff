"""Which student and which source of gradients a spec asks for."""

from fastneuron.engine.contracts import Dynamics, Student
from fastneuron.engine.cuda import cuda_dynamics
from fastneuron.engine.memory import Budget
from fastneuron.engine.network_dynamics import NETWORK_MEMO_SIZE, NetworkDynamics
from fastneuron.engine.network_student import NetworkStudent
from fastneuron.engine.neuron_student import NeuronStudent
from fastneuron.engine.population import PopulationDynamics, population_memo_size
from fastneuron.engine.sampled import SampledDynamics, screening_memo_size
from fastneuron.engine.samples import Arrays, Samples, tiles_in_file
from fastneuron.errors import BadInput
from fastneuron.spec import Spec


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
    return tiles_in_file(spec, data.file, budget)
