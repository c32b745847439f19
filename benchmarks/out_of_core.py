"""Measure fits from disk through the command line, and print Markdown tables.

The files' pages are dropped from the system's cache before every run. They are made in `--folder`,
which needs 6 GB, or 1.1 times `--gigabytes` for `large`, and are deleted afterwards.
Run the tests first, so that the kernels are compiled.
"""

import argparse
import json
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import workloads

# Measured in a process of its own: a child's peak includes that of the parent that it forked from.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""
# With the path's own alphas: a counted grid would be extended while its last point is best.
FOLDS = """
import json, sys
from distsparse import LassoCV, load, open_dataset
model = LassoCV(alphas=load(sys.argv[2]).alphas, memory=sys.argv[3]).fit(open_dataset(sys.argv[1]))
print(json.dumps(vars(model.result_)))
"""
# For one alpha or a path, and for 5 folds: megabytes that hold the working set but not the data.
BUDGETS = {"wide": (300, 330), "text": (740, 1140), "genotypes": (160, 300)}


def files_of(path):
    return sorted(path.iterdir()) if path.is_dir() else [path]


def megabytes(path):
    return sum(file.stat().st_size for file in files_of(path)) / 1e6


def forget(folder):
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run(folder, *arguments):
    """The command's JSON result, if it has one, with its seconds and peak megabytes."""
    forget(folder)
    command = [sys.executable, "-m", "distsparse", *map(str, arguments)]
    command = [sys.executable, "-c", *command[3:]] if arguments[0] == FOLDS else command
    command += ["--json", "--quiet"] * (arguments[0] == "fit")
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, *command], check=True, stdout=subprocess.PIPE
    )
    *result, peak = done.stdout.splitlines()
    figures = {"seconds": time.perf_counter() - start, "peak": int(peak) / 1e6}
    return (json.loads(result[0]) if result else {}) | figures


