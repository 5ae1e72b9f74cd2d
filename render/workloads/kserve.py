"""KServe's InferenceService, each of whose components is a pod's spec with more fields."""

from collections.abc import Iterator

from render import annotations, codes
from render.context import Context
from render.manifests.inheriting import Overriding
from render.manifests.pods import CONTAINER, METADATA_FIELDS, POD_FIELDS, Pod
from render.manifests.references import CONTAINER as CONTAINER_REFERENCES
from render.manifests.references import POD_SPEC, under
from render.manifests.resource import Json, Node, Resource
from render.manifests.shapes import list_of, partial, require
from render.problems import Problems, failure
from render.workloads.changes import RESTARTS, Changes, Effect
from render.workloads.protocol import Workload

_GROUP, _KIND = "serving.kserve.io", "InferenceService"
_MODE = f"{_GROUP}/deploymentMode"
_WITHOUT_KNATIVE = ("Standard", "RawDeployment")
# Each holds the fields of the main container, whose others come from a ServingRuntime or KServe.
_SERVERS = [
    *("model", "sklearn", "xgboost", "tensorflow", "pytorch", "triton", "onnx", "huggingface"),
    *("pmml", "lightgbm", "paddle", "art", "alibi"),
]
_MOUNTED = ("pvc:", "oci:")  # the schemes of models that KServe need not download
_COMPONENT = partial(
    POD_FIELDS
    | METADATA_FIELDS
    | dict.fromkeys(_SERVERS, CONTAINER)
    | {"containers": list_of(CONTAINER)}
)
_PATHS = "spec/predictor spec/transformer spec/explainer spec/canary/predictor"


class _Component(Pod):
    """The pod of a predictor, a transformer or an explainer."""

    def __init__(self, component: Node, never: tuple[str, ...]) -> None:
        is_plain = component.resource.annotation(_MODE).text in _WITHOUT_KNATIVE
        feature = "" if is_plain else "Knative's kubernetes.podspec-init-containers"
        super().__init__(component, init_feature=feature, never_labels=never)
        self.spec = component

    @property
    def metadata(self) -> list[Node]:
        return [self.template, self.template.resource["metadata"]]

    @property
    def containers(self) -> list[Node]:
        return [*_servers(self.spec), *self.spec["containers"]]

    def has_defaults(self, container: Node) -> bool:
        return container.key in _SERVERS

    def make_editable(self) -> None:
        require(_COMPONENT, Node(self.spec.resource, self.spec.path, self.spec.value))
        if not self.containers:
            raise failure(
                codes.MISSING_FIELD, self.spec, "has no container", "Add a model, or containers."
            )

    def _own_metadata(self) -> Node:
        return self.metadata[0]


class _Workers(_Component):
    """The other pods of a predictor that spans nodes. They take the predictor's labels."""

    def __init__(self, predictor: Node, never: tuple[str, ...]) -> None:
        super().__init__(predictor["workerSpec"], never)
        self._predictor = predictor

    @property
    def metadata(self) -> list[Node]:
        return [self._predictor, self.template.resource["metadata"]]

    def has_defaults(self, container: Node) -> bool:
        return True

    def make_editable(self) -> None:
        require(_COMPONENT, self.spec)
        if not self.containers:  # KServe merges this one into its ServingRuntime's
            self.spec.value["containers"] = [{"name": "worker-container"}]


class _Canary(_Component):
    """A canary's pod, which has each field of the stable predictor that it does not set."""

    def __init__(self, own: Node, stable: Node, never: tuple[str, ...]) -> None:
        super().__init__(Overriding(own, stable), never)
        self._own, self._stable = own, stable

    @property
    def metadata(self) -> list[Node]:
        return [self._own, self._stable, self._own.resource["metadata"]]

    @property
    def containers(self) -> list[Node]:
        own, stable = _servers(self._own), _servers(self._stable)
        servers = [Overriding(own[0], stable[0])] if own and stable else own or stable
        return [*servers, *self.spec["containers"]]

    def _add_containers(self, key: str, added: list[Json], problems: Problems) -> None:
        if self._own[key].value:  # or else it has the stable predictor's, with ours
            super()._add_containers(key, added, problems)


