"""What comes of a call. Each check looks for one thing, in the order in which a client meets it."""

from collections.abc import Callable, Collection
from itertools import islice
from typing import NamedTuple

from render import annotations, codes
from render.connections.called import how_to_call
from render.connections.certificates import CertificateFile, accepts, misnames_anchor
from render.connections.ingresses import NGINX_UPSTREAM, POD_ADDRESS
from render.connections.model import Call, Endpoint, Finding, Login, Port, Security, Service, Via
from render.connections.policies import Admission
from render.manifests.resource import Resource
from render.pki import chains
from render.words import some

CLUSTER_IP = "the Service's IP address"
_OTHER_CA = (
    f"Its {annotations.CALLS} gave it another CA. List the server's app in spec.uses, "
    "and render both with one seed."
)
_NAME_THE_CA = (
    "An operator's pods get that CA without the public roots, so no variable points to it. "
    "Name the file in the settings of this connection, or use standalone mode."
)
_VERBS = {
    Via.ROUTE: "leads to",
    Via.CLUSTER_IP: "leads to",
    Via.SERVICE: "publishes",
    Via.SCRAPE: "scrapes",
}


class Attempt(NamedTuple):
    """A call that has a server, and what lies between the two."""

    call: Call
    server: Endpoint
    ingress: Admission
    egress: Admission
    dns: Admission
    advice: Callable[[], str]  # how to get past the policy and the login that we gave the server

    @property
    def action(self) -> str:
        return f"{_verb(self.call)} {self.server}"


def wrong_port(call: Call, service: Service) -> Finding | None:
    """Find a call to a port that the Service of a known server does not have."""
    wanted = call.port_name or call.port
    is_direct = service.is_headless and not call.is_public and call.via != Via.SCRAPE
    if not (first := known_port(service)) or is_direct or service.port(wanted):
        return None
    ports = [f"{p.number} ({p.name})" if p.name else str(p.number) for p in service.ports]
    message = (
        f"{_verb(call)} port {wanted} of Service {service.name}, which has only {some(ports, 6)}"
    )
    if not first.server or not first.server.is_encrypted or first.server.runs_code:
        return Finding(codes.WRONG_PORT, message, "Use one of those, or give the Service this one.")
    if call.via in (Via.ROUTE, Via.SCRAPE):
        scheme = "" if call.uses_tls else call.advice
        return Finding(codes.WRONG_PORT, message, f"Use port {first.number}. {scheme}".strip())
    return Finding(codes.WRONG_PORT, message, _use_tls(call, first.server, first.number))


def known_port(service: Service) -> Port | None:
    """Return the first port of a Service that surely leads to a server that we know."""
    ports = (p for p in service.ports if p.server and is_known(p.server) and not p.server.is_guess)
    return next(ports, None)


def dead_end(call: Call, service: Service) -> Finding | None:
    """Find a call to a Service's port whose pods don't listen where it leads."""
    port = service.port(call.port_name or call.port)
    if not port or not port.dead_end:
        return None
    ports = sorted({f"{each.target_port} ({each.title})" for each in service.behind})
    message = f"leads to port {port.target} of its pods, which listen only on {some(ports, 6)}"
    if call.client is not port.dead_end.resource:
        message = f"{_verb(call)} Service {service.name}, and that {message}"
    return Finding(codes.WRONG_PORT, message, "Give the Service one of those as its targetPort.")


def blocked_on_egress(attempt: Attempt) -> Finding | None:
    """Find a call that the caller's own policies keep in. Another app's may let it out."""
    for admission, what, remedy in (
        (attempt.egress, "the call", f"port {attempt.server.target_port} of those pods"),
        (attempt.dns, "its DNS lookups", "the cluster's DNS, on port 53"),
    ):
        if admission.is_admitted is False:
            message = f"{attempt.action}, but {_named(admission.policies)} does not let {what} out"
            return Finding(
                codes.BLOCKED_BY_POLICY, message, f"Add an egress rule for {remedy}.", False
            )
    return None


def blocked_on_ingress(attempt: Attempt) -> Finding | None:
    """Find a call that the server's policies keep out."""
    call, server, policies = attempt.call, attempt.server, attempt.ingress.policies
    if attempt.ingress.is_admitted is not False:
        return None
    message = f"{attempt.action}, but {_named(policies)} does not admit it"
    if call.is_public and server.is_unlocked:
        message += "; where no policy is enforced, anyone could run code through it"
    is_ours = attempt.ingress.has_ours
    remedy = attempt.advice() if is_ours else ""
    remedy = remedy or f"Add an ingress rule that admits it to port {server.target_port}."
    # A node may pass a Service's callers on as itself, and an operator may serve other clusters.
    is_certain = is_ours and call.via in (Via.CONFIG, Via.ADDRESS, Via.ROUTE)
    return Finding(codes.BLOCKED_BY_POLICY, message, remedy, is_certain)


