"""Time distsparse beside its peers at equal accuracy, and print a Markdown table.

Each solver runs at the loosest tolerance at which its objective is within 1e-6 of the best known
at every alpha. Times are medians of interleaved runs on loaded data, after a warm-up. Where the
penalty is not convex, the best known is a solver's own minimum, which it must meet at most alphas
(another tolerance can lead into another valley); the log compares the solvers' objectives.
"""

import argparse
import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import workloads

ACCURACY = 1e-6
DEFAULT_TOL = 1e-6
OURS = ("auto", "hydra")
# The powers of ten at which each search starts and gives up.
LADDERS = {"adelie": (7, 16), "adelie-path": (7, 16)}


class Contestant:
    """A process that keeps the data loaded between runs."""

    def __init__(self, name, folder, workload, options):
        python = sys.executable if name in OURS else options.peer_python
        script = Path(__file__).with_name("contestants.py")
        self.name, self.cap, self.tol = name, options.cap, None
        self.process = subprocess.Popen(
            [python, script, name, folder, workload, str(options.cores)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, tol, capped=True):
        """The seconds and objectives of one fit, or None if it ran past the cap."""
        print(tol, file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], self.cap if capped else None)[0]:
            self.stop()
            return None
        return json.loads(self.process.stdout.readline())

    def stop(self):
        self.process.kill()
        self.process.wait()

    def calibrate(self, best, summary=np.max):
        """Set `tol` to the loosest accurate one, lowering `best` wherever this solver beats it."""

        def accurate(power):
            if not (result := self.run(10.0**-power)):
                raise TimeoutError
            values = np.array(result["objectives"] or np.inf)
            np.minimum(best, values, out=best)
            error = summary(values / best - 1)
            log(f"  {self.name} at 1e-{power}: {result['seconds']:.2f} s, error {error:.1e}")
            return error <= ACCURACY

        first, last = LADDERS.get(self.name, (2, 10))
        try:
            power = next((power for power in range(first, last + 1) if accurate(power)), None)
            while power == first and first > 1 and accurate(first - 1):
                power = first = first - 1
        except TimeoutError:
            return f"over {self.cap:g}"
        self.tol = power and 10.0**-power
        return "inaccurate"


def log(message):
    print(message, file=sys.stderr, flush=True)


def measure(name, options):
    """For each contestant, its median seconds or the reason why it has none."""
    workload = workloads.WORKLOADS[name].scaled(options.scale)
    names = [*OURS[: 1 if name in ("genotypes", "mcp", "graph") else None], *workload.peers]
    names += ["adelie-path"] * (workload.alphas == 1 and "adelie" in names)
    with tempfile.TemporaryDirectory() as folder:
        if name == "genotypes":
            workloads.save_genotypes(folder, workload, options.seed)
        else:
            workloads.save(folder, *workloads.generate(workload, options.seed))
        field = [Contestant(each, folder, name, options) for each in names]
        try:
            best = np.array(field[0].run(1e-10, capped=False)["objectives"])
            results = {}
            for each in field:
                own = best
                if workload.penalty == "mcp":
                    own = np.array(each.run(1e-10, capped=False)["objectives"])
                    log(f"  {each.name} over auto: {np.percentile(own / best - 1, [0, 50, 100])}")
                results[each.name] = each.calibrate(own, np.max if own is best else np.median)
            runs = {each.name: (each, each.tol) for each in field if each.tol}
            runs["default"] = field[0], DEFAULT_TOL
            rounds = [
                {key: each.run(tol, capped=False)["seconds"] for key, (each, tol) in runs.items()}
                for _ in range(options.repeats)
            ]
        finally:
            for each in field:
                each.stop()
    return results | {key: statistics.median(times[key] for times in rounds) for key in runs}


def row(name, results):
    def shown(key):
        return f"{own:.2f}" if isinstance(own := results.get(key, "-"), float) else own

    peers = [key for key in results if key not in (*OURS, "default")]
    fastest = min((results[key] for key in peers if isinstance(results[key], float)), default=None)
    cells = [", ".join(f"{key} {shown(key)}" for key in peers)]
    cells += map(shown, ("auto", "default", "hydra"))
    for ours in map(results.get, OURS):
        cells.append(f"{fastest / ours:.1f}" if fastest and isinstance(ours, float) else "-")
    return f"| {name} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(workloads.WORKLOADS))
    parser.add_argument("--peer-python", required=True, help="a Python with the peers installed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies rows and columns")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--cap", type=float, default=60.0, help="seconds allowed for one fit")
    options = parser.parse_args()
    print("| workload | peers | auto | auto, default tol | hydra | auto x | hydra x |")
    print("|---" * 7 + "|", flush=True)
    for name in options.workloads:
        log(name)
        print(row(name, measure(name, options)), flush=True)


if __name__ == "__main__":
    main()
