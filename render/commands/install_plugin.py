"""`install-plugin`: the scripts by which `kubectl kustomize` starts us."""

import os
import shlex
import sys
from pathlib import Path

from render import config
from render.outputs import files, terminal


def run() -> None:
    """Write a script for each of our kinds into kustomize's plugin folder."""
    shared = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    home = Path(os.environ.get("KUSTOMIZE_PLUGIN_HOME") or Path(shared, "kustomize", "plugin"))
    # -P keeps the kustomization's folder, which is the working one, off the import path.
    script = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m render fn "$@"\n'
    installed = []
    for kind in (config.KIND, config.CHECK_KIND):
        file = home / config.API_VERSION / kind.lower() / kind
        installed.append(f"Installed {file}")
        file.parent.mkdir(parents=True, exist_ok=True)
        files.replace(file, os.fsencode(script), 0o755)
    terminal.show("\n".join(installed))
