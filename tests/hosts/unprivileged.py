"""Run a command as the sidecar's user, in new mount and network namespaces. Needs root.

Arguments: UID, the one writable folder, folders to show read-only, `--`, the command.
"""

import ctypes
import os
import sys
from pathlib import Path

READ_ONLY, REMOUNT, BIND = 1, 32, 4096
LIBC = ctypes.CDLL(None, use_errno=True)


def mount(source, target, kind=None, flags=0, options=None):
    if LIBC.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


def main():
    split = sys.argv.index("--")
    (uid, writable, *shown), command = sys.argv[1:split], sys.argv[split + 1 :]
    here = Path.cwd()
    os.umask(0o022)
    handles = {Path(each): os.open(each, os.O_PATH) for each in sorted({writable, *shown})}
    for folder, handle in handles.items():
        # Python or the checkout may be in a private home: cover that, and show only this of it.
        for parent in reversed(folder.parents):
            if parent.exists() and not parent.stat().st_mode & 1:
                mount("tmpfs", parent, b"tmpfs", 0, b"mode=755")
        folder.mkdir(parents=True, exist_ok=True)
        mount(f"/proc/self/fd/{handle}", folder, flags=BIND)
        if folder != Path(writable):
            mount("none", folder, flags=BIND | REMOUNT | READ_ONLY)
    os.chdir(here)
    os.setgroups([])
    os.setgid(int(uid))
    os.setuid(int(uid))
    os.execvp(command[0], command)


if __name__ == "__main__":
    main()
