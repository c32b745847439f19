"""Ranks as one long task on each Dask worker."""

import contextlib
import logging
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, KilledWorker, get_client, get_worker, secede

from distsparse.backends.base import Backend, Program, Reporter, common_failure, describe_failure
from distsparse.backends.dask_transport import DaskGroup, Transport, task_key, transport_of
from distsparse.backends.group import PeerFailedError, Value
from distsparse.backends.machine import memory_limit
from distsparse.backends.threads import run_process
from distsparse.errors import InputError, RankError

_POLL_SECONDS = 0.25
_WORKER_WAIT_SECONDS, _CAUSE_SECONDS = 60, 3
REPLACEMENT_SECONDS = 5  # for a lost worker to be restarted, before going on without it
MOST_LOSSES = 5
_LOOPBACK = "127.0.0.1:0"

_log = logging.getLogger("distsparse")


def worker_memory() -> float:
    return get_worker().memory_manager.memory_limit or memory_limit()


class CutOffError(RankError):
    """A worker or a connection was lost; the work itself was sound."""


def _run_worker(
    program: Program[Value], workload: Any, fit: str, addresses: list[str], n_workers: int | None
) -> tuple[Value | Exception | None, list[Any]]:
    """The outcome, and the last report of each kind, which polling may have missed."""
    secede()  # or two fits could each hold one single-threaded worker and wait for the other
    worker = get_worker()
    transport = transport_of(worker)
    news = transport.news[fit] = {}
    last: dict[type, Any] = {}

    def report(item: Any) -> None:
        news[type(item)] = last[type(item)] = item

    try:
        with DaskGroup(worker, fit, addresses) as group:
            share = worker.state.nthreads, worker_memory()
            result = run_process(program, workload, report, group, *share, n_workers)
    except PeerFailedError as error:
        return error, list(last.values())
    except Exception as error:
        if not isinstance(failure := describe_failure(error), InputError):
            raise  # Dask brings the traceback home
        return failure, []
    finally:
        transport.end(fit)
    return result if group.rank == 0 else None, list(last.values())


def _take_news(fit: str, dask_worker: Any) -> list[Any]:
    news = transport_of(dask_worker).news.get(fit, {})
    return [news.pop(kind) for kind in list(news)]


