"""Real MPI ranks on this machine's loopback."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import tomli_w
from click.testing import CliRunner

import fastneuron as fn
from fastneuron.cli import main
from fastneuron.engine import Simulation
from fastneuron.engine.ranks import Ranks
from fastneuron.spec import load_spec
from fastneuron.store import read_result
from fastneuron.store.lock import writer_lock
from tests.support.mpi_jobs import MPIEXEC, ended, started
from tests.support.signalled import SIGNALLED
from tests.support.slurm_cluster import LOOPBACK_MPI, wait_until
from tests.support.toy_simulation import assert_same_run

pytestmark = pytest.mark.slow

NEAR = {"teacher.weights": [1, 0], "student.weights": [0.8, 0.5], "student.phase": 0.9, "repeats": 1}
# Each with whether three ranks divide its samples.
RUNS = {
    "screened": (NEAR | {"data.samples": 3_000_000, "descent.steps": 2000}, True),
    "two starts": (
        {"data.samples": 700_000, "data.test_samples": 100, "repeats": 2, "descent.steps": 300}
        | {"descent.schedule": "min(max(t - 4, 0)/7, 1)"},
        True,
    ),
    "network": ({"student.kind": "network", "student.width": 2, "data.samples": 200_000, "repeats": 1}, True),
    "fresh": ({"data.mode": "fresh", "data.samples": 200_000, "repeats": 2, "descent.steps": 20}, True),
    "file": ({"data.file": "samples.npz", "repeats": 1, "descent.steps": 300}, True),
    "complex labels": (
        {"student.activation": "modrelu", "teacher.activation": "modrelu", "data.labels": "complex"}
        | {"student.kind": "network", "student.width": 2, "data.samples": 200_000, "repeats": 1}
        | {"descent.steps": 10},
        True,
    ),
    "many starts": ({"data.samples": 5000, "repeats": 7}, False),
    "going on": ({"student.start_from": "many starts.h5", "data.samples": 3000}, False),
    "mini-batches": ({"data.samples": 5000, "data.batch": 64, "repeats": 2}, False),
    "reduced": (
        {"data.mode": "fresh", "data.reduced": True, "data.dim": 1e6, "data.samples": 2, "repeats": 7}
        | {"student.kind": "real"},
        False,
    ),
    "exact": ({"data.mode": "population", "repeats": 50}, False),
}
# Each rank makes its samples again, and its long lists keep only their numbers.
SHORT_OF_MEMORY = RUNS["screened"][0] | {"data.memory": "12MB", "descent.steps": 150}
SWEEP = {"data": {"samples": 300_000}, "descent": {"steps": 50}, "repeats": 1, "sweep": {"seed": [0, 1]}}
# Full passes from one start that goes on moving, so that it outlasts the test.
ENDLESS = NEAR | {"data.samples": 300_000, "data.noise": 0.1, "descent.screening": False, "record.every": 20}

EACH_RUN = """
import json, sys
import fastneuron as fn
from fastneuron.engine import division, pool

pool.SLICE_SECONDS = division._REPORT_SECONDS = 0.01
for spec, keys, out in json.loads(sys.argv[1]):
    try:
        print(fn.run(spec, out, overrides=keys, mpi=True, threads=int(sys.argv[2]), progress=False))
    except fn.FastneuronError as error:
        print(type(error).__name__)
