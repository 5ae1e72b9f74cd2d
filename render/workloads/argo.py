"""Argo's Workflow, WorkflowTemplate and CronWorkflow, in which each leaf template makes a pod.

All that a pod needs goes into its template, since templateRef takes nothing else from a
WorkflowTemplate: not its `volumes`, its `podMetadata` or its `templateDefaults`.
"""

import re
from collections.abc import Iterator

from render import annotations, codes
from render.connections import unlisted
from render.connections.catalog import Catalog, Container
from render.context import Context
from render.manifests.inheriting import Merged
from render.manifests.pods import CONTAINER, METADATA_FIELDS, MOUNTS, POD_FIELDS, Pod
from render.manifests.references import CONTAINER as CONTAINER_REFERENCES
from render.manifests.references import POD_SPEC, VOLUME, under
from render.manifests.resource import Node, Resource
from render.manifests.shapes import list_of, partial, require
from render.problems import Problems
from render.workloads.changes import NEXT_RUN, Changes, Effect
from render.workloads.protocol import Workload

_GROUP, _TEMPLATE, _CLUSTER_TEMPLATE = "argoproj.io", "WorkflowTemplate", "ClusterWorkflowTemplate"
_SPECS = {"Workflow": "spec", _TEMPLATE: "spec", "CronWorkflow": "spec/workflowSpec"}
_CONTAINER_KEYS = ("env", "envFrom", "volumeMounts", "image", "command", "args", "securityContext")
_POD_KEYS = (
    *("volumes", "hostAliases", "hostNetwork", "nodeSelector"),
    *("securityContext", "serviceAccountName"),
)
_SHAPE = partial(
    POD_FIELDS
    | {
        "metadata": partial(METADATA_FIELDS),
        "container": CONTAINER,
        "script": CONTAINER,
        "containerSet": partial(
            {"containers": list_of(CONTAINER), "volumeMounts": MOUNTS}, "containers"
        ),
        "sidecars": list_of(CONTAINER),
    }
)
_IN_TEMPLATE = under("volumes", VOLUME) | under(
    "container script containerSet/containers sidecars initContainers", CONTAINER_REFERENCES
)
_HAS_IMAGE = re.compile(r"""\bimage["']?:""")  # a manifest with parameters need not be YAML yet
_TEMPLATE_PATHS = "templates templates/steps/inline templates/dag/tasks/inline templateDefaults"


class _TemplatePod(Pod):
    """The pod of one template, with what the workflow's own fields add to it."""

    def __init__(self, template: Node, workflow: Node, never: tuple[str, ...]) -> None:
        self._own, self._workflow = template, workflow
        self._defaults = workflow["templateDefaults"]
        merged = Merged(template, dict.fromkeys(_POD_KEYS, (self._defaults, workflow)))
        # Each run reads its Secrets anew. A hash would only fail the running workflows of a
        # controller with `templateReferencing: Secure`.
        super().__init__(merged, is_immutable=True, never_labels=never)
        self.spec = merged

    @property
    def metadata(self) -> list[Node]:
        return [self._own["metadata"], self._defaults["metadata"], self._workflow["podMetadata"]]

    @property
    def init_containers(self) -> list[Node]:
        return self._helpers("initContainers")

    @property
    def containers(self) -> list[Node]:
        return [*self._mains(self._own), *self._helpers("sidecars")]

    @property
    def all_containers(self) -> list[Node]:
        """The main containers come first, so that those which mirror their mounts get no second."""
        return [*self.containers, *self.init_containers]

    def has_defaults(self, container: Node) -> bool:
        return any(each["podSpecPatch"] for each in (self._own, self._defaults, self._workflow))

    def make_editable(self) -> None:
        require(_SHAPE, self._own)

    def _mains(self, template: Node) -> list[Node]:
        if group := template["containerSet"]:
            shared = {"volumeMounts": (group, self._defaults["containerSet"])}
            return [Merged(each, shared) for each in group["containers"]]
        key = "container" if template["container"] else "script"
        return [Merged(template[key], dict.fromkeys(_CONTAINER_KEYS, (self._defaults[key],)))]

    def _mirrored(self) -> list[Node]:
        """Return the container whose mounts `mirrorVolumeMounts` copies, if there is one."""
        mains = self._mains(self._own)
        return [each for each in mains if each.name == "main" or not self._own["containerSet"]]

    def _helpers(self, key: str) -> list[Node]:
        defaults, found = {each.name: each for each in self._defaults[key]}, list[Node]()
        for helper in self._own[key]:
            bases = [defaults[helper.name]] if helper.name in defaults else []
            others = dict.fromkeys((*_CONTAINER_KEYS, "mirrorVolumeMounts"), bases)
            if Merged(helper, others)["mirrorVolumeMounts"].value:
                others["volumeMounts"] = [*bases, *self._mirrored()]
            found.append(Merged(helper, others))
        return found


