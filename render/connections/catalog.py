"""What the manifests say of a file in a Secret or ConfigMap, even one that the cluster fills."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from typing import Any, Literal, NamedTuple, TypeVar, TypeVarTuple

from render.config.per_resource import settings_for
from render.config.settings import Settings
from render.issuers.base import CERT_MANAGER, INJECT_CA_BUNDLE, SERVING_CERT_SECRET, service_names
from render.manifests.index import Index
from render.manifests.pods import Pod, selects
from render.manifests.resource import Json, Node, Resource
from render.pki import chains, pem

SERVICE_CA = "OpenShift's service CA"
TRUSTED_BUNDLE = "config.openshift.io/inject-trusted-cabundle"
_SEALED = "bitnami.com"

Provider = Literal["inline", "cert-manager", "service-ca", "hidden", "outside"]
_Arguments = TypeVarTuple("_Arguments")
_Answer = TypeVar("_Answer")


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str
    key: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}".replace(" /", " ")


@dataclass(frozen=True)
class Material:
    """A server's certificate, or the CAs of a client. Its bytes are parsed when a check asks."""

    ref: Ref
    source: Provider
    holder: Resource | None = None  # the object that holds it, or asks for it
    data: bytes = field(default=b"", repr=False)  # if the input holds it; may include a key
    asked_names: tuple[str, ...] | None = None  # if it is yet to be issued
    asked_issuer: str = ""
    root: str = ""  # of an in-cluster CA, when the input shows it

    @cached_property
    def certificates(self) -> tuple[pem.Certificate, ...]:
        return tuple(pem.certificates_in(self.data)) if self.data else ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.asked_names is None and self.certificates:
            return tuple(chains.alt_names(self.certificates[0]))
        return self.asked_names or ()

    @cached_property
    def issuer(self) -> str:
        return chains.issuer_title(self.certificates[0]) if self.certificates else self.asked_issuer

    @property
    def is_known(self) -> bool:
        return self.source not in ("hidden", "outside")

    @property
    def is_readable(self) -> bool:
        """Whether the input tells what certificates it holds, and there are any."""
        return self.is_known and (self.source != "inline" or bool(self.certificates))


def accepts(anchors: Material, served: Material) -> bool | None:
    """Whether a client with these CAs accepts that certificate. None if the input can't tell."""
    if anchors.source == served.source == "inline":
        return _is_trusted(served.data, anchors.data)
    if anchors.source == served.source and anchors.issuer and anchors.issuer == served.issuer:
        return True
    if anchors.root and served.root:
        return anchors.root == served.root
    if anchors.source == "service-ca" and served.source == "inline":
        return served.issuer.startswith("openshift-service-serving-signer")
    return None


@lru_cache(maxsize=2**13)  # several passes over a repository's calls each ask again
def _is_trusted(served: bytes, trusted: bytes) -> bool:
    chain, anchors = pem.certificates_in(served), pem.certificates_in(trusted)
    return bool(chain) and (chain[0] in anchors or chains.verifies(chain, anchors))


@lru_cache(maxsize=2**13)
def misnames_anchor(served: bytes, trusted: bytes) -> bool:
    """As `chains.misnames_anchor`, for the `data` of two materials."""
    chain = pem.certificates_in(served)
    return bool(chain) and chains.misnames_anchor(chain, pem.certificates_in(trusted))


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
        self._labelled: dict[tuple[str, str, str], list[Pod]] = defaultdict(list)
        for pod in self.pods:
            for key, value in pod.labels.items():
                self._labelled[index.namespace_of(pod.template.resource), key, str(value)].append(
                    pod
                )
        self.read, self.keys = cache(self._read), cache(self._keys)  # many pods may share a file
        self._answers: dict[tuple[object, ...], Any] = {}

    def once(self, ask: Callable[[*_Arguments], _Answer], *arguments: *_Arguments) -> _Answer:
        """What `ask` gives. A cache of its own would keep this catalog, and its app, alive."""
        if (key := (ask, *arguments)) not in self._answers:
            self._answers[key] = ask(*arguments)
        answer: _Answer = self._answers[key]
        return answer

    def settings_of(self, resource: Resource) -> Settings | None:
        """Those that it was rendered with, if they are known."""
        app = self.used.get(resource, self.settings)
        name = resource.kind, self.index.namespace_of(resource), resource.name_or_prefix
        return settings_for(app, *name) if app else None

    def find(self, group: str, kind: str, namespace: str, name: str) -> Resource | None:
        """An object with no namespace may land in any."""
        return self.index.find(group, kind, namespace, name) or self.index.find(
            group, kind, "", name
        )

    def selected(self, namespace: str, selector: Json) -> list[Pod]:
        """The pods that have all these labels. No labels select nothing."""
        found = (self._labelled.get((namespace, k, str(v)), []) for k, v in selector.items())
        return [pod for pod in min(found, key=len, default=[]) if selects(selector, pod.labels)]

    def holder(self, ref: Ref) -> Resource | None:
        """The Secret or ConfigMap itself, if the input has it."""
        return self.find("", ref.kind, ref.namespace, ref.name)

    def _keys(self, ref: Ref) -> set[str] | None:
        """Those that it will have in the cluster, if the input says."""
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

    def _read(self, ref: Ref) -> Material:
        """What the input tells of this file, whoever fills it."""
        holder = self.holder(ref)
        if holder and (data := holder.file(ref.key)):
            return Material(ref, "inline", holder, data)
        if asker := self._asker(ref):
            return self.requested(ref, asker)
        if holder and holder.annotations.get(INJECT_CA_BUNDLE):
            return service_ca(ref, holder)
        if hidden := self._sealed(ref) or (holder and holder.labels.get(TRUSTED_BUNDLE) and holder):
            return Material(ref, "hidden", hidden)
        return Material(ref, "inline" if holder else "outside", holder)

    def requested(self, ref: Ref, asker: Resource) -> Material:
        """What the cluster will issue for a Certificate, or for an annotated Service."""
        namespace = self.index.namespace_of(asker)
        if asker.kind == "Service":
            return service_ca(ref, asker, service_names(asker.name, namespace, "cluster.local")[2:])
        spec = asker["spec"]
        names = tuple(node.text for key in ("dnsNames", "ipAddresses") for node in spec[key])
        issuer, root = self._signers(asker)
        return Material(ref, "cert-manager", asker, b"", names, issuer, root)

    def _signers(self, certificate: Resource) -> tuple[str, str]:
        """Its issuer, and the self-signed Certificate that its chain ends in."""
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


def service_ca(ref: Ref, holder: Resource, names: tuple[str, ...] = ()) -> Material:
    """Material that OpenShift fills in for `holder`."""
    return Material(ref, "service-ca", holder, b"", names, SERVICE_CA, SERVICE_CA)


def without_key_id(title: str) -> str:
    """A derived CA's name ends in its key's identifier, which would show whose seed was used."""
    return re.sub(r"^(tls-render .* root \d+|.* CA) [0-9a-f]{8}$", r"\1", title)
