"""The batch script that a dry run gives for each option, and the options that are refused."""

import shlex
import sys

import pytest

import fastneuron as fn
from fastneuron.slurm.options import seconds_of

SPEC = {"sweep": {"seed": [0, 1, 2]}}


@pytest.fixture(autouse=True)
def no_slurm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def directives(spec=SPEC, out="out", **options):
    lines = fn.submit(spec, out, dry_run=True, **options).script.splitlines()
    return {line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")}


def test_a_dry_run_shows_every_option_and_writes_nothing(tmp_path):
    options = {"partition": "p", "account": "a", "time": "2:00:00", "cpus": 4, "mem": "8G", "gpus": "a100:1"}
    found = directives(max_running=2, sbatch=["--qos long", "-C zen2|zen3", "--exclusive"], **options)
    assert found == {
        "--job-name=fastneuron-out",
        f"--output={tmp_path}/out/slurm/1/task-%a.log",
        "--open-mode=append",
        "--requeue",
        "--array=0-2%2",
        "--partition=p",
        "--account=a",
        "--time=2:00:00",
        "--nodes=1",
        "--cpus-per-task=4",
        "--mem=8G",
        "--gres=gpu:a100:1",
        "--signal=B:USR1@120",
        "--qos=long",
        "-Czen2|zen3",
        "--exclusive",
    }
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "added"),
    [
        ({"gpus": 1, "sbatch": ["--gres=a:1", "--gres b"]}, {"--gres=gpu:1,a:1,b"}),
        ({"device": "cuda", "sbatch": ["--gres=gpumem:8"]}, {"--gres=gpu:1,gpumem:8"}),
        ({"device": "cuda", "sbatch": ["--gres=a,gpu:v100:2"]}, {"--gres=a,gpu:v100:2"}),
        ({"device": "cuda", "sbatch": ["-G 1"]}, {"-G1"}),
        ({"sbatch": ["--exclusive", "-Q", "--qui", "--wait"]}, {"--exclusive"}),
        ({"sbatch": ["--mail-type=END", "--mail-type=FAIL"]}, {"--mail-type=END", "--mail-type=FAIL"}),
    ],
)
def test_options_passed_on_neither_replace_ours_nor_hide_the_job(options, added):
    assert directives(**options) ^ directives() == added


def test_nodes_get_one_rank_each_or_one_for_each_gpu():
    ours = {"--nodes=3", "--ntasks-per-node=1", "--signal=USR1@120"}
    assert directives(nodes=3) - directives() == ours
    assert "--ntasks-per-node=4" in directives(nodes=3, gpus="a100:4")
    assert "--ntasks-per-node=1" not in directives(nodes=3, cpus=2, sbatch="--ntasks-per-node=8")
    script = fn.submit(SPEC, "out", dry_run=True, nodes=3, sbatch="-c 8", srun="--comment=$a b").script
    words = shlex.split(script.splitlines()[-1])
    assert words[:3] == ["srun", "--kill-on-bad-exit", "--export=ALL"]
    assert words[3:6] == ["--cpus-per-task=8", "--comment=$a b", sys.executable]


@pytest.mark.parametrize(
    ("passed", "ranks"),
    [
        (["--gres=gpu"], {"--ntasks-per-node=1"}),
        (["--gres=gpu:a100"], {"--ntasks-per-node=1"}),
        (["--gres=gpumem:80,gpu:a100:4"], {"--ntasks-per-node=4"}),
        (["--gres=gpu:a100:2", "--gres gres/gpu:v100:1"], {"--ntasks-per-node=3"}),
        (["--gpus-per-node=a100:2,v100:2"], {"--ntasks-per-node=4"}),
        (["--gpus-per-socket=2", "--sockets-per-node=3"], {"--ntasks-per-node=6"}),
        (["--gpus-per-node=4", "--gpus-per-task=2"], {"--ntasks-per-node=2"}),
        (["--gpus-per-task=1"], {"--ntasks-per-node=1"}),
        (["-G a100:7"], {"--ntasks=7"}),
        (["-G 8", "--gpus-per-task=2"], {"--ntasks=4"}),
        (["--gres=gpu:4", "--ntasks-per-node=8"], {"--ntasks-per-node=8"}),
    ],
)
def test_gpus_that_are_passed_on_get_a_rank_each(passed, ranks):
    assert {line for line in directives(nodes=3, device="cuda", sbatch=passed) if "ntasks" in line} == ranks


