"""Lazy Dask chunks, kept by the worker that computed them: in memory, or in a scratch file."""

import threading
from collections import deque
from typing import Any, NamedTuple

from distributed import get_worker

from distsparse.backends.communicator import Communicator
from distsparse.backends.dask import worker_memory
from distsparse.backends.group import PeerFailedError
from distsparse.data.budget import Budget, process_budget
from distsparse.data.intake import Intake, Stash
from distsparse.data.parts import Parts, as_matrix

_lock = threading.Lock()
_lots: dict[tuple[str, str], Stash] = {}  # by worker, as several may share a process
_closed: deque[str] = deque(maxlen=1000)  # a late chunk must not reopen its lot


def park(chunk: Any, lot: str, key: tuple[int, int], memory: int | None) -> None:
    address, values = get_worker().address, as_matrix(chunk)
    with _lock:
        if lot not in _closed:
            stash = Stash(Budget(process_budget(memory, worker_memory()), 1))
            _lots.setdefault((address, lot), stash).add(key[0], values, key[1])


def close_lot(lot: str, dask_worker: Any) -> None:
    with _lock:
        _closed.append(lot)
        _lots.pop((dask_worker.address, lot), None)


class Parked(NamedTuple):
    """Like `Parts`, where a tile of None waits in the lot."""

    tiles: dict[tuple[Any, Any], Any]
    vectors: dict[str, dict[Any, Any]]
    lot: str

    def _parts(self, stash: Stash | None) -> Parts:
        tiles = self.tiles | (stash.tiles if stash else {})
        if any(tile is None for tile in tiles.values()):
            raise PeerFailedError("a Dask worker was restarted after it computed its chunks")
        return Parts({key: tiles[key] for key in self.tiles}, self.vectors)

    def entries(self, processes: int) -> int:
        return self._parts(_lots.get((get_worker().address, self.lot))).entries(processes)

    def read(self, comm: Communicator, intake: Intake) -> Parts:
        if not comm.leads_process:
            return Parts({}, {})
        return self._parts(_lots.pop((get_worker().address, self.lot), None)).checked()
