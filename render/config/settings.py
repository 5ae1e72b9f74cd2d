"""Every key of tls-render.yaml, declared once: its type, shape, description and default."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from ipaddress import ip_network
from typing import Annotated, NamedTuple

from render import codes, config
from render.config.backends import ISSUERS, SECRET_WRITERS
from render.config.sections import shape_of
from render.manifests.resource import Json, Node, without_nulls
from render.manifests.shapes import (
    DOMAIN,
    FLAG,
    KEY,
    LABEL,
    MAPPING,
    NAME,
    TEXT,
    at_least,
    choice,
    either,
    list_of,
    map_of,
    matching,
    partial,
    record,
)
from render.manifests.target import TARGET, Target
from render.pki.key_types import KEY_TYPES
from render.pki.lifetime import HOUR, YEAR, parse_duration

DEFAULT_FEAST_VERSION = "0.66.0"
PLATFORM = choice("auto kubernetes openshift")
ISSUER_TYPE = choice(" ".join(ISSUERS))
# The line above a root in alsoTrust, while one seed replaces another. A stored format.
SEED_ENTRY = re.compile(r"(next|previous) seed (fp-[0-9a-f]{16})\n")


def _is_date(node: Node) -> str | None:
    is_date = config.parse_date(node.text)
    return None if is_date else "must be a date from 2000 on, such as 2026-12-01"


def _is_duration(node: Node) -> str | None:
    # cert-manager refuses less, and a CA that we declare may have no more left.
    duration = parse_duration(node.text)
    if duration and HOUR <= duration <= 5 * YEAR:
        return None
    return "must be from 1h to 43800h, in hours: 32 days are 768h"


def _is_network(node: Node) -> str | None:
    try:
        ip_network(node.text)
    except ValueError:
        return "must be an address range such as 10.0.0.0/8"
    return None


def _has_no_password(node: Node) -> str | None:
    if re.search(r"(:|%3[aA]).*@", node.text.partition("://")[2]):
        return "holds a password; keep the URL in a Secret and use {secretKeyRef: {name, key}}"
    return None


def _names_owners(node: Node) -> str | None:
    wrong = [key for key in node.value if not re.fullmatch(r"[A-Z]\w*/[^/]+/[^/]+", key)]
    return f"{wrong[0]} is not of the form Kind/namespace/name" if wrong else None


def _key_needs_config_map(node: Node) -> str | None:
    return "key goes with configMap only" if node["key"] and not node["configMap"] else None


PATH = matching(r"[^\x00]+", "a path")
RELEASE_NAME = matching(
    f"(?=.{{1,53}}$){DOMAIN.pattern}", "a lower-case DNS name of at most 53 characters"
)
_IMAGE = matching(r"\S+", "an image reference")
_VERSION = matching(r"v?\d{1,4}\.\d{1,4}\.\d{1,4}", "a version with three parts, such as 0.66.0")
_SHA256 = matching("[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){31}", "a SHA-256 fingerprint with colons")
_ROOTS = list_of(either(at_least(1), TEXT))
_COUNTS = map_of(at_least(1)).checked(_names_owners)
_FINDINGS = list_of(record({"code": choice(" ".join(codes.BY_NAME)), "target": TARGET}, "code"))
_FIELD_PATHS = list_of(
    matching(r"[-\w]+(\[\*?\])?(\.([-\w]+(\[\*?\])?|\*))*", "a path such as spec.template")
).checked(lambda paths: None if paths.value else "is empty")
_KIND = matching(r"[A-Z]\w*", "a kind")
_POD_KINDS = list_of(
    record({"group": DOMAIN, "kind": _KIND, "paths": _FIELD_PATHS}, "group kind paths")
)
_DATE = TEXT.checked(_is_date)
_DURATION = TEXT.checked(_is_duration)
_KEY_TYPE = choice(" ".join(KEY_TYPES))
_ISSUER_REF = record({"name": NAME, "kind": TEXT, "group": TEXT}, "name")
_PEER = record({"podSelector": MAPPING, "namespaceSelector": MAPPING, "ipBlock": MAPPING})
_PEERS = list_of(_PEER.checked(lambda peer: None if without_nulls(peer.value) else "is empty"))
_SERVERS = ("online", "offline", "registry", "registry-rest", "ui", "lineage")
_CALLERS = map_of(list_of(LABEL)).checked(
    lambda at: None if at.mapping.keys() <= {*_SERVERS} else f"takes only {', '.join(_SERVERS)}"
)
_PORT = at_least(1).checked(lambda port: "must be a port number" if port.value > 65535 else None)
_PARENT = {"name": NAME, "namespace": LABEL, "sectionName": DOMAIN, "port": _PORT}
_PARENTS = list_of(record(_PARENT | {"group": DOMAIN, "kind": _KIND}, "name"))
_HOSTS = list_of(matching(r"[^\s,]+", "one host, suffix or address range"))
_NETWORKS = list_of(TEXT.checked(_is_network))
# No IPv6 range: with one in NO_PROXY, httpx fails to make any client.
_PRIVATE_NETWORKS = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16")
_SOURCE = {
    "file": PATH.described("A PEM, DER or PKCS#7 file."),
    "folder": PATH.described("Every certificate file in a folder."),
    "pem": TEXT.described("Inline PEM."),
    "configMap": matching(r"([^/]+/)?[^/]+", "[namespace/]name").described("In the input."),
    "ownRoot": FLAG.described("The CA of the issuer."),
    "publicRoots": FLAG.described("Mozilla's roots. Included unless this is false."),
    "openshift": FLAG.described("The bundle that OpenShift injects."),
}
_SOURCES = list_of(
    record(_SOURCE | {"key": KEY}, one_of=" ".join(_SOURCE)).checked(_key_needs_config_map)
)
_PROXY_URL = either(
    matching(r"(https?|socks5h?)://\S+", "a URL such as http://proxy:3128").checked(
        _has_no_password
    ),
    record({"secretKeyRef": record({"name": NAME, "key": KEY}, "name key")}, "secretKeyRef"),
)


class IssuerSettings(NamedTuple):
    type: Annotated[str, ISSUER_TYPE, "Default: openshift on OpenShift, else local."]
    trust_domain: Annotated[str, LABEL, "Separates environments that share a seed."] = "default"
    seed_fingerprint: Annotated[str, TEXT, "Written by init. Another seed is then an error."] = ""
    ca_fingerprint: Annotated[
        str, _SHA256, "Of your own CA's root. Another CA, or none, is then an error."
    ] = ""
    generation: Annotated[int, at_least(1), "Which root signs."] = 1
    also_trust: Annotated[
        tuple[int | str, ...], _ROOTS, "More roots during a rollover: generations, or PEM text."
    ] = ()
    rekey: Annotated[Json, _COUNTS, "How often each Kind/namespace/name was re-keyed."] = {}
    issued_at: Annotated[date | None, _DATE, "Pins validity, so that only a commit renews."] = None
    key_type: Annotated[str, _KEY_TYPE, "Of leaves: P-256, the default, or RSA-2048."] = ""
    duration: Annotated[
        timedelta | None, _DURATION, "What we ask of cert-manager. Default: 8760h."
    ] = None
    issuer_ref: Annotated[
        Json | None, _ISSUER_REF, "The cert-manager issuer. Default: a CA that tls-render declares."
    ] = None
    ca_namespace: Annotated[str, LABEL, "cert-manager's cluster resource namespace."] = (
        "cert-manager"
    )


class FeastSettings(NamedTuple):
    version: Annotated[
        tuple[int, ...], _VERSION, "Decides the default image, layout and authorization."
    ]
    mode: Annotated[str, choice("standalone operator"), "operator keeps the FeatureStore."] = ""
    renewal: Annotated[
        str, choice("restart reload"), "Default: reload in standalone mode, else restart."
    ] = ""
    network_policy: Annotated[
        bool | str,
        either(FLAG, choice("auto")),
        "A NetworkPolicy around each store. auto admits its namespace, and gives way to OIDC.",
    ] = "auto"
    ui_route: Annotated[bool, FLAG, "On OpenShift, publishes the UI, which has no login."] = False
    peers: Annotated[tuple[Json, ...], _PEERS, "More NetworkPolicy peers that may call it."] = ()
    callers: Annotated[
        Mapping[str, Sequence[str]], _CALLERS, "By server: more namespaces that may use `calls`."
    ] = {}
    cluster_rbac: Annotated[
        bool, FLAG, "false leaves the servers' ClusterRole and its binding to an admin."
    ] = True

    @property
    def is_standalone(self) -> bool:
        return self.mode != "operator"

    @property
    def reloads(self) -> bool:
        return self.is_standalone and self.renewal != "restart"


class RaySettings(NamedTuple):
    mtls: Annotated[bool, FLAG, "Mutual TLS between Ray's processes."] = True
    oauth: Annotated[
        bool, either(FLAG, choice("auto")), "oauth-proxy in front of the dashboard."
    ] = False
    network_policy: Annotated[bool, FLAG, "NetworkPolicies around the plain-HTTP ports."] = True
    token_auth: Annotated[
        bool | str, either(FLAG, choice("auto")), "Ray's token. auto: wherever Ray has tokens."
    ] = "auto"
    https: Annotated[
        bool | str,
        either(FLAG, choice("auto")),
        "TLS for the dashboard, jobs and Serve. auto: wherever there is a token.",
    ] = "auto"
    https_certificate: Annotated[
        str,
        choice("auto issuer pod"),
        "Whether ray.https also asks cert-manager's issuer. auto: if there is an issuerRef.",
    ] = "auto"
    peers: Annotated[
        tuple[Json, ...], _PEERS, "More NetworkPolicy peers that may submit jobs."
    ] = ()
    cluster_rbac: Annotated[
        bool, FLAG, "false leaves the ClusterRoleBinding of enableK8sTokenAuth to an admin."
    ] = True
    operator_namespace: Annotated[
        str | None, LABEL, "Where KubeRay runs. A cluster with no token needs it."
    ] = None


class GatewaySettings(NamedTuple):
    is_on: bool  # by any mapping, even an empty one
    parent_refs: Annotated[
        tuple[Json, ...], _PARENTS, "The Gateways that our own TLSRoutes attach to."
    ] = ()


class VerifySettings(NamedTuple):
    is_on: bool  # by true, or by any mapping
    image: Annotated[str, _IMAGE, "Has Python 3.8 or later. Default: one that the input runs."] = ""
    stranger_namespace: Annotated[
        str, LABEL, "Where a stranger calls from, if a policy admits its own namespace."
    ] = ""


_VERIFY = either(FLAG, shape_of(VerifySettings))


def _sets_something(entry: Node) -> str | None:
    return None if entry["ray"] or entry["feast"] else "needs ray or feast"


_OVERRIDES = list_of(
    record(
        {"target": TARGET, "ray": shape_of(RaySettings), "feast": shape_of(FeastSettings)}, "target"
    ).checked(_sets_something)
)


class TrustSource(NamedTuple):
    """An entry of `trust.sources`."""

    at: Node
    files: Mapping[str, bytes]  # of a file, folder or inline source


class TrustSettings(NamedTuple):
    sources: Annotated[tuple[TrustSource, ...], _SOURCES, "What the CA bundle holds."]
    java: Annotated[bool, FLAG, "A trust store for Java, in annotated workloads."] = True


class ProxySettings(NamedTuple):
    http: Annotated[
        str | Json | None, _PROXY_URL, "For http:// URLs: a URL, or {secretKeyRef: {name, key}}."
    ] = None
    https: Annotated[str | Json | None, _PROXY_URL, "For https:// URLs, in the same forms."] = None
    no_proxy: Annotated[
        tuple[str, ...], _HOSTS, "More hosts, .suffixes and ranges to reach directly."
    ] = ()
    pod_networks: Annotated[
        tuple[str, ...], _NETWORKS, "Ranges that Ray pods reach directly. Default: private IPv4."
    ] = _PRIVATE_NETWORKS

    def __bool__(self) -> bool:
        return bool(self.http or self.https)


class Images(NamedTuple):
    feast: Annotated[str, _IMAGE, "Servers that name no image. Default: that of feast.version."]
    grpcurl: Annotated[str, _IMAGE, "The wait for Feast's registry."] = (
        "docker.io/fullstorydev/grpcurl:v1.9.1-alpine"
    )
    kubectl: Annotated[str, _IMAGE, "Feast's CronJob."] = "registry.k8s.io/kubectl:v1.34.1"
    oauth_proxy: Annotated[str, _IMAGE, "Ray's dashboard login."] = (
        "quay.io/openshift/origin-oauth-proxy:4.17"
    )
    https_proxy: Annotated[str, _IMAGE, "For ray.https: nginx 1.19.5 or later, and sh."] = (
        "docker.io/library/nginx:1.30-alpine"
    )
    create_cert: Annotated[str | None, _IMAGE, "Signs Ray pods' certificates. Default: Ray's."] = (
        None
    )
    shell: Annotated[str, _IMAGE, "Joins CA bundles, and makes Java's trust store."] = (
        "docker.io/library/busybox:1.37.0"
    )
    roots: Annotated[str, _IMAGE, "The same for a caller, which gets its public roots."] = (
        "docker.io/library/alpine:3.23"
    )


class HelmSettings(NamedTuple):
    chart: Annotated[str, PATH, "A chart's folder or archive. Default: this folder."] = "."
    release_name: Annotated[str, RELEASE_NAME, "Default: the chart's name."] = ""
    values_files: Annotated[tuple[str, ...], list_of(PATH), "Each beats those before it."] = ()


class Settings(NamedTuple):
    """The config's `spec`, with what the host knows. `reading` fills in what has no default."""

    at: Node  # for messages
    name: str
    apis: frozenset[str]  # empty when the cluster is unknown
    openshift: bool
    destination: str | None  # where Argo CD puts an object that names no namespace
    is_helm_release: bool  # whether Helm installs the result, in a namespace that it keeps from us
    namespace: Annotated[str | None, LABEL, "For resources that name none."]
    issuer: IssuerSettings
    sealing_cert: Annotated[bytes, PATH, "The Sealed Secrets controller's certificate."]
    feast: FeastSettings
    ray: RaySettings
    gateway: GatewaySettings
    trust: TrustSettings
    proxy: ProxySettings
    images: Images
    helm: HelmSettings
    verify: Annotated[
        VerifySettings, _VERIFY, "Try the calls after each sync, as Argo CD hooks or Helm tests."
    ]
    templates: Annotated[
        Mapping[str, str], PATH, "A folder whose files replace the built-in templates."
    ]
    overrides: Annotated[
        Mapping[Target, list[Node]], _OVERRIDES, "`ray` and `feast` settings for one resource."
    ]
    uses: Annotated[
        tuple[str, ...], list_of(PATH), "The folders of apps that this one calls. Only read."
    ] = ()
    resources: Annotated[
        tuple[str, ...], list_of(PATH), "Input files and folders. Default: this folder's."
    ] = ()
    platform: Annotated[str, PLATFORM, "auto reads KUBE_API_VERSIONS."] = "auto"
    cluster_domain: Annotated[str, DOMAIN, "The cluster's DNS domain."] = "cluster.local"
    ingress_domain: Annotated[str | None, DOMAIN, "The domain of Routes and Ingresses."] = None
    secrets: Annotated[str, choice(" ".join(SECRET_WRITERS)), "How our Secrets are written."] = (
        "inline"
    )
    adopt: Annotated[bool, FLAG, "Fulfil cert-manager and service-ca requests in the input."] = (
        False
    )
    pod_templates: Annotated[tuple[Json, ...], _POD_KINDS, "More kinds that carry pods."] = ()
    strict: Annotated[bool, FLAG, "Warnings fail the render."] = False
    accept: Annotated[tuple[Json, ...], _FINDINGS, "Findings that you have weighed."] = ()

    def serves(self, group: str) -> bool:
        """Say whether the cluster is known to serve this API group."""
        return serves(self.apis, group)


def serves(apis: frozenset[str], group: str) -> bool:
    """Say whether a list such as KUBE_API_VERSIONS has this group."""
    return any(api.startswith(f"{group}/") for api in apis)


CONFIG = record(
    {
        "apiVersion": choice(config.API_VERSION),
        "kind": choice(config.KIND),
        "metadata": partial({"name": LABEL}, "name"),
        "spec": shape_of(Settings),
    },
    "apiVersion kind metadata",
)
