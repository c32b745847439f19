"""Worker-to-worker messages over Dask's own connections.

Every use of Dask's internals (`handlers`, `plugins`, `loop`, `connection_args`) is in this file.
"""

import asyncio
import pickle
from collections import deque
from collections.abc import Coroutine
from typing import Any

from distributed import WorkerPlugin
from distributed.comm import connect
from distributed.core import Status
from distributed.protocol import to_serialize

from distsparse.backends.group import Group, PeerFailedError
from distsparse.backends.threads import Mailboxes

NAME = "distsparse-transport"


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
        self._connections: dict[int, Any] = {}

    def send(self, peer: int, value: Any) -> None:
        # Pickling is also the copy that Dask needs: it may send after `write` has returned.
        self._await(self._write(peer, {"data": to_serialize(pickle.dumps(value, protocol=5))}))

    def receive(self, peer: int) -> Any:
        return pickle.loads(self._mailboxes.get(peer))

    def check(self) -> None:
        self._mailboxes.check()

    def __enter__(self) -> "DaskGroup":
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        asyncio.run_coroutine_threadsafe(self._close(error is None), self._worker.loop.asyncio_loop)

    def _await(self, coroutine: Coroutine[Any, Any, None]) -> None:
        future = asyncio.run_coroutine_threadsafe(coroutine, self._worker.loop.asyncio_loop)
        try:
            while True:
                try:
                    return future.result(timeout=0.1)
                except TimeoutError:
                    if future.done():
                        return future.result()
                    self.check()
        except OSError as error:
            raise PeerFailedError(f"a worker cannot be reached: {error}") from error
        finally:
            future.cancel()

    async def _write(self, peer: int, message: Any) -> None:
        if peer not in self._connections:
            comm = await connect(self._addresses[peer], **self._worker.connection_args)
            self._connections[peer] = comm
            await comm.write({"op": NAME, "reply": False, "fit": self._fit, "sender": self.rank})
        await self._connections[peer].write(message)

    async def _close(self, succeeded: bool) -> None:
        for comm in self._connections.values():
            try:
                if succeeded:  # aborting would lose a long message that is still on its way
                    await comm.write("done")
                    await comm.close()
            except OSError:
                pass  # the peer has all that it needs and is gone
            finally:
                comm.abort()
