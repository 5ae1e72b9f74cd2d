"""PID 1 of a played container: builds its root view, then waits until stdin closes.

Run as a script in new mount and PID namespaces, with a JSON plan as the first line of stdin.
When it ends, the kernel ends every other process of the container.
"""

import ctypes
import json
import os
import signal
import sys
from pathlib import Path

READ_ONLY, REMOUNT, BIND = 1, 32, 4096
SYSTEM_FOLDERS = ("usr", "etc", "bin", "sbin", "lib", "lib64")
DEVICES = ("null", "zero", "full", "random", "urandom", "tty")

libc = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind="", flags=0, options=""):
    source, target, kind, options = map(os.fsencode, (source, target, kind, options))
    if libc.mount(source, target, kind, ctypes.c_ulong(flags), options):
        error = ctypes.get_errno()
        raise OSError(error, os.strerror(error), os.fsdecode(target))


def mount_new(kind, target, flags=0, options=""):
    target.mkdir(parents=True, exist_ok=True)
    mount(kind, target, kind, flags, options)


def make_read_only(target):
    mount("", target, flags=REMOUNT | BIND | READ_ONLY)


def bind(descriptor, target):
    source = Path(f"/proc/self/fd/{descriptor}")
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir() if source.is_dir() else target.touch()
    mount(source, target, flags=BIND)


def enter_new_root(stage):
    """Overlays of the host's system folders on a tmpfs. Returns the mounts that form the root."""
    mount_new("tmpfs", stage)
    root = stage / "root"
    mount_new("tmpfs", root, options="mode=755")
    layers = [Path("/")]
    for name in SYSTEM_FOLDERS:
        host = Path("/", name)
        if host.is_symlink():
            (root / name).symlink_to(host.readlink())
        elif host.is_dir():
            upper, work = stage / f"{name}.upper", stage / f"{name}.work"
            upper.mkdir()
            work.mkdir()
            options = f"lowerdir={host},upperdir={upper},workdir={work}"
            mount_new("overlay", root / name, options=options)
            layers.append(host)
    mount_new("proc", root / "proc")
    mount_new("sysfs", root / "sys", READ_ONLY)
    mount_new("tmpfs", root / "dev", options="mode=755")
    mount_new("tmpfs", root / "dev/shm", options="mode=1777")
    # From here on no path, and no absolute link on the way to one, can lead to the host.
    os.chroot(root)
    os.chdir("/")
    return layers


def populate(plan):
    for name in ("/tmp", "/var/tmp"):
        Path(name).mkdir(parents=True)
        Path(name).chmod(0o1777)
    Path("/run").mkdir()
    Path("/var/run").symlink_to("/run")
    Path("/dev/fd").symlink_to("/proc/self/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        Path("/dev", name).symlink_to(f"/proc/self/fd/{number}")
    Path(plan["home"]).mkdir(0o750, parents=True)
    os.chown(plan["home"], *plan["home_owner"])
    for name, text in plan["files"].items():
        Path(name).unlink(missing_ok=True)
        Path(name).write_text(text)


def main():
    if os.getpid() != 1:
        sys.exit("this must run in namespaces of its own")
    plan = json.loads(sys.stdin.readline())
    os.umask(0o022)
    tools = Path(plan["tools"])
    devices = [(f"/dev/{name}", f"/dev/{name}", False) for name in DEVICES]
    # The tools keep their host path, since scripts name their interpreter by it.
    binds = [
        (Path(target), os.open(source, os.O_PATH), read_only)
        for source, target, read_only in [*devices, *plan["binds"], (tools, tools, True)]
    ]
    layers = enter_new_root(Path(plan["stage"]))
    populate(plan)
    for target, descriptor, _ in sorted(binds):  # Parents before what they contain.
        bind(descriptor, target)
    Path(plan["cwd"]).mkdir(parents=True, exist_ok=True)
    os.chdir(plan["cwd"])
    for target, descriptor, read_only in binds:
        os.close(descriptor)
        if read_only:
            make_read_only(target)
    if plan["read_only"]:
        for layer in layers:
            make_read_only(layer)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Reaps orphans.
    print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)  # The interpreter's own files are out of reach by now.


if __name__ == "__main__":
    main()
