"""Ray, as the rest of tls-render knows it."""

from collections.abc import Iterable, Mapping

from render import annotations
from render.context import Context
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.manifests.target import Target
from render.workloads.callers import CallableService
from render.workloads.changes import Changes
from render.workloads.client_bundle import ClientExport
from render.workloads.protocol import ExtraCA, MadePods, TrustConsumer, Workload
from render.workloads.ray import export, references
from render.workloads.ray.model import audit, calls, changes, databases, endpoints, plain, services
from render.workloads.ray.model.advice import advice
from render.workloads.ray.model.probing import RayProbing
from render.workloads.ray.spec.kinds import (
    CLUSTER_SPECS,
    GROUP,
    is_ray,
    own_head_service,
    ray_groups,
    ray_pods,
)


class RayChanges(Changes):
    """What KubeRay does when a Ray resource changes."""

    restarts_on_renewal = False  # a RayService would roll out a new cluster for a date
    consequences = staticmethod(changes.consequences)
    restart = staticmethod(changes.effect_of)
    rekey_commands = staticmethod(changes.rekey_commands)


class Ray(Workload):
    """KubeRay's four kinds."""

    name, title = "ray", "Ray cluster"
    kinds = {(GROUP, kind): ("v1", "v1alpha1") for kind in CLUSTER_SPECS} | {
        (GROUP, "RayCronJob"): ("v1",)
    }
    has_pods = True
    client_annotation = annotations.RAY_CLIENT
    settings = ("ray.", "images.createCert", "images.httpsProxy", "images.oauthProxy")
    references = references.REFERENCES
    charts = ("ray", "ray-cluster", "ray-service", "ray-job")
    own_labels = calls.OWN_LABELS
    changes = RayChanges()
    probing = RayProbing()
    export = ClientExport(export.FILE_NAMES, ray_groups, export.export)

    pods = staticmethod(ray_pods)
    services = staticmethod(services.services)
    servers_in = staticmethod(plain.servers_in)
    is_spec = staticmethod(endpoints.is_spec)
    endpoints = staticmethod(endpoints.endpoints)
    settings_of = staticmethod(calls.settings_of)
    overrides = staticmethod(calls.overrides)
    with_client_settings = staticmethod(calls.with_client_settings)
    advice = staticmethod(advice)
    calls = staticmethod(calls.calls)
    databases = staticmethod(databases.connections)
    audit = staticmethod(audit.audit)

    def render(self, ctx: Context) -> Iterable[TrustConsumer | ExtraCA]:
        from render.workloads.ray.step import render_ray  # only if the input has Ray

        return render_ray(ctx)

    def add_made_client(self, client: MadePods, request: Node, ctx: Context) -> None:
        from render.workloads.ray.clients import add_store

        add_store(client, request, ctx)

    def callable_services(
        self, index: Index, plans: Mapping[Resource, object]
    ) -> Iterable[CallableService]:
        from render.workloads.ray.called import callable_services

        return callable_services(index, plans)

    def finish(self, ctx: Context) -> None:
        from render.workloads.ray.step import record_plans

        record_plans(ctx)

    def unproxied_hosts(self, client: Resource, ctx: Context) -> list[str]:
        index, namespace = ctx.index, ctx.index.namespace_of(client)
        if is_ray(client):
            cluster = client.name or client.generate_name.rstrip("-")
            services = [own_head_service(client) or f"{cluster}-head-svc"]
        elif target := client.annotation(annotations.RAY_CLIENT).text:
            kind, where, cluster = Target.parse(target)
            namespace = where or namespace
            kinds = [each for each in CLUSTER_SPECS if kind in ("", each)]
            found = filter(None, (index.find(GROUP, each, namespace, cluster) for each in kinds))
            services = [f"{cluster}-head-svc", *filter(None, map(own_head_service, found))]
        else:
            return []
        names = [name for service in services for name in (service, f"{service}.{namespace}")]
        return [*names, *ctx.settings.proxy.pod_networks]
