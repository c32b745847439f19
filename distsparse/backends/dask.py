"""Ranks as one long task on each Dask worker."""

import contextlib
import threading
import uuid
from collections.abc import Iterator
from typing import Any

from distributed import Client, get_client, get_worker, secede

from distsparse.backends.base import Backend, Program, Reporter, common_failure, describe_failure
from distsparse.backends.dask_transport import DaskGroup, Transport, task_key, transport_of
from distsparse.backends.group import PeerFailedError, Value
from distsparse.backends.machine import memory_limit
from distsparse.backends.threads import run_process
from distsparse.errors import InputError, RankError

_POLL_SECONDS = 0.25
_WORKER_WAIT_SECONDS = 60
_LOOPBACK = "127.0.0.1:0"


def worker_memory() -> float:
    return get_worker().memory_manager.memory_limit or memory_limit()


def _run_worker(
    program: Program[Value], workload: Any, fit: str, addresses: list[str], n_workers: int | None
) -> Value | Exception | None:
    secede()  # or two fits could each hold one single-threaded worker and wait for the other
    worker = get_worker()
    transport = transport_of(worker)

    def report(progress: Any) -> None:
        transport.progress[fit] = progress

    try:
        with DaskGroup(worker, fit, addresses) as group:
            share = worker.state.nthreads, worker_memory()
            result = run_process(program, workload, report, group, *share, n_workers)
    except PeerFailedError as error:
        return error
    except Exception as error:
        if not isinstance(failure := describe_failure(error), InputError):
            raise  # Dask brings the traceback home
        return failure
    finally:
        transport.end(fit)
    return result if group.rank == 0 else None


def _latest_progress(fit: str, dask_worker: Any) -> Any:
    return transport_of(dask_worker).progress.pop(fit, None)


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
            return self._collect(futures, fit, addresses, report)
        finally:
            self.client.cancel(futures)

    def _collect(
        self, futures: list[Any], fit: str, addresses: list[str], report: Reporter | None
    ) -> Any:
        news = threading.Event()
        for future in futures:
            future.add_done_callback(lambda _: news.set())
        outcomes: dict[int, Any] = {}
        failures: dict[int, Exception] = {}
        while len(outcomes) < len(futures):
            if not news.wait(_POLL_SECONDS):
                # A task pinned to a dead worker stays pending for ever.
                self._require_workers(addresses)
                if report:
                    self._forward_progress(fit, addresses[0], report)
                continue
            news.clear()
            for rank, future in enumerate(futures):
                if rank in outcomes or not future.done():
                    continue
                if future.status != "finished":
                    self._require_workers(addresses)
                    cause = future.exception()
                    raise common_failure({rank: describe_failure(cause)}, len(futures)) from cause
                outcomes[rank] = future.result()
                if isinstance(outcomes[rank], InputError):
                    failures[rank] = outcomes[rank]
            if failures:
                raise common_failure(failures, len(futures))
        if isinstance(outcomes[0], PeerFailedError):
            self._require_workers(addresses)
            raise RankError(f"the fit was cut off: {outcomes[0]}")
        return outcomes[0]

    def _require_workers(self, addresses: list[str]) -> None:
        if lost := sorted(set(addresses) - set(self.client.nthreads())):
            raise RankError(f"the Dask worker at {lost[0]} was lost during the fit; fit again")

    def _forward_progress(self, fit: str, address: str, report: Reporter) -> None:
        replies = self.client.run(_latest_progress, fit, workers=[address], on_error="ignore")
        if progress := replies.get(address):
            report(progress)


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
