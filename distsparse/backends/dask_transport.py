"""Worker-to-worker messages over Dask's own connections.

Every use of Dask's internals (`handlers`, `plugins`, `loop`, `connection_args`) is in this file.
"""

import asyncio
import pickle
from collections import deque
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from distributed import WorkerPlugin
from distributed.comm import connect
from distributed.core import Status
from distributed.protocol import to_serialize

from distsparse.backends.group import Group
from distsparse.backends.threads import Mailboxes

NAME = "distsparse-transport"
_SHORT = 1 << 16  # bytes that are quicker inside a message than in frames of their own


def task_key(fit: str, rank: int) -> tuple[str, str, int]:
    return NAME, fit, rank


class Transport(WorkerPlugin):
    """Files the messages that reach this worker by fit and sender."""

    name = NAME
    idempotent = True

    def setup(self, worker: Any) -> None:
        self.news: dict[str, dict[type, Any]] = {}  # by fit: the latest report of each kind
        self._fits: dict[str, Mailboxes] = {}
        self._ended: deque[str] = deque(maxlen=1000)  # late callers must not revive a fit
        worker.handlers[NAME] = self._listen

    def transition(self, key: Any, start: str, finish: str, **details: Any) -> None:
        # Cancelling a task does not interrupt it, but its key is released.
        if finish == "released" and isinstance(key, tuple) and key[0] == NAME:
            self.end(key[1])

    def mailboxes(self, fit: str) -> Mailboxes:
        mailboxes = self._fits.setdefault(fit, Mailboxes())
        if fit in self._ended:
            self.end(fit)
        return mailboxes

    def end(self, fit: str) -> None:
        if fit not in self._ended:
            self._ended.append(fit)
        self.news.pop(fit, None)
        if mailboxes := self._fits.pop(fit, None):
            mailboxes.fail("the fit was stopped")

    async def _listen(self, comm: Any, fit: str, sender: int) -> Any:
        mailboxes = self.mailboxes(fit)
        try:
            while (message := await comm.read()) != "done":
                mailboxes.put(sender, message["data"])
        except OSError:
            mailboxes.fail(f"the connection from rank {sender} closed")
        await comm.close()
        return Status.dont_reply


def transport_of(worker: Any) -> Transport:
    return worker.plugins[NAME]


class DaskGroup(Group):
    """One rank's connections, opened on first use. As a context it closes them."""

    def __init__(self, worker: Any, fit: str, addresses: list[str]) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self._worker, self._fit, self._addresses = worker, fit, addresses
        self._mailboxes = transport_of(worker).mailboxes(fit)
        self._loop, self._outbox = worker.loop.asyncio_loop, asyncio.Queue[Any]()

    def send(self, peer: int, value: Any) -> None:
        # Pickling is also the copy that Dask needs: it may send after `write` has returned.
        data = pickle.dumps(value, protocol=5)
        self._post((peer, {"data": data if len(data) < _SHORT else to_serialize(data)}))

    def receive(self, peer: int) -> Any:
        return pickle.loads(self._mailboxes.get(peer))

    def check(self) -> None:
        self._mailboxes.check()

    def __enter__(self) -> "DaskGroup":
        self._writer = asyncio.run_coroutine_threadsafe(self._write_all(), self._loop)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        try:
            if error is None:  # a peer may be waiting for a message that cannot be delivered
                self._post(None)
                while not wait([self._writer], 0.1).done:
                    self.check()
                self.check()
        finally:
            self._writer.cancel()

    def _post(self, item: tuple[int, Any] | None) -> None:
        self._loop.call_soon_threadsafe(self._outbox.put_nowait, item)

    async def _write_all(self) -> None:
        connections: dict[int, Any] = {}
        try:
            while item := await self._outbox.get():
                peer, message = item
                if peer not in connections:
                    address = self._addresses[peer]
                    connections[peer] = await connect(address, **self._worker.connection_args)
                    opening = {"op": NAME, "reply": False, "fit": self._fit, "sender": self.rank}
                    await connections[peer].write(opening)
                await connections[peer].write(message)
            for comm in connections.values():
                # Aborting would lose a long message that is still on its way.
                with suppress(OSError):  # the peer has all that it needs and is gone
                    await comm.write("done")
                    await comm.close()
        except Exception as error:
            self._mailboxes.fail(f"a worker cannot be reached: {error}")
        finally:
            for comm in connections.values():
                comm.abort()
