"""Ranks as threads: the embedded backend, and how an MPI process or Dask worker uses its cores."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

import numpy as np

from distsparse.backends.base import Backend, Program, Reporter, Workload
from distsparse.backends.communicator import Communicator
from distsparse.backends.group import Alone, Group, PeerFailedError, Value
from distsparse.backends.machine import (
    memory_limit,
    rounding_signature,
    tuned_process,
    usable_cores,
)

# Below this many matrix entries a rank spends more on waiting than a second core gives back.
_ENTRIES_PER_RANK = 1_000_000


class Mailboxes:
    """Ordered queues by key, whose readers can all be woken by a failure."""

    def __init__(self) -> None:
        self._queues: defaultdict[Any, SimpleQueue[Any]] = defaultdict(SimpleQueue)
        self._lock = threading.Lock()
        self._failure: PeerFailedError | None = None

    def put(self, key: Any, value: Any) -> None:
        with self._lock:
            self._queues[key].put(value)

    def get(self, key: Any) -> Any:
        with self._lock:
            self.check()
            queue = self._queues[key]
        value = queue.get()
        if isinstance(value, PeerFailedError):
            raise value
        return value

    def check(self) -> None:
        if self._failure:
            raise PeerFailedError(*self._failure.args)

    def fail(self, reason: str) -> None:
        with self._lock:
            self._failure = PeerFailedError(reason)
            for queue in self._queues.values():
                queue.put(PeerFailedError(reason))


class _ThreadGroup(Group):
    def __init__(self, mailboxes: Mailboxes, rank: int, size: int) -> None:
        self._mailboxes, self.rank, self.size = mailboxes, rank, size

    def send(self, peer: int, value: Any) -> None:
        # The sender is free to reuse an array as soon as its collective returns.
        message = value.copy() if isinstance(value, np.ndarray) else value
        self._mailboxes.put((self.rank, peer), message)

    def receive(self, peer: int) -> Any:
        return self._mailboxes.get((peer, self.rank))

    def check(self) -> None:
        self._mailboxes.check()


def run_ranks(
    work: Callable[[Communicator], Value], processes: Group, count: int, memory: float = math.inf
) -> Value:
    """Run this process's `count` ranks, the first on the calling thread, and return its result."""
    signature = rounding_signature() if processes.size > 1 else ""
    counts, signatures = zip(*processes.allgather((count, signature)), strict=True)
    first_rank, alike = sum(counts[: processes.rank]), len(set(signatures)) == 1
    mailboxes = Mailboxes()
    results: dict[int, Value] = {}
    errors: dict[int, BaseException] = {}

    def run(thread: int) -> None:
        threads = _ThreadGroup(mailboxes, thread, count)
        comm = Communicator(threads, processes, first_rank + thread, sum(counts), alike, memory)
        try:
            results[thread] = work(comm)
        except BaseException as error:
            errors[thread] = error
            processes.failing(error)
            mailboxes.fail(f"rank {comm.rank} failed")

    others = [threading.Thread(target=run, args=(thread,)) for thread in range(1, count)]
    with tuned_process():
        try:
            for other in others:
                other.start()
            run(0)
            for other in others:
                other.join()
        finally:
            mailboxes.fail("the fit has ended")
    if errors:
        raise errors[min(errors, key=lambda at: (isinstance(errors[at], PeerFailedError), at))]
    return results[0]


def run_process(
    program: Program[Value],
    workload: Workload,
    report: Reporter | None,
    processes: Group,
    cores: int,
    memory: float,
    n_workers: int | None,
) -> Value:
    """One process's part of a fit. Unless told otherwise it uses the cores that its data merit."""
    merited = workload.entries(processes.size) // _ENTRIES_PER_RANK
    count = n_workers or max(1, min(cores, merited))
    return run_ranks(lambda comm: program(comm, workload, report), processes, count, memory)


class Threads(Backend):
    name = "threads"

    def run(
        self, program: Program[Value], workload: Any, n_workers: int | None, report: Reporter | None
    ) -> Value:
        return run_process(
            program, workload, report, Alone(), usable_cores(), memory_limit(), n_workers
        )
