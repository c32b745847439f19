"""Time distsparse beside adelie and scikit-learn at equal accuracy, and print a Markdown table.

Each solver runs at the loosest tolerance at which its objective is within 1e-6 of the best known
at every alpha. Times are medians of interleaved runs on loaded data, after a warm-up.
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

    def __init__(self, name, folder, loss, options):
        python = sys.executable if name in OURS else options.peer_python
        script = Path(__file__).with_name("contestants.py")
        self.name, self.cap, self.tol = name, options.cap, None
        self.process = subprocess.Popen(
            [python, script, name, folder, loss, str(options.cores)],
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

    def calibrate(self, best):
        """Set `tol` to the loosest accurate one, lowering `best` wherever this solver beats it."""

        def accurate(power):
            if not (result := self.run(10.0**-power)):
                raise TimeoutError
            values = np.array(result["objectives"] or np.inf)
            np.minimum(best, values, out=best)
            error = (values / best - 1).max()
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
    names = [*OURS, "adelie", *["adelie-path"] * (workload.alphas == 1), "scikit-learn"]
    with tempfile.TemporaryDirectory() as folder:
        if name == "genotypes":  # scikit-learn would need them as floats, and auto is hydra
            names = ["auto", "adelie"]
            workloads.save_genotypes(folder, workload, options.seed)
        else:
            workloads.save(folder, *workloads.generate(workload, options.seed))
        field = [Contestant(each, folder, workload.loss, options) for each in names]
        try:
            best = np.array(field[0].run(1e-10)["objectives"])
            results = {each.name: each.calibrate(best) for each in field}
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
    def fastest(*keys):
        times = [results[key] for key in keys if isinstance(results.get(key), float)]
        return min(times, default=results[keys[0]])

    peer = fastest("adelie", "adelie-path", "scikit-learn")
    cells = [fastest("adelie", "adelie-path"), results.get("scikit-learn", "-")]
    cells += [results.get(key, "-") for key in ("auto", "default", "hydra")]
    shown = [f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells]
    for ours in (results.get(key) for key in OURS):
        timed = isinstance(peer, float) and isinstance(ours, float)
        shown.append(f"{peer / ours:.1f}" if timed else "-")
    return f"| {name} | {' | '.join(shown)} |"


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
    print(
        "| workload | adelie | scikit-learn | auto | auto, default tol | hydra | auto x | hydra x |"
    )
    print("|---" * 8 + "|", flush=True)
    for name in options.workloads:
        log(name)
        print(row(name, measure(name, options)), flush=True)


if __name__ == "__main__":
    main()