def row(*cells):
    print(
        "| " + " | ".join(f"{c:,.1f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def write(folder, name, workload, seed):
    """The workload as a user's files, and the arguments that name them."""
    if name == "genotypes":
        workloads.write_genotypes(folder / name, workload, seed)
        return [folder / f"{name}.bed"]
    X, y, _ = workloads.generate(workload, seed)
    file = folder / (f"{name}.npz" if sp.issparse(X) else f"{name}.npy")
    sp.save_npz(file, X.tocsr(), compressed=False) if sp.issparse(X) else np.save(
        file, np.ascontiguousarray(X)
    )
    np.save(folder / "y.npy", y)
    return [file, "--target", folder / "y.npy"]


def passes(folder, options):
    header("store", "fit", "budget, MB", "passes", "seconds", "peak, MB")
    for name in options.stores:
        plain, folded = BUDGETS[name]
        workload = workloads.WORKLOADS[name]
        run(
            folder,
            "convert",
            *write(folder, name, workload, options.seed),
            store := folder / f"{name}.store",
        )
        fit, ratio, path = (
            ("fit", store, "--memory", f"{plain}MB"),
            workload.min_ratio,
            folder / "path.npz",
        )
        for label, budget, *arguments in (
            ("one alpha", plain, *fit, "--alpha-ratio", ratio),
            ("100 alphas", plain, *fit, "--path", 100, "--min-ratio", ratio, "--out", path),
            ("5-fold CV", folded, FOLDS, store, path, f"{folded}MB"),
        ):
            found = run(folder, *arguments)
            assert found["streamed"]
            row(
                f"{name}, {megabytes(store):.0f} MB",
                label,
                budget,
                found["passes"],
                found["seconds"],
                round(found["peak"]),
            )


def write_svmlight(file, X, y):
    from sklearn.datasets import dump_svmlight_file

    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    dump_svmlight_file(X, y, str(file), zero_based=False)


def memory(folder, options):
    """Each kind of data is at least eight times its budget."""
    header("data", "budget, MB", "convert", "fit", "CV", "predict")
    sources = {"dense": write(folder, "wide", workloads.WORKLOADS["wide"], options.seed)}
    calls = replace(workloads.WORKLOADS["genotypes"], n=8_000, p=300_000, nonzeros=50)
    sources["PLINK"] = write(folder, "genotypes", calls, options.seed)
    rng = np.random.default_rng(options.seed)
    X = sp.random_array((20_000, 40_000), density=0.07, format="csr", rng=rng)
    write_svmlight(folder / "sparse.svm", X, X[:, :20].sum(axis=1) + rng.standard_normal(20_000))
    sources["sparse"] = [folder / "sparse.svm"]
    del X
    for name, source in sources.items():
        store, model = folder / f"{name}.store", folder / "model.npz"
        budget = int(megabytes(source[0]) / 8) if name != "sparse" else 80
        limit = "--memory", f"{budget}MB"
        runs = [
            run(folder, "convert", *source, store, *limit),
            run(folder, "fit", *source, "--alpha-ratio", 0.2, "--out", model, *limit),
        ]
        folded = max(budget, round(run_inspect(store)["least_memory_for_cv_bytes"] * 1.3e-6))
        runs += [
            run(
                folder,
                "fit",
                store,
                "--cv",
                5,
                "--min-ratio",
                0.1,
                "--patience",
                10,
                "--memory",
                f"{folded}MB",
            ),
            run(folder, "predict", model, source[0], "--out", folder / "out.txt", *limit),
        ]
        cells = (f"{each['peak']:.0f} MB, {each['seconds']:.1f} s" for each in runs)
        row(f"{name}, {megabytes(store):.0f} MB", f"{budget}; CV {folded}", *cells)


def run_inspect(store):
    command = [sys.executable, "-m", "distsparse", "inspect", store, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def disk_rate(store):
    """GB/s of reading all parts at once, straight from the disk and in long reads."""

    def read(file):
        buffer, descriptor = mmap.mmap(-1, 1 << 24), os.open(file, os.O_RDONLY | os.O_DIRECT)
        while os.readv(descriptor, [buffer]) == len(buffer):
            pass
        os.close(descriptor)

    start = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        list(pool.map(read, store.glob("part-*")))
    return megabytes(store) / 1e3 / (time.perf_counter() - start)


def large(folder, options):
    """A known optimum, of which half is hidden from the first working set."""
    from distsparse import load, open_dataset

    header(
        "store, GB",
        "generate, s",
        "fit, s",
        "passes",
        "peak, MB",
        "largest error",
        "a pass, GB/s",
        "disk, GB/s",
    )
    for share in (0.1, 1.0):
        store, model = folder / "store", folder / "model.npz"
        shape = "--rows", 50_000, "--columns", round(share * options.gigabytes * 1e9 / 8 / 50_000)
        made = run(
            folder,
            "generate",
            "lasso",
            store,
            *shape,
            "--nonzeros",
            200,
            "--seed",
            options.seed,
            "--overwrite",
        )
        alpha, columns, values = open_dataset(store).optimum
        found = run(
            folder, "fit", store, "--alpha", alpha, "--tol", 1e-9, "--memory", "1GB", "--out", model
        )
        errors = load(model).coef_
        errors[columns] -= values
        # Each pass after the first multiplies the columns that are not in memory by one vector.
        rate = (
            (found["passes"] - 1)
            * megabytes(store)
            / 1e3
            / sum(found["phase_seconds"][key] for key in ("select", "check"))
        )
        row(
            megabytes(store) / 1e3,
            made["seconds"],
            found["seconds"],
            found["passes"],
            round(found["peak"]),
            f"{abs(errors).max():.0e}",
            rate,
            disk_rate(store),
        )


def svmlight(folder, options):
    from sklearn.datasets import load_svmlight_file

    from distsparse import open_dataset
    from distsparse.backends.threads import Threads
    from distsparse.data.budget import Budget
    from distsparse.data.intake import Stash

    def parse(comm, dataset, _):
        return dataset.read(comm, Stash(Budget.of(None, comm)))

    header("svmlight", "scikit-learn, MB/s", "distsparse, MB/s", "ratio")
    X, y, _ = workloads.generate(replace(workloads.WORKLOADS["text"], n=50_000), options.seed)
    for name, values in (("tf-idf", X.tocsr()), ("ones", (X > 0).astype(int).tocsr())):
        write_svmlight(file := folder / "data.svm", values, y)
        readers = (
            load_svmlight_file,
            lambda file: Threads().run(parse, open_dataset(file), None, None),
        )
        rates = []
        for read in readers:
            times = []
            for _ in range(3):
                start = time.perf_counter()
                read(file)
                times.append(time.perf_counter() - start)
            rates.append(megabytes(file) / statistics.median(times))
        row(f"{name}, {megabytes(file):.0f} MB", *map(round, rates), rates[1] / rates[0])


PARTS = {part.__name__: part for part in (passes, memory, large, svmlight)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--folder", help="by default the temporary folder")
    parser.add_argument("--gigabytes", type=float, default=32.0)
    parser.add_argument("--stores", nargs="+", default=list(BUDGETS), help="for passes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            PARTS[part](Path(folder), options)
