"""What a rank knows of the other ranks."""

import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from distsparse.arrays import Array
from distsparse.backends.group import Alone, Group, Value


@dataclass
class Communicator:
    """Collectives over all ranks: within each process first, then across processes.

    Every rank must make the same calls in the same order. Threads share the objects that they
    gather or broadcast, so nobody may change those; the result of `allreduce` is the rank's own.
    Only the first thread of a process sends or receives on `processes`.
    """

    threads: Group = field(default_factory=Alone)
    processes: Group = field(default_factory=Alone)
    rank: int = 0
    size: int = 1
    alike: bool = True  # whether all ranks round alike: same processor kind and libraries
    memory_limit: float = math.inf  # the bytes that this process may use
    rounds: int = 0
    bytes_sent: int = 0

    @property
    def leads_process(self) -> bool:
        return self.threads.rank == 0

    def allreduce(self, values: Array, operation: np.ufunc = np.add, private: int = 0) -> Array:
        """The first `private` entries of each row are reduced within the process only, in place."""
        self._count(values[..., private:] if private else values)
        return self._across(self.threads.allreduce(values, operation), operation, private)

    def across(self, values: Array, operation: np.ufunc = np.add) -> Array:
        """Reduce over processes, for values that the threads of each have alike."""
        self._count(values)
        return self._across(values, operation, 0)

    def _across(self, values: Array, operation: np.ufunc, private: int) -> Array:
        if self.processes.size == 1:
            return values
        if self.leads_process and private:
            values[..., private:] = self.processes.allreduce(values[..., private:], operation)
        elif self.leads_process:
            values = self.processes.allreduce(values, operation)
        return self.threads.broadcast(values)

    def allgather(self, value: Value) -> list[Value]:
        self._count(value)
        values = self.threads.allgather(value)
        if self.processes.size == 1:
            return values
        if self.leads_process:
            values = self.processes.combine(values, list.__add__)
        return self.threads.broadcast(values)

    def broadcast(self, value: Value) -> Value:
        """Rank 0's value."""
        self._count(value if self.rank == 0 else None)
        if self.leads_process:
            value = self.processes.broadcast(value)
        return self.threads.broadcast(value)

    def agree(self, value: Value) -> Value:
        """Make exact a value that all ranks computed from the same input.

        Unlike processors round differently, and ranks that branch apart would hang.
        """
        return value if self.alike else self.broadcast(value)

    def once(self, compute: Callable[[], Value]) -> Value:
        """Work that all ranks would do alike, done by one thread in each process and shared."""
        result: Any = compute() if self.leads_process else None
        return self.agree(self.threads.broadcast(result))

    def check(self) -> None:
        """Stop here if another rank has failed. For long work between collectives."""
        self.threads.check()
        if self.leads_process:
            self.processes.check()

    def _count(self, value: Any) -> None:
        self.rounds += 1
        if self.size > 1 and value is not None:
            self.bytes_sent += payload_bytes(value)


def payload_bytes(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    buffers: list[pickle.PickleBuffer] = []
    envelope = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(envelope) + sum(memoryview(buffer).nbytes for buffer in buffers)
