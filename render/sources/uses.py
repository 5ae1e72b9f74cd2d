"""`spec.uses`: read the apps that an app calls."""

import os
from collections.abc import Iterator
from pathlib import Path

from render import annotations, config, pipeline
from render.config.reading import Overrides
from render.config.settings import Settings
from render.manifests.resource import Node, Resource
from render.problems import Failure, Problems, failure
from render.sources.files import Disk, one_of
from render.sources.inputs import Inputs, read_config, read_paths
from render.sources.renderer import Config, Renderer
from render.used import UsedApp

# A client needs its store, and that store the one with its registry, which needs no other.
# Reading no further also ends every cycle.
DEPTH = 2


def used_apps(
    given: Config, settings: Settings, renderer: Renderer, problems: Problems
) -> list[UsedApp]:
    """Render each app that `given` uses. One that can't be read is an error in `problems`."""
    apps, seen = [], {renderer.disk.check(given.base)}
    for entry in settings.at["uses"] if renderer.depth < DEPTH else ():
        with problems.collect():
            folder = folder_of(entry, given, renderer.disk)
            if (real := renderer.disk.check(folder)) not in seen:
                seen.add(real)
                apps.append(_app(entry, folder, settings, renderer))
    return apps


def folder_of(entry: Node, given: Config, disk: Disk) -> Path:
    """The folder that an entry of `uses` names. Raises unless it is an app that we may read."""
    real = disk.check(given.base / entry.text, entry)
    # Messages show the short path, unless a link makes it lead elsewhere.
    short = Path(os.path.normpath(given.base / entry.text))
    folder = short if disk.check(short, entry) == real else real
    if not os.path.isdir(real):  # noqa: PTH112
        remedy = "Name the folder of another app, from that of this file."
        if disk.root:
            remedy += " If the Application has manifest-generate-paths, list it there too."
        raise failure(entry, f"{folder} is not a folder", remedy)
    if not one_of(config.FILE_NAMES, folder):
        remedy = "Name the folder that the other app is built from."
        raise failure(entry, f"{folder} has no {config.FILE_NAME}", remedy)
    return folder


def _app(entry: Node, folder: Path, caller: Settings, renderer: Renderer) -> UsedApp:
    try:
        written = read_config(one_of(config.FILE_NAMES, folder) or folder, renderer.disk)
        its_own = renderer.seedless()._replace(
            overrides=_shared(renderer.overrides, caller.at, written.resource["spec"]),
            progress=iter,
            depth=renderer.depth + 1,
        )
        inputs = read_paths([folder], None, its_own)
        given, problems = inputs.config() or written, inputs.problems
        problems.stop_on_error()
        settings = its_own.settings(given)
    except Failure as failed:
        errors = (each for each in failed.problems if each.severity == "error")
        header = failure(entry, f"the app in {folder} can't be read", "Mend that app first.")
        raise Failure([*header.problems, *errors]) from None
    if (theirs := settings.issuer.trust_domain) != (ours := caller.issuer.trust_domain):
        message = f"the app in {folder} is of trust domain {theirs}, and this one of {ours}"
        remedy = "Name that app's folder for this environment, or give both one issuer.trustDomain."
        raise failure(entry, message, remedy, code="untrusted-ca")
    used = used_apps(given, settings, its_own, Problems())
    specs = list(_specs(inputs))
    return pipeline.render_used(entry, specs, settings, its_own.keys, its_own.today, used)


def _shared(overrides: Overrides, ours: Node, theirs: Node) -> Overrides:
    """What the host knows holds for both apps, but not a namespace or what only one has chosen."""

    def unless_chosen(key: str, value: str | None) -> str | None:
        return value if theirs["issuer"][key].text in ("", ours["issuer"][key].text) else None

    return overrides._replace(
        namespace=None,
        destination=None,
        issuer=unless_chosen("type", overrides.issuer),
        trust_domain=unless_chosen("trustDomain", overrides.trust_domain),
    )


def _specs(inputs: Inputs) -> Iterator[Resource]:
    """Its resources as they were before a kustomization rendered any on the way."""
    yield from inputs.originals
    seen = {(each.group, each.kind, each.name) for each in inputs.originals}
    for each in inputs.resources:
        is_result = annotations.is_rendered(each) or (each.group, each.kind, each.name) in seen
        if not (seen and is_result):
            yield each
