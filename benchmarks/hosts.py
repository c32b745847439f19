"""One MPI fit and one Dask fit across three hosts that share no memory, beside a fit on threads.

    sudo env "PATH=$PATH" python benchmarks/hosts.py

The hosts are network namespaces, and the launch scripts reach them by SSH.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from namespaces import hosts, output

LAUNCH, BIN = Path(__file__).absolute().parents[1] / "launch", Path(sys.executable).parent
HOSTS, TOLERANCE = 3, 1e-9
PROBLEM = "lasso", "--rows", "6000", "--columns", "2000"
SETTINGS = "--alpha-ratio", "0.01", "--tol", str(TOLERANCE), "--solver", "hydra"
HEADING = "Backend", "Ranks", "Objective", "Off threads by", "Fit sent, MB", "Hosts sent, MB"


def fit(cluster, *command):
    """The fit's summary, and the bytes that left each host meanwhile."""
    before = [host.bytes_sent() for host in cluster]
    summary = json.loads(output(*cluster[0].command(*command, *SETTINGS, "--json", "--quiet")))
    return summary, [host.bytes_sent() - sent for host, sent in zip(cluster, before, strict=True)]


def row(summary, links, reference):
    error = abs(summary["objective"] / reference - 1)
    assert error <= TOLERANCE, "the objectives differ by more than their gaps allow"
    if summary["backend"] != "threads":
        assert sum(links) >= summary["bytes_sent"], "the sums did not cross the network"
    return (
        summary["backend"],
        summary["ranks"],
        f"{summary['objective']:.12g}",
        f"{error:.0e}",
        f"{summary['bytes_sent'] / 1e6:.1f}",
        ", ".join(f"{sent / 1e6:.1f}" for sent in links),
    )


def main():
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder, hosts(HOSTS) as cluster:
        store, names = Path(folder, "store"), Path(folder, "hosts")
        output("distsparse", "generate", *PROBLEM, store)
        names.write_text("".join(f"{host.name}\n" for host in cluster))
        os.environ["DISTSPARSE_HOSTS"] = str(names)
        runs = [fit(cluster, "distsparse", "fit", store, "--workers", HOSTS)]
        runs += [
            fit(cluster, LAUNCH / name, store, "--workers", 1) for name in ("mpi.sh", "dask.sh")
        ]
    reference = runs[0][0]["objective"]
    for cells in (HEADING, ["---"] * len(HEADING), *(row(*run, reference) for run in runs)):
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
