import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from halide_nb.codegen.machine import MachineCode
from halide_nb.runtime import cache
from tests.runtime.building import run_python

CODE = MachineCode("ret  # é", b"\0\1\2")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HALIDE_NB_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_another_process_finds_what_was_stored(folder):
    assert cache.load("../any key") is None
    cache.store("../any key", CODE)
    script = "from halide_nb.runtime import cache; print(ascii(cache.load('../any key')))"
    assert run_python(script) == ascii(CODE)


def test_another_compiler_does_not(folder, monkeypatch):
    cache.store("key", CODE)
    monkeypatch.setattr(cache, "fingerprint", lambda: "edited")
    assert cache.load("key") is None


def test_it_is_private(folder):
    cache.store("key", CODE)
    assert not any(stat.S_IMODE(p.stat().st_mode) & 0o077 for p in [folder, *folder.rglob("*")])
    files(folder)[0].chmod(0o666)
    assert cache.load("key") is None


def test_any_damage_is_a_miss_that_a_store_repairs(folder):
    cache.store("key", CODE)
    (path,) = files(folder)
    intact = path.read_bytes()
    for i in range(len(intact)):
        for damaged in (intact[:i], intact[:i] + bytes([intact[i] ^ 1]) + intact[i + 1 :]):
            path.write_bytes(damaged)
            assert cache.load("key") is None
    cache.store("key", CODE)
    assert cache.load("key") == CODE


def test_an_unusable_folder_is_no_error(folder):
    folder.write_text("a file, not a folder")
    cache.store("key", CODE)
    assert cache.load("key") is None


def test_the_least_recently_used_go_first_and_strangers_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "SHARDS", 1)
    monkeypatch.setattr(cache, "MAX_BYTES", 3 * 16384)
    for key in "abc":
        cache.store(key, CODE)
    shard = files(folder)[0].parent
    (shard / "notes.txt").write_text("not ours")
    (shard / f"{'0' * 40}.killed.part").write_text("half written")
    for path in files(folder):
        os.utime(path, (0, 0))
    cache.load("a")
    cache.load("c")
    cache.store("d", CODE)
    assert [key for key in "abcd" if cache.load(key)] == ["a", "c", "d"]
    assert len(files(folder)) == 4
    assert (shard / "notes.txt").exists()


def test_an_oversized_entry_displaces_nothing(folder, monkeypatch):
    monkeypatch.setattr(cache, "SHARDS", 1)
    monkeypatch.setattr(cache, "MAX_BYTES", 50_000)
    cache.store("small", CODE)
    cache.store("large", MachineCode("", bytes(50_000)))
    assert (cache.load("small"), cache.load("large")) == (CODE, None)


def test_entries_too_large_for_a_shard_are_kept_within_their_own_bound(folder, monkeypatch):
    monkeypatch.setattr(cache, "SHARDS", 4)
    monkeypatch.setattr(cache, "MAX_BYTES", 100_000)
    large = MachineCode("", bytes(40_000))
    cache.store("small", CODE)
    for key in "abc":
        for path in files(folder):
            os.utime(path, (0, 0))
        cache.load("a")
        cache.store(key, large)
    assert [cache.load(key) for key in ("small", *"abc")] == [CODE, large, None, large]


def test_readers_see_whole_entries_while_others_write(folder):
    versions = [MachineCode(str(i) * 50_000, bytes([i]) * 50_000) for i in range(4)]

    def churn(code):
        for _ in range(50):
            cache.store("key", code)
            assert cache.load("key") in versions

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(churn, versions))
