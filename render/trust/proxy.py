"""The proxy variables of one consumer."""

from render import marks
from render.manifests import pods
from render.manifests.resource import Json, Resource
from render.workspace import Workspace


def proxy_fragment(resource: Resource, work: Workspace) -> Json:
    if not (proxy := work.settings.proxy):
        return {}
    heads = _ray_heads(resource, work.namespace_of(resource))
    return work.fragment(
        "trust/pod-proxy",
        urls={"http": proxy.http, "https": proxy.https},
        cluster_domain=work.settings.cluster_domain,
        no_proxy=[*heads, *(proxy.pod_networks if heads else ()), *proxy.no_proxy],
        ray=pods.is_ray(resource),
    )


def _ray_heads(resource: Resource, namespace: str) -> list[str]:
    """The short names of the head Service that a Ray pod or client calls. No suffix covers them."""
    if pods.is_ray(resource):
        head = pods.ray_cluster_spec(resource)["headGroupSpec"]
        cluster = resource.name or resource.generate_name.rstrip("-")
        service = head["headService"]["metadata"]["name"].text or f"{cluster}-head-svc"
    elif cluster := resource.annotation(marks.RAY_CLIENT).text.rpartition("/")[2]:
        service = f"{cluster}-head-svc"
    else:
        return []
    return [service, f"{service}.{namespace}"]
