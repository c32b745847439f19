"""How fits scale with ranks and backends. It prints Markdown tables and draws the plots."""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, product
from pathlib import Path

import cost_model
import counted_fits
import matplotlib.pyplot as plt
import psutil
import workloads
from sdca import public_data

from distsparse import SparseGLM

HERE, MPIRUN = Path(__file__).parent, Path(sys.executable).with_name("mpirun")
BACKENDS = "threads", "mpi", "dask"
RANKS, WORKERS = (1, 2, 4, 8, 16, 32, 64), (2, 4, 8, 16)
SOLVERS = "auto", "hydra", "admm", "sdca-admm"
PUBLISHED = "hydra:0.01:all", "hydra:0.003", "hydra2:0.01:all", "hydra2:0.003"
LAYOUTS = {"hydra": "features", "admm": "samples", "sdca-admm": "samples"}


def table(heading, rows):
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def started(script, *arguments, processes=None):
    launcher = (MPIRUN, "-n", processes) if processes else ()
    words = map(str, (*launcher, sys.executable, HERE / script, *arguments))
    return psutil.Popen(list(words), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)


def take_turn(job):
    """Let a job run until it prints a line of JSON, and return that."""
    for process in (job, *job.children(recursive=True)):
        process.resume()
    found = json.loads(job.stdout.readline())
    for process in (job, *job.children(recursive=True)):
        process.suspend()
    return found


def layout_of(solver, workload):
    """For auto, the one that it takes on threads."""
    return LAYOUTS.get(solver, "features" if workload.text else "samples")


def timed(plans, solvers, options):
    """Median seconds by workload, solver, backend and ranks. `plans` has each workload's ranks."""
    jobs, seconds = {}, defaultdict(list)
    with ExitStack() as stack:
        for workload, rank_counts in plans.items():
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            workloads.save(folder, *workloads.generate(workload, options.seed))
            named = [f"{solver}:{layout_of(solver, workload)}" for solver in solvers]
            for backend, ranks in product(BACKENDS, rank_counts):
                words = folder, workload.loss, backend, ranks, *named, "--repeats", options.repeats
                job = started("timed_fits.py", *words, processes=ranks * (backend == "mpi"))
                jobs[workload, backend, ranks] = job
                stack.callback(kill, job)
                take_turn(job)
        for _, ((workload, *where), job) in product(range(options.repeats), jobs.items()):
            for solver, own in take_turn(job).items():
                seconds[workload, solver, *where].append(own)
    return {key: statistics.median(own) for key, own in seconds.items()}


def kill(job):
    for process in (*job.children(recursive=True), job):
        process.kill()


def chosen(name, options, scale=1.0, **changes):
    return replace(workloads.WORKLOADS[name].scaled(options.scale * scale), **changes)


