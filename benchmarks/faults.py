"""Kill a process at random moments of fits on MPI and Dask. Each fit must still end at the optimum.

On MPI a rank is killed, or the launcher gets a signal; the job must end within 10 s, its checkpoint
must open, and the same command must finish it on another number of ranks. On Dask a worker is
killed, and the fit must go on by itself.
"""

import argparse
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import workloads
from timed_fits import local_client

from distsparse import LassoCV, convert, load, open_dataset
from distsparse.engine.checkpoint import FILE, FORMAT

BIN = Path(sys.executable).parent
WORKLOAD = workloads.Workload(600, 6_000, 40, "squared", 40, 0.02)
END_SECONDS, HANG_SECONDS = 10, 180
SOLVERS = "auto", "hydra"


def check(found, expected):
    """The largest relative error of an objective."""
    assert found.result.status == "converged" and found.chosen == expected.chosen
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-3)
    np.testing.assert_allclose(found.objectives, expected.objectives, rtol=1e-6)
    return np.abs(found.objectives / expected.objectives - 1).max()


def on_mpi(kills, rng, folder, store, expected):
    ends, errors, saved = [], [], 0
    while len(ends) < kills:
        own = Path(tempfile.mkdtemp(dir=folder))
        fit = BIN / "distsparse", "fit", store.files[0], "--cv", 3, "--path", WORKLOAD.alphas
        fit += "--min-ratio", WORKLOAD.min_ratio, "--checkpoint", own, "--out", own / "model.npz"
        while True:
            ranks, solver = rng.integers(2, 4), rng.choice(SOLVERS)
            words = map(str, (BIN / "mpirun", "-n", ranks, *fit, "--solver", solver))
            with (own / "log").open("w") as log:
                job = psutil.Popen(list(words), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            try:
                status = job.wait(rng.uniform(0.5, 8.0) if len(ends) < kills else HANG_SECONDS)
                assert status == 0, (own / "log").read_text()
                break
            except psutil.TimeoutExpired:
                assert len(ends) < kills, "the job hangs"
            family, start = job.children(recursive=True), time.monotonic()
            with suppress(psutil.NoSuchProcess):
                if rng.random() < 0.7:
                    rng.choice([each for each in family if not each.children()]).kill()
                else:
                    job.send_signal(rng.choice([signal.SIGUSR1, signal.SIGTERM, signal.SIGINT]))
            while any(map(is_alive, [job, *family])):
                assert time.monotonic() < start + END_SECONDS, "the job outlived its failure"
                time.sleep(0.02)
            job.wait()
            ends.append(time.monotonic() - start)
            if (own / FILE).exists():
                with FORMAT.reading(own / FILE):
                    saved += 1
            if (own / "model.npz").exists():
                check(load(own / "model.npz").path_, expected)
        errors.append(check(load(own / "model.npz").path_, expected))
    print(
        f"MPI: {len(ends)} kills in {len(errors)} fits; {saved} left a checkpoint; the slowest end "
        f"took {max(ends):.1f} s; the largest error was {max(errors):.1e}",
        flush=True,
    )


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def on_dask(kills, rng, X, y, store, expected):
    done, errors, longest = 0, [], 0.0
    blocks = da.from_array(X, chunks=(100, -1))
    while done < kills:
        with ThreadPoolExecutor(1) as caller, local_client(3) as client:
            data = [(store,), (X, y), (blocks, y), ((blocks + 0).persist(), y)][rng.integers(4)]
            model = estimator().set_params(backend="dask", solver=str(rng.choice(SOLVERS)))
            fit, start = caller.submit(model.fit, *data), time.monotonic()
            # Five losses in a row with no progress would end the fit, as they are meant to.
            for _ in range(min(4, kills - done)):
                if wait([fit], rng.uniform(0.0, 6.0)).done:
                    break
                serving, nannies = client.nthreads(), client.cluster.workers.values()
                # One is spared: Dask does not restart a worker that dies while it starts.
                if (
                    len(pids := [each.pid for each in nannies if each.worker_address in serving])
                    > 1
                ):
                    os.kill(rng.choice(pids), signal.SIGKILL)
                    done += 1
            errors.append(check(fit.result(HANG_SECONDS).path_, expected))
            longest = max(longest, time.monotonic() - start)
    print(
        f"Dask: {done} kills in {len(errors)} fits; the longest took {longest:.0f} s; the largest "
        f"error was {max(errors):.1e}",
        flush=True,
    )


def estimator():
    return LassoCV(alphas=WORKLOAD.alphas, min_ratio=WORKLOAD.min_ratio, cv=3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="*", default=["mpi", "dask"])
    parser.add_argument("--kills", type=int, default=50, help="on each backend")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.getLogger("distsparse").setLevel(logging.ERROR)
    X, y, _ = workloads.generate(WORKLOAD, options.seed)
    rng, expected = (
        np.random.default_rng(options.seed),
        estimator().set_params(tol=1e-9).fit(X, y).path_,
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        workloads.save(folder, X, y, expected.alphas)
        np.save(folder / "y.npy", y)
        store = convert(open_dataset(folder / "X.npy", target=folder / "y.npy"), folder / "store")
        if "mpi" in options.backends:
            on_mpi(options.kills, rng, folder, store, expected)
        if "dask" in options.backends:
            on_dask(options.kills, rng, X, y, store, expected)


if __name__ == "__main__":
    main()
