"""What comes of a call. Each check looks for one thing, in the order in which a client meets it."""

from collections.abc import Callable
from typing import NamedTuple

from render import annotations, codes
from render.connections.certificates import CertificateFile, accepts, misnames_anchor
from render.connections.labels import Labels, all_of, any_of
from render.connections.model import Call, Endpoint, Finding, Login, Security, Service, Via
from render.connections.policies import Admission, Network, Peer
from render.connections.servers import Servers
from render.manifests.resource import Resource
from render.pki import chains
from render.words import some

# The cluster's DNS, and its pods' port, on Kubernetes and on OpenShift.
_DNS = [
    (Peer(namespace, Labels({}, is_partial=True)), port, "UDP")
    for namespace, port in (("kube-system", 53), ("openshift-dns", 5353))
]
_VERBS = {Via.ROUTE: "leads to", Via.SERVICE: "publishes", Via.SCRAPE: "scrapes"}
# Policies of these projects add to the NetworkPolicies, or overrule them.
_OTHER_POLICIES = {
    "cilium.io": ("CiliumNetworkPolicy", "CiliumClusterwideNetworkPolicy"),
    "projectcalico.org": ("NetworkPolicy", "GlobalNetworkPolicy"),
    "crd.projectcalico.org": ("NetworkPolicy", "GlobalNetworkPolicy"),
    "policy.networking.k8s.io": ("AdminNetworkPolicy", "ClusterNetworkPolicy"),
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


class Judge:
    """A judge gives each call its verdict."""

    def __init__(self, servers: Servers, network: Network) -> None:
        self._servers, self._network, index = servers, network, servers.catalog.index
        self._sees_all_policies = not any(
            index.of_kind(group, *kinds) for group, kinds in _OTHER_POLICIES.items()
        )

    def judged(self, call: Call) -> Call:
        """Return the call with its `verdict`, and with one finding for each thing to be done."""
        found: list[Finding | None] = []
        verdict = "unknown"
        if not call.server:
            service = self._servers.service_of(call)
            found += (wrong_port(call, service), dead_end(call, service)) if service else ()
        # Only a client's own config tells enough to judge a call to just any server.
        elif call.via in (Via.CONFIG, Via.UNMOUNTED) or is_known(call.server):
            attempt = self._attempt(call, call.server)
            found += (check(attempt) for check in CHECKS)
            verdict = "works" if _surely_works(attempt) else verdict
        by_remedy: dict[str, Finding] = {}
        for finding in filter(None, found):
            is_overruled = finding.code == codes.BLOCKED_BY_POLICY and not self._sees_all_policies
            is_certain = finding.is_certain and not call.is_guess and not is_overruled
            by_remedy.setdefault(finding.remedy, finding._replace(is_certain=is_certain))
        findings = tuple(by_remedy.values())
        return call._replace(
            findings=findings, verdict=findings[0].code.name if findings else verdict
        )

    def _attempt(self, call: Call, server: Endpoint) -> Attempt:
        ingress = egress = dns = Admission(True)
        if call.source and server.pods and server.target_port:
            ends = call.source, server.pods[0], server.target_port
            ingress, egress = self._network.ingress(*ends), self._network.egress(*ends)
        if call.source and egress.policies:
            lookups = (self._network.egress(call.source, *each).is_admitted for each in _DNS)
            dns = Admission(any_of(lookups), egress.policies)
        if server.has_unseen_policy:
            ingress = Admission(None)
        model = self._servers.models.get(server.model)

        def advice() -> str:
            return model.advice(call, self._servers.catalog) if model else ""

        return Attempt(call, server, ingress, egress, dns, advice)


def wrong_port(call: Call, service: Service) -> Finding | None:
    """Find a call to a port that the Service of a known server does not have."""
    wanted = call.port_name or call.port
    is_direct = service.is_headless and not call.is_public and call.via != Via.SCRAPE
    known = [p for p in service.ports if p.server and is_known(p.server) and not p.server.is_guess]
    if not known or is_direct or service.port(wanted):
        return None
    ports = [f"{p.number} ({p.name})" if p.name else str(p.number) for p in service.ports]
    message = (
        f"{_verb(call)} port {wanted} of Service {service.name}, which has only {some(ports, 6)}"
    )
    first = known[0]
    if not first.server or not first.server.is_encrypted or first.server.runs_code:
        return Finding(codes.WRONG_PORT, message, "Use one of those, or give the Service this one.")
    if call.via in (Via.ROUTE, Via.SCRAPE):
        return Finding(codes.WRONG_PORT, message, f"Use port {first.number}. {call.advice}".strip())
    return Finding(codes.WRONG_PORT, message, _use_tls(call, first.server, first.number))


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
    is_ours = any(map(annotations.is_ours, policies))
    remedy = attempt.advice() if is_ours else ""
    remedy = remedy or f"Add an ingress rule that admits it to port {server.target_port}."
    # A router may be on its node's network, and an operator may be meant for other clusters.
    is_certain = is_ours and call.via in (Via.CONFIG, Via.ADDRESS)
    return Finding(codes.BLOCKED_BY_POLICY, message, remedy, is_certain)


def missing_certificate(attempt: Attempt) -> Finding | None:
    """Find a call without the client certificate that the server asks for."""
    if attempt.call.lacks != Login.CERTIFICATE:
        return None
    return _lacking(attempt, is_certain=attempt.call.uses_tls is False)


def missing_token(attempt: Attempt) -> Finding | None:
    """Find a call without the token that the server asks for. Its program may fetch one."""
    return _lacking(attempt, is_certain=False) if attempt.call.lacks == Login.TOKEN else None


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
    if call.uses_tls and server.security == Security.PLAINTEXT and not server.is_guess:
        message = f"{_verb(call)} {call.host} over TLS, but {server.workload} shows no certificate"
        return Finding(codes.WRONG_SCHEME, message, f"Call {server.title} in plaintext.")
    return None


def name_not_in_certificate(attempt: Attempt) -> Finding | None:
    """Find a call that verifies a name which the certificate lacks."""
    call, served = attempt.call, attempt.server.certificate
    name = call.host if call.server_name is None else call.server_name
    if not call.uses_tls or not name or not served or not _shows_names(served):
        return None
    if covers(served, name):
        return None
    verb = _verb(call) if name == call.host else "verifies"
    message = f"{verb} {name}, but {served.ref} names {some(served.names) or 'nothing'}"
    own = [each for each in served.names if each.startswith(f"{attempt.server.service}.")]
    remedy = "Issue it for that name."
    if own and not call.is_public:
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
    return found[0]._replace(message=message, remedy=call.advice or found[0].remedy)


CHECKS = (
    blocked_on_egress,
    blocked_on_ingress,
    missing_certificate,
    wrong_scheme,
    name_not_in_certificate,
    untrusted_ca,
    missing_token,
)


def trust_between(call: Call) -> list[tuple[CertificateFile, CertificateFile]]:
    """Pair each end's CAs with the other's certificate, where the input tells of both."""
    served = call.server.certificate if call.server and call.uses_tls else None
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
    """Say whether a server is one of our workloads', or has its certificate from us."""
    return bool(server.model) or (server.is_encrypted and annotations.is_rendered(server.workload))


def _surely_works(attempt: Attempt) -> bool:
    """Say whether the input shows all that a call with no finding needs."""
    call, server = attempt.call, attempt.server
    admissions = (attempt.ingress, attempt.egress, attempt.dns)
    if not all_of(each.is_admitted for each in admissions) or server.security == Security.UNKNOWN:
        return False
    if not server.is_encrypted:
        return not call.uses_tls
    pairs = trust_between(call)
    return bool(pairs) and all(accepts(*pair) for pair in pairs)


def _verb(call: Call) -> str:
    return f"{call.caller} {_VERBS.get(call.via, 'calls')}".lstrip()


def _shows_names(served: CertificateFile) -> bool:
    return served.is_readable and bool(served.names or served.certificates)


def _use_tls(call: Call, server: Endpoint, port: int | None) -> str:
    """Advise TLS to a host that the certificate names. Not every issuer signs the short ones."""
    served, host = server.certificate, call.host
    if served and not covers(served, host):
        host = next((n for n in reversed(served.names) if n.startswith(f"{server.service}.")), host)
    address = f"{host}:{port} over TLS" if call.uses_tls is None else f"https://{host}:{port}"
    return f"Call {address}, and give it the CA that signs for that server."


def _named(policies: tuple[Resource, ...]) -> str:
    return f"NetworkPolicy {some([each.name for each in policies], 2)}"