def cores(options):
    """Strong: the same problem on 1 and 2 ranks. Weak: half of it on 1."""

    def rows():
        for name in options.workloads:
            solvers = SOLVERS if name == "tall-logit" else ["auto"]
            workload = chosen(name, options)
            half = {"p": workload.p // 2} if name == "wide" else {"n": workload.n // 2}
            half = replace(workload, **half)
            seconds = timed({workload: (1, 2), half: (1,)}, solvers, options)
            for solver in solvers:
                cells = []
                for backend in BACKENDS:
                    one, two = (seconds[workload, solver, backend, count] for count in (1, 2))
                    weak = seconds[half, solver, backend, 1] / two
                    cells.append(f"{two:.2f} s; {one / two:.2f}; {weak:.0%}")
                yield name, f"`{solver}`", *cells

    table(("Workload", "Solver", "Threads", "MPI", "Dask"), rows())


def backends(options):
    """Longer fits on 2 ranks."""
    longer = {
        "tall-logit": chosen("tall-logit", options, 1.5, alphas=100),
        "wide": chosen("wide", options, 1.25),
        "text-logit": chosen("text-logit", options, alphas=30),
    }

    def rows():
        for name in options.workloads:
            workload = longer[name]
            first, *others = timed({workload: (2,)}, ["auto"], options).values()
            size = f"{name}, {workload.n:,} x {workload.p:,}, {workload.alphas} alphas"
            yield size, f"{first:.2f} s", *(f"{each:.2f} s; {each / first:.2f}" for each in others)

    table(("Workload", "Threads", "MPI", "Dask"), rows())


def problems(options, folder=None):
    """By name: the loss, alpha, X and y. `folder` has the public data sets."""
    found = {}
    for name, scale in (("tall-logit", 0.5), ("text-logit", 0.25)):
        X, y, [alpha] = workloads.generate(chosen(name, options, scale), options.seed)
        found[name] = "logistic", alpha, X, y
    public = public_data(folder) if folder else {}
    return found | {name: ("logistic", None, *data) for name, data in public.items()}


def ranks(options):
    """Counts on threads: strong scaling on every problem, and weak on rows of tall-logit."""
    counts = {}
    for (name, (loss, alpha, X, y)), solver in product(
        problems(options, options.data).items(), SOLVERS
    ):
        model = SparseGLM(alpha, loss=loss, solver=solver, shard_by=LAYOUTS.get(solver, "auto"))
        model.fit(X, y)  # a warm-up
        counts[name, solver] = [counted_fits.on_threads(model, X, y, count) for count in RANKS]
    for solver, count in product(SOLVERS, RANKS):
        grown = {"n": 2_000, "p": 200 * count} if solver == "hydra" else {"n": 4_000 * count}
        workload = replace(workloads.WORKLOADS["tall-logit"], min_ratio=0.1, **grown)
        X, y, [alpha] = workloads.generate(workload, options.seed)
        model = SparseGLM(
            alpha, loss="logistic", solver=solver, shard_by=layout_of(solver, workload)
        )
        counts.setdefault(("weak", solver), []).append(counted_fits.on_threads(model, X, y, count))

    def rows():
        for (name, solver), own in counts.items():
            one, two, *_, last = own
            yield (
                name,
                f"`{solver}`",
                f"{two['rounds']}; {last['rounds']}",
                f"{last['rounds'] / two['rounds']:.2f}",
                f"{two['bytes'] / 1e6:.3g}; {last['bytes'] / 1e6:.3g}",
                "; ".join(f"{each['cpu']:.2f}" for each in (one, two, last)),
            )

    heading = "Rounds at 2; 64", "Ratio", "MB sent at 2; 64", "CPU seconds at 1; 2; 64"
    table(("Data", "Solver", *heading), rows())
    plot(counts, options.plots / "scaling-by-ranks.svg")


def plot(counts, file):
    names = list(dict.fromkeys(name for name, _ in counts))
    labels = {"rounds": "rounds", "bytes": "bytes sent by a rank", "cpu": "slowest rank's CPU, s"}
    figure, grid = plt.subplots(
        len(labels),
        len(names),
        figsize=(2.3 * len(names), 6),
        sharex=True,
        sharey="row",
        layout="constrained",
        squeeze=False,
    )
    for (name, solver), own in counts.items():
        for row, key in zip(grid, labels, strict=True):
            points = [
                (count, each[key]) for count, each in zip(RANKS, own, strict=True) if each[key]
            ]
            row[names.index(name)].loglog(*zip(*points, strict=True), ".-", label=solver)
    for top, bottom, name in zip(grid[0], grid[-1], names, strict=True):
        top.set_title(name)
        bottom.set(xlabel="ranks")
        bottom.set_xticks(RANKS[::2], map(str, RANKS[::2]))
        bottom.set_xticks([], minor=True)
    for axes, label in zip(grid[:, 0], labels.values(), strict=True):
        axes.set_ylabel(label)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None, "Creator": None})


def workers(options):
    """Counts on Dask worker processes."""
    fits = []
    for name, (loss, alpha, X, y) in problems(options).items():
        layout = layout_of("auto", workloads.WORKLOADS[name])
        fits.append((SparseGLM(alpha, loss=loss, shard_by=layout, n_workers=1), X, y))

    def rows():
        for count in WORKERS:
            found = list(counted_fits.on_dask(fits, count))
            cells = (f"{each['bytes'] / 1e6:.3g} MB; {each['peers']}" for each in found)
            yield count, *cells, f"{found[-1]['memory'] / 1e6:.0f} MB"

    table(("Workers", "tall-logit: sent; peers", "text-logit: sent; peers", "Peak"), rows())


