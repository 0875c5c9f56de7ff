import tempfile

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
