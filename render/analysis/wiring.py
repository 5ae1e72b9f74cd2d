"""The checks that only an audit makes of connections: certificates' names, and clients' CAs."""

from collections.abc import Iterable

from render import annotations, codes
from render.analysis.app import App
from render.analysis.group import AppGroup
from render.analysis.objects import Subject, Unread
from render.codes import Severity
from render.connections.certificates import CertificateFile, accepts, names_service
from render.connections.model import Call, Endpoint, Security, Via
from render.connections.verdicts import distrust, trust_between
from render.manifests.resource import Node
from render.pki import chains
from render.problems import Located, Problems
from render.words import some


def audit_connections(app: App, group: AppGroup, noted: Iterable[Subject]) -> Problems:
    """Check an app's endpoints and calls. What is in `noted` gets no second note."""
    audit = _Audit(group, noted)
    audit.check_names(group.endpoints[app])
    audit.check_published_cas(group.endpoints[app])
    for call in group.calls[app]:
        audit.check_config(call)
    return audit.problems


class _Audit:
    def __init__(self, group: AppGroup, noted: Iterable[Subject]) -> None:
        self._group, self._catalog = group, group.catalog
        self.problems = Problems()
        self._unread = Unread(self._catalog, self.problems, noted)

    def check_names(self, endpoints: list[Endpoint]) -> None:
        """Report each certificate that does not name a Service at which it is served."""
        served = [
            (each, each.certificate)
            for each in endpoints
            if each.certificate and self._unread.is_readable(each.certificate, each.workload)
            if each.security == Security.TLS and each.certificate.holder and each.service
        ]
        unnamed = [(each, cert) for each, cert in served if not self._names(cert, each)]
        named = {each.key for each, cert in served if self._names(cert, each)}
        for endpoint, certificate in unnamed:
            namespace = self._catalog.index.namespace_of(endpoint.workload)
            at = self._catalog.find("", "Service", namespace, endpoint.service) or endpoint.workload
            listed = some(certificate.names) or "nothing"
            message = (
                f"{certificate.ref} is served at Service {endpoint.service}, but names {listed}"
            )
            hosts = self._group.outside_hosts
            is_for_a_route = any(chains.covers(certificate.names, host) for host in hosts)
            severity: Severity = "note"
            remedy = ""
            if self._group.connections.is_published(endpoint) or is_for_a_route:
                message += ", so only outside clients can verify it"
            elif endpoint.key in named:
                message += ", so only callers of its other Service can verify it"
            else:
                severity = "warning" if endpoint.is_guess else "error"
                remedy = "Issue it for the Service's name."
            self.problems.add(codes.NAME_NOT_IN_CERTIFICATE, at, message, remedy, severity=severity)

    def check_published_cas(self, endpoints: list[Endpoint]) -> None:
        """Check each CA that a workload offers to its clients, which may be outside the input."""
        for served in (each.certificate for each in endpoints):
            if not served or not served.holder:
                continue
            workload = self._group.workloads.owner_of(served.holder, self._catalog.index)
            owner = (annotations.owner_of(served.holder) or served.holder.id).name
            anchors = workload.published_ca(served, owner, self._catalog)
            if anchors and (at := anchors.holder):
                self._note_unknown_trust(at, anchors, served)
                if fault := distrust(anchors, served):
                    self.problems.add(fault.code, at, fault.message, fault.remedy, severity="error")

    def check_config(self, call: Call) -> None:
        """Report what a client's config needs, and the input does not show."""
        at, server = call.at, call.server
        if call.via != Via.CONFIG:
            return
        for file in filter(None, (call.anchors, call.certificate)):
            self._unread.is_readable(file, at)
        if not server:
            if not call.findings:
                self._unread.note(call.host, at, "is not in the input")
        elif call.uses_tls and not server.is_encrypted and server.is_guess:
            message = f"calls {call.host} over TLS, but {server.workload} shows no certificate"
            self.problems.add(codes.WRONG_SCHEME, at, message, severity="note")
        elif server.certificate and server.certificate.is_known:
            if not call.anchors and call.client.group.endswith(".k8s.io"):
                self._report_missing_bundle(at)
            for anchors, certificate in trust_between(call):
                self._note_unknown_trust(at, anchors, certificate)

    def _names(self, certificate: CertificateFile, endpoint: Endpoint) -> bool:
        namespace = self._catalog.index.namespace_of(endpoint.workload)
        return names_service(certificate.names, endpoint.service, namespace)

    def _note_unknown_trust(
        self, at: Located, anchors: CertificateFile, served: CertificateFile
    ) -> None:
        if accepts(anchors, served) is None:
            trusted = f"{anchors.ref.key or 'the CA'} of {anchors.ref}"
            message = f"only the cluster knows if {trusted} verifies {served.ref}"
            self.problems.add(codes.NOT_CHECKED, at, message)

    def _report_missing_bundle(self, at: Node) -> None:
        if not at["insecureSkipTLSVerify"].value:
            message = "is missing, so the API server can't verify"
            remedy = f"Annotate it {annotations.INJECT_CA}, unless a controller fills it."
            if at.resource.annotation(annotations.INJECT_CA):
                remedy = f"{annotations.INJECT_CA} fills it when this object is rendered."
            self.problems.add(codes.UNTRUSTED_CA, at["caBundle"], message, remedy, severity="error")
