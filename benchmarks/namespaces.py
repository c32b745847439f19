"""Hosts on one Linux machine that share its files but no memory, and reach each other by SSH.

Each has its own network stack, name, /dev/shm and sshd. Their network has no way out.
It takes root, iproute2 and openssh-server.
"""

import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# `ip netns exec` gives this a mount table of its own, so the machine's files stay as they are.
BOOT = """
hostname "$1"
mount -t tmpfs none /dev/shm
mount -t tmpfs none /run && mkdir /run/sshd
mount --bind "$2/names" /etc/hosts
mount --bind "$2/nsswitch.conf" /etc/nsswitch.conf
mount --bind "$2/ssh_config" /etc/ssh/ssh_config
exec /usr/sbin/sshd -D -f /dev/null -h "$2/key" -o "AuthorizedKeysFile $2/key.pub" \
    -o "StrictModes no" -o "PasswordAuthentication no" -o "PidFile $2/$1.pid"
"""


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.05)


def processes_in(namespace):
    return [int(word) for word in output("ip", "netns", "pids", namespace).split()]


@dataclass(frozen=True)
class Host:
    name: str
    namespace: str
    sshd: int

    def command(self, *words):
        """The command line that runs `words` on this host."""
        spaces = ["--net", "--uts", "--ipc", "--mount", "--wd=."]
        return ["nsenter", f"--target={self.sshd}", *spaces, *map(str, words)]

    def bytes_sent(self):
        [link] = json.loads(
            output("ip", "-n", self.namespace, "-json", "-stats", "link", "show", "eth0")
        )
        return link["stats64"]["tx"]["bytes"]


@contextmanager
def network_namespace(name):
    namespace = f"distsparse-{os.getpid()}-{name}"
    output("ip", "netns", "add", namespace)
    try:
        yield namespace
    finally:
        for process in processes_in(namespace):
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        output("ip", "netns", "delete", namespace)


def configure(namespace, *commands):
    for command in commands:
        output("ip", "-n", namespace, *command.split())


def write_settings(folder, addresses):
    output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    (folder / "known_hosts").write_text("* " + (folder / "key.pub").read_text())
    (folder / "ssh_config").write_text(
        f"IdentityFile {folder}/key\nGlobalKnownHostsFile {folder}/known_hosts\n"
    )
    (folder / "nsswitch.conf").write_text("hosts: files\n")
    names = {"localhost": "127.0.0.1", **addresses}
    (folder / "names").write_text("".join(f"{names[name]} {name}\n" for name in names))


@contextmanager
def hosts(count):
    """Hosts named node1, node2 and so on. They go with all their processes when the block ends."""
    addresses = {f"node{number}": f"10.77.0.{number}" for number in range(1, count + 1)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_settings(folder, addresses)
        switch = stack.enter_context(network_namespace("switch"))
        configure(switch, "link add switch up type bridge")
        made = []
        for name, address in addresses.items():
            own = stack.enter_context(network_namespace(name))
            configure(switch, f"link add {name} up master switch type veth peer eth0 netns {own}")
            configure(
                own, f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"
            )
            apart = ["ip", "netns", "exec", own, "unshare", "--uts", "--ipc"]
            sshd = stack.enter_context(
                subprocess.Popen([*apart, "sh", "-ec", BOOT, "sh", name, folder])
            )
            stack.callback(sshd.kill)
            wait_until((folder / f"{name}.pid").exists)
            made.append(Host(name, own, sshd.pid))
        yield made
