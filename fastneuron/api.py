"""`run` and `submit`: from what the user gave to a run or a sweep, carried out here or on Slurm.

Both check their arguments and resolve every spec before anything is written.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from fastneuron.arguments import check_not_an_input, checked, checked_path
from fastneuron.exceptions import BadInput
from fastneuron.rerun import result_in, stored_keys, stored_sweep
from fastneuron.sample_file import digest_of
from fastneuron.single_run import RunReport, Simulate, run_single
from fastneuron.slurm.options import DEVICES, JobOptions
from fastneuron.slurm.submission import Submission, submit_sweep
from fastneuron.spec import Overrides, Spec, SpecSource
from fastneuron.spec.source import file_of, overridden, read_overrides, read_source
from fastneuron.spec.values import choice, count, switch
from fastneuron.store.following import Origins
from fastneuron.sweep.default_output import default_output, output_from_source
from fastneuron.sweep.folder import Sweep, origin_files
from fastneuron.sweep.grid import run_or_sweep
from fastneuron.sweep.running import SweepReport, check_device, run_cells
from fastneuron.sweep.update import fitted_to_folder, install

Output = str | os.PathLike[str]


def run(
    spec: SpecSource | Spec,
    out: Output | None = None,
    *,
    overrides: Overrides = (),
    threads: int | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: bool = True,
    mpi: bool = False,
) -> Path:
    """Run a spec, and give the path of its result: a file, or a folder if the spec has a [sweep].

        fn.run("complex-learns-real")
        fn.run({"data.samples": 1e5}, "a.h5", overrides={"descent.steps": 3000})

    `spec` is a dict, the path of a TOML file, a preset's name, or the path of a result, which then goes on
    from its own spec, by default in place. Without `out`, the result is in the working folder, named after
    the file or preset, or by a hash of the dict. `overrides` changes keys: it is a dict, or `KEY=VALUE` texts
    as for `--set`. `threads` is by default all cores that the job has, and `device` is "cpu" or "cuda".

    Running again resumes the result, and more steps or repeats extend it. An output that holds another run is
    refused. `overwrite` discards what is there, which for a sweep is every cell.

    Raises BadInput before any work, Stopped after a signal, with progress saved, and FastneuronError if the
    work fails; a sweep first finishes its other cells.

    With `mpi`, every rank calls this with the same spec and overrides, or with None for the spec. The other
    arguments are the first rank's, and all get its path or error.
    """
    report = run_with_report(
        spec,
        out,
        overrides=overrides,
        threads=threads,
        device=device,
        overwrite=overwrite,
        progress=progress,
        mpi=mpi,
    )
    if isinstance(report, RunReport):
        return report.path
    report.raise_if_failed()
    return report.sweep.folder


def run_with_report(
    spec: SpecSource | Spec, out: Output | None, *, mpi: bool = False, **options: Any
) -> RunReport | SweepReport:
    """As `run`, but give a report of what was done. Failed cells are in the report, and raise nothing."""
    if not checked("mpi", switch, mpi):
        return _run(spec, out, simulate=None, **options)
    from fastneuron.mpi.job import on_all_ranks
    from fastneuron.mpi.wishes import Wish

    if isinstance(options["overrides"], Iterator):  # They are read twice.
        options["overrides"] = list(options["overrides"])
    wish = None if spec is None else Wish.of(spec, options["overrides"])
    return on_all_ranks(lambda simulate: _run(spec, out, simulate, **options), wish)


def _run(
    spec: SpecSource | Spec,
    out: Output | None,
    simulate: Simulate | None,
    *,
    overrides: Overrides,
    threads: int | None,
    device: str,
    overwrite: bool,
    progress: bool = True,
) -> RunReport | SweepReport:
    """Check the arguments, and run the spec or the sweep. Under MPI, only the first rank calls this."""
    threads = None if threads is None else checked("threads", count(1, 4096), threads)
    device = checked("device", choice(*DEVICES), device)
    overwrite, progress = checked("overwrite", switch, overwrite), checked("progress", switch, progress)
    named = None if out is None else checked_path("the output", out)
    resolved, path, keepers = _resolved(spec, overrides, named, overwrite)
    if isinstance(resolved, Spec):
        return run_single(
            resolved,
            path,
            threads=threads,
            device=device,
            overwrite=overwrite,
            progress=progress,
            simulate=simulate,
            keepers=keepers,
        )
    _check_samples(resolved)
    sweep = fitted_to_folder(resolved, overwrite)
    if device != "cpu":
        check_device(sweep, device, simulate)
    install(sweep, overwrite)
    return run_cells(sweep, threads=threads, device=device, progress=progress, simulate=simulate)


def submit(
    spec: SpecSource | Spec,
    out: Output,
    *,
    overrides: Overrides = (),
    overwrite: bool = False,
    dry_run: bool = False,
    **options: Any,
) -> Submission:
    """Submit a sweep to Slurm as an array job, and give the `Submission`, with its `job_id` and `script`.

        fn.submit("grid.toml", "results", time="1:00:00", cpus=4, mem="8G")

    `spec`, `overrides` and `overwrite` are as for `run`; a spec without [sweep] becomes a sweep of one cell,
    over its seed. `out` is a folder that all nodes see. Only cells that are neither done nor in the queue are
    sent. `dry_run` gives the script, writes nothing and needs no Slurm.

    The `options` are those that `fastneuron submit --help` explains: partition, account, time, cpus, mem,
    gpus, device, nodes, tasks, max_running, max_requeues, setup, sbatch and srun.
    """
    known = [field.name for field in fields(JobOptions)]
    if unknown := options.keys() - known:
        raise BadInput(f"submit has no option {min(unknown)}; it takes {', '.join(known)}")
    job = JobOptions(**options)
    folder = checked_path("the output", out)
    overwrite, dry_run = checked("overwrite", switch, overwrite), checked("dry_run", switch, dry_run)
    resolved, _, _ = _resolved(spec, overrides, folder, overwrite, as_sweep=True)
    assert isinstance(resolved, Sweep)
    _check_samples(resolved)
    return submit_sweep(resolved, job, overwrite=overwrite, dry_run=dry_run)


def _resolved(
    source: SpecSource | Spec, overrides: Overrides, out: Path | None, overwrite: bool, as_sweep: bool = False
) -> tuple[Spec | Sweep, Path, list[Path]]:
    """What to run, its output, and the files that may keep a copy of its origin. Nothing is written."""
    forced = read_overrides(overrides)
    if result := result_in(source):
        out = out or result
        if result.is_dir():
            return stored_sweep(result, forced, out), out, []
        keys = stored_keys(result, forced, out)
    else:
        keys = source.settings() if isinstance(source, Spec) else read_source(source)
        out = out or output_from_source(source, overridden(overridden({}, keys), forced))
    # A result keeps a copy of its origin, and goes on from that unless it is overwritten.
    begun = [out, *origin_files(out)] if out else []
    keepers = [*begun, result] if result else begun
    origins = Origins(continued=[] if overwrite else begun, keepers=keepers)
    resolved = run_or_sweep(keys, forced, out or Path(), as_sweep=as_sweep, origins=origins)
    if out is None:
        out = default_output(resolved)
        resolved = resolved if isinstance(resolved, Spec) else _moved(resolved, out)
    if not result and not isinstance(source, Mapping | Spec):
        check_not_an_input(out, [file_of(source)], "the spec itself")
    origins.check_spared(out)
    return resolved, out, keepers


def _check_samples(sweep: Sweep) -> None:
    """Read every data.file, so that a bad one is refused before anything is overwritten or queued."""
    for path, precision in sorted(sweep.sample_files()):
        digest_of(path, precision)


def _moved(sweep: Sweep, folder: Path) -> Sweep:
    return replace(sweep, folder=folder, cells=[replace(cell, folder=folder) for cell in sweep.cells])
