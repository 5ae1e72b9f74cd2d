"""Every endpoint and every call that a set of manifests shows."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from render.inspect import feast, ray
from render.inspect.catalog import Catalog, Material, Ref, service_ca
from render.inspect.model import Call, Endpoint
from render.inspect.mounts import containers_of
from render.inspect.servers import Servers
from render.issuers.base import (
    CERT_MANAGER,
    INJECT_CA_BUNDLE,
    INJECT_CA_FROM,
    INJECT_CA_FROM_SECRET,
)
from render.manifests import callers, pods
from render.manifests.resource import Node, unbase64
from render.ray.names import names_of


class Survey(NamedTuple):
    endpoints: list[Endpoint]
    calls: list[Call]


def survey(catalog: Catalog, *, openshift: bool = False) -> Survey:
    servers, stores = Servers(catalog), catalog.of_kind(feast.GROUP, feast.KIND)
    for store in stores:
        for endpoint in feast.operated_endpoints(store, catalog, openshift=openshift):
            servers.add(endpoint)
    clusters = _add_ray(catalog, servers)

    calls = [call for store in stores for call in feast.operated_calls(store, catalog, servers)]
    for resource in catalog.resources:
        calls += (_api_server_call(at, catalog, servers) for at in callers.client_configs(resource))
        for template in pods.templates_in(resource):
            calls += _calls_from(template, catalog, servers, clusters)
    return Survey(servers.endpoints, calls)


Clusters = dict[str, dict[str, Endpoint]]  # by namespace, then by the label of their clients


def _add_ray(catalog: Catalog, servers: Servers) -> Clusters:
    guarded = {
        template.resource
        for policy in catalog.of_kind("networking.k8s.io", "NetworkPolicy")
        for template in servers.selected(
            catalog.namespace_of(policy), policy["spec"]["podSelector"]["matchLabels"].mapping
        )
        if "headGroupSpec" in template.path
    }
    clusters: Clusters = defaultdict(dict)
    for resource in catalog.resources:
        if pods.is_ray(resource) and pods.ray_groups(resource):
            found = list(ray.endpoints(resource, catalog, has_policy=resource in guarded))
            clusters[catalog.namespace_of(resource)][names_of(resource).of()] = found[0]
            for endpoint in found:
                servers.add(endpoint)
    return clusters


def _calls_from(
    template: Node, catalog: Catalog, servers: Servers, clusters: Clusters
) -> Iterator[Call]:
    containers = containers_of(template, catalog)
    for container in containers:
        for at, config in feast.configs_of(container, containers):
            yield from feast.calls_from(container, at, config, servers)
        yield from feast.calls_to_operated(container, servers)
        if call := ray.client_call(container, clusters[catalog.namespace_of(template.resource)]):
            yield call


def _api_server_call(config: Node, catalog: Catalog, servers: Servers) -> Call:
    anchors = _api_server_anchors(config, catalog)
    if not config["service"]:
        host = config["url"].text.partition("://")[2].partition("/")[0]
        return Call(config, host, None, True, None, anchors)
    namespace, name = callers.service_of(config)
    given = config["service"]["port"].value
    host, port = f"{name}.{namespace}.svc", given if type(given) is int else 443
    return Call(config, host, port, True, servers.at(host, port, namespace), anchors)


def _api_server_anchors(config: Node, catalog: Catalog) -> Material | None:
    """An injector overwrites the caBundle, so its annotation comes first."""
    resource = config.resource
    ref = Ref(resource.kind, "", resource.name, "caBundle")
    if resource.annotation(INJECT_CA_BUNDLE).text == "true":
        return service_ca(ref, resource)
    if source := resource.annotation(INJECT_CA_FROM).text:
        namespace, _, name = source.partition("/")
        ref = Ref("Certificate", namespace, name)
        found = catalog.find(CERT_MANAGER, *ref[:3])
        return catalog.requested(ref, found) if found else Material(ref, "outside")
    if source := resource.annotation(INJECT_CA_FROM_SECRET).text:
        namespace, _, name = source.partition("/")
        return catalog.read(Ref("Secret", namespace, name, "ca.crt"))
    bundle = config["caBundle"].text
    return catalog.inline(ref, resource, unbase64(bundle)) if bundle else None
