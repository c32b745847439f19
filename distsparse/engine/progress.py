"""Showing a fit's progress on standard error: a live line in a terminal, plain lines in a log."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from distsparse.backends.base import Reporter
from distsparse.backends.launcher import launched_rank
from distsparse.engine.result import Progress

_LOG_SECONDS = 2.0


def _describe(progress: Progress) -> str:
    gap = progress.gap / progress.objective if progress.objective else 0.0
    place = f" ({progress.position}/{progress.alphas})" if progress.alphas > 1 else ""
    return f"alpha {progress.alpha:.4g}{place}  gap {gap:.1e}  non-zeros {progress.nonzeros:,}"


@contextmanager
def progress_display(wanted: bool) -> Iterator[Reporter | None]:
    if not wanted:
        yield None
    elif sys.stderr.isatty() and launched_rank() == 0:
        yield from _live()
    else:
        yield from _logged()


def _live() -> Iterator[Reporter]:
    from rich import progress as rich
    from rich.console import Console

    columns = rich.SpinnerColumn(), rich.TextColumn("{task.description}"), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        task = display.add_task("loading", total=None)
        yield lambda progress: display.update(task, description=_describe(progress))


def _logged() -> Iterator[Reporter]:
    shown_at = -math.inf

    def report(progress: Progress) -> None:
        nonlocal shown_at
        is_last = progress.certified and progress.position == progress.alphas
        if (is_last and progress.seconds > shown_at) or progress.seconds - shown_at >= _LOG_SECONDS:
            shown_at = progress.seconds
            print(
                f"{_describe(progress)}  elapsed {progress.seconds:.1f} s",
                file=sys.stderr,
                flush=True,
            )

    yield report
