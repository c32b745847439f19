"""Stopping a fit on SIGUSR1, SIGTERM or Ctrl-C, after saving what it has done."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


class Stopped(SystemExit):
    """Not an `Exception`, as code that tries the next model after an error must stop too."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.code = 1


class Signals:
    """As a context, it gives the caller's handlers back, and honours a signal that came late."""

    def __init__(self) -> None:
        self._previous: dict[int, Any] = {}
        self._save: Callable[[], None] | None = None
        self._received: int | None = None

    def __enter__(self) -> "Signals":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if kind is None:
            self.check()

    @contextmanager
    def stopping(self, save: Callable[[], None]) -> Iterator[None]:
        """Only the first signal in this block interrupts, so that none breaks the clearing up."""
        self._save = save
        try:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT):
                    if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                        self._previous[number] = handler
                        signal.signal(number, self._handle)
            yield
        finally:
            self._save = None

    def check(self, frame: FrameType | None = None) -> None:
        """Python drops a handler's exception if it interrupted a destructor, so ask again."""
        if self._received is not None:
            if callable(handler := self._previous[self._received]):
                handler(self._received, frame)
            raise Stopped(self._received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._received = self._received or number
        save, self._save = self._save, None
        if save:
            save()
            self.check(frame)
