"""The time of a block-angular fit from its shape and its counts, projected to 4,096 cores."""

import math

import numpy as np
from scipy.optimize import nnls

# Each group of phases is fitted to its own terms, which keeps one from standing in for another.
TERMS = {
    ("load", "prepare"): ("entry of X, once", "column, once", "row of all ranks, once"),
    ("select", "check"): ("entry of X, a pass", "column, a pass"),
    ("solve",): ("entry of the support, an iteration", "local row, an iteration"),
}
LATENCY, BANDWIDTH = 10e-6, 1e9  # assumed for a rank's network, in seconds and bytes a second
# Richtarik and Takac (2013): 3 TB at 12 bytes an entry. The support's size is assumed.
PAPER = {
    "ranks": 4096,
    "columns": 500_000_000,
    "rows": 1_000_000_000,
    "shared": 500_000,
    "entries": 499,
    "shared_entries": 1,
    "nonzeros": 5_000_000,
}


def work(run):
    """How much of each term a rank does, by group of phases."""
    ranks, length = run["ranks"], run["entries"] + run["shared_entries"]
    own = np.array([length, 1]) * run["columns"] / ranks
    solved = np.array([length * run["nonzeros"] / ranks, run["rows"] / ranks + run["shared"]])
    return (
        np.append(own, run["rows"] + run["shared"]),
        run["passes"] * own,
        run["iterations"] * solved,
    )


def fit(runs):
    """Seconds for each term, by least relative squares. Messages on one machine cost too little."""
    costs = []
    for at, phases in enumerate(TERMS):
        shares = [work(run)[at] / sum(map(run["phase_seconds"].get, phases)) for run in runs]
        costs.append(nnls(np.array(shares), np.ones(len(runs)))[0])
    return np.concatenate(costs)


def seconds(run, costs):
    """By term."""
    return np.concatenate(work(run)) * costs


def project(costs, counted):
    """The counts, and the seconds of computing and of messages, for the paper's problem.

    `counted` are runs with the same work for each rank on ever more ranks. Each count is continued
    in a straight line against the logarithm of the ranks, and never falls.
    """
    doublings, levels = np.log2([run["ranks"] for run in counted]), math.log2(PAPER["ranks"])

    def continued(values):
        return max(np.polyval(np.polyfit(doublings, values, 1), levels), *values)

    counts = {
        key: continued([run[key] for run in counted]) for key in ("passes", "iterations", "rounds")
    }
    vectors = continued([run["bytes_sent"] / (8 * run["ranks"] * run["shared"]) for run in counted])
    # An all-reduce of a long vector sends it about twice, however many ranks there are.
    messages = counts["rounds"] * levels * LATENCY + 2 * 8 * PAPER["shared"] * vectors / BANDWIDTH
    return counts, seconds(PAPER | counts, costs), messages
