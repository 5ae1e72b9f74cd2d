"""Checks across objects: names, trust between clients and servers, and mounted paths."""

from render import annotations, codes
from render.codes import Severity
from render.connections.catalog import Catalog, Container
from render.connections.certificates import CertificateFile, accepts, names_service
from render.connections.model import Call, Endpoint, Security, Via
from render.connections.survey import Connections
from render.connections.verdicts import distrust, trust_between
from render.manifests.resource import Node
from render.pki import chains
from render.problems import Located, Problems
from render.words import some
from render.workloads.registry import Workloads

# What an image brings along, or the kubelet mounts unasked.
_IN_THE_IMAGE = (
    *("/etc/ssl/certs/ca-", "/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle"),
    *("/etc/pki/ca-trust/", "/usr/", "/var/run/secrets/", "/run/secrets/"),
)
_MOUNT = (
    f'Mount it. If the image or an injector brings it, annotate this {annotations.SKIP}: "true".'
)


class WiringAudit:
    def __init__(self, catalog: Catalog, workloads: Workloads, problems: Problems) -> None:
        self._catalog, self._workloads, self._problems = catalog, workloads, problems
        self._noted: set[str] = set()

    def names(self, found: Connections) -> None:
        """Report each certificate that does not name a Service at which it is served."""
        served = [
            (each, each.certificate)
            for each in found.endpoints
            if each.certificate and self._is_readable(each.certificate, each.workload)
            if each.security == Security.TLS and each.certificate.holder and each.service
        ]
        unnamed = [(each, cert) for each, cert in served if not self._names(cert, each)]
        named = {each.key for each, cert in served if self._names(cert, each)}
        hosts = _outside_hosts(self._catalog) if unnamed else []
        for endpoint, certificate in unnamed:
            namespace = self._catalog.index.namespace_of(endpoint.workload)
            at = self._catalog.find("", "Service", namespace, endpoint.service) or endpoint.workload
            listed = some(certificate.names) or "nothing"
            message = (
                f"{certificate.ref} is served at Service {endpoint.service}, but names {listed}"
            )
            is_for_a_route = any(chains.covers(certificate.names, host) for host in hosts)
            severity: Severity = "note"
            remedy = ""
            if found.is_published(endpoint) or is_for_a_route:
                message += ", so only outside clients can verify it"
            elif endpoint.key in named:
                message += ", so only callers of its other Service can verify it"
            else:
                severity = "warning" if endpoint.is_guess else "error"
                remedy = "Issue it for the Service's name."
            self._problems.add(
                codes.NAME_NOT_IN_CERTIFICATE, at, message, remedy, severity=severity
            )

    def unchecked(self, call: Call) -> None:
        """Report what a client's config needs, and the input does not show."""
        at, server = call.at, call.server
        if call.via != Via.CONFIG:
            return
        for file in filter(None, (call.anchors, call.certificate)):
            self._is_readable(file, at)
        if not server:
            if not call.findings:
                self._note_once(at, call.host, f"{call.host} is not in the input")
        elif call.uses_tls and not server.is_encrypted and server.is_guess:
            message = f"calls {call.host} over TLS, but {server.workload} shows no certificate"
            self._problems.add(codes.WRONG_SCHEME, at, message, severity="note")
        elif server.certificate and server.certificate.is_known:
            if not call.anchors and call.client.group.endswith(".k8s.io"):
                self._check_no_bundle(at)
            for anchors, certificate in trust_between(call):
                self._note_unknown_trust(at, anchors, certificate)

    def paths(self, container: Container) -> None:
        """Report certificate files that it reads, and that no volume provides."""
        for key, ref in container.missing_files():
            message = f"{ref} has no {key.text}, so the pod can't start"
            self._problems.add(codes.MISSING_FILE, key, message)
        paths = list(container.certificate_paths())
        for workload in self._workloads:
            paths += workload.configured_paths(container)
        for at, path in paths:
            location, reads = container.locate(path), f"container {container.name} reads {path}"
            if not location.is_mounted and not path.startswith(_IN_THE_IMAGE):
                message = f"{reads}, and nothing is mounted there"
                if annotations.is_skipped(at.resource):
                    self._problems.add(codes.MISSING_FILE, at, message, severity="note")
                else:
                    self._problems.add(codes.MISSING_FILE, at, message, _MOUNT)
            elif location.lacking:
                message = f"{reads}, which {location.lacking} does not provide"
                self._problems.add(codes.MISSING_FILE, at, message)
            elif location.ref and self._catalog.keys(location.ref) is None:
                self._is_readable(CertificateFile(location.ref, "outside"), at)

    def client_cas(self, endpoints: list[Endpoint]) -> None:
        """A workload's CA ConfigMap is for clients that may all be outside the input."""
        for served in (each.certificate for each in endpoints):
            if not served or not served.holder:
                continue
            workload = self._workloads.owner_of(served.holder)
            owner = (annotations.owner_of(served.holder) or served.holder.id).name
            anchors = workload.published_ca(served, owner, self._catalog)
            if anchors and (at := anchors.holder):
                self._note_unknown_trust(at, anchors, served)
                if fault := distrust(anchors, served):
                    self._problems.add(
                        fault.code, at, fault.message, fault.remedy, severity="error"
                    )

    def _names(self, certificate: CertificateFile, endpoint: Endpoint) -> bool:
        namespace = self._catalog.index.namespace_of(endpoint.workload)
        return names_service(certificate.names, endpoint.service, namespace)

    def _note_unknown_trust(
        self, at: Located, anchors: CertificateFile, served: CertificateFile
    ) -> None:
        if accepts(anchors, served) is None:
            trusted = f"{anchors.ref.key or 'the CA'} of {anchors.ref}"
            message = f"only the cluster knows if {trusted} verifies {served.ref}"
            self._problems.add(codes.NOT_CHECKED, at, message)

    def _check_no_bundle(self, at: Node) -> None:
        if not at["insecureSkipTLSVerify"].value:
            message = "is missing, so the API server can't verify"
            remedy = f"Annotate it {annotations.INJECT_CA}, unless a controller fills it."
            self._problems.add(
                codes.UNTRUSTED_CA, at["caBundle"], message, remedy, severity="error"
            )

    def _is_readable(self, file: CertificateFile, at: Located) -> bool:
        ref = file.ref
        if not file.is_known:
            state = "is not in the input" if file.source == "outside" else "can't be read here"
            is_empty = file.source == "outside" and self._catalog.holder(ref)
            self._note_once(at, str(ref), f"{ref} {'is empty' if is_empty else state}")
        elif not file.is_readable:
            message = f"{ref.key} of {ref} holds no certificate"
            self._problems.add(codes.BAD_CERTIFICATE, at, message)
        return file.is_readable

    def _note_once(self, at: Located, subject: str, message: str) -> None:
        if subject not in self._noted:
            self._noted.add(subject)
            self._problems.add(codes.NOT_CHECKED, at, f"{message}, so it was not checked")


def _outside_hosts(catalog: Catalog) -> list[str]:
    routes = catalog.index.of_kind("route.openshift.io", "Route")
    ingresses = catalog.index.of_kind("networking.k8s.io", "Ingress")
    hosts = [route["spec"]["host"].text for route in routes]
    return hosts + [rule["host"].text for each in ingresses for rule in each["spec"]["rules"]]
