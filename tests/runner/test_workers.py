"""Batches tolerate killed workers and schedulers. Every cluster here is on loopback."""

import os
import signal
import subprocess
import sys
import threading
import time

import dask
from distributed import LocalCluster

from codec.runner import workers
from codec.runner.batch import run_batch

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


def test_killed_worker_fails_only_its_own_item(tmp_path, capfd):
    def process_item(index):
        is_first_attempt = not (tmp_path / str(index)).exists()
        (tmp_path / str(index)).touch()
        for _ in range(1000 * (index == 2)):  # keep the pool alive until item 3 starts
            time.sleep(0.01 * (not (tmp_path / "3").exists()))
        if index == 2 or (index == 3 and is_first_attempt):
            os.kill(os.getpid(), signal.SIGKILL)
        return -index

    batch_result = run_batch(process_item, range(9), workers=2, get_name="{}.wav".format)
    assert batch_result.completed == [(index, -index) for index in range(9) if index != 2]
    assert batch_result.failures == ["2.wav: its worker was killed, perhaps for lack of memory"]
    assert not capfd.readouterr().err


def test_cluster_with_one_late_worker_survives_kill():
    def process_item(index):
        if index == 1:
            time.sleep(1)  # Dask does not replace a worker that dies while it starts
            os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid()

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
    ):
        threading.Timer(0.5, cluster.scale, [1]).start()
        batch_result = run_batch(process_item, range(4), scheduler=cluster.scheduler_address)
    assert [index for index, _ in batch_result.completed] == [0, 2, 3]
    assert os.getpid() not in dict(batch_result.completed).values()
    assert "1: its worker was killed" in batch_result.failures[0]


def test_cluster_without_workers_times_out(monkeypatch):
    monkeypatch.setattr(workers, "WORKER_TIMEOUT_S", 1)
    with LocalCluster(n_workers=0, **LOOPBACK) as cluster:
        batch_result = run_batch(abs, [7], scheduler=cluster.scheduler_address)
    assert batch_result.failures == ["7: the cluster has had no workers for 1 s"]


CLUSTER_SCRIPT = f"""
import time
from distributed import LocalCluster
cluster = LocalCluster(n_workers=1, processes=False, protocol="tcp://", **{LOOPBACK})
print(cluster.scheduler_address, flush=True)
time.sleep(120)
"""
CLIENT_SCRIPT = """
import os, sys, time
from codec.runner import batch, workers
workers.SCHEDULER_TIMEOUT_S = 3
process_item = lambda index: time.sleep(1) or os.kill(os.getpid(), 9) if index else "done"
print(batch.run_batch(process_item, range(2), scheduler=sys.argv[1]))
"""


def test_killed_scheduler_fails_each_unfinished_item():
    with subprocess.Popen(
        [sys.executable, "-c", CLUSTER_SCRIPT], stdout=subprocess.PIPE
    ) as cluster:
        try:
            command = [sys.executable, "-c", CLIENT_SCRIPT, cluster.stdout.readline().strip()]
            client = subprocess.run(command, capture_output=True, text=True, timeout=100)
        finally:
            cluster.kill()
    assert (client.returncode, client.stderr) == (0, "")
    assert "'1: the connection to the scheduler was lost'" in client.stdout
