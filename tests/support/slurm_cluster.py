"""A real Slurm of two nodes in a network namespace of its own, so that it can reach no other cluster.

Each node has its own host name and loopback address. All share this machine's files, processes and cores.
"""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

CLIENTS = ("sbatch", "scontrol", "squeue", "scancel", "sinfo", "srun")
REAL_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"  # read before conftest.py hides Slurm's commands
PROGRAMS = (*CLIENTS, "slurmctld", "slurmd", "munged", "ip", "nsenter", "unshare")
NODES = {"node1": "127.0.0.2", "node2": "127.0.0.3"}
MAX_ARRAY_SIZE = 3
LOOPBACK_MPI = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"}  # keeps ranks off any other network

CONFIGURATION = """\
ClusterName=test
SlurmctldHost=head(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MaxArraySize={max_array_size}
GresTypes=gpu,lscratch
NodeName={names} NodeAddr={addresses} CPUs=2 RealMemory=4000 Gres=gpu:2,lscratch:100
PartitionName=main Nodes=ALL Default=YES State=UP
"""


class Unavailable(Exception):
    """This machine cannot host the cluster."""


def wait_until(condition, seconds=120):
    """Wait for the condition, and give its value. The limit is far above any healthy wait."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Cluster:
    def __init__(self, folder):
        self.programs = folder / "bin"  # Slurm's clients, wrapped to enter the namespace

    def call(self, program, *arguments):
        command = [self.programs / program, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def queue(self):
        return dict(line.split() for line in self.call("squeue", "-h", "-r", "-o", "%i %T").splitlines())

    def empty_queue(self):
        self.call("scancel", "--user=root")
        wait_until(lambda: not self.queue())


@contextmanager
def two_node_cluster():
    found = {name: shutil.which(name, path=REAL_PATH) for name in PROGRAMS}
    if missing := [name for name, path in found.items() if not path]:
        raise Unavailable(f"needs Slurm, munge and iproute2; not found: {', '.join(missing)}")
    if os.geteuid():
        raise Unavailable("needs root, to start Slurm in a network namespace")
    with ExitStack() as cleanup:
        # Not under pytest's folder: a socket's path must be short, and munge wants it open to all.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)
        enter = _namespace(found, f"fastneuron-{folder.name}", cleanup)
        enter += ["env", f"SLURM_CONF={folder}/slurm.conf"]
        hosts = {name: [*enter, *_as_host(name, folder, found)] for name in ("head", *NODES)}
        cluster = _configured(folder, found, hosts["head"])
        munge = [
            f"--{name}={folder}/munge.{name}" for name in ("socket", "key-file", "pid-file", "seed-file")
        ]
        _start([*enter, found["munged"], "--foreground", "--force", *munge], folder / "munged.log", cleanup)
        wait_until((folder / "munge.socket").exists)
        for name, host in hosts.items():
            _start(
                [*host, found["slurmd" if name in NODES else "slurmctld"], "-D"],
                folder / f"{name}.log",
                cleanup,
            )
        wait_until(lambda: cluster.call("sinfo", "-h", "-N", "-o", "%T").split() == ["idle"] * len(NODES))
        cleanup.callback(cluster.empty_queue)
        yield cluster


def _namespace(found, name, cleanup):
    """Make a network namespace with only a loopback, and give the words that run a command in it."""
    made = subprocess.run([found["ip"], "netns", "add", name], capture_output=True, text=True)
    if made.returncode:
        raise Unavailable(f"needs a network namespace: {made.stderr.strip()}")
    cleanup.callback(subprocess.run, [found["ip"], "netns", "delete", name], check=True)
    enter = [found["nsenter"], f"--net=/run/netns/{name}"]
    subprocess.run([*enter, found["ip"], "link", "set", "lo", "up"], check=True)
    # getaddrinfo finds no address at all on a host that has only 127.0.0.1.
    subprocess.run([*enter, found["ip"], "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    return enter


def _as_host(name, folder, found):
    """The words that run a command under this host name, and with the cluster's own hosts file."""
    become = (
        f'hostname {name} && mount --no-mtab --bind {shlex.quote(str(folder))}/hosts /etc/hosts && exec "$@"'
    )
    return [found["unshare"], "--uts", "--mount", "--propagation=private", "sh", "-c", become, "sh"]


def _configured(folder, found, enter):
    """Write the cluster's files, and wrappers that run Slurm's clients after the words `enter`."""
    for name in ("state", "bin", *(f"spool-{node}" for node in NODES)):
        (folder / name).mkdir()
    addresses = {"localhost head": "127.0.0.1"} | NODES
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in addresses.items()))
    nodes = {"names": ",".join(NODES), "addresses": ",".join(NODES.values())}
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(folder=folder, max_array_size=MAX_ARRAY_SIZE, **nodes)
    )
    (folder / "gres.conf").write_text(
        "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\nName=lscratch Count=100 Flags=CountOnly\n"
    )
    (folder / "munge.key-file").touch(0o600)
    (folder / "munge.key-file").write_bytes(os.urandom(128))
    for name in CLIENTS:
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.join([*enter, found[name]])} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return Cluster(folder)


def _start(command, log, cleanup):
    daemon = subprocess.Popen(command, stdout=cleanup.enter_context(log.open("w")), stderr=subprocess.STDOUT)
    cleanup.callback(daemon.wait)
    cleanup.callback(daemon.terminate)
