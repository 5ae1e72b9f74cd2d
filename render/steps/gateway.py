"""The Gateway API step of the pipeline: TLS from a Gateway to the servers that we gave it to."""

from collections.abc import Iterator

from render import annotations, codes
from render.connections import routes
from render.connections.catalog import Catalog
from render.connections.certificates import CertificateFile
from render.connections.gateways import BackendTLS
from render.connections.model import Call, Endpoint, Login, Security
from render.connections.servers import Servers
from render.connections.verdicts import covers
from render.context import Context
from render.issuers.base import Anchor, service_names
from render.managed import Owner, wave_of
from render.manifests.resource import Resource
from render.manifests.routes import GATEWAY
from render.manifests.shapes import DOMAIN
from render.pki import chains, pem
from render.workloads.registry import Workloads

_LOGIN_FILTERS = ("ExternalAuth", "ExtensionRef")


def render_gateway(workloads: Workloads, ctx: Context) -> None:
    """Add a BackendTLSPolicy for each port of ours that a user's route needs one for.

    It reads what the other steps have made, so it comes after them.
    """
    servers = Servers(Catalog(ctx.index, ctx.settings), workloads)
    policies, done = BackendTLS(ctx.index), set()
    # Argo CD waits for a route to be accepted, so its policy must not come in a later wave.
    calls = sorted(
        _calls(servers, ctx), key=lambda each: (wave_of(each[0].client), str(each[0].client))
    )
    for call, server in calls:
        _warn_of_no_login(call, server, ctx)
        service = servers.service_of(call)
        if call.client.kind == "TLSRoute" or not service or not (port := service.port(call.port)):
            continue
        key = ctx.index.namespace_of(service.at.resource), service.name, port.name
        if key not in done and not policies.validation(*key):
            done.add(key)
            _add_policy(call, server, *key, ctx)


def _calls(servers: Servers, ctx: Context) -> Iterator[tuple[Call, Endpoint]]:
    """Yield the calls of users' routes to TLS of ours, where no stranger could run code."""
    for call in routes.calls(servers):
        route, server = call.client, call.server
        if (
            route in ctx.inputs
            and route.is_a(GATEWAY, "HTTPRoute", "GRPCRoute", "TLSRoute")
            and not _is_for_a_mesh(route)
            and server
            and annotations.is_rendered(server.workload)
            and server.security == Security.TLS
            and not (server.is_guess or server.is_unlocked)
        ):
            yield call, server


def _is_for_a_mesh(route: Resource) -> bool:
    return {each["kind"].text for each in route["spec"]["parentRefs"]} == {"Service"}


def _warn_of_no_login(call: Call, server: Endpoint, ctx: Context) -> None:
    rule = call.client.at(call.at.path[:-2])
    has_filter = any(each["type"].text in _LOGIN_FILTERS for each in rule["filters"])
    if server.login in (Login.NONE, Login.UNVERIFIED) and not (has_filter or call.has_own_login):
        message = f"publishes {server}, which does not keep strangers out"
        remedy = "Have the server or the Gateway ask for a login, such as OIDC."
        ctx.problems.add(codes.NO_LOGIN, call.at, message, remedy)


def _add_policy(
    call: Call, server: Endpoint, namespace: str, service: str, port_name: str, ctx: Context
) -> None:
    name = f"{service}-{call.port}"
    owner = Owner("Service", namespace, service, call.client.root, {}, {}, wave_of(call.client))
    served = server.certificate
    names = service_names(service, namespace, ctx.settings.cluster_domain)
    # A second certificate may be yet to come, so the Gateway asks for the one that is always there.
    names = tuple(each for each in names if server.certificate_for(each) is served)
    host = served and _host(served, names)
    ca = served and host and _anchor(served, server.workload, owner, f"{name}-ca", ctx)
    if not ca:
        if served and served.source == "service-ca":
            reason = "service-ca publishes its CA under a key that no such policy can name"
        else:
            reason = "the input does not show the name and the CA of its certificate"
        message = f"gets no BackendTLSPolicy for Service {service}: {reason}"
        remedy = "Write one, with that CA as ca.crt of a ConfigMap."
        ctx.problems.add(codes.UNTRUSTED_CA, call.at, message, remedy)
        return
    ctx.managed.emit(
        owner,
        "gateway/backend-tls-policy",
        name=name,
        service=service,
        port_name=port_name or None,
        host=host,
        ca=ca.context,
    )


def _host(served: CertificateFile, names: tuple[str, ...]) -> str:
    """Return the Service's fullest name that the certificate has, or else any of its names."""
    own = (name for name in served.names if DOMAIN.accepts(name) and not name[-1].isdigit())
    return next((name for name in (*reversed(names), *own) if covers(served, name)), "")


def _anchor(
    served: CertificateFile, server: Resource, owner: Owner, name: str, ctx: Context
) -> Anchor | None:
    """Return the CA to verify with: a ConfigMap if we can, since every Gateway reads those."""
    if not served.holder or served.source not in ("inline", "cert-manager"):
        return None
    if served.source == "cert-manager":
        if served.holder["spec"]["isCA"].value:  # no Gateway should be led to a CA's key
            cluster = owner._replace(kind=server.kind, name=server.name_or_prefix)
            return ctx.issuer.cluster_anchor(owner, cluster, served.ref.name, name)
        return Anchor("Secret", served.ref.name, "ca.crt")
    roots = pem.certificates_in(served.holder.file("ca.crt"))
    roots = roots or [each for each in served.certificates if chains.signed(each, each)]
    if not roots:
        return None
    ctx.managed.emit(owner, "tls/ca-configmap", name=name, ca=pem.to_pem(roots))
    return Anchor("ConfigMap", name, "ca.crt")
