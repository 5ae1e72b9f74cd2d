"""`client`: a folder with what a laptop needs to reach one server."""

import shlex
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from render import annotations, codes
from render.analysis.app import App
from render.apps import Renderer
from render.commands import export, naming
from render.manifests.resource import Resource
from render.outputs import files, terminal
from render.problems import Failure, Place, Problems, failure
from render.sources.inputs import read_paths
from render.sources.renderer import copies
from render.workloads.client_bundle import HEADER, ClientBundle


def run(
    name: str, paths: Sequence[Path], out: Path, config_file: Path | None, renderer: Renderer
) -> None:
    """Write the files for the resource `name` to `out`, which is empty or an earlier export."""
    try:
        bundle = _bundle(name, paths, config_file, renderer)
    except Failure as failed:
        if not any(each.code in (codes.WRONG_SEED, codes.WRONG_CA) for each in failed.problems):
            raise
        # The seed gives every server's key, so who needs only CAs should not need the seed.
        bundle = _bundle(name, paths, config_file, renderer.seedless())
        if bundle.needs_seed:
            raise
        bundle.fetch_derived()
        bundle.notes.append(
            "This app's seed or CA is not here, so connect.sh gets the CAs from the cluster."
        )
    _write(out, bundle.files, bundle.supplied)
    folder = shlex.quote(str(out))
    lines = [f"Wrote {', '.join(sorted(bundle.files.keys() - {'.gitignore'}))} to {out}."]
    if "connect.sh" in bundle.files:
        lines.append(f"  sh {folder}/connect.sh &")
    terminal.announce("\n".join([*lines, f"  . {folder}/env.sh", *bundle.notes]))


def _bundle(
    name: str, paths: Sequence[Path], config_file: Path | None, renderer: Renderer
) -> ClientBundle:
    inputs = read_paths(paths, config_file, renderer)
    given = inputs.config()
    inputs.problems.stop_on_error()
    found = [*inputs.resources, *filter(export.can_export, inputs.originals)]
    specs = list(filterfalse(annotations.is_rendered, found))
    if not inputs.originals and not any(map(export.can_export, specs)) and len(specs) < len(found):
        message = "the input is already rendered, and does not say how its keys were derived"
        raise failure(
            codes.STALE_OUTPUT,
            Place(),
            message,
            "Name the folder or overlay that it was built from.",
        )

    def render(*extra: Resource) -> App:
        return App.of(renderer.render([*copies(specs), *extra], given, Problems()), renderer.today)

    plain = render().catalog.index
    targets = {plain.id_of(each): each for each in filter(export.can_export, specs)}
    target = targets[naming.choose(name, targets, export.target_titles())]
    return export.export(target, plain.namespace_of(target), render)


def _write(out: Path, contents: dict[str, bytes], supplied: set[str]) -> None:
    if out.exists() and not out.is_dir():
        raise failure(codes.WRONG_PATH, Place(str(out)), "is not a folder")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    with files.locked(out):
        script = out / "env.sh"
        is_ours = script.is_file() and script.read_bytes().startswith(HEADER.encode())
        if not is_ours and not all(map(_is_left_by_a_kill, out.iterdir())):
            raise failure(
                codes.WRONG_PATH,
                Place(str(out)),
                "holds other files",
                "Choose a new or empty folder.",
            )
        # Whenever we are killed, the folder is known as ours, and Git ignores any key in it.
        contents = {name: contents[name] for name in (script.name, ".gitignore", *contents)}
        # A key from an earlier export must not travel with a folder that should hold none.
        stale = export.file_names() - contents.keys() - supplied
        files.update_folder(out, contents, private=contents, stale=stale)


def _is_left_by_a_kill(path: Path) -> bool:
    return path.name == files.PARTIAL and path.is_dir() and not path.is_symlink()
