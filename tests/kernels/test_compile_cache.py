"""The compile cache: when an entry is reused, where it is kept, and when it is deleted."""

import hashlib
import os
import tempfile
import time
from pathlib import Path

import pytest

from fastneuron.kernels.simd import cache
from fastneuron.kernels.simd.compiling import kernel


def triple(x):
    return 3 * x


def was_cached():
    """Whether a process that had never compiled `triple` could load it."""
    compiled = kernel(triple)
    assert compiled(5) == 15
    return bool(compiled.stats.cache_hits)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTNEURON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / "cache"


def test_an_entry_is_reused_until_any_kernel_source_changes(folder, tmp_path, monkeypatch):
    def import_anew():
        monkeypatch.setattr(cache, "_DIGEST_AT_IMPORT", cache._build_digest())

    monkeypatch.setattr(cache, "_SOURCES", tmp_path)
    (tmp_path / "callee.py").write_text("old")
    import_anew()
    assert [was_cached(), was_cached()] == [False, True]
    (tmp_path / "callee.py").write_text("new")
    import_anew()
    assert not was_cached()


def test_code_compiled_after_an_upgrade_in_a_running_process_is_not_kept(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SOURCES", tmp_path)
    assert [was_cached(), was_cached()] == [False, False]


def test_each_kind_of_cpu_has_its_own_entry(folder, monkeypatch):
    was_cached()
    codegen = kernel(triple).targetctx.codegen()
    monkeypatch.setattr(codegen, "magic_tuple", lambda: ("another", "cpu"))
    assert not was_cached()
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_a_torn_entry_is_compiled_again(folder, kept):
    was_cached()
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    assert [was_cached(), was_cached()] == [False, True]


def test_without_a_writable_folder_a_private_temporary_one_serves(folder):
    folder.write_text("not a folder")
    assert [was_cached(), was_cached()] == [False, True]
    assert [path.stat().st_mode & 0o777 for path in folder.parent.glob("fastneuron-*")] == [0o700]


HEX = "0123456789abcdef" * 2
DAY = 24 * 3600


def put(path, content, days, read_days=None):
    """Write a file that was last changed, and last read, so many days ago."""
    path.write_bytes(content)
    os.utime(path, (time.time() - (read_days or days) * DAY, time.time() - days * DAY))
    return path


def compile_elsewhere():
    """Compile what the cache does not hold, as another process would."""
    cache._pruned_folders.clear()
    assert kernel(triple)(0.5) == 1.5


def refuse(*_):
    raise PermissionError


@pytest.fixture
def entry(folder):
    was_cached()
    (path,) = folder.iterdir()
    return path


def test_compiling_deletes_entries_and_drafts_that_lay_unused_for_a_month(folder, entry):
    whole = entry.read_bytes()
    stale = [
        put(entry, whole, 31),
        put(folder / f"old.<locals>.kernel-{HEX}", whole, 400),
        put(folder / f".{HEX}", whole, 31),
        put(folder / f".fastneuron-draft-{HEX}", whole[:10], 31),
    ]
    recent = [
        put(folder / f"written-{HEX}", whole, 29, read_days=400),
        put(folder / f"read_by_an_old_release-{HEX}", whole, 400, read_days=29),
        put(folder / f".fastneuron-draft-{HEX[::-1]}", b"", 0),
    ]
    compile_elsewhere()
    assert [path for path in stale + recent if path.exists()] == recent


def test_files_that_are_not_provably_ours_stay(folder, entry):
    whole, inner = entry.read_bytes(), folder / f"folder-{HEX}"
    inner.mkdir()
    others = [
        put(folder / "copy-of-an-entry", whole, 400),
        put(folder / f"triple-{HEX}.bak", whole, 400),
        put(folder / f"results-{HEX}", b"numba.core" * 10, 400),
        put(folder / f"checked-{HEX}", hashlib.sha256(b"data").digest() + b"data", 400),
        put(folder / f".{HEX}", b"", 400),
        put(inner / f"triple-{HEX}", whole, 400),
    ]
    link = folder / f"link-{HEX}"
    link.symlink_to(others[0])
    for path in (inner, link):
        os.utime(path, (0, 0), follow_symlinks=False)
    compile_elsewhere()
    assert all(path.exists() for path in [*others, link])


@pytest.mark.parametrize("is_another_users", [False, True])
def test_an_entry_in_use_stays_without_access_times(entry, monkeypatch, is_another_users):
    put(entry, entry.read_bytes(), 400)
    with monkeypatch.context() as patch:
        if is_another_users:
            patch.setattr(os, "utime", refuse)
        assert was_cached()
    os.utime(entry, (0, entry.stat().st_mtime))
    compile_elsewhere()
    assert was_cached()


def test_an_entry_that_comes_into_use_during_pruning_stays(entry, monkeypatch):
    put(entry, entry.read_bytes(), 400)
    payload_of = cache._payload_of
    monkeypatch.setattr(cache, "_payload_of", lambda content: entry.touch() or payload_of(content))
    compile_elsewhere()
    assert entry.exists()


def test_a_node_whose_clock_runs_ahead_deletes_nothing(entry, monkeypatch):
    next_year = time.time() + 365 * DAY
    monkeypatch.setattr(time, "time", lambda: next_year)
    compile_elsewhere()
    assert entry.exists()


def test_a_warm_run_neither_lists_the_folder_nor_writes_to_it(entry, monkeypatch):
    changed = put(entry, entry.read_bytes(), 0.5).stat().st_mtime_ns
    cache._pruned_folders.clear()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "iterdir", lambda _: pytest.fail("the folder was listed"))
        assert was_cached()
    assert entry.stat().st_mtime_ns == changed


@pytest.mark.parametrize("action", ["iterdir", "unlink"])
def test_a_folder_that_cannot_be_pruned_fails_no_run(folder, entry, monkeypatch, action):
    put(entry, entry.read_bytes(), 400)
    with monkeypatch.context() as patch:
        patch.setattr(Path, action, refuse)
        compile_elsewhere()
    assert len(list(folder.iterdir())) == 2


def test_pruning_stops_when_its_time_is_up(entry, monkeypatch):
    put(entry, entry.read_bytes(), 400)
    monkeypatch.setattr(cache, "_PRUNING_SECONDS", -1)
    compile_elsewhere()
    assert entry.exists()
