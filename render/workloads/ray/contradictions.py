"""The settings that a rendered Ray resource shows it was not rendered with."""

from collections.abc import Iterator

from render import annotations
from render.context import Context
from render.manifests.resource import Resource
from render.manifests.routes import GATEWAY
from render.workloads.ray import kinds, wiring
from render.workloads.ray.cluster import variables
from render.workloads.ray.names import ray_names
from render.workloads.ray.sidecars import OAUTH_PROXY


def contradictions(resource: Resource, ctx: Context) -> Iterator[str]:
    """A setting that is on does not count where the user's spec has us stand aside."""
    if not kinds.is_ray(resource):
        return
    spec, settings, names = kinds.cluster_spec(resource), ctx.settings.ray, ray_names(resource)
    if not (ray := kinds.head_container(resource)):
        return
    given = variables(ray, ctx.index)

    has_tls = spec["tlsOptions"]["enabled"].value or "RAY_USE_TLS" in given
    if not has_tls if settings.mtls else wiring.has_mtls(resource):
        yield "ray.mtls"

    has_route = bool(ctx.index.find(GATEWAY, "TLSRoute", resource.namespace, names.client_route))
    if wiring.has_mtls(resource) and has_route != bool(ctx.settings.gateway.parent_refs):
        yield "gateway.parentRefs"

    # The name alone may be that of a user's own container.
    volumes = kinds.head_group(resource).at("template", "spec", "volumes")
    has_proxy = OAUTH_PROXY.volumes[-1] in [each.name for each in volumes]
    if has_proxy != settings.oauth:
        yield "ray.oauth"

    if wiring.has_https(resource) != settings.https:
        yield "ray.https"

    policy = "networking.k8s.io", "NetworkPolicy", resource.namespace, names.of("head")
    has_policy = bool(ctx.index.find(*policy))
    on_host = any(pod.spec["hostNetwork"].value for pod in ctx.index.pods(resource))
    is_guarded = has_policy or on_host or spec["networkPolicy"]
    if not is_guarded if settings.network_policy else has_policy:
        yield "ray.networkPolicy"

    if resource.annotation(annotations.TRUST).text != "false":
        if ctx.settings.trust.sources and "SSL_CERT_FILE" not in given:
            yield "trust"
        if ctx.settings.proxy and "no_proxy" not in given:
            yield "proxy"

    options = spec["authOptions"]
    has_token = options["mode"] or any(name.startswith("RAY_AUTH_TOKEN") for name in given)
    has_our_token = options["secretName"].text == names.token_secret
    # Any output fits `auto`, which leaves some clusters without a token.
    if settings.token_auth != "auto" and (not has_token if settings.token_auth else has_our_token):
        yield "ray.tokenAuth"
