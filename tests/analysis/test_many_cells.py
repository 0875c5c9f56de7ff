"""The short cuts for many small cells give what reading and judging each cell alone gives."""

import os
import re
import shutil

import h5py
import numpy as np
import pytest

import fastneuron as fn
from fastneuron.analysis.curves import CurveBinner, Curves, RecordedCurves, joined
from fastneuron.analysis.history import History
from fastneuron.analysis.judging import judge_together
from fastneuron.spec import Spec, load_spec
from fastneuron.store import Result, read_result
from fastneuron.store.alike import AlikeReader
from fastneuron.store.header import read_header
from fastneuron.store.stored_spec import stored_spec
from tests.support.toy_simulation import toy_sweep


def outcome_of(read, *arguments, **options):
    try:
        return read(*arguments, **options)
    except fn.BadInput as error:
        return str(error)


def in_hdf5(change):
    def edit(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return edit


def in_bytes(old, new):
    def edit(path):
        assert old in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(old, new))

    return edit


def stored_anew(**options):
    def change(file):
        weights = file.pop("weights")[()]
        file.create_dataset("weights", data=weights + 1, **options)

    return in_hdf5(change)


EDITS = [
    in_hdf5(lambda file: file["rows_done"].write_direct(np.array([1, 0, 2]))),
    in_hdf5(lambda file: file["weights"].write_direct(file["weights"][()] * 2)),
    in_hdf5(lambda file: file.attrs.modify("format_version", 99)),
    in_hdf5(lambda file: file.attrs.create("note", "mine")),
    in_hdf5(lambda file: file.pop("phase")),
    stored_anew(compression="gzip"),
    stored_anew(dtype=">f8"),
    stored_anew(dtype="f4"),
    in_bytes(b"steps = 13", b"steps = 12"),
    in_bytes(b"steps = 13", b"steps = xy"),
    in_bytes(b"steps = 13", b"steps\0= 13"),
    in_bytes(b"fastneuron run", b"fastneuron nur"),
    lambda path: os.truncate(path, path.stat().st_size - 8),
    lambda path: path.unlink(),
]


def test_cells_that_are_alike_are_read_without_hdf5(toy, tmp_path, monkeypatch):
    sweep, opened, open_file = toy_sweep(tmp_path, {"seed": list(range(8))}), [], h5py.File
    alone = [read_result(cell.file) for cell in sweep.cells]
    monkeypatch.setattr(h5py, "File", lambda *arguments: opened.append(1) or open_file(*arguments))
    for (_, run), own in zip(fn.cells_of(tmp_path), alone, strict=True):
        assert run.identical(own.to_xarray().assign_attrs(state="done"))
    assert len(opened) == 2


@pytest.mark.parametrize("edit", EDITS)
def test_a_file_that_was_changed_is_read_as_it_is_now(toy, tmp_path, edit):
    (cell,), reader = toy_sweep(tmp_path, {"seed": [0]}).cells, AlikeReader()
    for _ in range(2):
        reader.run(cell.file, cell.spec_text)
    edit(cell.file)
    run, header = outcome_of(read_result, cell.file), outcome_of(read_header, cell.file)
    for _ in range(2):  # By the second time, the changed file may be a pattern too.
        found = outcome_of(reader.run, cell.file, cell.spec_text)
        np.testing.assert_equal(getattr(found, "__dict__", found), getattr(run, "__dict__", run))
        found = outcome_of(reader.header, cell.file, cell.spec_text)
        np.testing.assert_equal(getattr(found, "__dict__", found), getattr(header, "__dict__", header))


def test_a_cell_replaced_by_one_that_is_alike_is_noticed(toy, tmp_path):
    cells = toy_sweep(tmp_path, {"seed": list(range(5))}).cells
    assert fn.status(tmp_path).state == "done"
    shutil.copy(cells[0].file, cells[4].file)
    assert "seed is 0 there and 4 here" in fn.status(tmp_path).cells[4].reason


def test_cells_that_are_written_together_keep_their_places(toy, tmp_path, monkeypatch):
    monkeypatch.setattr("fastneuron.store.collected.SMALL_ARRAY", 0)
    monkeypatch.setattr("fastneuron.store.padded._GATHERED_BYTES", 1600)  # eight cells' losses
    lists = {"data.noise": [0, 1], "seed": list(range(10))}
    toy_sweep(folder := tmp_path / "sweep", lists, run=[n for n in range(20) if n != 13])
    assert fn.load(fn.collect(folder, tmp_path / "all.h5")).identical(fn.load(folder))


@pytest.mark.parametrize("is_marked", [True, False])
@pytest.mark.parametrize(
    "keys",
    [
        {"data.mode": "population", "teacher.kind": "complex", "descent.decay": 20},
        {"student.weights": [[1, 0], [0, 1]], "descent.optimizer": "adam", "data.batch": 8},
        {"student.kind": "network", "student.width": 4, "teacher.kind": "network", "record.every": 5},
    ],
)
def test_a_spec_that_differs_in_numbers_is_the_one_that_parsing_gives(keys, is_marked):
    first, rng = load_spec({}, keys).to_toml(), np.random.default_rng(0)
    first = first if is_marked else first.partition("\n")[2]
    numbers = ["0", "1", "2", "40", "0.1", "0.01", "1e-05", "-1", "3.0"]
    refused = 0
    for _ in range(60):
        text = re.sub(
            r"(?<= = )[\d.e-]+\n",
            lambda old: f"{rng.choice(numbers)}\n" if rng.random() < 0.1 else old[0],
            first,
        )
        found, parsed = outcome_of(stored_spec, text), outcome_of(Spec.from_toml, text)
        refused += isinstance(parsed, str)
        assert found == parsed and getattr(found, "chosen", None) == getattr(parsed, "chosen", None)
    assert 0 < refused < 50


def random_losses(rng, rows):
    """Falling, level and noisy curves, of which some stop early."""
    steps, starts = np.arange(1.0, rows + 1) ** 2, rng.integers(1, 7)
    exponent, floor, noise = (rng.choice(own, (starts, 1)) for own in ([0, 1, 6], [0, 1e-3], [0, 0.3]))
    losses = (steps**-exponent + floor) * np.exp(noise * rng.normal(size=(starts, rows)))
    losses[rng.random(starts) < 0.2, rng.integers(1, rows) :] = np.nan
    return steps, losses * 10.0 ** rng.integers(-6, 6)


def test_runs_end_the_same_among_others_as_alone():
    rng = np.random.default_rng(0)
    curves = [random_losses(rng, rng.choice([30, 80])) for _ in range(30)]
    results = [Result({}, {"step": steps, "train_loss": losses}) for steps, losses in curves]
    judge_together(together := [History(result) for result in results])
    assert all(run.judged for run in together)
    np.testing.assert_equal([run.endings for run in together], [History(one).endings for one in results])


def test_curves_get_the_same_bins_among_others_as_alone():
    rng, binner, alone = np.random.default_rng(0), CurveBinner(), []
    for _ in range(60):
        steps, losses = random_losses(rng, rng.choice([30, 80], p=[0.2, 0.8]))
        pair = (losses, 0.9 * losses) if rng.random() < 0.8 else None
        binner.add(
            rows := RecordedCurves(np.broadcast_to(steps, losses.shape), losses, pair, rng.random() < 0.2)
        )
        alone.append(Curves.binned(*rows))
    np.testing.assert_equal(binner.take(), joined(alone))
