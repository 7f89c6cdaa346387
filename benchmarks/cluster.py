"""Fits on a Dask cluster of two one-thread worker processes on loopback, beside local fits."""

import argparse
import logging
import os
import pickle
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster
from learner import sepspline
from problems import NOISY, Sample
from report import Check, print_checks, print_table
from scoring import predict, prediction_error, timed
from sklearn.base import BaseEstimator, clone

WORKERS = 2
SPEED_FITS = 3
TEST_ROWS = 200_000
PARTITION_ROWS = 500_000
FILE_ROWS = 250_000
FRIEDMAN = NOISY["friedman1"]
GAUSS_NEWTON = {"rank": 3, "n_basis": 8, "knots": "uniform", "smoothing": 1e-6, "max_iter": 10}


class MeteredClient(Client):
    """Counts the round trips, and what the client sends and receives, once `meter` is set."""

    meter: dict[str, float] | None = None

    def get(self, graph: Any, *arguments: Any, **options: Any) -> Any:
        if self.meter is not None:
            self.meter["Sent (MB)"] += len(pickle.dumps(graph)) / 1e6
        return super().get(graph, *arguments, **options)

    def gather(self, *arguments: Any, **options: Any) -> Any:
        results = super().gather(*arguments, **options)
        if self.meter is not None:
            self.meter["Round trips"] += 1
            self.meter["Received (MB)"] += len(pickle.dumps(results)) / 1e6
        return results

    def moved_between_workers(self) -> float:
        totals = self.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(totals.values()) / 1e6


@contextmanager
def workers(**options: Any) -> Iterator[MeteredClient]:
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **loopback, **options) as cluster,
        MeteredClient(cluster) as client,
    ):
        yield client


def on_workers(client: Client, sample: Sample, sizes: list[int], by_target: bool = False) -> tuple:
    """The sample's rows in partitions of these sizes, held by the workers in turn."""
    order = np.argsort(sample.y, kind="stable") if by_target else slice(None)
    addresses, edges = list(client.nthreads()), np.cumsum(sizes)[:-1]

    def spread(values: np.ndarray) -> da.Array:
        blocks = []
        for at, block in enumerate(np.split(values, edges)):
            held = client.scatter(block, [addresses[at % WORKERS]], hash=False, direct=True)
            blocks.append(da.from_delayed(dask.delayed(held), block.shape, block.dtype))
        return da.concatenate(blocks)

    return spread(sample.X[order]), spread(sample.y[order])


