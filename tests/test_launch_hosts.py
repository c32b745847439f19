"""The launch scripts across hosts in network namespaces, by SSH and under a Slurm of our own.

They take root, and Debian's iproute2, openssh-server, slurm-wlm, munge and libpmix-dev. For Open
MPI, DISTSPARSE_OPEN_MPI names a virtual environment that has it and distsparse.
"""

import json
import os
import re
import signal
from pathlib import Path

import psutil
import pytest
from launching import DATA, ENDLESS, LAUNCH, Job, finished, slow, started, with_data
from namespaces import hosts, wait_until
from slurm import start_slurm

pytestmark = slow


@pytest.fixture(scope="module")
def nodes():
    with hosts(2) as made:
        yield made


@pytest.fixture(scope="module")
def slurm(nodes, tmp_path_factory):
    return start_slurm(nodes, tmp_path_factory.mktemp("slurm"))


@pytest.fixture(params=["mpich", "open-mpi", "dask"])
def where(request, tmp_path):
    folder = with_data(tmp_path)
    own = {"folder": folder, "DISTSPARSE_BACKEND": "dask" if request.param == "dask" else "mpi"}
    if request.param != "open-mpi":
        return own
    if not (environment := os.environ.get("DISTSPARSE_OPEN_MPI")):
        pytest.skip("DISTSPARSE_OPEN_MPI names no environment")
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}
    return own | as_root | {"PATH": f"{environment}/bin:{os.environ['PATH']}"}


@pytest.fixture
def over_ssh(nodes, where):
    (where["folder"] / "hosts").write_text("node1\nnode2\n")
    script = LAUNCH / f"{where['DISTSPARSE_BACKEND']}.sh"
    return nodes[0].command("env", "DISTSPARSE_HOSTS=hosts", script)


def test_a_fit_over_ssh(over_ssh, where):
    fit = DATA, "--alpha", 1e-4, "--max-iter", 1, "--json", "--out", ":"
    status, out, messages = finished(*over_ssh, *fit, **where)
    assert status == 3, messages
    assert (json.loads(out)["ranks"], (where["folder"] / ":").exists()) == (2, True)


def test_sigterm_saves_the_fit_and_ends_it_on_every_host(over_ssh, where):
    with started(*over_ssh, DATA, *ENDLESS, "--checkpoint", "saved", **where) as job:
        job.await_progress()
        job.await_progress()
        assert len({Path(f"/proc/{p.pid}/ns/net").readlink() for p in job.processes()}) == 2
        job.terminate()
        status, _, messages = job.finish()
    assert (status, "the same command resumes" in messages) == (1, True)


@pytest.mark.parametrize("where", ["dask"], indirect=True)
def test_dask_ends_on_every_host_even_if_its_script_is_killed(over_ssh, where):
    with started(*over_ssh, DATA, *ENDLESS, **where) as job:
        job.await_progress()
        for process in job.processes():
            if "--solver" in process.cmdline() and process.pid == os.getpgid(process.pid):
                process.send_signal(signal.SIGKILL)
        assert not psutil.wait_procs(job.processes(), timeout=30)[1]


@pytest.mark.parametrize("where", ["dask"], indirect=True)
def test_dask_names_a_host_that_it_cannot_reach(over_ssh, where):
    (where["folder"] / "hosts").write_text("node1\nabsent\n")
    status, _, messages = finished(*over_ssh, DATA, **where)
    assert (status, "absent" in messages, "did not start" in messages) == (1, True, True)


class Batch:
    def __init__(self, node, variables, *arguments, options=()):
        self._node, self._variables = node, variables
        self._log = variables["folder"] / "log"
        geometry = "--nodes=2", "--cpus-per-task=2", "--output=log", *options
        self.id = self.run(
            "sbatch", "--parsable", *geometry, LAUNCH / "slurm.sh", *arguments
        ).strip()

    def run(self, *command):
        job = Job(self._node.command(*command), **self._variables)
        out, messages = job.communicate(timeout=30)
        assert job.returncode == 0, messages
        return out

    def fact(self, name):
        return re.search(rf"\b{name}=(\S+)", self.run("scontrol", "show", "job", self.id))[1]

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def status(self):
        wait_until(lambda: self.fact("JobState") in ("COMPLETED", "FAILED", "CANCELLED"), 120)
        return int(self.fact("ExitCode").split(":")[0])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["--alpha", 0.1], 0), (["--alpha", 1e-4, "--max-iter", 1], 3), (["--no-such-option"], 2)],
)
def test_a_batch_job_ends_with_the_status_of_its_fit(nodes, slurm, where, arguments, expected):
    job = Batch(nodes[0], slurm | where, DATA, *arguments)
    assert job.status() == expected, job.log()
    assert expected == 2 or f"2 rank(s) ({where['DISTSPARSE_BACKEND']})" in job.log()
    assert expected or not list(where["folder"].glob("*.checkpoint"))


def test_a_batch_job_saves_before_its_time_limit_and_resumes(nodes, slurm, where):
    # Slurm looks every 30 s and signals a look early, so this comes after 20 to 50 s.
    job = Batch(nodes[0], slurm | where, DATA, *ENDLESS, options=["--time=2", "--signal=B:USR1@70"])
    try:
        wait_until(lambda: job.fact("JobState") == "PENDING" and "requeuing" in job.log(), 100)
        assert "the same command resumes" in job.log()
        wait_until(lambda: "resuming from" in job.log(), 100)
        assert f"distsparse-{job.id}.checkpoint" in job.log()
    finally:
        job.run("scancel", job.id)
    job.status()
    assert (job.fact("JobState"), job.fact("Restarts")) == ("CANCELLED", "1")
