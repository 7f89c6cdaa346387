"""Threads, processes, progress, interruption and installation."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info

import sepspline

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs forks and POSIX signals")


@pytest.fixture
def large(rng):
    """Enough rows for several shards, and so for several threads."""
    X = rng.random((140_000, 2))
    return X, X.prod(axis=1) + rng.standard_normal(len(X))


def fit_and_predict(model, X, y):
    return model.fit(X, y).predict(X)


def test_the_model_does_not_depend_on_n_jobs(regressor, large):
    first, *others = (fit_and_predict(regressor(max_iter=2, n_jobs=n), *large) for n in (1, 3, -1))
    for other in others:
        assert_array_equal(other, first)


def test_the_seed_decides_the_model(regressor, wave):
    def predictions(seed):
        return fit_and_predict(regressor(max_iter=2, random_state=seed), *wave)

    for make in (int, np.random.RandomState, np.random.default_rng):
        assert_array_equal(predictions(make(1)), predictions(make(1)))
        assert (predictions(make(1)) != predictions(make(2))).all()


def test_threads_fit_and_predict_at_once_and_leave_nothing_behind(regressor, wave, large):
    shared = regressor().fit(*wave)
    before = threading.active_count(), threadpool_info()

    def work(seed):
        own = fit_and_predict(regressor(random_state=seed), *wave)
        return np.r_[own, shared.predict(large[0][seed::8])]

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(work, range(8)))
    assert_array_equal(together, [work(seed) for seed in range(8)])
    assert (threading.active_count(), threadpool_info()) == before


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits_after_its_parent_has(regressor, large):
    model = regressor(max_iter=1, n_jobs=2)
    expected = fit_and_predict(model, *large)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict, (model, *large)).get(60), expected)


def test_only_verbose_shows_progress(regressor, wave, capsys):
    regressor().fit(*wave)
    assert capsys.readouterr() == ("", "")
    model = regressor(verbose=1).fit(*wave)
    shown = capsys.readouterr()
    assert not shown.out
    assert f"{model.n_iter_}/{model.n_iter_}" in shown.err


@posix_only
def test_ctrl_c_stops_a_fit_and_its_threads(regressor, large):
    model = regressor(rank=8, n_basis=50, smoothing=0, tol=0, max_iter=10**6, n_jobs=2)
    before = set(threading.enumerate())
    timer = threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.fit(*large)
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, handler)
    for worker in set(threading.enumerate()) - before:
        worker.join(30)
        assert not worker.is_alive()
    with pytest.raises(NotFittedError):
        model.predict(large[0])


def test_an_installation_with_nowhere_to_write_still_compiles(tmp_path):
    package = tmp_path / "sepspline"
    source = Path(sepspline.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where a folder must go stops every user, root included.
    blocked = package / "kernels" / "__pycache__"
    blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    script = (
        "from sepspline import basis, SeparableSplineRegressor; print(basis.__file__); "
        "print(basis.BSplineBasis([0, 1], 1).design([0.25]).data)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, **homes, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.stdout.splitlines() == [str(package / "basis" / "__init__.py"), "[0.75 0.25]"]
    assert not result.stderr
