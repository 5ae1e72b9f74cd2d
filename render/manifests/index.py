"""Resources by identity, by kind and by their pods. The renderer and the audit both use it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from render.identity import ResourceId
from render.manifests.kinds import HASH_SUFFIX
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource
from render.manifests.scopes import is_cluster_scoped
from render.problems import Problems

Key = tuple[str, str, str, str]  # group, kind, namespace, name
_HASHED = re.compile(f"(.*){HASH_SUFFIX}")


class Index:
    """`namespace` is for resources that name none. `pods` finds the pods of any resource."""

    def __init__(
        self,
        namespace: str | None,
        pods: Callable[[Resource], list[Pod]],
        resources: Iterable[Resource] = (),
    ) -> None:
        self._namespace, self.pods = namespace or "", pods
        self._all: dict[Resource, None] = {}
        self._by_key: dict[Key, Resource] = {}
        self._unhashed: dict[Key, Resource] = {}
        self._by_kind: dict[tuple[str, str], dict[Resource, None]] = defaultdict(dict)
        for resource in resources:
            self.add(resource)

    def __iter__(self) -> Iterator[Resource]:
        return iter(list(self._all))

    def __contains__(self, resource: Resource) -> bool:
        return resource in self._all

    def joined(self, others: Iterable[Resource]) -> "Index":
        """Return a new index that also has those of `others` whose keys are free."""
        both = Index(self._namespace, self.pods, self)
        for resource in others:
            if not both.find(*both.key(resource)):
                both.add(resource)
        return both

    def key(self, resource: Resource) -> Key:
        """Return what identifies a resource in a cluster."""
        return resource.group, resource.kind, self.namespace_of(resource), resource.name

    def id_of(self, resource: Resource) -> ResourceId:
        """Return a resource's identity, with the namespace that it will be applied in."""
        return ResourceId(resource.kind, self.namespace_of(resource), resource.name_or_prefix)

    def namespace_of(self, resource: Resource) -> str:
        """Return a resource's namespace, or nothing if it is cluster-scoped or none is known."""
        return "" if is_cluster_scoped(resource) else resource.namespace or self._namespace

    def add(self, resource: Resource) -> None:
        """Add a resource. If two have one key, `find` gives the later."""
        key = self.key(resource)
        self._all[resource] = self._by_kind[key[:2]][resource] = None
        if resource.name:
            self._by_key[key] = resource
            if hashed := _HASHED.fullmatch(resource.name):
                self._unhashed[*key[:3], hashed[1]] = resource

    def remove(self, resource: Resource) -> None:
        """Take a resource out of the output."""
        key = self.key(resource)
        del self._all[resource], self._by_kind[key[:2]][resource]
        self._by_key.pop(key, None)

    def find(self, group: str, kind: str, namespace: str, name: str) -> Resource | None:
        """Return the resource with exactly this key."""
        return self._by_key.get((group, kind, namespace, name))

    def find_generated(self, kind: str, namespace: str, name: str) -> Resource | None:
        """Find a ConfigMap or Secret by its name, or by its name before kustomize added a hash."""
        key = "", kind, namespace, name
        return self._by_key.get(key) or self._unhashed.get(key)

    def of_kind(self, group: str, *kinds: str) -> list[Resource]:
        """List the resources of these kinds, kind by kind and in the order added."""
        return [resource for kind in kinds for resource in self._by_kind[group, kind]]

    def pod_templates(self, resource: Resource) -> list[Node]:
        """Return a resource's pod templates as they stand. Any may be missing or mistyped."""
        return [pod.template for pod in self.pods(resource)]

    def editable_pods(self, resource: Resource) -> list[Pod]:
        """Return a resource's pods, or raise if a template lacks the shape that edits rely on."""
        problems, pods = Problems(), self.pods(resource)
        for pod in pods:
            with problems.collect():
                pod.make_editable()
        problems.stop_on_error()
        return pods

    def variables_from(self, source: Node) -> dict[str, bytes] | None:
        """Return the variables that an entry of `envFrom` sets, if the index holds its source."""
        secret = source["secretRef"]
        kind, reference = ("Secret", secret) if secret else ("ConfigMap", source["configMapRef"])
        holder = self.find("", kind, self.namespace_of(source.resource), reference.name)
        prefix = source["prefix"].text
        return {prefix + key: value for key, value in holder.files().items()} if holder else None
