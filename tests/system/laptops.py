"""A pod that stands for a person's machine: it has only what `tls-render client` exports."""

import io
import tarfile

from tests.support import run
from tests.system.harness.manifests import administrator, pod
from tests.system.harness.tools import need

# The folder is not where it was written, and its name has a space.
KIT = "/tmp/my kit"
CONNECT = f"""
PATH=$(dirname "$0"):$PATH sh "{KIT}/connect.sh" >/tmp/log 2>&1 &
wanted=$(grep -c port-forward "{KIT}/connect.sh")
until [ "$(grep -c 'Forwarding from 127' /tmp/log)" = "$wanted" ]; do sleep 0.2; done
"""


def laptop(node, name, folder, seed):
    """Return a pod with the folder for `demo`, and the variables that env.sh gives its shell."""
    run("client", "demo", folder, "--out", folder.parent / name, seed=seed)
    with tarfile.open(mode="w", fileobj=(archive := io.BytesIO())) as tar:
        tar.add(folder.parent / name, KIT)
    node.apply(administrator("person", "home"), "home")
    manifest = pod(name, namespace="home", spec={"serviceAccountName": "person"})
    started = node.start(manifest).wait_ready()
    started.exec("main", ["busybox", "tar", "-xoC", "/"], stdin=archive.getvalue(), check=True)
    shell = started.exec("main", ["bash", "-c", f'. "{KIT}/env.sh" && env -0'], check=True)
    return started, dict(line.split("=", 1) for line in shell.stdout.split("\0") if line)


def connect(laptop):
    """Run the folder's connect.sh with the real kubectl, and return once its ports are open."""
    laptop.exec("main", ["sh", "-c", CONNECT, need("kubectl")], check=True)
