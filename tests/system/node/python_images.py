"""What the images with Python have beyond the base: a user, a home, variables and a few files."""

from dataclasses import dataclass

import certifi

# Each Python process runs this first. It spares work that no test is about.
_STARTUP = """
import gc, sys

gc.set_threshold(100_000)  # Most of a start is imports, which leave no garbage.
if "".join(sys.orig_argv[1:2]).endswith("/ray") and sys.orig_argv[2:3] != ["serve"]:
    sys.modules["ray.serve.scripts"] = None  # This subcommand takes half of the command's start.
"""
# Feast's run-time argument checks take two thirds of each start.
_SKIP_TYPE_CHECKS = "import typeguard\ntypeguard.typechecked = lambda target: target\n"
_VARIABLES = {
    "LANG": "C.UTF-8",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Ray reports even that its reports are off. This port, in the pod, is closed.
    "RAY_USAGE_STATS_REPORT_URL": "http://localhost:9/",
    # Ray starts no worker in advance, and looks at itself less often.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_raylet_report_resources_period_milliseconds": "500",
    "RAY_DASHBOARD_AGENT_CHECK_PARENT_INTERVAL_S": "5",
    "METRICS_RECORD_INTERVAL_S": "60",
    "REPORTER_UPDATE_INTERVAL_MS": "20000",
    # Ray is patient with its own parts, and does not lower their priority, on a busy machine.
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_worker_niceness": "0",
}


@dataclass(frozen=True)
class PythonImage:
    user: str
    uid: int
    gid: int
    home: str
    python_startup: str = ""

    def variables(self):
        return {"HOME": self.home, "PYTHONPATH": self.home, **_VARIABLES}

    def files(self):
        return {
            "/etc/passwd": "root:x:0:0::/root:/bin/sh\n"
            f"{self.user}:x:{self.uid}:{self.gid}::{self.home}:/bin/sh\n",
            "/etc/group": "root:x:0:\nusers:x:100:\n",
            "/etc/host.conf": "multi on\n",
            "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
            "/etc/ssl/certs/ca-certificates.crt": certifi.contents(),
            f"{self.home}/sitecustomize.py": _STARTUP + self.python_startup,
            # Without this file Ray asks cloud metadata services where it runs.
            f"{self.home}/ray_bootstrap_config.yaml": "{}\n",
        }


FEAST = PythonImage("default", 1001, 0, "/opt/app-root/src", _SKIP_TYPE_CHECKS)
RAY = PythonImage("ray", 1000, 100, "/home/ray")
