"""`install-plugin`: the scripts by which `kubectl kustomize` or Helm starts us."""

import os
import shlex
import sys
from importlib.metadata import version
from pathlib import Path

from render import config, programs
from render.commands.post_render import NAME
from render.manifests import writer
from render.outputs import files, terminal


def run(helm: bool) -> None:
    """Write our scripts into kustomize's plugin folder, or with `helm` into Helm's."""
    terminal.show("\n".join(_for_helm() if helm else _for_kustomize()))


def _for_kustomize() -> list[str]:
    shared = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    home = Path(os.environ.get("KUSTOMIZE_PLUGIN_HOME") or Path(shared, "kustomize", "plugin"))
    return [
        _install(home / config.API_VERSION / kind.lower() / kind, _script("render fn"), 0o755)
        for kind in (config.KIND, config.CHECK_KIND)
    ]


def _for_helm() -> list[str]:
    home = programs.ask_helm("env", "HELM_PLUGINS").split(os.pathsep)[0]
    is_helm_3 = programs.ask_helm("version", "--short").startswith("v3.")
    script = Path(home, NAME, "post-renderer").absolute()
    lines = [_install(script, _script("render.hosts.helm"), 0o755)]
    if not is_helm_3:  # which can't read this file, and would then load no plugin at all
        plugin = {
            "apiVersion": "v1",
            "name": NAME,
            "version": version("tls-render"),
            "type": "postrenderer/v1",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": f"$HELM_PLUGIN_DIR/{script.name}"}]},
        }
        lines.append(_install(script.with_name("plugin.yaml"), writer.dump(plugin), 0o644))
    name = shlex.quote(str(script)) if is_helm_3 else NAME
    return [*lines, f"Give every helm install and upgrade: --post-renderer {name}"]


def _script(module: str) -> str:
    # -P keeps the working folder, which is the repository's, off the import path.
    return f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m {module} "$@"\n'


def _install(file: Path, text: str, mode: int) -> str:
    file.parent.mkdir(parents=True, exist_ok=True)
    files.replace(file, os.fsencode(text), mode)
    return f"Installed {file}"
