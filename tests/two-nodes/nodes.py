"""Two nodes, each with its own network, host name and processes, and a Slurm that spans them."""

import os
import subprocess

import psutil
from support import wait_until

ADDRESSES = {"head": "10.77.0.1", "node1": "10.77.0.11", "node2": "10.77.0.12"}
SLURM_CONF = """
ClusterName=lab
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/slurm-state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/linear
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=node[1-2] CPUs=2 State=UNKNOWN
PartitionName=all Nodes=ALL Default=YES State=UP
"""
THREE_HOURS_BEHIND = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec -= 3 * 3600;
    return result;
}
"""


def run(command):
    subprocess.run(command, shell=True, check=True)


def make_network(folder):
    """Sets up the head node and its bridge, inside the namespaces that scripts/cluster has made."""
    assert os.getppid() == 1, "Start these tests with scripts/cluster"
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()))
    run(f"mount --bind {folder}/hosts /etc/hosts && mount -t tmpfs none /sys/fs/cgroup && hostname head")
    run("ip link set lo up && ip link add lan address 02:00:00:00:00:01 type bridge && ip link set lan up")
    run(f"ip address add {ADDRESSES['head']}/24 dev lan")


def wrong_clock(lab):
    """Returns a library for LD_PRELOAD that sets the clock back by three hours."""
    library = lab.folder / "clock.so"
    if not library.exists():
        subprocess.run(
            ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=THREE_HOURS_BEHIND.encode(), check=True
        )
    return library


class Node:
    """A set of namespaces that stands in for one machine."""

    def __init__(self, lab, name):
        self.name, self._lab = name, lab
        namespaces = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        holder = lab.start([*namespaces, "sh", "-c", "while :; do sleep 1000; done"])
        self._init = wait_until(lambda: psutil.Process(holder.pid).children())[0]
        wait_until(lambda: self._init.name() == "sh")
        self._link = f"v{self._init.pid}"
        run(f"ip link add {self._link} master lan up type veth peer name eth0 netns {self._init.pid}")
        setup = f"hostname {name}; ip link set lo up; ip address add {ADDRESSES[name]}/24 dev eth0; ip link set eth0 up"
        assert lab.complete(self.inside(["sh", "-ec", setup])).returncode == 0
        run("ip neighbour flush all")

    def inside(self, command):
        entering = ["nsenter", "--target", str(self._init.pid), "--net", "--uts", "--pid", "--mount"]
        return [*entering, f"--wd={self._lab.folder}", *command]

    def processes(self, word):
        namespace = os.readlink(f"/proc/{self._init.pid}/ns/pid")
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if word in (process.info["cmdline"] or []) and os.readlink(f"/proc/{process.pid}/ns/pid") == namespace
        ]

    def lose_power(self):
        """Kills the node without closing its connections."""
        run(f"ip link set {self._link} down")
        self.kill_all()

    def unplug(self):
        """Removes the node's link, which an open connection would keep, so that the next node can have its address."""
        subprocess.run(["ip", "link", "delete", self._link], capture_output=True)

    def kill_all(self):
        self._init.kill()


def start_slurm(lab, nodes):
    folder = lab.folder
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder))
    # Of the two plugins, this one starts without touching a cgroup.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    lab.env["SLURM_CONF"] = str(folder / "slurm.conf")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(64))
    files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    with open(folder / "daemons.log", "ab") as log:
        options = [f"--{option}={folder}/munge.{name}" for option, name in files.items()]
        lab.start(["munged", "--foreground", "--force", *options], stdout=log, stderr=log)
        wait_until((folder / "munge.socket").exists, "munged")
        lab.start(["slurmctld", "-D"], stdout=log, stderr=log)
        for node in nodes:
            lab.start(node.inside(["slurmd", "-D", "-N", node.name]), stdout=log, stderr=log)
    wait_until(
        lambda: lab.complete(["sinfo", "--noheader", "--format=%D %t"], text=True).stdout == "2 idle\n",
        lambda: lab.read("daemons.log"),
    )
