"""`adopt: true`: answer requests to cert-manager and service-ca with the chosen issuer."""

from collections.abc import Iterator

from render import annotations, codes
from render.context import Context
from render.issuers import base
from render.issuers.base import CERT_MANAGER
from render.manifests.callers import CALLER_KINDS, client_configs, service_of
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.manifests.shapes import TEXT_MAP, partial, require
from render.problems import Problems, failure
from render.steps.webhooks.certificates import adopt_certificates, issuers_in
from render.steps.webhooks.injection import CABundleRequest
from render.steps.webhooks.requested import LEAVE
from render.steps.webhooks.serving import ServingCertificates

_SERVING = (base.SERVING_CERT_SECRET, "service.alpha.openshift.io/serving-cert-secret-name")
_INJECTING = (base.INJECT_CA_BUNDLE, "service.alpha.openshift.io/inject-cabundle")
_CERT_MANAGER_INJECTING = (base.INJECT_CA_FROM, base.INJECT_CA_FROM_SECRET)
_UNMET = [f"{CERT_MANAGER}/{key}" for key in ("issuer", "cluster-issuer", "inject-apiserver-ca")]
_UNMET += ["kubernetes.io/tls-acme"]


def adopt(ctx: Context, serving: ServingCertificates) -> list[CABundleRequest]:
    """Hand `serving` the requests for certificates, and return the requests for a caBundle."""
    found: list[CABundleRequest] = []
    # A request to the chosen issuer is met as it stands.
    if not ctx.issuer.uses_cert_manager:
        found += _from_cert_manager(ctx, serving)
        _report_unmet(ctx)
    if not ctx.issuer.uses_service_ca:
        found += _from_service_ca(ctx, serving)
    return found


def _from_cert_manager(ctx: Context, serving: ServingCertificates) -> Iterator[CABundleRequest]:
    cas = {each["spec"]["ca"]["secretName"].text for each in issuers_in(ctx.index)} - {""}
    secrets = adopt_certificates(ctx, serving)
    remedy = f"Add it. {LEAVE}"
    for request in _requests(ctx, base.INJECT_CA_FROM, *CALLER_KINDS):
        namespace, _, name = request.text.partition("/")
        if left := ctx.index.find(CERT_MANAGER, "Certificate", namespace, name):
            # It is left to cert-manager. So is this, unless its CA no longer signs the servers.
            if left["spec"]["secretName"].text in cas and _calls_ours(request.resource, serving):
                _take(request)
                yield CABundleRequest(request, "true", adopted=True)
            continue
        if not _take_caller(request):
            continue
        if request.text in secrets:
            yield CABundleRequest(request, secrets[request.text], adopted=True)
        else:
            ctx.problems.add(
                codes.NOT_IN_INPUT,
                request,
                f"Certificate {request.text} is not in the input",
                remedy,
                severity="error",
            )
    for request in filter(_take_caller, _requests(ctx, base.INJECT_CA_FROM_SECRET, *CALLER_KINDS)):
        namespace, _, name = request.text.partition("/")
        own = serving.users_own(namespace, name)
        if own and name in cas and _calls_ours(request.resource, serving):
            yield CABundleRequest(request, "true", adopted=True)
        elif own or request.text in secrets.values():
            yield CABundleRequest(request, request.text, adopted=True)
        else:
            ctx.problems.add(
                codes.NOT_IN_INPUT,
                request,
                f"Secret {request.text} is not in the input",
                remedy,
                severity="error",
            )
    for resource in _skipped_callers(ctx.index):
        by_name, by_secret = map(resource.annotation, _CERT_MANAGER_INJECTING)
        if by_name.text in secrets or by_secret.text in secrets.values():
            _report_stranded(by_name if by_name.text in secrets else by_secret, ctx.problems)


def _calls_ours(caller: Resource, serving: ServingCertificates) -> bool:
    services = list(map(service_of, client_configs(caller)))
    return bool(services) and all(serving.issues_for(*service) for service in services)


def _skipped_callers(index: Index) -> list[Resource]:
    return [each for each in index if annotations.is_skipped(each) and client_configs(each)]


