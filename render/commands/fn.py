"""`fn`: one call from kustomize, as a generator, a transformer or a validator."""

from itertools import filterfalse
from pathlib import Path

from render import annotations, codes, config
from render.analysis import analyse_alone
from render.analysis.app import App
from render.apps import Renderer
from render.commands.rendering import reviewed
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import require
from render.outputs import secrets, terminal
from render.problems import Problems, failure
from render.reports import build
from render.sources.files import KUSTOMIZATION_FILES, one_of
from render.sources.inputs import read_config, read_listed
from render.sources.kustomize.plugin import (
    for_generator,
    generate,
    names_inputs,
    warn_of_unused_resources,
)
from render.sources.kustomize.renames import (
    follow_hashes,
    follow_renames,
    keep_patchable,
    without_namespace,
)
from render.sources.kustomize.safe_copy import LOCAL_CONFIG, read_kustomization
from render.sources.renderer import Config, is_config


def run(
    given: Resource | None,
    items: list[Resource],
    problems: Problems,
    renderer: Renderer,
    *,
    marked: bool,
) -> list[Resource]:
    """Return the new items, with the guard's marker if `marked`. A validator returns none."""
    earlier = [item for item in items if item.is_a(annotations.GROUP, config.MARKER_KIND)]
    given = given or next(filter(is_config, items), None)
    settings = config.digest(given) if given else ""
    ours = (config.KIND, config.CHECK_KIND, config.MARKER_KIND)
    items = [item for item in items if not item.is_a(annotations.GROUP, *ours)]
    # kustomize drops these at the end, so the other hosts never see them.
    local, items = list(filter(_is_local, items)), list(filterfalse(_is_local, items))
    follow_renames(items, given)

    if given and given.kind == config.CHECK_KIND:
        problems.stop_on_error()
        _refuse_as_transformer(given, renderer)
        require(config.CHECK, given.root)
        app = App("", renderer.today, items, renderer.overrides.namespace, _spec_here(renderer))
        terminal.report(build.validate(given, analyse_alone(app)).stop_on_error())
        return []
    if given and any(marker["settings"].value != settings for marker in earlier):
        problems.add(
            codes.CONFLICTING_CONFIGS,
            given,
            "differs from the configuration of a base",
            config.ONE_CONFIG,
        )
    # Nothing says whether we are a generator, except that a generator gets no items.
    layer = {} if items or problems.failed else _layer(renderer)
    if given and not items and (names_inputs(given) or layer.get("generators")):
        problems.stop_on_error()
        generator, renderer = Config(given, Path()), for_generator(renderer, layer)
        specs, found = read_listed(generator, renderer)
        rendered = generate(generator, layer, specs, found, renderer.render)
        had_none = without_namespace(specs)
    else:
        if given:
            warn_of_unused_resources(given, problems)
        had_none = without_namespace(items)
        rendered = renderer.render(items, Config(given, Path()) if given else None, problems)
    rendered = reviewed(rendered, renderer)
    result = [*secrets.written(rendered), *local]
    if marked:
        keep_patchable(result, had_none)
    follow_hashes(result)
    terminal.report(rendered.problems)
    return [*result, _marker(result, settings)] if marked else result


def _spec_here(renderer: Renderer) -> Node:
    """Return the spec of this folder's config, which kustomize doesn't hand to a validator."""
    file = one_of(config.FILE_NAMES, Path())
    return (read_config(file, renderer.disk).resource if file else Resource({}))["spec"]


def _is_local(resource: Resource) -> bool:
    return resource.annotation(LOCAL_CONFIG).value not in (None, "false")


def _layer(renderer: Renderer) -> Json:
    """Return the kustomization that lists us: kustomize starts us in its folder."""
    file = one_of(KUSTOMIZATION_FILES, Path())
    return read_kustomization(file, renderer.disk) if file else {}


def _refuse_as_transformer(validator: Resource, renderer: Renderer) -> None:
    """Fail if the validator is a transformer, whose empty output would delete every object."""
    from render.commands.listing import plugins  # slow to import, and only a validator needs it

    listed = plugins(_layer(renderer), Path(), "transformers")
    if any(each.is_a(annotations.GROUP, config.CHECK_KIND) for each in listed):
        raise failure(
            codes.WRONG_KUSTOMIZATION,
            validator,
            "can't be listed under transformers",
            "Move it to validators.",
        )


def _marker(resources: list[Resource], settings: str) -> Resource:
    """Return the object that the guard looks for. Each base may have one; kustomize drops them."""
    name = f"ran-{annotations.digest(*map(str, resources))}"
    metadata = {"name": name, "annotations": {LOCAL_CONFIG: "true"}}
    identity = {"apiVersion": config.API_VERSION, "kind": config.MARKER_KIND, "metadata": metadata}
    return Resource(identity | {"settings": settings})
