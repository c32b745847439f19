"""What a fit costs each rank, which can be counted on more ranks than there are cores."""

import threading
import time
from collections import Counter
from unittest.mock import patch

from timed_fits import local_client, on_workers

from distsparse.backends import threads
from distsparse.backends.communicator import payload_bytes
from distsparse.engine import launch, rank


def on_threads(model, X, y, ranks):
    """Rounds, and the most bytes that a rank sent and the most CPU time that one took."""
    sent, seconds, own = Counter(), [], threading.local()
    send, run_rank, load = threads._ThreadGroup.send, launch.run_rank, rank.load

    def counting(group, peer, value):
        start = time.thread_time()
        # While loading, threads hand each other the process's data without copying them.
        sent[group.rank] += payload_bytes(value) if own.is_loaded else 0
        own.start += time.thread_time() - start
        send(group, peer, value)

    def timing(*arguments):
        own.start, own.is_loaded = time.thread_time(), False
        outcome = run_rank(*arguments)
        seconds.append(time.thread_time() - own.start)
        return outcome

    def loading(*arguments, **options):
        loaded, own.is_loaded = load(*arguments, **options), True
        return loaded

    with (
        patch.object(threads._ThreadGroup, "send", counting),
        patch.object(launch, "run_rank", timing),
        patch.object(rank, "load", loading),
    ):
        result = model.set_params(n_workers=ranks, memory="200GB").fit(X, y).result_
    assert result.status == "converged"
    return {"rounds": result.rounds, "bytes": max(sent.values(), default=0), "cpu": max(seconds)}


def _start_counting():
    from distsparse.backends.dask_transport import DaskGroup

    if not hasattr(DaskGroup, "sent"):
        send = DaskGroup.send

        def counting(group, peer, value):
            DaskGroup.sent[peer] += payload_bytes(value)
            send(group, peer, value)

        DaskGroup.send = counting
    DaskGroup.sent = Counter()


def _counted():
    from distsparse.backends.dask_transport import DaskGroup

    return DaskGroup.sent.total(), len(DaskGroup.sent)


def on_dask(fits, workers):
    """For each model with its data: the most that a worker sent, loading included, and held."""
    with local_client(workers) as client:
        for model, X, y in fits:
            client.run(_start_counting)
            result = model.fit(*on_workers(client, X, y, model.shard_by)).result_
            sizes, peers = zip(*client.run(_counted).values(), strict=True)
            yield {"bytes": max(sizes), "peers": max(peers), "memory": result.peak_memory}
