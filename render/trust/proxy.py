"""The proxy variables of one consumer."""

from render import marks
from render.manifests import pods
from render.manifests.resource import Json, Resource
from render.workspace import Workspace


def proxy_fragment(resource: Resource, work: Workspace) -> Json:
    if not (proxy := work.settings.proxy):
        return {}
    heads = _ray_heads(resource, work)
    return work.fragment(
        "trust/pod-proxy",
        urls={"http": proxy.http, "https": proxy.https},
        cluster_domain=work.settings.cluster_domain,
        no_proxy=[*heads, *(proxy.pod_networks if heads else ()), *proxy.no_proxy],
        ray=pods.is_ray(resource),
    )


def _ray_heads(resource: Resource, work: Workspace) -> list[str]:
    """The short names of the head Service that a Ray pod or client calls. No suffix covers them."""
    namespace = work.namespace_of(resource)
    if pods.is_ray(resource):
        cluster = resource.name or resource.generate_name.rstrip("-")
        services = [pods.own_head_service(resource) or f"{cluster}-head-svc"]
    elif target := resource.annotation(marks.RAY_CLIENT).text:
        kind, _, cluster = target.rpartition("/")
        kinds = [each for each in pods.RAY_CLUSTER_SPECS if kind in ("", each)]
        found = filter(None, (work.find(pods.RAY_GROUP, k, namespace, cluster) for k in kinds))
        services = [f"{cluster}-head-svc", *filter(None, map(pods.own_head_service, found))]
    else:
        return []
    return [name for service in services for name in (service, f"{service}.{namespace}")]