def test_a_total_of_gpus_is_dealt_out_by_its_type():
    assert "--gpus-per-task=a100:1" in directives(nodes=3, device="cuda", sbatch="--gpus=a100:7")


def test_ranks_on_the_cpu_are_not_counted_by_gpus_that_are_passed_on():
    assert "--ntasks-per-node=1" in directives(nodes=3, sbatch="--gres=gpu:4")


def test_gpus_that_would_stay_idle_are_pointed_out(caplog):
    directives(sbatch="--gres=gpu:1")
    assert "--device cuda" in caplog.text


def test_cells_are_packed_within_the_array_limit():
    assert "--array=0-1000" in directives({"sweep": {"seed": range(1500)}})
    assert "--array=0-1" in directives(tasks=2)
    assert "--array=0-0" in directives({"seed": 5})


def test_the_folder_stays_one_word_of_the_command(tmp_path):
    name = """a 'b' "c" $(d); e"""
    script = fn.submit(SPEC, name, dry_run=True, setup=["module load x"], gpus=1).script
    words = shlex.split(script.splitlines()[-1])
    assert words[:2] == ["exec", sys.executable] and str(tmp_path / name / "slurm" / "1") in words
    assert "cuda" in words and "\nmodule load x\n" in script


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 5400), ("2:30", 150), ("1:02:03", 3723), ("1-2", 93600), ("1-2:3", 93780), ("0-1:0:5", 3605)],
)
def test_time_limits_are_read_as_sbatch_reads_them(text, seconds):
    assert seconds_of(text) == seconds


def test_a_short_limit_is_not_all_warning():
    assert "--signal=B:USR1@30" in directives(time="2")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"out": "a\nb"}, "line break"),
        ({"out": "a\\b"}, "backslash"),
        ({"out": "my hetjob runs"}, "hetjob"),
        ({"out": "a.h5"}, "needs a folder"),
        ({"account": "a\nb"}, "line break"),
        ({"time": "2h"}, "--time"),
        ({"mem": "1.5G"}, "--mem"),
        ({"cpus": 0}, "--cpus"),
        ({"gpus": "many"}, "--gpus"),
        ({"partiton": "p"}, "partiton"),
        ({"sbatch": ["qos=long"]}, "one option"),
        ({"sbatch": ["--qos=long --exclusive"]}, "repeat --sbatch"),
        ({"sbatch": ["--arr=1-5"]}, "--tasks"),
        ({"sbatch": ["-t 5"]}, "own --time"),
        ({"sbatch": ["--vers"]}, "--dry-run"),
        ({"sbatch": ["-HQ"]}, "one option"),
        ({"sbatch": ["-C zen3", "--constraint=ib"]}, "would drop -Czen3"),
        ({"sbatch": ["-pb"], "partition": "a"}, "give one"),
        ({"sbatch": ["--mem-per-c=1G"], "mem": "8G"}, "give one"),
        ({"sbatch": ["--cpus-per-gpu=2"], "cpus": 2}, "give one"),
        ({"sbatch": ["--gres=lscratch:5,gpu:2"], "gpus": 1}, "give one"),
        ({"sbatch": ["-G2"], "gpus": 1}, "give one"),
        ({"sbatch": ["-N 2"], "nodes": 3}, "give one"),
        ({"srun": "--mpi=pmi2"}, "goes with --nodes"),
        ({"srun": "pmi2", "nodes": 2}, "long option"),
        ({"sbatch": ["-N 2"]}, "idle"),
        ({"sbatch": ["--ntasks=4"], "cpus": 2}, "idle"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(fn.BadInput, match=words):
        directives(**options)


def test_without_slurm_it_says_so_and_writes_nothing(tmp_path):
    with pytest.raises(fn.FastneuronError, match="not on the PATH"):
        fn.submit(SPEC, "out")
    assert not list(tmp_path.iterdir())