class _DefaultHelpers(_TemplatePod):
    """The sidecars and init containers that `templateDefaults` adds to every pod of a workflow."""

    def __init__(self, workflow: Node, first: _TemplatePod | None, never: tuple[str, ...]) -> None:
        super().__init__(workflow["templateDefaults"], workflow, never)
        self._first = first

    @property
    def main_container(self) -> Node:
        return self.all_containers[0]

    def _mains(self, template: Node) -> list[Node]:
        return []

    def _mirrored(self) -> list[Node]:
        return self._first._mirrored() if self._first else []


def _workflow(resource: Resource) -> Node:
    return resource.at(tuple(_SPECS.get(resource.kind, "spec").split("/")))


def _steps(template: Node) -> list[Node]:
    return [*(step for group in template["steps"] for step in group), *template["dag"]["tasks"]]


def _with_inline(templates: Node | list[Node]) -> Iterator[Node]:
    for template in templates:
        yield template
        yield from _with_inline([each["inline"] for each in _steps(template) if each["inline"]])


def _pods(resource: Resource, never: tuple[str, ...] = ()) -> list[Pod]:
    if resource.kind == _CLUSTER_TEMPLATE:
        return []
    workflow = _workflow(resource)
    pods = [
        _TemplatePod(each, workflow, never)
        for each in _with_inline(workflow["templates"])
        if each["container"] or each["script"] or each["containerSet"]["containers"].value
    ]
    helpers = _DefaultHelpers(workflow, next(iter(pods), None), never)
    return [*pods, helpers] if helpers.all_containers else [*pods]


def _references(workflow: Node) -> Iterator[Node]:
    """Yield each field that runs a template of another resource."""
    steps = [step for each in _with_inline(workflow["templates"]) for step in _steps(each)]
    hooks = [hook for each in (workflow, *steps) for _, hook in each["hooks"].entries()]
    fields = (workflow["workflowTemplateRef"], *(each["templateRef"] for each in (*steps, *hooks)))
    return filter(None, fields)


def _kind_of(reference: Node) -> str:
    return _CLUSTER_TEMPLATE if reference["clusterScope"].value else _TEMPLATE


class _ArgoChanges(Changes):
    """What Argo does when a workflow changes: the pods that it has started stay as they are."""

    def restart(self, old: Resource, new: Resource) -> Effect | None:
        return NEXT_RUN if _workflow(old).value != _workflow(new).value else None


class Argo(Workload):
    """Argo's workflows. We edit them only as clients and as consumers of trust."""

    name, has_pods = "argo", True
    kinds = {(_GROUP, kind): () for kind in (*_SPECS, _CLUSTER_TEMPLATE)}
    holds_more_than_pods = True
    references = {
        kind: under(path, POD_SPEC | under(_TEMPLATE_PATHS, _IN_TEMPLATE))
        for kind, path in _SPECS.items()
    }
    changes = _ArgoChanges()

    def __init__(self, never_labels: tuple[str, ...]) -> None:
        self._never = never_labels

    def pods(self, resource: Resource) -> list[Pod]:
        return _pods(resource, self._never)

    def without_pods(self, resource: Resource) -> str:
        if resource.kind == _CLUSTER_TEMPLATE:
            return "It may run in any namespace, and Secrets are in one. Use a WorkflowTemplate."
        if reference := next(_references(_workflow(resource)), None):
            if _kind_of(reference) == _CLUSTER_TEMPLATE:
                return f"Make {reference.name} a WorkflowTemplate, and annotate that."
            return f"Annotate the WorkflowTemplate {reference.name}, whose pods it runs."
        return "Only a container, script or containerSet template can be a client."

    def render(self, ctx: Context) -> tuple[()]:
        for resource in filter(self.selects, ctx.inputs):
            _refuse_misplaced(resource, ctx.problems)
            given = resource.annotations
            asked = [key for key in given if annotations.is_request(key) and given[key] != "false"]
            if asked and self.pods(resource):
                _note_references(resource, asked, ctx)
                _note_manifests(resource, asked, ctx.problems)
        return ()

    def containers(self, catalog: Catalog) -> Iterator[Container]:
        """Yield what calls from outside any container's fields: parameters and `http` steps."""
        for resource in catalog.index.of_kind(_GROUP, *_SPECS, _CLUSTER_TEMPLATE):
            pods = {each.template.path: each for each in catalog.pods_of[resource]}
            known = {each.path for pod in pods.values() for each in pod.all_containers}
            usual = _usual_pod(resource, catalog)
            for found in unlisted.containers_in(resource, catalog, self._never):
                if found.node["parameters"]:
                    yield _with_parameters(found, pods, usual, catalog)
                elif found.node.path not in known and not (pods and _is_inherited(found.node)):
                    yield found