"""


def open_mpi():
    """The command that starts ranks of the Open MPI under $FASTNEURON_OPEN_MPI, in a network of their own."""
    if not (home := os.environ.get("FASTNEURON_OPEN_MPI")):
        pytest.skip("needs root, and FASTNEURON_OPEN_MPI set to the folder where Open MPI is installed")
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    options = ["--allow-run-as-root", "--oversubscribe", "--host", "localhost:2", "--bind-to", "none"]
    return [*alone, "env", f"MPI4PY_LIBMPI={home}/lib/libmpi.so", f"{home}/bin/mpiexec", *options]


def rank_of(job, number):
    children = psutil.Process(job.pid).children(recursive=True)
    return next(child for child in children if child.environ().get("PMI_RANK") == str(number))


def rows_done(path):
    return read_result(path)["rows_done"][0] if Path(path).exists() else 0


def keys_of(name):
    return {"descent.steps": 100} | RUNS[name][0]


def test_any_number_of_ranks_gives_the_same_bits():
    x = np.random.default_rng(0).normal(size=(300_007, 2))
    np.savez("samples.npz", x=x[7:], y=np.maximum(x[7:, 0], 0), x_test=x[:7], y_test=x[:7, 1])
    for name, (_, by_samples) in RUNS.items():
        fn.run({}, f"{name}.h5", overrides=keys_of(name), progress=False)
        assert (Simulation(load_spec({}, keys_of(name)), ranks=Ranks(0, 3))._peers.size == 3) == by_samples
    handed_on = "screened", "many starts"
    for ranks, threads in ((3, 1), (2, 2), (1, 1)):
        names = list(RUNS)[: None if ranks > 1 else 1]
        jobs = [({}, keys_of(name), f"{ranks}/{name}.h5") for name in names] + [(SWEEP, {}, f"{ranks}/sweep")]
        jobs += [({}, SHORT_OF_MEMORY, "short.h5")] * (ranks == 3)
        for name in handed_on:  # from more ranks to fewer
            steps = keys_of(name)["descent.steps"] // ranks
            jobs.append(({}, keys_of(name) | {"descent.steps": steps}, f"on/{name}.h5"))
        with started(
            ranks, "-u", "-c", EACH_RUN, json.dumps([({}, {"seed": -1}, "bad.h5"), *jobs]), threads
        ) as job:
            status, said = ended(job)
        assert status == 0, said
        assert [said.count(text) for text in ("BadInput", *(out for *_, out in jobs))] == [ranks] * (
            len(jobs) + 1
        )
        for name in names:
            assert_same_run(f"{ranks}/{name}.h5", f"{name}.h5")
        for cell in fn.status(f"{ranks}/sweep").cells:
            assert_same_run(cell.file, Path("3/sweep/cells") / cell.file.name)
    for name in handed_on:
        assert_same_run(f"on/{name}.h5", f"{name}.h5")
    short = Simulation(load_spec({}, SHORT_OF_MEMORY), 1, ranks=Ranks(0, 3))._source.workspace
    assert any(short.list_numbers)
    ample = fn.run({}, "ample.h5", overrides=SHORT_OF_MEMORY | {"data.memory": None})
    np.testing.assert_allclose(
        read_result("short.h5")["weights"], read_result(ample)["weights"], rtol=0, atol=1e-10
    )
    alone = fn.run({key: SWEEP[key] for key in SWEEP if key != "sweep"}, "alone.h5", overrides={"seed": 1})
    assert_same_run(cell.file, alone)


def test_a_run_resumes_on_other_ranks_after_a_kill_and_a_signal_to_any_saves_it():
    Path("run.toml").write_text(tomli_w.dumps({"descent": {"steps": 10**7}}))
    command = [
        "-m",
        "fastneuron",
        "run",
        "run.toml",
        "--mpi",
        *(f"--set={k}={json.dumps(v)}" for k, v in ENDLESS.items()),
    ]
    with started(3, *command) as job:
        wait_until(lambda: rows_done("run.h5") or job.poll())
        first = rank_of(job, 0)
        rank_of(job, 2).kill()
        assert ended(job)[0] != 0
    wait_until(lambda: not first.is_running() or first.status() == psutil.STATUS_ZOMBIE)
    saved = rows_done("run.h5")

    with started(2, *command) as job:
        wait_until(lambda: rows_done("run.h5") > saved or job.poll())
        rank_of(job, 1).send_signal(signal.SIGUSR1)
        status, said = ended(job)
    assert (status, said.count("Resuming"), said.count("stopped by SIGUSR1; run.h5 is saved")) == (
        75,
        1,
        1,
    ), said

    found, rows = read_result("run.h5"), rows_done("run.h5")
    assert rows > saved and fn.status("run.h5").cells[0].state == "interrupted"
    alone = read_result(fn.run({}, "alone.h5", overrides=ENDLESS | {"descent.steps": 20 * int(rows)}))
    for name in ("weights", "phase", "train_loss", "population_loss"):
        np.testing.assert_array_equal(found[name][:, :rows], alone[name][:, :rows])


@pytest.mark.parametrize("mpiexec", [lambda: MPIEXEC, open_mpi], ids=["MPICH", "Open MPI"])
def test_sigusr1_to_mpiexec_saves(mpiexec):
    keys = [f"--set={key}={json.dumps(value)}" for key, value in (ENDLESS | {"descent.steps": 10**7}).items()]
    command = "-m", "fastneuron", "run", "template", "--mpi", *keys
    with started(2, *command, mpiexec=mpiexec()) as job:
        wait_until(lambda: rows_done("template.h5") or job.poll())
        job.send_signal(signal.SIGUSR1)
        status, said = ended(job)
    assert (status, said.count("stopped by SIGUSR1; template.h5 is saved")) == (75, 1), said


@pytest.mark.parametrize(
    ("choice", "level"), [("", "SERIALIZED"), ("mpi4py.rc.thread_level = 'multiple'", "MULTIPLE")]
)
def test_mpi_is_asked_for_one_thread_at_a_time_unless_the_user_chose(choice, level):
    code = f"import mpi4py\n{choice}\nfrom fastneuron.mpi.world import world\nmpi = world().mpi\n"
    with started(1, "-c", code + f"print(mpi.Query_thread() == mpi.THREAD_{level})") as job:
        assert ended(job) == (0, "True\n")


OWN_SPECS = """
import os, pathlib
import fastneuron as fn