class Dask(Backend):
    name = "dask"

    def __init__(self, client: Client) -> None:
        self.client = client

    def workers(self) -> list[str]:
        """The workers' addresses. A cluster that is still starting gets a minute to show one."""
        if not (addresses := self.client.nthreads()):
            try:
                self.client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
            except TimeoutError as error:
                raise RankError("the Dask cluster has no workers") from error
            addresses = self.client.nthreads()
        return sorted(addresses)

    def run(
        self, program: Program[Value], workload: Any, n_workers: int | None, report: Reporter | None
    ) -> Value:
        """`workload` is one for all workers, or a dict from a worker's address to its own."""
        shares = workload if isinstance(workload, dict) else dict.fromkeys(self.workers(), workload)
        fit, addresses = uuid.uuid4().hex, list(shares)
        self.client.register_plugin(Transport())
        futures = [
            self.client.submit(
                _run_worker,
                *(program, share, fit, addresses, n_workers),
                key=task_key(fit, rank),
                workers=[address],
                allow_other_workers=False,
            )
            for rank, (address, share) in enumerate(shares.items())
        ]
        try:
            with self._fetching_news(fit, addresses[0]) as news:
                return self._collect(futures, addresses, news, report or (lambda _: None))
        finally:
            self.client.cancel(futures)

    def surviving(
        self, attempt: Callable[[], Value], state: Callable[[], object] = lambda: None
    ) -> Value:
        losses = 0
        while True:
            workers, before = self.workers(), state()
            try:
                return attempt()
            except InputError:
                raise
            except Exception as error:
                time.sleep(_POLL_SECONDS)  # for the scheduler to notice
                lost = sorted(set(workers) - set(self.client.nthreads()))
                if not (lost or isinstance(error, CutOffError)):
                    raise
                cause = f"the Dask worker at {lost[0]} was lost" if lost else str(error)
                losses = losses + 1 if state() == before else 1
                if losses >= MOST_LOSSES:
                    raise RankError(
                        f"{cause}: that is {losses} losses in a row with no progress between them. "
                        "If workers run out of memory, lower memory (--memory)"
                    ) from error
            _log.warning("%s; going on from the last state", cause)
            with contextlib.suppress(TimeoutError):
                self.client.wait_for_workers(len(workers), timeout=REPLACEMENT_SECONDS)

    def _collect(
        self, futures: list[Any], addresses: list[str], news: SimpleQueue[Any], report: Reporter
    ) -> Any:
        for future in futures:
            future.add_done_callback(lambda _: news.put(None))
        outcomes: dict[int, Any] = {}
        cut_off, deadline, looked = None, math.inf, time.monotonic()
        while len(outcomes) < len(futures) and time.monotonic() < deadline:
            with contextlib.suppress(Empty):
                if (item := news.get(timeout=_POLL_SECONDS)) is not None and 0 not in outcomes:
                    report(item)
            for rank, future in enumerate(futures):
                if rank in outcomes or not future.done():
                    continue
                outcomes[rank], last = _outcome(future, rank, len(futures))
                for item in last:
                    report(item)
                if isinstance(outcomes[rank], PeerFailedError) and not cut_off:
                    # The error that cut it off, if there is one, is on its way.
                    cut_off, deadline = outcomes[rank], time.monotonic() + _CAUSE_SECONDS
            if failures := {at: own for at, own in outcomes.items() if isinstance(own, InputError)}:
                raise common_failure(dict(failures), len(futures))
            if time.monotonic() - looked >= _POLL_SECONDS:
                self.require_workers(addresses)
                looked = time.monotonic()
        if cut_off:
            raise CutOffError(f"the fit was cut off: {cut_off}")
        return outcomes[0]

    def require_workers(self, addresses: list[str]) -> None:
        """A task would stay pending for ever if its worker were dead, or if all were."""
        if lost := sorted(set(addresses) - set(self.workers())):
            raise CutOffError(f"the Dask worker at {lost[0]} was lost")

    @contextlib.contextmanager
    def _fetching_news(self, fit: str, address: str) -> Iterator[SimpleQueue[Any]]:
        """On a thread of its own, as asking a dead or frozen worker takes long to fail."""
        news, ended = SimpleQueue[Any](), threading.Event()

        def fetch() -> None:
            start = time.monotonic()
            while not ended.wait(min(_POLL_SECONDS + (time.monotonic() - start) / 100, 2.0)):
                with contextlib.suppress(Exception):  # the caller finds out what is wrong
                    for item in self.client.run(_take_news, fit, workers=[address])[address]:
                        news.put(item)

        threading.Thread(target=fetch, daemon=True).start()
        try:
            yield news
        finally:
            ended.set()


def _outcome(future: Any, rank: int, size: int) -> tuple[Any, list[Any]]:
    try:
        return future.result(timeout=_WORKER_WAIT_SECONDS)
    except (CancelledError, KilledWorker, TimeoutError) as error:
        raise CutOffError(f"the task of rank {rank} was lost: {error}") from error
    except Exception as error:
        raise common_failure({rank: describe_failure(error)}, size) from error


@contextlib.contextmanager
def open_dask() -> Iterator[Dask]:
    """Use the current client, or for want of one a private cluster inside this process."""
    with contextlib.ExitStack() as stack:
        try:
            client = get_client()
        except ValueError:
            # Dask serves status pages even without a dashboard, by default to the whole network.
            private = Client(
                processes=False,
                set_as_default=False,
                worker_dashboard_address=_LOOPBACK,
                scheduler_kwargs={"dashboard": False, "dashboard_address": _LOOPBACK},
            )
            client = stack.enter_context(private)
        yield Dask(client)
