"""Typed settings. Flags and Argo CD parameters beat the config, which beats the defaults."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple, Protocol

from render import config
from render.manifests.resource import Json, Node, Resource, without_nulls
from render.manifests.text import decode
from render.problems import Place, Problems, failure, nearest
from render.shapes import LABEL, require
from render.templating import template_names

DEFAULT_FEAST_VERSION = "0.66.0"
# No IPv6 range: with one in NO_PROXY, httpx fails to make any client.
_PRIVATE_NETWORKS = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
_CERTIFICATE_FILES = (".pem", ".crt", ".cer", ".der", ".p7b", ".p7c", ".cert")


class Files(Protocol):
    """The files that a config names. The host decides which may be read."""

    def read(self, path: Node) -> bytes: ...

    def folder(self, path: Node, suffixes: tuple[str, ...]) -> dict[str, bytes]: ...


class Overrides(NamedTuple):
    """What the host knows: flags or parameters, and facts about the cluster."""

    namespace: str | None = None
    platform: str | None = None
    issuer: str | None = None
    destination: str | None = None  # Argo CD's namespace, which the config beats
    apis: frozenset[str] = frozenset()  # empty when the cluster is unknown


class IssuerSettings(NamedTuple):
    type: str
    trust_domain: str
    seed_fingerprint: str
    ca_fingerprint: str
    generation: int
    also_trust: tuple[Node, ...]
    rekey: Mapping[str, int]
    issued_at: date | None
    issuer_ref: Json | None
    ca_namespace: str


class FeastSettings(NamedTuple):
    mode: str | None
    version: tuple[int, ...]
    version_is_explicit: bool


class RaySettings(NamedTuple):
    mtls: bool
    oauth: bool
    network_policy: bool
    token_auth: bool
    peers: tuple[Json, ...]
    operator_namespace: str | None


class TrustSource(NamedTuple):
    at: Node
    files: Mapping[str, bytes]  # of a file, folder or inline source


class ProxySettings(NamedTuple):
    http: str | Json | None
    https: str | Json | None
    no_proxy: tuple[str, ...]
    pod_networks: tuple[str, ...]


class Images(NamedTuple):
    feast: str
    grpcurl: str
    kubectl: str
    oauth_proxy: str
    create_cert: str | None  # default: the Ray container's
    shell: str


class Settings(NamedTuple):
    at: Node  # the config's spec, for messages
    name: str
    namespace: str | None
    openshift: bool
    apis: frozenset[str]
    cluster_domain: str
    ingress_domain: str | None
    issuer: IssuerSettings
    secrets: str
    sealing_cert: bytes
    feast: FeastSettings
    ray: RaySettings
    trust: tuple[TrustSource, ...]
    proxy: ProxySettings | None
    adopt: bool
    images: Images
    templates: Mapping[str, str]

    def serves(self, group: str) -> bool:
        return _serves(self.apis, group)


def read_settings(source: Resource | None, overrides: Overrides, files: Files) -> Settings:
    source = source or Resource(
        {"apiVersion": config.API_VERSION, "kind": config.KIND, "metadata": {"name": "default"}}
    )
    require(config.CONFIG, source.root)
    at, problems = source["spec"], Problems()
    spec: Json = without_nulls(at.mapping)
    issuer, feast, ray = (spec.get(key, {}) for key in ("issuer", "feast", "ray"))

    issuer_type = overrides.issuer or issuer.get("type")
    platform = overrides.platform or spec.get("platform", "auto")
    on_openshift = _serves(overrides.apis, "route.openshift.io")
    openshift = platform == "openshift" or (
        platform == "auto" and (on_openshift if overrides.apis else issuer_type == "openshift")
    )
    version = feast.get("version", DEFAULT_FEAST_VERSION).removeprefix("v")
    oauth = ray.get("oauth", "auto")
    sealing_cert, templates = b"", {}
    with problems.collect():
        sealing_cert = _sealing_cert(at, files)
    with problems.collect():
        templates = _templates(at["templates"], files, problems)

    settings = Settings(
        at=at,
        name=source.name,
        namespace=overrides.namespace or spec.get("namespace") or overrides.destination,
        openshift=openshift,
        apis=overrides.apis,
        cluster_domain=spec.get("clusterDomain", "cluster.local"),
        ingress_domain=spec.get("ingressDomain"),
        issuer=IssuerSettings(
            type=issuer_type or ("openshift" if openshift else "local"),
            trust_domain=issuer.get("trustDomain", "default"),
            seed_fingerprint=issuer.get("seedFingerprint", ""),
            ca_fingerprint=issuer.get("caFingerprint", ""),
            generation=issuer.get("generation", 1),
            also_trust=tuple(at["issuer"]["alsoTrust"]),
            rekey=issuer.get("rekey", {}),
            issued_at=config.parse_date(issuer.get("issuedAt", "")),
            issuer_ref=issuer.get("issuerRef"),
            ca_namespace=issuer.get("caNamespace", "cert-manager"),
        ),
        secrets=spec.get("secrets", "inline"),
        sealing_cert=sealing_cert,
        feast=FeastSettings(
            feast.get("mode"), tuple(map(int, version.split("."))), "version" in feast
        ),
        ray=RaySettings(
            mtls=ray.get("mtls", True),
            oauth=openshift if oauth == "auto" else oauth,
            network_policy=ray.get("networkPolicy", True),
            token_auth=ray.get("tokenAuth", False),
            peers=tuple(ray.get("peers", ())),
            operator_namespace=ray.get("operatorNamespace"),
        ),
        trust=tuple(_trust_source(node, files, problems) for node in at["trust"]["sources"]),
        proxy=_proxy(spec.get("proxy", {})),
        adopt=spec.get("adopt", False),
        images=_images(spec.get("images", {}), version),
        templates=templates,
    )
    _check_together(settings, problems)
    problems.stop_on_error()
    return settings


def _serves(apis: frozenset[str], group: str) -> bool:
    return any(api.startswith(f"{group}/") for api in apis)


def _images(given: Json, feast_version: str) -> Images:
    return Images(
        feast=given.get("feast", f"quay.io/feastdev/feature-server:{feast_version}"),
        grpcurl=given.get("grpcurl", "docker.io/fullstorydev/grpcurl:v1.9.1-alpine"),
        kubectl=given.get("kubectl", "quay.io/openshift/origin-cli:4.17"),
        oauth_proxy=given.get("oauthProxy", "quay.io/openshift/origin-oauth-proxy:4.17"),
        create_cert=given.get("createCert"),
        shell=given.get("shell", "docker.io/library/busybox:1.37.0"),
    )


def _proxy(given: Json) -> ProxySettings | None:
    if "http" not in given and "https" not in given:
        return None
    networks = given.get("podNetworks", _PRIVATE_NETWORKS)
    return ProxySettings(
        given.get("http"), given.get("https"), tuple(given.get("noProxy", ())), tuple(networks)
    )


def _trust_source(at: Node, files: Files, problems: Problems) -> TrustSource:
    found: dict[str, bytes] = {}
    with problems.collect():
        if at["file"]:
            found = {at["file"].text: files.read(at["file"])}
        elif at["pem"]:
            found = {"this text": at["pem"].text.encode()}
        elif at["folder"] and not (found := files.folder(at["folder"], _CERTIFICATE_FILES)):
            endings = ", ".join(_CERTIFICATE_FILES)
            problems.error(at["folder"], f"{at['folder'].text} has no file that ends in {endings}")
    return TrustSource(at, found)


def _sealing_cert(at: Node, files: Files) -> bytes:
    if at["secrets"].text != "sealed":
        return b""
    if not at["sealingCert"]:
        remedy = "Save the output of `kubeseal --fetch-cert` and name that file here."
        raise failure(at["sealingCert"], "is missing, and secrets: sealed needs it", remedy)
    return files.read(at["sealingCert"])


def _templates(at: Node, files: Files, problems: Problems) -> dict[str, str]:
    if not at:
        return {}
    found = files.folder(at, ("",))
    known = template_names()
    for name in sorted(found.keys() - known):
        # Files that start with _ are the user's own, for others to include.
        if not name.rpartition("/")[2].startswith("_") and not name.endswith(".md"):
            place = Place(f"{at.text}/{name}")
            match = nearest(name, known)
            remedy = f"Did you mean {match}?" if match else "Start your own files' names with _."
            problems.error(place, "this replaces no template", remedy)
    return {name: decode(data, name) for name, data in sorted(found.items())}


def _check_together(settings: Settings, problems: Problems) -> None:
    at, issuer = settings.at, settings.issuer
    if settings.namespace and not LABEL.accepts(settings.namespace):
        problems.error(Place(field="namespace"), f"must be {LABEL.expects}")
    if issuer.type == "openshift" and not settings.openshift:
        remedy = "Choose the local or cert-manager issuer."
        problems.error(at["issuer"]["type"], "the openshift issuer needs OpenShift", remedy)
    if settings.ray.oauth and not settings.openshift:
        remedy = "Remove it; ray.tokenAuth protects the dashboard elsewhere."
        problems.error(at["ray"]["oauth"], "oauth-proxy needs OpenShift", remedy)
    if at["proxy"].mapping and not settings.proxy:
        problems.error(at["proxy"], "names no proxy", "Set http, https or both.")
    for needed, group, node in (
        (settings.openshift, "route.openshift.io", at["platform"]),
        (issuer.type == "cert-manager", "cert-manager.io", at["issuer"]["type"]),
    ):
        if needed and settings.apis and not settings.serves(group):
            remedy = "Install it there, or change this setting."
            problems.error(node, f"the cluster does not serve {group}", remedy)
