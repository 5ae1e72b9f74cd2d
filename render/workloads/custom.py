"""Other projects' kinds that carry pod templates: those that we know, and `podTemplates`."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from render import annotations, codes
from render.context import Context
from render.manifests.pods import Pod
from render.manifests.references import POD, under
from render.manifests.resource import Json, Node, Resource
from render.workloads.changes import NEXT_RUN, RESTARTS, Changes, Effect, replacement
from render.workloads.protocol import Workload


class _Kind(NamedTuple):
    paths: tuple[str, ...]  # each runs through lists, and * is every value of a mapping
    on_change: Effect | None  # None: running pods keep their template until it is deleted
    has_metadata: bool = True  # whether its CRD lets a pod template have any
    init_feature: str = ""
    elsewhere: str = ""  # what to do when it has no pod template of its own


_TEMPLATE = ("spec.template",)
_JOB_SET = "spec.replicatedJobs.template.spec.template"
_KNATIVE = "serving.knative.dev"
_TRAINING = {
    "JAXJob": "jax",
    "MPIJob": "mpi",
    "PaddleJob": "paddle",
    "PyTorchJob": "pytorch",
    "TFJob": "tf",
    "XGBoostJob": "xgb",
}
_KINDS = {
    ("kubeflow.org", "Notebook"): _Kind(_TEMPLATE, RESTARTS, has_metadata=False),
    ("argoproj.io", "Rollout"): _Kind(
        _TEMPLATE, RESTARTS, elsewhere="Annotate the workload that its workloadRef names."
    ),
    (_KNATIVE, "Service"): _Kind(
        _TEMPLATE, RESTARTS, init_feature="Knative's kubernetes.podspec-init-containers"
    ),
    ("jobset.x-k8s.io", "JobSet"): _Kind((_JOB_SET,), None),
    ("trainer.kubeflow.org", "TrainingRuntime"): _Kind((f"spec.template.{_JOB_SET}",), NEXT_RUN),
    ("trainer.kubeflow.org", "TrainJob"): _Kind(
        (), None, elsewhere="Annotate a TrainingRuntime, and name that in runtimeRef."
    ),
} | {
    ("kubeflow.org", kind): _Kind((f"spec.{framework}ReplicaSpecs.*.template",), None)
    for kind, framework in _TRAINING.items()
}
_UNKNOWN_EFFECT = Effect("gets new pod templates, and its controller decides what restarts")


class Custom(Workload):
    """Other projects' kinds. We edit them only as clients and as consumers of trust."""

    name, has_pods = "custom", True
    references = {
        kind: under(path.replace(".", "/"), POD)
        for (_, kind), known in _KINDS.items()
        for path in known.paths
        if "*" not in path  # kustomize has no way to say that
    }

    def __init__(self, listed: Iterable[Json] = ()) -> None:
        self._kinds = {
            (each["group"], each["kind"]): _Kind(tuple(each["paths"]), _UNKNOWN_EFFECT)
            for each in listed
        } | _KINDS  # so that a config keeps working once we know its kind
        self.kinds = dict.fromkeys(self._kinds, ())
        self.changes = _CustomChanges(self._kinds, self.pods)

    def pods(self, resource: Resource) -> list[Pod]:
        kind = self._kinds[resource.group, resource.kind]
        # Knative refuses a change to a template that names its revision.
        is_named = resource.group == _KNATIVE and resource["spec"]["template"]["metadata"]["name"]
        is_immutable = not kind.on_change or bool(is_named)
        templates = {t.path: t for path in kind.paths for t in _find(resource.root, path)}
        return [
            Pod(
                template,
                is_immutable=is_immutable,
                has_metadata=kind.has_metadata,
                init_feature=kind.init_feature,
            )
            for template in templates.values()
        ]

    def without_pods(self, resource: Resource) -> str:
        kind = self._kinds[resource.group, resource.kind]
        return kind.elsewhere or f"It has nothing at {' or '.join(kind.paths)}."

    def render(self, ctx: Context) -> tuple[()]:
        """Warn of a pod template that a mistyped path of `podTemplates` may have been meant for."""
        for resource in filter(self.selects, ctx.inputs):
            kind = resource.group, resource.kind
            absent = [each for each in self._kinds[kind].paths if not _find(resource.root, each)]
            known = {pod.template.path for pod in self.pods(resource)}
            if kind in _KINDS or not absent or not known:
                continue
            for template in (e for e in _templates_in(resource["spec"]) if e.path not in known):
                path = ".".join(step for step in template.path if type(step) is str)
                ctx.problems.add(
                    codes.NO_EFFECT,
                    template,
                    "is a pod template that tls-render neither edits nor reads, while "
                    f"podTemplates finds none at {' or '.join(absent)}",
                    f"Add {path} to the paths of this kind.",
                    severity="warning" if annotations.requests_digest(resource) else "note",
                )
        return ()


class _CustomChanges(Changes):
    """What each kind's controller does when a pod template changes."""

    def __init__(self, kinds: dict[tuple[str, str], _Kind], pods: Callable[[Resource], list[Pod]]):
        self._kinds, self._pods = kinds, pods

    def restart(self, old: Resource, new: Resource) -> Effect | None:
        before, after = ([pod.template.value for pod in self._pods(each)] for each in (old, new))
        if before == after:
            return None
        if not new.name:
            return NEXT_RUN
        return self._kinds[new.group, new.kind].on_change or replacement(new)


def _templates_in(node: Node) -> Iterator[Node]:
    """Yield whatever has the shape of a pod template."""
    if type(node["spec"]["containers"].value) is list:
        yield node
    else:
        yield from (found for child in _step(node, "*") for found in _templates_in(child))


def _find(root: Node, path: str) -> list[Node]:
    found = [root]
    for step in re.sub(r"\[\*?]", "", path).split("."):
        found = [each for node in found for each in _step(node, step) if each]
    return [each for node in found for each in _items(node) if each]


def _step(node: Node, step: str) -> list[Node]:
    if step == "*":
        return [*node, *(value for _, value in node.entries())]
    return [each[step] for each in _items(node)]


def _items(node: Node) -> list[Node]:
    return list(node) if type(node.value) is list else [node]
