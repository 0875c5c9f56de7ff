"""`python -m bench.gpu`: check the CUDA path on this machine's GPU, and time it beside the peers.

A peer's *forms* are the ways of writing its step that `bench/peers/` tries, of which the fastest counts.
"""

import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import xarray

from bench.peers import Case, started_peers
from bench.report import Table, count, duration, figure, machine, times
from bench.runner import CREEPING_STEP, BenchFailure, timed_run
from bench.timing import seconds_each
from fastneuron.engine import Simulation
from fastneuron.exceptions import FastneuronError
from fastneuron.kernels.descent.starts import MOVING
from fastneuron.resources import available_threads
from fastneuron.spec import Spec, load_spec

PEERS = ("JAX", "torch.compile")
TOLERANCE = 1e-10

_CASES = Path(__file__).parents[1] / "tests/engine/cuda/cases.py"
_COMPARED = ("weights", "phase", "train_loss")
_CHECKED_SAMPLES, _CHECKED_BYTES = 100_000, 2**26
_COPIED_BYTES = 2**31  # far past any GPU's cache
_USABLE_SHARE = 0.8  # of the free memory, for the samples
_MOST_HALVINGS = 4
_SECONDS = 1.5
_CONVERGING = {"teacher.weights": [1, 0], "student.weights": [0.8, 0.3], "student.phase": 0.8}


def _spec(dim: int, samples: int) -> Spec:
    """The main job with one start, at these sizes."""
    return load_spec({"repeats": 1, "data": {"dim": dim, "samples": samples}})


def _sample_bytes(spec: Spec) -> int:
    return 8 * (2 * spec.data.dim + 1) * spec.data.samples


def _fitting(dim: int, samples: int, room: float) -> Spec:
    """That spec with so many samples, or with as many as fit in `room` bytes."""
    return _spec(dim, int(min(samples, room / _sample_bytes(_spec(dim, 1)))))


