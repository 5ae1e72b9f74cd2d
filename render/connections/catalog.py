"""The containers of the input and the files that they read, even those that the cluster fills."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from render.config.per_resource import settings_for
from render.config.settings import Settings
from render.connections.certificates import CertificateFile, names_service, service_ca
from render.connections.policies import Peer, peer_of
from render.issuers.base import CERT_MANAGER, INJECT_CA_BUNDLE, SERVING_CERT_SECRET, service_names
from render.manifests.containers import Environment, Mounts, Ref, Volume, volumes_of
from render.manifests.index import Index
from render.manifests.pods import Pod, selects
from render.manifests.resource import Json, Node, Path, Resource

TRUSTED_BUNDLE = "config.openshift.io/inject-trusted-cabundle"
_SEALED = "bitnami.com"
_CERTIFICATE_PATH = re.compile(r"(?:--?[\w.-]+=)?(/[^\s$:]+\.(?:crt|cert|cer|pem|key))")
_CERT_FLAG = re.compile(r"--?(?:tls[-_.])?cert(?:[-_]?(?:file|path))?", re.IGNORECASE)


class Location(NamedTuple):
    """Where the file at a path of a container comes from."""

    is_mounted: bool
    ref: Ref | None = None  # unless the volume is of another kind, or lacks the file
    lacking: str = ""  # the volume that should hold the file, and does not


class Container(Environment):
    """A container of the input, with the files that it will find in the cluster."""

    has_defaults = False  # whether its controller adds variables that it does not list
    is_guess = False  # whether it may run in another namespace than its resource's
    settings: Sequence[Node] = ()  # fields that may reach its programs, such as a chart's values

    def __init__(self, node: Node, template: Node, catalog: "Catalog", peer: Peer | None = None):
        """`peer` is its pod, if a controller makes that from fields that are no pod template."""
        super().__init__(node, catalog.index)
        self.name, self.template, self.catalog, self._peer = node.name, template, catalog, peer

    @property
    def pod_spec(self) -> Node:
        """The field with the pod's `volumes`. A custom kind may have no `spec` around those."""
        return _pod_spec(self.template)

    @property
    def shows_all_variables(self) -> bool:
        """Whether a variable that is not among `variables` is surely not set."""
        return not self.has_defaults and super().shows_all_variables

    @cached_property
    def words(self) -> list[Node]:
        return [*self.node["command"], *self.node["args"]]

    @cached_property
    def peer(self) -> Peer:
        """The container's pod, as policies see it."""
        if self._peer:
            return self._peer
        return peer_of(self.catalog.pod_at[self.template.resource, self.template.path], self.index)

    @cached_property
    def mounts(self) -> Mounts:
        return Mounts(self.node, self.catalog.volumes_of(self.template))

    def variable(self, name: str) -> Node | None:
        """Return the field `value` of the entry of `env` that sets this variable."""
        found = self.variables.get(name)
        return found.at["value"] if found and found.at.name else None

    def may_run(self, program: str) -> bool:
        """Say quickly whether the container's command names a program, or a script that may."""
        texts = (each.text for each in (*self.words, self.node["script"], self.node["source"]))
        return any(program in text or ".sh" in text for text in texts)

    def port_in(self, text: str) -> int | None:
        """Return the port that an option gives, or else the container's only declared port."""
        if text.isdecimal() and len(text) < 6:
            return int(text)
        match [each["containerPort"].value for each in self.node["ports"]]:
            case [int(only)]:
                return only
        return None

    def services_named(self, served: CertificateFile) -> Collection[Resource]:
        """Return the Services of the container's pod that a certificate names."""
        template = self.template
        by_pod = self.catalog.named_services(
            served.names, self.index.namespace_of(template.resource)
        )
        return by_pod.get((template.resource, template.path), {})

    def certificate_paths(self) -> Iterator[tuple[Node, str]]:
        """Yield each argument or variable that is the path of a certificate or key."""
        for word in (*self.words, *(entry["value"] for entry in self.node["env"])):
            if match := _CERTIFICATE_PATH.fullmatch(word.text):
                yield word, match[1]

    def flagged_certificate(self) -> str | None:
        """Return the path after a flag such as --cert, if the container has one."""
        words = [part for word in self.words for part in word.text.split("=", 1)]
        pairs = pairwise(words)
        return next((b for a, b in pairs if _CERT_FLAG.fullmatch(a) and b.startswith("/")), None)

    def files(self, kind: str = "") -> Iterator[tuple[Node, Ref]]:
        """Yield each mounted file that the input knows of, or only those in one kind of object."""
        for mount, volume in self.mounts:
            for ref, source in (each for each in volume.sources if kind in ("", each[0].kind)):
                listed = [item["key"].text for item in source["items"]]
                for key in listed or sorted(self.catalog.keys(ref) or ()):
                    yield mount, Ref(*ref[:3], key)

    def missing_files(self) -> Iterator[tuple[Node, Ref]]:
        """Yield the certificates and keys that a volume lists, and its source does not hold."""
        for ref, source in (each for _, volume in self.mounts for each in volume.sources):
            known = None if source["optional"].value else self.catalog.keys(ref)
            for key in (item["key"] for item in source["items"] if known is not None):
                if key.text not in (known or ()) and _CERTIFICATE_PATH.fullmatch(f"/{key.text}"):
                    yield key, ref

    def locate(self, path: str) -> Location:
        """Say where the file at this path comes from."""
        if not (found := self.mounts.holding(path)):
            return Location(is_mounted=False)
        (_, volume), inner = found
        if not volume.node:
            # A StatefulSet's claims, and what KubeRay adds, are not among the pod's volumes.
            return Location(is_mounted=self.template.resource.kind != "Deployment")
        for ref, source in volume.keys_at(inner):
            known = self.catalog.keys(Ref(*ref[:3]))
            if known is None or ref.key in known or source["optional"].value:
                return Location(True, ref)
        return Location(True, lacking="" if volume.has_other_sources else str(volume.sources[0][0]))

    def read(self, path: str) -> CertificateFile | None:
        """Return the certificates at this path, if a Secret or ConfigMap provides it."""
        ref = self.locate(path).ref
        return self.catalog.read(ref) if ref else None


