"""Time fits of a saved workload on one backend, with each rank's shard already in place.

For MPI, start it under mpirun. After a warm-up and after each repeat, it prints the solvers'
seconds as JSON and pauses, so that a caller can suspend it while another takes its turn.
"""

import argparse
import json
import time
from contextlib import contextmanager, nullcontext

import numpy as np
import scipy.sparse as sp
import workloads

from distsparse import SparseGLM, fit_path
from distsparse.data import plan
from distsparse.matrix.assemble import Tile


def shards(X, layout, ranks):
    """Each rank's rows or columns, balanced by non-zeros as the library would deal them."""
    axis = int(layout == "features")
    counts = plan.count_entries([Tile((0, 0), X)], axis, X.shape[axis])
    is_striped = bool(axis) and sp.issparse(X)
    return [plan.positions(spans) for spans in plan.split_by_entries(counts, ranks, is_striped)]


def cut(X, layout, places):
    part = X[:, places] if layout == "features" else X[places]
    return part if sp.issparse(X) else np.asfortranarray(part)


@contextmanager
def local_client(workers):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "12GB"}
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, silence_logs="CRITICAL", **options
        ) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def on_workers(client, X, y, layout):
    """A Dask array with a shard on each worker, and y."""
    import dask.array as da

    workers, chunks = sorted(client.nthreads()), []
    places = shards(X, layout, len(workers))
    for worker, own in zip(workers, places, strict=True):
        part = cut(X, layout, own)
        [future] = client.scatter([part], workers=[worker], hash=False, direct=True)
        chunks.append(da.from_delayed(future, part.shape, part.dtype, meta=part[:0, :0]))
    return da.concatenate(chunks, axis=int(layout == "features")), y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="as `workloads.save` wrote it")
    parser.add_argument("loss")
    parser.add_argument("backend", choices=["threads", "mpi", "dask"])
    parser.add_argument("ranks", type=int)
    parser.add_argument("solvers", nargs="+", help="each as NAME:LAYOUT")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    X, y, alphas = workloads.load(options.folder)
    backend, ranks, rank = options.backend, options.ranks, 0
    with local_client(ranks) if backend == "dask" else nullcontext() as client:
        placed, fits = {}, []
        for solver, layout in (each.split(":") for each in options.solvers):
            if backend == "mpi":
                from mpi4py import MPI

                own = shards(X, layout, ranks)[rank := MPI.COMM_WORLD.rank]
                placed[layout] = cut(X, layout, own), y if layout == "features" else y[own]
            elif layout not in placed:
                placed[layout] = on_workers(client, X, y, layout) if client else (X, y)
            where = {"backend": backend, "n_workers": ranks if backend == "threads" else 1}
            fits.append(SparseGLM(loss=options.loss, solver=solver, shard_by=layout, **where))
        for repeat in range(1 + options.repeats):
            seconds = {}
            for model in fits:
                own = alphas if repeat else alphas[: 1 + alphas.size // 4]  # a warm-up
                start = time.perf_counter()
                result = fit_path(model, *placed[model.shard_by], alphas=own).result
                seconds[model.solver] = time.perf_counter() - start
                assert (result.status, result.ranks) == ("converged", ranks)
            if rank == 0:
                print(json.dumps(seconds), flush=True)
            time.sleep(0.3)


if __name__ == "__main__":
    main()
