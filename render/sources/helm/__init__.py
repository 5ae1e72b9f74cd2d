"""Run `helm template` on a copy of a chart, so that Helm reads and fetches nothing else."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from render import codes, programs
from render.manifests import reader
from render.manifests.parse import parse
from render.manifests.resource import Resource
from render.manifests.text import decode
from render.problems import Located, Place, Problems, failure
from render.sources.files import Disk, named_path
from render.sources.helm.chart import Chart, Files
from render.sources.helm.schemas import with_offline_schemas

_SOURCE = re.compile(rb"^---\n# Source: [^/\n]*/(.*)\n", re.MULTILINE)
# Only a chart that names one of these functions is worth a second run.
_MAY_VARY = re.compile(rb"\b(rand[A-Z]|gen[A-Z]|uuidv4|now\b|shuffle|bcrypt|htpasswd|encryptAES)")


class Values(NamedTuple):
    origin: str  # for messages
    yaml: bytes


class Release(NamedTuple):
    """What a chart is rendered for."""

    name: str
    namespace: str
    values: Sequence[Values] = ()  # each beats those before it
    apis: frozenset[str] = frozenset()
    kube_version: str = ""  # default: KUBE_VERSION, which Argo CD sets, or else Helm's own
    crds: bool = True
    hooks: bool = True
    tests: bool = False


def template(
    chart: Chart, release: Release, problems: Problems, *, confined: bool
) -> list[Resource]:
    """Return a release's objects. Problems with them name the template that each came from.

    Helm gets no cluster, plugin or URL, and if `confined` none of our environment.
    """
    with tempfile.TemporaryDirectory(prefix="tls-render-") as temporary:
        top = Path(temporary)
        _unpack(with_offline_schemas(chart, problems), top / "chart", Place(chart.origin))
        arguments, origins = _flags(release), {top / "chart": chart.origin}
        for number, values in enumerate(release.values):
            (file := top / f"values-{number}.yaml").write_bytes(values.yaml)
            origins[file] = values.origin
            arguments.append(f'--values="{file}"')  # Helm reads it as a line of CSV
        arguments += ["--", release.name, str(top / "chart")]

        def run() -> bytes:
            at = Place(chart.origin)
            return programs.helm_template(arguments, top / "home", origins, at, confined=confined)

        output = run()
        if _may_vary(chart) and run() != output:
            message = "gives other objects at each run, so every sync changes them"
            remedy = "Set the values that it makes up, such as passwords."
            problems.add(codes.UNSTABLE_CHART, Place(chart.origin), message, remedy)
    return _objects(output, chart, problems)


def read_values(base: Path, entry: str, disk: Disk, at: Located) -> Values:
    """Return the values file that `entry` names, relative to `base`, as UTF-8."""
    if "://" in entry:
        raise failure(codes.CONFINED, at, f"{entry} is remote", "Copy it into the repository.")
    path = named_path(base, entry)
    return Values(str(path), decode(disk.read(path, at), str(path)).encode())


def _unpack(files: Files, folder: Path, at: Place) -> None:
    for name, data in files.items():
        try:
            (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        except OSError as error:
            raise failure(codes.IO, at, f"can't unpack {name}: {error.strerror}") from None


def _flags(release: Release) -> list[str]:
    flags = [f"--namespace={release.namespace}"]
    flags += [f"--api-versions={api}" for api in sorted(release.apis)]
    if version := release.kube_version or os.environ.get("KUBE_VERSION"):
        flags.append(f"--kube-version={version}")
    switches = {
        "--include-crds": release.crds,
        "--no-hooks": not release.hooks,
        "--skip-tests": not release.tests,
    }
    return flags + [flag for flag, is_on in switches.items() if is_on]


def _may_vary(chart: Chart) -> bool:
    code = (data for name, data in chart.files.items() if name.startswith("templates/"))
    return any(map(_MAY_VARY.search, code)) or any(map(_may_vary, chart.dependencies))


def _objects(output: bytes, chart: Chart, problems: Problems) -> list[Resource]:
    parts = [b"", *_SOURCE.split(output)]  # a template's name, what it gave, and so on
    names = (os.path.normpath(f"{chart.origin}/{os.fsdecode(name)}") for name in parts[::2])
    return [
        resource
        for name, data in zip(names, parts[1::2], strict=True)
        for resource in parse(data, name, problems, lines=False, dialect=reader.HELM)
    ]
