"""Whether the kustomization beside a config lists it, and the edits after which it does."""

import os
import shlex
from pathlib import Path

from render import codes, config
from render.manifests import reader
from render.manifests.editing import with_field, with_items
from render.manifests.parse import parse
from render.manifests.resource import Json, Resource
from render.outputs import files
from render.problems import Place, Problems, failure
from render.sources.files import KUSTOMIZATION_FILES, Disk, one_of
from render.sources.kustomize.safe_copy import is_guard, is_inline, read_kustomization, texts
from render.sources.renderer import is_config

_FUNCTION = "config.kubernetes.io/function"
_GUARD_FILE = "tls-render-guard.yaml"
_GUARD = f"""\
# Without --enable-exec, kustomize skips tls-render in silence and builds with no TLS.
# This needs an object that only tls-render makes, so that such a build fails.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: needs-enable-exec
replacements:
  - source: {{kind: {config.MARKER_KIND}}}
    targets:
      - select: {{kind: {config.MARKER_KIND}}}
"""


def reminder(config_file: Path) -> list[str]:
    """Return what to say if a kustomization beside the config would build without it."""
    file = one_of(KUSTOMIZATION_FILES, folder := config_file.parent)
    if not file or _lists(read_kustomization(file, Disk()), config_file):
        return []
    return [
        f"{file} does not list {config_file.name}, so `kustomize build` gives no TLS.",
        f"  To list it: {shlex.join(['tls-render', 'init', str(folder), '--kustomize'])}",
    ]


def changes(config_file: Path) -> dict[Path, bytes]:
    """Return the files to write, in order, for kustomize to run the config and then the guard."""
    if not (file := one_of(KUSTOMIZATION_FILES, folder := config_file.parent)):
        remedy = "Leave out --kustomize, or first run there: kustomize create --autodetect"
        raise failure(codes.WRONG_PATH, Place(str(folder)), "has no kustomization.yaml", remedy)
    body, found, added = read_kustomization(file, Disk()), dict[Path, bytes](), []
    if config_file.name in map(os.path.normpath, texts(body.get("resources"))):
        message = f"lists {config_file.name} under resources, where kustomize would not run it"
        raise failure(codes.WRONG_KUSTOMIZATION, Place(str(file)), message, "Remove it from there.")
    if not _lists(body, config_file):
        found |= _made_runnable(config_file)
        added.append(config_file.name)
    if not any(map(is_guard, plugins(body, folder, "transformers"))):
        found |= _guard(folder / _GUARD_FILE)
        added.append(_GUARD_FILE)

    def append(text: str) -> str:
        [written] = (document.value for document in reader.documents(text, str(file)))
        key = next((key for key in written if key.casefold() == "transformers"), "transformers")
        if type(items := written.get(key) or []) is not list:
            raise failure(codes.INVALID_FIELD, Place(str(file), field=key), "must be a list")
        return with_items(text, str(file), key, items, added)

    return found | {file: files.edited(file, append)} if added else {}


def _lists(body: Json, config_file: Path) -> bool:
    keys = "transformers", "generators"
    entries = (os.path.normpath(entry) for key in keys for entry in texts(body.get(key)))
    listed = (each for key in keys for each in plugins(body, config_file.parent, key))
    return config_file.name in entries or any(map(is_config, listed))


def plugins(body: Json, folder: Path, key: str) -> list[Resource]:
    """Return the plugins that the kustomization in `folder` lists under `key`, inline or not."""
    found = []
    for entry in texts(body.get(key)):
        if is_inline(entry):
            found += parse(entry.encode(), key, Problems())
        elif (folder / entry).is_file():
            found += _objects(folder / entry)
    return found


def _objects(file: Path) -> list[Resource]:
    return parse(Disk().read(file), str(file), Problems()) if file.exists() else []


def _made_runnable(config_file: Path) -> dict[Path, bytes]:
    if all(each.annotation(_FUNCTION) for each in filter(is_config, _objects(config_file))):
        return {}

    def annotate(text: str) -> str:
        path = "metadata", "annotations", _FUNCTION
        return with_field(text, str(config_file), config.KIND, path, "exec: {path: tls-render}")

    return {config_file: files.edited(config_file, annotate)}


def _guard(file: Path) -> dict[Path, bytes]:
    if not file.exists():
        return {file: _GUARD.encode()}
    if not any(map(is_guard, _objects(file))):
        raise failure(
            codes.CLASH,
            Place(str(file)),
            "has the name that init needs for its guard file",
            "Rename it.",
        )
    return {}
