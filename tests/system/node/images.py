"""Stand-ins for the images that our output names, made here because the node can pull nothing.

Each is a small Debian with the published image's user, and only that image's programs on PATH.
"""

import hashlib
import io
import json
import platform
import tarfile
from dataclasses import dataclass, field, replace

import certifi

from render.config.settings import DEFAULT_FEAST_VERSION, Images
from tests.system.harness import manifests
from tests.system.harness.certs import self_signed
from tests.system.harness.tools import TOOLS, WORKLOADS

from . import python_images

_RENDERED = Images(f"quay.io/feastdev/feature-server:{DEFAULT_FEAST_VERSION}")
FEAST = _RENDERED.feast
RAY = "rayproject/ray:2.61.0"
PYTHON = manifests.IMAGE  # For the pods that stand around what is tested.
RAY_WITH_CLOSED_HOME = "tests.invalid/ray:closed"  # As in the published image.
PAUSE = "tests.invalid/pause:1"
RUNTIMES = "tests.invalid/runtimes:1"  # curl, Python, kubectl for Go, Node and Java
# No public server is in reach, so this CA stands among the public roots of `images.roots`.
PUBLIC_CA = self_signed("public-ca.example")
BASE_LAYER = TOOLS / "node-image/base.tar"

_PATH = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
_TRIPLET = f"{platform.machine()}-linux-gnu"
_ALPINE = {"/bin/sh": "/bin/busybox"}


@dataclass(frozen=True)
class Image:
    user: str = "0"
    command: tuple = ()
    variables: dict = field(default_factory=_PATH.copy)
    home: str = "/"
    files: dict = field(default_factory=dict)
    links: dict = field(default_factory=dict)
    home_access: dict = field(default_factory={"mode": 0o775}.copy)  # for any user of group 0


def _python(image):
    variables = image.variables() | {"PATH": f"{WORKLOADS}/bin:{_PATH['PATH']}"}
    return Image(str(image.uid), (), variables, image.home, image.files())


def _program(name):
    return {f"/usr/local/bin/{name}": f"{TOOLS}/programs/bin/{name}"}


def _runtimes():
    root, python = TOOLS / "callers", _python(python_images.FEAST)
    java = f"{root}/usr/lib/jvm/java-17-openjdk-{_ARCHITECTURE}/bin/java"
    variables = python.variables | {
        "JAVA_TOOL_OPTIONS": "-Dmine=by-image",
        "LD_LIBRARY_PATH": f"/usr/lib/{_TRIPLET}:{root}/usr/lib/{_TRIPLET}",
    }
    # Debian's packages look for their other files at these paths.
    links = {path: f"{root}{path}" for path in ("/etc/java-17-openjdk", "/usr/share/nodejs")}
    links |= {"/usr/local/bin/java": java, "/usr/local/bin/node": f"{root}/usr/bin/node"}
    return replace(python, variables=variables, links=links | _program("kubectl"))


# What the published image does before it runs its arguments.
_START_POSTGRES = """
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  initdb --no-sync -E UTF8 -U "$POSTGRES_USER" --pwfile <(echo "$POSTGRES_PASSWORD")
  echo "create database $POSTGRES_USER" | postgres --single postgres
  echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
fi
exec "$@"
"""


def _database(name, home, command=(), **variables):
    variables["PATH"] = f"{_PATH['PATH']}:{TOOLS}/workloads/bin"
    accounts = {"/etc/passwd": f"{name}:x:999:999::{home}:/bin/sh\n"}
    return Image("999", command, variables, home, accounts)


_BUSYBOX = {
    f"/usr/local/bin/{name}": "/bin/busybox" for name in ("awk", "base64", "grep", "ln", "sed")
}
IMAGES = {
    RUNTIMES: _runtimes(),
    _RENDERED.shell: Image(links=_ALPINE | _BUSYBOX),
    _RENDERED.roots: Image(
        files={"/etc/ssl/certs/ca-certificates.crt": certifi.contents() + PUBLIC_CA[0]},
        links=_ALPINE | _BUSYBOX,
    ),
    "postgres:18": _database(
        "postgres",
        "/var/lib/postgresql",
        ("bash", "-ec", _START_POSTGRES, "-"),
        PGDATA="/var/lib/postgresql/18/docker",
    ),
    "redis:8": _database("redis", "/data"),
    PAUSE: Image("65535", ("sleep", "infinity")),
    FEAST: _python(python_images.FEAST),
    RAY: _python(python_images.RAY),
    RAY_WITH_CLOSED_HOME: replace(
        _python(python_images.RAY), home_access={"mode": 0o750, "gid": 100}
    ),
    PYTHON: _python(python_images.FEAST),
    _RENDERED.grpcurl: Image("1000", ("grpcurl",), links=_ALPINE | _program("grpcurl")),
    _RENDERED.https_proxy: Image(
        links=_ALPINE | {"/usr/local/bin/nginx": f"{TOOLS}/programs/sbin/nginx"}
    ),
    _RENDERED.kubectl: Image(links=_program("kubectl")),
}


def archive():
    """Return all the images, in the format of `docker save`."""
    blobs = {}

    def add(data):
        digest = hashlib.sha256(data).hexdigest()
        blobs[digest] = data
        return digest

    base, manifest = add(BASE_LAYER.read_bytes()), []
    for name, image in IMAGES.items():
        layers = [base, add(_layer(image))]
        config = add(json.dumps(_config(image, layers)).encode())
        manifest.append({"RepoTags": [name], "Layers": layers, "Config": config})
    blobs["manifest.json"] = json.dumps(manifest).encode()
    return _tar((tarfile.TarInfo(name), data) for name, data in blobs.items())


def _config(image, layers):
    return {
        "os": "linux",
        "architecture": _ARCHITECTURE,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{each}" for each in layers]},
        "config": {
            "User": image.user,
            "Entrypoint": image.command,
            "Env": [f"{name}={value}" for name, value in image.variables.items()],
            "WorkingDir": image.home,
        },
    }


def _layer(image):
    def entry(path, data=b"", **fields):
        info = tarfile.TarInfo(path.lstrip("/"))
        for name, value in fields.items():
            setattr(info, name, value)
        return info, data

    entries = []
    if image.home != "/":
        owner = int(image.user)
        entries.append(entry(image.home, type=tarfile.DIRTYPE, uid=owner, **image.home_access))
    entries += [entry(path, text.encode()) for path, text in image.files.items()]
    entries += [entry(path, type=tarfile.SYMTYPE, linkname=to) for path, to in image.links.items()]
    return _tar(entries)


def _tar(entries):
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w") as tar:
        for info, data in entries:
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return output.getvalue()
