"""Build a kustomization as kustomize would with us in it, and run nothing that it names."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from render import marks
from render.hosts.host import Config, Host
from render.hosts.inputs import Inputs
from render.hosts.references import follow_added, settle_references
from render.hosts.stage import Stage
from render.manifests.parse import parse
from render.manifests.resource import Json, Resource, to_base64, unbase64
from render.pipeline import Rendered
from render.problems import Place, Problems, failure

_USE_TRANSFORMER = "List it under transformers, and its inputs under resources."


class Built(NamedTuple):
    resources: list[Resource]
    configs: list[Config]  # the outermost first
    validators: list[Resource]
    is_partial: bool  # without a render, it lacks our generators' objects or the edits after ours


def build(
    file: Path,
    host: Host,
    problems: Problems,
    *,
    renders: bool,
    chosen: Config | None = None,
    beside: Config | None = None,
) -> Built:
    """`chosen` replaces the configs that the kustomization lists. `beside` is its folder's."""
    generators: list[Config] = []
    keys = _Withheld(f"kustomize build {file.parent}", problems)

    def run_generator(given: Config, kustomization: Json) -> list[Resource]:
        generators.append(given)
        if not renders:
            return []
        rendered = generate(given, kustomization, host, chosen)
        problems.extend(rendered.problems)
        return keys.hide(rendered.resources)

    with tempfile.TemporaryDirectory(prefix="tls-render-") as temporary:
        stage = Stage(Path(temporary).resolve(), host.disk, problems, run_generator)
        resources = keys.read(stage.build(file))
        for given in stage.transformers if resources else ():
            warn_of_unused_resources(given.resource, problems)
        configs = [*stage.transformers, *generators]
        if beside and beside.resource.place().file not in {
            c.resource.place().file for c in configs
        }:
            configs.append(beside)
        every = [each.resource for each in filter(None, [chosen, *configs])]
        settle_references(resources, every, stage.affixes, problems)
        if renders and stage.afterwards:
            rendered = host.render(resources, chosen or configs[0], problems)
            problems.extend(rendered.problems)
            resources = keys.read(stage.finish(file, keys.hide(rendered.resources)))
            follow_added(rendered.resources, resources, stage.affixes)
            settle_references(resources, [], stage.affixes, problems)
    is_partial = not renders and bool(generators or stage.afterwards)
    return Built(resources, configs, stage.validators, is_partial)


def generate(
    given: Config, kustomization: Json, host: Host, chosen: Config | None = None
) -> Rendered:
    """A generator's output is renamed afterwards, so its names must already be final."""
    spec = given.resource["spec"]
    if not spec["resources"].value:
        raise failure(spec["resources"], "is needed in a generator", f"Add it. {_USE_TRANSFORMER}")
    for key in ("namePrefix", "nameSuffix"):
        if kustomization.get(key.lower()):
            message = f"is a generator, so {key} would rename what its certificates name"
            raise failure(given.resource, message, _USE_TRANSFORMER)
    inputs = Inputs(host, renders=False)
    inputs.add_listed(given)
    for file in inputs.partial:
        message = f"leads to {file}, which has a render of its own"
        remedy = "List that folder under resources in the kustomization."
        inputs.problems.error(spec["resources"], message, remedy)
    if namespace := str(kustomization.get("namespace") or ""):
        host = host._replace(overrides=host.overrides._replace(namespace=namespace))
        for resource in inputs.resources:
            resource.body["metadata"].pop("namespace", None)
    rendered = host.render(inputs.resources, chosen or given, inputs.problems)
    for resource in filter(marks.is_ours, rendered.resources if namespace else ()):
        if resource.namespace not in ("", namespace):
            message = f"is a generator, so kustomize would move {resource} to {namespace}"
            raise failure(given.resource, message, _USE_TRANSFORMER)
    return rendered


def warn_of_unused_resources(transformer: Resource, problems: Problems) -> None:
    if (listed := transformer["spec"]["resources"]).value:
        remedy = "Remove it, and list the inputs under resources in the kustomization."
        problems.warn(listed, "is not read, because this is a transformer", remedy)


class _Withheld:
    """Keeps our keys off the disk and out of kustomize, which sees a token for each."""

    # A whole number of base64 groups, so that every token starts alike.
    _PREFIX = "tls-render withholds "

    def __init__(self, source: str, problems: Problems) -> None:
        self._source, self._problems = source, problems
        self._values: dict[str, str] = {}

    def hide(self, resources: list[Resource]) -> list[Resource]:
        for secret in filter(marks.is_our_secret, resources):
            for key, node in secret["data"].entries():
                if not unbase64(node.text).startswith(b"-----BEGIN CERTIFICATE-----"):
                    token = to_base64(f"{self._PREFIX}{len(self._values)}")
                    self._values[token], secret.body["data"][key] = node.value, token
        return resources

    def read(self, output: bytes) -> list[Resource]:
        resources = parse(output, self._source, self._problems, lines=False)
        astray = output.count(to_base64(self._PREFIX).encode()) if self._values else 0
        for secret in filter(marks.is_our_secret, resources):
            for key, node in secret["data"].entries():
                if node.text in self._values:
                    secret.body["data"][key] = self._values[node.text]
                    astray -= 1
        if astray > 0:
            message = "a patch or replacement moves a private key out of its Secret"
            raise failure(Place(self._source), message, "Mount the Secret where the key is needed.")
        return resources
