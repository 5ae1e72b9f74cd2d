"""Each server's address and certificate, and what a client must mount to trust it."""

from typing import NamedTuple

from render import marks
from render.feast.store import Server, Store
from render.issuers.base import Anchor, Issuer, Request, service_names
from render.manifests.resource import Json, Node
from render.problems import failure
from render.workspace import Owner, Workspace

# Plaintext, then TLS.
_CONTAINER_PORTS = {
    "registry": (6570, 6571),
    "registry-rest": (6572, 6573),
    "online": (6566, 6567),
    "offline": (8815, 8816),
    "ui": (8888, 8443),
    "lineage": (6580, 6581),
}


class Endpoint(NamedTuple):
    """A server with its TLS settled."""

    server: Server
    role: str  # the server's, or registry-rest when that runs apart
    services: tuple[str, ...]  # roles, as in feast-N-<role>
    secret: str | None = None  # None when it is plaintext
    cert: str = "tls.crt"
    key: str = "tls.key"
    revision: str = ""
    service_annotations: Json | None = None
    anchor: Anchor | None = None

    @property
    def port(self) -> int:
        return 443 if self.secret else 80

    @property
    def is_issued(self) -> bool:
        return bool(self.secret) and not self.server.own_secret

    def container_port(self, service: str) -> int:
        return _CONTAINER_PORTS[service][bool(self.secret)]


class Link(NamedTuple):
    """How a client reaches a server: the file at `/tls/<role>/<file>` is its anchor."""

    role: str
    host: str
    port: int
    file: str = ""
    anchor: Anchor | None = None
    is_ours: bool = False  # whether the anchor is our issuer's

    def trusting(self, anchor: Anchor, *, ours: bool = False) -> "Link":
        return self._replace(file=anchor.key, anchor=anchor, is_ours=ours)

    @property
    def context(self) -> Json:
        return {
            "role": self.role,
            "host": self.host,
            "port": self.port,
            "file": self.file,
            "cert": f"/tls/{self.role}/{self.file}" if self.anchor else None,
            "anchor": self.anchor and self.anchor.context,
        }


def host_of(name: str, namespace: str, role: str, work: Workspace) -> str:
    return f"feast-{name}-{role}.{namespace}.svc.{work.settings.cluster_domain}"


def ui_host(store: Store, work: Workspace) -> str | None:
    domain = work.settings.ingress_domain if work.settings.openshift else None
    label = f"{store.prefix}-ui-{store.owner.namespace}"
    if work.settings.openshift and (excess := len(label) - 63) > 0:
        remedy = f"Shorten the name or the namespace by {excess}."
        raise failure(
            store.resource["metadata"]["name"], f"is too long for the host {label}", remedy
        )
    return domain and f"{label}.{domain}"


def settle_tls(
    store: Store, work: Workspace, issuer: Issuer, *, standalone: bool
) -> list[Endpoint]:
    endpoints = []
    for role, server in store.servers.items():
        services = [role] if role != "registry" or server.serves_grpc else []
        services += ["registry-rest"] if server.config["restAPI"].value else []
        endpoint = Endpoint(server, role, tuple(services))
        if server.own_secret:
            endpoints.append(_with_own_secret(endpoint, store, work))
        elif server.tls_is_off:
            endpoints.append(endpoint)
        elif role == "lineage":
            message = "stays plaintext: Feast's config can't name a CA for the lineage server"
            work.problems.warn(server.at, message, "Set tls.disable: true to accept that.")
            endpoints.append(endpoint)
        elif standalone and len(services) > 1 and not issuer.signs_any_name:
            # One process has one certificate, and service-ca puts one Service in each.
            parts = (Endpoint(server, service, (service,)) for service in services)
            endpoints += [_issued(part, store, work, issuer) for part in parts]
        else:
            endpoints.append(_issued(endpoint, store, work, issuer))
    return endpoints