rank = int(os.environ["PMI_RANK"])
tiny = {"data.mode": "population", "descent.steps": 5}
for name, seed in (("own", rank), ("copy", 0)):
    pathlib.Path(f"{name}{rank}.toml").write_text(f"seed = {seed}")
for out, (spec, overrides) in {
    "dicts": (tiny | {"seed": rank}, {}),
    "overrides": (tiny, (f"seed={seed}" for seed in [rank])),
    "files": (f"own{rank}.toml", tiny),
    "presets": (["real-learns-real", "template"][rank], tiny),
    "copies": (f"copy{rank}.toml", tiny),
    "nested": ([tiny, {"data": {"mode": "population"}, "descent": {"steps": 5}}][rank], iter(["seed=3"])),
    "first alone": (None if rank else tiny, {}),
}.items():
    try:
        said = fn.run(spec, f"{out}.h5", overrides=overrides, mpi=True)
    except fn.BadInput as refusal:
        said = str(refusal).partition(",")[0]
    with open(f"said{rank}", "a") as file:
        print(said, file=file)
"""


def test_ranks_with_different_specs_are_refused():
    with started(2, "-c", OWN_SPECS) as job:
        status, said = ended(job)
    assert status == 0, said
    refusals = [f"ranks 0 and 1 differ in {what}" for what in ["seed"] * 2 + ["the spec's file"] * 2]
    results = ["copies.h5", "nested.h5", "first alone.h5"]
    assert [Path(f"said{rank}").read_text().splitlines() for rank in (0, 1)] == [refusals + results] * 2
    assert {path.name for path in Path().glob("*.h5")} == set(results)
    assert "seed = 3" in read_result("nested.h5").attrs["spec"]


FAILING = """
import errno, sys
from fastneuron.cli import main
from fastneuron.engine.sampled.long_passes import ThreadPasses
from fastneuron.mpi.world import world
from fastneuron.store.writer import RunWriter

