"""Set a caBundle, or ask the issuer's injector to. Never both: they would overwrite each other."""

from typing import NamedTuple

from render import annotations, codes
from render.context import Context
from render.issuers.base import INJECT_CA_FROM, INJECTORS, Injection
from render.managed import Owner
from render.manifests.callers import client_configs, service_of
from render.manifests.resource import Json, Node, Resource, to_base64, unbase64
from render.manifests.shapes import LABEL, NAME
from render.pki import chains, pem
from render.problems import Problems, failure
from render.steps.webhooks.serving import ServingCertificates

_SAME_ISSUER = "It must get its certificate from the same issuer."


class CABundleRequest(NamedTuple):
    """An object's request for a caBundle."""

    request: Node
    source: str  # "true", for the certificate of each Service called, or namespace/secret
    adopted: bool = False  # made to an injector, which would replace any caBundle


def inject(caller: CABundleRequest, serving: ServingCertificates, ctx: Context) -> None:
    """Meet one request, for every client config of its object."""
    request, resource = caller.request, caller.request.resource
    named = None if caller.source == "true" else _secret_in(caller)
    configs = [each for each in client_configs(resource) if named or each["service"]]
    if not configs:
        remedy = "Remove it. For a url, give the Secret as namespace/name."
        raise failure(
            codes.WRONG_ANNOTATION, request, "does nothing: this calls no Service", remedy
        )
    if named and not caller.adopted and not serving.is_made(*named):
        message = f"nothing in the input makes {caller.source}"
        ctx.problems.add(codes.NOT_IN_INPUT, request, message, _SAME_ISSUER)

    owner, injections = ctx.managed.take_ownership(resource), []
    for config in configs:
        namespace, secret = named or _secret_behind(config, serving, ctx)
        if own := serving.users_own(namespace, secret):
            injections.append(_users_injection(own, None if named else config, owner, namespace))
        else:
            injections.append(ctx.issuer.injection(owner._replace(namespace=namespace), secret))
            if named and (caller.adopted or serving.is_asked_for(*named)):
                _warn_if_unnamed(config, serving, ctx.problems)
    _annotate(resource, [each.annotations for each in injections], request)
    for config, injection in zip(configs, injections, strict=True):
        if not caller.adopted and _holds_another_ca(config["caBundle"], injection.ca_pem):
            message = "holds a CA that tls-render would replace"
            ctx.problems.add(
                codes.CONFLICTING_SETTINGS,
                config["caBundle"],
                message,
                f"Remove either this field or the annotation {annotations.INJECT_CA}.",
            )
        elif injection.ca_pem:
            config.value["caBundle"] = to_base64(injection.ca_pem)
        else:
            config.value.pop("caBundle", None)


def _secret_in(caller: CABundleRequest) -> tuple[str, str]:
    namespace, _, secret = caller.source.partition("/")
    if not LABEL.accepts(namespace) or not NAME.accepts(secret):
        raise failure(
            codes.INVALID_FIELD, caller.request, 'must be "true", or a Secret as namespace/name'
        )
    return namespace, secret


def _secret_behind(config: Node, serving: ServingCertificates, ctx: Context) -> tuple[str, str]:
    namespace, name = service_of(config)
    if secret := serving.secret_of(namespace, name):
        return namespace, secret
    at, service = config["service"], f"Service {namespace}/{name}"
    or_name_it = f"or set {annotations.INJECT_CA} to its Secret, as namespace/name."
    if found := ctx.index.find("", "Service", namespace, name):
        remedy = f"Annotate it {annotations.SERVING_CERT}, {or_name_it}"
        if annotations.is_skipped(found):
            remedy = f"Remove its {annotations.SKIP}, {or_name_it}"
        raise failure(
            codes.UNSUPPORTED_REQUEST, at, f"{service} gets no certificate from this issuer", remedy
        )
    if ctx.issuer.uses_cert_manager:  # its injector must be told a Certificate
        raise failure(
            codes.NOT_IN_INPUT, at, f"{service} is not in the input", f"Add it, {or_name_it}"
        )
    ctx.problems.add(codes.NOT_IN_INPUT, at, f"{service} is not in the input", _SAME_ISSUER)
    return namespace, ""


def _warn_if_unnamed(config: Node, serving: ServingCertificates, problems: Problems) -> None:
    """Warn if no certificate names the Service, as after an operator moves to another namespace."""
    namespace, name = service_of(config)
    host = f"{name}.{namespace}.svc"
    if config["service"] and not serving.has_name(namespace, host):
        message = f"no certificate in the input names {host}, which the API server verifies"
        annotate = f"annotate the Service {annotations.SERVING_CERT}"
        remedy = f"Add it to the Certificate's dnsNames, or {annotate}."
        problems.add(codes.NAME_NOT_IN_CERTIFICATE, config["service"], message, remedy)


def _users_injection(own: Resource, config: Node | None, owner: Owner, namespace: str) -> Injection:
    if own.kind == "Certificate":
        return Injection(None, {INJECT_CA_FROM: f"{namespace}/{own.name}"})
    if own.kind != "Secret":
        remedy = f"Write the caBundle yourself, and remove {annotations.INJECT_CA}."
        raise failure(
            codes.NOT_IN_INPUT, owner.at, f"needs the CA of {own}, which can't be read here", remedy
        )
    files = own.files()
    chain = pem.certificates_in(files.get("tls.crt", b""))
    if not (anchors := pem.certificates_in(files.get("ca.crt", b"")) or chain[-1:]):
        raise failure(
            codes.BAD_CERTIFICATE,
            own,
            "holds no certificate in ca.crt or tls.crt",
            "Add one, as PEM.",
        )
    host = f"{service_of(config)[1]}.{namespace}.svc" if config else None
    if host and chain and not chains.covers(chains.alt_names(chain[0]), host):
        message = f"its certificate does not name {host}, which the API server verifies"
        remedy = "Reissue it, or remove the Secret to have one issued."
        raise failure(codes.NAME_NOT_IN_CERTIFICATE, own, message, remedy)
    return Injection(pem.to_pem(anchors), {})


def _annotate(resource: Resource, wanted: list[Json], request: Node) -> None:
    first = wanted[0]
    is_partial = bool(first) and len(wanted) < len(client_configs(resource))
    if is_partial or any(each != first for each in wanted):
        remedy = "An injector gives all of them one CA. Split the object, or name one Secret."
        raise failure(
            codes.CONFLICTING_SETTINGS,
            request,
            "its webhooks have certificates from different sources",
            remedy,
        )
    for key in INJECTORS:
        if (other := resource.annotation(key)) and other.value != first.get(key):
            raise failure(
                codes.CONFLICTING_SETTINGS,
                other,
                f"competes with {annotations.INJECT_CA}",
                "Remove one.",
            )
    if (skip := resource["spec"]["insecureSkipTLSVerify"]).value:
        raise failure(
            codes.CONFLICTING_SETTINGS, skip, "can't be combined with a caBundle", "Remove it."
        )
    resource.annotate(first)


def _holds_another_ca(present: Node, ca_pem: str | None) -> bool:
    """Return whether a caBundle holds a CA that is not ours. A placeholder like Cg== is none."""
    data = present.text.encode() if "-----" in present.text else unbase64(present.text)
    if b"BEGIN CERTIFICATE" not in data:
        return False
    return not set(pem.certificates_in(data)) <= set(pem.certificates_in((ca_pem or "").encode()))