def _report_stranded(request: Node, problems: Problems) -> None:
    message = "is left to an injector, which does not know the CA of the adopted certificate"
    remedy = f"Put {annotations.SKIP} on what asks for that certificate too, or take it off here."
    problems.add(codes.CONFLICTING_SETTINGS, request, message, remedy)


def _report_unmet(ctx: Context) -> None:
    for resource in ctx.inputs:
        asked = [resource.annotation(key) for key in _UNMET if key in resource.annotations]
        asked += [
            volume["csi"]
            for template in ctx.index.pod_templates(resource)
            for volume in template["spec"]["volumes"]
            if volume["csi"]["driver"].text.endswith(CERT_MANAGER)
        ]
        for request in asked:
            if request.value not in (None, "false"):
                ctx.problems.add(
                    codes.UNSUPPORTED_REQUEST,
                    request,
                    "is a request that can't be met offline",
                    LEAVE,
                )
    for resource in () if ctx.problems.failed else ctx.inputs:
        if resource.group == CERT_MANAGER and ctx.index.find(*ctx.index.key(resource)):
            message = "stays, so the cluster needs cert-manager"
            remedy = f"Remove it. {LEAVE}"
            ctx.problems.add(codes.NEEDS_CERT_MANAGER, resource, message, remedy)


def _from_service_ca(ctx: Context, serving: ServingCertificates) -> Iterator[CABundleRequest]:
    services = set()
    for key in _SERVING:
        for request in _requests(ctx, key, "Service"):
            _take(request)
            services.add((ctx.index.namespace_of(request.resource), request.resource.name))
            with ctx.problems.collect():
                serving.ask(request.resource, request)
    _warn_of_routes(services, ctx)
    for key in _INJECTING:
        for resource in _skipped_callers(ctx.index):
            called = map(service_of, client_configs(resource))
            if resource.annotation(key).text == "true" and services.intersection(called):
                _report_stranded(resource.annotation(key), ctx.problems)
        for request in _requests(ctx, key, *CALLER_KINDS):
            if _take_caller(request) and request.text == "true":
                yield CABundleRequest(request, "true", adopted=True)
        for request in _requests(ctx, key, "ConfigMap"):
            if request.text == "true":
                with ctx.problems.collect():
                    _fill_config_map(request, ctx)


def _warn_of_routes(services: set[tuple[str, str]], ctx: Context) -> None:
    for route in ctx.index.of_kind("route.openshift.io", "Route"):
        tls, name = route["spec"]["tls"], route["spec"]["to"].name
        names_no_ca = tls["termination"].text == "reencrypt" and not tls["destinationCACertificate"]
        if names_no_ca and (ctx.index.namespace_of(route), name) in services:
            message = f"the router trusts service-ca, which no longer signs for Service {name}"
            remedy = (
                f'Set destinationCACertificate, or annotate the Service {annotations.SKIP}: "true".'
            )
            ctx.problems.add(codes.UNTRUSTED_CA, tls, message, remedy)


def _fill_config_map(request: Node, ctx: Context) -> None:
    config_map = request.resource
    if not (ca := ctx.issuer.injection(ctx.managed.take_ownership(config_map), "").ca_pem):
        remedy = "Use the local issuer, or have trust-manager fill it."
        raise failure(
            codes.UNSUPPORTED_REQUEST,
            request,
            "can't be met: cert-manager fills no ConfigMaps",
            remedy,
        )
    require(partial({"data": TEXT_MAP}), config_map.root)
    _take(request)
    config_map.root.ensure("data", {}).value["service-ca.crt"] = ca


def _requests(ctx: Context, key: str, *kinds: str) -> list[Node]:
    return [request for resource, request in ctx.requests(key) if resource.kind in kinds]


def _take(request: Node) -> None:
    """Remove the annotation, so that nothing in the cluster answers it too."""
    request.resource.drop_annotation(str(request.key))


def _take_caller(request: Node) -> bool:
    """Take a request, and return whether it has a webhook to fill. kubebuilder's often don't."""
    _take(request)
    return bool(client_configs(request.resource))