def _pod_spec(template: Node) -> Node:
    return template["spec"] or template


class Relation(Enum):
    """How a caller's app stands to its server's."""

    SAME_APP = auto()
    USES = auto()  # its config lists the server's app
    UNRELATED = auto()
    NO_CONFIG = auto()  # it is a folder that tls-render does not render


class Catalog:
    """Questions about an index that no longer changes."""

    def __init__(
        self, index: Index, settings: Settings | None = None, used: Mapping[Resource, Settings] = {}
    ) -> None:
        """`settings`, if one app's are known, tell of the cluster and its operators.

        `used` holds the objects of the apps that it uses, each with its app's settings. They are
        there to be called, and are not judged themselves.
        """
        self.own_index = index  # all that the app's render saw
        self.index = index = index.joined(used) if used else index
        self.settings, self.used = settings, used
        asks = [each.annotation(SERVING_CERT_SECRET) for each in index.of_kind("", "Service")]
        asks += [each["spec"]["secretName"] for each in index.of_kind(CERT_MANAGER, "Certificate")]
        self._askers = {(index.namespace_of(ask.resource), ask.text): ask.resource for ask in asks}
        self.pods_of = {resource: index.pods(resource) for resource in index}
        self.pods = [pod for pods in self.pods_of.values() for pod in pods]
        self.pod_at = {(pod.template.resource, pod.template.path): pod for pod in self.pods}
        self._labelled: dict[tuple[str, str, str], list[Pod]] = defaultdict(list)
        for pod in self.pods:
            for key, value in pod.labels.items():
                self._labelled[index.namespace_of(pod.template.resource), key, str(value)].append(
                    pod
                )
        self.read, self.keys = cache(self._read), cache(self._keys)  # many pods may share a file
        self.named_services = cache(self._named_services)  # many Services may share a certificate
        self._containers: dict[tuple[Resource, Path], list[Container]] = {}
        self._volumes: dict[tuple[Resource, Path], dict[str, Volume]] = {}

    @cached_property
    def containers(self) -> list[Container]:
        """The containers of every pod in the input."""
        return [each for pod in self.pods for each in self.containers_of(pod.template)]

    def containers_of(self, template: Node, *, init: bool = True) -> Sequence[Container]:
        """Return a pod's containers, its init containers first."""
        key = template.resource, template.path
        pod = self.pod_at.get(key) or Pod(template)
        if key not in self._containers:
            nodes = (*pod.init_containers, *pod.containers)
            self._containers[key] = [Container(node, pod.template, self) for node in nodes]
            for each in self._containers[key]:
                each.has_defaults = pod.has_defaults(each.node)
        return self._containers[key][0 if init else len(pod.init_containers) :]

    def volumes_of(self, template: Node) -> dict[str, Volume]:
        """Return a pod's volumes by name. All its containers share this reading."""
        if (key := (template.resource, template.path)) not in self._volumes:
            self._volumes[key] = volumes_of(_pod_spec(template), self.index)
        return self._volumes[key]

    def settings_of(self, resource: Resource) -> Settings | None:
        """Return the settings that a resource was rendered with, if they are known."""
        app = self.used.get(resource, self.settings)
        name = resource.kind, self.index.namespace_of(resource), resource.name_or_prefix
        return settings_for(app, *name) if app else None

    def relation(self, caller: Resource, server: Resource) -> Relation:
        """Say whether one render has both of these, and if not, what the caller's render knows."""
        return Relation.USES if server in self.used else Relation.SAME_APP

    def find(self, group: str, kind: str, namespace: str, name: str) -> Resource | None:
        """Find an object in this namespace, or one with no namespace, which may land in any."""
        return self.index.find(group, kind, namespace, name) or self.index.find(
            group, kind, "", name
        )

    def selected(self, namespace: str, selector: Json) -> list[Pod]:
        """Return the pods that have all these labels. An empty selector selects none."""
        found = (self._labelled.get((namespace, k, str(v)), []) for k, v in selector.items())
        return [pod for pod in min(found, key=len, default=[]) if selects(selector, pod.labels)]

    def _named_services(
        self, names: tuple[str, ...], namespace: str
    ) -> dict[tuple[Resource, Path], dict[Resource, None]]:
        """Return, for each pod template, its Services that a certificate's names stand for."""
        found: dict[tuple[Resource, Path], dict[Resource, None]] = defaultdict(dict)
        for name in dict.fromkeys(each.split(".")[0] for each in names):
            service = self.find("", "Service", namespace, name)
            if service and names_service(names, name, service.namespace):
                for pod in self.selected(namespace, service["spec"]["selector"].mapping):
                    found[pod.template.resource, pod.template.path][service] = None
        return found

    def holder(self, ref: Ref) -> Resource | None:
        """Return the Secret or ConfigMap itself, if the input has it."""
        return self.find("", ref.kind, ref.namespace, ref.name)

    def _keys(self, ref: Ref) -> set[str] | None:
        """Return the keys that a Secret or ConfigMap will have in the cluster, if that is known."""
        holder = self.holder(ref)
        found = set(holder.file_names()) if holder else set()
        if holder and holder.annotations.get(INJECT_CA_BUNDLE):
            return found | {"service-ca.crt"}
        if holder and holder.labels.get(TRUSTED_BUNDLE):
            return found | {"ca-bundle.crt"}
        if asker := self._asker(ref):
            extra = {"ca.crt", "tls-combined.pem"} if asker.kind == "Certificate" else set()
            return found | extra | {"tls.crt", "tls.key"}
        if sealed := self._sealed(ref):
            spec = sealed["spec"]
            return {*spec["encryptedData"].mapping, *spec["template"]["data"].mapping}
        is_placeholder = ref.kind == "Secret" and not found  # its values are kept out of Git
        return found if holder and not is_placeholder else None

    def _read(self, ref: Ref) -> CertificateFile:
        """Return what the input tells of a file, whoever fills it."""
        holder = self.holder(ref)
        if holder and (data := holder.file(ref.key)):
            return CertificateFile(ref, "inline", holder, data)
        if asker := self._asker(ref):
            return self.requested(ref, asker)
        if holder and holder.annotations.get(INJECT_CA_BUNDLE):
            return service_ca(ref, holder)
        if hidden := self._sealed(ref) or (holder and holder.labels.get(TRUSTED_BUNDLE) and holder):
            return CertificateFile(ref, "hidden", hidden)
        return CertificateFile(ref, "inline" if holder else "outside", holder)

    def requested(self, ref: Ref, asker: Resource) -> CertificateFile:
        """Describe what the cluster will issue for a Certificate, or for an annotated Service."""
        namespace = self.index.namespace_of(asker)
        if asker.kind == "Service":
            return service_ca(ref, asker, service_names(asker.name, namespace, "cluster.local")[2:])
        spec = asker["spec"]
        names = tuple(node.text for key in ("dnsNames", "ipAddresses") for node in spec[key])
        issuer, root = self._signers(asker)
        return CertificateFile(ref, "cert-manager", asker, b"", names, issuer, root)

    def _signers(self, certificate: Resource) -> tuple[str, str]:
        """Name a Certificate's issuer, and the self-signed Certificate that its chain ends in."""
        title, seen = "", set()
        current: Resource | None = certificate
        while current and current not in seen:
            seen.add(current)
            ref = self._issuer_ref(current["spec"]["issuerRef"])
            title = title or str(ref)
            if not (issuer := self.find(CERT_MANAGER, *ref[:3])):
                break
            if issuer["spec"]["selfSigned"]:
                root = str(Ref("Certificate", self.index.namespace_of(current), current.name))
                return (root if current is certificate else title), root
            current = self._ca_of(issuer, ref.namespace)
        return title, ""

    def _issuer_ref(self, node: Node) -> Ref:
        kind = node["kind"].text or "Issuer"
        namespace = "" if "Cluster" in kind else self.index.namespace_of(node.resource)
        return Ref(kind, namespace, node.name)

    def _ca_of(self, issuer: Resource, namespace: str) -> Resource | None:
        secret = issuer["spec"]["ca"]["secretName"].text
        if issuer.kind == "Issuer" or not secret:
            return self._askers.get((namespace, secret)) if secret else None
        # A ClusterIssuer's Secret is in a namespace that only cert-manager's flags name.
        return next((each for (_, name), each in self._askers.items() if name == secret), None)

    def _asker(self, ref: Ref) -> Resource | None:
        is_secret = ref.kind == "Secret" and ref.name
        return self._askers.get((ref.namespace, ref.name)) if is_secret else None

    def _sealed(self, ref: Ref) -> Resource | None:
        found = self.find(_SEALED, "SealedSecret", ref.namespace, ref.name)
        return found if ref.kind == "Secret" else None
