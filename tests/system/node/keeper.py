"""Makes the node's cgroup and namespaces, and removes them when stdin closes.

It runs as a script, in a process of its own, so that it also cleans up after tests that were
killed. Once the node stands, it prints the process id of the node's init, and the cgroup.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

CGROUP_PREFIX = "tls-render-node-"
# No user of this machine has these ids, so the node's root has no rights outside the node.
ROOT = 1_900_000_000
OPENSHIFT_IDS = 1_000_680_000
ID_MAP = f"0 {ROOT} 65536\n{OPENSHIFT_IDS} {ROOT + 65536} 10000\n"
NAMESPACES = ("--mount", "--net", "--pid", "--uts", "--ipc", "--cgroup")

# All that the node writes is in memory, and goes with its mount namespace. The tools come in as
# the working folder, because the node's root may have no right to walk the path to them.
INIT = """
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/tools /run/node
mount --no-mtab --no-canonicalize --bind . /run/tools
cd /
for folder in /tmp /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
echo ready
cat >/dev/null
"""


def in_cgroup(cgroup, *command):
    """Return a command line that joins the cgroup, and then becomes the command."""
    return ["/bin/sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup), *command]


def own_cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    trees = [folder for _, folder, kind, *_ in mounts if kind == "cgroup2"]
    if not trees:
        raise OSError("no cgroup v2 tree is mounted")
    return Path(trees[0] + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())


def remove(cgroup):
    for folder, _, _ in os.walk(cgroup, topdown=False):
        Path(folder).rmdir()


@contextmanager
def child_cgroup():
    parent = own_cgroup()
    for old in parent.glob(f"{CGROUP_PREFIX}*"):
        # A keeper that got SIGKILL leaves an empty cgroup. The kernel removes no other kind.
        if not Path("/proc", old.name.removeprefix(CGROUP_PREFIX)).exists():
            with suppress(OSError):
                remove(old)
    cgroup = parent / f"{CGROUP_PREFIX}{os.getpid()}"
    cgroup.mkdir()
    try:
        for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
            os.chown(cgroup / name, ROOT, ROOT)
        yield cgroup
    finally:
        while "populated 1" in (cgroup / "cgroup.events").read_text():
            (cgroup / "cgroup.kill").write_text("1")
            time.sleep(0.05)
        remove(cgroup)


def start(command, **options):
    """Return the command's process once it has printed that it is ready."""
    process = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
    if process.stdout.readline() != b"ready\n":
        raise OSError(f"making the namespaces ended with status {process.wait()}")
    return process


def start_init(cgroup):
    hold = ["unshare", "--user", "sh", "-c", "echo ready; cat"]
    with start(hold, stdin=subprocess.PIPE) as holder:
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(ID_MAP)
        join = "nsenter", f"--target={holder.pid}", "--user"
        split = "unshare", *NAMESPACES, "--mount-proc", "--kill-child"
        return start(in_cgroup(cgroup, *join, *split, "bash", "-ec", INIT))


def main():
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    with child_cgroup() as cgroup:
        parent = start_init(cgroup)
        init = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().strip()
        print(init, cgroup, flush=True)
        parent.wait()


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
