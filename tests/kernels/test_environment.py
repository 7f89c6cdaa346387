"""The kernel cache, and the variables that Numba and joblib are steered by."""

import os
import shutil
import subprocess
import sys

import joblib
import numba
import pytest

from sepspline.execution.threads import thread_count
from sepspline.kernels.compiler import kernel


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Makes one kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def make():
        def triple(x):
            return 3 * x

        return kernel(triple)

    return make


def with_a_hole(data):
    return data[:600] + bytes(200) + data[800:] if len(data) > 2000 else data


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-20], with_a_hole])
def test_a_damaged_cache_is_built_again(fresh, tmp_path, damage):
    fresh()(1)
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(damage(path.read_bytes()))
    for hits in (0, 1):
        triple = fresh()
        assert (triple(2), triple.stats.cache_hits.total()) == (6, hits)


def test_a_cache_that_cannot_be_written_is_done_without(fresh, tmp_path):
    triple = fresh()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert triple(2) == 6


def test_disabling_the_compiler_is_refused_by_name():
    command = [sys.executable, "-c", "import sepspline.kernels.compiler"]
    done = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert b"ImportError: sepspline cannot run with NUMBA_DISABLE_JIT" in done.stderr


def test_the_default_thread_count_keeps_to_the_share_of_a_worker(monkeypatch):
    cores = joblib.cpu_count()
    for limit, expected in {"1": 1, "1,4": 1, "9999": cores, "": cores, "0": cores}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
        assert list(map(thread_count, (None, -1, 3))) == [expected, cores, 3]
