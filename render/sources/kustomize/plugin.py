"""The rules for us as a generator or transformer, whether kustomize starts us or we start it."""

from collections.abc import Callable
from typing import TypeVar

from render import annotations, codes
from render.manifests.resource import Json, Resource
from render.problems import Problems, failure
from render.sources.renderer import Config, RenderResult, SupportsRender, copies

_USE_TRANSFORMER = "List it under transformers, and its inputs under resources."
AnyRenderer = TypeVar("AnyRenderer", bound=SupportsRender)
Result = TypeVar("Result", bound=RenderResult)


def names_inputs(given: Resource) -> bool:
    """Return whether a config says what to read, as a generator must."""
    return bool(given["spec"]["resources"] or given["spec"]["helm"])


def for_generator(renderer: AnyRenderer, kustomization: Json) -> AnyRenderer:
    """Return the renderer for a generator, where the kustomization's namespace beats any other."""
    if namespace := str(kustomization.get("namespace") or ""):
        return renderer.in_namespace(namespace)
    return renderer


def generate(
    given: Config,
    kustomization: Json,
    specs: list[Resource],
    found: Problems,
    render: Callable[[list[Resource], Config, Problems], Result],
    chosen: Config | None = None,
) -> Result:
    """Render `specs` for the generator `given`. Fails if `kustomization` would then rename them."""
    spec = given.resource["spec"]
    if not spec["resources"].value and not spec["helm"]:
        raise failure(
            codes.MISSING_FIELD,
            spec["resources"],
            "is needed in a generator",
            f"Add it. {_USE_TRANSFORMER}",
        )
    for key in ("namePrefix", "nameSuffix"):
        if kustomization.get(key.lower()):
            message = f"is a generator, so {key} would rename what its certificates name"
            raise failure(codes.WRONG_KUSTOMIZATION, given.resource, message, _USE_TRANSFORMER)
    if namespace := str(kustomization.get("namespace") or ""):
        for resource in specs:
            resource.body["metadata"].pop("namespace", None)
    rendered = render(copies(specs), chosen or given, found)
    for resource in filter(annotations.is_ours, rendered.resources if namespace else ()):
        if resource.namespace not in ("", namespace):
            message = f"is a generator, so kustomize would move {resource} to {namespace}"
            raise failure(codes.WRONG_KUSTOMIZATION, given.resource, message, _USE_TRANSFORMER)
    return rendered


def warn_of_unused_resources(transformer: Resource, problems: Problems) -> None:
    """Warn if a transformer has `spec.resources` or `spec.helm`, which only a generator reads."""
    if chart := transformer["spec"]["helm"]:
        message = "is not read, because the kustomization is the input"
        remedy = "Remove it, and list the chart under helmCharts in the kustomization."
        problems.add(codes.NO_EFFECT, chart, message, remedy)
    if (listed := transformer["spec"]["resources"]).value:
        message = "is not read, because this is a transformer"
        remedy = "Remove it, and list the inputs under resources in the kustomization."
        problems.add(codes.FILE_NOT_READ, listed, message, remedy)
