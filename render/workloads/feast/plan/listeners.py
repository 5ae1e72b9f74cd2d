"""Each server's Services and certificate."""

from typing import NamedTuple

from render import annotations, codes
from render.config.settings import Settings
from render.context import Context
from render.issuers import expiry
from render.issuers.base import CERT_MANAGER, Anchor, Request, service_names
from render.manifests.resource import Json
from render.pki import chains, pem
from render.problems import failure
from render.workloads.feast.plan.store import Store
from render.workloads.feast.spec.names import CONTAINER_PORTS, ISSUED, host_of
from render.workloads.feast.spec.store import Server

_SECRET_MAKERS = (("", "Secret"), ("bitnami.com", "SealedSecret"), (CERT_MANAGER, "Certificate"))


class Listener(NamedTuple):
    """A server, with the certificate that it serves."""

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
        """Return the port behind the Service of this role."""
        return CONTAINER_PORTS[service][bool(self.secret)]


def ui_host(store: Store, settings: Settings) -> str | None:
    """Return the host that a Route to the UI has on OpenShift, if we know it."""
    domain = settings.ingress_domain if settings.openshift else None
    label = f"{store.prefix}-ui-{store.owner.namespace}"
    if settings.openshift and (excess := len(label) - 63) > 0:
        if settings.feast.is_standalone and not settings.feast.ui_route:
            return None
        message = f"is too long for the host {label}"
        remedy = f"Shorten the name or the namespace by {excess}."
        raise failure(codes.NAME_TOO_LONG, store.resource["metadata"]["name"], message, remedy)
    return domain and f"{label}.{domain}"


def plan_listeners(store: Store, ctx: Context) -> list[Listener]:
    """Return a listener for each server, and ask the issuer for their certificates."""
    listeners = []
    for role, server in store.spec.servers.items():
        services = server.services
        listener = Listener(server, role, services)
        if server.own_secret:
            _warn_if_overwritten(listener, store, ctx)
            listeners.append(_with_own_secret(listener, store, ctx))
        elif server.tls_is_off:
            listeners.append(listener)
        elif role == "lineage":
            message = "stays plaintext: Feast's config can't name a CA for the lineage server"
            ctx.problems.add(
                codes.PLAINTEXT, server.at, message, "Set tls.disable: true to accept that."
            )
            listeners.append(listener)
        elif (
            ctx.settings.feast.is_standalone and len(services) > 1 and not ctx.issuer.signs_any_name
        ):
            # One process has one certificate, and service-ca puts one Service in each.
            parts = (Listener(server, service, (service,)) for service in services)
            listeners += [_issued(part, store, ctx) for part in parts]
        else:
            listeners.append(_issued(listener, store, ctx))
    return listeners


def _issued(listener: Listener, store: Store, ctx: Context) -> Listener:
    namespace, domain = store.owner.namespace, ctx.settings.cluster_domain
    services = [f"{store.prefix}-{service}" for service in listener.services]
    names = [name for service in services for name in service_names(service, namespace, domain)]
    names += filter(None, [ui_host(store, ctx.settings) if listener.role == "ui" else None])
    if ctx.issuer.holds_keys:
        names.append("localhost")  # so that `kubectl port-forward` verifies too
    if ctx.issuer.signs_any_name:
        names += [host for host in ctx.passthrough_hosts(namespace, services) if host not in names]
    secret = usual = f"{store.prefix}-{listener.role}-tls"
    if _operator_asks_service_ca(ctx.settings) and not ctx.issuer.uses_service_ca:
        secret = f"{store.prefix}-{listener.role}{ISSUED}"
    needs_restart = not ctx.settings.feast.reloads
    request = Request(secret, tuple(names), key_name=usual, needs_restart=needs_restart)
    served = ctx.issuer.serve(store.owner, request)
    return listener._replace(secret=secret, **served._asdict())


