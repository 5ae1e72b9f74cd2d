"""`client`: a folder with what a laptop needs to reach one FeatureStore or Ray cluster.

The input is rendered with one more pod, annotated as a client. The laptop gets what that pod does.
"""

import shlex
import tempfile
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from render import marks
from render.hosts import files, naming
from render.hosts.host import Host
from render.hosts.inputs import read_paths
from render.inspect import feast, laptop
from render.inspect.catalog import Catalog
from render.manifests import pods
from render.manifests.resource import Resource, clone
from render.problems import Place, Problems, failure


def export(
    name: str, paths: Sequence[Path], config_file: Path | None, out: Path, host: Host
) -> str:
    # Reading a kustomization renders it, if we are its generator or another transformer follows.
    originals: list[Resource] = []
    inputs = read_paths(paths, config_file, host._replace(originals=originals))
    given = inputs.config()
    inputs.problems.stop_on_error()
    found = [*inputs.resources, *filter(_is_target, originals)]
    specs = list(filterfalse(marks.is_rendered, found))
    if not originals and not any(map(_is_target, specs)) and len(specs) < len(found):
        message = "the input is already rendered, and does not say how its keys were derived"
        raise failure(Place(), message, "Name the folder or overlay that it was built from.")

    def render(*extra: Resource) -> Catalog:
        copies = [Resource(clone(each.body), each.origin) for each in specs]
        rendered = host.render([*copies, *extra], given, Problems())
        return Catalog(rendered.resources, rendered.settings.namespace)

    plain = render()
    targets = {
        f"{each.kind}/{plain.namespace_of(each)}/{each.name}": each
        for each in filter(_is_target, specs)
    }
    target = targets[naming.choose(name, targets, "FeatureStore or Ray cluster")]
    kit = laptop.kit_for(target, plain.namespace_of(target), render)
    _write(out, kit.files)
    folder = shlex.quote(str(out))
    lines = [f"Wrote {', '.join(sorted(kit.files.keys() - {'.gitignore'}))} to {out}."]
    lines += [f"  sh {folder}/connect.sh &"] * ("connect.sh" in kit.files)
    return "\n".join([*lines, f"  . {folder}/env.sh", *kit.notes])


def _is_target(each: Resource) -> bool:
    serves = pods.ray_groups(each) if pods.is_ray(each) else each.is_a(feast.GROUP, feast.KIND)
    return bool(serves and each.name) and not marks.is_skipped(each)


def _write(out: Path, contents: dict[str, bytes]) -> None:
    if out.exists() and not out.is_dir():
        raise failure(Place(str(out)), "is not a folder")
    script = out / "env.sh"
    is_ours = script.is_file() and script.read_bytes().startswith(laptop.HEADER.encode())
    if out.exists() and any(out.iterdir()) and not is_ours:
        raise failure(Place(str(out)), "holds other files", "Choose a new or empty folder.")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Everything is written before anything is replaced, so a full disk changes nothing.
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as staging:
        for name, data in contents.items():
            files.create(Path(staging, name), data, 0o600)
        for name in contents:
            Path(staging, name).replace(out / name)
    # Or a key from an earlier export would travel with a folder that should hold none.
    for name in laptop.FILE_NAMES - contents.keys():
        (out / name).unlink(missing_ok=True)