def _issued(endpoint: Endpoint, store: Store, work: Workspace, issuer: Issuer) -> Endpoint:
    namespace, domain = store.owner.namespace, work.settings.cluster_domain
    names = [
        name
        for service in endpoint.services
        for name in service_names(f"{store.prefix}-{service}", namespace, domain)
    ]
    names += filter(None, [ui_host(store, work) if endpoint.role == "ui" else None])
    if issuer.holds_keys:
        names.append("localhost")  # so that `kubectl port-forward` verifies too
    secret = f"{store.prefix}-{endpoint.role}-tls"
    served = issuer.serve(store.owner, Request(secret, tuple(names)))
    return endpoint._replace(secret=secret, **served._asdict())


def _with_own_secret(endpoint: Endpoint, store: Store, work: Workspace) -> Endpoint:
    server = endpoint.server
    keys = server.config["tls"]["secretKeyNames"]
    cert, key = keys["tlsCrt"].text or "tls.crt", keys["tlsKey"].text or "tls.key"
    if cert == key:
        message = (
            "names one entry for both, so clients that mount the certificate would get the key"
        )
        raise failure(server.at["tls"]["secretKeyNames"], message, "Split it into two entries.")
    revision = ""
    if secret := store.find("Secret", server.written["tls"]["secretRef"], work):
        files = secret.files()
        for missing in sorted({cert, key} - files.keys()):
            remedy = "Name its entries in secretKeyNames."
            work.problems.error(server.at["tls"], f"{secret} has no {missing}", remedy)
        if b"PRIVATE KEY" in files.get(cert, b""):
            message = f"{cert} of {secret} holds a private key, which clients would mount"
            work.problems.error(server.at["tls"], message, f"Keep the key in {key} alone.")
        else:
            _warn_if_refused(endpoint, files.get(cert, b""), f"{cert} of {secret}", store, work)
        revision = marks.digest(files.get(cert, b"").hex())
    anchor = Anchor("Secret", server.own_secret, cert, revision)
    return endpoint._replace(
        secret=server.own_secret, cert=cert, key=key, revision=revision, anchor=anchor
    )


def _warn_if_refused(
    endpoint: Endpoint, data: bytes, title: str, store: Store, work: Workspace
) -> None:
    """Clients of the UI and the REST API choose their own host name and CA."""
    from render.pki import chains, pem

    chain, role, at = pem.certificates_in(data), endpoint.role, endpoint.server.at["tls"]
    if not chain or role == "ui" or role not in endpoint.services:
        return
    host = host_of(store.owner.name, store.owner.namespace, role, work)
    if not chains.covers(chains.names_of(chain[0]), host):
        message = f"{title} does not name {host}, which Feast's clients verify"
        work.problems.warn(at, message, "Reissue it, or leave tls out to use the issuer.")
    if role == "online" and not any(chains.signed(each, each) for each in chain):
        message = f"{title} lacks its root CA, so Feast's online client can refuse it"
        work.problems.warn(at, message, "Append the CA's certificate to it.")


def copied_anchor(
    anchor: Anchor, source: str, owner: Owner, name: str, at: Node, work: Workspace
) -> Anchor:
    """A user's own certificate as a ConfigMap, for pods that can't mount its Secret."""
    from render.pki import pem

    holder = work.find("", anchor.kind, source, anchor.name)
    certificates = pem.certificates_in(holder.files().get(anchor.key, b"")) if holder else []
    if not certificates:
        raise failure(
            at,
            f"needs the certificate in {anchor.kind} {source}/{anchor.name}, which the input lacks",
            "Add it to the input. For a remote registry, remote.tls can name a copy instead.",
        )
    text = pem.to_pem(certificates)
    work.emit(owner, "tls/ca-configmap", name=name, ca=text)
    return Anchor("ConfigMap", name, "ca.crt", marks.digest(text))


def needs_shared_issuer(at: Node, issuer: Issuer) -> None:
    if not issuer.spans_namespaces:
        message = "is in another namespace, which a namespaced issuerRef does not sign for"
        raise failure(at, message, "Use a ClusterIssuer.")