def _servers(component: Node) -> list[Node]:
    return [component[key] for key in _SERVERS if component[key]]


def _pods(resource: Resource, never: tuple[str, ...] = ()) -> list[Pod]:
    spec, stable = resource["spec"], resource["spec"]["predictor"]
    pods: list[Pod] = []
    if stable and resource.annotation(_MODE).text != "ModelMesh":  # which shares its pods
        pods.append(_Component(stable, never))
        pods += [_Workers(stable, never)] if stable["workerSpec"] else []
        canaries = (each["predictor"] for each in spec["canary"])
        pods += (_Canary(each, stable, never) for each in canaries if each)
    return pods + [_Component(spec[k], never) for k in ("transformer", "explainer") if spec[k]]


class _KServeChanges(Changes):
    """What KServe does when an InferenceService changes."""

    def restart(self, old: Resource, new: Resource) -> Effect | None:
        return RESTARTS if _in_pods(old) != _in_pods(new) else None


def _in_pods(resource: Resource) -> list[Json]:
    """Return the fields that reach a pod. KServe copies the resource's labels and annotations."""
    scaling = dict.fromkeys(("minReplicas", "maxReplicas", "canaryTrafficPercent"))
    components = [pod.spec.mapping | scaling for pod in _pods(resource)]
    return [resource.labels, resource.annotations, *components]


class KServe(Workload):
    """InferenceServices. We edit them only as clients and as consumers of trust."""

    name, has_pods = "kserve", True
    kinds = {(_GROUP, _KIND): ()}
    references = {
        _KIND: under(f"{_PATHS} spec/predictor/workerSpec", POD_SPEC)
        | under(_PATHS, under(" ".join(_SERVERS), CONTAINER_REFERENCES))
    }
    changes = _KServeChanges()

    def __init__(self, never_labels: tuple[str, ...]) -> None:
        self._never = never_labels

    def pods(self, resource: Resource) -> list[Pod]:
        return _pods(resource, self._never)

    def without_pods(self, resource: Resource) -> str:
        if resource.annotation(_MODE).text == "ModelMesh":
            return "ModelMesh runs its predictor in shared pods. Use another deploymentMode."
        return "It has nothing at spec.predictor."

    def unproxied_hosts(self, client: Resource, ctx: Context) -> list[str]:
        """KServe gives a transformer and an explainer their predictor's name without `.svc`."""
        spec = client["spec"]
        if not self.selects(client) or not (spec["transformer"] or spec["explainer"]):
            return []
        service = "-".join(filter(None, (client.name, spec["predictor"].name, "predictor")))
        return [f"{service}.{ctx.index.namespace_of(client)}"]

    def render(self, ctx: Context) -> tuple[()]:
        for resource in filter(self.selects, ctx.inputs):
            predictor = resource["spec"]["predictor"]
            if predictor["workerSpec"] and resource.annotation(annotations.RAY_CLIENT):
                ctx.problems.add(
                    codes.MAY_NOT_START,
                    predictor["workerSpec"],
                    "may start a Ray cluster of its own, which a client's RAY_ variables break",
                    "Call Ray from another workload, or accept this if its runtime uses no Ray.",
                )
            is_trusting = resource.annotation(annotations.TRUST).text == "true"
            if is_trusting and (source := next(_downloads(resource), None)):
                ctx.problems.add(
                    codes.SETTING_LOST,
                    source,
                    "is fetched by KServe's storage initializer, which gets no CA bundle or "
                    "proxy here",
                    "If it needs them, set them in KServe's ClusterStorageContainer.",
                    severity="note",
                )
        return ()


def _downloads(resource: Resource) -> Iterator[Node]:
    """Yield each field that has KServe's storage initializer fetch a model over the network."""
    for pod in _pods(resource):
        uris = [each["uri"] for each in pod.spec["storageUris"]]
        for container in pod.containers:
            uris.append(container["storageUri"] or container["storage"])
            uris += (each["value"] for each in container["env"] if each.name == "STORAGE_URI")
        yield from (each for each in uris if each.value and not each.text.startswith(_MOUNTED))
