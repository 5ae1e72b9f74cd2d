"""`adopt: true`: answer requests to cert-manager and service-ca with the chosen issuer."""

from collections.abc import Iterator

from render.issuers import base
from render.issuers.base import Issuer
from render.manifests import pods
from render.manifests.callers import CALLER_KINDS, client_configs
from render.manifests.resource import Node
from render.problems import failure
from render.shapes import TEXT_MAP, partial, require
from render.webhooks.certificates import LEAVE, adopt_certificates
from render.webhooks.injection import Caller
from render.webhooks.serving import CERT_MANAGER, Serving
from render.workspace import Workspace

_SERVING = (base.SERVING_CERT_SECRET, "service.alpha.openshift.io/serving-cert-secret-name")
_INJECTING = (base.INJECT_CA_BUNDLE, "service.alpha.openshift.io/inject-cabundle")
_UNMET = [f"{CERT_MANAGER}/{key}" for key in ("issuer", "cluster-issuer", "inject-apiserver-ca")]
_UNMET += ["kubernetes.io/tls-acme"]


def adopt(work: Workspace, issuer: Issuer, serving: Serving) -> list[Caller]:
    """Hands `serving` the requests for certificates, and returns those for a caBundle."""
    found: list[Caller] = []
    # A request to the chosen issuer is met as it stands.
    if work.settings.issuer.type != "cert-manager":
        found += _from_cert_manager(work, issuer, serving)
        _report_unmet(work)
    if work.settings.issuer.type != "openshift":
        found += _from_service_ca(work, issuer, serving)
    return found


def _from_cert_manager(work: Workspace, issuer: Issuer, serving: Serving) -> Iterator[Caller]:
    secrets = adopt_certificates(work, issuer, serving)
    remedy = f"Add it. {LEAVE}"
    for request in _requests(work, base.INJECT_CA_FROM, *CALLER_KINDS):
        namespace, _, name = request.text.partition("/")
        if request.text not in secrets and work.find(CERT_MANAGER, "Certificate", namespace, name):
            continue  # left to cert-manager, and so is this
        if not _take_caller(request):
            continue
        if request.text in secrets:
            yield Caller(request, secrets[request.text], adopted=True)
        else:
            work.problems.error(request, f"Certificate {request.text} is not in the input", remedy)
    for request in filter(_take_caller, _requests(work, base.INJECT_CA_FROM_SECRET, *CALLER_KINDS)):
        namespace, _, name = request.text.partition("/")
        if request.text in secrets.values() or serving.users_own(namespace, name):
            yield Caller(request, request.text, adopted=True)
        else:
            work.problems.error(request, f"Secret {request.text} is not in the input", remedy)


def _report_unmet(work: Workspace) -> None:
    for resource in work.inputs:
        asked = [resource.annotation(key) for key in _UNMET if key in resource.annotations]
        asked += [
            volume["csi"]
            for template in pods.templates_in(resource)
            for volume in template["spec"]["volumes"]
            if volume["csi"]["driver"].text.endswith(CERT_MANAGER)
        ]
        for request in asked:
            if request.value not in (None, "false"):
                work.problems.error(request, "is a request that can't be met offline", LEAVE)
    for resource in () if work.problems.failed else work.inputs:
        if resource.group == CERT_MANAGER and work.find(*work.key(resource)):
            remedy = f"Remove it. {LEAVE}"
            work.problems.warn(resource, "stays, so the cluster needs cert-manager", remedy)


def _from_service_ca(work: Workspace, issuer: Issuer, serving: Serving) -> Iterator[Caller]:
    for key in _SERVING:
        for request in _requests(work, key, "Service"):
            _take(request)
            with work.problems.collect():
                serving.ask(request.resource, request)
    for key in _INJECTING:
        for request in _requests(work, key, *CALLER_KINDS):
            if _take_caller(request) and request.text == "true":
                yield Caller(request, "true", adopted=True)
        for request in _requests(work, key, "ConfigMap"):
            if request.text == "true":
                with work.problems.collect():
                    _fill_config_map(request, work, issuer)


def _fill_config_map(request: Node, work: Workspace, issuer: Issuer) -> None:
    config_map = request.resource
    if not (ca := issuer.injection(work.claim(config_map), "").ca_pem):
        remedy = "Use the local issuer, or have trust-manager fill it."
        raise failure(request, "can't be met: cert-manager fills no ConfigMaps", remedy)
    require(partial({"data": TEXT_MAP}), config_map.root)
    _take(request)
    config_map.root.ensure("data", {}).value["service-ca.crt"] = ca


def _requests(work: Workspace, key: str, *kinds: str) -> list[Node]:
    return [request for resource, request in work.requests(key) if resource.kind in kinds]


def _take(request: Node) -> None:
    """Remove the annotation, so that nothing in the cluster answers it too."""
    request.resource.drop_annotation(str(request.path[-1]))


def _take_caller(request: Node) -> bool:
    """Whether there is anything to fill: kubebuilder also annotates CRDs with no webhook."""
    _take(request)
    return bool(client_configs(request.resource))
