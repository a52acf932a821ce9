"""The kernel cache, on a copy of smd with a few small kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import smd

HEADER = "from smd.dsp.jit import kernel\n"
# It prints the kernel's result, and the number of cache hits.
PROGRAM = "from smd.outer import two; {}; print(two(), sum(two.stats.cache_hits.values()))"


@pytest.fixture(autouse=True)
def package(tmp_path, monkeypatch):
    ignored = shutil.ignore_patterns("__pycache__", "models")
    shutil.copytree(smd.__path__[0], tmp_path / "smd", ignore=ignored)
    monkeypatch.chdir(tmp_path)
    for name in "NUMBA_CACHE_DIR", "NUMBA_BOUNDSCHECK":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # it misses edits within a second
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    Path("smd/outer.py").write_text(
        f"{HEADER}from smd.inner import one\n@kernel\ndef two(): return 2 * one()\n"
    )
    write_callee(1)


def write_callee(value, setup=""):
    Path("smd/inner.py").write_text(f"{HEADER}{setup}\n@kernel\ndef one(): return {value}\n")


def start_kernel(after_import="pass", **variables):
    command = [sys.executable, "-W", "error", "-c", PROGRAM.format(after_import)]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def run_kernel(after_import="pass", **variables):
    return start_kernel(after_import, **variables).communicate()[0].strip()


def list_entries():
    return [*Path().rglob("*.nbc")]


def test_callee_edit_recompiles_caller_and_removes_stale_entry():
    assert [run_kernel(), run_kernel()] == ["2 0", "2 1"]
    write_callee(5)
    assert run_kernel() == "10 0"
    assert len(list_entries()) == 1


def test_table_edit_recompiles():
    write_callee("VALUE", "VALUE = int(open('smd/table.json').read())")
    for value in 1, 2:
        Path("smd/table.json").write_text(str(value))
        assert run_kernel() == f"{2 * value} 0"


def test_upper_subpackage_edit_recompiles_its_kernels():
    Path("app/tools").mkdir(parents=True)
    Path("app/__init__.py").write_text(
        "from smd.dsp.sources import register_package\n"
        "register_package(__name__, __file__, ['tools'])\n"
    )
    Path("app/tools/outer.py").write_text(
        f"{HEADER}from app.tools.table import VALUE\n@kernel\ndef two(): return VALUE\n"
    )
    Path("smd/outer.py").write_text("from app.tools.outer import two\n")
    for value in 1, 2:
        Path("app/tools/table.py").write_text(f"VALUE = {value}\n")
        assert run_kernel() == f"{value} 0"


def test_cache_key_includes_compiler_settings():
    settings = [{}, {"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic"}]
    assert [run_kernel(**variables) for variables in settings] == ["2 0"] * 3
    assert run_kernel(NUMBA_NUM_THREADS="1") == "2 1"


def test_corrupt_entry_is_recompiled_and_replaced():
    run_kernel()
    [entry] = list_entries()
    data = entry.read_bytes()
    for corrupt in b"", data[:-100], data[:999] + bytes([data[999] ^ 1]) + data[1000:]:
        entry.write_bytes(corrupt)
        assert run_kernel() == "2 0"
    assert run_kernel() == "2 1"


def test_failed_write_is_ignored_and_leaves_no_stale_entry():
    run_kernel()
    write_callee(5)
    assert run_kernel("import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (2000, 2000))") == "10 0"
    assert not [*Path().rglob("*.tmp")]
    assert run_kernel() == "10 0"


def test_unwritable_directory_falls_back_to_user_cache():
    Path("smd/__pycache__").touch()
    unusable = {"NUMBA_CACHE_DIR": "smd/__pycache__/cache"}
    assert [run_kernel(**unusable), run_kernel(**unusable)] == ["2 0", "2 1"]
    assert run_kernel(XDG_CACHE_HOME="smd/__pycache__", **unusable) == "2 0"


def test_edit_after_import_disables_caching():
    edit = "import pathlib; p = pathlib.Path('smd/inner.py'); "
    edit += "p.write_text(p.read_text().replace('return 1', 'return 5'))"
    assert run_kernel(edit) == "2 0"
    assert run_kernel() == "10 0"


def test_concurrent_writers_leave_valid_entries():
    variants = [{}, {}, {"NUMBA_BOUNDSCHECK": "1"}]
    processes = [start_kernel(**variables) for variables in variants]
    assert [process.communicate()[0].split()[0] for process in processes] == ["2"] * 3
    assert [run_kernel(**variables) for variables in variants[1:]] == ["2 1"] * 2
