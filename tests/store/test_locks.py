"""Writers on several hosts, over a file system that grants every lock because it keeps them to each node."""

import os
import socket
import time
from contextlib import ExitStack, suppress

import pytest

import fastneuron as fn
from fastneuron.single_run import run_single
from fastneuron.store import Locked, lock
from fastneuron.store.rawfile import beside
from fastneuron.sweep.update import install
from tests.support.toy_simulation import toy_spec, toy_sweep

pytestmark = pytest.mark.usefixtures("toy")
LAPSED = lock.LEASE_SECONDS + 1


def lease(path, age=0, holder="process 7 on another-node", ending="lock"):
    companion = beside(path, ending)
    companion.write_text(holder)
    os.utime(companion, (0, time.time() - age))
    return companion


@pytest.mark.parametrize(
    ("holder", "age", "alive"),
    [
        ("process 7 on another-node", 0, True),
        ("process 7 on another-node", lock.LEASE_SECONDS - 20, True),
        ("process 7 on another-node", LAPSED, False),
        ("", 0, True),
        ("", LAPSED, False),
        (f"process 1 on {socket.gethostname()}", 0, False),  # the number lives on, but it holds no lock
    ],
)
def test_a_free_lock_speaks_only_for_this_host(tmp_path, holder, age, alive):
    path = run_single(toy_spec(), tmp_path / "run.h5").path
    companion, before = lease(path, age, holder), path.read_bytes()
    assert fn.status(path).state == ("running" if alive else "done")
    if alive:
        with pytest.raises(Locked, match=f"{holder or 'another process'}; .* 90 s"):
            run_single(toy_spec(30), path, overwrite=True)
        assert (path.read_bytes(), companion.read_text()) == (before, holder)
    else:
        assert run_single(toy_spec(30), path).action == "extended"
        assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("busy", [0, 1], ids=["with a file", "before its first commit"])
def test_a_sweep_is_not_overwritten_while_another_host_runs_a_cell(tmp_path, busy):
    sweep = toy_sweep(tmp_path, {"seed": [0, 1]}, run=[0])
    lease(sweep.cells[busy].file)
    assert fn.status(tmp_path).cells[busy].state == "running"
    with pytest.raises(Locked, match="another-node"):
        install(sweep, overwrite=True)
    assert sweep.cells[0].file.exists()


@pytest.mark.parametrize("age", [None, LAPSED], ids=["unclaimed", "lapsed"])
def test_of_two_hosts_one_is_admitted_wherever_they_meet(tmp_path, monkeypatch, age):
    """The second host tries its luck before each of the first one's calls to the file system in turn."""
    path, calls_left, admitted, held = tmp_path / "run.h5", [0], [], ExitStack()

    def enter(host):
        with monkeypatch.context() as patch, suppress(Locked):
            patch.setattr(socket, "gethostname", lambda: host)
            patch.setattr(lock, "_held", set())
            patch.setattr(lock, "_guard", ExitStack())
            held.enter_context(lock.writer_lock(path))
            admitted.append(host)

    def after_the_rival(call):
        def interleaved(*arguments, **options):
            calls_left[0] -= 1
            if calls_left[0] == 0:
                enter("second")
            return call(*arguments, **options)

        return interleaved

    for name in ("open", "stat", "fstat", "pread", "write", "unlink", "lockf"):
        monkeypatch.setattr(os, name, after_the_rival(getattr(os, name)))
    winners = set()
    for point in range(1, 25):
        if age:
            lease(path, age)
        with held:
            calls_left[0] = point
            enter("first")
            calls_left[0] = 0
            assert len(admitted) == 1, point
            assert beside(path, "lock").read_text().endswith(admitted[0])
            winners.add(admitted.pop())
        assert not list(tmp_path.iterdir())
    assert winners == {"first", "second"}


def test_a_writer_killed_while_taking_over_blocks_only_for_a_lease(tmp_path):
    path = tmp_path / "run.h5"
    lease(path, LAPSED)
    lease(path, LAPSED, "", ending="heir")
    assert run_single(toy_spec(), path).action == "created"
    assert list(tmp_path.iterdir()) == [path]


def test_a_writer_that_lost_its_lease_leaves_its_successor_s_alone(tmp_path):
    path = tmp_path / "run.h5"
    with lock.writer_lock(path):
        beside(path, "lock").unlink()
        lease(path)
    assert lock.is_locked(path)
