"""A real cluster: two worker processes of one thread each, on loopback."""

import logging

import pytest
from distributed import Client, LocalCluster

from sepspline.execution import dealing


@pytest.fixture(scope="session")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as active:
        active.wait_for_workers(2)
        yield active


@pytest.fixture
def small_shards(monkeypatch):
    """Sets the size of a shard, so that small tables are cut up as large ones are."""

    def limit(rows):
        monkeypatch.setattr(dealing, "LEAST_ROWS", rows)
        monkeypatch.setattr(dealing, "MOST_ROWS", rows)

    return limit
