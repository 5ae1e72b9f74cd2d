"""A store's Services, for workloads that name them in the annotation `calls`."""

from collections.abc import Iterator, Mapping
from functools import partial

from render import codes
from render.connections.called import ServiceName
from render.issuers.base import Anchor
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.used import UsedApp
from render.workloads.callers import CallableService, Caller, UsersSecret
from render.workloads.feast.plan.links import StorePlan
from render.workloads.feast.plan.listeners import Listener
from render.workloads.feast.spec.names import object_name


def callable_services(index: Index, plans: Mapping[Resource, object]) -> Iterator[CallableService]:
    """Yield the Service of each server of each store."""
    for resource, plan in plans.items():
        for listener in plan.listeners if isinstance(plan, StorePlan) else ():
            for role in listener.services:
                name = ServiceName(index.namespace_of(resource), object_name(resource.name, role))
                if listener.secret and not listener.is_issued:
                    yield CallableService(
                        name, resource, UsersSecret(listener.secret, listener.cert)
                    )
                else:
                    yield CallableService(name, resource, partial(_anchors, name, listener))


def _anchors(
    name: ServiceName, listener: Listener, caller: Caller, app: UsedApp | None
) -> list[Anchor]:
    if not listener.secret:
        message = f"{name} serves plaintext, so this gets its label and no CA"
        caller.ctx.problems.add(codes.PLAINTEXT, caller.request, message, severity="note")
        return []
    return [caller.issuers_ca(name, app)]
