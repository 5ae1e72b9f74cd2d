"""Checks across objects: names, trust between clients and servers, and mounted paths."""

from render import annotations
from render.audit.words import some
from render.connections.catalog import Catalog, Material, accepts
from render.connections.model import Call, Endpoint, Security
from render.connections.mounts import Container
from render.connections.servers import names_service
from render.manifests.resource import Node, Resource
from render.pki import chains
from render.problems import Located, Problems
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

    def endpoint(self, endpoint: Endpoint) -> None:
        """Report a certificate that does not name the Service that it is served at."""
        certificate, workload = endpoint.certificate, endpoint.workload
        if not certificate or not self._is_readable(certificate, workload):
            return
        if endpoint.security != Security.TLS or not certificate.holder:
            return
        namespace = self._catalog.index.namespace_of(workload)
        service = self._catalog.find("", "Service", namespace, endpoint.service)
        metadata = {"name": endpoint.service, "namespace": namespace}
        if names_service(certificate, Resource({"metadata": metadata})):
            return
        message = (
            f"{certificate.ref} is served at Service {endpoint.service}, "
            f"but names {_listed(certificate)}"
        )
        if service and self._is_reached_from_outside(service, certificate):
            self._problems.note(
                service,
                f"{message}, so only outside clients can verify it",
                code="name-not-in-certificate",
            )
        else:
            self._problems.error(
                service or workload,
                message,
                "Issue it for the Service's name.",
                code="name-not-in-certificate",
            )

    def call(self, call: Call) -> None:
        """Report a call whose scheme, name or CA does not fit its server."""
        at, server, anchors = call.at, call.server, call.anchors
        if anchors and not self._is_readable(anchors, at):
            anchors = None
        if not server:
            self._note_once(at, call.host, f"{call.host} is not in the input")
        elif call.uses_tls and server.security == Security.PLAINTEXT:
            # Only for our own servers do we know every way in which they could be given one.
            is_known = any(each.runs_in(server.workload) for each in self._workloads)
            is_known |= server.workload.group != "apps"
            report = self._problems.error if is_known else self._problems.note
            report(
                at,
                f"calls {call.host} over TLS, but {server.workload} shows no certificate",
                code="wrong-scheme",
            )
        elif not call.uses_tls and server.security != Security.PLAINTEXT:
            self._problems.error(
                at, f"calls {call.host} in plaintext, but it serves TLS", code="wrong-scheme"
            )
        elif (served := server.certificate) and served.is_known:
            if server.security == Security.TLS and not _covers(served, call.host):
                message = f"calls {call.host}, but {served.ref} names {_listed(served)}"
                self._problems.error(
                    at, message, "Issue it for that name.", code="name-not-in-certificate"
                )
            if anchors:
                self._check_trust(at, anchors, served)
            elif not call.anchors and call.client.group.endswith(".k8s.io"):
                self._check_no_bundle(at)
            if call.certificate and self._is_readable(call.certificate, at):
                self._check_trust(at, served, call.certificate)

    def paths(self, container: Container) -> None:
        """Report certificate files that it reads, and that no volume provides."""
        for key, ref in container.missing_files():
            self._problems.error(
                key, f"{ref} has no {key.text}, so the pod can't start", code="missing-file"
            )
        paths = list(container.certificate_paths())
        for workload in self._workloads:
            paths += workload.configured_paths(container)
        for at, path in paths:
            location = container.locate(path)
            if not location.is_mounted and not path.startswith(_IN_THE_IMAGE):
                message = f"container {container.name} reads {path}, and nothing is mounted there"
                if annotations.is_skipped(at.resource):
                    self._problems.note(at, message, code="missing-file")
                else:
                    self._problems.error(at, message, _MOUNT, code="missing-file")
            elif location.lacking:
                message = f"container {container.name} reads {path}"
                self._problems.error(
                    at, f"{message}, which {location.lacking} does not provide", code="missing-file"
                )
            elif location.ref and self._catalog.keys(location.ref) is None:
                self._is_readable(Material(location.ref, "outside"), at)

    def client_cas(self, endpoints: list[Endpoint]) -> None:
        """A workload's CA ConfigMap is for clients that may all be outside the input."""
        for endpoint in endpoints:
            if (served := endpoint.certificate) and served.holder:
                workload, owner = (
                    self._workloads.owner_of(served.holder),
                    annotations.owner_name(served.holder),
                )
                if (
                    anchors := workload.published_ca(served, owner, self._catalog)
                ) and anchors.holder:
                    self._check_trust(anchors.holder, anchors, served)

    def _check_trust(self, at: Located, anchors: Material, served: Material) -> None:
        verdict = accepts(anchors, served)
        trusted = f"{anchors.ref.key or 'the CA'} of {anchors.ref}"
        if verdict is None:
            self._problems.note(
                at, f"only the cluster knows if {trusted} verifies {served.ref}", code="not-checked"
            )
        elif not verdict:
            signer = f", which {served.issuer} signs" if served.issuer else ""
            message = f"{trusted} does not verify {served.ref}{signer}"
            self._problems.error(
                at, message, "Take both from the same issuer, seed and root.", code="untrusted-ca"
            )

    def _check_no_bundle(self, at: Node) -> None:
        if not at["insecureSkipTLSVerify"].value:
            remedy = f"Annotate it {annotations.INJECT_CA}, unless a controller fills it."
            self._problems.error(
                at["caBundle"],
                "is missing, so the API server can't verify",
                remedy,
                code="untrusted-ca",
            )

    def _is_readable(self, material: Material, at: Located) -> bool:
        ref = material.ref
        if not material.is_known:
            state = "is not in the input" if material.source == "outside" else "can't be read here"
            self._note_once(at, str(ref), f"{ref} {state}")
        elif material.source == "inline" and not material.certificates:
            self._problems.error(
                at, f"{ref.key} of {ref} holds no certificate", code="bad-certificate"
            )
        else:
            return True
        return False

    def _note_once(self, at: Located, subject: str, message: str) -> None:
        if subject not in self._noted:
            self._noted.add(subject)
            self._problems.note(at, f"{message}, so it was not checked", code="not-checked")

    def _is_reached_from_outside(self, service: Resource, certificate: Material) -> bool:
        routes = self._catalog.index.of_kind("route.openshift.io", "Route")
        ingresses = self._catalog.index.of_kind("networking.k8s.io", "Ingress")
        hosts = [route["spec"]["host"].text for route in routes]
        hosts += [rule["host"].text for each in ingresses for rule in each["spec"]["rules"]]
        is_exposed = service["spec"]["type"].text in ("LoadBalancer", "NodePort")
        return is_exposed or any(chains.covers(certificate.names, host) for host in hosts)


def _covers(served: Material, host: str) -> bool:
    if served.source == "service-ca":  # it signs for whatever the cluster's domain is
        host = ".".join(host.split(".")[:3])
    return chains.covers(served.names, host)


def _listed(certificate: Material) -> str:
    return some(certificate.names) or "nothing"
