"""Replace cert-manager's Certificates, and the Issuers behind them, with requests of our own."""

from collections import defaultdict
from collections.abc import Iterator
from ipaddress import ip_address

from render import annotations, codes
from render.context import Context
from render.issuers.base import CERT_MANAGER, Request
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.manifests.shapes import (
    FLAG,
    MAPPING,
    NAME,
    TEXT,
    TEXT_MAP,
    Shape,
    list_of,
    matching,
    partial,
    record,
    require,
)
from render.problems import failure
from render.steps.webhooks.readers import secret_readers
from render.steps.webhooks.requested import LEAVE, with_key_and_subject
from render.steps.webhooks.serving import PendingCertificate, ServingCertificates, service_dns_names

_USE_LOCAL = "Use the local issuer."
_BY_OUR_CALENDAR = (
    "duration",
    "renewal",
    "renewBefore",
    "renewBeforePercentage",
    "revisionHistoryLimit",
)


def _is_address(node: Node) -> str | None:
    try:
        ip_address(node.text)
    except ValueError:
        return "must be an IP address"
    return None


_USAGES = ("server auth", "client auth", "digital signature", "key encipherment", "signing")
_FIELDS = {
    "secretName": NAME,
    "issuerRef": partial({"name": TEXT, "kind": TEXT, "group": TEXT}, "name"),
    "commonName": matching(r"[ -~]{0,64}", "at most 64 ASCII characters"),
    "dnsNames": list_of(matching(r"(\*\.)?[-.A-Za-z0-9]{1,253}", "a DNS name")),
    "ipAddresses": list_of(TEXT.checked(_is_address)),
    "usages": list_of(Shape(str, choices=(*_USAGES, "cert sign", "crl sign"))),
    "isCA": FLAG,
    "privateKey": MAPPING,
    "subject": MAPPING,
    "secretTemplate": record({"labels": TEXT_MAP, "annotations": TEXT_MAP}),
}


def adopt_certificates(ctx: Context, serving: ServingCertificates) -> dict[str, str]:
    """Adopt the Certificates, and map each one's namespace/name to its Secret's."""
    certificates = [each for each in ctx.inputs if each.is_a(CERT_MANAGER, "Certificate")]
    kept = set(_signers_left(certificates, ctx.index))
    made = {each["spec"]["secretName"].text for each in certificates}
    secrets, replaced, readers = {}, set(), secret_readers(ctx.index)
    signing_with = defaultdict(set)  # the Issuers, by the Secret of their CA
    for issuer in issuers_in(ctx.index):
        signing_with[issuer["spec"]["ca"]["secretName"].text].add(issuer)
    for certificate in certificates:
        namespace, spec = ctx.index.namespace_of(certificate), certificate["spec"]
        secrets[f"{namespace}/{certificate.name}"] = f"{namespace}/{spec['secretName'].text}"
        with ctx.problems.collect():
            require(partial(_FIELDS, "secretName issuerRef"), spec)
            replaced.add(signer := _signer(certificate, ctx.index))
            if (ca := signer["spec"]["ca"]["secretName"]) and ca.text not in made:
                message = "no longer signs: the chosen issuer takes its place"
                remedy = "Clients that trust only this CA need the new one."
                ctx.problems.add(codes.UNTRUSTED_CA, ca, message, remedy)
            secret = spec["secretName"].text
            if spec["isCA"].value and (signers := signing_with[secret]):
                _require_unused(spec["isCA"], signers & kept, readers[namespace, secret])
            else:
                serving.add(_ask(certificate, ctx))
            ctx.index.remove(certificate)
    for signer in replaced - kept:
        if signer in ctx.inputs:
            ctx.index.remove(signer)
    return secrets


def issuers_in(index: Index) -> list[Resource]:
    """Return every Issuer and ClusterIssuer."""
    return index.of_kind(CERT_MANAGER, "Issuer", "ClusterIssuer")


def _signers_left(adopted: list[Resource], index: Index) -> Iterator[Resource | None]:
    """Yield the Issuers that cert-manager still needs, for the objects that are left to it."""
    yield from filter(annotations.is_skipped, issuers_in(index))
    for certificate in set(index.of_kind(CERT_MANAGER, "Certificate")).difference(adopted):
        yield _find_signer(certificate, index)
    for resource in filter(annotations.is_skipped, index):
        for kind, name in _issuers_named_by(resource, index):
            namespace = "" if kind == "ClusterIssuer" else index.namespace_of(resource)
            yield index.find(CERT_MANAGER, kind or "Issuer", namespace, name)


def _issuers_named_by(resource: Resource, index: Index) -> Iterator[tuple[str, str]]:
    """Yield the kind and name of each issuer that an annotation or a CSI volume names."""
    keys = ("issuer-kind", "issuer", "cluster-issuer")
    kind, name, cluster_name = (resource.annotation(f"{CERT_MANAGER}/{key}").text for key in keys)
    yield from ((kind, name), ("ClusterIssuer", cluster_name))
    for template in index.pod_templates(resource):
        for volume in template["spec"]["volumes"]:
            given, prefix = volume["csi"]["volumeAttributes"], f"csi.{CERT_MANAGER}/issuer"
            yield given[f"{prefix}-kind"].text, given[f"{prefix}-name"].text


