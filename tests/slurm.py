"""A Slurm cluster of our own, on the hosts of `benchmarks/namespaces.py`."""

import os
import subprocess

from namespaces import output, wait_until

SETTINGS = """
ClusterName=test
SlurmctldHost={first}
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
TmpFS={folder}/spool-%n
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1000
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
NodeName={names} CPUs=2 Sockets=1 CoresPerSocket=2 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(hosts, folder):
    """Returns the variables that clients need. The daemons end with the hosts."""
    names = ",".join(host.name for host in hosts)
    settings = folder / "slurm.conf"
    settings.write_text(SETTINGS.format(folder=folder, first=hosts[0].name, names=names))
    # Nothing here uses cgroups, but slurmd would look for their mount to learn their version.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    variables = {"SLURM_CONF": str(settings)}

    def run(host, *command):
        subprocess.run(host.command(*command), env=os.environ | variables, check=True)

    run(hosts[0], "mungekey", f"--keyfile={folder}/key")
    files = [f"--{kind}-file={folder}/{kind}" for kind in ("key", "log", "pid", "seed")]
    run(hosts[0], "munged", "--force", f"--socket={folder}/munge", *files)
    run(hosts[0], "slurmctld")
    for host in hosts:
        (folder / f"spool-{host.name}").mkdir()
        run(host, "slurmd")
    states = hosts[0].command("env", f"SLURM_CONF={settings}", "sinfo", "-h", "-o", "%t")
    wait_until(lambda: output(*states).split() == ["idle"])
    return variables
