"""The little that a container takes from its image: a user, a home and a few variables."""

from dataclasses import dataclass

from .tools import TOOLS, WORKLOADS

# Feast's run-time argument checks take two thirds of each start, and no test is about them.
SKIP_TYPE_CHECKS = "import typeguard\ntypeguard.typechecked = lambda target: target\n"


@dataclass(frozen=True)
class Image:
    user: str
    uid: int
    gid: int
    home: str
    python_startup: str = ""
    closed_home: bool = False  # to all but the image's user and group; else any user owns it

    def variables(self):
        return {
            "HOME": self.home,
            "LANG": "C.UTF-8",
            "PATH": f"{WORKLOADS}/bin:{TOOLS}/programs/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            **({"PYTHONPATH": self.home} if self.python_startup else {}),
            "PYTHONUNBUFFERED": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            # Ray reports even that its reports are off. This port, in the pod, is closed.
            "RAY_USAGE_STATS_REPORT_URL": "http://localhost:9/",
        }

    def files(self):
        return {
            "/etc/passwd": "root:x:0:0::/root:/bin/sh\n"
            f"{self.user}:x:{self.uid}:{self.gid}::{self.home}:/bin/sh\n",
            "/etc/group": "root:x:0:\nusers:x:100:\n",
            "/etc/host.conf": "multi on\n",
            "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            # For resolvers that ignore nsswitch.conf: refused at once, inside the pod.
            "/etc/resolv.conf": "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n",
            f"{self.home}/sitecustomize.py": self.python_startup,
            # Without this file Ray asks cloud metadata services where it runs.
            f"{self.home}/ray_bootstrap_config.yaml": "{}\n",
        }


FEAST = Image("default", 1001, 0, "/opt/app-root/src", SKIP_TYPE_CHECKS)
RAY = Image("ray", 1000, 100, "/home/ray")


def image_for(pod):
    return RAY if "ray.io/is-ray-node" in pod.labels else FEAST
