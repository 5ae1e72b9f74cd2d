"""The objects that a render makes or edits, and the resource that each is for."""

import re
from typing import Any, NamedTuple

from render import annotations, codes
from render.identity import ResourceId
from render.manifests.index import Index
from render.manifests.resource import LAST_APPLIED, Json, Node, Origin, Resource, clone
from render.manifests.scopes import is_cluster_scoped
from render.manifests.shapes import LABEL, NAME, require
from render.problems import Place, Problems, failure
from render.templating import Templates

_MAX_NAME = {"Service": 63, "CronJob": 52}
_SERVER_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


class Owner(NamedTuple):
    """The resource that something is made for. Its kind, namespace and name decide its keys."""

    kind: str
    namespace: str
    name: str
    at: Node
    labels: Json
    annotations: Json
    wave: int

    def __str__(self) -> str:
        return self.id.key

    @property
    def id(self) -> ResourceId:
        return ResourceId(self.kind, self.namespace, self.name)

    @property
    def stem(self) -> str:
        """How the name of an object that is made for a client or a caller starts."""
        return f"{self.name.rstrip('-.*')}-{self.kind.lower()}"


class ManagedObjects:
    """The one way in which steps add to the output, or take on a resource of the user's."""

    def __init__(self, index: Index, templates: Templates, problems: Problems) -> None:
        self._index, self._templates, self._problems = index, templates, problems
        self.owners: dict[Resource, Owner] = {}  # the user's resources that we edit
        self.originals: dict[Resource, Resource] = {}  # of those with pods: each before our edits
        self._made: set[Resource] = set()

    def take_ownership(self, resource: Resource) -> Owner:
        """Take on a resource: settle its namespace, and drop what a cluster wrote into it."""
        if resource in self.owners:
            return self.owners[resource]
        metadata, namespace = resource["metadata"], self._index.namespace_of(resource)
        if resource.name:
            require(NAME, metadata["name"])
        elif not NAME.accepts(resource.generate_name + "x"):
            raise failure(codes.INVALID_FIELD, metadata["generateName"], f"must be {NAME.expects}")
        if not is_cluster_scoped(resource):
            if not namespace:
                raise failure(
                    codes.NO_NAMESPACE,
                    metadata["namespace"],
                    "is not set, and a guess would be signed into a certificate",
                    "Set it here, in spec.namespace of tls-render.yaml, or with --namespace.",
                )
            metadata.value["namespace"] = namespace
            require(LABEL, metadata["namespace"])
        resource.body.pop("status", None)
        for key in _SERVER_METADATA:
            metadata.value.pop(key, None)
        resource.drop_annotation(LAST_APPLIED)
        if "pre-install" in (hook := resource.annotation(annotations.HELM_HOOK)).text:
            message = "runs before the install has made what tls-render gives it"
            self._problems.add(codes.SYNC_ORDER, hook, message, "Make it a post-install hook.")
        if "PreSync" in (hook := resource.annotation("argocd.argoproj.io/hook")).text:
            message = "runs before the first sync has made what tls-render gives it"
            self._problems.add(
                codes.SYNC_ORDER, hook, message, "Make it a Sync hook in an early wave."
            )
        name = resource.name_or_prefix
        owner = Owner(resource.kind, namespace, name, resource.root, {}, {}, wave_of(resource))
        self.owners[resource] = owner
        if self._index.pods(resource):
            self.originals[resource] = Resource(clone(resource.body))
        return owner

    def stamp(self) -> None:
        """Mark the edited resources, so that a later render passes them through."""
        for resource in self.owners:
            resource.annotate({annotations.RENDERED_FOR: resource.id.namespaced_name})
            if fulfilled := annotations.requests_digest(resource):
                resource.annotate({annotations.FULFILLED: fulfilled})

    def emit(
        self, owner: Owner, template: str, /, *, shared: bool = False, **context: Any
    ) -> list[Resource]:
        """Make a template's objects. Several owners may each ask for a `shared` one."""
        context = {"namespace": owner.namespace} | context
        origin = Origin(owner.at.resource.origin.source)
        made = []
        for body in self._templates.documents(template, context):
            resource = Resource(_checked(body, template), origin)
            metadata = body["metadata"]
            inherited = ({}, {}) if shared else (owner.labels, owner.annotations)
            metadata["labels"] = (
                inherited[0] | resource.labels | {annotations.MANAGED_BY: "tls-render"}
            )
            metadata["annotations"] = inherited[1] | resource.annotations
            metadata["annotations"] |= {
                annotations.OWNER: "shared" if shared else str(owner),
                annotations.RENDERED_FOR: resource.id.namespaced_name,
            }
            made.append(self._admit(resource, owner))
            # What outlives its Helm release still needs its keys and its NetworkPolicies.
            if policy := owner.at.resource.annotation(annotations.HELM_POLICY).text:
                made[-1].annotate({annotations.HELM_POLICY: policy})
        return made

    def _admit(self, resource: Resource, owner: Owner) -> Resource:
        limit = _MAX_NAME.get(resource.kind, 253)
        if (excess := len(resource.name) - limit) > 0:
            message = f"is too long: {resource.kind} {resource.name} exceeds {limit} characters"
            self._problems.add(
                codes.NAME_TOO_LONG,
                owner.at["metadata"]["name"],
                message,
                f"Shorten it by {excess}.",
            )
        existing = self._index.find(*self._index.key(resource))
        if existing is None:
            set_wave(resource, owner.wave)
            self._index.add(resource)
            self._made.add(resource)
            return resource
        maker = existing.annotations.get(annotations.OWNER)
        if maker == resource.annotations[annotations.OWNER] and (
            maker == "shared" or existing in self._made
        ):
            set_wave(existing, min(wave_of(existing), owner.wave))
            if maker == "shared" or _same(existing, resource):
                return existing
        where = f"one for {maker}" if maker else f"the one in {Place(*existing.place()[:2])}"
        self._problems.add(
            codes.CLASH,
            owner.at,
            f"needs a {resource}, which clashes with {where}",
            "Rename or remove one.",
        )
        return resource


def wave_of(resource: Resource) -> int:
    """Return a resource's Argo CD sync wave."""
    wave = str(resource.annotations.get(annotations.SYNC_WAVE))
    return int(wave) if re.fullmatch("[-+]?[0-9]{1,9}", wave) else 0


def set_wave(resource: Resource, wave: int) -> None:
    """Set a resource's sync wave. Wave 0 is the default, and is not written."""
    if wave:
        resource.annotate({annotations.SYNC_WAVE: str(wave)})
    else:
        resource.drop_annotation(annotations.SYNC_WAVE)


def _same(existing: Resource, new: Resource) -> bool:
    """Private values are added after the template, so a Secret may hold more by now."""
    ignored = {"metadata": None} | ({"data": None} if new.kind == "Secret" else {})
    return existing.body | ignored == new.body | ignored


def _checked(body: Any, template: str) -> Json:
    match body:
        case {"apiVersion": str(), "kind": str(), "metadata": {"name": str()} as metadata} if all(
            isinstance(metadata.get(key, kind()), kind)
            for key, kind in (("labels", dict), ("annotations", dict), ("namespace", str))
        ):
            checked: Json = body
            return checked
    place = Place(f"template {template}.yaml.j2")
    raise failure(
        codes.INVALID_TEMPLATE, place, "must give objects with apiVersion, kind and metadata.name"
    )
