"""Charts to render, and the real Helm 3 and Helm 4 with our post-renderer."""

import io
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.hosts.support import NOW, finished, write
from tests.support import SEED, config, run
from tests.system.harness.tools import TOOLS, need

CHART = Path(__file__).with_name("chart")


def chart(folder, files=None):
    """A copy of our chart, with more files."""
    need("helm")
    shutil.copytree(CHART, folder, dirs_exist_ok=True)
    return write(folder, files or {})


def metadata(name, *dependencies):
    return {"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": [*dependencies]}


def config_map(name, **data):
    """A template. Its data may hold actions."""
    lines = "".join(f"  {key}: {value}\n" for key, value in data.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{lines}"


def small(name, *dependencies):
    """The files of a chart that gives one ConfigMap, which has its name."""
    return {"Chart.yaml": metadata(name, *dependencies), "templates/it.yaml": config_map(name)}


def below(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def pack(folder, file):
    """Move a chart's folder into an archive."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, "w:gz") as archive:
        archive.add(folder, "chart")
    shutil.rmtree(folder)
    return file


def archive_of(file, members):
    """An archive of `members`, each bytes by its whole name."""
    with tarfile.open(file, "w:gz") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file


def app(repo, files=None, **helm):
    """`repo`/app, whose config names `repo`/chart."""
    spec = {"namespace": "ml", "helm": {"chart": "../chart"} | helm}
    return write(repo / "app", {"tls-render.yaml": config(**spec)} | (files or {}))


class Helm:
    """A user's Helm of one major version, after `install-plugin --helm`."""

    def __init__(self, home, major=4):
        self.major = major
        self.program = Path(need("helm")) if major == 4 else TOOLS / "helm3/bin/helm"
        if not self.program.exists():
            pytest.skip("needs Helm 3, which scripts/setup installs given micromamba")
        self.env = {f"HELM_{kind}_HOME": str(home) for kind in ("CACHE", "CONFIG", "DATA")}
        self.env |= {"PATH": f"{self.program.parent}{os.pathsep}{os.environ['PATH']}"}
        self.env |= NOW | {"TLS_RENDER_SEED": SEED, "KUBECONFIG": os.devnull}
        advice = run("install-plugin", "--helm", env=self.env).stdout
        self._name = advice.rpartition("--post-renderer ")[2].strip().strip("'")

    def flags(self, *arguments):
        """What makes Helm run us with `arguments`."""
        given = [f"--post-renderer-args={each}" for each in arguments]
        return ["--post-renderer", self._name, *given]

    def template(self, *arguments, code=0, **options):
        command = [self.program, "template", *arguments]
        return finished(command, code, env=os.environ | self.env, **options)
