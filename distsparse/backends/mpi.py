"""Ranks as MPI processes. Every wait also listens for a failure, so none can hang."""

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from distsparse.arrays import Array
from distsparse.backends.base import Backend, Program, Reporter, common_failure, describe_failure
from distsparse.backends.group import Group, PeerFailedError, Value
from distsparse.backends.launcher import launched_processes
from distsparse.backends.machine import allowed_cores, memory_limit, usable_cores
from distsparse.backends.threads import run_process
from distsparse.errors import InputError

MAX_REDUCED_BYTES = 1 << 30  # MPI before version 4 counts in 32 bits
ABORT_SECONDS = 6.0  # for the others to learn of a failure; they may be in a long read or kernel
_OPERATIONS: dict[np.ufunc, MPI.Op] = {np.add: MPI.SUM, np.maximum: MPI.MAX, np.minimum: MPI.MIN}
# Transfers cut short by a failure cannot be cancelled, and MPI may still touch their buffers.
_abandoned: list["_MpiGroup"] = []


class _MpiGroup(Group):
    def __init__(self) -> None:
        self._data = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        self._alarms = MPI.COMM_WORLD.Dup()
        self.rank, self.size = self._data.rank, self._data.size
        self._sends: list[pkl5.Request] = []
        self._reducing: Any = None
        self._closed, self._aborting = threading.Event(), threading.Lock()

    def send(self, peer: int, value: Any) -> None:
        message = value.copy() if isinstance(value, np.ndarray) else value
        self._sends.append(self._data.isend(message, peer))

    def receive(self, peer: int) -> Any:
        value = self._wait(lambda: self._data.improbe(peer)).recv()
        self._flush()
        return value

    def broadcast(self, value: Value) -> Value:
        value = super().broadcast(value)
        self._flush()
        return value

    def combine(self, value: Value, join: Callable[[Value, Value], Value]) -> Value:
        value = super().combine(value, join)
        self._flush()
        return value

    def allreduce(self, values: Array, operation: np.ufunc) -> Array:
        total = np.array(values, order="C")
        flat, step = total.reshape(-1), MAX_REDUCED_BYTES // total.itemsize
        for start in range(0, flat.size, step):
            part = flat[start : start + step]
            request = self._data.Iallreduce(MPI.IN_PLACE, part, _OPERATIONS[operation])
            self._reducing = request, part
            self._wait(request.Test)
        self._reducing = None
        return total

    def check(self) -> None:
        if self._alarms.Iprobe():
            raise PeerFailedError

    def failing(self, error: BaseException) -> None:
        def abort_if_unheard() -> None:
            if not self._closed.wait(ABORT_SECONDS) and self._aborting.acquire(blocking=False):
                failure = describe_failure(error)
                print(f"distsparse: rank {self.rank}: {failure}", file=sys.stderr, flush=True)
                time.sleep(0.3)  # the launcher drops output that it has not yet forwarded
                MPI.COMM_WORLD.Abort(2 if isinstance(failure, InputError) else 1)

        # After a signal the first rank may need longer, to save a checkpoint.
        if isinstance(error, Exception) and not isinstance(error, PeerFailedError):
            threading.Thread(target=abort_if_unheard, daemon=True).start()

    def _flush(self) -> None:
        """See sends through: MPI moves a long message only while its sender is inside MPI."""
        self._wait(lambda: pkl5.Request.testall(self._sends)[0])
        self._sends.clear()

    def _wait(self, poll: Callable[[], Any]) -> Any:
        start = time.monotonic()
        while not (outcome := poll()):
            self.check()
            # Leave the core to ranks that share it, and stop spinning on a long wait.
            if time.monotonic() - start < 0.2:
                os.sched_yield()
            else:
                time.sleep(2e-4)
        return outcome

    def close(self, failure: Exception | None) -> dict[int, Exception]:
        """Wake the others if this process failed, and learn of all failures, by rank."""
        peers = [peer for peer in range(self.size) if peer != self.rank]
        alarms = [self._alarms.isend(None, peer) for peer in peers] if failure else []
        outcomes = self._alarms.allgather(failure)
        self._closed.set()
        for peer in peers:
            if outcomes[peer]:
                self._alarms.recv(source=peer)
        MPI.Request.waitall(alarms)
        self._alarms.Free()
        if any(outcomes):
            _abandoned.append(self)
        else:
            self._data.Free()
        return {rank: outcome for rank, outcome in enumerate(outcomes) if outcome}


@functools.cache
def _own_share() -> tuple[int, float]:
    """The cores and memory that are this process's, of those it shares with others on its node."""
    node = MPI.COMM_WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    assert isinstance(node, MPI.Intracomm)
    mine = allowed_cores()
    sharing = sum(bool(mine & theirs) for theirs in node.allgather(mine))
    memory = memory_limit() / node.size
    node.Free()
    return max(1, usable_cores() // sharing), memory


class Mpi(Backend):
    name = "mpi"

    def __init__(self) -> None:
        self._share = _own_share()
        self.group = _MpiGroup()
        self.coordinates = self.group.rank == 0

    def run(
        self, program: Program[Value], workload: Any, n_workers: int | None, report: Reporter | None
    ) -> Value:
        return run_process(program, workload, report, self.group, *self._share, n_workers)


@contextmanager
def open_mpi() -> Iterator[Mpi]:
    """Within this block an error on any process is raised on all of them."""
    if launched_processes() > 1 and MPI.COMM_WORLD.size == 1:
        raise InputError(
            f"the launcher started {launched_processes()} processes, but each is alone in MPI: "
            f"mpi4py uses {MPI.get_vendor()[0]}, so start the job with that library's launcher"
        )
    backend = Mpi()
    cause: BaseException | None = None
    try:
        yield backend
    except PeerFailedError:
        pass
    except BaseException as error:
        cause = error
        backend.group.failing(error)
    failures = backend.group.close(describe_failure(cause) if cause else None)
    if cause and not isinstance(cause, Exception):
        raise cause  # Ctrl-C and sys.exit keep their meaning
    if failures:
        raise common_failure(failures, backend.group.size) from cause