def fail(*_):
    raise {error}

if world().number == {rank}:
    {method} = fail
main()
"""


@pytest.mark.parametrize(
    ("rank", "method", "error", "message"),
    [
        (1, "ThreadPasses.make", "MemoryError", "Rank 1: Error: out of memory"),
        (0, "RunWriter.write_rows", "OSError(errno.ENOSPC, 'No space left')", "No space left"),
    ],
)
def test_an_error_on_one_rank_ends_them_all(rank, method, error, message):
    code = FAILING.format(rank=rank, method=method, error=error)
    keys = "data.samples=3e5", "repeats=1", "descent.steps=1e7", "descent.screening=false", "data.noise=0.1"
    with started(
        2, "-c", code, "run", "complex-learns-real", "--mpi", *(f"--set={key}" for key in keys)
    ) as job:
        status, said = ended(job)
    assert status != 0 and said.count(message) == 1, said


def test_a_signal_to_one_rank_as_it_starts_stops_them_all():
    code = "import os, sys\nif os.environ['PMI_RANK'] == '0': sys.argv[1] = 'fastneuron none'" + SIGNALLED
    keys = "--set=sweep.seed=[0]", "--overwrite"
    with started(
        2, "-c", code, f"fastneuron numpy {signal.SIGTERM}", "run", "template", "--mpi", *keys
    ) as job:
        status, said = ended(job)
    assert (status, said.count("stopped by SIGTERM"), "Traceback" in said) == (75, 1, False), said
    assert not list(Path().iterdir())


@pytest.mark.parametrize("wrong", ["--threads=many", "--set=data.memory=1000"])
def test_bad_input_is_reported_once(wrong):
    with started(2, "-m", "fastneuron", "run", "complex-learns-real", wrong, "--mpi") as job:
        status, said = ended(job)
    assert (status, said.count("Error:"), list(Path().iterdir())) == (2, 1, []), said


@pytest.mark.parametrize("sweep", [[], ["--set=sweep.seed=[0]"]], ids=["a run", "a sweep"])
def test_ranks_that_meet_at_one_result_are_told_of_mpi(sweep):
    keys = "--set=data.mode=population", "--set=teacher.kind=complex", "--set=descent.steps=1e12"
    with started(2, "-m", "fastneuron", "run", "template", "--threads=1", *keys, *sweep) as job:
        error = next(line for line in job.stdout if line.startswith("Error:"))
    assert "add --mpi" in error


def test_mpi_is_not_advised_to_those_who_use_it_or_run_alone():
    command = "-m", "fastneuron", "run", "real-learns-real"
    for ranks, options in ((2, ["--mpi"]), (1, [])):
        with writer_lock(Path("real-learns-real.h5")), started(ranks, *command, *options) as job:
            status, said = ended(job)
        assert (status, "is being written" in said, "--mpi" in said) == (1, True, False), said


def test_without_mpi4py_it_is_refused_in_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    result = CliRunner().invoke(main, ["run", "complex-learns-real", "--mpi"])
    assert (result.exit_code, result.output.count("\n")) == (2, 1) and "[mpi]" in result.output


def test_ranks_that_cannot_find_each_other_are_refused():
    command = [sys.executable, "-m", "fastneuron", "run", "complex-learns-real", "--mpi"]
    environment = os.environ | LOOPBACK_MPI | {"SLURM_STEP_NUM_TASKS": "2"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 2 and "srun --mpi=list" in done.stderr


def test_each_rank_plans_for_its_share_alone():
    keys = {"data.samples": 10**12, "repeats": 1}
    whole = Simulation(load_spec({}, keys), 1, memory=10**15)._source.workspace
    share = Simulation(load_spec({}, keys), 1, ranks=Ranks(7, 256), memory=256 * 10**9)._source.workspace
    assert share.stored and share.list_tiles == whole.list_tiles
    assert share.start_bytes < whole.start_bytes / 200
