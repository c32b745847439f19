"""The caller's side of a fit's snapshots: it holds the latest, and saves it in a folder."""

import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from distsparse.data.archive import Archive
from distsparse.engine.fingerprint import first_difference, settings_marks
from distsparse.engine.job import Job
from distsparse.engine.keeper import refusal
from distsparse.engine.snapshot import RECORD, Snapshot, Stage
from distsparse.errors import InputError

FORMAT, FILE = Archive("distsparse-checkpoint", 1, "checkpoint", False), "checkpoint.npz"
# Between writes: a share of the time that the fit has run, within limits in seconds.
WRITE_SHARE, WRITE_SECONDS = 0.02, (1.0, 60.0)
LOCK_SECONDS = 10.0  # for the ranks of a job that has just been stopped to end
_ARRAYS = "alphas", "records", "intercepts", "values", "columns", "starts"

_log = logging.getLogger("distsparse")


class Checkpoint:
    """Without a folder it only holds the snapshot."""

    def __init__(self, job: Job, folder: Path | None) -> None:
        self._job, self._folder = job, folder
        self.latest: Snapshot | None = None
        self.standing: tuple[float, ...] = ()  # the best of any snapshot that it took
        self._written: Snapshot | None = None
        self._started = self._due = time.monotonic()
        self._has_complained = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Take the folder and read it. However the block ends, the latest snapshot is saved."""
        if not (folder := self._folder):
            yield
            return
        with _locked(folder):
            job = self._job
            effort = [job.max_iter, sorted({repr(solver) for solver, _ in job.choices})]
            self._header: dict[str, Any] = {"settings": settings_marks(job), "effort": effort}
            found = self.latest = self._written = self._read(folder)
            if found:
                _log.warning("resuming from %s, %s", folder, _extent(found))
            try:
                yield
            except BaseException as error:
                self.save()
                if not isinstance(error, InputError):
                    _log.warning(
                        "stopped; the same command resumes from %s, %s",
                        *(folder, _extent(self._written)),
                    )
                raise
            self.save()

    def take(self, snapshot: Snapshot) -> None:
        self.latest = replace(snapshot, origin=str(self._folder)) if self._folder else snapshot
        self.standing = max(self.standing, snapshot.standing)
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        if not self._folder or not (snapshot := self.latest) or snapshot is self._written:
            return
        arrays = {
            f"{number}_{name}": array
            for number, (alphas, records, coefs, intercepts, _) in enumerate(snapshot.stages)
            for name, array in zip(
                _ARRAYS,
                (alphas, records, intercepts, coefs.data, coefs.indices, coefs.indptr),
                strict=True,
            )
        }
        stages = [{"width": each.coefs.shape[1], "tracks": each.tracks} for each in snapshot.stages]
        header = self._header | {"data": snapshot.data, "stages": stages}
        try:
            FORMAT.write(self._folder / FILE, header, arrays)
            self._written, self._has_complained = snapshot, False
        except OSError as error:  # a full disk should not cost the fit as well
            if not self._has_complained:
                _log.warning("the checkpoint could not be saved: %s", error)
            self._has_complained = True
        now = time.monotonic()
        self._due = now + float(np.clip(WRITE_SHARE * (now - self._started), *WRITE_SECONDS))

    def _read(self, folder: Path) -> Snapshot | None:
        if not (folder / FILE).exists():
            return None
        with FORMAT.reading(folder / FILE) as (header, arrays):
            if difference := first_difference(header["settings"], self._header["settings"]):
                raise refusal(str(folder), difference)
            stages = []
            for number, own in enumerate(header["stages"]):
                alphas, records, intercepts, *entries = (arrays[f"{number}_{n}"] for n in _ARRAYS)
                coefs = sp.csr_array(tuple(entries), (records.size, own["width"]))
                coefs.check_format()
                stages.append(
                    Stage(alphas, records.astype(RECORD), coefs, intercepts, own["tracks"])
                )
            found = Snapshot(header["data"], stages, str(folder))
            return found if header["effort"] == self._header["effort"] else found.retried()


def _extent(snapshot: Snapshot | None) -> str:
    if snapshot is None:
        return "with nothing saved yet"
    stage = snapshot.stages[-1]
    return f"with {stage.finished} of {stage.alphas.size} alphas finished"


def folder_of(checkpoint: object) -> Path | None:
    if checkpoint is None:
        return None
    if not isinstance(checkpoint, str | os.PathLike) or checkpoint == "":
        raise InputError(f"checkpoint must name a folder, not {checkpoint!r}")
    return Path(checkpoint).expanduser().absolute()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two fits at once would replace each other's checkpoints."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("a")
    except OSError as error:
        raise InputError(f"{folder} cannot be the checkpoint's folder: {error.strerror}") from error
    with lock:
        deadline = time.monotonic() + LOCK_SECONDS
        with suppress(OSError):  # some cluster file systems have no locks
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() > deadline:
                    raise InputError(f"another fit is using the checkpoint in {folder}")
                time.sleep(0.1)
        for draft in folder.glob(f".{FILE}.*.part"):  # of a process that was killed
            draft.unlink(missing_ok=True)
        yield
