"""Collectives built from sending and receiving, the same for threads, MPI and Dask."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from distsparse.arrays import Array

Value = TypeVar("Value")


class PeerFailedError(Exception):
    """Another rank failed. Its own error is the one to report."""


class Group(ABC):
    """Peers that can message each other. Messages between two peers arrive in order."""

    rank: int
    size: int

    @abstractmethod
    def send(self, peer: int, value: Any) -> None:
        """Post a message without waiting for the peer to take it."""

    @abstractmethod
    def receive(self, peer: int) -> Any:
        """Wait for the peer's next message; raise `PeerFailedError` if any peer fails."""

    @abstractmethod
    def check(self) -> None:
        """Raise `PeerFailedError` if a peer is known to have failed."""

    def failing(self, error: BaseException) -> None:  # noqa: B027
        """One of this process's ranks has failed. Any of them may say so, at once."""

    def combine(self, value: Value, join: Callable[[Value, Value], Value]) -> Value:
        """Join all peers' values in rank order, by recursive doubling. All get the same bits."""
        rank, seats = self.rank, 1 << (self.size.bit_length() - 1)
        extra = self.size - seats
        paired = rank < 2 * extra  # the first ranks share seats, leaving a power of two
        if paired and rank % 2:
            self.send(rank - 1, value)
            return self.receive(rank - 1)
        if paired:
            value = join(value, self.receive(rank + 1))
        seat = rank // 2 if paired else rank - extra
        for level in range(seats.bit_length() - 1):
            other = seat ^ (1 << level)
            peer = other + min(other, extra)
            self.send(peer, value)
            theirs = self.receive(peer)
            value = join(value, theirs) if seat < other else join(theirs, value)
        if paired:
            self.send(rank + 1, value)
        return value

    def allreduce(self, values: Array, operation: np.ufunc) -> Array:
        return self.combine(values, operation)

    def allgather(self, value: Value) -> list[Value]:
        return self.combine([value], list.__add__)

    def broadcast(self, value: Value) -> Value:
        """Rank 0's value, passed down a binomial tree."""
        if self.rank:
            value = self.receive(self.rank - (1 << (self.rank.bit_length() - 1)))
        for level in range(self.rank.bit_length(), self.size.bit_length()):
            if (child := self.rank + (1 << level)) < self.size:
                self.send(child, value)
        return value


class Alone(Group):
    """A group of one."""

    rank, size = 0, 1

    def send(self, peer: int, value: Any) -> None:
        raise IndexError(f"a group of one has no peer {peer}")

    def receive(self, peer: int) -> Any:
        raise IndexError(f"a group of one has no peer {peer}")

    def check(self) -> None:
        return