def even(n_rows: int, most: int = PARTITION_ROWS) -> list[int]:
    count = max(-(-n_rows // most), WORKERS)
    return np.diff(np.linspace(0, n_rows, count + 1).astype(int)).tolist()


def error(model: BaseEstimator, test: Sample) -> float:
    return prediction_error(test.y, predict(model, test.X))


def agreement(options: argparse.Namespace) -> Iterator[Check]:
    n_rows = 300_000
    layouts = {
        "even": (even(n_rows), False),
        "sorted by target": (even(n_rows, 30_000), True),
        "sorted, uneven and empty": ([0, 200_000, 7, 0, 90_000, 9_993], True),
    }
    with workers() as client:
        train = FRIEDMAN.sample(n_rows, 0)
        local = sepspline(False, WORKERS, **GAUSS_NEWTON).fit(train.X, train.y)
        remote = clone(local).fit(*on_workers(client, train, *layouts["sorted, uneven and empty"]))
        difference = np.abs(remote.predict(train.X) - local.predict(train.X)).max()
        yield Check("Gauss-Newton: largest difference from the local fit", difference, 1e-6)
        for name in ("friedman1", "five_classes"):
            train, test = NOISY[name].sample(n_rows, 0), NOISY[name].sample(TEST_ROWS, 1)
            local = sepspline(NOISY[name].classify, WORKERS).fit(train.X, train.y)
            for words, layout in layouts.items():
                remote = clone(local).fit(*on_workers(client, train, *layout))
                ratio = error(remote, test) / error(local, test)
                yield Check(f"{name}, {words}: error over the local fit's", ratio, 1.02)


def generated(n_rows: int, seed: int) -> pd.DataFrame:
    sample = FRIEDMAN.sample(n_rows, seed)
    return pd.DataFrame(sample.X).add_prefix("x").assign(y=sample.y)


def write_files(folder: Path, least_bytes: float) -> int:
    size = 0
    while size < least_bytes:
        file = folder / f"{size:015}.parquet"
        generated(FILE_ROWS, 2 + size).to_parquet(file, compression=None, use_dictionary=False)
        size += file.stat().st_size
    return size


def fit_folder(folder: Path, effort: str = "balanced") -> tuple[BaseEstimator, float]:
    """The model, and its test error."""
    table, test = dd.read_parquet(folder), generated(TEST_ROWS, 1)
    model = sepspline(False, 1, effort).fit(table.drop(columns="y"), table["y"])
    return model, prediction_error(test.pop("y"), model.predict(test))


def memory(options: argparse.Namespace) -> Iterator[Check]:
    total = WORKERS * options.worker_mb * 1e6
    with tempfile.TemporaryDirectory() as folder, workers(memory_limit=total / WORKERS) as client:
        size, before = write_files(Path(folder), 4 * total), client.run(os.getpid)
        (model, test_error), seconds = timed(fit_folder, Path(folder), options.effort)
        print(f"{model.report_.n_rows:,} rows, {size / 1e9:.2f} GB, fitted in {seconds:.0f} s\n")
        yield Check("Parquet bytes over the workers' total memory limit", size / total, at_least=4)
        yield Check("Workers restarted", len(before.keys() - client.run(os.getpid).keys()), 0)
        yield Check("Test error over the noise", test_error / FRIEDMAN.noise, 1.02)


def failure(options: argparse.Namespace) -> Iterator[Check]:
    with tempfile.TemporaryDirectory() as folder, workers() as client:
        write_files(Path(folder), 80e6)
        client.meter = meter = dict.fromkeys(["Round trips", "Sent (MB)", "Received (MB)"], 0)
        undisturbed = fit_folder(Path(folder))[1]
        address, process = client.run(os.getpid).popitem()

        def kill_at(round_trip: float) -> None:
            while meter["Round trips"] < round_trip:
                time.sleep(0.005)
            psutil.Process(process).kill()

        threading.Thread(target=kill_at, args=[1.5 * meter["Round trips"]], daemon=True).start()
        disturbed = fit_folder(Path(folder))[1]
        yield Check("Workers killed in mid-fit", address not in client.nthreads(), at_least=1)
        yield Check("Error over the undisturbed fit's", disturbed / undisturbed, 1.02)


def speed(options: argparse.Namespace) -> Iterator[Check]:
    train, test = FRIEDMAN.sample(options.rows, 0), FRIEDMAN.sample(TEST_ROWS, 1)
    model, small = sepspline(False, WORKERS, options.effort), FRIEDMAN.sample(250_000, 2)
    warm = sepspline(False, WORKERS, "fast").fit(small.X, small.y)
    local, remote = model, clone(model)
    times = {"Local (s)": [timed(local.fit, train.X, train.y)[1] for _ in range(SPEED_FITS)]}
    with workers() as client:  # only now, since even an idle cluster slows a local fit
        warm.fit(*on_workers(client, small, even(len(small.y))))
        spread = on_workers(client, train, even(options.rows))
        times["Cluster (s)"] = [timed(remote.fit, *spread)[1] for _ in range(SPEED_FITS)]
    print_table(pd.DataFrame(times))
    local_seconds, seconds = map(min, times.values())
    yield Check("Time over the local two-thread fit's", seconds / local_seconds, 1.5)
    yield Check("Error over the local fit's", error(remote, test) / error(local, test), 1.02)


def traffic(options: argparse.Namespace) -> Iterator[Check]:
    rows = []
    with workers() as client:
        for n_rows, name, by_target in [
            (options.rows // 10, "Gauss-Newton", False),
            (options.rows // 10, "balanced", False),
            (options.rows, "fast", False),
            (options.rows, "fast", True),
            (options.rows, "balanced", False),
        ]:
            settings = GAUSS_NEWTON if name == "Gauss-Newton" else {"effort": name}
            data = on_workers(client, FRIEDMAN.sample(n_rows, 0), even(n_rows), by_target)
            before = client.moved_between_workers()
            client.meter = dict.fromkeys(["Round trips", "Sent (MB)", "Received (MB)"], 0)
            sepspline(False, 1, **settings).fit(*data)
            figures, client.meter = client.meter, None
            figures["Between workers (MB)"] = client.moved_between_workers() - before
            rows.append({"Rows": n_rows, "Fit": name + ", sorted" * by_target} | figures)
    print_table(pd.DataFrame(rows))
    return iter(())


def main() -> None:
    studies = {study.__name__: study for study in (agreement, failure, memory, speed, traffic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="+", choices=studies)
    parser.add_argument("--rows", type=lambda text: int(float(text)), default="1e7")
    parser.add_argument("--effort", default="balanced", help="for memory and speed")
    parser.add_argument("--worker-mb", type=int, default=800, help="each one's limit, for memory")
    options = parser.parse_args()
    for name in options.study:
        print_checks(list(studies[name](options)))


if __name__ == "__main__":
    main()