def angular_run(*solvers, processes=2, **shape):
    flags = [
        word
        for key, value in shape.items()
        for word in (f"--{key.replace('_', '-')}", round(value))
    ]
    with started("block_angular.py", *solvers, *flags, processes=processes) as job:
        return [json.loads(job.stdout.readline()) for _ in solvers or ["default"]]


def angular_shape(scale, options):
    sizes = {"columns": 1e7, "rows": 2e6, "shared": 1e4, "nonzeros": 1e5}
    return {key: value * scale * options.scale for key, value in sizes.items()} | {
        "seed": options.seed
    }


def angular(options):
    """The published methods beside the default, on 2 MPI ranks."""
    runs = [("default", 0), *product(("default", *options.published), [1])]
    table(
        ("Method", "Until", "Seconds", "Rounds", "MB sent by a rank"),
        (
            (
                solver,
                "within 1e-6" if uncertified else "certified",
                f"{run['seconds']:.1f}",
                f"{run['rounds']:,}",
                f"{run['bytes_sent'] / 2e6:,.0f}",
            )
            for solver, uncertified in runs
            for run in angular_run(solver, uncertified=uncertified, **angular_shape(1.0, options))
        ),
    )


def model(options):
    """Fitted to small block-angular runs, checked on two larger ones, then projected."""
    small = angular_shape(0.1, options)
    changes = (
        {},
        angular_shape(0.3, options),
        {"columns": 3 * small["columns"]},
        {"rows": 5 * small["rows"]},
        {"entries": 40},
        {"entries": 40, "nonzeros": small["nonzeros"] / 4, "rows": 5 * small["rows"]},
        {"entries": 150, "columns": small["columns"] / 4, "nonzeros": small["nonzeros"] / 4},
    )
    runs = [angular_run(processes=count, **small | own)[0] for own in changes for count in (1, 2)]
    costs = cost_model.fit(runs)
    table(
        ("For each", "ns"),
        zip(chain(*cost_model.TERMS.values()), (f"{1e9 * c:.2f}" for c in costs), strict=True),
    )

    def like_paper(count, share):
        paper, own = cost_model.PAPER, share * options.scale
        grown = {
            key: paper[key] * own * count / paper["ranks"]
            for key in ("columns", "rows", "nonzeros")
        }
        return grown | {"shared": paper["shared"] * own, "entries": paper["entries"]}

    checks = {
        "10 million columns": angular_run(**angular_shape(1.0, options))[0],
        "two of the paper's 4,096 shards": angular_run(**like_paper(2, 1.0))[0],
    }
    errors = [abs(cost_model.seconds(run, costs).sum() / run["seconds"] - 1) for run in runs]
    print(f"\nIt is within {max(errors):.0%} of the {len(runs)} runs that it was fitted to.")
    table(
        ("Run that it was not fitted to", "Predicted, s", "Measured, s"),
        (
            (name, f"{cost_model.seconds(run, costs).sum():.1f}", f"{run['seconds']:.1f}")
            for name, run in checks.items()
        ),
    )
    counted = [
        angular_run(processes=count, **like_paper(count, 0.1))[0] for count in (4, 8, 16, 32)
    ]
    keys = "ranks", "passes", "iterations", "rounds"
    counts, terms, messages = cost_model.project(costs, counted)
    rows = [[round(run[key]) for key in keys] for run in (*counted, cost_model.PAPER | counts)]
    table([key.title() for key in keys], rows)
    print(f"\nProjected: {terms.round(1)} s by term, and {messages:.1f} s of messages.")


def hosts(options):
    """It needs root."""
    if os.geteuid() == 0:
        subprocess.run([sys.executable, HERE / "hosts.py"], check=True)


SECTIONS = {
    each.__name__: each for each in (cores, backends, ranks, workers, angular, model, hosts)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--data", type=Path, help="the public data sets, as for DISTSPARSE_DATA")
    parser.add_argument("--workloads", nargs="*", default=["tall-logit", "wide", "text-logit"])
    parser.add_argument("--plots", type=Path, default=Path("docs"))
    parser.add_argument("--published", nargs="*", default=PUBLISHED, help="see block_angular.py")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies rows and columns")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no job stays suspended
    for name in options.sections:
        print(f"\n## {name}: {SECTIONS[name].__doc__}", flush=True)
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
