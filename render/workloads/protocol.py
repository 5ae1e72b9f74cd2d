"""All that the rest of tls-render may ask of a workload."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from render.connections.catalog import Catalog
from render.connections.certificates import CertificateFile
from render.connections.model import Call, Endpoint
from render.connections.servers import WorkloadModel
from render.connections.survey import Connections
from render.context import Context
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.references import Fields
from render.manifests.resource import Node, Resource
from render.problems import Problem, Problems
from render.workloads.client_bundle import ClientBundle, RenderClient
from render.workloads.restarts import Consequence, Effect, RestartCost


class OperatorFields(NamedTuple):
    """The fields of a custom resource from which an operator makes its pods."""

    pod: Node  # takes `volumes`
    containers: list[Node]  # take `env` and `volumeMounts`
    env_only: tuple[Node, ...] = ()
    bundle_problems: tuple[Problem, ...] = ()  # to report if there is a CA bundle to mount


class TrustConsumer(NamedTuple):
    """A resource that gets the CA bundle and the proxy."""

    resource: Resource
    owner: Owner
    fields: OperatorFields | None = None  # unless it has pod templates
    written: tuple[Node, ...] = ()  # of pods that we made: copies of the user's own fields
    reloads: bool = False  # whether its running pods pick up a changed bundle


class Planned(NamedTuple):
    """A workload's plan for one resource. Clients in other apps find it in `UsedApp.plans`."""

    resource: Resource
    plan: object  # of a type that only its workload knows


class AppState(NamedTuple):
    """One side of a diff."""

    catalog: Catalog  # of the app, and of those that it uses
    endpoints: list[Endpoint]  # the app's own
    calls: list[Call]  # likewise
    connections: Connections  # of every app that shares its cluster


class Workload(WorkloadModel):
    """Some kinds, and all that is particular to them. Each default says that there is nothing."""

    references: Mapping[str, Fields] = {}  # fields that name objects, by kind; "" is any kind
    has_pods = False  # whether its kinds hold pod templates
    settings: tuple[str, ...] = ()  # how the keys start that concern only this workload
    switches: tuple[str, ...] = ()  # annotations that its own kinds take, "true" or "false"
    restarts_on_renewal = True  # whether its pods restart by our calendar
    client_files: tuple[str, ...] = ()  # all that `export_client` may write or fetch

    def selects(self, resource: Resource) -> bool:
        """Say whether a resource is this workload's. By default, every one of its `kinds` is.

        A workload that is no CRD looks at the pods. Its own edits must not change the answer.
        """
        return (resource.group, resource.kind) in self.kinds

    def resources(self, index: Index) -> list[Resource]:
        """Return the resources that this workload selects."""
        return list(filter(self.selects, index))

    def pods(self, resource: Resource) -> list[Pod]:
        """The resource's pod templates, unchecked."""
        return []

    def without_pods(self, resource: Resource) -> str:
        """The remedy for annotating one of its resources that has no pod template."""
        return ""

    def render(self, ctx: Context) -> Iterable[TrustConsumer | Planned]:
        """Wire its resources and their clients. Return what gets the CA bundle, and any plans."""
        return ()

    def finish(self, ctx: Context) -> None:
        """Add annotations that need the final result. No step or verdict can depend on them."""

    def unproxied_hosts(self, client: Resource, index: Index) -> list[str]:
        """Its hosts that a resource calls, and that no suffix in NO_PROXY covers."""
        return []

    def audit(self, resource: Resource, catalog: Catalog, problems: Problems) -> None:
        """Report what `check` should know of one of its resources."""

    def published_ca(
        self, served: CertificateFile, owner: str, catalog: Catalog
    ) -> CertificateFile | None:
        """The CA that it offers to clients of a certificate made for the resource `owner`."""
        return None

    def certificate_title(self, secret: str, owner: str) -> str:
        """What `diff` calls the certificate in a Secret that was made for the resource `owner`."""
        return secret

    def restart(self, old: Resource, new: Resource) -> Effect | None:
        """What this change to one of its resources does to running pods, if anything."""
        return None

    def restart_cost(self, resource: Resource, index: Index) -> RestartCost | None:
        """Of one of its resources, or of a plain workload that was made for one."""
        return None

    def consequences(self, old: AppState, new: AppState) -> Iterable[Consequence]:
        """Name what syncing `new` over `old` does to its data or its callers."""
        return ()

    def claims(self, resource: Resource) -> list[str]:
        """The PersistentVolumeClaims that its controller makes for it, and deletes with it."""
        return []

    def rekey_commands(self, resource: Resource, /) -> list[str]:
        """Return the shell commands that replace the credentials which its controller makes."""
        return []

    def can_export(self, resource: Resource) -> bool:
        """Whether `client` may name this resource."""
        return False

    def export_client(
        self, target: Resource, namespace: str, render: RenderClient, /
    ) -> ClientBundle:
        """What a laptop needs in order to call a resource that `can_export`."""
        raise NotImplementedError
