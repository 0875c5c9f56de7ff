"""The limits of cgroups and Slurm on a job's cores and memory."""

import os

import pytest

from fastneuron import resources


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)
    monkeypatch.setattr(os, "environ", {})
    return lay_out


def test_version_2_limits_of_a_parent_bind(cgroups):
    files = {"job/memory.max": "2000000", "job/step/memory.max": "max", "job/cpu.max": "250000 100000"}
    cgroups("0::/job/step", files | {"job/step/cpu.max": "max 100000"})
    assert (resources.available_memory(), resources.available_threads()) == (2_000_000, 3)


def test_version_1_limits_bind(cgroups):
    files = {"memory/job/memory.limit_in_bytes": "3000000", "cpu/job/cpu.cfs_quota_us": "-1"}
    cgroups("4:memory:/job\n1:cpu,cpuacct:/job", files | {"cpu/job/cpu.cfs_period_us": "100000"})
    assert (resources.available_memory(), resources.available_threads()) == (3_000_000, 12)


@pytest.mark.parametrize(
    ("memory", "mebibytes"),
    [
        ({"SLURM_MEM_PER_NODE": "7"}, 7),
        ({"SLURM_MEM_PER_CPU": "5", "SLURM_MEM_PER_NODE": "0"}, 20),
        ({"SLURM_MEM_PER_GPU": "6", "SLURM_GPUS_ON_NODE": "2"}, 12),
    ],
)
def test_slurm_limits_bind(cgroups, memory, mebibytes):
    os.environ.update(memory, SLURM_CPUS_PER_TASK="4")
    assert (resources.available_memory(), resources.available_threads()) == (mebibytes * 2**20, 4)


@pytest.mark.parametrize(
    ("facts", "mebibytes"),
    [("MinMemoryCPU=5M", 20), ("MinMemoryNode=7M", 7), ("MinMemoryNode=0", 100), ("", 7)],
    ids=["by CPU", "by node", "no limit", "Slurm is silent"],
)
def test_an_inherited_memory_variable_is_not_believed(cgroups, monkeypatch, facts, mebibytes):
    monkeypatch.setattr(resources, "_job_facts", {"9": facts}.get)
    os.environ.update(SLURM_JOB_ID="9", SLURM_CPUS_ON_NODE="4", SLURM_MEM_PER_CPU="5", SLURM_MEM_PER_NODE="7")
    with resources.memory_share(100 * 2**20):
        assert resources.available_memory() == mebibytes * 2**20


@pytest.mark.parametrize("memory", [{"SLURM_MEM_PER_NODE": "40"}, {"SLURM_MEM_PER_CPU": "5"}])
def test_ranks_share_a_node(cgroups, memory):
    assert [resources.available_threads(4, rivals) for rivals in (1, 4)] == [12, 3]
    os.environ.update(memory, SLURM_CPUS_ON_NODE="8", SLURM_CPUS_PER_TASK="4")
    assert (resources.available_memory(2), resources.available_threads(2)) == (20 * 2**20, 4)
    assert resources.available_threads(16) == 1
