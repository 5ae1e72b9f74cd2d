"""`spec.uses`: read the apps that an app calls."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from render import annotations, codes, config, pipeline
from render.config.reading import Overrides
from render.config.settings import Settings
from render.manifests.resource import Node, Resource
from render.problems import Failure, Problems, failure
from render.sources.files import Disk, config_file_in, one_of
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
            folder = _folder(entry, given, renderer.disk)
            if (real := renderer.disk.check(folder)) not in seen:
                seen.add(real)
                apps.append(_app(entry, folder, settings, renderer))
    return apps


def _folder(entry: Node, given: Config, disk: Disk) -> Path:
    """The folder that an entry of `uses` names. Raises unless it is an app that we may read."""
    folder = disk.shortened(given.base / entry.text, entry)
    if not os.path.isdir(folder):  # noqa: PTH112
        remedy = "Name the folder of another app, from that of this file."
        if disk.root:
            remedy += " If the Application has manifest-generate-paths, list it there too."
        raise failure(codes.WRONG_PATH, entry, f"{folder} is not a folder", remedy)
    if not one_of(config.FILE_NAMES, folder):
        remedy = "Name the folder that the other app is built from."
        raise failure(codes.WRONG_PATH, entry, f"{folder} has no {config.FILE_NAME}", remedy)
    return folder


def _app(entry: Node, folder: Path, caller: Settings, renderer: Renderer) -> UsedApp:
    its_own = renderer.seedless()._replace(
        disk=renderer.disk._replace(log=None), progress=iter, depth=renderer.depth + 1
    )
    try:
        written = read_config(config_file_in(folder), its_own.disk).resource["spec"]
        its_own = its_own._replace(overrides=_shared(renderer.overrides, caller.at, written))
        app = (_remembered if renderer.remembers else _rendered)(folder, its_own)
    except Failure as failed:
        errors = (each for each in failed.problems if each.severity == "error")
        header = failure(
            codes.USED_APP_FAILS,
            entry,
            f"the app in {folder} can't be read",
            "Mend that app first.",
        )
        raise Failure([*header.problems, *errors]) from None
    if (theirs := app.settings.issuer.trust_domain) != (ours := caller.issuer.trust_domain):
        message = f"the app in {folder} is of trust domain {theirs}, and this one of {ours}"
        remedy = "Name that app's folder for this environment, or give both one issuer.trustDomain."
        raise failure(codes.UNTRUSTED_CA, entry, message, remedy)
    return replace(app, at=entry)


def _rendered(folder: Path, renderer: Renderer) -> UsedApp:
    inputs = read_paths([folder], None, renderer)
    given, problems = inputs.config(), inputs.problems
    problems.stop_on_error()
    settings = renderer.settings(given)
    used = used_apps(given, settings, renderer, problems) if given else []
    specs = list(_specs(inputs))
    return pipeline.render_used(specs, settings, renderer.keys, renderer.today, problems, used)


_remembered: Callable[..., UsedApp] = lru_cache(maxsize=16)(_rendered)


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
