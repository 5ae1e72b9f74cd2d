"""`client`: a folder with what a laptop needs to reach one FeatureStore or Ray cluster.

The input is rendered with one more pod, annotated as a client. The laptop gets what that pod does.
"""

import shlex
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from render import marks
from render.commands import naming
from render.inspect import feast, laptop
from render.inspect.catalog import Catalog
from render.manifests import pods
from render.manifests.resource import Resource
from render.outputs import files, terminal
from render.problems import Place, Problems, failure
from render.sources.inputs import read_paths
from render.sources.renderer import Renderer, copies


def run(
    name: str, paths: Sequence[Path], out: Path, config_file: Path | None, renderer: Renderer
) -> None:
    """Write the files for the resource `name` to `out`, which is empty or an earlier export."""
    inputs = read_paths(paths, config_file, renderer)
    given = inputs.config()
    inputs.problems.stop_on_error()
    found = [*inputs.resources, *filter(_is_target, inputs.originals)]
    specs = list(filterfalse(marks.is_rendered, found))
    if not inputs.originals and not any(map(_is_target, specs)) and len(specs) < len(found):
        message = "the input is already rendered, and does not say how its keys were derived"
        raise failure(Place(), message, "Name the folder or overlay that it was built from.")

    def render(*extra: Resource) -> Catalog:
        rendered = renderer.render([*copies(specs), *extra], given, Problems())
        return Catalog(rendered.resources, rendered.settings.namespace)

    plain = render()
    targets = {
        f"{each.kind}/{plain.namespace_of(each)}/{each.name}": each
        for each in filter(_is_target, specs)
    }
    target = targets[naming.choose(name, targets, "FeatureStore or Ray cluster")]
    bundle = laptop.kit_for(target, plain.namespace_of(target), render)
    _write(out, bundle.files)
    folder = shlex.quote(str(out))
    lines = [f"Wrote {', '.join(sorted(bundle.files.keys() - {'.gitignore'}))} to {out}."]
    if "connect.sh" in bundle.files:
        lines.append(f"  sh {folder}/connect.sh &")
    terminal.show("\n".join([*lines, f"  . {folder}/env.sh", *bundle.notes]))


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
    # A key from an earlier export must not travel with a folder that should hold none.
    files.update_folder(out, contents, private=contents, stale=laptop.FILE_NAMES - contents.keys())