def missing_certificate(attempt: Attempt) -> Finding | None:
    """Find a call without the client certificate that the server asks for."""
    if attempt.call.lacks != Login.CERTIFICATE:
        return None
    return _lacking(attempt, is_certain=attempt.call.uses_tls is False)


def published_with_mutual_tls(attempt: Attempt) -> Finding | None:
    """Find a Service that publishes a port whose outside callers now need a certificate of ours."""
    call, server = attempt.call, attempt.server
    if call.via != Via.SERVICE or server.login != Login.CERTIFICATE or not server.certificate:
        return None
    message = (
        f"{attempt.action}, where callers from outside need a client certificate, "
        "and whose own certificate names no node or load balancer"
    )
    remedy = (
        "Give them what `tls-render client` exports. "
        "They must dial the host that the certificate names under ingressDomain."
    )
    return Finding(codes.MISSING_CREDENTIAL, message, remedy, is_certain=False)


def missing_token(attempt: Attempt) -> Finding | None:
    """Find a call without the token that the server asks for. Its program may fetch one."""
    return _lacking(attempt, is_certain=False) if attempt.call.lacks == Login.TOKEN else None


def unmounted_token(attempt: Attempt) -> Finding | None:
    """Find a pod that `calls` labels, and that lacks the ServiceAccount's token to log in with."""
    call, pod = attempt.call, attempt.call.source and attempt.call.source.spec
    if attempt.server.login != Login.UNVERIFIED or call.via != Via.ADDRESS or not pod:
        return None
    if pod["automountServiceAccountToken"].value is not False or how_to_call(call):
        return None
    if any(e["serviceAccountToken"] for v in pod["volumes"] for e in v["projected"]["sources"]):
        return None
    message = f"{attempt.action}, which asks for a ServiceAccount's token, but its pods mount none"
    remedy = "Set automountServiceAccountToken: true, and have it send that token."
    return Finding(codes.MISSING_CREDENTIAL, message, remedy, is_certain=False)


def _lacking(attempt: Attempt, *, is_certain: bool) -> Finding:
    message = f"{attempt.action} without the {attempt.call.lacks} that it asks for"
    return Finding(codes.MISSING_CREDENTIAL, message, attempt.advice(), is_certain)


def wrong_scheme(attempt: Attempt) -> Finding | None:
    """Find a call in which one end speaks TLS, and the other does not."""
    call, server = attempt.call, attempt.server
    if call.uses_tls is False and server.is_encrypted:
        message = f"{_verb(call)} {call.host} in plaintext, but it serves TLS"
        remedy = attempt.advice() if server.login == Login.CERTIFICATE else ""
        remedy = remedy or call.advice or _use_tls(call, server, call.port)
        return Finding(codes.WRONG_SCHEME, message, remedy, not server.is_guess)
    if not call.uses_tls or server.security != Security.PLAINTEXT:
        return None
    if server.is_guess and not server.unmounted:
        return None
    message = f"{_verb(call)} {call.host} over TLS, but {server.workload} shows no certificate"
    remedy = f"Call {server.title} in plaintext."
    if server.unmounted:
        remedy = f"Mount Secret {server.unmounted.text} there, and turn that server's TLS on."
    return Finding(codes.WRONG_SCHEME, message, remedy, server.has_no_key or not server.is_guess)


def wrong_protocol(attempt: Attempt) -> Finding | None:
    """Find a router that speaks HTTP/1 to a gRPC server, or the other way round."""
    call, is_grpc = attempt.call, attempt.server.role.is_grpc
    if None in (call.speaks_grpc, is_grpc) or call.speaks_grpc == is_grpc:
        return None
    if call.uses_tls is not attempt.server.is_encrypted:  # the same annotation mends both
        return None
    spoken, served = ("HTTP/1", "gRPC") if is_grpc else ("gRPC", "HTTP/1")
    message = f"{attempt.action} in {spoken}, but it serves {served}"
    return Finding(codes.WRONG_SCHEME, message, call.advice, not attempt.server.is_guess)


def name_not_in_certificate(attempt: Attempt) -> Finding | None:
    """Find a call that verifies a name which the certificate lacks."""
    call, served = attempt.call, attempt.call.served
    name = call.host if call.server_name is None else call.server_name
    if not call.uses_tls or not name or not served or not _shows_names(served):
        return None
    if covers(served, name):
        return None
    verb = _verb(call) if name == call.host else "verifies"
    message = f"{verb} {name}, but {served.ref} names {some(served.names) or 'nothing'}"
    own = [each for each in served.names if each.startswith(f"{attempt.server.service}.")]
    remedy = "Issue it for that name."
    if name in (POD_ADDRESS, NGINX_UPSTREAM):
        remedy = call.advice
    elif own and not call.is_public:
        remedy = f"Call {own[-1]}, or issue it for that name."
    elif call.via == Via.ROUTE and not call.anchors and served.source != "service-ca":
        remedy += " With spec.gateway, tls-render does so for the certificates that it makes."
    # Other programs can be told to verify another name.
    return Finding(
        codes.NAME_NOT_IN_CERTIFICATE, message, remedy, call.via in (Via.CONFIG, Via.UNMOUNTED)
    )


