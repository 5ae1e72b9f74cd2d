"""Build a kustomization as kustomize would with us in it, and run nothing that it names."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from render import annotations, codes
from render.manifests.parse import parse
from render.manifests.resource import Json, Resource, to_base64, unbase64
from render.problems import Place, Problems, failure
from render.sources.kustomize.charts import FROM_HELM
from render.sources.kustomize.plugin import for_generator, generate, warn_of_unused_resources
from render.sources.kustomize.renames import (
    follow_added,
    keep_patchable,
    settle_references,
    without_namespace,
)
from render.sources.kustomize.safe_copy import SafeCopy
from render.sources.renderer import Config, RenderResult, SupportsRender, copies

# Reads the inputs that a generator's config lists.
ReadListed = Callable[[Config, SupportsRender], tuple[list[Resource], Problems]]


class Built(NamedTuple):
    """What a kustomization gives, with the objects that configure us set apart."""

    resources: list[Resource]
    configs: list[Config]  # the outermost first
    validators: list[Resource]
    originals: list[Resource]  # all that was rendered on the way, as it was before
    is_partial: bool  # without a render, it lacks our generators' objects or the edits after ours


def build(
    file: Path,
    renderer: SupportsRender,
    problems: Problems,
    read: ReadListed | None,
    *,
    chosen: Config | None,
    beside: Config | None,
) -> Built:
    """Build the kustomization in `file`. With no `read`, nothing is rendered on the way.

    `chosen` replaces the configs that the kustomization lists. `beside` is its folder's.
    """
    generators: list[Config] = []
    originals: list[Resource] = []
    keys = _KeyTokens(f"kustomize build {file.parent}", problems)

    def for_kustomize(specs: list[Resource], rendered: RenderResult) -> list[Resource]:
        keep_patchable(rendered.resources, without_namespace(specs))
        for each in specs:
            each.body["metadata"]["namespace"] = each.namespace or rendered.settings.namespace
        originals.extend(specs)
        problems.extend(rendered.problems)
        return keys.hide(rendered.resources)

    def run_generator(given: Config, kustomization: Json) -> list[Resource]:
        generators.append(given)
        if not read:
            return []
        its_own = for_generator(renderer, kustomization)
        specs, found = read(given, its_own)
        rendered = generate(given, kustomization, specs, found, its_own.render, chosen)
        return for_kustomize(specs, rendered)

    with tempfile.TemporaryDirectory(prefix="tls-render-") as temporary:
        copy = SafeCopy(Path(temporary).resolve(), renderer, problems, run_generator)
        resources = keys.read(copy.build(file))
        for given in copy.transformers if resources else ():
            warn_of_unused_resources(given.resource, problems)
        configs = [*copy.transformers, *generators]
        listed = {each.resource.place().file for each in configs}
        if beside and beside.resource.place().file not in listed:
            configs.append(beside)
            if resources and beside.resource["spec"]["helm"]:
                warn_of_unused_resources(beside.resource, problems)
        every = [each.resource for each in filter(None, [chosen, *configs])]
        settle_references(resources, every, copy.affixes, problems)
        if read and copy.afterwards:
            rendered = renderer.render(copies(resources), chosen or configs[0], problems)
            resources = keys.read(copy.finish(file, for_kustomize(resources, rendered)))
            follow_added(rendered.resources, resources, copy.affixes)
            settle_references(resources, [], copy.affixes, problems)
    is_partial = not read and bool(generators or copy.afterwards)
    return Built(resources, configs, copy.validators, originals, is_partial)


class _KeyTokens:
    """The tokens that stand for our keys, so that no key reaches the disk or kustomize."""

    # A whole number of base64 groups, so that every token starts alike.
    _PREFIX = "tls-render withholds "

    def __init__(self, name: str, problems: Problems) -> None:
        self._name, self._problems = name, problems
        self._values: dict[str, str] = {}

    def hide(self, resources: list[Resource]) -> list[Resource]:
        for secret in filter(annotations.is_our_secret, resources):
            for key, node in secret["data"].entries():
                if not unbase64(node.text).startswith(b"-----BEGIN CERTIFICATE-----"):
                    token = to_base64(f"{self._PREFIX}{len(self._values)}")
                    self._values[token], secret.body["data"][key] = node.value, token
        return resources

    def read(self, output: bytes) -> list[Resource]:
        resources = parse(output, self._name, self._problems, lines=False)
        for resource in resources:
            if FROM_HELM in resource.annotations:  # before 5.8, kustomize leaves it there
                resource.drop_annotation(FROM_HELM)
        astray = output.count(to_base64(self._PREFIX).encode()) if self._values else 0
        for secret in filter(annotations.is_our_secret, resources):
            for key, node in secret["data"].entries():
                if node.text in self._values:
                    secret.body["data"][key] = self._values[node.text]
                    astray -= 1
        if astray > 0:
            message = "a patch or replacement moves a private key out of its Secret"
            remedy = "Mount the Secret where the key is needed."
            raise failure(codes.KEY_EXPOSED, Place(self._name), message, remedy)
        return resources