def _run_cases() -> None:
    """Run the GPU's test cases in a process of their own, and raise if one fails."""
    command = [sys.executable, "-m", "pytest", "-q", "-n0", "-pno:cacheprovider", str(_CASES)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchFailure(f"the tests failed on this GPU:\n{done.stdout}{done.stderr}")
    click.echo(f"{_CASES.name}: {done.stdout.splitlines()[-1]}\n")


def _check_peer(name: str, case: Case, peer_device: str, forms: int) -> None:
    """Have a peer run so many of its forms on the case, which raises if they disagree with fastneuron."""
    with started_peers([name], peer_device) as peers:
        peers[name].tune(case, forms)


def _check(specs: Sequence[Spec], peer_device: str, forms: int) -> None:
    """Run the tests, and check each peer's forms. Nothing here is timed, so all compile at once."""
    sizes = [(spec.data.dim, min(spec.data.samples, _CHECKED_SAMPLES)) for spec in specs]
    cases = [Case.of(_fitting(*size, _CHECKED_BYTES)) for size in sizes]
    with ThreadPoolExecutor(available_threads()) as pool:
        checks = [pool.submit(_run_cases)]
        checks += [
            pool.submit(_check_peer, name, case, peer_device, forms) for case in cases for name in PEERS
        ]
        for check in checks:
            check.result()


def _copy_bandwidth(size: int) -> float:
    """The bytes read plus the bytes written in a second, when the GPU copies an array of this size."""
    from fastneuron.kernels.cuda import device

    source, target = device.empty(size, np.uint8), device.empty(size, np.uint8)

    def copy(copies: int) -> None:
        for _ in range(copies):
            target.copy_to_device(source)
        device.wait()

    return 2 * size / min(seconds_each(copy, _SECONDS / 5) for _ in range(3))


def _distance(found: xarray.Dataset, expected: xarray.Dataset, spec: Spec) -> float:
    """The largest difference between two results. Raises if it is above the tolerance."""
    distance = np.max([np.abs(found[name] - expected[name]).values.max() for name in _COMPARED])
    if not distance <= TOLERANCE:
        raise BenchFailure(f"the GPU is {distance:.1e} from the CPU on\n{spec.to_toml()}")
    return float(distance)


def _distance_from_cpu(spec: Spec) -> float:
    """That difference after one step on all the samples. The CPU makes them again rather than hold them."""
    step = load_spec(spec, {"descent.steps": 1, "descent.screening": False})
    return _distance(timed_run(step, "cuda")[1], timed_run(load_spec(step, {"data.memory": "2GB"}))[1], step)


def _screened_run(samples: int, steps: int) -> Table:
    """Time the main job on both devices, from a start that converges. Short runs compile first."""
    spec = load_spec(_spec(1, samples), _CONVERGING | {"descent.steps": steps})
    click.echo("Measuring a screened run", err=True)
    for device in ("cuda", "cpu"):
        timed_run(
            load_spec(spec, {"data.samples": min(samples, _CHECKED_SAMPLES), "descent.steps": 1}), device
        )
    (seconds, found), (cpu_seconds, expected) = timed_run(spec, "cuda"), timed_run(spec)
    row = {
        "work": f"d = 1, n = {count(samples)}, {count(steps)} steps",
        "from the CPU": f"{_distance(found, expected, spec):.0e}",
        "GPU": duration(seconds),
        f"CPU, {available_threads()} threads": duration(cpu_seconds),
        "over the CPU": times(cpu_seconds / seconds),
    }
    return Table("A whole screened run", [row], "Each is timed once, without compiling.")


def _seconds_a_step(spec: Spec) -> float:
    """The time of a full pass within a run, with all that the host does. Tiny steps keep the start moving."""
    creeping = {"descent.steps": 1e9, "descent.step_size": CREEPING_STEP, "descent.screening": False}
    simulation = Simulation(load_spec(spec, creeping), device="cuda")
    state = np.zeros(1, simulation.state_type)
    with closing(simulation.advance(state)) as slices:
        next(slices)  # The first slice makes the samples.
        began, first = time.perf_counter(), simulation.steps_done(state)[0]
        while (seconds := time.perf_counter() - began) < _SECONDS:
            next(slices)
            if state["status"][0] != MOVING:
                raise BenchFailure("the start stopped moving, so some passes were never made")
    return seconds / float(simulation.steps_done(state)[0] - first)


def _peer_seconds(name: str, spec: Spec, peer_device: str, forms: int) -> tuple[float, str]:
    """A peer's seconds a step, and its fastest form. If the samples do not fit, it is timed on fewer.

    That time is then scaled up, and the form's text says so.
    """
    for halvings in range(_MOST_HALVINGS + 1):
        samples = spec.data.samples >> halvings
        with started_peers([name], peer_device) as peers:
            try:
                tuned = peers[name].tune(Case.unchecked(_spec(spec.data.dim, samples)), forms)
            except BenchFailure:  # An unchecked case fails only for want of memory.
                continue
            form, trial = next(iter(tuned.items()))
            seconds = min(trial, peers[name].seconds_a_step()) * spec.data.samples / samples
        return seconds, f"{form}; scaled from n = {count(samples)}" if halvings else form
    raise BenchFailure(f"{name} does not fit on the GPU even with n = {count(samples)}")


def _tables(samples: int, dims: Sequence[int], peer_device: str, forms: int) -> list[Table]:
    """Check and time full passes at each dimension. The second table names the peers' fastest forms."""
    from fastneuron.kernels.cuda import device

    gpu = device.current_device()
    click.echo(f"{gpu.name}; {machine()}\n")
    room = _USABLE_SHARE * gpu.free_bytes
    specs = [_fitting(dim, samples, room) for dim in dims]
    _check(specs, peer_device, forms)
    bandwidth = _copy_bandwidth(int(min(_COPIED_BYTES, room / 2, max(map(_sample_bytes, specs)))))
    rows, ways = [], []
    for spec in specs:
        work = f"d = {spec.data.dim}, n = {count(spec.data.samples)}"
        click.echo(f"Measuring {work}", err=True)
        distance, step = _distance_from_cpu(spec), _seconds_a_step(spec)
        device.free_unused()
        peers = {name: _peer_seconds(name, spec, peer_device, forms) for name in PEERS}
        ratio, speed = min(seconds for seconds, _ in peers.values()) / step, _sample_bytes(spec) / step
        ways.append({"work": work} | {name: form for name, (_, form) in peers.items()})
        rows.append(
            {
                "work": work,
                "from the CPU": f"{distance:.0e}",
                "fastneuron": duration(step),
                **{name: duration(seconds) for name, (seconds, _) in peers.items()},
                "over the fastest peer": times(ratio),
                "GB/s": figure(speed / 1e9),
                "share": f"{speed / bandwidth:.0%}",
            }
        )
    note = (
        f"Copy bandwidth, read plus written: {figure(bandwidth / 1e9)} GB/s. The peers ran on {peer_device}."
    )
    return [Table("Full passes on the GPU: time a step", rows, note), Table("Each peer's fastest form", ways)]


@click.command()
@click.option(
    "--samples", type=click.FloatRange(16), default=1e8, help="Fewer are taken where these do not fit."
)
@click.option(
    "--dim", "dims", type=click.IntRange(1), multiple=True, default=(1, 5, 32, 200, 1000), show_default=True
)
@click.option("--run-samples", type=click.FloatRange(1), default=1e9, help="Of the screened run.")
@click.option("--run-steps", type=click.FloatRange(1), default=1e5, help="Of the screened run.")
@click.option("--forms", type=click.IntRange(1), default=5, show_default=True, help="Tried for each peer.")
@click.option(
    "--peers-on", type=click.Choice(["cuda", "cpu"]), default="cuda", help="cpu tries the command out."
)
def main(
    samples: float, dims: tuple[int, ...], run_samples: float, run_steps: float, forms: int, peers_on: str
) -> None:
    """Check the GPU's results, and time full passes beside the peers and a screened run beside the CPU.

    Leave the GPU idle meanwhile. docs/gpu.md has the method.
    """
    began = time.monotonic()
    if not all(map(find_spec, ("jax", "torch", "pytest"))):
        raise click.UsageError("this needs pytest, and JAX and PyTorch for CUDA; see docs/gpu.md")
    try:
        Simulation(_spec(1, 1), device="cuda")  # This raises with what is missing.
        for table in _tables(int(samples), dims, peers_on, forms):
            click.echo(table)
        click.echo(_screened_run(int(run_samples), int(run_steps)))
    except (BenchFailure, FastneuronError) as failure:
        raise click.ClickException(str(failure)) from None
    minutes = (time.monotonic() - began) / 60
    click.echo(f"This took {minutes:.1f} minutes.")


if __name__ == "__main__":
    main()
