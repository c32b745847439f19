"""Running the scripts in `launch/` as a user would, with the environment active."""

import os
import signal
import subprocess
import uuid
from contextlib import contextmanager, suppress

import psutil
import pytest
from conftest import BIN, TESTS
from problems import make
from sklearn.datasets import dump_svmlight_file

LAUNCH = TESTS.parent / "launch"
AWKWARD = 'it\'s "a" $HOME; `b` *'
DATA = f"{AWKWARD}.svm"
ENDLESS = "--alpha", 1e-6, "--tol", 0, "--max-iter", 10**9, "--solver", "fista"

slow = pytest.mark.skipif(not os.environ.get("DISTSPARSE_SLOW"), reason="set DISTSPARSE_SLOW=1")


def with_data(parent):
    (folder := parent / "a folder").mkdir()
    dump_svmlight_file(*make(n=50, p=200), str(folder / DATA))
    return folder


class Job(subprocess.Popen):
    """A command whose processes can be told by a variable, which scripts send to other hosts."""

    def __init__(self, command, folder=None, **variables):
        self.mark = uuid.uuid4().hex
        own = {"PATH": f"{BIN}:{os.environ['PATH']}", "DASK_TEST_MARK": self.mark}
        super().__init__(
            [str(word) for word in command],
            cwd=folder,
            env=os.environ | own | {name: str(value) for name, value in variables.items()},
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            # Tests that run in the background would hand down a Ctrl-C that is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def processes(self):
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("DASK_TEST_MARK") == self.mark
        ]

    def listening(self):
        """The addresses at which its processes take connections."""
        addresses = set()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                sockets = process.net_connections()
                addresses |= {each.laddr.ip for each in sockets if each.status == "LISTEN"}
        return addresses

    def await_progress(self):
        said = ""
        while "elapsed" not in said:
            line = self.stderr.readline()
            assert line, said
            said += line
        return said

    def finish(self):
        """Its status, output and messages, once nothing of it is left."""
        out, messages = self.communicate(timeout=240)
        assert not psutil.wait_procs(self.processes(), timeout=10)[1]
        return self.returncode, out, messages


@contextmanager
def started(*command, **options):
    with Job(command, **options) as job:
        try:
            yield job
        finally:
            for process in job.processes():
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def finished(*command, **options):
    with started(*command, **options) as job:
        return job.finish()
