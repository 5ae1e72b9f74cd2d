"""All that the rest of tls-render may ask of a workload."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from render.connections.catalog import Catalog
from render.connections.servers import WorkloadModel
from render.context import Context
from render.issuers.base import Anchor
from render.managed import Owner
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.references import Fields
from render.manifests.resource import Node, Resource
from render.problems import Problem, Problems
from render.workloads.callers import CallableService
from render.workloads.changes import Changes
from render.workloads.client_bundle import ClientExport
from render.workloads.probing import Probing


class OperatorFields(NamedTuple):
    """The fields of a custom resource from which an operator makes its pods."""

    pod: Node  # takes `volumes`
    containers: list[Node]  # take `env` and `volumeMounts`
    env_only: tuple[Node, ...] = ()
    bundle_problems: tuple[Problem, ...] = ()  # to report if there is a CA bundle to mount


class TrustConsumer(NamedTuple):
    """A resource whose pods can get CAs and the proxy. `owner` is the user's resource."""

    resource: Resource
    owner: Owner
    fields: OperatorFields | None = None  # unless it has pod templates
    written: tuple[Node, ...] = ()  # of pods that we made: copies of the user's own fields
    reloads: bool = False  # whether its running pods pick up a changed bundle


class Planned(NamedTuple):
    """A workload's plan for one resource. Clients in other apps find it in `UsedApp.plans`."""

    resource: Resource
    plan: object  # of a type that only its workload knows


class ExtraCA(NamedTuple):
    """A CA that a client's pods must trust beside the public ones, with no flag."""

    resource: Resource  # the user's: one with pods, or one that a `TrustConsumer` is made for
    anchor: Anchor


class MadePods(NamedTuple):
    """The pods that run a resource which holds no pod template, so that it can be a client."""

    resource: Resource
    pods: list[Pod]
    reloads: bool = False  # whether a renewal must leave them running


Result = TrustConsumer | ExtraCA | Planned | MadePods


class Workload(WorkloadModel):
    """Some resources, and all that is particular to them. Each default says that there is nothing.

    A workload selects its resources, and `render` reads, plans and writes them. It describes the
    result to the analysis as a `WorkloadModel`. `changes` and `export` serve `diff` and `client`.
    """

    references: Mapping[str, Fields] = {}  # fields that name objects, by kind; "" is any kind
    has_pods = False  # whether its kinds hold pod templates
    makes_pods = False  # whether `render` returns `MadePods` for its kinds instead
    settings: tuple[str, ...] = ()  # how the keys start that concern only this workload
    switches: tuple[str, ...] = ()  # annotations that its own kinds take, "true" or "false"
    changes = Changes()
    probing = Probing()  # for `verify`
    export: ClientExport | None = None

    def selects(self, resource: Resource) -> bool:
        """Say whether a resource is this workload's. By default, every one of its `kinds` is.

        A workload that is no CRD looks at the pods. Its own edits must not change the answer.
        """
        return (resource.group, resource.kind) in self.kinds

    def pods(self, resource: Resource) -> list[Pod]:
        """Return a resource's pod templates, unchecked."""
        return []

    def without_pods(self, resource: Resource) -> str:
        """Return the remedy for annotating a resource that has no pod template."""
        return ""

    def unproxied_hosts(self, client: Resource, ctx: Context) -> list[str]:
        """List the hosts and ranges of this workload that a resource's NO_PROXY must name."""
        return []

    def render(self, ctx: Context) -> Iterable[Result]:
        """Wire its resources and their clients. Return what gets the CA bundle, and any plans."""
        return ()

    def add_made_client(self, client: MadePods, request: Node, ctx: Context) -> None:
        """Wire a resource with its `client_annotation`, once another workload has made its pods."""

    def callable_services(
        self, index: Index, plans: Mapping[Resource, object]
    ) -> Iterable[CallableService]:
        """Yield its Services that `calls` may name, given an app's output and plans."""
        return ()

    def finish(self, ctx: Context) -> None:
        """Add annotations that need the final result. No step or verdict can depend on them."""

    def audit(self, resource: Resource, catalog: Catalog, problems: Problems) -> None:
        """Report what `check` should know of a resource."""