def _operator_asks_service_ca(settings: Settings) -> bool:
    """Say whether the operator may ask for `<Service>-tls`. It never withdraws that request."""
    return settings.openshift and not settings.feast.is_standalone


def _warn_if_overwritten(listener: Listener, store: Store, ctx: Context) -> None:
    name, namespace = listener.server.own_secret, store.owner.namespace
    asked = [f"{store.prefix}-{service}-tls" for service in listener.services]
    if not _operator_asks_service_ca(ctx.settings) or name not in asked:
        return
    if any(ctx.index.find(*kind, namespace, name) for kind in _SECRET_MAKERS):
        message = f"service-ca overwrites {name} if the operator ever ran this server with no tls"
        at = listener.server.at["tls"]["secretRef"]
        ctx.problems.add(codes.CLASH, at, message, "Rename that Secret.", severity="warning")


def _with_own_secret(listener: Listener, store: Store, ctx: Context) -> Listener:
    server, at = listener.server, listener.server.at["tls"]
    cert = server.certificate_key
    key = server.config["tls"]["secretKeyNames"]["tlsKey"].text or "tls.key"
    if cert == key:
        message = (
            "names one entry for both, so clients that mount the certificate would get the key"
        )
        remedy = "Split it into two entries."
        raise failure(codes.KEY_EXPOSED, at["secretKeyNames"], message, remedy)
    revision, is_watched = "", False
    if secret := store.find("Secret", server.written["tls"]["secretRef"], ctx):
        files = secret.files()
        data, title = files.get(cert, b""), f"{cert} of {secret}"
        for missing in sorted({cert, key} - files.keys()):
            remedy = "Name its entries in secretKeyNames."
            ctx.problems.add(codes.MISSING_KEY, at, f"{secret} has no {missing}", remedy)
        if b"PRIVATE KEY" in data:
            message = f"{title} holds a private key, which clients would mount"
            ctx.problems.add(codes.KEY_EXPOSED, at, message, f"Keep the key in {key} alone.")
        else:
            _warn_if_refused(listener, data, title, store, ctx)
        revision = annotations.digest(data.hex())
        is_watched = expiry.check_own(data, title, ctx.today, at, ctx.problems)
    if not is_watched and not ctx.settings.feast.reloads:
        message = (
            f"the input does not show the certificate in Secret {server.own_secret}, so nothing "
            "restarts this server for a renewal, and it will serve an expired one"
        )
        mode = "" if ctx.settings.feast.is_standalone else "feast.mode: standalone and "
        remedy = f"Restart it after each renewal, or set {mode}feast.renewal: reload."
        ctx.problems.add(codes.OUTLIVES_CERTIFICATE, at, message, remedy)
    anchor = Anchor("Secret", server.own_secret, cert, revision)
    return listener._replace(
        secret=server.own_secret, cert=cert, key=key, revision=revision, anchor=anchor
    )


def _warn_if_refused(
    listener: Listener, data: bytes, title: str, store: Store, ctx: Context
) -> None:
    """Warn of a certificate that Feast's clients refuse. UI and REST clients choose their own."""
    chain, role, at = pem.certificates_in(data), listener.role, listener.server.at["tls"]
    if not chain or role == "ui" or role not in listener.services:
        return
    host = host_of(store.owner.name, store.owner.namespace, role, ctx.settings.cluster_domain)
    if not chains.covers(chains.alt_names(chain[0]), host):
        message = f"{title} does not name {host}, which Feast's clients verify"
        remedy = "Reissue it, or leave tls out to use the issuer."
        ctx.problems.add(codes.NAME_NOT_IN_CERTIFICATE, at, message, remedy)
    if role == "online" and not any(chains.signed(each, each) for each in chain):
        message = f"{title} lacks its root CA, so Feast's online client can refuse it"
        ctx.problems.add(codes.UNTRUSTED_CA, at, message, "Append the CA's certificate to it.")