def untrusted_ca(attempt: Attempt) -> Finding | None:
    """Find a call in which one end's CAs do not verify the other's certificate."""
    call = attempt.call
    # The API server and many gateways are written in Go, which overlooks key identifiers.
    by_key_id = call.via == Via.CONFIG and call.source is not None
    faults = (distrust(*pair, by_key_id=by_key_id) for pair in trust_between(call))
    found = list(filter(None, faults))
    if not found:
        return None
    message = ", and ".join(each.message for each in found)
    remedy = found[0].remedy
    has_own_ca = call.source and call.via in (Via.CONFIG, Via.ADDRESS) and not call.certificate
    if has_own_ca and how_to_call(call):
        remedy += f" {annotations.CALLS} gives a pod the CA of a Service."
    elif call.via == Via.ADDRESS and call.client.annotation(annotations.RAY_CLIENT):
        remedy = attempt.advice() or remedy  # each cluster has a CA of its own
    return found[0]._replace(message=message, remedy=call.advice or remedy)


def no_ca(attempt: Attempt) -> Finding | None:
    """Find a caller that has only public CAs, for a certificate that none of those signed."""
    call, served = attempt.call, attempt.call.served
    if not call.has_no_ca or not served or not served.is_readable or not served.is_private:
        return None
    message = f"{attempt.action} over TLS, but has no CA that verifies {served.ref}"
    remedy = call.advice or how_to_call(call) or _OTHER_CA
    if call.unnamed_ca:
        message = f"{attempt.action} over TLS, but nothing names its CA, {call.unnamed_ca}"
        remedy = _NAME_THE_CA
    # A pod's image may hold the CA.
    return Finding(codes.UNTRUSTED_CA, message, remedy, is_certain=call.via == Via.ROUTE)


CHECKS = (
    blocked_on_egress,
    blocked_on_ingress,
    missing_certificate,
    published_with_mutual_tls,
    wrong_scheme,
    wrong_protocol,
    no_ca,
    name_not_in_certificate,
    untrusted_ca,
    missing_token,
    unmounted_token,
)


def trust_between(call: Call) -> list[tuple[CertificateFile, CertificateFile]]:
    """Pair each end's CAs with the other's certificate, where the input tells of both."""
    served = call.served if call.uses_tls else None
    pairs = ((call.anchors, served), (served, call.certificate))
    return [(a, b) for a, b in pairs if a and b and a.is_readable and b.is_readable]


def distrust(
    anchors: CertificateFile, served: CertificateFile, *, by_key_id: bool = True
) -> Finding | None:
    """Return a finding if these CAs surely refuse that certificate."""
    message = f"{anchors.ref.key or 'the CA'} of {anchors.ref} does not verify {served.ref}"
    if accepts(anchors, served) is False:
        message += f", which {served.issuer} signs" if served.issuer else ""
        return Finding(
            codes.UNTRUSTED_CA, message, "Take both from the same issuer, seed and root."
        )
    if by_key_id and misnames_anchor(served.data, anchors.data):
        message += ", which names the same CA key by another identifier"
        return Finding(
            codes.UNTRUSTED_CA, message, "Trust the CA as it was before its renewal too."
        )
    return None


def covers(served: CertificateFile, host: str) -> bool:
    """Say whether a client that dials this host accepts the certificate's names."""
    if served.source == "service-ca":  # it signs for whatever the cluster's domain is
        host = ".".join(host.split(".")[:3])
    return chains.covers(served.names, host)


def is_known(server: Endpoint) -> bool:
    """Say whether a server is one of our workloads', or was given a certificate by us."""
    is_ours = server.model or server.started_at or server.unmounted
    return bool(is_ours) or (server.is_encrypted and annotations.is_rendered(server.workload))


def _verb(call: Call) -> str:
    if not call.names_port:
        return "names no port, and may call"
    return f"{call.caller} {_VERBS.get(call.via, 'calls')}".lstrip()


def _shows_names(served: CertificateFile) -> bool:
    return served.is_readable and bool(served.names or served.certificates)


def _use_tls(call: Call, server: Endpoint, port: int | None) -> str:
    """Advise TLS to a host that the certificate names. Not every issuer signs the short ones."""
    served, host = server.certificate, call.host
    if served and not covers(served, host):
        host = next((n for n in reversed(served.names) if n.startswith(f"{server.service}.")), host)
    address = f"{host}:{port} over TLS" if call.uses_tls is None else f"https://{host}:{port}"
    if call.via not in (Via.ADDRESS, Via.CONFIG):
        return f"Call {address}, and give it the CA that signs for that server."
    annotate = how_to_call(call._replace(server=server))
    return f"Call {address}." + (f" {annotate}, which gives it the CA." if annotate else "")


def _named(policies: Collection[Resource]) -> str:
    more = f" and {len(policies) - 2} more" if len(policies) > 2 else ""
    return f"NetworkPolicy {', '.join(each.name for each in islice(policies, 2))}{more}"
