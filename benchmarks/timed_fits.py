"""Time fits of a saved workload on one backend, with each rank's shard already in place.

It prints a line of JSON for each solver. For MPI, start it under mpirun.
"""

import argparse
import json
import statistics
import time
from contextlib import ExitStack, contextmanager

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
    stripes = plan.STRIPES if axis and sp.issparse(X) else 1
    return [plan.positions(spans) for spans in plan.split_by_entries(counts, ranks, stripes)]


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
    """A Dask array with a shard on each worker, and y in the order of its rows."""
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
    with ExitStack() as stack:
        client = stack.enter_context(local_client(ranks)) if backend == "dask" else None
        for solver, layout in (each.split(":") for each in options.solvers):
            data = on_workers(client, X, y, layout) if client else (X, y)
            if backend == "mpi":
                from mpi4py import MPI

                own = shards(X, layout, ranks)[rank := MPI.COMM_WORLD.rank]
                data = cut(X, layout, own), y if layout == "features" else y[own]
            model = SparseGLM(
                loss=options.loss,
                solver=solver,
                shard_by=layout,
                backend=backend,
                n_workers=ranks if backend == "threads" else 1,
            )
            fit_path(model, *data, alphas=[alphas[: max(1, alphas.size // 10)][-1]])  # a warm-up
            times = []
            for _ in range(options.repeats):
                start = time.perf_counter()
                result = fit_path(model, *data, alphas=alphas).result
                times.append(time.perf_counter() - start)
            assert (result.status, result.ranks) == ("converged", ranks)
            figures = {"solver": solver, "seconds": statistics.median(times)}
            kept = "objective", "rounds", "iterations", "phase_seconds"
            if rank == 0:
                print(json.dumps(figures | {key: getattr(result, key) for key in kept}), flush=True)


if __name__ == "__main__":
    main()
