"""Time sdca-admm beside admm on logistic regression at 0.01 x alpha_max, to a gap of 1e-6."""

import argparse
import statistics
import time
from itertools import product
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import workloads
from sklearn.datasets import load_svmlight_file

from distsparse import SparseLogisticRegression


def public_data(folder):
    counts = sp.load_npz(folder / "text/movie_reviews_counts.npz")
    labels = np.loadtxt(
        folder / "text/movie_reviews_labels.csv", delimiter=",", usecols=0, skiprows=1
    )
    return {
        "w8a": load_svmlight_file(folder / "libsvm/w8a"),
        "reviews": (workloads.tf_idf(counts), labels),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the public data sets, as for DISTSPARSE_DATA")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| data | ranks | admm | sdca-admm |\n" + "|---" * 4 + "|")
    for (name, data), ranks in product(public_data(options.folder).items(), (2, 8)):
        times, rounds = {"admm": [], "sdca-admm": []}, {}
        for _, solver in product(range(1 + options.repeats), times):
            model = SparseLogisticRegression(solver=solver, shard_by="samples", n_workers=ranks)
            start = time.perf_counter()
            assert model.fit(*data).result_.status == "converged"
            times[solver].append(time.perf_counter() - start)
            rounds[solver] = model.result_.rounds
        cells = (
            f"{statistics.median(own[1:]):.2f} s, {rounds[key]} rounds"
            for key, own in times.items()
        )
        print(f"| {name} | {ranks} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