def _find_signer(certificate: Resource, index: Index) -> Resource | None:
    reference = certificate["spec"]["issuerRef"]
    group, kind = reference["group"].text or CERT_MANAGER, reference["kind"].text or "Issuer"
    namespace = "" if kind == "ClusterIssuer" else index.namespace_of(certificate)
    return index.find(group, kind, namespace, reference.name)


def _signer(certificate: Resource, index: Index) -> Resource:
    reference = certificate["spec"]["issuerRef"]
    if not (signer := _find_signer(certificate, index)):
        name = f"{reference['kind'].text or 'Issuer'} {reference['name'].text}"
        raise failure(
            codes.NOT_IN_INPUT,
            reference,
            f"{name} is not in the input, so its type is unknown",
            LEAVE,
        )
    if signer.group != CERT_MANAGER or not signer["spec"].mapping.keys() & {"selfSigned", "ca"}:
        how = ", ".join(signer["spec"].mapping) or "nothing"
        raise failure(
            codes.UNSUPPORTED_REQUEST,
            reference,
            f"{signer} signs with {how}, which can't be done offline",
            LEAVE,
        )
    return signer


def _require_unused(is_ca: Node, kept: set[Resource], readers: list[Node]) -> None:
    """Refuse to drop an Issuer's CA if cert-manager or a pod still needs it."""
    if kept:
        raise failure(
            codes.UNSUPPORTED_REQUEST,
            is_ca,
            "is the CA of an Issuer that is left to cert-manager",
            LEAVE,
        )
    if readers:
        raise failure(
            codes.UNSUPPORTED_REQUEST,
            is_ca,
            "is a CA that a pod mounts, and tls-render gives its root's key to no pod",
            LEAVE,
        )


def _ask(certificate: Resource, ctx: Context) -> PendingCertificate:
    spec, problems = certificate["spec"], ctx.problems
    for key in sorted(spec.mapping.keys() - {*_FIELDS, *_BY_OUR_CALENDAR}):
        if spec[key].value:
            problems.add(
                codes.UNSUPPORTED_REQUEST, spec[key], "can't be honoured", f"Remove it. {LEAVE}"
            )
    asked = [usage.text for usage in spec["usages"]]
    usages = tuple(each for each in ("server", "client") if f"{each} auth" in asked)
    names = tuple(name.text.lower() for name in spec["dnsNames"])
    addresses = tuple(address.text for address in spec["ipAddresses"])
    if spec["isCA"].value and not names:
        raise failure(
            codes.UNSUPPORTED_REQUEST,
            spec["isCA"],
            "asks for a CA, and tls-render issues no certificate that can sign others",
            LEAVE,
        )
    if not (names or addresses or spec["commonName"].text):
        raise failure(
            codes.MISSING_FIELD, spec, "names nothing", "Add dnsNames, ipAddresses or commonName."
        )
    if spec["isCA"].value:
        message = "is issued as a serving certificate, which can't sign others"
        problems.add(codes.REQUEST_ALTERED, spec["isCA"], message)

    template = spec["secretTemplate"]
    owner = ctx.managed.take_ownership(certificate)._replace(
        labels=template["labels"].mapping, annotations=template["annotations"].mapping
    )
    # With no usages, cert-manager's certificates serve both ends.
    request = Request(
        spec["secretName"].text,
        names,
        addresses,
        usages or ("server", "client"),
        spec["commonName"].text,
    )
    with problems.collect():
        request = with_key_and_subject(request, spec, ctx)
    if ctx.issuer.signs_any_name:
        return PendingCertificate(owner, request, None)
    if addresses or "client" in usages:
        raise failure(
            codes.UNSUPPORTED_REQUEST,
            spec,
            "service-ca signs no IP addresses or client certificates",
            _USE_LOCAL,
        )
    if owner.labels or owner.annotations:
        problems.add(
            codes.REQUEST_ALTERED, template, "is left out: service-ca makes the Secret", _USE_LOCAL
        )
    return PendingCertificate(
        owner, request, _service_named(spec["dnsNames"], names, owner.namespace, ctx)
    )


def _service_named(at: Node, names: tuple[str, ...], namespace: str, ctx: Context) -> Resource:
    name = names[0].removeprefix("*.").partition(".")[0] if names else ""
    service = ctx.index.find("", "Service", namespace, name)
    if (
        not service
        or service not in ctx.inputs
        or set(names) - set(service_dns_names(service, ctx))
    ):
        message = "service-ca signs for one Service's own names, and these fit none in the input"
        raise failure(codes.UNSUPPORTED_REQUEST, at, message, _USE_LOCAL)
    if short := [each for each in names if each in (name, f"{name}.{namespace}")]:
        message = f"service-ca leaves out {' and '.join(short)}"
        remedy = f"Clients must call {name}.{namespace}.svc, as the API server does."
        ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, at, message, remedy)
    return service
