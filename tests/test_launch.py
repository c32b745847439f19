"""The launch scripts on this host, and `--scheduler` with TLS."""

import json
import os
import signal
import socket
import subprocess

import pytest
from conftest import BIN
from launching import AWKWARD, DATA, ENDLESS, LAUNCH, finished, slow, started, with_data

from distsparse import load

TLS = "DASK_DISTRIBUTED__COMM__TLS__"


@pytest.fixture
def folder(tmp_path):
    return with_data(tmp_path)


def test_mpi_gets_the_arguments_as_they_are_and_returns_the_status(folder):
    fit = DATA, "--alpha", 1e-4, "--max-iter", 1, "--json", "--out", AWKWARD
    status, out, _ = finished(LAUNCH / "mpi.sh", *fit, folder=folder, DISTSPARSE_PROCESSES=2)
    assert (status, json.loads(out)["backend"], json.loads(out)["ranks"]) == (3, "mpi", 2)
    assert load(folder / AWKWARD).alpha_ == 1e-4


@pytest.mark.parametrize(
    ("script", "number", "expected"),
    [
        ("mpi.sh", signal.SIGINT, 130),
        ("dask.sh", signal.SIGTERM, 1),
        pytest.param("mpi.sh", signal.SIGTERM, 1, marks=slow),
        pytest.param("mpi.sh", signal.SIGUSR1, 1, marks=slow),
        pytest.param("dask.sh", signal.SIGINT, 130, marks=slow),
        pytest.param("dask.sh", signal.SIGUSR1, 1, marks=slow),
    ],
)
def test_a_signal_saves_the_fit_and_leaves_nothing_behind(folder, script, number, expected):
    (scratch := folder / "tmp").mkdir()
    fit = LAUNCH / script, DATA, *ENDLESS, "--checkpoint", "saved"
    with started(*fit, folder=folder, TMPDIR=scratch) as job:
        job.await_progress()
        job.await_progress()
        assert script == "mpi.sh" or job.listening() == {"127.0.0.1"}
        os.killpg(job.pid, number)  # as a terminal does
        status, _, messages = job.finish()
    assert (status, "the same command resumes" in messages) == (expected, True)
    assert (folder / "saved/checkpoint.npz").exists()
    assert {file.name for file in scratch.iterdir()} <= {"dask-scratch-space"}


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [("# none\n", "names no host"), ("-oProxyCommand=x\n", "expected HOST"), ("a:0", "not 'a:0'")],
)
def test_a_bad_host_file_is_refused(tmp_path, lines, complaint):
    (hosts := tmp_path / "hosts").write_text(lines)
    status, _, messages = finished(LAUNCH / "dask.sh", "data.svm", DISTSPARSE_HOSTS=hosts)
    assert (status, complaint in messages) == (2, True)


def test_hosts_are_counted_in_the_forms_of_mpich_open_mpi_and_pbs(tmp_path):
    (hosts := tmp_path / "hosts").write_text("a:3\r\n\n  b  slots=4 # big\nc\nc")
    script = 'source "$0"; read_hosts; echo "$total" "${hosts[@]}"'
    variables = {"DISTSPARSE_HOSTS": hosts, "DISTSPARSE_PROCESSES": 2}
    assert (
        finished("bash", "-c", script, LAUNCH / "common.sh", **variables)[1] == "11 a:3 b:4 c:4\n"
    )


def certificate(file):
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "-"
    made = subprocess.run(
        ["openssl", "req", "-x509", "-subj", "/CN=test", *key], capture_output=True, check=True
    )
    file.write_bytes(made.stdout)
    return str(file)


def tls_settings(file):
    return {"distributed.comm.tls.ca-file": file, "distributed.comm.tls.client.cert": file}


def test_a_scheduler_is_reached_by_dasks_tls_settings_or_else_says_why_not(new_cluster, tmp_path):
    import dask
    from distributed import Security

    from distsparse.cli.scheduler import connect

    own, other = certificate(tmp_path / "own.pem"), certificate(tmp_path / "other.pem")
    security = Security(tls_ca_file=own, tls_scheduler_cert=own, tls_client_cert=own)
    required = {"distributed.comm.require-encryption": True}
    with (
        new_cluster(0, security=security, protocol="tls") as cluster,
        socket.socket() as deaf,
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
    ):
        deaf.bind(("127.0.0.1", 0))
        address = cluster.scheduler_address
        bare = address.removeprefix("tls://")
        for name, settings in (address, tls_settings(own)), (bare, tls_settings(own) | required):
            with dask.config.set(settings), connect(name) as client:
                assert client.scheduler.address == address
        for name, settings, complaint in [
            (address, {}, "needs certificates"),
            (address, tls_settings(str(tmp_path / "absent.pem")), "cannot be loaded"),
            (address, tls_settings(other), "accept these certificates"),
            (f"tcp://{bare}", {}, "need tls://"),
            (f"tcp://{bare}", tls_settings(own) | required, "use tls://"),
            (f"127.0.0.1:{deaf.getsockname()[1]}", {}, "Is it running there"),
        ]:
            with dask.config.set(settings), pytest.raises((OSError, ValueError), match=complaint):
                connect(name)


@slow
def test_dask_uses_the_certificates_in_a_configuration_file(folder):
    own = certificate(folder / "own.pem")
    roles = {role: {"cert": own} for role in ("scheduler", "worker", "client")}
    settings = {"distributed": {"comm": {"tls": {"ca-file": own, **roles}}}}
    (folder / "dask.json").write_text(json.dumps(settings))
    where = {"folder": folder, "DASK_CONFIG": folder / "dask.json"}
    with started(LAUNCH / "dask.sh", DATA, *ENDLESS, **where) as job:
        job.await_progress()
        [address] = {w for p in job.processes() for w in p.cmdline() if w.startswith("tls://")}
        doctor = BIN / "distsparse", "doctor", "--no-compile", "--scheduler", address
        assert finished(*doctor, **where)[0] == 0
        assert finished(*doctor, **{f"{TLS}CA_FILE": own, f"{TLS}CLIENT__CERT": own})[0] == 0
        assert finished(*doctor)[0] == 2
        job.terminate()
        assert job.finish()[0] == 1
