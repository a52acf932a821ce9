"""Runs tasks in a local process pool or on a Dask cluster, and tolerates killed workers."""

import gc
import logging
import os
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib import import_module
from operator import call
from pathlib import Path
from typing import Any

lazy import distributed
lazy import joblib
lazy from joblib.externals.loky import get_reusable_executor

from smd.errors import InputError

type Tasks = Mapping[int, Callable[[], Any]]
type Results = Generator[tuple[int, Any]]  # (task index, result), in order of completion

SCHEDULER_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 60
_SINGLE_THREAD_ENV = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")
}
TERMINAL_SIGNALS = [
    signal_number for signal_number in signal.Signals if signal_number.name in ("SIGINT", "SIGHUP")
]


class TaskFailure(str):
    """The error message that replaces a task's result."""


_WORKER_KILLED = TaskFailure("its worker was killed, perhaps for lack of memory")


def raise_gc_threshold() -> None:
    """For smdc's own processes only: scanning numba's objects takes a third of a short run."""
    gc.set_threshold(500_000)


def _initialise_worker(directory: Path) -> None:
    """loky reuses workers until `directory` changes, so they track the working directory."""
    os.chdir(directory)
    raise_gc_threshold()
    import_module("numba")
    gc.freeze()  # loky's workers run a full garbage collection every second


@contextmanager
def _ignore_terminal_signals() -> Iterator[None]:
    """Ignore SIGINT and SIGHUP, so that workers started in this context inherit that setting."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for signal_number in TERMINAL_SIGNALS:
                previous_handler = signal.signal(signal_number, signal.SIG_IGN)
                restore.callback(signal.signal, signal_number, previous_handler)
        yield


def _run_in_process_pool(worker_count: int, tasks: Tasks) -> Results:
    """A killed worker breaks the whole pool, so only two tasks per worker are in flight."""
    pool_options = {
        "initializer": _initialise_worker,
        "initargs": (Path.cwd(),),
        "env": _SINGLE_THREAD_ENV,
    }
    # This imports joblib, which must happen while Ctrl-C is still handled.
    get_pool = partial(get_reusable_executor, worker_count, timeout=300, **pool_options)
    pending = deque(tasks)
    while pending:
        with _ignore_terminal_signals():
            pool = get_pool()
            pool.submit(int)  # starts the processes
        running: dict[Future[Any], int] = {}
        try:
            while pending or running:
                while pending and len(running) < 2 * worker_count:
                    index = pending.popleft()
                    running[_submit_task(pool, tasks[index])] = index
                finished = wait(running, return_when=FIRST_COMPLETED).done
                if any(map(_was_killed, finished)):
                    wait(running)
                    for future, index in running.items():
                        yield index, _WORKER_KILLED if _was_killed(future) else future.result()
                    break
                yield from ((running.pop(future), future.result()) for future in finished)
        except BaseException:
            pool.shutdown(kill_workers=True)
            raise


def _submit_task(pool: Executor, task: Callable[[], Any]) -> Future[Any]:
    try:
        return pool.submit(task)
    except BrokenExecutor as error:
        failed_future: Future[Any] = Future()
        failed_future.set_exception(error)
        return failed_future


def _was_killed(future: Future[Any]) -> bool:
    return isinstance(future.exception(), BrokenExecutor)


@contextmanager
def _connect_to_scheduler(address: str) -> Iterator[Any]:
    try:
        create_client = distributed.Client  # imports Dask, which configures its loggers
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install '.[dask]'") from None
    with ExitStack() as cleanup:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)  # they log each lost connection with a traceback
        try:
            client = create_client(address, timeout=SCHEDULER_TIMEOUT_S, set_as_default=False)
        except OSError, ValueError:
            raise InputError(f"cannot reach a Dask scheduler at {address}") from None
        cleanup.callback(client.close)
        yield client


def _run_on_cluster(client: Any, tasks: Tasks) -> Results:
    """The scheduler queues `tasks` until a worker is available, or `WORKER_TIMEOUT_S` expires."""
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pending, last_worker_time_s = set(tasks), time.monotonic()
    try:
        if client.status != "running":
            raise CancelledError
        index_by_future = dict(
            zip(client.map(call, [*tasks.values()], pure=False), tasks, strict=True)
        )
        for future in index_by_future:
            future.add_done_callback(finished.put)
        while pending and time.monotonic() < last_worker_time_s + WORKER_TIMEOUT_S:
            try:
                future = finished.get(timeout=1)
                result = future.result()
            except queue.Empty:
                last_worker_time_s = time.monotonic() if client.nthreads() else last_worker_time_s
                continue
            except distributed.KilledWorker:
                result = _WORKER_KILLED
            pending.remove(index_by_future[future])
            yield index_by_future.pop(future), result
            last_worker_time_s = time.monotonic()
        failure = TaskFailure(f"the cluster has had no workers for {WORKER_TIMEOUT_S} s")
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | OSError):
            raise
        failure = TaskFailure("the connection to the scheduler was lost")
    yield from ((index, failure) for index in pending)


def run_tasks(tasks: Tasks, workers: int | None, scheduler: str | None) -> Results:
    """Run `tasks`. Those whose worker was killed are retried once, each in isolation."""
    with ExitStack() as cleanup:
        if scheduler:
            run_on_workers = partial(
                _run_on_cluster, cleanup.enter_context(_connect_to_scheduler(scheduler))
            )
        else:
            run_on_workers = partial(
                _run_in_process_pool, min(workers or joblib.cpu_count(), len(tasks))
            )
        retry_indices = []
        for index, result in cleanup.enter_context(closing(run_on_workers(tasks))):
            if result is _WORKER_KILLED:
                retry_indices.append(index)
            else:
                yield index, result
        for index in retry_indices:
            yield from run_on_workers({index: tasks[index]})
