"""The shape of tls-render.yaml. It validates the file and is the JSON Schema for editors."""

import json
import re
from datetime import date
from ipaddress import ip_network

from render import marks
from render.manifests.resource import Node, Resource, without_nulls
from render.pki.validity import EARLIEST, LATEST
from render.shapes import (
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

API_VERSION = f"{marks.GROUP}/v1alpha1"
KIND = "TLSRender"
CHECK_KIND = "TLSCheck"
MARKER_KIND = "RanWithEnableExec"  # named for the error that kustomize gives when it is missing
FILE_NAME = "tls-render.yaml"
FILE_NAMES = (FILE_NAME, "tls-render.yml")
EXPIRES_WITHIN = 30  # days
ONE_CONFIG = "One build has one configuration: keep the outermost, or make them equal."

PLATFORM = choice("auto kubernetes openshift")
ISSUER_TYPE = choice("local openshift cert-manager")
_PATH = matching(r"[^\x00]+", "a path")
_IMAGE = matching(r"\S+", "an image reference")


def parse_date(text: str) -> date | None:
    """A date, or the date in a timestamp: kustomize rewrites the one as the other."""
    try:
        day = date.fromisoformat(text.removesuffix("T00:00:00Z"))
    except ValueError:
        return None
    return day if EARLIEST <= day <= LATEST else None


def digest(resource: Resource) -> str:
    """Equal for configs that render alike, however kustomize has respelt them."""
    spec = without_nulls(resource["spec"].mapping) | {"resources": None}
    return "c" + marks.digest(json.dumps(spec, sort_keys=True).replace("T00:00:00Z", ""))


def _is_date(node: Node) -> str | None:
    return None if parse_date(node.text) else "must be a date from 2000 on, such as 2026-12-01"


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


_ISSUER = {
    "type": ISSUER_TYPE.described("Default: openshift on OpenShift, else local."),
    "trustDomain": LABEL.described("Separates environments that share a seed."),
    "seedFingerprint": TEXT.described("Written by init. Another seed is then an error."),
    "caFingerprint": matching(
        "[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){31}", "a SHA-256 fingerprint with colons"
    ).described("Of your own CA's root. Another CA, or none, is then an error."),
    "generation": at_least(1).described("Which root signs."),
    "alsoTrust": list_of(either(at_least(1), TEXT)).described(
        "More roots to trust during a rollover: generations, or PEM certificates."
    ),
    "rekey": map_of(at_least(1))
    .checked(_names_owners)
    .described("How often each Kind/namespace/name was re-keyed."),
    "issuedAt": TEXT.checked(_is_date).described("Pins validity, so that only a commit renews."),
    "issuerRef": record({"name": NAME, "kind": TEXT, "group": TEXT}, "name").described(
        "The cert-manager issuer. Default: a CA that tls-render declares."
    ),
    "caNamespace": LABEL.described("cert-manager's cluster resource namespace."),
}
_FEAST = {
    "mode": choice("standalone operator").described("operator keeps the FeatureStore."),
    "version": matching(r"v?\d{1,4}\.\d{1,4}\.\d{1,4}", "a version such as 0.66.0").described(
        "Decides the default image, layout and authorization."
    ),
}
_PEER = record({"podSelector": MAPPING, "namespaceSelector": MAPPING, "ipBlock": MAPPING})
_RAY = {
    "mtls": FLAG.described("Mutual TLS between Ray's processes."),
    "oauth": either(FLAG, choice("auto")).described("oauth-proxy in front of the dashboard."),
    "networkPolicy": FLAG.described("NetworkPolicies around the plain-HTTP ports."),
    "tokenAuth": FLAG.described("Ray's token authentication."),
    "peers": list_of(
        _PEER.checked(lambda peer: None if any(node for _, node in peer.entries()) else "is empty")
    ).described("More NetworkPolicy peers that may submit jobs."),
    "operatorNamespace": LABEL.described("Where KubeRay runs. Default: any namespace."),
}
_SOURCE = {
    "file": _PATH.described("A PEM, DER or PKCS#7 file."),
    "folder": _PATH.described("Every certificate file in a folder."),
    "pem": TEXT.described("Inline PEM."),
    "configMap": matching(r"([^/]+/)?[^/]+", "[namespace/]name").described("In the input."),
    "ownRoot": FLAG.described("The local issuer's root."),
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
_PROXY = {
    "http": _PROXY_URL.described("For http:// URLs: a URL, or {secretKeyRef: {name, key}}."),
    "https": _PROXY_URL.described("For https:// URLs, in the same forms."),
    "noProxy": list_of(matching(r"[^\s,]+", "one host, suffix or address range")).described(
        "More hosts, .suffixes and ranges to reach directly."
    ),
    "podNetworks": list_of(TEXT.checked(_is_network)).described(
        "Ranges that Ray pods reach directly. Default: the private IPv4 ranges."
    ),
}
_IMAGES = dict.fromkeys(
    ("feast", "grpcurl", "kubectl", "oauthProxy", "createCert", "shell"), _IMAGE
)

_SPEC = {
    "resources": list_of(_PATH).described("Input files and folders. Default: this folder's."),
    "namespace": LABEL.described("For resources that name none."),
    "platform": PLATFORM.described("auto reads KUBE_API_VERSIONS."),
    "clusterDomain": DOMAIN.described("The cluster's DNS domain."),
    "ingressDomain": DOMAIN.described("The domain of Routes and Ingresses."),
    "issuer": record(_ISSUER),
    "secrets": choice("inline sealed omit").described("How our Secrets are written."),
    "sealingCert": _PATH.described("The Sealed Secrets controller's certificate."),
    "feast": record(_FEAST),
    "ray": record(_RAY),
    "trust": record({"sources": _SOURCES}),
    "proxy": record(_PROXY),
    "adopt": FLAG.described("Fulfil cert-manager and service-ca requests found in the input."),
    "images": record(_IMAGES).described("Replacements for the images that tls-render chooses."),
    "templates": _PATH.described("A folder whose files replace the built-in templates."),
}
CONFIG = record(
    {
        "apiVersion": choice(API_VERSION),
        "kind": choice(KIND),
        "metadata": partial({"name": LABEL}, "name"),
        "spec": record(_SPEC),
    },
    "apiVersion kind metadata",
)
CHECK = record(
    {
        "apiVersion": choice(API_VERSION),
        "kind": choice(CHECK_KIND),
        "metadata": MAPPING,
        "spec": record({"expiresWithin": at_least(0)}),
    }
)
