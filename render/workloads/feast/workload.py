"""Feast, as the rest of tls-render knows it."""

from collections.abc import Iterable, Mapping

from render import annotations
from render.connections.catalog import Catalog, Container
from render.connections.certificates import CertificateFile
from render.connections.model import Call
from render.connections.servers import Servers
from render.context import Context
from render.manifests.containers import Ref
from render.manifests.index import Index
from render.manifests.resource import Node, Resource
from render.workloads.callers import CallableService
from render.workloads.changes import RESTARTS, Changes, Effect
from render.workloads.client_bundle import ClientExport
from render.workloads.feast import export, references
from render.workloads.feast.model import calls, changes, databases, engines, operated, plain
from render.workloads.feast.model.probing import FeastProbing
from render.workloads.feast.spec.config import remote_stores
from render.workloads.feast.spec.names import GROUP, ISSUED, KIND, NAME_LABEL, object_name
from render.workloads.protocol import Result, Workload


class FeastChanges(Changes):
    """What a change to a store does to its pods and its data."""

    claims = staticmethod(operated.claims)
    restart_cost = staticmethod(changes.restart_cost)
    consequences = staticmethod(changes.consequences)

    def certificate_title(self, secret: str, owner: str) -> str:
        return secret.removeprefix(object_name(owner, "")).removesuffix(ISSUED)

    def restart(self, old: Resource, new: Resource) -> Effect | None:
        ignored = {"replicas": None, "cronJob": None}
        return None if old["spec"].mapping | ignored == new["spec"].mapping | ignored else RESTARTS


class Feast(Workload):
    """FeatureStore, whether it is kept for the operator or replaced by plain workloads."""

    name, title = "feast", KIND
    kinds = {(GROUP, KIND): ("v1", "v1alpha1")}
    makes_pods = True
    client_annotation = annotations.FEAST_CLIENT
    settings = ("feast.", "images.feast", "images.grpcurl", "images.kubectl")
    switches = (annotations.REGISTRY_TLS,)
    references = references.REFERENCES
    charts = ("feast", "feast-feature-server")
    own_labels = (NAME_LABEL, annotations.PREFIX)
    lists_all_ports = True
    changes = FeastChanges()
    probing = FeastProbing()
    export = ClientExport(export.FILE_NAMES, lambda _: True, export.export)

    endpoints = staticmethod(operated.endpoints)
    services = staticmethod(operated.services)
    containers = staticmethod(operated.containers)
    is_inert = staticmethod(calls.is_merger)
    servers_in = staticmethod(plain.servers_in)
    describe = staticmethod(calls.describe)
    advice = staticmethod(calls.advice)
    databases = staticmethod(databases.connections)

    def render(self, ctx: Context) -> Iterable[Result]:
        from render.workloads.feast.step import render_feast  # only if the input has Feast

        return render_feast(ctx)

    def callable_services(
        self, index: Index, plans: Mapping[Resource, object]
    ) -> Iterable[CallableService]:
        from render.workloads.feast.called import callable_services

        return callable_services(index, plans)

    def calls(self, catalog: Catalog, servers: Servers) -> Iterable[Call]:
        return *calls.calls(catalog, servers), *engines.calls(catalog, servers)

    def runs_in(self, resource: Resource) -> bool:
        return NAME_LABEL in resource.labels

    def configured_paths(self, container: Container) -> Iterable[tuple[Node, str]]:
        for at, config in calls.configs_of(container):
            yield from ((at, path) for *_, path in remote_stores(config) if path)

    def published_ca(
        self, served: CertificateFile, owner: str, catalog: Catalog
    ) -> CertificateFile | None:
        name = object_name(owner, "client-ca")
        found = catalog.read(Ref("ConfigMap", served.ref.namespace, name, "ca.crt"))
        return found if found.holder and "ca.crt" in found.holder.file_names() else None
