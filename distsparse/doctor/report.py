"""The findings as text whose length does not grow with the number of ranks."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby

from distsparse.data.budget import show_size
from distsparse.doctor.cache import Compilation
from distsparse.doctor.diagnosis import Problem
from distsparse.doctor.examination import Process

_SHOWN = 4  # of any list
_MARGIN, _WIDTH = 11, 100


def _mpi(process: Process) -> str | None:
    return f"{process.mpi}, under {process.launcher}" if process.launcher else process.mpi


def _threads(process: Process) -> str:
    variables = [f"{name}={value}" for name, value in process.thread_variables.items()]
    return ", ".join([f"up to {process.threads} in each process", *variables])


def _memory(process: Process) -> str:
    # Hosts of one kind differ by a few pages.
    return f"{show_size(float(f'{process.memory:.2g}'))} for each process"


def _cache(process: Process) -> str:
    state = "warm" if process.cache_is_warm else "cold"
    return f"{state}, in {process.cache}" if process.cache else "none"


_TOPICS: dict[str, Callable[[Process], str | None]] = {
    "software": lambda process: f"distsparse source {process.code}, {process.software}",
    "mpi": _mpi,
    "cores": lambda process: f"{process.usable_cores} allowed ({process.processor})",
    "threads": _threads,
    "memory": _memory,
    "cache": _cache,
}


def describe(
    backend: str, processes: list[Process], compiled: list[Compilation], problems: list[Problem]
) -> str:
    rows = list(_facts(backend, processes)) if processes else []
    if compiled:
        _, kernels, seconds = map(max, zip(*compiled, strict=True))
        ranks = [each.rank for each in compiled]
        rows.append(("compiled", f"{kernels} kernels in {seconds:.0f} s{_where(ranks, processes)}"))
    rows += [(severity, text + _where(ranks, processes)) for severity, text, ranks in problems]
    rows.append(("result", f"{len(problems) or 'no'} problem{'s' * (len(problems) != 1)}"))
    wrapper = textwrap.TextWrapper(
        _WIDTH, subsequent_indent=" " * _MARGIN, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(label.ljust(_MARGIN) + text) for label, text in rows)


def _facts(backend: str, processes: list[Process]) -> Iterator[tuple[str, str]]:
    hosts = list(dict.fromkeys(process.host for process in processes))
    yield "processes", f"{len(processes):,} ({backend}) on {len(hosts):,} host(s): {_some(hosts)}"
    for topic, tell in _TOPICS.items():
        ranks = defaultdict(list)
        for process in processes:
            if text := tell(process):
                ranks[text].append(process.rank)
        kinds = sorted(ranks, key=lambda text: -len(ranks[text]))
        for at, text in enumerate(kinds[:_SHOWN]):
            yield "" if at else topic, text + _where(ranks[text], processes)
        if kinds[_SHOWN:]:
            yield "", f"and {len(kinds) - _SHOWN} more kinds (see --json)"


def _where(ranks: list[int], processes: list[Process]) -> str:
    """Nothing, if it is everywhere."""
    if len(ranks) >= len(processes):
        return ""
    runs = [
        [rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda e: e[1] - e[0])
    ]
    spans = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    hosts = list(dict.fromkeys(processes[rank].host for rank in ranks))
    return f" [rank{'s' * (len(ranks) > 1)} {_some(spans)} on {_some(hosts)}]"


def _some(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (", ..." if names[_SHOWN:] else "")
