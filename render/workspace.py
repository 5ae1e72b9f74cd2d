"""The resources of one render, and the one way in which steps add to them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from typing import Any, NamedTuple

from render import marks
from render.manifests.kinds import CLUSTER_SCOPED, HASH_SUFFIX
from render.manifests.pods import Pod, add_to_container
from render.manifests.resource import LAST_APPLIED, Json, Node, Origin, Resource
from render.problems import Place, Problems, failure
from render.settings import Settings
from render.shapes import LABEL, NAME, require
from render.templating import Templates

_MAX_NAME = {"Service": 63, "CronJob": 52}
_SERVER_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_HASHED = re.compile(f"(.*){HASH_SUFFIX}")

Progress = Callable[[list[Resource]], Iterable[Resource]]  # lets a host watch a long loop
Key = tuple[str, str, str, str]  # group, kind, namespace, name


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
        return f"{self.kind}/{self.namespace}/{self.name}"


class Workspace:
    def __init__(
        self, settings: Settings, today: date, problems: Problems, progress: Progress
    ) -> None:
        self.progress = progress
        self.settings, self.today, self.problems = settings, today, problems
        self.inputs: list[Resource] = []  # those that steps may edit
        self.claimed: dict[Resource, Owner] = {}
        self.made: dict[Resource, None] = {}
        self.trusting: dict[Resource, Owner] = {}  # get the CA bundle and proxy unasked
        self.servers: dict[Resource, list[Node]] = {}  # Feast's as written, by what runs them
        self._all: dict[Resource, None] = {}
        self._index: dict[Key, Resource] = {}
        self._unhashed: dict[Key, Resource] = {}
        self._by_kind: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        self._templates = Templates(settings.templates)
        self._common = {"openshift": settings.openshift, "images": settings.images._asdict()}

    def __iter__(self) -> Iterator[Resource]:
        return iter(list(self._all))

    def key(self, resource: Resource) -> Key:
        return resource.group, resource.kind, self.namespace_of(resource), resource.name

    def namespace_of(self, resource: Resource) -> str:
        if resource.kind in CLUSTER_SCOPED:
            return ""
        return resource.namespace or self.settings.namespace or ""

    def add(self, resource: Resource) -> None:
        self._all[resource] = None
        self._by_kind[resource.group, resource.kind].append(resource)
        if resource.name:
            self._index[key := self.key(resource)] = resource
            if hashed := _HASHED.fullmatch(resource.name):
                self._unhashed[*key[:3], hashed[1]] = resource

    def remove(self, resource: Resource) -> None:
        del self._all[resource]
        self._index.pop(self.key(resource), None)

    def find(self, group: str, kind: str, namespace: str, name: str) -> Resource | None:
        return self._index.get((group, kind, namespace, name))

    def find_generated(self, kind: str, namespace: str, name: str) -> Resource | None:
        """A ConfigMap or Secret by its name before kustomize added a hash."""
        return self.find("", kind, namespace, name) or self._unhashed.get(
            ("", kind, namespace, name)
        )

    def of_kind(self, group: str, kind: str) -> list[Resource]:
        return [resource for resource in self._by_kind[group, kind] if resource in self._all]

    def requests(self, annotation: str) -> Iterator[tuple[Resource, Node]]:
        for resource in self.inputs:
            if resource.annotations.get(annotation) is not None:
                yield resource, resource.annotation(annotation)

    def claim(self, resource: Resource) -> Owner:
        """Take on a resource: settle its namespace, and drop what a cluster wrote into it."""
        if resource in self.claimed:
            return self.claimed[resource]
        metadata, namespace = resource["metadata"], self.namespace_of(resource)
        if resource.name:
            require(NAME, metadata["name"])
        elif not NAME.accepts(resource.generate_name + "x"):
            raise failure(metadata["generateName"], f"must be {NAME.expects}")
        if resource.kind not in CLUSTER_SCOPED:
            if not namespace:
                raise failure(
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
        if "PreSync" in (hook := resource.annotation("argocd.argoproj.io/hook")).text:
            message = "runs before the first sync has made what tls-render gives it"
            self.problems.warn(hook, message, "Make it a Sync hook in an early wave.")
        name = resource.name_or_prefix
        owner = Owner(resource.kind, namespace, name, resource.root, {}, {}, wave_of(resource))
        self.claimed[resource] = owner
        return owner

    def fragment(self, template: str, /, **context: Any) -> Json:
        return self._templates.mapping(template, self._common | context)

    def patch(self, pod: Pod, containers: list[Node], template: str, /, **context: Any) -> None:
        fragment = self.fragment(template, **context)
        self.give(containers, fragment, self.problems)
        pod.add(fragment, [], self.problems)

    def give(self, containers: list[Node], fragment: Json, problems: Problems) -> None:
        """Add a fragment's variables and mounts."""
        for container in containers:
            add_to_container(container, fragment, problems)
            # `env` beats `envFrom`, so ours would replace the user's value without a word.
            for source in container["envFrom"]:
                theirs = self.variables_from(source) or {}
                for entry in fragment.get("env", ()):
                    name, value = entry["name"], str(entry.get("value")).encode()
                    if theirs.get(name, value) != value:
                        message = f"sets {name}, which clashes with tls-render's own"
                        problems.error(source, message, "Remove it there.")

    def variables_from(self, source: Node) -> dict[str, bytes] | None:
        """What an entry of `envFrom` sets, if the input holds what it names."""
        secret = source["secretRef"]
        kind, reference = ("Secret", secret) if secret else ("ConfigMap", source["configMapRef"])
        holder = self.find("", kind, self.namespace_of(source.resource), reference["name"].text)
        prefix = source["prefix"].text
        return {prefix + key: value for key, value in holder.files().items()} if holder else None

    def emit(
        self, owner: Owner, template: str, /, *, shared: bool = False, **context: Any
    ) -> list[Resource]:
        """Make a template's objects. Several owners may each ask for a `shared` one."""
        context = self._common | {"namespace": owner.namespace} | context
        origin = Origin(owner.at.resource.origin.source)
        made = []
        for body in self._templates.documents(template, context):
            resource = Resource(_checked(body, template), origin)
            metadata = body["metadata"]
            inherited = ({}, {}) if shared else (owner.labels, owner.annotations)
            metadata["labels"] = inherited[0] | resource.labels | {marks.MANAGED_BY: "tls-render"}
            metadata["annotations"] = inherited[1] | resource.annotations
            metadata["annotations"] |= {
                marks.OWNER: "shared" if shared else str(owner),
                marks.RENDERED_FOR: marks.identity(resource),
            }
            made.append(self._admit(resource, owner))
        return made

    def _admit(self, resource: Resource, owner: Owner) -> Resource:
        limit = _MAX_NAME.get(resource.kind, 253)
        if (excess := len(resource.name) - limit) > 0:
            message = f"is too long: {resource.kind} {resource.name} exceeds {limit} characters"
            self.problems.error(owner.at["metadata"]["name"], message, f"Shorten it by {excess}.")
        existing = self._index.get(self.key(resource))
        if existing is None:
            set_wave(resource, owner.wave)
            self.add(resource)
            self.made[resource] = None
            return resource
        maker = existing.annotations.get(marks.OWNER)
        if maker == resource.annotations[marks.OWNER] and (
            maker == "shared" or existing in self.made
        ):
            set_wave(existing, min(wave_of(existing), owner.wave))
            if maker == "shared" or _same(existing, resource):
                return existing
        where = f"one for {maker}" if maker else f"the one in {Place(*existing.place()[:2])}"
        self.problems.error(
            owner.at, f"needs a {resource}, which clashes with {where}", "Rename or remove one."
        )
        return resource


def wave_of(resource: Resource) -> int:
    wave = str(resource.annotations.get(marks.SYNC_WAVE))
    return int(wave) if re.fullmatch("[-+]?[0-9]{1,9}", wave) else 0


def set_wave(resource: Resource, wave: int) -> None:
    if wave:
        resource.annotate({marks.SYNC_WAVE: str(wave)})
    else:
        resource.drop_annotation(marks.SYNC_WAVE)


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
    raise failure(place, "must give objects with apiVersion, kind and metadata.name")