def _is_inherited(node: Node) -> bool:
    """Say whether a field's settings are read as part of the containers that take them."""
    return node.key == "containerSet" or "templateDefaults" in node.path


def _first_pod(reference: Node, catalog: Catalog) -> Pod | None:
    namespace = catalog.index.namespace_of(reference.resource)
    found = catalog.find(_GROUP, _kind_of(reference), namespace, reference.name)
    return next(iter(catalog.pods_of[found]), None) if found else None


def _usual_pod(resource: Resource, catalog: Catalog) -> Pod | None:
    """Return a pod that stands for those of a workflow, since an annotation wires them alike."""
    referenced = (_first_pod(each, catalog) for each in _references(_workflow(resource)))
    return next(iter(catalog.pods_of[resource]), None) or next(filter(None, referenced), None)


def _with_parameters(
    found: Container, pods: dict[tuple[str | int, ...], Pod], usual: Pod | None, catalog: Catalog
) -> Container:
    """Return the main container of the pod that these parameters reach, with them as its own."""
    holder = found.node.resource.at(found.node.path[:-1])  # a template, a step or the workflow
    reference = holder["templateRef"]
    pod = _first_pod(reference, catalog) if reference else pods.get(holder.path, usual)
    if not pod:
        return found
    main = pod.main_container
    inherited = dict.fromkeys(("env", "envFrom", "volumeMounts"), (main,))
    container = Container(Merged(found.node, inherited), pod.template, catalog)
    container.has_defaults = pod.has_defaults(main)
    return container


def _refuse_misplaced(resource: Resource, problems: Problems) -> None:
    """Refuse our annotations where Argo would only copy them to the Workflows that it starts."""
    for holder in (resource["spec"], _workflow(resource)):
        for key, at in holder["workflowMetadata"]["annotations"].entries():
            if annotations.is_request(key):
                message = "does nothing on a Workflow that Argo makes at run time"
                remedy = "Move it to the resource's own metadata.annotations."
                problems.add(codes.WRONG_ANNOTATION, at, message, remedy)


def _note_manifests(resource: Resource, asked: list[str], problems: Problems) -> None:
    """Say which `resource` templates create pods from a text, which we do not edit."""
    for template in _with_inline(_workflow(resource)["templates"]):
        action, manifest = template["resource"]["action"], template["resource"]["manifest"]
        if action.text in ("create", "apply") and _HAS_IMAGE.search(manifest.text):
            problems.add(
                codes.NO_EFFECT,
                manifest,
                f"creates pods at run time, which {', '.join(asked)} here does not reach",
                "If they need it, keep their manifest in Git, annotate that, and start copies.",
                severity="note",
            )


def _note_references(resource: Resource, asked: list[str], ctx: Context) -> None:
    """Say which templates of other resources lack the annotations that this one has."""
    namespace = ctx.index.namespace_of(resource)
    references = {(_kind_of(each), each.name): each for each in _references(_workflow(resource))}
    for (kind, name), at in references.items():
        other = ctx.index.find(_GROUP, kind, namespace, name)
        if lacking := [key for key in asked if not other or not other.annotation(key)]:
            ctx.problems.add(
                codes.NO_EFFECT,
                at,
                f"runs pods of {kind} {name}, which {', '.join(lacking)} here does not reach",
                "If they need it, put it on a WorkflowTemplate that holds them.",
                severity="note",
            )
